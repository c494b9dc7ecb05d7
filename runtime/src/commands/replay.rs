//! `spandrel replay`: audit a whole campaign, one alarm or one run.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::json;
use spandrel_core::state::{Alarm, Campaign};

use crate::alarms::Replayed;
use crate::audit::{debugger, rerun, story, verdict};
use crate::campaign::status::Status;
use crate::campaign::{history, outputs};
use crate::exit::Exit;
use crate::folder::{Folder, Purpose};
use crate::names::ending_name;
use crate::options::GrantOptions;
use crate::terminal::{self, excerpt, note, printable};

const EXCERPT_BYTES: usize = 200;
/// Of a longer history, the middle is left out of the text. `--json` has all of it.
const STORY_LINES: usize = 40;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel replay out              which alarms still reproduce
  spandrel replay out 3fa9 --gdb   debug the alarm whose id starts with 3fa9";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder that was given to -o. Only its journal is needed
    dir: PathBuf,
    /// Tell this alarm's story: its id, the start of it, or its folder
    #[arg(group = "one")]
    alarm: Option<PathBuf>,
    /// Make this system run again; `log` shows the numbers, which count from 1
    #[arg(long, value_name = "N", group = "one")]
    run: Option<u64>,
    /// The shard that made the run
    #[arg(long, value_name = "K", requires = "run")]
    shard: Option<u32>,
    /// Open the run in gdb
    #[arg(long, requires = "one", conflicts_with = "json")]
    gdb: bool,
    #[command(flatten)]
    grants: GrantOptions,
}

pub(crate) fn run(Arguments { dir, alarm, run, shard, gdb, grants }: Arguments, json: bool) -> Result<Exit> {
    let folder = Folder::existing(&dir)?;
    if folder.purpose()? == Some(Purpose::Paths) {
        if alarm.is_some() || run.is_some() {
            bail!("a path search has no alarms or numbered runs; give only its folder, or compile its tests.c");
        }
        return crate::paths::replay(&folder, &grants, json);
    }
    if let Some(number) = run {
        let mut recalled = rerun::recall(&folder, shard.unwrap_or(folder.shards()?[0]), number)?;
        grants.authorize(&folder, &mut recalled.campaign)?;
        return match gdb {
            true => debugger::open(&recalled.campaign, &recalled.run.test).map(|()| Exit::NothingFound),
            false => one_run(&recalled, number, json),
        };
    }
    let Some(name) = alarm else { return everything(&folder, &grants, json) };
    let mut raised = find_alarm(&folder, &name.file_name().unwrap_or_default().to_string_lossy())?;
    raised.iter_mut().try_for_each(|(campaign, _)| grants.authorize(&folder, campaign))?;
    match gdb {
        true => debugger::open(&raised[0].0, &raised[0].1.test).map(|()| Exit::Found),
        false => one_alarm(&folder, &grants, &raised, json),
    }
}

/// `--known` accepts one failure, and not whatever else its test may do.
fn exit_for<'a>(verdicts: impl IntoIterator<Item = (&'a Replayed, bool)>) -> Exit {
    let open =
        verdicts.into_iter().filter(|(verdict, is_known)| !is_known || matches!(verdict, Replayed::FailsOtherwise(_)));
    match open.map(|(verdict, _)| verdict).max() {
        None | Some(Replayed::Fixed) => Exit::NothingFound,
        Some(Replayed::Unknown(_)) => Exit::Inconclusive,
        Some(Replayed::Reproduced | Replayed::FailsOtherwise(_)) => Exit::Found,
    }
}

fn everything(folder: &Folder, grants: &GrantOptions, json: bool) -> Result<Exit> {
    let (mut status, mut records, mut shards) = (Status::new(folder), 0, Vec::new());
    for shard in folder.shards()? {
        let is_running = spandrel_journal::is_locked(&folder.journal(shard));
        let history = history::visit(folder, shard, |_| Ok(ControlFlow::Continue(())))?;
        if let Some(tail) = history.reader.torn_tail().filter(|_| !is_running) {
            note(format!("note: a crash left {}; `resume` cuts it off", printable(tail.to_string())));
        }
        records += history.reader.position().records();
        status.add(&history.campaign, is_running);
        shards.push((history.campaign, is_running));
    }
    for (campaign, is_running) in &mut shards {
        let mut unjudged = campaign.progress().alarms().to_vec();
        unjudged.retain(|alarm| status.replayed.get(&alarm.symptom.id).and_then(Replayed::still_fails) != Some(true));
        if !unjudged.is_empty() {
            grants.authorize(folder, campaign)?;
            verdict::judge(folder, grants, campaign, &unjudged, &mut status.replayed)?;
        }
        // An auditor's copy may be read-only, and that is no reason to withhold the verdict.
        if !*is_running && let Err(error) = outputs::restore(folder, campaign, false) {
            note(format!("warning: missing folders were not rebuilt: {}", printable(error.to_string())));
        }
    }
    terminal::result(match json {
        true => status.to_json().to_string(),
        false => format!("verified  {records} records\n{}", status.to_text()),
    });
    Ok(exit_for(status.replayed.iter().map(|(id, verdict)| (verdict, status.is_known(*id)))))
}

