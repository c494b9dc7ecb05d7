//! What all runs may do, and what one run has used up or been denied.

use std::{
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use spandrel_core::outcome::{Ending, Limit};

use crate::{
    confine::{self, caps},
    error::StartError,
    setup::Setup,
    syscall::{Reply, refuse},
};

/// Nothing that is written to these reaches anyone. A run has no terminal but those that it makes.
const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx"];
const MAX_DENIALS_NOTED: usize = 32;

pub(crate) struct Rules {
    /// What the program may change, with links resolved.
    pub writable: Vec<PathBuf>,
    /// The port that a server asks for.
    pub port: Option<u16>,
    /// `None` if the program is not confined.
    pub landlock: Option<OwnedFd>,
    /// The first version of Landlock lets no file move to another folder.
    pub kernel_refuses_moves: bool,
    /// The program takes itself for root, but has no capabilities.
    pub is_powerless_root: bool,
}

impl Rules {
    pub(crate) fn new(setup: &Setup, own_folders: &[PathBuf]) -> Result<Self, StartError> {
        let mut writable = own_folders.to_vec();
        for path in &setup.allow_write {
            writable.push(path.canonicalize().map_err(|source| StartError::AllowWrite { path: path.clone(), source })?);
        }
        let with_devices =
            [&writable[..], &DEVICES.iter().map(PathBuf::from).filter(|device| device.exists()).collect::<Vec<_>>()]
                .concat();
        let landlock =
            (!setup.unconfined).then(|| confine::files::ruleset(&with_devices, setup.port.is_some())).transpose()?;
        let kernel_refuses_moves = landlock.is_some() && confine::files::abi() == Some(1);
        let is_powerless_root = landlock.is_some() && nix::unistd::geteuid().is_root();
        Ok(Self { writable, port: setup.port, landlock, kernel_refuses_moves, is_powerless_root })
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

    /// For a path whose links are resolved.
    pub(super) fn may_change(&self, place: &Path) -> bool {
        self.rules.writable.iter().any(|folder| place.starts_with(folder))
    }

    pub(super) fn count_creation(&mut self) -> Reply {
        self.creations += 1;
        if self.creations > caps::CREATIONS { Reply::End(Ending::Capped(Limit::FileSize)) } else { Reply::Pass }
    }
}
