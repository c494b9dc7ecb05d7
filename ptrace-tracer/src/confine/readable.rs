//! What a run may read. Its output ends up in suites and reports, so that is only what is not private.

use std::{
    env,
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, access, geteuid};

use crate::setup::Setup;

/// Installed software, and the kernel's own files. Landlock guards those in /proc that show another process's memory.
#[rustfmt::skip]
const SYSTEM: [&str; 13] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/opt", "/snap", "/nix/store", "/gnu/store", "/proc", "/sys",
    "/var/cache/fontconfig",
];
/// It holds keys and password hashes among the settings, and root may read those.
const SETTINGS: &str = "/etc";

#[derive(Clone, Default)]
pub(crate) struct Readable {
    /// Files, and folders with all that they hold.
    pub trees: Vec<PathBuf>,
    /// Folders in and below which only the names may be read.
    pub listable: Vec<PathBuf>,
}

impl Readable {
    pub(crate) fn new(setup: &Setup) -> Self {
        let mut readable = Self { trees: setup.allow_read.clone(), listable: setup.allow_list.clone() };
        // A system account's home is a folder like /bin, which it does not own.
        let is_own = |home: &PathBuf| home.metadata().is_ok_and(|folder| folder.uid() == geteuid().as_raw());
        let home = env::home_dir().and_then(|home| home.canonicalize().ok()).filter(is_own);
        for folder in SYSTEM.iter().filter_map(|folder| Path::new(folder).canonicalize().ok()) {
            readable.add_without(folder, home.as_deref());
        }
        let settings = Path::new(SETTINGS);
        readable.trees.extend(public_parts(settings).unwrap_or_else(|| vec![settings.into()]));
        readable.listable.push(settings.into());
        // Such as resolv.conf, which often leads to /run.
        let targets = entries(settings).filter(|path| path.is_symlink()).filter_map(|link| link.canonicalize().ok());
        readable
            .trees
            .extend(targets.filter(|path| path.metadata().is_ok_and(|file| file.is_file() && is_public(&file))));
        readable.add_code([&setup.program]);
        readable
    }

    fn add_without(&mut self, folder: PathBuf, home: Option<&Path>) {
        match home.filter(|home| home.starts_with(&folder) && *home != folder) {
            Some(home) => entries(&folder)
                .filter(|entry| entry != home && !entry.is_symlink())
                .for_each(|entry| self.add_without(entry, Some(home))),
            None => self.trees.push(folder),
        }
    }

    /// Programs, scripts and libraries that a run has loaded. One in `PREFIX/bin` brings what was installed with it.
    pub(crate) fn add_code<'a>(&mut self, files: impl IntoIterator<Item = &'a PathBuf>) {
        for file in files.into_iter().filter(|file| is_code(file)) {
            let resolved = file.canonicalize().unwrap_or_else(|_| file.clone());
            let installed = [file, &resolved].into_iter().flat_map(|program| installed_with(program));
            for path in installed.collect::<Vec<_>>().into_iter().chain([resolved]) {
                if !self.holds(&path) {
                    self.trees.push(path);
                }
            }
        }
    }

    /// For a path whose links are resolved.
    pub(crate) fn holds(&self, path: &Path) -> bool {
        let is_listable = || path.is_dir() && self.listable.iter().any(|folder| path.starts_with(folder));
        self.trees.iter().any(|tree| path.starts_with(tree)) || is_listable()
    }
}

/// A test can have any file mapped as code, which must not make it readable.
fn is_code(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

fn installed_with(program: &Path) -> Vec<PathBuf> {
    let Some(prefix) = program.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) else {
        return Vec::new();
    };
    // Under `~/.local`, `share` holds the user's own data.
    let is_personal = prefix.ends_with(".local") || env::home_dir().is_some_and(|home| home == prefix);
    let folders = ["lib", "lib64", "libexec", "pyvenv.cfg"].into_iter().chain((!is_personal).then_some("share"));
    // A link could lead anywhere.
    let unlinked = folders.map(|name| prefix.join(name)).filter(|path| !path.is_symlink());
    unlinked.filter_map(|path| path.canonicalize().ok()).collect()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_public(status: &fs::Metadata) -> bool {
    status.mode() & if status.is_dir() { libc::S_IXOTH } else { libc::S_IROTH } != 0
}

/// The largest trees in `path` that hold nothing which we can read and others cannot. `None` if that is all of it.
fn public_parts(path: &Path) -> Option<Vec<PathBuf>> {
    let status = path.symlink_metadata().ok()?;
    if !is_public(&status) {
        let needed = if status.is_dir() { AccessFlags::X_OK } else { AccessFlags::R_OK };
        return access(path, needed).is_ok().then(Vec::new);
    }
    let parts: Vec<_> = status.is_dir().then(|| entries(path))?.map(|entry| (public_parts(&entry), entry)).collect();
    parts.iter().any(|(inner, _)| inner.is_some()).then(|| {
        let unlinked = parts.into_iter().filter(|(_, entry)| !entry.is_symlink());
        unlinked.flat_map(|(inner, entry)| inner.unwrap_or_else(|| vec![entry])).collect()
    })
}
