//! `spandrel status` and `spandrel log`: reading a journal, also while it is written.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::audit;
use crate::campaign::status::Status;
use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::terminal;

pub(crate) const STATUS_EXAMPLES: &str = "\
Examples:
  spandrel status out --json | jq .blocks.covered";

pub(crate) const LOG_EXAMPLES: &str = "\
Examples:
  spandrel log out --kind lift             what became of each lift
  spandrel log out --kind query | z3 -in   solve the queries again";

#[derive(Args, Debug)]
pub(crate) struct StatusArguments {
    /// The folder that was given to -o
    dir: PathBuf,
}

pub(crate) fn status(StatusArguments { dir }: StatusArguments, json: bool) -> Result<Exit> {
    let folder = Folder::existing(&dir)?;
    if folder.purpose()? == Some(Purpose::Paths) {
        return crate::paths::status(&folder, json);
    }
    let status = Status::load(&folder)?;
    terminal::result(if json { status.to_json().to_string() } else { status.to_text() });
    Ok(Exit::NothingFound)
}

#[derive(Args, Debug)]
pub(crate) struct LogArguments {
    /// The folder that was given to -o
    dir: PathBuf,
    /// Only events of these kinds, such as lift, context or query. Queries print as SMT-LIB
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    kind: Vec<String>,
}

pub(crate) fn log(LogArguments { dir, kind }: LogArguments, json: bool) -> Result<Exit> {
    let folder = Folder::existing(&dir)?;
    match folder.purpose()? {
        Some(Purpose::Paths) => crate::paths::log(&folder, &kind, json)?,
        _ => audit::log::print(&folder, &kind, json)?,
    }
    Ok(Exit::NothingFound)
}
