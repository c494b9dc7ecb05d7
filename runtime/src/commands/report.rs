//! `spandrel report`: the results of a campaign or a path search, for people and for other tools.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use serde_json::json;

use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::options::GrantOptions;
use crate::paths::{Report, suites_in};
use crate::reports::{Account, html, junit, lcov, sarif};
use crate::terminal::{self, printable_path};

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel report out -o report.html                  one page, to open in a browser
  spandrel report out --format lcov -o out.info       then: genhtml --branch-coverage out.info -o coverage
  spandrel report out --format sarif -o alarms.sarif  for code scanning";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    /// Coverage, open branches and alarms, in one page that needs no other file
    Html,
    /// Line, function and branch coverage; the program needs debug information
    Lcov,
    /// Alarms with their source lines, as SARIF 2.1.0
    Sarif,
    /// Alarms as failed test cases, in JUnit XML
    Junit,
}

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder that was given to `run -o` or `paths -o`. The work may still be running
    dir: PathBuf,
    /// What to write [default: by FILE's extension; html if it has none]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write it; - is stdout
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    grants: GrantOptions,
}

pub(crate) fn run(Arguments { dir, format, output, grants }: Arguments, json: bool) -> Result<Exit> {
    let (suites, to_stdout) = (suites_in(&dir), output == Path::new("-"));
    let folders = if suites.is_empty() { vec![Folder::existing(&dir)?] } else { suites };
    let folder = folders[0].clone();
    if json && to_stdout {
        bail!("--json and -o - would both write to stdout; name a file");
    }
    if !to_stdout && folders.iter().any(|folder| lies_in(&output, &folder.root().join("journal"))) {
        bail!("{} lies in the campaign's journal; choose another place", output.display());
    }
    let format = format.map_or_else(|| format_of(&output), Ok)?;
    let text = match (folder.purpose()?, format) {
        (Some(Purpose::Paths), Format::Html) => Report::load(&folders, &grants)?.html(),
        (Some(Purpose::Paths), Format::Lcov) => Report::load(&folders, &grants)?.lcov(),
        (Some(Purpose::Paths), Format::Junit) => Report::load(&folders, &grants)?.junit(),
        (Some(Purpose::Paths), Format::Sarif) => bail!("a path search has no SARIF report; use html, lcov or junit"),
        (_, Format::Html) => html::render(&Account::load(folder, &grants)?),
        (_, Format::Lcov) => lcov::render(&Account::load(folder, &grants)?),
        (_, Format::Sarif) => sarif::render(&Account::load(folder, &grants)?),
        (_, Format::Junit) => junit::render(&Account::load(folder, &grants)?),
    }?;
    if to_stdout {
        std::io::stdout().write_all(text.as_bytes()).context("cannot write to stdout")?;
        return Ok(Exit::NothingFound);
    }
    std::fs::create_dir_all(output.parent().unwrap_or(&output))
        .and_then(|()| std::fs::write(&output, &text))
        .with_context(|| format!("cannot write {}", output.display()))?;
    match json {
        true => terminal::result(json!({ "report": output.to_string_lossy(), "bytes": text.len() })),
        false => terminal::note(format!("wrote {}", printable_path(&output))),
    }
    Ok(Exit::NothingFound)
}

/// `path` and its folders need not exist yet.
fn lies_in(path: &Path, folder: &Path) -> bool {
    let existing =
        std::path::absolute(path).ok().and_then(|path| path.ancestors().find_map(|one| one.canonicalize().ok()));
    existing.zip(folder.canonicalize().ok()).is_some_and(|(existing, folder)| existing.starts_with(folder))
}

fn format_of(output: &Path) -> Result<Format> {
    let extension = output.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    Ok(match extension.as_str() {
        "" | "html" | "htm" => Format::Html,
        "info" | "lcov" => Format::Lcov,
        "sarif" => Format::Sarif,
        "xml" => Format::Junit,
        _ => bail!(
            "no format goes by .{extension}; add --format html, lcov, sarif or junit. For figures as JSON, use \
             `spandrel status --json`"
        ),
    })
}
