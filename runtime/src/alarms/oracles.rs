//! The oracles, each of which turns a finished run into findings. Grouping, shortening and reporting are the same for
//! all, and know only how the run is to be made.

use std::time::Duration;

use anyhow::{Context, Result};
use spandrel_core::alarm::{Alarm, Checker, Failure, Symptom};
use spandrel_core::events::{CheckRun, Environment, Mapped, Origin, TestIndex, Way};
use spandrel_core::heap_error::{Allocation, Guard, HeapError};
use spandrel_core::outcome::{Ending, Frame, Stack};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Module, Run, Setup, Tracer};

use super::blame::Blame;
use super::complaints::Complaints;
use super::{Finding, Symbols, explain, sanitizer};
use crate::program::{self, recording_limit};

/// A run may fail in several ways. Its finding is the first that this does not let by.
pub(crate) type Passes<'a> = &'a dyn Fn(&Symptom) -> bool;

/// How a run is made that shows this failure.
pub(crate) fn way_to_see(failure: Failure) -> Way {
    match failure {
        Failure::Memory(checker) => Way::Checked(checker),
        Failure::Hang => Way::Patient,
        Failure::Signal(_) | Failure::Sanitizer | Failure::Complaint | Failure::Difference(_) => Way::Ordinary,
    }
}

/// A run, judged.
pub(crate) struct Observed {
    pub ending: Ending,
    pub finding: Option<Finding>,
    /// How a run under the heap checker crashed, which is no finding: our allocator may be the cause.
    pub crash: Option<Symptom>,
    pub stderr: Vec<u8>,
    /// What confinement denied a plain run.
    pub denied: Vec<String>,
    /// The blocks that got a guard page, and those that went without. A heap too large to search for leaks counts as
    /// one of the latter.
    blocks: [u32; 2],
}

impl Observed {
    fn new(ending: Ending, finding: Option<Finding>, stderr: Vec<u8>) -> Self {
        Self { ending, finding, crash: None, stderr, denied: Vec::new(), blocks: [0, 0] }
    }

    pub(crate) fn check_run(&self, checker: Checker) -> CheckRun {
        CheckRun { checker, ending: self.ending, guarded: self.blocks[0], unguarded: self.blocks[1] }
    }
}

/// For one tracer.
pub(crate) struct Oracles {
    blame: Blame,
    complaints: Complaints,
    oracle_setup: Option<Setup>,
    /// The oracle build is started when it is first needed.
    oracle_build: Option<(Tracer, Blame)>,
}

impl Oracles {
    pub(crate) fn new(tracer: &Tracer, environment: &Environment, build: Mapped) -> Result<Self> {
        let (blame, complaints) = (Blame::new(tracer, build), Complaints::new(environment)?);
        Ok(Self { blame, complaints, oracle_setup: None, oracle_build: None })
    }

    pub(crate) fn of(tracer: &Tracer, campaign: &Campaign) -> Result<Self> {
        let oracle = campaign.stretch().oracle.as_ref();
        let oracle_setup = oracle.map(|build| sanitizer::setup(program::setup_of(campaign), build));
        Ok(Self { oracle_setup, ..Self::new(tracer, campaign.environment(), campaign.build().clone())? })
    }

    /// See `Setup::lenient`.
    pub(crate) fn lenient(self) -> Self {
        Self { oracle_setup: self.oracle_setup.map(|setup| Setup { lenient: true, ..setup }), ..self }
    }

    /// The finding of a run that has been made, within `limit`. The tracer's last run may be another afterwards.
    pub(crate) fn judge(
        &self,
        tracer: &mut Tracer,
        test: &SystemTest,
        run: &Run,
        limit: Duration,
        passes: Passes,
    ) -> Result<Option<Finding>> {
        let ending = self.by_ending(run).map(|symptom| Finding::new(symptom, Vec::new()));
        let mut findings = match tracer.is_sanitized() {
            true => sanitizer::findings(&run.stderr, Failure::Sanitizer, ending, &self.blame),
            false => Vec::from_iter(ending),
        };
        // A crash's last words are no second bug.
        if !run.has_grown && Failure::of(run.ending).is_none() {
            findings.extend(self.complaints.findings(tracer, test, run, limit, &self.blame)?);
        }
        Ok(findings.into_iter().find(|finding| !passes(&finding.symptom)))
    }

