//! Safe wrappers around the kernel's interfaces. They know nothing of tests.

pub(crate) mod core_sharing;
mod inject;
pub(crate) mod procfs;
pub(crate) mod segment;
mod stop;
mod task;
pub(crate) mod ticker;

pub(crate) use inject::{SYSCALL, StackBuffer};
pub(crate) use stop::{Exit, Stop, wait_for_any, wait_for_group};
pub(crate) use task::{Registers, Resume, Tid, arguments, general_registers, set_arguments};

pub(crate) const PAGE: u64 = spandrel_context::PAGE_SIZE as u64;
pub(crate) const INT3: u8 = 0xcc;

pub(crate) fn page_start(address: u64) -> u64 {
    address & !(PAGE - 1)
}

/// Turns a C function's `-1` into the error that it left in `errno`.
pub(crate) fn checked<T: Copy + Into<i64>>(result: T) -> std::io::Result<T> {
    if result.into() == -1 { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}

/// The little-endian word at `offset`.
pub(crate) fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(bytes[offset..offset + 8].try_into().expect("the slice has 8 bytes"))
}

pub(crate) fn set_word(bytes: &mut [u8], offset: usize, value: u64) {
    bytes[offset..offset + 8].copy_from_slice(&value.to_le_bytes());
}

pub(crate) fn word_bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}
