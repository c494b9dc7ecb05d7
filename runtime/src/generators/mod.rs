//! Generators and knowledge from outside Spandrel: mutator commands, grammars, dictionaries and a running AFL++.

pub(crate) mod afl;
pub(crate) mod command;
pub(crate) mod files;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use spandrel_core::events::{OutsideCommand, Started, SystemGenerator};
use spandrel_core::random::Random;
use spandrel_core::rewrite::Slot;
use spandrel_core::system_test::SystemTest;

use crate::program::{bytes_of, path_of};
use crate::terminal::printable;

/// What the value of `--system` stands for.
pub(crate) fn system_generator(value: &OsStr) -> Result<SystemGenerator> {
    let value = value.as_bytes();
    let after = |prefix: &[u8]| value.strip_prefix(prefix).filter(|rest| !rest.trim_ascii().is_empty());
    let option = format!("--system {}", printable(value));
    Ok(match (value, after(b"grammar:"), after(b"exec:")) {
        (b"mutate", ..) => SystemGenerator::Mutator,
        (b"none", ..) => SystemGenerator::None,
        (_, Some(file), _) => SystemGenerator::Grammar(files::grammar(path_of(file)).context(option)?),
        (.., Some(script)) => {
            let directory = bytes_of(std::env::current_dir().context(option)?);
            SystemGenerator::Command(OutsideCommand { script: script.into(), directory })
        }
        _ => bail!("{option}: expected mutate, none, grammar:FILE or exec:COMMAND"),
    })
}

/// Tries what a stretch depends on, so that a mistake shows before anything is journaled.
pub(crate) fn check(started: &Started, seed: &SystemTest) -> Result<()> {
    let policy = &started.policy;
    if let SystemGenerator::Command(outside) = &policy.system {
        command::rewrite(outside, seed, &Slot::all(seed, policy.vary, &[]), &mut Random::new(policy.seed, 0), || ())?;
    }
    if let Some(root) = &started.sync {
        if afl::content_part(seed, policy.vary).is_none() {
            bail!("--sync trades stdin, a file or a request, and none of them varies here; see --vary");
        }
        afl::join(path_of(root), policy.shard.index)?;
    }
    Ok(())
}