    /// Whether a run that exits in this way has a finding.
    pub(crate) fn complains_of(&self, code: u8, stderr: &[u8]) -> bool {
        self.complaints.apply_to(code, stderr)
    }

    /// A crash, or what may be a hang.
    pub(crate) fn by_ending(&self, run: &Run) -> Option<Symptom> {
        self.of_ending(if run.has_grown { Ending::TimedOut } else { run.ending }, run.stack.as_ref())
    }

    fn of_ending(&self, ending: Ending, stack: Option<&Stack>) -> Option<Symptom> {
        Symptom::of(ending, stack, self.blame.build()).map(|symptom| self.blame.grouped(symptom))
    }

    /// Makes a run, and judges it.
    pub(crate) fn observe(
        &mut self,
        tracer: &mut Tracer,
        test: &SystemTest,
        way: Way,
        limit: Duration,
        passes: Passes,
    ) -> Result<Observed> {
        let (run, stderr, denied) = match way {
            Way::Ordinary => (tracer.run(test, limit)?, Vec::new(), Vec::new()),
            Way::Patient => (tracer.run_sampled(test, limit)?.0, Vec::new(), Vec::new()),
            Way::Plain => tracer.run_plain(test, limit).map(|plain| (plain.run, plain.stderr, plain.denied))?,
            Way::Canaries => return Ok(Observed::new(tracer.run_with_canaries(test, limit)?.0, None, Vec::new())),
            Way::Checked(Checker::Heap(guard)) => return self.check_heap(tracer, test, guard, limit, passes),
            Way::Checked(Checker::Leaks) => return self.check_leaks(tracer, test, limit, passes),
            Way::Checked(Checker::Oracle) => return self.ask_oracle_build(test, recording_limit(limit), passes),
        };
        Ok(Observed { denied, ..Observed::new(run.ending, self.judge(tracer, test, &run, limit, passes)?, stderr) })
    }

    fn check_heap(
        &self,
        tracer: &mut Tracer,
        test: &SystemTest,
        guard: Guard,
        limit: Duration,
        passes: Passes,
    ) -> Result<Observed> {
        let symptom = |error: &HeapError| self.blame.grouped(Symptom::of_heap_error(error, guard, self.blame.build()));
        let checked = tracer.run_checked(test, limit, guard, &|error| passes(&symptom(error)))?;
        let finding = checked.error.map(|error| {
            let finding = Finding::new(symptom(&error), explain::heap_error(&error));
            let (allocated, freed) = error.allocation.map(|block| (block.allocated, block.freed)).unwrap_or_default();
            Finding { allocated, freed, ..finding }
        });
        let crash = self.of_ending(checked.ending, checked.stack.as_ref());
        let blocks = [checked.guarded, checked.unguarded];
        Ok(Observed { crash, blocks, ..Observed::new(checked.ending, finding, checked.stderr) })
    }

    fn check_leaks(&self, tracer: &mut Tracer, test: &SystemTest, limit: Duration, passes: Passes) -> Result<Observed> {
        let (ending, lost) = tracer.find_leaks(test, limit)?;
        let describe = |Allocation { size, allocated, .. }| {
            let stack = Stack { frames: allocated, fault_address: None };
            let symptom = Symptom::at(Failure::Memory(Checker::Leaks), "leak".into(), stack, self.blame.build());
            Finding::new(self.blame.grouped(symptom), explain::leak(size))
        };
        let is_wanted = |finding: &Finding| finding.symptom.culprit.is_some() && !passes(&finding.symptom);
        let blocks = [0, lost.is_none().into()];
        Ok(Observed {
            blocks,
            ..Observed::new(ending, lost.into_iter().flatten().map(describe).find(is_wanted), Vec::new())
        })
    }

