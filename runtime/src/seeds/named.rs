//! Copies of the files and folders that the command line names.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use spandrel_core::system_test::{FileKind, TestFile};

use super::SeedError;
use super::left_out::LeftOut;
use crate::program::path_of;
use crate::test_folder::{Allowance, FolderError, entries, plain_relative_path};

/// What is in these is made up as it is read, and differs from one process to the next.
const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

pub(super) struct Copies {
    pub(super) files: Vec<TestFile>,
    pub(super) allowance: Allowance,
    pub(super) left_out: LeftOut,
}

impl Copies {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self { files: Vec::new(), allowance, left_out: LeftOut::default() }
    }

    /// `PATH[=NAME]`. A path below the current folder keeps its place, and any other its last component.
    pub(super) fn add_support(&mut self, base: &Path, given: &OsStr) -> Result<(), SeedError> {
        let bytes = given.as_bytes();
        let equals = bytes.iter().rposition(|&byte| byte == b'=').filter(|_| !base.join(given).exists());
        let (path, name) = match equals {
            Some(equals) => (path_of(&bytes[..equals]), &bytes[equals + 1..]),
            None if is_below(bytes) => (path_of(bytes), bytes),
            None => (path_of(bytes), path_of(bytes).file_name().unwrap_or_default().as_bytes()),
        };
        let (path, mut new) = (base.join(path), Vec::new());
        let leaves_out = &mut |path: &Path| self.left_out.takes(path);
        match plain_relative_path(name) {
            Some(name) => self.allowance.read_tree_except(&path, &name, &mut new, leaves_out)?,
            // The folder becomes the working directory itself.
            None if path_of(name) == Path::new(".") => {
                for entry in entries(&path)? {
                    let path = path.join(&entry);
                    if !leaves_out(&path) {
                        self.allowance.read_tree_except(&path, entry.as_bytes(), &mut new, leaves_out)?;
                    }
                }
            }
            None => return Err(SeedError::SupportName { given: given.to_string_lossy().into() }),
        }
        self.merge(new).map_err(|name| SeedError::SupportClash { name: String::from_utf8_lossy(&name).into() })
    }

    /// Copies what `args` name, unless `provided` holds it, and returns the arguments that reach the copies.
    pub(super) fn add_named(
        &mut self,
        base: &Path,
        args: &[Vec<u8>],
        provided: &[TestFile],
        in_place: &dyn Fn(&Path) -> bool,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Vec<u8>>, SeedError> {
        let mut args = args.to_vec();
        let mut named: Vec<_> = args.iter_mut().filter_map(|arg| Some((path_start(base, arg)?, arg))).collect();
        // Those that keep their place go first, so that no moved one takes their name. A folder precedes its files.
        named.sort_by_key(|(start, arg)| plain_relative_path(&arg[*start..]).map_or(usize::MAX, |name| name.len()));
        let mut moved: BTreeMap<PathBuf, Vec<u8>> = BTreeMap::new();
        for (start, arg) in named {
            let typed = path_of(&arg[start..]);
            let path = base.join(typed);
            if let Some(name) = plain_relative_path(&arg[start..]) {
                if !holds(provided, &name) && !holds(&self.files, &name) {
                    self.allowance
                        .read_tree_except(&path, &name, &mut self.files, &mut |path| self.left_out.takes(path))?;
                }
            } else if typed == Path::new(".") {
                notes.push("as a path, `.` is the run's own working directory; --with . fills it from this one".into());
            } else if typed.is_absolute() && in_place(typed) {
                notes.push(format!("{} is used where it is, so a replay needs it too", typed.display()));
            // Without a last component it is `/` or `..`, which is more often a delimiter or a pattern.
            } else if let Some(last) = typed.file_name() {
                if !moved.contains_key(&path) {
                    let name = free_name(last.as_bytes(), &[&self.files, provided]);
                    if !self.move_in(&path, &name, typed, notes)? {
                        continue;
                    }
                    moved.insert(path.clone(), name);
                }
                let name = &moved[&path];
                let guard: &[u8] = if name.starts_with(b"-") { b"./" } else { b"" };
                *arg = [&arg[..start], guard, name].concat();
            }
        }
        Ok(args)
    }

    /// Whether it was copied. An absolute folder that cannot be is still within the program's reach.
    fn move_in(
        &mut self,
        path: &Path,
        name: &[u8],
        typed: &Path,
        notes: &mut Vec<String>,
    ) -> Result<bool, FolderError> {
        let (mut allowance, mut files) = (self.allowance.clone(), Vec::new());
        match allowance.read_tree_except(path, name, &mut files, &mut |path| self.left_out.takes(path)) {
            Err(error) if typed.is_absolute() && path.is_dir() => {
                notes.push(format!("{} is read where it is and does not vary, because {error}", typed.display()));
                return Ok(false);
            }
            result => result?,
        }
        self.allowance = allowance;
        self.files.append(&mut files);
        notes.push(format!("{} is copied into each run as {}", typed.display(), path_of(name).display()));
        Ok(true)
    }

    /// Fails with a name that would be two different things.
    fn merge(&mut self, mut new: Vec<TestFile>) -> Result<(), Vec<u8>> {
        self.files.append(&mut new);
        self.files.sort_by(|one, other| path_of(&one.path).cmp(path_of(&other.path)));
        self.files.dedup();
        let clashes = |pair: &&[TestFile]| {
            pair[0].path == pair[1].path || pair[0].kind != FileKind::Folder && is_within(&pair[1].path, &pair[0].path)
        };
        self.files.windows(2).find(clashes).map_or(Ok(()), |pair| Err(pair[0].path.clone()))
    }
}

fn is_below(path: &[u8]) -> bool {
    plain_relative_path(path).is_some() || path_of(path) == Path::new(".")
}

fn is_within(path: &[u8], folder: &[u8]) -> bool {
    path_of(path).starts_with(path_of(folder))
}

fn holds(files: &[TestFile], name: &[u8]) -> bool {
    files.iter().any(|file| is_within(&file.path, name))
}

pub(super) fn lies_in(path: &Path, folder: &Path) -> bool {
    matches!((path.canonicalize(), folder.canonicalize()), (Ok(path), Ok(folder)) if path.starts_with(&folder))
}

/// Where in `arg` the name of a file or folder starts: it is all of it, or follows `=` as in `--opt=PATH` and `if=PATH`.
fn path_start(base: &Path, arg: &[u8]) -> Option<usize> {
    let after_equals = arg.iter().position(|&byte| byte == b'=').map(|equals| equals + 1);
    [Some(0), after_equals].into_iter().flatten().find(|&start| {
        let path = path_of(&arg[start..]);
        !matches!(&arg[start..], b"" | b"-")
            && !KERNEL_FOLDERS.iter().any(|folder| path.starts_with(folder) && !path.starts_with("/dev/shm"))
            && base.join(path).metadata().is_ok()
    })
}

/// `wanted`, or `2-wanted` and so on: programs care about a name's ending.
pub(super) fn free_name(wanted: &[u8], taken: &[&[TestFile]]) -> Vec<u8> {
    let mut name = wanted.to_vec();
    for number in 2.. {
        if !taken.iter().any(|files| holds(files, &name)) {
            break;
        }
        name = [format!("{number}-").as_bytes(), wanted].concat();
    }
    name
}
