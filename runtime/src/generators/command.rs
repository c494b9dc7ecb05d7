//! `--system exec:COMMAND`: a part of a test goes to the command's stdin, and what it prints takes the part's place.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use spandrel_core::events::OutsideCommand;
use spandrel_core::random::Random;
use spandrel_core::rewrite::{Rewrite, Slot};
use spandrel_core::system_test::{MAX_TEST_BYTES, SystemTest};
use spandrel_workers::stop_is_pending;

use crate::program::path_of;
use crate::terminal::{excerpt, printable};

const TIME_LIMIT: Duration = Duration::from_secs(10);
const POLL_MS: u8 = 50;
/// The pipes close about this long before the process can be waited for.
const EXIT_LAG: Duration = Duration::from_micros(50);
/// A mutator may choke on one input. It is broken only if it fails this often in a row.
const ATTEMPTS: u32 = 5;
const STDERR_BYTES: usize = 300;

/// `None` if a stop is asked for meanwhile. `waiting` is called now and then while the command runs.
pub(crate) fn rewrite(
    command: &OutsideCommand,
    test: &SystemTest,
    slots: &[Slot],
    random: &mut Random,
    mut waiting: impl FnMut(),
) -> Result<Option<Rewrite>> {
    let mut attempts = || {
        let mut failure = String::new();
        for _ in 0..ATTEMPTS {
            let slot = *random.pick(slots).context("no part of the test may vary; see --vary")?;
            let input = slot.read(test);
            let room = MAX_TEST_BYTES.saturating_sub(test.size().saturating_sub(input.len()));
            // The seed has 31 bits, so that any tool can read it as an `int`.
            let mut filter = Filter::start(command, &input, random.bits() as u32 >> 1)?;
            let Some([bytes, stderr]) = filter.collect(room, &mut waiting)? else { return Ok(None) };
            match filter.end()? {
                status if status.success() => return Ok(Some(Rewrite { slot, bytes })),
                status if stderr.is_empty() => failure = status.to_string(),
                status => failure = format!("{status}: {}", excerpt(stderr.trim_ascii(), STDERR_BYTES)),
            }
        }
        bail!("the command failed {ATTEMPTS} times in a row ({failure}); it must read stdin, print a mutant and exit 0")
    };
    attempts().with_context(|| format!("--system exec:{}", printable(&command.script)))
}

/// A running command. Dropping it ends the command and all that it has started.
struct Filter {
    child: Child,
    is_reaped: bool,
}

impl Filter {
    fn start(command: &OutsideCommand, input: &[u8], seed: u32) -> Result<Self> {
        let mut stdin = File::from(memfd_create(c"part", MFdFlags::MFD_CLOEXEC)?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(OsStr::from_bytes(&command.script)).current_dir(path_of(&command.directory));
        shell.env("SPANDREL_SEED", seed.to_string()).process_group(0);
        shell.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: the closure makes two system calls and allocates nothing.
        unsafe { shell.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL).and(SigSet::empty().thread_set_mask())?)) };
        let child = shell.spawn().with_context(|| format!("cannot start it in {}", printable(&command.directory)))?;
        Ok(Self { child, is_reaped: false })
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Stdout and the end of stderr, once the command has exited.
    fn collect(&mut self, room: usize, waiting: &mut impl FnMut()) -> Result<Option<[Vec<u8>; 2]>> {
        let pipes = [self.child.stdout.take().map(OwnedFd::from), self.child.stderr.take().map(OwnedFd::from)];
        let (mut pipes, mut outputs) = (pipes.map(|pipe| pipe.map(File::from)), [Vec::new(), Vec::new()]);
        let began = Instant::now();
        while !stop_is_pending() {
            // What it left running in the background may hold the pipes open, so their end is not waited for.
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
            let has_exited = waitid(Id::Pid(self.pid()), flags) != Ok(WaitStatus::StillAlive);
            let has_read = read_some(&mut pipes, &mut outputs, if has_exited { 0 } else { POLL_MS })?;
            outputs[1].drain(..outputs[1].len().saturating_sub(STDERR_BYTES));
            if outputs[0].len() > room {
                bail!("the command's output makes a test of over {} MiB; end it sooner", MAX_TEST_BYTES >> 20);
            } else if has_exited && !has_read {
                return Ok(Some(outputs));
            } else if began.elapsed() > TIME_LIMIT {
                bail!("the command has not ended after {} s; it must print one mutant and exit", TIME_LIMIT.as_secs());
            }
            waiting();
        }
        Ok(None)
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        // Until the leader is reaped, no other group can have its number.
        if !std::mem::replace(&mut self.is_reaped, true) {
            let _ = killpg(self.pid(), Signal::SIGKILL);
        }
        self.child.wait()
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

/// Returns whether there was anything to read. A pipe at its end is closed.
fn read_some(pipes: &mut [Option<File>; 2], outputs: &mut [Vec<u8>; 2], wait_ms: u8) -> io::Result<bool> {
    let mut polled: Vec<_> = pipes.iter().flatten().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    if polled.is_empty() {
        if wait_ms > 0 {
            std::thread::sleep(EXIT_LAG);
        }
        return Ok(false);
    }
    let has_news = poll(&mut polled, wait_ms)? > 0;
    let ready: Vec<bool> = polled.iter().map(|pipe| pipe.any() == Some(true)).collect();
    let open = pipes.iter_mut().zip(outputs).filter(|(pipe, _)| pipe.is_some());
    for ((pipe, output), _) in open.zip(ready).filter(|(_, is_ready)| *is_ready) {
        let mut buffer = [0; 1 << 16];
        match pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => *pipe = None,
            length => output.extend_from_slice(&buffer[..length]),
        }
    }
    Ok(has_news)
}
