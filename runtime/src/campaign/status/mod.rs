//! The whole of a campaign over all its shards, computed from their journals alone.

mod crash_files;
mod json;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use spandrel_context::Edge;
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::QuickRuns;
use spandrel_core::state::{Alarm, Campaign, Counts, Generator, Origin};

use super::{history, outputs};
use crate::alarms::Replayed;
use crate::alarms::denials::with_remedies;
use crate::exit::Exit;
use crate::focus;
use crate::folder::Folder;
use crate::names::fork_reason_name;
pub(crate) use crash_files::CrashFiles;
pub(crate) use json::alarm_json;

const OTHER_RUNS: &str = "surveys, lifts, guarded checks, shortening, triage and outside mutators";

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
    counts: Counts,
    quick: QuickRuns,
    suspects: usize,
    /// A shard that is still running answers for its own failures.
    unjudged: usize,
    tests_set_aside: usize,
    /// Each shard gets every seed, so the one that is furthest on counts.
    seeds: usize,
    seeds_run: usize,
    tests: u64,
    edges_by_generator: [u64; Generator::ALL.len()],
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
    /// What was denied to seeds that fail because of it, if they are too many for the campaign to mean much.
    denied_to_seeds: Vec<String>,
    /// For each shard, whether it has a second program and no test to compare with that.
    compared_nothing: Vec<bool>,
    calls_function: bool,
    is_server: bool,
    /// If the campaign only triages.
    files: Option<CrashFiles>,
    /// Filled in by a replay.
    pub replayed: BTreeMap<AlarmId, Replayed>,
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
        let progress = campaign.progress();
        let state = campaign.stopped().map_or(State::Interrupted, |_| State::Stopped);
        self.state = self.state.max(if is_running { State::Running } else { state });
        self.digests.push(campaign.digest());
        self.elapsed_ms = self.elapsed_ms.max(campaign.elapsed_ms());
        self.counts.merge(progress.counts());
        self.quick.merge(campaign.quick_runs());
        self.suspects += progress.suspects();
        if !is_running {
            self.unjudged += progress.suspects();
            self.tests_set_aside += progress.tests_set_aside();
        }
        let (seeds_run, seeds) = progress.seeds_run();
        (self.seeds_run, self.seeds) = (self.seeds_run.max(seeds_run), self.seeds.max(seeds));
        self.add_denials(campaign);
        self.compared_nothing.push(campaign.has_compared_nothing());
        self.calls_function |= campaign.environment().subject.is_function();
        self.is_server |= campaign.environment().port.is_some();
        self.tests += outputs::own_tests(campaign).count() as u64;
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
        self.alarms.sort_by_key(Alarm::is_refusal);
        if self.fingerprint.is_none() && campaign.has_started() {
            self.fingerprint = Some(campaign.build().fingerprint());
            self.total_blocks = campaign.build().blocks();
            self.files = CrashFiles::of(campaign);
            self.focus = focus::Summary::of(campaign);
            self.counts.dropped.merge(&campaign.build().shortfalls);
            self.command = [&campaign.created().program].into_iter().chain(&campaign.created().args).cloned().collect();
        }
        if self.fingerprint == Some(campaign.build().fingerprint()) {
            self.edges.extend(progress.edges());
            self.seed_edges.extend(progress.seed_edges());
        }
    }

    fn add_denials(&mut self, campaign: &Campaign) {
        let denials = campaign.denials();
        self.counts
            .dropped
            .add("failures that only a denial of ours causes; see `log --kind denied`", denials.dismissed.len() as u64);
        // The tests of an earlier campaign hold a few mutants that were denied something, and exit as they should then.
        let seeds = campaign.progress().origins().iter().filter(|origin| matches!(origin, Origin::Seed(_)));
        if denials.has_failed_a_seed || campaign.environment().only_triages || 2 * denials.seeds.len() >= seeds.count()
        {
            self.denied_to_seeds.extend(denials.seeds.values().flatten().cloned());
        }
    }

    pub(crate) fn exit(&self) -> Exit {
        match (self.first_new_alarm(), self.doubts().is_empty()) {
            (Some(_), _) => Exit::Found,
            (None, true) => Exit::NothingFound,
            (None, false) => Exit::Inconclusive,
        }
    }

    fn first_new_alarm(&self) -> Option<&Alarm> {
        self.alarms.iter().find(|alarm| !self.is_known(alarm.symptom.id))
    }

    pub(crate) fn is_known(&self, alarm: AlarmId) -> bool {
        self.known.contains(&alarm)
    }

    /// Why it means little that nothing was found, if that is so.
    pub(crate) fn futility(&self) -> Option<String> {
        (self.exit() == Exit::Inconclusive).then(|| self.doubts().join("\n"))
    }

    fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        if !self.denied_to_seeds.is_empty() {
            doubts.push(format!(
                "seeds fail because confinement denies them this:{}",
                with_remedies(&self.denied_to_seeds)
            ));
        } else if let Some(left @ 1..) = self.files.as_ref().map(CrashFiles::not_judged) {
            doubts.push(format!("files that are not yet judged: {left}; a resume judges them"));
        } else if self.files.as_ref().is_some_and(CrashFiles::is_empty) {
            return doubts;
        } else if self.counts.runs == 0 {
            doubts.push(
                "it stopped before any run had ended, so no input was ever read. Give it more time or room".into(),
            );
        } else if self.seeds_run < self.seeds {
            doubts.push(format!("only {} of {} seeds have run; a resume runs the others", self.seeds_run, self.seeds));
        } else if !self.counts.input_used && self.is_server {
            let advice = "Look for a `denied:` line above, or start the server by hand to see what it says";
            doubts.push(format!("the server listens but read no message, so nothing was tested. {advice}"));
        } else if !self.counts.input_used {
            let advice = "If the program takes a file, put @@ where its name goes. If it is a library's \
                          test program, `spandrel record --call` takes seeds for the library from it";
            doubts.push(format!("no input was ever read, so nothing was tested. {advice}"));
        } else if !self.compared_nothing.contains(&false) && self.calls_function {
            let advice = "Print the result, as in --call 'puts(render(string))'";
            doubts
                .push(format!("no output was compared: no call that ended has printed or written anything. {advice}"));
        } else if !self.compared_nothing.contains(&false) {
            let cause = "every test was refused, or a run of it did not end";
            doubts.push(format!("no output was compared: {cause}. Give a seed that both programs accept"));
        }
        if self.unjudged > 0 {
            doubts
                .push(format!("failures or timeouts that are not yet judged: {}; a resume judges them", self.unjudged));
        }
        if self.tests_set_aside > 0 {
            doubts.push(format!("tests that were set aside unchecked: {}; a resume tries again", self.tests_set_aside));
        }
        doubts
    }

    fn quick_share(&self) -> f64 {
        self.quick.runs as f64 / self.counts.runs.max(1) as f64
    }

    /// All the runs that were not quick ones, by reason.
    fn forked_runs(&self) -> Vec<(String, u64)> {
        let mut forked =
            Vec::from_iter(self.quick.forked.iter().map(|&(reason, runs)| (fork_reason_name(reason), runs)));
        let named = forked.iter().fold(self.quick.runs, |sum, (_, runs)| sum.saturating_add(*runs));
        forked.push((OTHER_RUNS.into(), self.counts.runs.saturating_sub(named)));
        forked.retain(|(_, runs)| *runs > 0);
        forked
    }

    fn has_work_left(&self) -> bool {
        self.seeds_run < self.seeds
            || self.unjudged + self.tests_set_aside > 0
            || self.files.as_ref().is_some_and(|files| files.not_judged() > 0)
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
}

fn blocks(edges: &BTreeSet<Edge>) -> usize {
    edges.iter().filter(|edge| edge.is_block()).count()
}
