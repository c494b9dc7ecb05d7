//! The whole of a campaign over all its shards, computed from their journals alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use spandrel_context::{Edge, Tally};
use spandrel_core::alarm::{AlarmId, Known};
use spandrel_core::events::StopReason;
use spandrel_core::lift::Verdict;
use spandrel_core::state::{Alarm, Campaign, Generator};

use super::{history, outputs};
use crate::audit::words::{generator_name, stop_reason_name, verdict_name};
use crate::exit::Exit;
use crate::focus;
use crate::folder::Folder;
use crate::terminal::{json_integer, printable, printable_path};
use crate::test_folder::shell_command;

/// Of several shards, the latest in this order speaks for all.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    #[default]
    Stopped,
    Interrupted,
    Running,
}

#[derive(Default)]
pub(crate) struct Status {
    root: PathBuf,
    state: State,
    command: Vec<Vec<u8>>,
    digests: Vec<[u8; 32]>,
    elapsed_ms: u64,
    runs: u64,
    timeouts: u64,
    suspects: usize,
    unit_runs: u64,
    contexts: u64,
    queries: u64,
    tests: u64,
    effective_lifts: u64,
    jobs_set_aside: u64,
    verdicts: BTreeMap<Verdict, u64>,
    edges_by_generator: [u64; Generator::ALL.len()],
    input_used: bool,
    dropped: Tally,
    /// Coverage is that of the first shard's build.
    fingerprint: Option<[u8; 32]>,
    total_blocks: u64,
    focus: Option<focus::Summary>,
    edges: BTreeSet<Edge>,
    seed_edges: BTreeSet<Edge>,
    alarms: Vec<Alarm>,
    known: BTreeSet<AlarmId>,
    checked_runs: u64,
    unchecked_tests: u64,
    /// Filled in by a replay.
    pub reproduced: BTreeMap<AlarmId, bool>,
}

impl Status {
    pub(crate) fn new(folder: &Folder) -> Self {
        Self { root: folder.root().to_owned(), ..Self::default() }
    }

    pub(crate) fn load(folder: &Folder) -> Result<Self> {
        let mut status = Self::new(folder);
        folder.shards()?.into_iter().try_for_each(|shard| status.add_journal(folder, shard))?;
        Ok(status)
    }

    /// Like `load`, but the journal that has just been closed in the state `own` is not folded again.
    pub(crate) fn after_stretch(folder: &Folder, own: &Campaign) -> Result<Self> {
        let mut status = Self::new(folder);
        for shard in folder.shards()? {
            match shard == own.stretch().policy.shard.index {
                true => status.add(own, false),
                false => status.add_journal(folder, shard)?,
            }
        }
        Ok(status)
    }

    fn add_journal(&mut self, folder: &Folder, shard: u32) -> Result<()> {
        // Asked first: a writer that ends during the fold has then journaled its stop.
        let is_running = spandrel_journal::is_locked(&folder.journal(shard));
        self.add(&history::load(folder, shard)?.campaign, is_running);
        Ok(())
    }

