//! The kernel's numbers, the few calls that the agent really makes, and access to memory that is not its own.
//!
//! The functions here take addresses as numbers. One that is not mapped faults, which ends the run. None may be given
//! an address of the agent's own state unless it comes from a live borrow of that.

use core::{arch::asm, ops::Range};

use crate::protocol::{Decline, OWN_MEMORY, Record};

pub(crate) const PAGE: u64 = 4096;

pub(crate) const EPERM: u64 = 1;
pub(crate) const ENOENT: u64 = 2;
pub(crate) const EBADF: u64 = 9;
pub(crate) const EAGAIN: u64 = 11;
pub(crate) const EACCES: u64 = 13;
pub(crate) const EEXIST: u64 = 17;
pub(crate) const ENOTDIR: u64 = 20;
pub(crate) const EINVAL: u64 = 22;
pub(crate) const ENOTTY: u64 = 25;
pub(crate) const ESPIPE: u64 = 29;
pub(crate) const ENOSYS: u64 = 38;
pub(crate) const ETIMEDOUT: u64 = 110;

pub(crate) const PROT_READ: u64 = 1;
pub(crate) const PROT_WRITE: u64 = 2;
pub(crate) const READ_WRITE: u64 = PROT_READ | PROT_WRITE;
pub(crate) const MAP_PRIVATE: u64 = 2;
pub(crate) const MAP_FIXED: u64 = 0x10;
pub(crate) const MAP_ANONYMOUS: u64 = 0x20;

pub(crate) const MSG_PEEK: u64 = 2;
pub(crate) const MSG_DONTWAIT: u64 = 0x40;
pub(crate) const MSG_WAITFORONE: u64 = 0x10000;

pub(crate) const AT_FDCWD: u64 = -100i64 as u64;

pub(crate) mod number {
    pub(crate) const READ: u64 = 0;
    pub(crate) const WRITE: u64 = 1;
    pub(crate) const CLOSE: u64 = 3;
    pub(crate) const LSEEK: u64 = 8;
    pub(crate) const MMAP: u64 = 9;
    pub(crate) const MPROTECT: u64 = 10;
    pub(crate) const MUNMAP: u64 = 11;
    pub(crate) const RT_SIGACTION: u64 = 13;
    pub(crate) const RT_SIGPROCMASK: u64 = 14;
    pub(crate) const PREAD: u64 = 17;
    pub(crate) const MADVISE: u64 = 28;
    pub(crate) const EXIT: u64 = 60;
    pub(crate) const SIGALTSTACK: u64 = 131;
    pub(crate) const ARCH_PRCTL: u64 = 158;
    pub(crate) const GETDENTS: u64 = 217;
    pub(crate) const CLOCK_GETTIME: u64 = 228;
    pub(crate) const OPENAT: u64 = 257;
    pub(crate) const NEWFSTATAT: u64 = 262;
    pub(crate) const READLINKAT: u64 = 267;
    pub(crate) const FACCESSAT: u64 = 269;
}

/// Why a call gives no result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    Errno(u64),
    Declined(Decline),
    Exited(u8),
}

pub(crate) const UNSUPPORTED: Failure = Failure::Declined(Decline::Call);
pub(crate) const NO_ROOM: Failure = Failure::Declined(Decline::NoRoom);

impl From<Decline> for Failure {
    fn from(decline: Decline) -> Self {
        Self::Declined(decline)
    }
}

pub(crate) type Answer = Result<u64, Failure>;

pub(crate) fn require(is_supported: bool) -> Result<(), Failure> {
    if is_supported { Ok(()) } else { Err(UNSUPPORTED) }
}

/// Missing arguments are 0.
pub(crate) fn syscall<const COUNT: usize>(number: u64, given: [u64; COUNT]) -> Answer {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result: u64;
    // SAFETY: see the module's note on addresses. The kernel changes no other register.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    if result.wrapping_neg().wrapping_sub(1) < 4095 { Err(Failure::Errno(result.wrapping_neg())) } else { Ok(result) }
}

/// The tracer sees the pipe close, and takes another snapshot.
pub(crate) fn give_up() -> ! {
    loop {
        let _ = syscall(number::EXIT, [1]);
    }
}

pub(crate) fn protect(range: Range<u64>, protection: u64) -> Answer {
    syscall(number::MPROTECT, [range.start, range.end - range.start, protection])
}

pub(crate) fn page_start(address: u64) -> u64 {
    address & !(PAGE - 1)
}

pub(crate) fn page_end(address: u64) -> u64 {
    page_start(address.saturating_add(PAGE - 1))
}

pub(crate) fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

/// The bytes at an address that the program has given.
pub(crate) fn program_range(address: u64, length: u64) -> Result<Range<u64>, Decline> {
    let range = address..address.checked_add(length).ok_or(Decline::Fault)?;
    if overlap(&range, &OWN_MEMORY) { Err(Decline::Fault) } else { Ok(range) }
}

pub(crate) fn copy(to: u64, from: u64, length: u64) {
    // SAFETY: see the module's note on addresses.
    unsafe {
        asm!(
            "rep movsb",
            inout("rdi") to => _, inout("rsi") from => _, inout("rcx") length => _,
            options(nostack, preserves_flags),
        );
    }
}

pub(crate) fn zero(range: Range<u64>) {
    // SAFETY: see the module's note on addresses.
    unsafe {
        asm!(
            "rep stosb",
            inout("rdi") range.start => _, inout("rcx") range.end - range.start => _, in("al") 0u8,
            options(nostack, preserves_flags),
        );
    }
}

pub(crate) fn load(address: u64) -> u64 {
    let word;
    // SAFETY: see the module's note on addresses.
    unsafe { asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, preserves_flags, readonly)) };
    word
}

pub(crate) fn load_byte(address: u64) -> u8 {
    (load(address & !7) >> (8 * (address & 7))) as u8
}

pub(crate) fn load_int(address: u64) -> u32 {
    let int;
    // SAFETY: see the module's note on addresses.
    unsafe { asm!("mov {:e}, [{}]", lateout(reg) int, in(reg) address, options(nostack, preserves_flags, readonly)) };
    int
}

pub(crate) fn load_words<const COUNT: usize>(address: u64) -> [u64; COUNT] {
    core::array::from_fn(|index| load(address.wrapping_add(8 * index as u64)))
}

pub(crate) fn store(address: u64, word: u64) {
    // SAFETY: see the module's note on addresses.
    unsafe { asm!("mov [{}], {}", in(reg) address, in(reg) word, options(nostack, preserves_flags)) };
}

pub(crate) fn store_record(mut address: u64, record: &impl Record) {
    record.write(|word| {
        store(address, word);
        address += 8;
    });
}

/// For the kernel or `copy` to read from.
pub(crate) fn address_of<T: ?Sized>(value: &T) -> u64 {
    core::ptr::from_ref(value).cast::<u8>().expose_provenance() as u64
}

/// For the kernel or `copy` to write to.
pub(crate) fn address_of_mut<T: ?Sized>(value: &mut T) -> u64 {
    core::ptr::from_mut(value).cast::<u8>().expose_provenance() as u64
}
