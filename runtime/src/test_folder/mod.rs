//! A system test on disk. Seeds, generated tests and alarms all have this form.

mod error;
mod expect;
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
pub(crate) use read::read;
pub(crate) use shell::{printable_word, run_script, shell_command};
pub(crate) use tree::{Allowance, entries, plain_relative_path};
pub(crate) use write::{is_whole, rewrite, write_with};

pub(crate) fn is_test_folder(path: &Path) -> bool {
    ["args", "args0"].iter().any(|name| exists(&path.join(name)) && !path.join(name).is_dir())
}

/// A dangling link exists too: it is a part that cannot be read, not one that is absent.
fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn assignment(variable: &Variable) -> Vec<u8> {
    [&variable.name[..], &variable.value].join(&b'=')
}
