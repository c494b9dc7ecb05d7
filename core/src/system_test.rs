//! The input of one system run.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};
use spandrel_context::Part;

/// The most bytes that a test may hold, over all its parts.
pub const MAX_TEST_BYTES: usize = 16 << 20;
/// The kernel refuses a longer argument or variable (`MAX_ARG_STRLEN`, less the NUL).
pub const MAX_ARG_BYTES: usize = (128 << 10) - 1;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FileKind {
    Plain,
    Executable,
    Folder,
}

/// An entry of the working directory.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TestFile {
    /// Relative, with `/` between its components, none of which is `.` or `..`. Parent folders are implied.
    pub path: Vec<u8>,
    pub kind: FileKind,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Variable {
    pub name: Vec<u8>,
    pub value: Vec<u8>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SystemTest {
    /// The arguments after the program's name. None holds a NUL.
    pub args: Vec<Vec<u8>>,
    /// How many leading arguments came from the command line and never vary.
    pub fixed: u32,
    #[serde(with = "serde_bytes")]
    pub stdin: Vec<u8>,
    pub stdin_is_pipe: bool,
    pub env: Vec<Variable>,
    pub files: Vec<TestFile>,
    /// A server's messages, end to end.
    #[serde(with = "serde_bytes")]
    pub request: Vec<u8>,
    /// Where each message but the first begins.
    pub breaks: Vec<u32>,
}

/// The parts of a test that generators may change.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vary {
    pub args: bool,
    pub stdin: bool,
    pub files: bool,
    pub env: bool,
    pub request: bool,
}

impl Vary {
    pub const ALL: Vary = Vary { args: true, stdin: true, files: true, env: true, request: true };
}

impl SystemTest {
    pub fn part(&self, part: Part) -> Option<&[u8]> {
        match part {
            Part::Arg(index) => self.args.get(index as usize),
            Part::Stdin => Some(&self.stdin),
            Part::File(index) => self.files.get(index as usize).map(|file| &file.bytes),
            Part::Env(index) => self.env.get(index as usize).map(|variable| &variable.value),
            Part::Request => Some(&self.request),
        }
        .map(Vec::as_slice)
    }

    pub fn part_mut(&mut self, part: Part) -> Option<&mut Vec<u8>> {
        match part {
            Part::Arg(index) => self.args.get_mut(index as usize),
            Part::Stdin => Some(&mut self.stdin),
            Part::File(index) => self.files.get_mut(index as usize).map(|file| &mut file.bytes),
            Part::Env(index) => self.env.get_mut(index as usize).map(|variable| &mut variable.value),
            Part::Request => Some(&mut self.request),
        }
    }

    pub fn varying_parts(&self, vary: Vary) -> Vec<Part> {
        let mut parts = Vec::new();
        if vary.args {
            parts.extend((self.fixed..self.args.len() as u32).map(Part::Arg));
        }
        if vary.stdin {
            parts.push(Part::Stdin);
        }
        if vary.files {
            let with_content = (0..).zip(&self.files).filter(|(_, file)| file.kind != FileKind::Folder);
            parts.extend(with_content.map(|(index, _)| Part::File(index)));
        }
        if vary.env {
            parts.extend((0..self.env.len() as u32).map(Part::Env));
        }
        if vary.request {
            parts.push(Part::Request);
        }
        parts
    }

    /// Bytes over all parts, each argument and variable with its NUL.
    pub fn size(&self) -> usize {
        let args: usize = self.args.iter().map(|arg| arg.len() + 1).sum();
        let env: usize = self.env.iter().map(|variable| variable.name.len() + variable.value.len() + 2).sum();
        let files: usize = self.files.iter().map(|file| file.bytes.len()).sum();
        args + env + files + self.stdin.len() + self.request.len()
    }
}
