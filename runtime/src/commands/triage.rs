//! `spandrel triage`: a campaign that only judges its seeds, which are another fuzzer's crash files.

use anyhow::Result;
use clap::{Arg, Args};

use super::run;
use crate::exit::Exit;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel triage -o bugs -i afl-out/ -- ./parser @@     the crashes and hangs of AFL++
  spandrel triage -o bugs -i crash-* -- ./parser_fuzzer  those of libFuzzer
  spandrel triage -o bugs -i crashes/ --json -- ./parser | jq .inputs";

const STOPPING: &str = "When to stop (else once every file is judged)";
/// The options of `run` that mean nothing without a search.
#[rustfmt::skip]
const OF_A_SEARCH: [&str; 15] = [
    "runs", "seed", "vary", "system", "dictionary", "sync", "unit", "focus", "changed_since", "mapping", "shard",
    "against", "round_trip", "compare", "ignore",
];

#[derive(Args, Debug)]
#[group(skip)]
#[command(mut_args = for_triage)]
pub(crate) struct Arguments {
    #[command(flatten)]
    campaign: run::Arguments,
}

fn for_triage(option: Arg) -> Arg {
    match option.get_id().as_str() {
        "input" => option
            .required(true)
            .num_args(1..)
            .value_name("CRASHES")
            .help("Crash files, which go to @@ or else to stdin, folders of them, or an output folder of AFL++"),
        "output" => option.help("Where the journal and alarms go. Repeating the command goes on where it stopped"),
        "oracle_build" | "on_alarm" | "known" => option.help_heading("Alarms"),
        "timeout" => option.help("Limit of one run: milliseconds, or 2s [default: 1s]"),
        "time" | "until_alarm" => option.help_heading(STOPPING),
        "max_disk" => option.help_heading(STOPPING).help("Before DIR exceeds this size"),
        name if OF_A_SEARCH.contains(&name) => {
            option.hide(true).value_parser(|_: &str| Err::<String, _>("only `run` takes this option"))
        }
        _ => option,
    }
}

pub(crate) fn run(Arguments { campaign }: Arguments, json: bool) -> Result<Exit> {
    run::start(campaign, run::Aim::Triage, json)
}
