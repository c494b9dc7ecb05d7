//! The Landlock rules: read anything, change only what is listed.

use std::{os::fd::OwnedFd, path::PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope,
};

use crate::error::StartError;

/// An older kernel enforces the part that it knows, and the tracer's own checks cover the rest.
const WANTED_ABI: ABI = ABI::V6;

pub(crate) fn ruleset(writable: &[PathBuf], is_server: bool) -> Result<OwnedFd, StartError> {
    let refused = |error: RulesetError| StartError::Confine { reason: error.to_string() };
    let changes = AccessFs::from_write(WANTED_ABI) & !AccessFs::IoctlDev;
    let mut ruleset = Ruleset::default()
        .handle_access(changes)
        .and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(WANTED_ABI)))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(WANTED_ABI)))
        .and_then(Ruleset::create)
        .map_err(refused)?;
    for path in writable {
        let parent = PathFd::new(path).map_err(|error| StartError::Confine { reason: error.to_string() })?;
        let access = if path.is_dir() { changes } else { changes & AccessFs::from_file(WANTED_ABI) };
        ruleset = ruleset.add_rule(PathBeneath::new(parent, access)).map_err(refused)?;
    }
    if is_server {
        // The tracer turns a bind to the server's port into one to port 0, for which the kernel picks a free one.
        ruleset = ruleset.add_rule(NetPort::new(0, AccessNet::BindTcp)).map_err(refused)?;
    }
    Option::from(ruleset).ok_or_else(|| StartError::Confine { reason: "this kernel does not offer Landlock".into() })
}

/// The kernel's version of Landlock, if it has any.
pub(crate) fn abi() -> Option<i64> {
    const ASK_FOR_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_FOR_VERSION) };
    (version > 0).then_some(version)
}
