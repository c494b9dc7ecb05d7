//! The exit codes that every command shares.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    NothingFound = 0,
    /// An alarm, or a path that fails or crashes.
    Found = 1,
    /// A mistake in the call or its input, or Spandrel could not go on.
    Error = 2,
    /// Nothing was found, but that means little.
    Inconclusive = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        ExitCode::from(exit as u8)
    }
}
