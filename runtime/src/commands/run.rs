//! `spandrel run`: start a campaign, or go on with the one that the folder holds.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use spandrel_core::events::{Created, Environment, Event};
use spandrel_core::partition::Shard;
use spandrel_core::subject::Subject;
use spandrel_core::system_test::Variable;

use crate::campaign::{self, Plan, history};
use crate::clock::unix_time;
use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::generators;
use crate::options::{CampaignOptions, default_stretch};
use crate::program::{self, bytes_of, path_of};
use crate::seeds::{self, MessageEnd, SeedOptions};
use crate::terminal::note;
use crate::test_folder::{printable_word, shell_command};

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel run -o out -V 30 --stdin table.txt -- cut -d: -f2-3    vary the command as typed
  spandrel run -o out -i samples/ -- ./parser --strict @@         each sample becomes the file @@
  spandrel run -o out -i corpus/ -- ./parser_fuzzer               a libFuzzer harness, as it is
  spandrel run -o out --call 'parse(data, size)' -- libparser.so  a library, with no harness
  spandrel run -o out -i samples/ --against ./old -- ./new @@     find inputs on which two builds differ
  spandrel run -o out2 -i out/tests --until-alarm -- ./parser     start from an earlier campaign's tests";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// Where the journal, tests and alarms go. Repeating the command resumes the campaign
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Seeds: plain files, which go to @@ or else to stdin, or test folders
    #[arg(short, long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// The command's stdin; - reads ours
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Cut a server's plain seeds into messages. Each is sent when the server waits for it
    #[arg(long, value_name = "END", requires = "connect")]
    messages: Option<MessageEnd>,
    /// PROGRAM is a shared library, and these are the calls to make: 'doc = parse(data, size); release(doc)'. An
    /// argument is data, size, string (the input with a NUL), file (its path), a number, null, "text", buffer(BYTES),
    /// an earlier result, &ARGUMENT or *POINTER. A call that would get a NULL result is skipped
    #[arg(long, value_name = "CALLS", conflicts_with = "connect")]
    call: Option<String>,
    /// The program under test and its arguments, or a program or library that has LLVMFuzzerTestOneInput
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: CampaignOptions,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Aim {
    Search,
    Triage,
}

pub(crate) fn start(arguments: Arguments, aim: Aim, json: bool) -> Result<Exit> {
    let Arguments { output, input, stdin, messages, call, command, options } = arguments;
    let only_triages = aim == Aim::Triage;
    let program = bytes_of(program::locate(&command[0])?);
    let mut args: Vec<_> = command.into_iter().skip(1).map(bytes_of).collect();
    let mut subject = match options.connect {
        Some(_) => Subject::Command,
        None => program::subject_of(path_of(&program), &args, call.as_deref())?,
    };
    if program::takes_path(&subject) && args.is_empty() {
        args.push(seeds::PLACEHOLDER.into());
    }
    let folder = Folder::for_output(&output)?;
    let created = identify(&folder, Created { program, args: args.clone(), clock_seconds: unix_time().as_secs() })?;
    let shard = options.parallelism.shard()?.filter(|_| !only_triages).unwrap_or(Shard::ALONE);
    let earlier = history::lock_if_present(&folder, shard.index)?;

    if stdin.is_none() && input.is_empty() && has_redirected_stdin() {
        note("note: Spandrel's own stdin does not reach the program; to pass it on, add --stdin -");
    }
    let (with, allow_write) = (options.with.clone(), options.confinement.allow_write.clone());
    let mut seeds =
        seeds::load(&SeedOptions { inputs: input, stdin, args, with, allow_write, are_crashes: only_triages })
            .map_err(|error| match earlier {
                Some(_) => {
                    anyhow!(
                        "{error}\n`spandrel resume {}` goes on with the seeds that the campaign has",
                        output.display()
                    )
                }
                None => error.into(),
            })?;
    let earlier_campaign = earlier.as_ref().map(|(_, history)| &history.campaign).filter(|one| one.has_started());
    if let Some(port) = options.connect.as_ref().or(earlier_campaign.and_then(|one| one.environment().port.as_ref())) {
        seeds.make_dialogues(port, messages)?;
    }
    if earlier_campaign.is_some_and(|campaign| campaign.environment().only_triages != only_triages) {
        let other = if only_triages { "run" } else { "triage" };
        bail!("{} belongs to `spandrel {other}`; choose another output folder", output.display());
    }
    match earlier_campaign.map(|one| &one.environment().subject) {
        Some(Subject::Calls(held)) if Some(held) != call.as_ref() => bail!(
            "{} holds a campaign with --call {}\nchoose another output folder, or repeat that",
            output.display(),
            printable_word(held.as_bytes())
        ),
        Some(held) if call.is_none() => subject = held.clone(),
        Some(Subject::Command | Subject::Harness) => bail!("{} holds a campaign without --call", output.display()),
        _ => {}
    }
    if subject.is_function() {
        seeds.make_inputs();
    }
    seeds.show_notes();
    let random_seed = earlier_campaign.map_or(unix_time().subsec_nanos().into(), |one| one.stretch().policy.seed);
    let vary = options.differences.round_trip_vary(seeds.tests.first().map(|(_, test)| test)).unwrap_or(seeds.vary);
    let started = options.stretch(default_stretch(random_seed, vary, shard, options.parallelism.workers()))?;
    if started.policy.vary.env {
        // Only a test's own variables vary. A value that was not typed must not get into a test.
        let chosen = options.variables()?;
        for (_, test) in &mut seeds.tests {
            let absent = |variable: &&Variable| test.env.iter().all(|own| own.name != variable.name);
            test.env.extend(chosen.typed().filter(absent).cloned().collect::<Vec<_>>());
        }
    }
    let variables = program::inherited_variables();
    let support = std::mem::take(&mut seeds.support);
    let mut environment = options
        .environment(&created, Environment { subject, variables, support, only_triages, ..Environment::default() })?;
    seeds::provide_files(
        &mut seeds,
        &created,
        &mut environment,
        Duration::from_millis(started.timeout_ms.unwrap_or(0)),
    )?;
    let tokens = generators::files::tokens(&options.dictionary)?;
    let plan = Plan { created, environment, started, seeds: seeds::as_events(seeds.tests), tokens };
    campaign::carry_out(plan, &folder, earlier, json)
}

/// As after `< file`, which the user probably meant for the program.
fn has_redirected_stdin() -> bool {
    std::fs::metadata("/dev/stdin").is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// The campaign that the folder holds, which must be the one that is asked for.
fn identify(folder: &Folder, asked: Created) -> Result<Created> {
    let root = folder.root().display();
    let held = match folder.read_first_record(|first| (Purpose::of(first), Event::decode(first.kind, first.payload)))? {
        None => return Ok(asked),
        Some((Purpose::Paths, _)) => bail!("{root} holds a path search; choose another output folder"),
        Some((_, Ok(Event::Created(held)))) => held,
        Some(_) => bail!("the journal in {root} does not say which campaign it is; choose another output folder"),
    };
    if (&held.program, &held.args) != (&asked.program, &asked.args) {
        let command = shell_command(path_of(&held.program), &held.args);
        bail!(
            "{root} holds a campaign on another command: {command}\nchoose another output folder, or repeat that command"
        );
    }
    Ok(held)
}
