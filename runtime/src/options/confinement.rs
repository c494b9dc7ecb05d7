//! The options that widen confinement, and how a command that runs a journal's program comes by them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use spandrel_core::events::Environment;
use spandrel_core::paths::Request;
use spandrel_core::state::Campaign;

use crate::folder::Folder;
use crate::grants::{self, DEFAULT_COMPILER, Grant, Needs};
use crate::program::{bytes_of, path_of, reads};

pub(super) const RUNS: &str = "How the program runs";

#[derive(Args, Clone, Debug, Default, PartialEq)]
pub(crate) struct Confinement {
    /// Let the program read this file or tree, beside the system's files and what its seeds read
    #[arg(long, value_name = "PATH", help_heading = RUNS)]
    pub allow_read: Vec<PathBuf>,
    /// Let the program change this file or tree
    #[arg(long, value_name = "PATH", help_heading = RUNS)]
    pub allow_write: Vec<PathBuf>,
    /// Do not confine the program. Generated inputs may then make it do anything that you can
    #[arg(long, help_heading = RUNS)]
    pub unconfined: bool,
}

impl Confinement {
    pub(crate) fn widen(&self, environment: &mut Environment) -> Result<()> {
        for (option, given, allowed) in [
            ("--allow-read", &self.allow_read, &mut environment.allow_read),
            ("--allow-write", &self.allow_write, &mut environment.allow_write),
        ] {
            for path in given {
                allowed.push(bytes_of(path.canonicalize().with_context(|| format!("{option} {}", path.display()))?));
            }
            allowed.sort();
            allowed.dedup();
        }
        environment.unconfined |= self.unconfined;
        Ok(())
    }

    pub(super) fn gives(&self, grant: &Grant) -> bool {
        let names = |given: &[PathBuf], path| given.iter().flat_map(|one| one.canonicalize()).any(|one| one == path);
        match grant {
            Grant::Unconfined => self.unconfined,
            Grant::AllowWrite(path) => names(&self.allow_write, path_of(path)),
            Grant::AllowRead(path) | Grant::AllowList(path) => {
                let mut trees = self.allow_read.iter().chain(&self.allow_write).flat_map(|tree| tree.canonicalize());
                self.unconfined || trees.any(|tree| path_of(path).starts_with(tree))
            }
            _ => false,
        }
    }
}

/// What a command takes if it runs the program of a folder that may be someone else's.
#[derive(Args, Debug, Default)]
pub(crate) struct GrantOptions {
    #[command(flatten)]
    pub confinement: Confinement,
    /// Go on without the wider confinement and the commands that the journal asks for
    #[arg(long, help_heading = RUNS)]
    pub no_grants: bool,
}

impl GrantOptions {
    /// Call this before the campaign's program runs. It changes the state in memory only.
    pub(crate) fn authorize(&self, folder: &Folder, campaign: &mut Campaign) -> Result<()> {
        let (mut environment, mut started) = (reads::environment_of(campaign)?, campaign.stretch().clone());
        if self.no_grants {
            grants::withdraw(&mut environment, &mut started);
        }
        self.confinement.widen(&mut environment)?;
        let needs = Needs::of_runs(campaign.created(), &environment, &started);
        needs.require(folder, |grant| self.confinement.gives(grant))?;
        needs.remember(folder);
        campaign.apply(&environment.into())?;
        Ok(())
    }

    /// A journaled path search's request, as it may be carried out.
    pub(crate) fn authorize_search(&self, folder: &Folder, journaled: &Request) -> Result<Request> {
        let (mut request, own_compiler) = (journaled.clone(), compiler()?);
        if self.no_grants {
            request = Request { unconfined: false, compiler: own_compiler.clone(), ..request };
        }
        request.unconfined |= self.confinement.unconfined;
        let own_compiler = Grant::Compiler(own_compiler);
        Needs::of_search(&request).require(folder, |grant| self.confinement.gives(grant) || *grant == own_compiler)?;
        Ok(request)
    }
}

/// The words of `$CC`.
pub(crate) fn compiler() -> Result<Vec<String>> {
    let command = std::env::var("CC").ok().filter(|command| !command.trim().is_empty());
    shlex::split(command.as_deref().unwrap_or(DEFAULT_COMPILER)).context("CC has an unclosed quote")
}