    /// Crashes and hangs are judged on the real build.
    fn ask_oracle_build(&mut self, test: &SystemTest, limit: Duration, passes: Passes) -> Result<Observed> {
        let (tracer, blame) = match &mut self.oracle_build {
            Some(started) => started,
            absent => {
                let tracer = Tracer::start(self.oracle_setup.as_ref().context("the campaign has no --oracle-build")?)?;
                let blame = Blame::new(&tracer, Mapped::default());
                absent.insert((tracer, blame))
            }
        };
        let plain = tracer.run_plain(test, limit)?;
        let findings = sanitizer::findings(&plain.stderr, Failure::Memory(Checker::Oracle), None, blame);
        let finding = findings.into_iter().find(|finding| !passes(&finding.symptom));
        Ok(Observed::new(plain.run.ending, finding, Vec::new()))
    }

    /// For the build in which `failure` was seen.
    fn blame(&self, failure: Failure) -> &Blame {
        let oracle = self.oracle_build.as_ref().filter(|_| failure == Failure::Memory(Checker::Oracle));
        oracle.map_or(&self.blame, |(_, blame)| blame)
    }

    /// Whether a sanitizer found this, and the build that is run in its place now lacks that sanitizer.
    pub(crate) fn lacks_sanitizer_for(&self, symptom: &Symptom) -> bool {
        matches!(symptom.failure, Failure::Sanitizer | Failure::Memory(Checker::Oracle))
            && !sanitizer::reporting(&symptom.name).is_in(self.blame(symptom.failure).modules())
    }

    pub(crate) fn symbols(&self, failure: Failure) -> Symbols<'_> {
        self.blame(failure).symbols()
    }

    /// Under the id that its alarm has. That takes debug information, which is too slow to read for every run.
    fn identified(&self, symptom: &Symptom) -> Symptom {
        self.blame(symptom.failure).at_source(symptom.clone())
    }

    /// For an alarm's symptom, whose block was `freed` there, if it is a use after free.
    pub(crate) fn by_release(&self, symptom: Symptom, freed: &[Frame]) -> Symptom {
        self.blame(symptom.failure).by_release(symptom, freed)
    }

    /// Whether an alarm is of this bug, also if an earlier version gave it its id.
    pub(crate) fn is_raised_as(&self, symptom: &Symptom, alarm: &Symptom) -> bool {
        let regrouped = || self.blame(alarm.failure).grouped(alarm.clone());
        alarm.is_same_bug(&self.identified(symptom)) || alarm.failure == symptom.failure && regrouped().id == symptom.id
    }

    /// As `--known` sees it. It says nothing of where the test came from.
    pub(crate) fn as_alarm(&self, symptom: &Symptom, test: &SystemTest) -> Alarm {
        let (blame, symbols) = (self.blame(symptom.failure), self.symbols(symptom.failure));
        // A loop passes through all that was inlined into it, so a hang keeps the name of the whole function.
        let own = symbols.innermost_own(symptom).filter(|_| symptom.failure != Failure::Hang);
        let is_at_fault = |module: &&Module| symptom.culprit.as_ref().is_some_and(|frame| frame.module == module.name);
        Alarm {
            symptom: Symptom { culprit: own.or_else(|| symptom.culprit.clone()), ..self.identified(symptom) },
            functions: symbols.functions(symptom),
            telling_names: blame.telling_names(symptom),
            build: Alarm::build_of(blame.modules().iter().find(is_at_fault).unwrap_or(&blame.modules()[0]).hash),
            test: test.clone(),
            origin: Origin::Seed(TestIndex(0)),
            flaky: false,
        }
    }
}
