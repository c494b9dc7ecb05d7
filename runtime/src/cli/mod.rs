//! The command line: parsing, dispatch, and the one place where an error becomes words and an exit code.

pub(crate) mod values;

use anyhow::Result;
use clap::{Parser, Subcommand};
use serde_json::json;

use crate::exit::Exit;
use crate::terminal;

/// Generates tests and finds bugs in Linux x86-64 programs as they are installed.
#[derive(Parser)]
#[command(name = "spandrel", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {}

fn dispatch(Cli { command, json }: Cli) -> Result<Exit> {
    match command {}
}

pub(crate) fn main() -> Exit {
    let json = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
    std::panic::set_hook(Box::new(|panic| {
        terminal::note(format!(
            "spandrel: internal error, please report it: {}",
            terminal::printable(panic.to_string())
        ));
    }));
    let outcome = match Cli::try_parse() {
        Ok(cli) => std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| dispatch(cli)))
            .unwrap_or_else(|_| Err(anyhow::anyhow!("stopped by an internal error; the journal is safe to resume"))),
        Err(usage) => return show_usage(&usage, json),
    };
    outcome.unwrap_or_else(|error| {
        let message = format!("{error:#}");
        terminal::note(format!("spandrel: {}", terminal::printable_lines(&message)));
        if json {
            terminal::result(json!({ "error": message }));
        }
        Exit::Error
    })
}

fn show_usage(usage: &clap::Error, json: bool) -> Exit {
    let _ = usage.print();
    if !usage.use_stderr() {
        return Exit::NothingFound;
    }
    if json {
        let text = usage.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        terminal::result(json!({ "error": cause }));
    }
    Exit::Error
}
