//! Runs tests on the real CPU, in a confined process, and says where it disagrees with the emulator.

mod batch;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use spandrel_context::{Content, Context, Edge, FaultKind, ModuleId, PathEnding, PathTest, Site};
use spandrel_core::outcome::Ending;
use spandrel_core::system_test::SystemTest;
use spandrel_explorer::paths::Placement;
use spandrel_image::Image;
use spandrel_image::signature::Declarations;
use spandrel_ptrace_tracer::{Setup, Start, Tracer};

use super::harness::{self, Script};
use super::subject::Subject;
use batch::Scripts;

/// Every test has ended in the emulator, which is many times slower, so only one that goes astray meets this.
const TIMEOUT: Duration = Duration::from_secs(20);
/// An access outside its object may do anything, also loop for ever.
const UNDEFINED_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_BATCH_BYTES: usize = 4 << 20;

/// The program, stopped where `main` would begin.
pub(super) struct Process {
    tracer: Tracer,
    /// The one that holds the function.
    module: ModuleId,
}

impl Process {
    pub(super) fn start(subject: &Subject) -> Result<(Self, Context, Placement)> {
        let mut tracer = Tracer::start(&Setup {
            program: subject.program.clone(),
            env: subject.environment.clone(),
            unconfined: subject.request.unconfined,
            ..Setup::default()
        })?;
        let is_library = |module: &spandrel_ptrace_tracer::Module| module.hash == subject.image.hash();
        let module = ModuleId(tracer.modules().iter().position(is_library).unwrap_or(0) as u32);
        let mut edges = Vec::new();
        for (id, code) in (0..).zip(tracer.modules()).filter_map(|(id, module)| Some((id, module.code.as_ref()?))) {
            let module = ModuleId(id);
            edges.extend(code.blocks.iter().map(|&offset| Edge::block(Site { module, offset })));
            for branch in &code.branches {
                edges.extend([branch.taken, branch.fallthrough].map(|to| Edge::branch(module, branch.at, to)));
            }
        }
        // With nothing left to learn, a batch meets no trap.
        tracer.learn(&edges);
        let start = Start::Call { function: Site { module: ModuleId(0), offset: subject.harness }, call: 0 };
        let (run, context) = tracer.carve(&SystemTest::default(), TIMEOUT, start)?;
        let context = context.map_err(|cause| {
            anyhow!("the program {} before `main` ({cause}); check its constructors and libraries", words(run.ending))
        })?;
        // What the harness went on to do is no answer to what the function may ask.
        let context = Context { syscalls: Vec::new(), ..context };
        let placement = Placement::new(&subject.plan, &subject.image, &context, module, &subject.undefined_functions)?;
        Ok((Self { tracer, module }, context, placement))
    }
}

pub(super) struct Checker<'a> {
    process: Process,
    scripts: Scripts<'a>,
    declarations: &'a Declarations,
    image: &'a Image,
    baseline: Vec<Content>,
    /// Advanced by every run.
    pulse: &'a AtomicU64,
}

impl<'a> Checker<'a> {
    pub(super) fn new(
        process: Process,
        subject: &'a Subject,
        placement: &'a Placement,
        context: &Context,
        baseline: Vec<Content>,
        pulse: &'a AtomicU64,
    ) -> Self {
        let scripts = Scripts::new(&subject.plan, placement, context, subject.uses_libraries());
        Self { process, scripts, declarations: &subject.plan.declarations, image: &subject.image, baseline, pulse }
    }

    /// The tests that go differently on the real CPU, by index, each with how.
    pub(super) fn differences(&mut self, tests: &[&PathTest]) -> Result<Vec<(usize, String)>> {
        let mut differences = Vec::new();
        let (returning, ending): (Vec<usize>, _) =
            (0..tests.len()).partition(|&index| tests[index].ending.has_result());
        let mut rest = returning.as_slice();
        while !rest.is_empty() {
            rest = &rest[self.run_batch(tests, rest, &mut differences)?..];
        }
        for index in ending {
            differences.extend(self.run_to_its_end(tests[index])?.map(|how| (index, how)));
        }
        Ok(differences)
    }

    /// Settles some tests from the front of `chosen`, and says how many.
    fn run_batch(&mut self, tests: &[&PathTest], chosen: &[usize], found: &mut Vec<(usize, String)>) -> Result<usize> {
        let mut script = self.scripts.begin();
        let most = (MAX_BATCH_BYTES / self.scripts.result_bytes()).clamp(1, chosen.len());
        let mut count = 0;
        while count < most && (count == 0 || script.bytes.len() < MAX_BATCH_BYTES) {
            self.scripts.add(&mut script, tests[chosen[count]], true);
            count += 1;
        }
        let (ending, mut output) = self.run(script, TIMEOUT)?;
        if ending != (Ending::Exited { code: 0 }) || output.is_empty() {
            // The results are lost with the process, so halve the batch until the test that ends it is alone.
            if count > 1 {
                return self.run_batch(tests, &chosen[..count / 2], found);
            }
            let test = tests[chosen[0]];
            // An oracle that crashes does reject.
            if !(test.ending == PathEnding::Rejected && matches!(ending, Ending::Signalled { .. })) {
                found.push((chosen[0], format!("the call {}", words(ending))));
            }
            return Ok(1);
        }
        let mut results = output.as_mut_slice();
        for (settled, &index) in (1..).zip(&chosen[..count]) {
            if let Err(how) = self.scripts.compare(tests[index], &self.baseline, &mut results) {
                found.push((index, how));
                if results.len() < self.scripts.result_bytes() {
                    return Ok(settled);
                }
            }
        }
        Ok(count)
    }

