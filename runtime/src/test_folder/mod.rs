//! A system test on disk. Seeds, generated tests and alarms all have this form.

mod error;
mod expect;
mod shell;
#[cfg(test)]
mod tests;
mod tree;

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::Path,
};

use spandrel_core::system_test::{FileKind, MAX_ARG_BYTES, SystemTest, TestFile, Variable};

pub(crate) use error::FolderError;
pub(crate) use expect::{Conditions, Expectation};
pub(crate) use shell::{printable_word, run_script, shell_command};
pub(crate) use tree::{Allowance, entries, plain_relative_path};

const BOM: &[u8] = b"\xef\xbb\xbf";

pub(crate) fn is_test_folder(path: &Path) -> bool {
    ["args", "args0"].iter().any(|name| exists(&path.join(name)) && !path.join(name).is_dir())
}

/// A dangling link exists too: it is a part that cannot be read, not one that is absent.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub(crate) fn read(folder: &Path) -> Result<SystemTest, FolderError> {
    if !is_test_folder(folder) {
        fs::metadata(folder).map_err(FolderError::read(folder))?;
        return Err(FolderError::NotATest { path: folder.into() });
    }
    for [one, other] in [["args", "args0"], ["env", "env0"], ["stdin", "stdin.pipe"]] {
        if exists(&folder.join(one)) && exists(&folder.join(other)) {
            return Err(FolderError::BothForms { path: folder.into(), one, other });
        }
    }
    let mut allowance = Allowance::for_test(folder);
    let stdin_is_pipe = exists(&folder.join("stdin.pipe"));
    let args = read_strings(folder, "args", &mut allowance)?;
    let env = read_strings(folder, "env", &mut allowance)?;
    let mut test = SystemTest {
        fixed: read_fixed(&folder.join("fixed"), args.len())?,
        args,
        stdin: read_part(&folder.join(if stdin_is_pipe { "stdin.pipe" } else { "stdin" }), &mut allowance)?,
        stdin_is_pipe,
        env: variables(&env).map_err(|line| FolderError::Variable { path: folder.join("env"), line })?,
        files: Vec::new(),
        request: read_part(&folder.join("request"), &mut allowance)?,
    };
    let files = folder.join("files");
    if exists(&files) {
        for entry in entries(&files)? {
            allowance.read_tree(&files.join(&entry), entry.as_bytes(), &mut test.files)?;
        }
    }
    Ok(test)
}

fn read_part(path: &Path, allowance: &mut Allowance) -> Result<Vec<u8>, FolderError> {
    if exists(path) { allowance.read_file(path) } else { Ok(Vec::new()) }
}

/// From `NAME0`, where each ends in a NUL, or else from the lines of `NAME` as any editor saves them.
fn read_strings(folder: &Path, name: &str, allowance: &mut Allowance) -> Result<Vec<Vec<u8>>, FolderError> {
    let exact = folder.join(format!("{name}0"));
    let (path, terminator) = if exists(&exact) { (exact, 0) } else { (folder.join(name), b'\n') };
    let bytes = read_part(&path, allowance)?;
    let is_lines = terminator == b'\n';
    if is_lines && bytes.contains(&0) {
        return Err(FolderError::Nul { path });
    }
    let bytes = bytes.strip_prefix(BOM).filter(|_| is_lines).unwrap_or(&bytes);
    let string = |(index, piece): (usize, &[u8])| {
        let piece = piece.strip_suffix(&[terminator]).unwrap_or(piece);
        let piece = piece.strip_suffix(b"\r").filter(|_| is_lines).unwrap_or(piece);
        if piece.len() > MAX_ARG_BYTES {
            return Err(FolderError::LongString { path: path.clone(), number: index + 1 });
        }
        Ok(piece.to_vec())
    };
    let pieces = bytes.split_inclusive(|&byte| byte == terminator);
    if bytes.len() + pieces.clone().count() * size_of::<usize>() > error::MAX_STRINGS_BYTES {
        return Err(FolderError::ManyStrings { path });
    }
    pieces.enumerate().map(string).collect()
}

/// Fails with the number of the first line that is neither blank nor `NAME=value`.
fn variables(lines: &[Vec<u8>]) -> Result<Vec<Variable>, usize> {
    let variable = |(number, line): (usize, &Vec<u8>)| match line.iter().position(|&byte| byte == b'=') {
        Some(equals @ 1..) => Ok(Variable { name: line[..equals].into(), value: line[equals + 1..].into() }),
        _ => Err(number),
    };
    (1..).zip(lines).filter(|(_, line)| !line.is_empty()).map(variable).collect()
}

fn read_fixed(path: &Path, arguments: usize) -> Result<u32, FolderError> {
    let bytes = read_part(path, &mut Allowance::for_test(path))?;
    let text = String::from_utf8_lossy(bytes.strip_prefix(BOM).unwrap_or(&bytes).trim_ascii());
    let count = if text.is_empty() { Some(0) } else { text.parse().ok() };
    count.filter(|&count| count as usize <= arguments).ok_or(FolderError::Fixed { path: path.into(), arguments })
}

#[cfg(test)]
pub(crate) fn write(folder: &Path, test: &SystemTest) -> Result<(), FolderError> {
    write_with(folder, test, &[])
}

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

fn assignment(variable: &Variable) -> Vec<u8> {
    [&variable.name[..], &variable.value].join(&b'=')
}

fn write_strings(folder: &Path, name: &str, strings: &[Vec<u8>]) -> io::Result<()> {
    let is_a_line = |string: &Vec<u8>| {
        !string.contains(&b'\n') && !string.contains(&b'\r') && !string.windows(BOM.len()).any(|bytes| bytes == BOM)
    };
    let (name, terminator) = if strings.iter().all(is_a_line) { (name.into(), b'\n') } else { (format!("{name}0"), 0) };
    let bytes: Vec<u8> = strings.iter().flat_map(|string| string.iter().copied().chain([terminator])).collect();
    fs::write(folder.join(name), bytes)
}

fn write_file(root: &Path, file: &TestFile) -> io::Result<()> {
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
