//! The command line: parsing, dispatch, and the one place where an error becomes words and an exit code.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;
use spandrel_journal::ReadError;

use crate::audit::debugger;
use crate::exit::Exit;
use crate::{commands, paths, terminal};

const EXAMPLES: &str = "\
Examples:
  spandrel run -o out -V 30 --stdin table.txt -- cut -d: -f2-3    test a command for 30 seconds
  spandrel report out -o report.html                              see what it covered and found
  spandrel check out/tests -- ./new/cut                           compare another build

Exit status:
  0  nothing found
  1  an alarm, a failed path or a changed behaviour
  2  a mistake in the call or its input, or Spandrel could not go on
  3  nothing found, but the search was incomplete or no input was ever read";

/// Generates tests and finds bugs in Linux x86-64 programs as they are installed.
#[derive(Parser)]
#[command(name = "spandrel", version, max_term_width = 110, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Test a program: run, carve, explore, lift and confirm
    #[command(after_help = commands::run::EXAMPLES)]
    Run(commands::run::Arguments),
    /// Write one test for each feasible path through a C function
    #[command(after_help = paths::EXAMPLES)]
    Paths(paths::Arguments),
    /// Run a project's own tests, unconfined, and save what they feed to a program or a function as seeds
    #[command(after_help = commands::record::EXAMPLES)]
    Record(commands::record::Arguments),
    /// Turn another fuzzer's crash files into one shortened, confirmed alarm for each bug
    #[command(after_help = commands::triage::EXAMPLES)]
    Triage(commands::triage::Arguments),
    /// Go on from where a folder's journal ends, with the options it last had unless others are given
    #[command(after_help = commands::resume::EXAMPLES)]
    Resume(commands::resume::Arguments),
    /// Show what has been found, also while it runs
    #[command(after_help = commands::inspect::STATUS_EXAMPLES)]
    Status(commands::inspect::StatusArguments),
    /// Give a campaign more seeds, also while it runs
    #[command(after_help = commands::add::EXAMPLES)]
    Add(commands::add::Arguments),
    /// Print the journal's events
    #[command(after_help = commands::inspect::LOG_EXAMPLES)]
    Log(commands::inspect::LogArguments),
    /// Verify the journal and run each alarm again, or tell one alarm's story
    #[command(after_help = commands::replay::EXAMPLES)]
    Replay(commands::replay::Arguments),
    /// Write a report: HTML, lcov, SARIF or JUnit
    #[command(after_help = commands::report::EXAMPLES)]
    Report(commands::report::Arguments),
    /// Run a folder of tests on another build, and show what has changed
    #[command(after_help = commands::check::EXAMPLES)]
    Check(commands::check::Arguments),
    /// Choose few tests that cover what a whole campaign does
    #[command(after_help = commands::minimize::EXAMPLES)]
    Minimize(commands::minimize::Arguments),
    /// Write the man pages and shell completions
    #[command(after_help = commands::generate::EXAMPLES)]
    Generate(commands::generate::Arguments),
    /// Show what this machine allows, and how to fix what it does not
    #[command(after_help = commands::doctor::EXAMPLES)]
    Doctor,
    #[command(name = debugger::WRAPPER_COMMAND, hide = true)]
    ExecConfined { scratch: PathBuf, ignored: Vec<OsString> },
}

fn dispatch(Cli { command, json }: Cli) -> Result<Exit> {
    match command {
        Command::Run(arguments) => commands::run::start(arguments, commands::run::Aim::Search, json),
        Command::Paths(arguments) => paths::run(&arguments, json),
        Command::Record(arguments) => commands::record::run(arguments, json),
        Command::Triage(arguments) => commands::triage::run(arguments, json),
        Command::Resume(arguments) => commands::resume::run(arguments, json),
        Command::Status(arguments) => commands::inspect::status(arguments, json),
        Command::Add(arguments) => commands::add::run(arguments, json),
        Command::Log(arguments) => commands::inspect::log(arguments, json),
        Command::Replay(arguments) => commands::replay::run(arguments, json),
        Command::Report(arguments) => commands::report::run(arguments, json),
        Command::Check(arguments) => commands::check::run(arguments, json),
        Command::Minimize(arguments) => commands::minimize::run(arguments, json),
        Command::Generate(arguments) => commands::generate::run(arguments, Cli::command(), json),
        Command::Doctor => commands::doctor::run(json),
        Command::ExecConfined { scratch, .. } => match debugger::exec(&scratch)? {},
    }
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
        Err(usage) => return show_usage(&with_tip(usage), json),
    };
    outcome.and_then(|exit| terminal::results_written().map(|()| exit)).unwrap_or_else(|error| {
        let mut message = spandrel_workers::describe(&error);
        if let Some(ReadError::Damaged { .. }) = error.downcast_ref() {
            message.push_str("\n`spandrel resume DIR --salvage` carries the records before it into a new folder");
        }
        terminal::note(format!("spandrel: {}", terminal::printable_lines(&message)));
        if json {
            terminal::result(json!({ "error": message }));
        }
        Exit::Error
    })
}

/// `resume DIR -- PROGRAM` is what those type who have edited their `run` command.
fn with_tip(mut usage: clap::Error) -> clap::Error {
    let arguments: Vec<_> = std::env::args_os().skip(1).filter(|argument| argument != "--json").collect();
    let is_resume = arguments.first().is_some_and(|command| command == "resume");
    let extra = usage.get(ContextKind::InvalidArg).map(ToString::to_string);
    if is_resume && usage.kind() == ErrorKind::UnknownArgument && extra.is_some_and(|extra| !extra.starts_with('-')) {
        let tip = match arguments.iter().any(|argument| argument == "--salvage") {
            true => "name the new folder with -o",
            false => "`resume` takes only the folder, whose journal names the program and its arguments",
        };
        usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    usage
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
