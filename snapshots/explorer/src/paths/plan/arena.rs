//! Addresses that are the same in every process, and low enough for a 32-bit displacement.

use std::ops::Range;

use spandrel_context::PAGE_SIZE;

pub const STACK: Range<u64> = 0x7a10_0000..0x7a90_0000;
/// Parameters and the result.
pub const CELLS: Range<u64> = 0x7aa0_0000..0x7ab0_0000;
/// Each object ends at the end of a page, and nothing is mapped behind it.
pub const OBJECTS: Range<u64> = 0x7b00_0000..0x7fe0_0000;
/// Never mapped. A pointer to something unknown is either NULL or this.
pub const OPAQUE: Range<u64> = 0x7ff0_0000..0x7ff1_0000;
/// Where the stubs lie that function pointers lead to, each in 16 bytes.
pub const CALLBACKS: Range<u64> = 0x7fe8_0000..0x7fe8_1000;
/// In tests, a pointer into the user's module is this plus its ELF address.
pub const IN_MODULE: u64 = 0x5a5a << 48;
/// In tests, a pointer to the heap, the stack or a library.
pub const ELSEWHERE: u64 = 0x5a5b << 48;

/// What is mapped for an object that ends at the end of a page. It starts before the object, to leave room for a redzone.
pub(in crate::paths) fn pages(object: &Range<u64>) -> Range<u64> {
    object.start.saturating_sub(1) & !(PAGE_SIZE as u64 - 1)..object.end
}
