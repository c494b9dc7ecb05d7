//! What all runs may do, and what one run has used up or been denied.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use spandrel_core::{
    outcome::{Ending, Limit},
    port::Port,
};

use crate::{
    confine::{self, caps, readable::Readable},
    error::StartError,
    files::scratch::Scratch,
    setup::Setup,
    syscall::{Reply, refuse},
};

/// A run has no terminal but those that it makes.
const TERMINAL_DEVICES: [&str; 2] = ["/dev/tty", "/dev/ptmx"];
/// A bind to the server's port becomes one to this, for which the kernel picks a free one.
const MOVED_PORT: Option<u16> = Some(0);
const MAX_DENIALS_NOTED: usize = 32;

pub(crate) struct Rules {
    /// What the program may change, with links resolved.
    pub writable: Vec<PathBuf>,
    pub readable: Readable,
    /// See `Setup::lenient`.
    pub is_lenient: bool,
    /// The port that a server asks for.
    pub port: Option<Port>,
    /// `None` if the program is not confined.
    pub landlock: Option<OwnedFd>,
    /// The first version of Landlock lets no file move to another folder.
    pub kernel_refuses_moves: bool,
    /// The program takes itself for root, but has no capabilities.
    pub is_powerless_root: bool,
}

impl Rules {
    /// Anything may be read until `confine_reads` is called.
    pub(crate) fn new(setup: &Setup, scratch: &Scratch) -> Result<Self, StartError> {
        let mut writable = scratch.folders().to_vec();
        for path in &setup.allow_write {
            writable.push(path.canonicalize().map_err(|source| StartError::AllowWrite { path: path.clone(), source })?);
        }
        let with_devices = [writable.clone(), confine::files::devices(&TERMINAL_DEVICES)].concat();
        let landlock = (!setup.unconfined)
            .then(|| confine::files::ruleset(&with_devices, None, setup.port.as_ref().and(MOVED_PORT)))
            .transpose()?;
        let mut readable = Readable::new(setup);
        readable.trees.extend(with_devices.iter().cloned().chain([scratch.root().into()]));
        let kernel_refuses_moves = landlock.is_some() && confine::files::abi() == Some(1);
        let is_powerless_root = landlock.is_some() && nix::unistd::geteuid().is_root();
        Ok(Self {
            readable,
            is_lenient: setup.lenient,
            writable,
            port: setup.port.clone(),
            landlock,
            kernel_refuses_moves,
            is_powerless_root,
        })
    }

    /// Holds the processes that are launched from now on to what is readable, with these files of code.
    pub(crate) fn confine_reads<'a>(&mut self, code: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), StartError> {
        self.readable.add_code(code);
        if self.is_confined() && !self.is_lenient {
            let writable = [self.writable.clone(), confine::files::devices(&TERMINAL_DEVICES)].concat();
            self.landlock =
                Some(confine::files::ruleset(&writable, Some(&self.readable), self.port.as_ref().and(MOVED_PORT))?);
        }
        Ok(())
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.landlock.is_some()
    }
}

pub(crate) struct Policy<'a> {
    pub rules: &'a Rules,
    /// For the user, without repeats.
    pub denied: Vec<String>,
    creations: u32,
    /// In a lenient run, the files and trees outside for which it has copies.
    pub(super) copied: Vec<PathBuf>,
}

impl<'a> Policy<'a> {
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self { rules, denied: Vec::new(), creations: 0, copied: Vec::new() }
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.rules.is_confined()
    }

    /// Refuses a call for confinement's sake, and notes it for the user.
    pub(crate) fn deny(&mut self, what: impl Into<String>, errno: i32) -> Reply {
        let what = what.into();
        if self.denied.len() < MAX_DENIALS_NOTED && !self.denied.contains(&what) {
            self.denied.push(what);
        }
        if self.rules.is_lenient && errno != libc::ENOSYS { Reply::Answer(0) } else { refuse(errno) }
    }

    /// For a path whose links are resolved.
    pub(super) fn may_change(&self, place: &Path) -> bool {
        self.rules.writable.iter().any(|folder| place.starts_with(folder))
    }

    pub(super) fn count_creation(&mut self) -> Reply {
        self.creations += 1;
        if self.creations > caps::CREATIONS { Reply::End(Ending::Capped(Limit::FileSize)) } else { Reply::Pass }
    }
}
