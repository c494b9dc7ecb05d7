//! A system test whose request has several messages.

use alloc::vec::Vec;

use crate::format::live;
use crate::format::stored::stored;
use crate::format::v1::{Arrival, TestFile, Variable};

stored! {
    struct SystemTest {
        args: Vec<Vec<u8>>, fixed: u32, stdin: Vec<u8>, stdin_is_pipe: bool, env: Vec<Variable>, files: Vec<TestFile>,
        request: Vec<u8>, breaks: Vec<u32>,
    }
    struct Arrived { from: Arrival, test: SystemTest }
}
