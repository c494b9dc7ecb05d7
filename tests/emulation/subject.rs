//! A real program with one test, and its carved calls. The emulator's benchmark uses this too.

use std::{collections::BTreeMap, path::Path, time::Duration};

use spandrel_context::{Context, Part, Site};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_emulator::{Machine, Stop};
use spandrel_ptrace_tracer::{Setup, Start, Tracer};

/// These two are only so that a broken test ends.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
pub(crate) const BUDGET: u64 = 1 << 30;

pub(crate) struct Subject {
    pub(crate) tracer: Tracer,
    pub(crate) test: SystemTest,
}

pub(crate) fn test(args: &[&str], stdin: impl Into<Vec<u8>>, files: &[(&str, &[u8])]) -> SystemTest {
    let file =
        |&(path, bytes): &(&str, &[u8])| TestFile { path: path.into(), kind: FileKind::Plain, bytes: bytes.into() };
    let (args, files) = (args.iter().map(|&arg| arg.into()).collect(), files.iter().map(file).collect());
    SystemTest { args, stdin: stdin.into(), files, ..SystemTest::default() }
}

/// Runs on through the callers, to the first stop of another kind.
pub(crate) fn run_on(machine: &mut Machine) -> Stop {
    loop {
        match machine.run(BUDGET) {
            Stop::Returned | Stop::Branch(_) | Stop::Jump { .. } => {}
            stop => return stop,
        }
    }
}

/// A machine whose reads of input are modelled, as they are in a campaign.
pub(crate) fn machine_with_input<'a>(context: &'a Context, test: &SystemTest) -> Machine<'a> {
    let mut machine = Machine::new(context);
    machine.bind_bytes(Part::Stdin, &test.stdin);
    for (index, file) in (0..).zip(&test.files) {
        machine.bind_bytes(Part::File(index), &file.bytes);
        machine.name_input(&file.path, Part::File(index));
    }
    machine
}

impl Subject {
    /// A program's name alone is looked for in /usr/bin.
    pub(crate) fn new(program: impl AsRef<Path>, test: SystemTest) -> Self {
        let setup = Setup { program: Path::new("/usr/bin").join(program), ..Setup::default() };
        Self { tracer: Tracer::start(&setup).unwrap(), test }
    }

    pub(crate) fn carve(&mut self, start: Start) -> Context {
        self.tracer.carve(&self.test, PATIENCE, start).unwrap().1.unwrap()
    }

    /// The calls of covered functions that a run from `entry` makes, in order.
    pub(crate) fn calls(&self, entry: &Context) -> Vec<(Site, u32)> {
        let mut machine = machine_with_input(entry, &self.test);
        for module in &entry.modules {
            let functions = self.tracer.modules()[module.id.0 as usize].code.iter().flat_map(|code| &code.functions);
            for function in functions.filter(|function| !function.is_fragment) {
                machine.hook(module.bias + u64::from(function.start));
            }
        }
        let (mut calls, mut counts) = (Vec::new(), BTreeMap::new());
        while let Stop::Hook(address) = run_on(&mut machine) {
            let function = entry.site(address).unwrap();
            calls.push((function, *counts.entry(function).and_modify(|count| *count += 1).or_insert(0)));
        }
        calls
    }
}

/// The places in `calls` of about `count` first and second calls, spread over the run.
pub(crate) fn spread(calls: &[(Site, u32)], count: usize) -> Vec<usize> {
    let early: Vec<usize> = (1..calls.len()).filter(|&index| calls[index].1 < 2).collect();
    early.iter().copied().step_by(early.len().div_ceil(count).max(1)).collect()
}