    pub(crate) fn add(&mut self, campaign: &Campaign, is_running: bool) {
        let (progress, counts) = (campaign.progress(), campaign.progress().counts());
        let state = campaign.stopped().map_or(State::Interrupted, |_| State::Stopped);
        self.state = self.state.max(if is_running { State::Running } else { state });
        self.digests.push(campaign.digest());
        self.elapsed_ms = self.elapsed_ms.max(campaign.elapsed_ms());
        self.runs += counts.runs;
        self.timeouts += counts.timeouts;
        self.suspects += progress.suspects();
        self.unit_runs += counts.unit_runs;
        self.contexts += counts.contexts;
        self.queries += counts.queries;
        self.tests += outputs::own_tests(campaign).count() as u64;
        self.effective_lifts += counts.effective_lifts;
        self.jobs_set_aside += counts.jobs_set_aside;
        self.input_used |= counts.input_used;
        self.dropped.merge(&counts.dropped);
        for (verdict, count) in &counts.verdicts {
            *self.verdicts.entry(*verdict).or_default() += count;
        }
        for generator in Generator::ALL {
            self.edges_by_generator[generator as usize] += progress.edges_found_by(generator);
        }
        let (checked_runs, unchecked_tests) = campaign.check_counts();
        self.checked_runs += checked_runs;
        self.unchecked_tests += unchecked_tests;
        for alarm in progress.alarms() {
            self.known.extend(campaign.is_known(alarm).then_some(alarm.symptom.id));
            if self.alarms.iter().all(|known| known.symptom.id != alarm.symptom.id) {
                self.alarms.push(alarm.clone());
            }
        }
        if self.fingerprint.is_none() && campaign.has_started() {
            self.fingerprint = Some(campaign.build().fingerprint());
            self.total_blocks = campaign.build().blocks();
            self.focus = focus::Summary::of(campaign);
            self.dropped.merge(&campaign.build().shortfalls);
            self.command = [&campaign.created().program].into_iter().chain(&campaign.created().args).cloned().collect();
        }
        if self.fingerprint == Some(campaign.build().fingerprint()) {
            self.edges.extend(progress.edges());
            self.seed_edges.extend(progress.seed_edges());
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        match (self.first_new_alarm().is_none(), self.input_used) {
            (false, _) => Exit::Found,
            (true, true) => Exit::NothingFound,
            (true, false) => Exit::Inconclusive,
        }
    }

    fn first_new_alarm(&self) -> Option<&Alarm> {
        self.alarms.iter().find(|alarm| !self.is_known(alarm.symptom.id))
    }

    pub(crate) fn is_known(&self, alarm: AlarmId) -> bool {
        self.known.contains(&alarm)
    }

    /// Why nothing was tested, if that is so.
    pub(crate) fn futility(&self) -> Option<&'static str> {
        (self.exit() == Exit::Inconclusive).then_some(match self.runs {
            0 => "it stopped before any run had ended, so no input was ever read. Give it more time or room",
            _ => {
                "no input was ever read, so nothing was tested. If the program takes a file, put @@ where its name goes"
            }
        })
    }

