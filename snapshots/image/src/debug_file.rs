//! Source lines, from the file itself or from its separate debug file.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

use addr2line::{Loader, Location};
use object::Object;

use crate::{Elf, Image};

const DEBUG_ROOT: &str = "/usr/lib/debug";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
}

impl SourceLine {
    fn of(location: Location) -> Option<Self> {
        Some(Self { file: location.file?.into(), line: location.line? })
    }
}

/// A function that is under way at some instruction, and the line that it is at.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceCall {
    pub function: Option<String>,
    pub line: Option<SourceLine>,
}

impl Image {
    pub fn source_line(&self, offset: u64) -> Option<SourceLine> {
        SourceLine::of(self.line_loader()?.find_location(offset).ok()??)
    }

    /// The rows of the line table: where each stretch of a line's code starts.
    pub fn line_starts(&self) -> Vec<(u64, SourceLine)> {
        let Some(loader) = self.line_loader() else { return Vec::new() };
        let rows = loader.find_location_range(0, u32::MAX.into()).into_iter().flatten();
        rows.filter_map(|(offset, _, location)| Some((offset, SourceLine::of(location)?))).collect()
    }

    /// Places in the copies that the compiler has made of functions, each with the function's demangled name.
    pub fn inlined_function_names(&self) -> Vec<(u64, String)> {
        let (starts, mut names) = (self.line_starts(), Vec::new());
        let Some(loader) = self.line_loader() else { return names };
        for (offset, _) in starts {
            let Ok(mut frames) = loader.find_frames(offset) else { continue };
            let mut functions: Vec<_> =
                std::iter::from_fn(|| frames.next().ok()?).map(|frame| frame.function).collect();
            // The last frame is the function that holds the copies.
            functions.pop();
            names.extend(functions.iter().flatten().filter_map(|name| Some((offset, name.demangle().ok()?.into()))));
        }
        names
    }

    /// The inlined calls at `offset`, innermost first, and then the function that holds them.
    pub fn source_calls(&self, offset: u64) -> Vec<SourceCall> {
        let Some(loader) = self.line_loader() else { return Vec::new() };
        let Ok(mut frames) = loader.find_frames(offset) else { return Vec::new() };
        let describe = |frame: addr2line::Frame<_>| SourceCall {
            function: frame.function.and_then(|name| Some(name.demangle().ok()?.into_owned())),
            line: frame.location.and_then(SourceLine::of),
        };
        std::iter::from_fn(|| frames.next().ok()?).map(describe).collect()
    }

    fn line_loader(&self) -> Option<MutexGuard<'_, Loader>> {
        let load = || Some(Mutex::new(Loader::new(self.debug_file()?).ok()?));
        self.lines.get_or_init(load).as_ref()?.lock().ok()
    }

    /// The file that holds this one's DWARF: itself, or one found by build id or debug link.
    pub fn debug_file(&self) -> Option<PathBuf> {
        if self.elf().has_debug_symbols() { Some(self.path().into()) } else { self.separate_debug_file() }
    }

    pub(crate) fn separate_debug_file(&self) -> Option<PathBuf> {
        let file = self.elf();
        by_build_id(&file).or_else(|| by_debug_link(&file, self.path()))
    }
}

fn by_build_id(file: &Elf) -> Option<PathBuf> {
    let (first, rest) = file.build_id().ok()??.split_first()?;
    let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
    Some(PathBuf::from(format!("{DEBUG_ROOT}/.build-id/{first:02x}/{rest}.debug"))).filter(|path| path.is_file())
}

/// Looks where gdb does. The checksum rules out a debug file left over from another build.
fn by_debug_link(file: &Elf, path: &Path) -> Option<PathBuf> {
    let (name, checksum) = file.gnu_debuglink().ok()??;
    let path = path.canonicalize().ok()?;
    let folder = path.parent()?;
    let folders = [folder.into(), folder.join(".debug"), Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").ok()?)];
    let matches =
        |path: &PathBuf| path.is_file() && fs::read(path).is_ok_and(|data| crc32fast::hash(&data) == checksum);
    folders.iter().map(|folder| folder.join(OsStr::from_bytes(name))).find(matches)
}
