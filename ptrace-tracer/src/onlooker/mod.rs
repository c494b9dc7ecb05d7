//! Follows a command of the user's, such as a test suite, and tells what it feeds to a program or a function.
//! Nothing is confined or made repeatable: the command runs as it would alone.

mod buffers;
mod clients;
mod files;
mod hooks;
mod program_name;
mod start;
mod tasks;

use std::{
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
};

use spandrel_core::{outcome::Ending, port::Port};

use crate::{
    error::{During, StartError},
    kernel::{Exit, Stop, Tid, checked, wait_for_any},
    launch::FAILED,
};
pub use buffers::{Argument, BufferCall, Passing};
pub use files::{Content, Entry, TouchedFile};
pub use start::ProgramStart;
use tasks::Tasks;

pub enum Wanted {
    /// Of the programs with this name, or of the one at this path.
    Starts(PathBuf),
    Buffers(Vec<BufferCall>),
    /// With the server on this port.
    Dialogues(Port),
}

pub enum Seen {
    /// It has ended.
    Start(ProgramStart),
    /// With the file that holds the function.
    Buffer(Vec<u8>, PathBuf),
    /// What one socket has sent.
    Dialogue(Vec<Vec<u8>>),
    /// Why an input could not be taken.
    Missed(&'static str),
}

pub struct Followed {
    pub ending: Ending,
    /// The processes that outlive the command. They are killed when this process ends.
    pub left_running: usize,
    /// The wanted functions that some loaded file defines.
    pub defined: Vec<String>,
}

/// Runs `command` to its end. From here on this process ignores Ctrl-C, which is the command's to act on.
pub fn follow<E: From<StartError>>(
    mut command: Command,
    wanted: Wanted,
    mut take: impl FnMut(Seen) -> Result<(), E>,
) -> Result<Followed, E> {
    let (root, mut report) = launch(&mut command).during("trace the command").map_err(StartError::from)?;
    let mut tasks = Tasks::new(root, wanted);
    let exit = loop {
        let next = wait_for_any().during("wait for the command").map_err(StartError::from)?;
        let Some((tid, stop)) = next else { continue };
        tasks.on_stop(tid, stop);
        tasks.seen.drain(..).try_for_each(&mut take)?;
        match stop {
            Stop::Gone(exit) if tid == root => break exit,
            _ => {}
        }
    };
    let mut errno = [0];
    if report.read_exact(&mut errno).is_ok() {
        let source = io::Error::from_raw_os_error(errno[0].into());
        return Err(StartError::Exec { program: command.get_program().into(), source }.into());
    }
    let left_running = tasks.forget_all();
    tasks.seen.drain(..).try_for_each(take)?;
    let ending = match exit {
        Exit::Code(code) => Ending::Exited { code },
        Exit::Signal(signal) => Ending::Signalled { signal: signal as u8 },
    };
    Ok(Followed { ending, left_running, defined: tasks.hooks.defined() })
}

/// The pipe gets the error if `execve` fails. `Command::spawn` would wait for that, before the child is traced.
fn launch(command: &mut Command) -> io::Result<(Tid, io::PipeReader)> {
    let (mut gate, mut gate_opener) = io::pipe()?;
    let (report, mut reporter) = io::pipe()?;
    // SAFETY: the child uses only the allocator, which the C library makes ready for a fork, and system calls.
    let child = checked(unsafe { libc::fork() })?;
    if child == 0 {
        drop(gate_opener);
        if gate.read_exact(&mut [0]).is_ok() {
            let _ = reporter.write(&[command.exec().raw_os_error().unwrap_or(0) as u8]);
        }
        // SAFETY: `_exit` runs no handler of the parent's.
        unsafe { libc::_exit(FAILED.into()) }
    }
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    Tid(child).seize()?;
    gate_opener.write_all(&[0])?;
    Ok((Tid(child), report))
}