    fn state_name(&self) -> &'static str {
        match self.state {
            State::Stopped => "stopped",
            State::Interrupted => "interrupted",
            State::Running => "running",
        }
    }

    fn digest(&self) -> String {
        blake3::hash(self.digests.as_flattened()).to_hex()[..32].to_owned()
    }

    fn lifts(&self) -> (u64, u64) {
        (self.verdicts.values().sum(), self.verdicts.get(&Verdict::Confirmed).copied().unwrap_or(0))
    }

    pub(crate) fn to_json(&self) -> Value {
        let (tried, confirmed) = self.lifts();
        let verdicts = self.verdicts.iter().map(|(verdict, count)| (verdict_name(*verdict), *count));
        let generators = Generator::ALL.map(|one| (generator_name(one), self.edges_by_generator[one as usize]));
        json!({
            "state": self.state_name(),
            "digest": self.digest(),
            "runs": json_integer(self.runs),
            "unit_runs": json_integer(self.unit_runs),
            "contexts": self.contexts,
            "queries": json_integer(self.queries),
            "tests": self.tests,
            "lifts": {
                "tried": tried,
                "confirmed": confirmed,
                "effective": self.effective_lifts,
                "verdicts": Value::from_iter(verdicts),
            },
            "blocks": { "total": self.total_blocks, "seeds": blocks(&self.seed_edges), "covered": blocks(&self.edges) },
            "alarms": Value::from_iter(self.alarms.iter().map(|alarm| alarm_json(alarm, self.is_known(alarm.symptom.id), self.reproduced.get(&alarm.symptom.id).copied()))),
            "edges": { "covered": self.edges.len(), "found_by": Value::from_iter(generators) },
            "focus": self.focus.as_ref().map(|focus| focus.to_json(&self.edges)),
            "checks": { "runs": json_integer(self.checked_runs), "tests_waiting": self.unchecked_tests },
            "timeouts": self.timeouts,
            "suspects": self.suspects,
            "jobs_set_aside": self.jobs_set_aside,
            "dropped": Value::from_iter(self.dropped.iter().map(|(reason, count)| (reason, json_integer(count)))),
            "shards": self.digests.len(),
            "elapsed_ms": self.elapsed_ms,
        })
    }

    /// Everything, for `status`.
    pub(crate) fn to_text(&self) -> String {
        let elapsed = humantime::format_duration(Duration::from_secs(self.elapsed_ms / 1000));
        let mut text = format!("campaign  {}\n", printable(self.command.join(&b' ')));
        let shards = if self.digests.len() > 1 { format!(" on {} shards", self.digests.len()) } else { String::new() };
        let _ = writeln!(text, "state     {} after {elapsed}{shards}; digest {}", self.state_name(), self.digest());
        text.push_str(&self.figures());
        for (verdict, count) in &self.verdicts {
            let _ = writeln!(text, "          {count:>8}  {}", verdict_name(*verdict));
        }
        for (index, (reason, count)) in self.dropped.iter().enumerate() {
            let _ = writeln!(text, "{:9} {count:>8}  {}", if index == 0 { "given up" } else { "" }, printable(reason));
        }
        text + &self.alarm_lines()
    }

    /// What was found, and what to type next.
    pub(crate) fn closing_summary(&self, reason: StopReason) -> String {
        let mut text = format!("stopped   {}\n{}{}", stop_reason_name(reason), self.figures(), self.alarm_lines());
        let root = shell_command(&self.root, &[]);
        let _ = match (self.exit(), self.first_new_alarm()) {
            (_, Some(alarm)) => write!(text, "\nnext      spandrel replay {root} {}", alarm.symptom.id),
            (Exit::Inconclusive, _) => Ok(()),
            _ => write!(text, "\nnext      spandrel resume {root}"),
        };
        if self.exit() != Exit::Inconclusive {
            let _ = write!(text, "\n          spandrel report {root} -o report.html");
        }
        text
    }

    fn figures(&self) -> String {
        let (tried, confirmed) = self.lifts();
        let Self {
            runs,
            timeouts,
            checked_runs,
            unit_runs,
            contexts,
            queries,
            tests,
            total_blocks,
            effective_lifts,
            ..
        } = self;
        format!(
            "blocks    {} of {total_blocks} covered, {} by the seeds\n\
             tests     {tests} in {}\n\
             runs      {runs} system ({timeouts} timed out, {checked_runs} checked), {unit_runs} unit; {contexts} contexts, {queries} queries\n\
             lifts     {tried} tried, {confirmed} confirmed, {effective_lifts} effective\n",
            blocks(&self.edges),
            blocks(&self.seed_edges),
            printable_path(&self.root.join("tests")),
        ) + &self.focus.as_ref().map(|focus| focus.to_text(&self.edges)).unwrap_or_default()
    }

    fn alarm_lines(&self) -> String {
        let mut text = format!("alarms    {}", self.alarms.len());
        if self.suspects > 0 {
            let _ = write!(text, "; runs that may be hangs and are not yet judged: {}", self.suspects);
        }
        for Alarm { symptom, flaky, .. } in &self.alarms {
            let replayed = self.reproduced.get(&symptom.id).map_or("", |reproduced| match reproduced {
                true => " (reproduced)",
                false => " (no longer reproduces)",
            });
            let flaky = if *flaky { " (flaky)" } else { "" };
            let known = if self.is_known(symptom.id) { " (known)" } else { "" };
            let script = printable_path(&self.root.join(outputs::alarm_name(symptom.id)).join("run.sh"));
            let _ =
                write!(text, "\n  {} {}{flaky}{known}{replayed}: {script}", symptom.id, printable(symptom.summary()));
        }
        text
    }
}

pub(crate) fn alarm_json(alarm: &Alarm, is_known: bool, reproduced: Option<bool>) -> Value {
    let id = alarm.symptom.id;
    let mut value = json!({
        "id": id.to_string(),
        "kind": alarm.symptom.failure.kind(),
        "summary": alarm.symptom.summary(),
        "test": outputs::alarm_name(id),
        "flaky": alarm.flaky,
        "known": is_known,
        "known_as": Known::line_for(alarm),
    });
    if let Some(reproduced) = reproduced {
        value["reproduced"] = json!(reproduced);
    }
    value
}

fn blocks(edges: &BTreeSet<Edge>) -> usize {
    edges.iter().filter(|edge| edge.is_block()).count()
}
