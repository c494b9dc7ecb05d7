//! The Landlock rules: read and change only what is listed.

use std::{os::fd::OwnedFd, path::PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope,
};

use super::readable::Readable;
use crate::error::StartError;

/// Nothing that is written to these reaches anyone.
const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];

/// Those and `others`, as far as the machine has them.
pub(crate) fn devices(others: &[&str]) -> Vec<PathBuf> {
    HARMLESS_DEVICES.iter().chain(others).map(PathBuf::from).filter(|device| device.exists()).collect()
}

/// An older kernel enforces the part that it knows, and the tracer's own checks cover the rest.
const WANTED_ABI: ABI = ABI::V6;

/// Without `readable`, anything may be read. A readable path that is gone is left out. `bindable` is a TCP port.
pub(crate) fn ruleset(
    writable: &[PathBuf],
    readable: Option<&Readable>,
    bindable: Option<u16>,
) -> Result<OwnedFd, StartError> {
    let refused = |error: RulesetError| StartError::Confine { reason: error.to_string() };
    let reads = if readable.is_some() { AccessFs::ReadFile | AccessFs::ReadDir } else { BitFlags::EMPTY };
    let all = AccessFs::from_write(WANTED_ABI) & !AccessFs::IoctlDev | reads;
    let mut ruleset = Ruleset::default()
        .handle_access(all)
        .and_then(|ruleset| ruleset.handle_access(AccessNet::from_all(WANTED_ABI)))
        .and_then(|ruleset| ruleset.scope(Scope::from_all(WANTED_ABI)))
        .and_then(Ruleset::create)
        .map_err(refused)?;
    let fitting =
        |path: &PathBuf, access| if path.is_dir() { access } else { access & AccessFs::from_file(WANTED_ABI) };
    for path in writable {
        let opened = PathFd::new(path).map_err(|error| StartError::Confine { reason: error.to_string() })?;
        ruleset = ruleset.add_rule(PathBeneath::new(opened, fitting(path, all))).map_err(refused)?;
    }
    let trees = readable.iter().flat_map(|readable| &readable.trees).map(|path| (path, fitting(path, reads)));
    let listable = readable.iter().flat_map(|readable| &readable.listable).filter(|path| path.is_dir());
    for (path, access) in trees.chain(listable.map(|path| (path, AccessFs::ReadDir.into()))) {
        if let Ok(opened) = PathFd::new(path) {
            ruleset = ruleset.add_rule(PathBeneath::new(opened, access)).map_err(refused)?;
        }
    }
    if let Some(port) = bindable {
        ruleset = ruleset.add_rule(NetPort::new(port, AccessNet::BindTcp)).map_err(refused)?;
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