    /// For a test that ends its process.
    fn run_to_its_end(&mut self, test: &PathTest) -> Result<Option<String>> {
        let mut script = self.scripts.begin();
        self.scripts.add(&mut script, test, false);
        let is_undefined = test.ending.is_undefined();
        let (ending, output) = self.run(script, if is_undefined { UNDEFINED_TIMEOUT } else { TIMEOUT })?;
        let agrees = match (test.ending, ending) {
            _ if is_undefined => true,
            (PathEnding::Exited { code: expected }, Ending::Exited { code }) => code == expected && output.is_empty(),
            (PathEnding::Crashed { kind, .. }, Ending::Signalled { signal }) => signals(kind).contains(&signal.into()),
            (PathEnding::Halted { .. }, Ending::Signalled { signal }) => {
                signals(FaultKind::Abort).contains(&signal.into())
            }
            _ => false,
        };
        Ok((!agrees).then(|| format!("the call {}", words(ending))))
    }

    /// Whether the real CPU takes exactly these conditional jumps, each in these directions.
    pub(super) fn takes_branches(&mut self, test: &PathTest, expected: &[Edge]) -> Result<bool> {
        let mut branches = |test: Option<&PathTest>| {
            let mut script = self.scripts.begin();
            test.into_iter().for_each(|test| self.scripts.add(&mut script, test, false));
            let input = SystemTest { stdin: script.bytes, ..SystemTest::default() };
            let mut edges = self.process.tracer.survey(&input, TIMEOUT)?.edges;
            // A survey counts conditional moves too.
            let is_jump = |at: u64| self.image.instructions(at, 8).next().is_some_and(|it| it.is_jcc_short_or_near());
            let is_users = |edge: &Edge| self.declarations.describes(edge.from.into()) && is_jump(edge.from.into());
            edges.retain(|edge| edge.module == self.process.module && edge.bucket == 0 && is_users(edge));
            anyhow::Ok(edges)
        };
        let taken = branches(Some(test))?;
        if taken == expected {
            return Ok(true);
        }
        // Constructors take branches too.
        let at_start = branches(None)?;
        let explained = |edge| expected.contains(edge) || at_start.contains(edge);
        Ok(expected.iter().all(|edge| taken.contains(edge)) && taken.iter().all(explained))
    }

    /// The blocks and branches that these tests take in the function's module.
    pub(super) fn coverage(&mut self, tests: &[PathTest]) -> Result<BTreeSet<Edge>> {
        let (mut edges, mut script) = (BTreeSet::new(), self.scripts.begin());
        for (count, test) in (1..).zip(tests) {
            self.scripts.add(&mut script, test, false);
            let is_full = script.bytes.len().max(count * self.scripts.result_bytes()) >= MAX_BATCH_BYTES;
            if is_full || !test.ending.has_result() || count == tests.len() {
                let stdin = std::mem::replace(&mut script, self.scripts.begin()).bytes;
                let timeout = if test.ending.is_undefined() { UNDEFINED_TIMEOUT } else { TIMEOUT };
                edges
                    .extend(self.process.tracer.survey(&SystemTest { stdin, ..SystemTest::default() }, timeout)?.edges);
            }
        }
        edges.retain(|edge| edge.module == self.process.module && edge.bucket == 0);
        Ok(edges)
    }

    /// Where the blocks of that module start, sorted.
    pub(super) fn blocks(&self) -> &[u32] {
        let module = &self.process.tracer.modules()[self.process.module.0 as usize];
        module.code.as_ref().map_or(&[], |code| &code.blocks)
    }

    fn run(&mut self, script: Script, timeout: Duration) -> Result<(Ending, Vec<u8>)> {
        self.pulse.fetch_add(1, Ordering::Relaxed);
        let input = SystemTest { stdin: script.bytes, ..SystemTest::default() };
        let (run, output) = self.process.tracer.run_captured(&input, timeout).context("cannot run the tests")?;
        if run.ending == (Ending::Exited { code: harness::FAILED }) && self.harness_fails()? {
            bail!(
                "the test harness cannot map its memory or patch a stub in this program; link it as position-independent"
            );
        }
        Ok((run.ending, output))
    }

    fn harness_fails(&mut self) -> Result<bool> {
        let input = SystemTest { stdin: self.scripts.begin().bytes, ..SystemTest::default() };
        Ok(self.process.tracer.run(&input, TIMEOUT)?.ending != Ending::Exited { code: 0 })
    }
}

fn signals(kind: FaultKind) -> &'static [i32] {
    match kind {
        FaultKind::Abort => &[libc::SIGABRT, libc::SIGILL, libc::SIGTRAP],
        FaultKind::Division => &[libc::SIGFPE],
        FaultKind::Access | FaultKind::Bounds | FaultKind::Jump => &[libc::SIGSEGV, libc::SIGBUS, libc::SIGILL],
    }
}

fn words(ending: Ending) -> String {
    match ending {
        Ending::Exited { code: 0 } => "ends quietly".into(),
        Ending::Exited { code } => format!("exits with status {code}"),
        Ending::Signalled { signal } => format!("dies of signal {signal}"),
        Ending::TimedOut => "does not end".into(),
        Ending::Capped(limit) => format!("passes the limit on {}", format!("{limit:?}").to_lowercase()),
    }
}
