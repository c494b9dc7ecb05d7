//! The program under test: finding it, starting it, and telling one build from another.

mod changed_code;
mod inspect;
mod output;
pub(crate) mod reads;
pub(crate) mod reference;
mod screener;
mod search;
mod secrets;
mod stamps;
mod subject;
mod time_limits;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use nix::unistd::{AccessFlags, access};
use spandrel_core::events::{Created, Environment, Mapped, ModuleInfo, Origin};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::{SystemTest, Variable};
use spandrel_ptrace_tracer::{Setup, Tracer};

pub(crate) use changed_code::ChangedCode;
pub(crate) use inspect::inspect;
pub(crate) use output::{Output, OutputFilter};
pub(crate) use screener::Screener;
pub(crate) use search::{contains, replaced};
pub(crate) use secrets::Secrets;
pub(crate) use stamps::Stamps;
pub(crate) use subject::{is_library, subject_of, takes_path};
pub(crate) use time_limits::{checked_limit, hang_limit, recording_limit};

/// The only variables of ours that a run gets unasked.
pub(crate) const INHERITED_VARIABLES: [&str; 3] = ["LANG", LIBRARY_PATH, "PATH"];
pub(crate) const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// Whether the variable of this name chooses the libraries that a program gets.
pub(crate) fn chooses_libraries(name: &[u8]) -> bool {
    [LIBRARY_PATH, "LD_PRELOAD", "LD_AUDIT"].map(str::as_bytes).contains(&name)
}

pub(crate) fn inherited_variables() -> Vec<Variable> {
    let inherit = |name: &&str| Some(Variable { name: bytes_of(name), value: bytes_of(std::env::var_os(name)?) });
    INHERITED_VARIABLES.iter().filter_map(inherit).collect()
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn bytes_of(text: impl Into<OsString>) -> Vec<u8> {
    text.into().into_vec()
}

/// The absolute path of the program that a shell would run, or of a shared library, with its symbolic links as they are.
pub(crate) fn locate(name: &OsStr) -> Result<PathBuf> {
    let is_executable = |path: &Path| access(path, AccessFlags::X_OK).is_ok();
    let shown = Path::new(name).display();
    let path = if name.as_bytes().contains(&b'/') {
        PathBuf::from(name)
    } else {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(name));
        let found = candidates.find(|path| path.is_file() && is_executable(path));
        found.or_else(|| subject::find_library(name)).ok_or_else(|| match Path::new(name).is_file() {
            true => anyhow!("{shown}: not found in PATH; for the one in this folder, write ./{shown}"),
            false if contains(name.as_bytes(), b".so") => {
                anyhow!("{shown}: no such library; install it, or give its path")
            }
            false => anyhow!("{shown}: not found in PATH; install it, or give its path"),
        })?
    };
    if !path.metadata().with_context(|| format!("cannot run {shown}"))?.is_file() {
        bail!("cannot run {shown}: it is not a file");
    }
    if !is_executable(&path) && !is_library(&path) {
        bail!("cannot run {shown}: it is not executable; try chmod +x");
    }
    Ok(std::path::absolute(path)?)
}

/// `first_seed` shows the tracer which libraries the program loads.
pub(crate) fn setup(created: &Created, environment: &Environment, first_seed: Option<&SystemTest>) -> Setup {
    Setup {
        program: path_of(&created.program).to_owned(),
        subject: environment.subject.clone(),
        name: None,
        leading_args: Vec::new(),
        env: environment.variables.clone(),
        support: environment.support.clone(),
        clock_seconds: created.clock_seconds,
        cover: environment.cover.clone(),
        skip: environment.skip.clone(),
        allow_write: environment.allow_write.iter().map(|path| path_of(path).to_owned()).collect(),
        allow_read: environment.allow_read.iter().map(|path| path_of(path).to_owned()).collect(),
        allow_list: environment.allow_list.iter().map(|path| path_of(path).to_owned()).collect(),
        lenient: false,
        unconfined: environment.unconfined,
        focus: environment.focus.clone(),
        port: environment.port.clone(),
        keeps_stderr: !environment.fail_on.is_empty() || environment.reference.is_some(),
        keeps_output: environment.reference.is_some(),
        dry_run: first_seed.cloned(),
    }
}

/// A tracer for the campaign's program as it is now.
pub(crate) fn start(campaign: &Campaign) -> Result<Tracer> {
    Ok(Tracer::start(&setup_of(campaign))?)
}

pub(crate) fn setup_of(campaign: &Campaign) -> Setup {
    setup(campaign.created(), campaign.environment(), campaign.progress().tests().next().as_ref())
}

pub(crate) fn seeds_of(campaign: &Campaign) -> impl Iterator<Item = SystemTest> {
    let origins = campaign.progress().origins().iter();
    origins.filter_map(|origin| if let Origin::Seed(index) = origin { campaign.test(*index) } else { None })
}

/// A tracer whose edges mean what the campaign's do.
pub(crate) fn start_same_build(campaign: &Campaign) -> Result<Tracer> {
    let tracer = start(campaign)?;
    if let Some(name) = changed_modules(campaign.build(), &tracer).first() {
        bail!("{name} has changed while the campaign ran; `spandrel resume` goes on with the new build");
    }
    Ok(tracer)
}

/// The names of the modules that are not as `build` knew them.
pub(crate) fn changed_modules(build: &Mapped, tracer: &Tracer) -> Vec<String> {
    let now: Vec<_> = tracer.modules().iter().map(|module| (&module.name, module.hash)).collect();
    differing(build.own_modules(), &now)
}

pub(crate) fn differing(modules: &[ModuleInfo], now: &[(&String, [u8; 32])]) -> Vec<String> {
    let before: Vec<_> = modules.iter().map(|module| (&module.name, module.hash)).collect();
    let gone = before.iter().filter(|module| !now.contains(module));
    let mut names: Vec<_> =
        gone.chain(now.iter().filter(|module| !before.contains(module))).map(|(name, _)| (*name).clone()).collect();
    names.sort();
    names.dedup();
    names
}
