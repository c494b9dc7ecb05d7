//! Makes a driver for one subject, by filling in a copy of one that was built with Spandrel. See driver.c.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use memchr::memmem;
use spandrel_core::subject::{Calls, MAX_ARGUMENTS, MAX_STEPS, MAX_TEXT_BYTES, Step};

use super::Harness;
use crate::kernel::word_bytes;

const PRELOADED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/driver.so"));
const HOST: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/host"));
/// What the plan begins with until it is filled in.
const BLANK_PLAN: &[u8] = b"the plan is missing";
const STEP_BYTES: usize = 24 + MAX_ARGUMENTS;
const TEXT_BYTES: usize = 8192;
/// The host needs this many libraries, whose names are one of these marks, many times over. See build.rs.
const NAME_MARKS: [u8; 3] = *b"!#%";
const NAME_BYTES: usize = libc::PATH_MAX as usize;

const _: () = assert!(MAX_STEPS == 256 && MAX_ARGUMENTS == 16 && MAX_TEXT_BYTES + MAX_STEPS <= TEXT_BYTES);

#[derive(Clone, Debug)]
pub(super) enum Plan {
    Harness(Harness),
    Calls(Calls),
}

impl Plan {
    /// A library to preload into the program. It closes `descriptor`, unless that is 0.
    pub(super) fn preloaded(&self, descriptor: u32) -> Vec<u8> {
        self.written_into(PRELOADED, descriptor)
    }

    /// A program that needs these libraries, of which there are up to three.
    pub(super) fn host(&self, libraries: &[&OsStr]) -> Vec<u8> {
        let mut host = self.written_into(HOST, 0);
        for (mark, name) in NAME_MARKS.into_iter().zip(libraries.iter().cycle()) {
            let name = &name.as_bytes()[..name.len().min(NAME_BYTES)];
            overwrite(&mut host, &[mark; NAME_BYTES], &[name, b"\0"].concat());
        }
        host
    }

    fn written_into(&self, blank: &[u8], descriptor: u32) -> Vec<u8> {
        let (harness, steps) = match self {
            Self::Harness(harness) => ([harness.entry, harness.initializer], &[][..]),
            Self::Calls(calls) => ([None; 2], &calls.steps[..]),
        };
        let [entry, initializer] = harness.map(Option::unwrap_or_default);
        let (mut records, mut texts) = (Vec::new(), Vec::new());
        for step in steps {
            records.extend(record(step, &mut texts));
        }
        records.resize(MAX_STEPS * STEP_BYTES, 0);
        let plan = [word_bytes(&[descriptor.into(), entry, initializer, steps.len() as u64]), records, texts].concat();
        let mut file = blank.to_vec();
        overwrite(&mut file, BLANK_PLAN, &plan);
        file
    }
}

fn overwrite(file: &mut [u8], blank: &[u8], bytes: &[u8]) {
    let start = memmem::find(file, blank).expect("the driver was built with this blank");
    file[start..][..bytes.len()].copy_from_slice(bytes);
}

fn record(step: &Step, texts: &mut Vec<u8>) -> Vec<u8> {
    let mut text = |bytes: &[u8]| {
        let offset = texts.len() as u64;
        texts.extend(bytes.iter().chain(&[0]));
        offset
    };
    let (kind, value) = match step {
        Step::Data => (0, 0),
        Step::Size => (1, 0),
        Step::String => (2, 0),
        Step::File => (3, 0),
        Step::Number(number) => (4, *number as u64),
        Step::Literal(bytes) => (5, text(bytes)),
        Step::Buffer(bytes) => (6, *bytes),
        Step::Cell(_) => (7, 0),
        Step::Load(_) => (8, 0),
        Step::Call { function, .. } => (9, text(function.as_bytes())),
    };
    let mut record = word_bytes(&[kind, value, step.operands().len() as u64]);
    record.extend(step.operands().iter().map(|&operand| operand as u8));
    record.resize(STEP_BYTES, 0);
    record
}
