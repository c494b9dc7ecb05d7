//! A toy program, and a worker that does jobs on it without a process.

use std::mem::take;

use spandrel_context::{
    Assignment, Candidate, Edge, Encoding, Finder, Goal, Location, ModuleId, Parameter, Part, Piece, Site, Value,
};
use spandrel_core::alarm::Symptom;
use spandrel_core::events::{
    Check, CheckRun, Checked, Effort, Event, Explored, Find, FunctionInfo, Issued, Job, Lift, LiftOutcome, Lifted,
    Mapped, Mapping, ModuleInfo, Mutated, Mutation, Rerun, Surveyed, TestIndex, Triaged, Trial, Unit, Verdict, Way,
    Work,
};
use spandrel_core::outcome::Ending;
use spandrel_core::random::Random;
use spandrel_core::state::{BitSet, Campaign};
use spandrel_core::system_test::SystemTest;
use spandrel_core::{lift, schedule};

/// The program enters one more block for each leading byte of this on stdin, and aborts at the last.
const PASSWORD: &[u8] = b"sesame";
const ENTRY: u32 = 0x100;
/// A whole run is too large for any smaller effort.
const LAST_EFFORT: u8 = 2;

pub(crate) fn build() -> Mapped {
    let functions = vec![FunctionInfo { start: ENTRY, end: 0x200, blocks: 24, branches: 0, callable: true }];
    let module = ModuleInfo { name: "toy".into(), path: b"/toy".into(), hash: [1; 32], functions, names: Vec::new() };
    Mapped { modules: vec![module], checks_heap: true, ..Mapped::default() }
}

pub(crate) fn block(number: usize) -> Edge {
    Edge::block(Site { module: ModuleId(0), offset: ENTRY + number as u32 })
}

fn depth(test: &SystemTest) -> usize {
    test.stdin.iter().zip(PASSWORD).take_while(|(given, wanted)| given == wanted).count()
}

pub(crate) fn ending(test: &SystemTest) -> Ending {
    if depth(test) == PASSWORD.len() {
        Ending::Signalled { signal: 6 }
    } else {
        Ending::Exited { code: depth(test) as u8 }
    }
}

/// Lengths give the mutator something to find too.
fn edges(test: &SystemTest) -> Vec<Edge> {
    (0..=depth(test)).chain([8 + test.stdin.len() % 16]).map(block).collect()
}

/// An event, and the tests of the system runs that it reports.
pub(crate) type Report = (Event, Vec<SystemTest>);

/// Does a job on the state in which it was issued. `cutter` decides only where its results are cut into events.
pub(crate) fn perform(campaign: &Campaign, issued: &Issued, cutter: &mut Random) -> Vec<Report> {
    let mut worker = Worker { campaign, issued, own_edges: Vec::new() };
    match campaign.job(issued.id).expect("an issued job is open") {
        Job::Survey(test) => vec![worker.survey(*test)],
        Job::Mutate(mutation) => worker.mutate(mutation, cutter),
        Job::Explore(unit) => vec![worker.explore(unit)],
        Job::Lift(job) => worker.lift(job),
        Job::Check(check) => worker.check(check, cutter),
        Job::Triage(suspect) => {
            let ending = ending(&suspect.test);
            let trial =
                Trial { cut: None, unshortened: false, way: Way::Plain, limit_ms: 1, ending, same_failure: true };
            let (symptom, test) = (Some(suspect.symptom.clone()), suspect.test.clone());
            let triaged = Triaged { job: issued.id, trials: vec![trial], symptom, test, ..Triaged::default() };
            vec![(triaged.into(), vec![suspect.test.clone()])]
        }
    }
}

struct Worker<'a> {
    campaign: &'a Campaign,
    issued: &'a Issued,
    own_edges: Vec<Edge>,
}

