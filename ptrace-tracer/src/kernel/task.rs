//! One traced thread: its registers, its memory, and letting it go on.
//!
//! Any request may fail with `ESRCH`, because SIGKILL takes a tracee out of any stop. See ptrace(2).

use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use nix::{
    sys::{
        ptrace,
        uio::{RemoteIoVec, process_vm_readv, process_vm_writev},
    },
    unistd::Pid,
};

use super::{PAGE, checked};

pub(crate) type Registers = libc::user_regs_struct;

/// `siginfo_t` as bytes.
pub(crate) type SignalInfo = [u8; 128];

const PTRACE_GET_SYSCALL_INFO: u32 = 0x420e;
const SYSCALL_INFO_ENTRY: u8 = 1;
const NT_X86_XSTATE: usize = 0x202;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tid(pub i32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resume {
    Freely,
    ToSyscall,
    OneStep,
}

pub(crate) fn arguments(registers: &Registers) -> [u64; 6] {
    [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9]
}

pub(crate) fn set_arguments(registers: &mut Registers, arguments: [u64; 6]) {
    [registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9] = arguments;
}

/// Indexed by `Gpr`.
pub(crate) fn general_registers(registers: &Registers) -> [u64; 16] {
    let Registers { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } = *registers;
    [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15]
}

impl Tid {
    fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// # Safety
    /// Where the request takes `address` or `data` as a pointer of ours, it must be valid for that request.
    unsafe fn request(self, request: u32, address: usize, data: usize) -> io::Result<i64> {
        // SAFETY: the caller's promise.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
    }

    /// Traces the task and all that it starts, and has the kernel kill them when this thread dies.
    pub(crate) fn seize(self) -> io::Result<()> {
        use ptrace::Options;
        let options = Options::PTRACE_O_EXITKILL
            | Options::PTRACE_O_TRACESYSGOOD
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACECLONE;
        Ok(ptrace::seize(self.pid(), options)?)
    }

    /// Delivers `signal` too, unless it is 0.
    pub(crate) fn resume(self, how: Resume, signal: i32) -> io::Result<()> {
        let request = match how {
            Resume::Freely => libc::PTRACE_CONT,
            Resume::ToSyscall => libc::PTRACE_SYSCALL,
            Resume::OneStep => libc::PTRACE_SINGLESTEP,
        };
        // SAFETY: these requests take no pointer.
        unsafe { self.request(request, 0, signal as usize) }.map(drop)
    }

    /// Leaves a task that job control has stopped as it is, until a SIGCONT comes.
    pub(crate) fn listen(self) -> io::Result<()> {
        // SAFETY: the request takes no pointer.
        unsafe { self.request(libc::PTRACE_LISTEN, 0, 0) }.map(drop)
    }

    pub(crate) fn detach(self) -> io::Result<()> {
        Ok(ptrace::detach(self.pid(), None)?)
    }

    pub(crate) fn interrupt(self) -> io::Result<()> {
        Ok(ptrace::interrupt(self.pid())?)
    }

    /// Signals the task's process. A process that is gone needs no signal.
    pub(crate) fn signal(self, signal: i32) {
        // SAFETY: kill takes no pointer.
        unsafe { libc::kill(self.0, signal) };
    }

    pub(crate) fn registers(self) -> io::Result<Registers> {
        Ok(ptrace::getregs(self.pid())?)
    }

    pub(crate) fn set_registers(self, registers: &Registers) -> io::Result<()> {
        Ok(ptrace::setregs(self.pid(), *registers)?)
    }

    /// The XSAVE area: x87, SSE, the header, the upper halves of the ymm registers, and whatever else there is.
    pub(crate) fn vector_state(self) -> io::Result<Vec<u8>> {
        const LARGEST_AREA: usize = 16 << 10;
        let mut state = vec![0u8; LARGEST_AREA];
        let mut buffer = libc::iovec { iov_base: state.as_mut_ptr().cast(), iov_len: state.len() };
        // SAFETY: the kernel writes at most `iov_len` bytes to `state`, and the new length to `buffer`.
        unsafe { self.request(libc::PTRACE_GETREGSET, NT_X86_XSTATE, &raw mut buffer as usize) }?;
        state.truncate(buffer.iov_len);
        Ok(state)
    }

    pub(crate) fn set_vector_state(self, state: &[u8]) -> io::Result<()> {
        let buffer = libc::iovec { iov_base: state.as_ptr().cast_mut().cast(), iov_len: state.len() };
        // SAFETY: the kernel only reads `buffer`, and `iov_len` bytes of `state`.
        unsafe { self.request(libc::PTRACE_SETREGSET, NT_X86_XSTATE, &raw const buffer as usize) }.map(drop)
    }

    /// The task that the last event was about.
    pub(crate) fn event_task(self) -> io::Result<Tid> {
        Ok(Tid(ptrace::getevent(self.pid())? as i32))
    }

    /// At a system-call stop, whether the call is yet to be made.
    pub(crate) fn is_entering_syscall(self) -> io::Result<bool> {
        let mut operation = 0u8;
        // SAFETY: the kernel writes no more than the one byte that is asked for.
        unsafe { self.request(PTRACE_GET_SYSCALL_INFO, 1, &raw mut operation as usize) }?;
        Ok(operation == SYSCALL_INFO_ENTRY)
    }

    pub(crate) fn signal_info(self) -> io::Result<SignalInfo> {
        let mut info = [0; 128];
        // SAFETY: `info` has the size of a `siginfo_t`.
        unsafe { self.request(libc::PTRACE_GETSIGINFO, 0, &raw mut info as usize) }?;
        Ok(info)
    }

    pub(crate) fn set_signal_info(self, info: &SignalInfo) -> io::Result<()> {
        // SAFETY: `info` has the size of a `siginfo_t`.
        unsafe { self.request(libc::PTRACE_SETSIGINFO, 0, info.as_ptr() as usize) }.map(drop)
    }

    pub(crate) fn signal_mask(self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: the kernel's signal set is the 8 bytes of `mask`.
        unsafe { self.request(libc::PTRACE_GETSIGMASK, 8, &raw mut mask as usize) }?;
        Ok(mask)
    }

    pub(crate) fn set_signal_mask(self, mask: u64) -> io::Result<()> {
        // SAFETY: as above.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, 8, &raw const mask as usize) }.map(drop)
    }

    /// Up to `length` bytes: fewer if readable memory ends first.
    pub(crate) fn read(self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = RemoteIoVec { base: address as usize, len: length };
        let count = process_vm_readv(self.pid(), &mut [IoSliceMut::new(&mut bytes)], &[remote]).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    pub(crate) fn read_exact(self, address: u64, length: usize) -> Option<Vec<u8>> {
        Some(self.read(address, length)).filter(|bytes| bytes.len() == length)
    }

    pub(crate) fn read_word(self, address: u64) -> Option<u64> {
        self.read(address, 8).try_into().ok().map(u64::from_le_bytes)
    }

    /// A C string without its NUL, if that comes within about `limit` bytes.
    pub(crate) fn read_string(self, address: u64, limit: usize) -> Option<Vec<u8>> {
        const FIRST_READ: u64 = 256;
        let mut string = Vec::new();
        while string.len() <= limit {
            let length = if string.is_empty() { FIRST_READ } else { PAGE };
            let chunk = self.read(address.checked_add(string.len() as u64)?, length as usize);
            let end = chunk.iter().position(|&byte| byte == 0);
            string.extend(&chunk[..end.unwrap_or(chunk.len())]);
            if end.is_some() || chunk.is_empty() {
                return end.map(|_| string);
            }
        }
        None
    }

    /// Writes as the task itself could, and says whether all was written.
    pub(crate) fn write(self, address: u64, bytes: &[u8]) -> bool {
        self.write_all(&[(address, bytes)])
    }

    pub(crate) fn write_all(self, pieces: &[(u64, &[u8])]) -> bool {
        pieces.chunks(libc::UIO_MAXIOV as usize).all(|pieces| {
            let local: Vec<_> = pieces.iter().map(|(_, bytes)| IoSlice::new(bytes)).collect();
            let remote: Vec<_> = pieces
                .iter()
                .map(|&(address, bytes)| RemoteIoVec { base: address as usize, len: bytes.len() })
                .collect();
            process_vm_writev(self.pid(), &local, &remote) == Ok(remote.iter().map(|piece| piece.len).sum())
        })
    }

    /// Changes one byte, also of code, and returns the old one.
    pub(crate) fn patch(self, address: u64, byte: u8) -> io::Result<u8> {
        let aligned = (address & !7) as ptrace::AddressType;
        let mut bytes = ptrace::read(self.pid(), aligned)?.to_le_bytes();
        let old = std::mem::replace(&mut bytes[address as usize & 7], byte);
        if old != byte {
            ptrace::write(self.pid(), aligned, i64::from_le_bytes(bytes))?;
        }
        Ok(old)
    }

    /// The task's memory as a file, through which code can be written too.
    pub(crate) fn memory(self) -> io::Result<File> {
        File::options().read(true).write(true).open(self.proc_path("mem"))
    }

    pub(crate) fn write_code(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.memory()?.write_all_at(bytes, address)
    }

    pub(crate) fn proc_path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub(crate) fn descriptor_path(self, descriptor: i32) -> PathBuf {
        self.proc_path(&format!("fd/{descriptor}"))
    }
}
