//! How a test reaches the code under test.

mod calls;
#[cfg(test)]
mod tests;

use alloc::string::String;
use serde::{Deserialize, Serialize};

pub use calls::{Calls, CallsError, MAX_ARGUMENTS, MAX_STEPS, MAX_TEXT_BYTES, Step};

use crate::system_test::SystemTest;

pub const HARNESS: &str = "LLVMFuzzerTestOneInput";
pub const INITIALIZER: &str = "LLVMFuzzerInitialize";
/// What stacks call the code that makes the calls.
pub const DRIVER: &str = "spandrel-driver";
/// The status of a run whose harness has returned -1, to keep its input out of the corpus.
pub const REJECTED: u8 = 255;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The program runs as it would from a shell.
    #[default]
    Command,
    /// Its `LLVMFuzzerTestOneInput` is called on one input. A build that has none runs as a command.
    Harness,
    /// A library's functions are called on one input, as this text of `Calls` says.
    Calls(String),
}

impl Subject {
    pub fn is_function(&self) -> bool {
        *self != Self::Command
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Harness => "harness",
            Self::Calls(_) => "calls",
        }
    }

    pub fn calls(&self) -> Option<&str> {
        if let Self::Calls(text) = self { Some(text) } else { None }
    }
}

/// The argument that names a function's input, as it would for libFuzzer. Without one, the input is stdin.
pub fn input_argument(test: &SystemTest) -> Option<&[u8]> {
    let heeded = test.args.iter().take_while(|arg| **arg != b"-ignore_remaining_args=1");
    heeded.filter(|arg| !arg.starts_with(b"-")).last().map(|arg| &arg[..])
}

/// The bytes that a function gets.
pub fn input_of(test: &SystemTest) -> &[u8] {
    let file = input_argument(test).and_then(|name| test.files.iter().find(|file| file.path == name));
    file.map_or(&test.stdin, |file| &file.bytes)
}