impl Worker<'_> {
    fn symptom(&self, test: &SystemTest) -> Option<Symptom> {
        Symptom::of(ending(test), None, self.campaign.build())
    }

    fn is_new(&self, edge: &Edge) -> bool {
        self.campaign.progress().edge_number(*edge).is_none() && !self.own_edges.contains(edge)
    }

    fn find(&mut self, test: &SystemTest) -> Option<Box<Find>> {
        let new_edges: Vec<_> = edges(test).into_iter().filter(|edge| self.is_new(edge)).collect();
        self.own_edges.extend(&new_edges);
        let find = (!new_edges.is_empty()).then(|| Find {
            test: test.clone(),
            new_edges,
            symptom: self.symptom(test),
            expected: None,
        });
        find.map(Box::new)
    }

    fn survey(&self, index: TestIndex) -> Report {
        let test = &self.campaign.test(index).unwrap();
        let mut known_edges = BitSet::default();
        for number in edges(test).into_iter().filter_map(|edge| self.campaign.progress().edge_number(edge)) {
            known_edges.insert(number);
        }
        let surveyed = Surveyed {
            tokens: Vec::new(),
            written: None,
            is_compared: false,
            difference: None,
            job: self.issued.id,
            endings: vec![ending(test)],
            micros: None,
            symptom: self.symptom(test),
            known_edges,
            new_edges: edges(test).into_iter().filter(|edge| self.is_new(edge)).collect(),
            read: vec![Part::Stdin],
            output_bytes: 0,
            spawned: 0,
            wrote_to_stderr: false,
            stderr: Vec::new(),
            denied: Vec::new(),
            expected: None,
            // As dear as a fresh process, so that a few runs make many jobs.
            effort: Effort { start_up_steps: 0, later_steps: 20_000, needs_fork: false },
        };
        (surveyed.into(), vec![test.clone()])
    }

    fn mutate(&mut self, mutation: &Mutation, cutter: &mut Random) -> Vec<Report> {
        let end = mutation.end.min(mutation.next + self.issued.runs);
        let (mut reports, mut tests, mut mutated) = (Vec::new(), Vec::new(), Mutated::default());
        for number in mutation.next..end {
            let test = self.campaign.mutant(mutation, number).unwrap();
            mutated.find = self.find(&test);
            match mutated.find {
                Some(_) => mutated.endings.push(ending(&test)),
                None => mutated.uneventful.add(number, ending(&test)),
            }
            tests.push(test);
            if mutated.find.is_some() || number + 1 == end || cutter.one_in(30) {
                reports.push((Mutated { job: self.issued.id, ..take(&mut mutated) }.into(), take(&mut tests)));
            }
        }
        reports
    }

    fn check(&self, check: &Check, cutter: &mut Random) -> Vec<Report> {
        let count = check.runs_left().min(self.issued.runs);
        let (mut reports, mut checked, mut tests) = (Vec::new(), Checked::default(), Vec::new());
        for index in 0..count {
            let test = self.campaign.test_to_check(check, index).unwrap();
            if let Check::Canaries(mutants) = check {
                checked.uneventful.add(mutants.next + index, ending(&test));
            } else {
                let checker = schedule::checker(self.campaign, check, index).unwrap();
                checked.runs.push(CheckRun { checker, ending: ending(&test), guarded: 3, unguarded: 0 });
            }
            tests.push(test);
            if index + 1 == count || cutter.one_in(4) {
                reports.push((Checked { job: self.issued.id, ..take(&mut checked) }.into(), take(&mut tests)));
            }
        }
        reports
    }

    /// Proposes a wrong next byte, and then the right one.
    fn explore(&self, unit: &Unit) -> Report {
        let test = &self.campaign.test(unit.test).unwrap();
        let piece = Piece { part: Part::Stdin, offset: depth(test) as u32, length: 0 };
        let parameter = Parameter { location: Location::Input, piece, encoding: Encoding::Bytes };
        let candidate = |byte| Candidate {
            goal: Goal::Edge(block(depth(test) + 1)),
            assignments: vec![Assignment { parameter, value: Value::Bytes(vec![byte]) }],
            finder: Finder::Query(0),
        };
        let explored = Explored {
            job: self.issued.id,
            runs: vec![Rerun { assignments: Vec::new(), ending: ending(test) }],
            carved: true,
            parameters: 1,
            work: Work { symbolic: 100_000, fuzz: 100_000 },
            cut_short: unit.mapping == Mapping::Exact && unit.effort < LAST_EFFORT,
            candidates: PASSWORD.get(depth(test)).into_iter().flat_map(|right| [b'?', *right]).map(candidate).collect(),
            ..Explored::default()
        };
        (explored.into(), vec![test.clone()])
    }

    fn lift(&mut self, job: &Lift) -> Vec<Report> {
        let (parent, runs) = (&self.campaign.test(job.unit.test).unwrap(), self.issued.runs as usize);
        let attempt = |candidate: &Candidate| {
            let test = lift::apply(parent, &candidate.assignments).unwrap();
            let verdict = if depth(&test) > depth(parent) { Verdict::Confirmed } else { Verdict::GoalMissed };
            let outcome =
                LiftOutcome::Ran { verdict, ending: ending(&test), checks: Vec::new(), find: self.find(&test) };
            (Lifted { job: self.issued.id, outcome }.into(), vec![test])
        };
        job.candidates.iter().take(runs).map(attempt).collect()
    }
}
