//! `spandrel doctor`: what this machine allows, and how to fix what it does not.

use anyhow::{Result, bail};
use serde_json::json;
use spandrel_ptrace_tracer::{Check, Verdict};

use crate::exit::Exit;
use crate::terminal;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel doctor    run it once on a new machine, container or CI runner";

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Works => "ok",
        Verdict::Limited => "limited",
        Verdict::Broken => "broken",
    }
}

pub(crate) fn run(json: bool) -> Result<Exit> {
    let checks = spandrel_ptrace_tracer::diagnose();
    if !json {
        for Check { name, verdict, detail } in &checks {
            terminal::result(format!("{:<8} {name}: {}", word(*verdict), terminal::printable(detail)));
        }
    }
    if let Some(broken) = checks.iter().find(|check| check.verdict == Verdict::Broken) {
        bail!("{} does not work here: {}", broken.name, broken.detail);
    }
    if json {
        let describe =
            |check: &Check| json!({ "name": check.name, "verdict": word(check.verdict), "detail": check.detail });
        terminal::result(json!({ "checks": checks.iter().map(describe).collect::<Vec<_>>() }));
    }
    Ok(Exit::NothingFound)
}
