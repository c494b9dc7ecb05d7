//! Opening a run in gdb. gdb starts the program through Spandrel, so that it is confined there too.

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spandrel_core::events::{Created, Environment};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_workers::StopSignals;

use crate::program::{
    self, bytes_of,
    reads::{Author, Reads},
};

/// The hidden command that gdb uses as its exec-wrapper.
pub(crate) const WRAPPER_COMMAND: &str = "exec-confined";

type Brief = (Created, Environment, SystemTest);

pub(crate) fn open(campaign: &Campaign, test: &SystemTest) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    // Under gdb no tracer finds the program's libraries.
    let (mut environment, first) =
        (campaign.environment().clone(), campaign.progress().tests().next().unwrap_or_default());
    let code = Reads::of(&program::setup_of(campaign), [(&first, Author::User)], Duration::ZERO)?.code;
    environment.allow_read.extend(code.iter().map(bytes_of));
    let brief: Brief = (campaign.created().clone(), environment, test.clone());
    std::fs::write(scratch.path().join("brief"), spandrel_workers::encode(&brief))?;
    // The paths travel in variables, so that neither gdb nor its shell reads them as commands.
    let wrapper = format!("set exec-wrapper \"$SPANDREL_SELF\" {WRAPPER_COMMAND} \"$SPANDREL_BRIEF\" --");
    let debugged = spandrel_ptrace_tracer::debugged_program(&program::setup_of(campaign), scratch.path())?;
    let mut gdb = Command::new("gdb");
    gdb.args(["-q", "-ex", &wrapper, "-ex", "run", "-ex", "backtrace", "--"]).arg(debugged);
    gdb.env("SPANDREL_SELF", std::env::current_exe()?).env("SPANDREL_BRIEF", scratch.path()).env("SHELL", "/bin/sh");
    let mut session = match gdb.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("gdb is not in PATH; install it (apt install gdb)"),
        session => session.context("cannot start gdb")?,
    };
    // Ctrl-C at gdb's prompt is for gdb.
    let _signals = StopSignals::catch()?;
    session.wait()?;
    Ok(())
}

/// Becomes the program. It returns only with the reason why it could not.
pub(crate) fn exec(scratch: &Path) -> Result<std::convert::Infallible> {
    let (created, environment, test): Brief = spandrel_workers::decode(&std::fs::read(scratch.join("brief"))?)?;
    // Each `run` in gdb gets fresh files. They go when the scratch folder does.
    let folder = tempfile::tempdir_in(scratch)?.keep();
    Err(spandrel_ptrace_tracer::exec_confined(&program::setup(&created, &environment, None), &test, &folder).into())
}
