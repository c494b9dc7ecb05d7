//! Makes a stopped tracee do something for us, and puts it back as it was.

use std::io;

use super::{INT3, Registers, Resume, Stop, Tid, set_arguments, word_bytes};

pub(crate) const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// The part of the stack below `rsp` that a function may use without saying so.
const RED_ZONE: u64 = 128;

impl Tid {
    /// Makes one system call. The task must not be stopped inside a call that it still has to make.
    pub(crate) fn inject(self, number: i64, arguments: &[u64]) -> io::Result<u64> {
        match self.inject_raw(number, arguments)? {
            errno @ -4095..0 => Err(io::Error::from_raw_os_error(-errno as i32)),
            result => Ok(result as u64),
        }
    }

    /// The same, with the call's own failure as a negative result.
    pub(crate) fn inject_raw(self, number: i64, arguments: &[u64]) -> io::Result<i64> {
        let saved = self.registers()?;
        let mut all_arguments = [0; 6];
        all_arguments[..arguments.len()].copy_from_slice(arguments);
        let mut registers = Registers { rax: number as u64, orig_rax: u64::MAX, ..saved };
        set_arguments(&mut registers, all_arguments);

        let code = [self.patch(saved.rip, SYSCALL[0])?, self.patch(saved.rip + 1, SYSCALL[1])?];
        self.set_registers(&registers)?;
        let mut entered = false;
        self.run_until(Resume::ToSyscall, |stop| {
            let was_entered = entered;
            entered |= stop == Stop::Syscall && self.is_entering_syscall()?;
            Ok(stop == Stop::Syscall && was_entered)
        })?;
        let result = self.registers()?.rax;
        self.patch(saved.rip, code[0])?;
        self.patch(saved.rip + 1, code[1])?;
        self.set_registers(&saved).map(|()| result as i64)
    }

    /// Makes a system call that reads `data`, which `arguments` is given the address of.
    pub(crate) fn inject_with(self, number: i64, data: &[u8], arguments: impl Fn(u64) -> Vec<u64>) -> io::Result<u64> {
        let pushed = self.push_buffer(self.registers()?.rsp, data).ok_or(io::ErrorKind::OutOfMemory)?;
        let result = self.inject(number, &arguments(pushed.address));
        pushed.release(self);
        result
    }

    /// Makes a system call that fills `length` bytes, which `arguments` is given the address of.
    pub(crate) fn inject_for(
        self,
        number: i64,
        length: usize,
        arguments: impl Fn(u64) -> Vec<u64>,
    ) -> io::Result<Vec<u8>> {
        let pushed = self.push_buffer(self.registers()?.rsp, &vec![0; length]).ok_or(io::ErrorKind::OutOfMemory)?;
        let filled = self.inject(number, &arguments(pushed.address)).map(|_| self.read(pushed.address, length));
        pushed.release(self);
        filled
    }

    pub(crate) fn add_filter(self, filter: &[libc::sock_filter], flags: u64) -> io::Result<()> {
        let encode = |step: &libc::sock_filter| {
            u64::from(step.code) | u64::from(step.jt) << 16 | u64::from(step.jf) << 24 | u64::from(step.k) << 32
        };
        let mut words = vec![filter.len() as u64, 0];
        words.extend(filter.iter().map(encode));
        let pushed = self.push_buffer(self.registers()?.rsp, &word_bytes(&words)).ok_or(io::ErrorKind::OutOfMemory)?;
        self.write(pushed.address + 8, &(pushed.address + 16).to_le_bytes());
        let result = self.inject(libc::SYS_seccomp, &[libc::SECCOMP_SET_MODE_FILTER.into(), flags, pushed.address]);
        pushed.release(self);
        result.map(drop)
    }

    /// Takes the task out of the call that it has just entered, and gives the registers with which it enters it again.
    pub(crate) fn back_out(self) -> io::Result<Registers> {
        self.back_out_through(libc::SYS_getuid, [0; 6]).map(|(before, _)| before)
    }

    /// The same, by making another call in its place. It also gives the result of that.
    pub(crate) fn back_out_through(self, number: i64, arguments: [u64; 6]) -> io::Result<(Registers, i64)> {
        let entering = self.registers()?;
        let mut instead = Registers { orig_rax: number as u64, ..entering };
        set_arguments(&mut instead, arguments);
        self.set_registers(&instead)?;
        self.run_until(Resume::ToSyscall, |stop| Ok(stop == Stop::Syscall))?;
        let result = self.registers()?.rax as i64;
        let before = Registers {
            rip: entering.rip - SYSCALL.len() as u64,
            rax: entering.orig_rax,
            orig_rax: u64::MAX,
            ..entering
        };
        self.set_registers(&before).map(|()| (before, result))
    }

    /// Calls a small function that takes no arguments and holds none of our traps.
    pub(crate) fn call(self, function: u64) -> io::Result<u64> {
        const FRAME_BYTES: usize = 264;
        let saved = self.registers()?;
        let mut frame = [0; FRAME_BYTES];
        frame[FRAME_BYTES - 16..][..8].copy_from_slice(&saved.rip.to_le_bytes());
        let pushed = self.push_buffer(saved.rsp, &frame).ok_or(io::ErrorKind::OutOfMemory)?;
        let code = self.patch(saved.rip, INT3)?;
        let rsp = pushed.address + FRAME_BYTES as u64 - 16;
        self.set_registers(&Registers { rip: function, rsp, orig_rax: u64::MAX, ..saved })?;
        self.run_until(Resume::Freely, |stop| Ok(matches!(stop, Stop::Signal(libc::SIGTRAP))))?;
        let result = self.registers()?.rax;
        self.patch(saved.rip, code)?;
        pushed.release(self);
        self.set_registers(&saved)?;
        Ok(result)
    }

    /// Signals that arrive meanwhile are sent again afterwards.
    fn run_until(self, how: Resume, mut is_done: impl FnMut(Stop) -> io::Result<bool>) -> io::Result<()> {
        const MAX_STOPS: usize = 256;
        let mut postponed = Vec::new();
        for _ in 0..MAX_STOPS {
            self.resume(how, 0)?;
            match self.wait()? {
                Stop::Gone(_) => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
                stop if is_done(stop)? => {
                    postponed.into_iter().for_each(|signal| self.signal(signal));
                    return Ok(());
                }
                Stop::Signal(signal) => postponed.push(signal),
                _ => {}
            }
        }
        Err(io::Error::other("the program keeps receiving signals"))
    }

    /// Puts `bytes` on the unused part of the stack below `top`, aligned to 16.
    pub(crate) fn push_buffer(self, top: u64, bytes: &[u8]) -> Option<StackBuffer> {
        let address = top.checked_sub(RED_ZONE + bytes.len() as u64)? & !15;
        let covered = self.read_exact(address, bytes.len())?;
        self.write(address, bytes).then_some(StackBuffer { address, covered })
    }
}

/// Stack memory that holds bytes of ours. They must go again, or an uninitialised variable would show them.
pub(crate) struct StackBuffer {
    pub address: u64,
    covered: Vec<u8>,
}

impl StackBuffer {
    pub(crate) fn release(self, tid: Tid) {
        tid.write(self.address, &self.covered);
    }
}
