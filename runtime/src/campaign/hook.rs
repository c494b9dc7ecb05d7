//! The user's `--on-alarm` command.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::SigSet;

use crate::terminal;

/// Commands run beside the campaign, so that a slow one holds nothing up.
#[derive(Default)]
pub(crate) struct Hooks {
    running: Vec<Child>,
}

impl Hooks {
    /// The folder goes to the shell as an argument, never as part of the script.
    pub(crate) fn start(&mut self, command: &[u8], alarm_folder: &Path) {
        let uses_argument =
            [&b"$1"[..], b"${1", b"$@"].iter().any(|word| command.windows(word.len()).any(|text| text == *word));
        let script = [command.trim_ascii_end(), if uses_argument { b"" } else { b" \"$1\"" }].concat();
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(OsStr::from_bytes(&script)).arg("sh").arg(alarm_folder);
        shell.stdin(Stdio::null()).stdout(io::stderr());
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe { shell.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
        match shell.spawn() {
            Ok(child) => self.running.push(child),
            Err(error) => terminal::note(format!("warning: cannot start the --on-alarm command: {error}")),
        }
    }

    pub(crate) fn reap(&mut self) {
        self.running.retain_mut(|child| match child.try_wait() {
            Ok(Some(status)) if !status.success() => {
                terminal::note(format!("warning: the --on-alarm command failed ({status})"));
                false
            }
            status => matches!(status, Ok(None)),
        });
    }

    /// A command that takes longer than `patience` is left to finish by itself: it may be sending the news.
    pub(crate) fn wait(&mut self, patience: Duration) {
        let began = Instant::now();
        while !self.running.is_empty() && began.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(10));
            self.reap();
        }
    }
}
