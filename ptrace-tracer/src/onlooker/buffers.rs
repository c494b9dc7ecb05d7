//! Reading the input that a function is called with.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use spandrel_core::system_test::MAX_TEST_BYTES;

use super::files::{TOO_LARGE, read_regular};
use crate::kernel::{Registers, Tid};

const UNREADABLE: &str = "the argument points to nothing that can be read";

pub struct BufferCall {
    pub function: String,
    pub passing: Passing,
}

#[derive(Clone, Copy)]
pub struct Argument {
    /// From 0.
    pub index: usize,
    /// It points to the value.
    pub is_indirect: bool,
}

/// Which arguments hold the input.
#[derive(Clone, Copy)]
pub enum Passing {
    Sized { data: Argument, size: Argument },
    String(Argument),
    File(Argument),
}

impl Passing {
    /// The task must be at the function's first instruction.
    pub(super) fn read(self, tid: Tid, registers: &Registers) -> Result<Vec<u8>, &'static str> {
        let Registers { rdi, rsi, rdx, rcx, r8, r9, rsp, .. } = *registers;
        let argument = |Argument { index, is_indirect }| {
            let on_stack = || tid.read_word(rsp + 8 * (index as u64 - 5));
            let value = [rdi, rsi, rdx, rcx, r8, r9].get(index).copied().or_else(on_stack);
            value.and_then(|value| if is_indirect { tid.read_word(value) } else { Some(value) }).ok_or(UNREADABLE)
        };
        let string = |which| tid.read_string(argument(which)?, MAX_TEST_BYTES).ok_or(UNREADABLE);
        let bytes = match self {
            // An `int` leaves the upper half of its register undefined. By custom, a negative one means "up to the NUL".
            Self::Sized { data, size } => match usize::try_from(argument(size)? as i32) {
                Ok(size @ ..=MAX_TEST_BYTES) => tid.read_exact(argument(data)?, size).ok_or(UNREADABLE)?,
                Ok(_) => return Err(TOO_LARGE),
                Err(_) => string(data)?,
            },
            Self::String(text) => string(text)?,
            Self::File(path) => read_regular(&tid.proc_path("cwd").join(OsStr::from_bytes(&string(path)?)), 0)?,
        };
        if bytes.len() > MAX_TEST_BYTES { Err(TOO_LARGE) } else { Ok(bytes) }
    }
}