/// The alarm whose id starts with `name`, as each shard that raised it has it. There is at least one.
fn find_alarm(folder: &Folder, name: &str) -> Result<Vec<(Campaign, Alarm)>> {
    let (mut ids, mut found) = (Vec::new(), Vec::new());
    for shard in folder.shards()? {
        let campaign = history::load(folder, shard)?.campaign;
        let alarms = campaign.progress().alarms();
        ids.extend(alarms.iter().map(|alarm| alarm.symptom.id.to_string()));
        let alarm = alarms.iter().find(|alarm| alarm.symptom.id.to_string().starts_with(name)).cloned();
        found.extend(alarm.map(|alarm| (campaign, alarm)));
    }
    ids.sort();
    ids.dedup();
    let known = if ids.is_empty() { "there are none".into() } else { format!("the alarms are {}", ids.join(", ")) };
    if ids.iter().filter(|id| id.starts_with(name)).count() > 1 {
        bail!("more than one alarm starts with `{name}`; {known}");
    }
    ensure!(!found.is_empty(), "there is no alarm `{name}`; {known}");
    Ok(found)
}

fn one_alarm(folder: &Folder, grants: &GrantOptions, raised: &[(Campaign, Alarm)], json: bool) -> Result<Exit> {
    let ((campaign, alarm), mut verdicts) = (&raised[0], BTreeMap::new());
    let steps = story::tell(folder, campaign, alarm)?;
    for (campaign, alarm) in raised {
        verdict::judge(folder, grants, campaign, std::slice::from_ref(alarm), &mut verdicts)?;
    }
    let replayed = &verdicts[&alarm.symptom.id];
    let exit = exit_for([(replayed, campaign.is_known(alarm))]);
    let (id, summary) = (alarm.symptom.id, alarm.symptom.summary());
    let command = outputs::command_line(campaign, &alarm.test);
    if json {
        let mut document = crate::campaign::status::alarm_json(alarm, campaign.is_known(alarm), Some(replayed));
        document["command"] = json!(command);
        document["history"] = json!(steps);
        terminal::result(document);
        return Ok(exit);
    }
    let numbered = |(number, step): (u32, &story::Step)| format!("{number:>3}. {}", step.join("\n       "));
    let mut told: Vec<String> = (1..).zip(&steps).map(numbered).collect();
    let mut left_out = 0;
    while told.len() > 2 && told.iter().map(|step| step.lines().count()).sum::<usize>() > STORY_LINES {
        told.remove(1);
        left_out += 1;
    }
    if left_out > 0 {
        told.insert(1, format!("     ({left_out} steps are left out; --json has them)"));
    }
    let verdict = printable(replayed.text());
    terminal::result(format!(
        "alarm {id}: {}\n{}\nrun again: {command}\n{verdict}",
        printable(summary),
        told.join("\n")
    ));
    Ok(exit)
}

fn one_run(recalled: &rerun::Recalled, number: u64, json: bool) -> Result<Exit> {
    let (test, again) = (&recalled.run.test, recalled.repeat()?);
    let journaled = recalled.journaled()?;
    let then = Vec::from_iter(journaled.iter().map(|ending| ending_name(*ending))).join(" or ");
    let now = ending_name(again.ending);
    let command = outputs::command_line(&recalled.campaign, test);
    let same = if journaled.contains(&again.ending) { (journaled.len() == 1).then_some(true) } else { Some(false) };
    if json {
        terminal::result(json!({
            "run": number,
            "command": command,
            "stdin": printable(&test.stdin),
            "request": printable(&test.request),
            "messages": Vec::from_iter(test.messages().map(printable)),
            "stdout": printable(&again.stdout),
            "journaled": then,
            "now": now,
            "same": same,
        }));
    } else {
        terminal::result(format!("run {number}: {command}"));
        let files = test.files.iter().map(|file| (format!("files/{}", printable(&file.path)), &file.bytes[..]));
        let streams = [("stdin", &test.stdin), ("stdout", &again.stdout), ("stderr", &again.stderr)];
        let streams = streams.map(|(name, bytes)| (name.to_owned(), &bytes[..]));
        for (name, bytes) in files.chain(crate::test_folder::named_messages(test)).chain(streams) {
            terminal::result(format!("  {name}: {}", excerpt(bytes, EXCERPT_BYTES)));
        }
        terminal::result(match same {
            Some(true) => format!("it ends the same: {now}"),
            Some(false) => format!("it ends differently: {now}, where the journal has {then}"),
            None => format!(
                "it ends with {now}, where the journal has {then}: it or another run of its batch ends differently"
            ),
        });
    }
    Ok(same.map_or(Exit::Inconclusive, |same| if same { Exit::NothingFound } else { Exit::Found }))
}
