//! What all runs may do, and what one run has used up or been denied.

use std::{os::fd::OwnedFd, path::PathBuf};

use spandrel_core::outcome::{Ending, Limit};

use crate::{
    confine::{self, caps},
    error::StartError,
    setup::Setup,
    syscall::{Reply, refuse},
};

const MAX_DENIALS_NOTED: usize = 32;

pub(crate) struct Rules {
    /// What the program may change, with links resolved.
    pub writable: Vec<PathBuf>,
    /// The port that a server asks for.
    pub port: Option<u16>,
    /// `None` if the program is not confined.
    pub landlock: Option<OwnedFd>,
}

impl Rules {
    pub(crate) fn new(setup: &Setup, own_folders: &[PathBuf]) -> Result<Self, StartError> {
        let mut writable = own_folders.to_vec();
        for path in &setup.allow_write {
            writable.push(path.canonicalize().map_err(|source| StartError::AllowWrite { path: path.clone(), source })?);
        }
        let with_devices = [&writable[..], &["/dev/null".into()]].concat();
        let landlock =
            (!setup.unconfined).then(|| confine::files::ruleset(&with_devices, setup.port.is_some())).transpose()?;
        Ok(Self { writable, port: setup.port, landlock })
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
}

impl<'a> Policy<'a> {
    pub(crate) fn new(rules: &'a Rules) -> Self {
        Self { rules, denied: Vec::new(), creations: 0 }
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
        refuse(errno)
    }

    pub(super) fn count_creation(&mut self) -> Reply {
        self.creations += 1;
        if self.creations > caps::CREATIONS { Reply::End(Ending::Capped(Limit::FileSize)) } else { Reply::Pass }
    }
}
