//! Source lines, from the file itself or from its separate debug file.

use std::{
    ffi::{CStr, OsStr},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
};

use addr2line::{Loader, Location};
use object::{Object, ObjectSection};

use crate::{Elf, Image, demangle::readable};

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
    pub column: Option<u32>,
}

impl Image {
    pub fn source_line(&self, offset: u64) -> Option<SourceLine> {
        SourceLine::of(self.line_loader()?.find_location(offset).ok()??)
    }

    /// In bytes, from 1.
    pub fn source_column(&self, offset: u64) -> Option<u32> {
        self.line_loader()?.find_location(offset).ok()??.column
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
            names
                .extend(functions.iter().flatten().filter_map(|name| Some((offset, readable(&name.raw_name().ok()?)))));
        }
        names
    }

    /// The inlined calls at `offset`, innermost first, and then the function that holds them.
    pub fn source_calls(&self, offset: u64) -> Vec<SourceCall> {
        let Some(loader) = self.line_loader() else { return Vec::new() };
        let Ok(mut frames) = loader.find_frames(offset) else { return Vec::new() };
        let describe = |frame: addr2line::Frame<_>| SourceCall {
            function: frame.function.and_then(|name| Some(readable(&name.raw_name().ok()?))),
            column: frame.location.as_ref().and_then(|location| location.column),
            line: frame.location.and_then(SourceLine::of),
        };
        std::iter::from_fn(|| frames.next().ok()?).map(describe).collect()
    }

    fn line_loader(&self) -> Option<MutexGuard<'_, Loader>> {
        let load = || {
            // Without its supplement a file may still give lines, if not the names of inlined functions.
            let supplement = self.supplementary_debug_file().ok().flatten();
            Some(Mutex::new(Loader::new_with_sup(self.debug_file()?, supplement).ok()?))
        };
        self.lines.get_or_init(load).as_ref()?.lock().ok()
    }

    /// The file that holds this one's DWARF: itself, or one found by build id or debug link.
    pub fn debug_file(&self) -> Option<PathBuf> {
        if self.elf().has_debug_symbols() { Some(self.path().into()) } else { self.separate_debug_file() }
    }

    /// The file into which `dwz` has moved what the debug file shares with others. `Err` has the name of one that
    /// cannot be found.
    pub fn supplementary_debug_file(&self) -> Result<Option<PathBuf>, PathBuf> {
        let Some(path) = self.debug_file() else { return Ok(None) };
        let link = |data: &[u8]| supplement_link(&Elf::parse(data).ok()?);
        let link = if path == self.path() { link(self.data()) } else { fs::read(&path).ok().and_then(|it| link(&it)) };
        let Some((name, id)) = link else { return Ok(None) };
        // A relative name starts from the real file, to which the one under `.build-id` may be a link.
        let beside = path.canonicalize().ok().and_then(|path| Some(path.parent()?.join(&name)));
        let has_id = |data: &[u8]| {
            let file = Elf::parse(data).ok()?;
            Some(file.build_id().ok()? == Some(&id) || supplement_link(&file)?.1 == id)
        };
        let matches = |path: &PathBuf| path.is_file() && fs::read(path).is_ok_and(|data| has_id(&data) == Some(true));
        beside.into_iter().chain(by_build_id(&id)).find(matches).map(Some).ok_or(name)
    }

    pub(crate) fn separate_debug_file(&self) -> Option<PathBuf> {
        let file = self.elf();
        file.build_id().ok().flatten().and_then(by_build_id).or_else(|| by_debug_link(&file, self.path()))
    }
}

/// The name and the id of a supplementary file, from GNU's section or from DWARF 5's. In the latter form the
/// supplement holds its own id in the same way.
fn supplement_link(file: &Elf) -> Option<(PathBuf, Vec<u8>)> {
    /// A version, and whether the file is itself the supplement.
    const HEADER_BYTES: usize = 3;
    let standard = || {
        let link = file.section_by_name(".debug_sup")?.data().ok()?.get(HEADER_BYTES..)?;
        let name = CStr::from_bytes_until_nul(link).ok()?.to_bytes();
        // A NUL and the id's length lie between.
        Some((name, link.get(name.len() + 2..)?))
    };
    let (name, id) = file.gnu_debugaltlink().ok()?.or_else(standard)?;
    Some((OsStr::from_bytes(name).into(), id.into()))
}

fn by_build_id(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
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
