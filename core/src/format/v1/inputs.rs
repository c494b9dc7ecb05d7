//! A system test, and changes to one.

use alloc::vec::Vec;

use crate::format::live;
use crate::format::stored::{stored, superseded};

stored! {
    enum FileKind { Plain, Executable, Folder }
    struct TestFile { path: Vec<u8>, kind: FileKind, bytes: Vec<u8> }
    struct Variable { name: Vec<u8>, value: Vec<u8> }
    struct Vary { args: bool, stdin: bool, files: bool, env: bool, request: bool }
    enum Part { Arg(index: u32), Stdin, File(index: u32), Env(index: u32), Request }
    struct Piece { part: Part, offset: u32, length: u32 }
    enum Cut { Argument(index: u32), File(index: u32), Bytes(piece: Piece) }
    enum Slot { Arguments, Part(part: Part) }
    struct Rewrite { slot: Slot, bytes: Vec<u8> }
}

superseded! {
    struct SystemTest {
        args: Vec<Vec<u8>>, fixed: u32, stdin: Vec<u8>, stdin_is_pipe: bool, env: Vec<Variable>, files: Vec<TestFile>,
        request: Vec<u8>,
    } + { breaks: Vec::new() }
}

#[cfg(test)]
impl crate::format::stored::FromLive<live::SystemTest> for SystemTest {
    fn from_live(test: &live::SystemTest) -> Self {
        let live::SystemTest { args, fixed, stdin, stdin_is_pipe, env, files, request, .. } = test.clone();
        Self { args, fixed, stdin, stdin_is_pipe, env: Vec::from_live(&env), files: Vec::from_live(&files), request }
    }
}
