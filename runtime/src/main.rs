//! The `spandrel` binary. It does the jobs that `spandrel-core` names, and makes no decision that a replay would need.

mod alarms;
mod audit;
mod campaign;
mod cli;
mod clock;
mod commands;
mod differences;
mod exit;
mod focus;
mod folder;
mod generators;
mod grants;
mod jobs;
mod names;
mod options;
mod paths;
mod program;
mod reports;
mod seeds;
mod suite;
mod terminal;
mod test_folder;

use std::process::ExitCode;

fn main() -> ExitCode {
    cli::main().into()
}
