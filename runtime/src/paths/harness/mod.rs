//! The harness that runs inside the program under test, and the scripts that it follows.
//!
//! A script is a list of 64-bit words: each operation's code, then its operands.

use spandrel_image::signature::Register;

/// The harness's own variables.
const FRAME: u64 = 0x7000_0000;
const CURSORS: u64 = FRAME;
const STUB_ENTRY: u64 = FRAME + 16;
const STOPPED_IN: u64 = FRAME + 24;
const INTEGERS: u64 = FRAME + 32;
const VECTORS: u64 = FRAME + 80;
/// A place for the script's own small values.
pub(super) const SCRATCH: u64 = FRAME + 256;
/// Never written, up to `SCRIPT`.
pub(super) const ZEROS: u64 = FRAME + 0x1000;
const SCRIPT: u64 = 0x7100_0000;
const OUTPUT: u64 = 0x7300_0000;
const END: u64 = 0x7700_0000;

/// Where results are written, out of the way of what the program prints.
pub(super) const RESULTS: u64 = 63;
/// The exit status when a system call of the harness fails.
pub(super) const FAILED: u8 = 113;
const SIZE: usize = 1024;

#[derive(Clone, Copy)]
enum Operation {
    Copy = 1,
    Write,
    WriteThrough,
    Extend,
    Report,
    Call,
    Expect,
    Resume,
    Syscall,
}

std::arch::global_asm!(
    include_str!("harness.s"),
    FRAME = const FRAME, CURSORS = const CURSORS, STUB_ENTRY = const STUB_ENTRY, STOPPED_IN = const STOPPED_IN,
    INTEGERS = const INTEGERS, VECTORS = const VECTORS, SCRIPT = const SCRIPT, OUTPUT = const OUTPUT, END = const END,
    RESULTS = const RESULTS, FAILED = const FAILED, SIZE = const SIZE,
    COPY = const Operation::Copy as u8, WRITE = const Operation::Write as u8,
    WRITE_THROUGH = const Operation::WriteThrough as u8, EXTEND = const Operation::Extend as u8,
    REPORT = const Operation::Report as u8, CALL = const Operation::Call as u8, EXPECT = const Operation::Expect as u8,
    RESUME = const Operation::Resume as u8, SYSCALL = const Operation::Syscall as u8,
);

// SAFETY: harness.s defines the symbol in read-only data, and pads it to this size.
unsafe extern "C" {
    /// Position-independent code, entered at its first byte.
    #[link_name = "spandrel_harness"]
    pub(super) safe static HARNESS: [u8; SIZE];
}

/// `call [STUB_ENTRY]`, to be written over the start of a function. It is as long as the shortest unoptimised one.
pub(super) const STUB_PATCH: [u8; 7] = {
    let [a, b, c, d] = (STUB_ENTRY as u32).to_le_bytes();
    [0xff, 0x14, 0x25, a, b, c, d]
};

/// Where the harness keeps a register: an argument before a call and in a stub, a result after either.
pub(super) fn cell(register: Register) -> u64 {
    match register {
        Register::Integer(index) => INTEGERS + 8 * u64::from(index),
        Register::Vector(index) => VECTORS + 8 * u64::from(index),
    }
}

#[derive(Clone, Default)]
pub(super) struct Script {
    pub(super) bytes: Vec<u8>,
}

impl Script {
    fn push(&mut self, operation: Operation, operands: &[u64]) {
        self.bytes.extend((operation as u64).to_le_bytes());
        for operand in operands {
            self.bytes.extend(operand.to_le_bytes());
        }
    }

    fn push_data(&mut self, operation: Operation, address: u64, data: &[u8]) {
        self.push(operation, &[address, data.len() as u64]);
        self.bytes.extend_from_slice(data);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
    }

    pub(super) fn append(&mut self, other: &Script) {
        self.bytes.extend_from_slice(&other.bytes);
    }

    pub(super) fn copy(&mut self, to: u64, from: u64, length: u64) {
        self.push(Operation::Copy, &[to, length, from]);
    }

    pub(super) fn write(&mut self, to: u64, data: &[u8]) {
        self.push_data(Operation::Write, to, data);
    }

    /// Writes to where the pointer at `pointer` points, unless it is NULL.
    pub(super) fn write_through(&mut self, pointer: u64, data: &[u8]) {
        self.push_data(Operation::WriteThrough, pointer, data);
    }

    /// Extends the sign of the low `size` bytes of the word at `address`.
    pub(super) fn extend_sign(&mut self, address: u64, size: u8) {
        self.push(Operation::Extend, &[address, 64 - 8 * u64::from(size)]);
    }

    /// Appends memory to the results.
    pub(super) fn report(&mut self, from: u64, length: usize) {
        self.push(Operation::Report, &[from, length as u64]);
    }

    /// The script goes on when the function returns or calls a stub.
    pub(super) fn call(&mut self, function: u64, stack_pointer: u64) {
        self.push(Operation::Call, &[function, stack_pointer]);
    }

    /// Ends the script unless the call has returned.
    pub(super) fn expect_return(&mut self) {
        self.push(Operation::Expect, &[0]);
    }

    /// Ends the script unless the call is in the stub at this address.
    pub(super) fn expect_stub(&mut self, stub: u64) {
        self.push(Operation::Expect, &[stub + STUB_PATCH.len() as u64]);
    }

    /// Returns from a stub.
    pub(super) fn resume(&mut self) {
        self.push(Operation::Resume, &[]);
    }

    pub(super) fn syscall(&mut self, number: libc::c_long, arguments: &[u64]) {
        let mut operands = [number as u64, 0, 0, 0, 0, 0, 0];
        operands[1..=arguments.len()].copy_from_slice(arguments);
        self.push(Operation::Syscall, &operands);
    }
}
