//! Writing a test's folder.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_core::text_file::BOM;

use super::{FolderError, assignment, exists, plain_relative_path};

/// Every name that a test's parts may have.
const PARTS: [&str; 10] =
    ["args", "args0", "env", "env0", "files", "fixed", "messages", "request", "stdin", "stdin.pipe"];

/// Makes `folder`, which appears whole or not at all, with `extras` beside the test's parts.
pub(crate) fn write_with(folder: &Path, test: &SystemTest, extras: &[TestFile]) -> Result<(), FolderError> {
    // The draft's name is fixed, so the next attempt clears away what a killed one left.
    let name = folder.file_name().unwrap_or_default().as_bytes();
    let draft = folder.with_file_name(OsStr::from_bytes(&[b".", name, b".draft"].concat()));
    let clear = || if exists(&draft) { fs::remove_dir_all(&draft) } else { Ok(()) };
    let written = clear().and_then(|()| write_parts(&draft, test, extras)).and_then(|()| fs::rename(&draft, folder));
    written
        .or_else(|error| clear().and(Err(error)))
        .map_err(|source| FolderError::Write { path: folder.into(), source })
}

/// Like `write_with`, but the folder may exist. What else it holds, such as a person's notes, stays.
pub(crate) fn rewrite(folder: &Path, test: &SystemTest, extras: &[TestFile]) -> Result<(), FolderError> {
    if !exists(folder) {
        return write_with(folder, test, extras);
    }
    let clear = |path: PathBuf| match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    };
    let own = PARTS.iter().map(|part| part.as_bytes()).chain(extras.iter().map(|file| first_name(&file.path)));
    // A link must not lead the writing elsewhere.
    let cleared = match folder.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        true => own.map(|name| folder.join(OsStr::from_bytes(name))).try_for_each(clear),
        false => clear(folder.into()),
    };
    cleared
        .and_then(|()| write_parts(folder, test, extras))
        .map_err(|source| FolderError::Write { path: folder.into(), source })
}

fn first_name(path: &[u8]) -> &[u8] {
    path.split(|byte| *byte == b'/').next().unwrap_or_default()
}

/// Whether the folder has every file that `write_with` would write. `fits` is given each one that is there.
pub(crate) fn is_whole(
    folder: &Path,
    test: &SystemTest,
    extras: &[TestFile],
    fits: impl Fn(&Path, &[u8]) -> bool,
) -> bool {
    let holds = |root: &Path, file: &TestFile| {
        let path = root.join(OsStr::from_bytes(&file.path));
        if file.kind == FileKind::Folder { path.is_dir() } else { path.is_file() && fits(&path, &file.bytes) }
    };
    parts(test).iter().chain(extras).all(|file| holds(folder, file))
        && test.files.iter().all(|file| holds(&folder.join("files"), file))
}

fn write_parts(folder: &Path, test: &SystemTest, extras: &[TestFile]) -> io::Result<()> {
    parts(test).iter().try_for_each(|file| write_file(folder, file))?;
    test.files.iter().try_for_each(|file| write_file(&folder.join("files"), file))?;
    extras.iter().try_for_each(|file| write_file(folder, file))
}

/// All but what is in `files/`.
fn parts(test: &SystemTest) -> Vec<TestFile> {
    let mut parts = vec![
        TestFile { path: b"files".into(), kind: FileKind::Folder, bytes: Vec::new() },
        strings("args", &test.args),
        plain(if test.stdin_is_pipe { "stdin.pipe" } else { "stdin" }, test.stdin.clone()),
    ];
    parts.extend((test.fixed > 0).then(|| plain("fixed", format!("{}\n", test.fixed).into())));
    parts.extend((!test.env.is_empty()).then(|| strings("env", &test.env.iter().map(assignment).collect::<Vec<_>>())));
    parts.extend(named_messages(test).map(|(name, bytes)| plain(&name, bytes.into())));
    parts
}

/// Each message with its path in a test's folder. A lone one is the `request`.
pub(crate) fn named_messages(test: &SystemTest) -> impl Iterator<Item = (String, &[u8])> {
    let name = |number: usize| if test.breaks.is_empty() { "request".into() } else { format!("messages/{number:04}") };
    (1..).map(name).zip(test.messages())
}

fn plain(name: &str, bytes: Vec<u8>) -> TestFile {
    TestFile { path: name.into(), kind: FileKind::Plain, bytes }
}

fn strings(name: &str, strings: &[Vec<u8>]) -> TestFile {
    let is_a_line = |string: &Vec<u8>| {
        !string.contains(&b'\n') && !string.contains(&b'\r') && !string.windows(BOM.len()).any(|bytes| bytes == BOM)
    };
    let (name, terminator) = if strings.iter().all(is_a_line) { (name.into(), b'\n') } else { (format!("{name}0"), 0) };
    plain(&name, strings.iter().flat_map(|string| string.iter().copied().chain([terminator])).collect())
}

pub(super) fn write_file(root: &Path, file: &TestFile) -> io::Result<()> {
    // The test may come from a journal that someone else wrote.
    let relative = plain_relative_path(&file.path).ok_or_else(|| io::Error::other("a file's path leaves the test"))?;
    let path = root.join(OsStr::from_bytes(&relative));
    let mode = match file.kind {
        FileKind::Folder => return fs::create_dir_all(path),
        FileKind::Executable => 0o777,
        FileKind::Plain => 0o666,
    };
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    io::Write::write_all(
        &mut fs::File::options().write(true).create(true).truncate(true).mode(mode).open(path)?,
        &file.bytes,
    )
}
