//! What can be wrong with a test's folder.

use std::{
    io,
    path::{Path, PathBuf},
};

use spandrel_core::system_test::MAX_ARG_BYTES;

/// With the usual 8 MiB stack, the kernel gives a program 2 MiB of strings and pointers to them.
pub(super) const MAX_STRINGS_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FolderError {
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {path}: {source}")]
    Write { path: PathBuf, source: io::Error },
    #[error("{path} is not a test: it needs a file named `args`, which may be empty")]
    NotATest { path: PathBuf },
    #[error("{path} holds both `{one}` and `{other}`; remove one of them")]
    BothForms { path: PathBuf, one: &'static str, other: &'static str },
    #[error("{path} holds a NUL; save it as UTF-8, or add a 0 to its name if each entry ends in a NUL")]
    Nul { path: PathBuf },
    #[error("entry {number} of {path} is over the {MAX_ARG_BYTES} bytes that Linux passes to a program; shorten it")]
    LongString { path: PathBuf, number: usize },
    #[error("the entries of {path} need over {} MiB of the program's stack; remove some", MAX_STRINGS_BYTES >> 20)]
    ManyStrings { path: PathBuf },
    #[error("{} holds over {} messages; use fewer", path.display(), spandrel_core::dialogue::MAX_MESSAGES)]
    ManyMessages { path: PathBuf },
    #[error("line {line} of {path} is not NAME=value; correct or remove it")]
    Variable { path: PathBuf, line: usize },
    #[error("{path} must hold a number from 0 to {arguments}, the count of arguments; correct or remove it")]
    Fixed { path: PathBuf, arguments: usize },
    #[error("{path} is a pipe, socket, device or folder where a regular file is needed; replace or remove it")]
    NotRegular { path: PathBuf },
    #[error("{path} links to a folder that holds it; remove the link")]
    Loop { path: PathBuf },
    #[error("{path} takes {what} over the limit of {} MiB; use something smaller", limit >> 20)]
    TooLarge { path: PathBuf, what: String, limit: usize },
    #[error("{path} takes {what} over the limit of {limit} files and folders; use something smaller")]
    TooMany { path: PathBuf, what: String, limit: usize },
}

impl FolderError {
    pub(crate) fn read(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Read { path: path.into(), source }
    }
}
