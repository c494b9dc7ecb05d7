//! Reading a test's folder, which a person may have made by hand.

use std::{fs, os::unix::ffi::OsStrExt, path::Path};

use spandrel_core::dialogue::MAX_MESSAGES;
use spandrel_core::system_test::{MAX_ARG_BYTES, SystemTest, Variable};
use spandrel_core::text_file::{lines, without_bom};

use super::error::MAX_STRINGS_BYTES;
use super::{Allowance, FolderError, entries, exists, is_test_folder};

pub(crate) fn read(folder: &Path) -> Result<SystemTest, FolderError> {
    if !is_test_folder(folder) {
        fs::metadata(folder).map_err(FolderError::read(folder))?;
        return Err(FolderError::NotATest { path: folder.into() });
    }
    read_parts(folder)
}

/// Each part that the folder lacks is empty.
pub(crate) fn read_parts(folder: &Path) -> Result<SystemTest, FolderError> {
    for [one, other] in [["args", "args0"], ["env", "env0"], ["stdin", "stdin.pipe"], ["request", "messages"]] {
        if exists(&folder.join(one)) && exists(&folder.join(other)) {
            return Err(FolderError::BothForms { path: folder.into(), one, other });
        }
    }
    let mut allowance = Allowance::for_test(folder);
    let stdin_is_pipe = exists(&folder.join("stdin.pipe"));
    let args = read_strings(folder, "args", &mut allowance)?;
    let mut test = SystemTest {
        fixed: read_fixed(&folder.join("fixed"), args.len())?,
        args,
        stdin: read_part(&folder.join(if stdin_is_pipe { "stdin.pipe" } else { "stdin" }), &mut allowance)?,
        stdin_is_pipe,
        env: read_variables(folder, &mut allowance)?,
        files: Vec::new(),
        request: read_part(&folder.join("request"), &mut allowance)?,
        breaks: Vec::new(),
    };
    if exists(&folder.join("messages")) {
        test.set_messages(read_messages(&folder.join("messages"), &mut allowance)?);
    }
    let files = folder.join("files");
    if exists(&files) {
        for entry in entries(&files)? {
            allowance.read_tree(&files.join(&entry), entry.as_bytes(), &mut test.files)?;
        }
    }
    Ok(test)
}

/// In the order of the numbers that their names begin with, so that 2 comes before 10.
fn read_messages(folder: &Path, allowance: &mut Allowance) -> Result<Vec<Vec<u8>>, FolderError> {
    let mut names = entries(folder)?;
    names.retain(|name| !name.as_bytes().starts_with(b".") && !name.as_bytes().ends_with(b"~"));
    if names.len() > MAX_MESSAGES {
        return Err(FolderError::ManyMessages { path: folder.into() });
    }
    names.sort_by_cached_key(|name| {
        name.to_string_lossy().split(|letter: char| !letter.is_ascii_digit()).next()?.parse::<u64>().ok()
    });
    names.iter().map(|name| allowance.read_file(&folder.join(name))).collect()
}

fn read_part(path: &Path, allowance: &mut Allowance) -> Result<Vec<u8>, FolderError> {
    if exists(path) { allowance.read_file(path) } else { Ok(Vec::new()) }
}

/// From `NAME0`, where each ends in a NUL, or else from the lines of `NAME` as any editor saves them.
fn read_strings(folder: &Path, name: &str, allowance: &mut Allowance) -> Result<Vec<Vec<u8>>, FolderError> {
    let exact = folder.join(format!("{name}0"));
    let is_exact = exists(&exact);
    let path = if is_exact { exact } else { folder.join(name) };
    let bytes = read_part(&path, allowance)?;
    if !is_exact && bytes.contains(&0) {
        return Err(FolderError::Nul { path });
    }
    let within_limit = &bytes[..bytes.len().min(MAX_STRINGS_BYTES)];
    let terminated = within_limit.split_inclusive(|byte| *byte == 0);
    let strings: Vec<&[u8]> = match is_exact {
        true => terminated.map(|string| string.strip_suffix(&[0]).unwrap_or(string)).collect(),
        false => lines(within_limit).collect(),
    };
    if bytes.len() + strings.len() * size_of::<usize>() > MAX_STRINGS_BYTES {
        return Err(FolderError::ManyStrings { path });
    }
    match strings.iter().position(|string| string.len() > MAX_ARG_BYTES) {
        Some(index) => Err(FolderError::LongString { path, number: index + 1 }),
        None => Ok(strings.into_iter().map(Vec::from).collect()),
    }
}

/// From a folder's `env` or `env0`. Each entry is blank or `NAME=value`.
pub(super) fn read_variables(folder: &Path, allowance: &mut Allowance) -> Result<Vec<Variable>, FolderError> {
    let variable = |(line, text): (usize, Vec<u8>)| match text.iter().position(|&byte| byte == b'=') {
        Some(equals @ 1..) => Ok(Variable { name: text[..equals].into(), value: text[equals + 1..].into() }),
        _ => Err(FolderError::Variable { path: folder.join("env"), line }),
    };
    (1..).zip(read_strings(folder, "env", allowance)?).filter(|(_, text)| !text.is_empty()).map(variable).collect()
}

fn read_fixed(path: &Path, arguments: usize) -> Result<u32, FolderError> {
    let bytes = read_part(path, &mut Allowance::for_test(path))?;
    let text = String::from_utf8_lossy(without_bom(&bytes).trim_ascii());
    let count = if text.is_empty() { Some(0) } else { text.parse().ok() };
    count.filter(|&count| count as usize <= arguments).ok_or(FolderError::Fixed { path: path.into(), arguments })
}
