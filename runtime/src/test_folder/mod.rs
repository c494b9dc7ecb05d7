//! A system test on disk. Seeds, generated tests and alarms all have this form.

mod error;
mod expect;
mod invocation;
mod read;
mod shell;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use std::path::Path;

use spandrel_core::system_test::Variable;

pub(crate) use error::FolderError;
pub(crate) use expect::{Conditions, Expectation};
pub(crate) use invocation::{C_FILE, Invocation};
pub(crate) use read::{read, read_parts};
pub(crate) use shell::{CONSENT, guarded, printable_word, run_script, shell_command};
pub(crate) use tree::{Allowance, MAX_TEST_ENTRIES, entries, plain_relative_path};
pub(crate) use write::{is_whole, named_messages, rewrite, write_with};

pub(crate) fn is_test_folder(path: &Path) -> bool {
    ["args", "args0"].iter().any(|name| exists(&path.join(name)) && !path.join(name).is_dir())
}

/// For a program that opens its files by fixed names: the folder holds `files/`, and only what else a test has.
pub(crate) fn is_test_without_arguments(path: &Path) -> bool {
    const PARTS: [&str; 8] = ["files", "stdin", "stdin.pipe", "env", "env0", "request", "messages", "expect"];
    let is_part =
        |name: &std::ffi::OsString| PARTS.iter().any(|part| name == part) || name.as_encoded_bytes().starts_with(b".");
    path.join("files").is_dir() && entries(path).is_ok_and(|names| names.iter().all(is_part))
}

/// A dangling link exists too: it is a part that cannot be read, not one that is absent.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn assignment(variable: &Variable) -> Vec<u8> {
    [&variable.name[..], &variable.value].join(&b'=')
}
