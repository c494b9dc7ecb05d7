//! The same random bytes in every run.

use std::{
    fs,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

use libc::{EFAULT, makedev};
use spandrel_core::random::Random;

use crate::{
    kernel::Tid,
    syscall::{Call, Reply, effects, refuse},
};

/// `getrandom` may return fewer bytes than it is asked for.
const RANDOM_BYTES_AT_ONCE: u64 = 1 << 20;

fn is_random_device(tid: Tid, descriptor: i32) -> bool {
    let is_random =
        |file: fs::Metadata| file.file_type().is_char_device() && [makedev(1, 8), makedev(1, 9)].contains(&file.rdev());
    fs::metadata(tid.descriptor_path(descriptor)).is_ok_and(is_random)
}

#[derive(Clone)]
pub(crate) struct Randomness {
    random: Random,
    /// The program has opened a random device, so each read must be looked at.
    pub has_open_device: bool,
}

impl Randomness {
    pub(super) fn new(seed: u64) -> Self {
        Self { random: Random::new(seed, 0), has_open_device: false }
    }

    pub(crate) fn bytes(&mut self, length: usize) -> Vec<u8> {
        std::iter::repeat_with(|| self.random.bits().to_le_bytes()).flatten().take(length).collect()
    }

    pub(crate) fn after_open(&mut self, call: &Call, descriptor: i64) {
        self.has_open_device |= is_random_device(call.tid, descriptor as i32);
    }

    pub(crate) fn answer_getrandom(&mut self, call: &Call) -> Reply {
        let bytes = self.bytes(call.arguments[1].min(RANDOM_BYTES_AT_ONCE) as usize);
        if bytes.is_empty() || call.tid.write(call.arguments[0], &bytes) {
            Reply::Answer(bytes.len() as i64)
        } else {
            refuse(EFAULT)
        }
    }

    pub(crate) fn amend_read(&mut self, call: &Call, result: i64) {
        let buffers = effects::read_buffers(call, result);
        if !buffers.is_empty() && is_random_device(call.tid, call.int(0)) {
            for (address, length) in buffers {
                call.tid.write(address, &self.bytes(length));
            }
        }
    }
}
