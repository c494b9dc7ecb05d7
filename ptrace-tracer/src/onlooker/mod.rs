//! Follows a command of the user's, such as a test suite, and tells what it feeds to a program or a function.
//! Nothing is confined or made repeatable: the command runs as it would alone.

mod buffers;
mod clients;
mod files;
mod hooks;
mod program_name;
mod start;
mod tasks;

use std::{io, os::unix::process::CommandExt, path::PathBuf, process::Command};

use spandrel_core::{outcome::Ending, port::Port};

use crate::{
    error::{During, StartError},
    kernel::{Exit, Stop, Tid, wait_for_any},
    launch::{Step, fork_traced},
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
    // `Command::spawn` would wait for the `execve`, before the child is traced.
    let launched = fork_traced(|| (Step::Exec, command.exec()), ignore_interrupts);
    let mut launched = launched.during("trace the command").map_err(StartError::from)?;
    let root = launched.tid;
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
    if let Some((_, source)) = launched.failure() {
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

fn ignore_interrupts(_: Tid) -> io::Result<()> {
    for signal in [libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    Ok(())
}
