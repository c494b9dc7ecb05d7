//! The ways in which the tracer fails. What the program did is never an error.

use std::{io, path::PathBuf};

use spandrel_core::subject::{CallsError, HARNESS};
use spandrel_image::ImageError;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot run {}: {source}", program.display())]
    Exec { program: PathBuf, source: io::Error },
    #[error("cannot run {}: it needs {}, which is missing; install that", program.display(), interpreter.display())]
    NoInterpreter { program: PathBuf, interpreter: PathBuf },
    #[error(transparent)]
    Image(#[from] ImageError),
    #[error("{} ended before its first instruction: {message}", program.display())]
    Load { program: PathBuf, message: String },
    #[error("cannot confine the program: {reason}. See `spandrel doctor`, or pass --unconfined to run it anyway")]
    Confine { reason: String },
    #[error("--allow-write {}: {source}", path.display())]
    AllowWrite { path: PathBuf, source: io::Error },
    #[error("{option} {name} matches no library of the program, which has: {}", loaded.join(", "))]
    NoSuchLibrary { option: &'static str, name: String, loaded: Vec<String> },
    #[error("--call: {0}")]
    Calls(#[from] CallsError),
    #[error("--call needs a shared library, and {} is none", .0.display())]
    NoLibrary(PathBuf),
    #[error("{} is a shared library without {HARNESS}", .0.display())]
    NoHarness(PathBuf),
    #[error("--call: {} has no function {name}; the nearest names are {}", library.display(), nearest.join(", "))]
    NoSuchFunction { library: PathBuf, name: String, nearest: Vec<String> },
    #[error("--call: {} does not export {name} as a function, so it cannot be called", library.display())]
    NotExported { library: PathBuf, name: String },
    #[error("{} did not listen on {}{port}: {message}. Give --connect the port or path that it binds", program.display(), port.number().map_or("", |_| "port "))]
    NotListening { program: PathBuf, port: spandrel_core::port::Port, message: String },
    #[error(transparent)]
    Run(#[from] RunError),
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("cannot {action}: {source}. See `spandrel doctor`")]
    System { action: &'static str, source: io::Error },
    #[error("cannot start the program again: {0}")]
    Restart(Box<StartError>),
}

impl From<StartError> for RunError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Run(error) => error,
            other => RunError::Restart(other.into()),
        }
    }
}

/// Why a run gave no context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotCarved {
    #[error("the call was not reached")]
    NotReached,
    #[error("the process has too much memory in use")]
    TooLarge,
    #[error("the process ended while it was read")]
    Vanished,
}

/// Says what the tracer was doing when the system failed it.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T, RunError>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str) -> Result<T, RunError> {
        self.map_err(|source| RunError::System { action, source })
    }
}
