//! Writing a test's folder.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::Path,
};

use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_core::text_file::BOM;

use super::{FolderError, assignment, exists, plain_relative_path};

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

fn write_parts(folder: &Path, test: &SystemTest, extras: &[TestFile]) -> io::Result<()> {
    fs::create_dir_all(folder.join("files"))?;
    write_strings(folder, "args", &test.args)?;
    fs::write(folder.join(if test.stdin_is_pipe { "stdin.pipe" } else { "stdin" }), &test.stdin)?;
    if test.fixed > 0 {
        fs::write(folder.join("fixed"), format!("{}\n", test.fixed))?;
    }
    if !test.env.is_empty() {
        write_strings(folder, "env", &test.env.iter().map(assignment).collect::<Vec<_>>())?;
    }
    if !test.request.is_empty() {
        fs::write(folder.join("request"), &test.request)?;
    }
    test.files.iter().try_for_each(|file| write_file(&folder.join("files"), file))?;
    extras.iter().try_for_each(|file| write_file(folder, file))
}

fn write_strings(folder: &Path, name: &str, strings: &[Vec<u8>]) -> io::Result<()> {
    let is_a_line = |string: &Vec<u8>| {
        !string.contains(&b'\n') && !string.contains(&b'\r') && !string.windows(BOM.len()).any(|bytes| bytes == BOM)
    };
    let (name, terminator) = if strings.iter().all(is_a_line) { (name.into(), b'\n') } else { (format!("{name}0"), 0) };
    let bytes: Vec<u8> = strings.iter().flat_map(|string| string.iter().copied().chain([terminator])).collect();
    fs::write(folder.join(name), bytes)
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
