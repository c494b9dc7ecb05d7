//! The second program of a campaign that looks for differences. Its modules are numbered after the program's own.

use std::time::Duration;

use anyhow::{Context as _, Result};
use spandrel_context::{Context, Edge, ModuleId, Site};
use spandrel_core::alarm::{Counterpart, Reference};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_ptrace_tracer::{Module, NotCarved, Setup, Start, StartError, Tracer, Watch, Watched};

use super::path_of;

/// Among an inverse's arguments, it stands for a file that holds the program's output.
const FILE_MARK: &[u8] = b"@@";
pub(crate) const FED_FILE: &[u8] = b"output";

/// `own` is the program's.
pub(crate) fn setup(own: &Setup, reference: &Reference) -> Setup {
    let mut env = own.env.clone();
    env.retain(|variable| reference.variables.iter().all(|given| given.name != variable.name));
    env.extend(reference.variables.iter().cloned());
    let (program, leading_args) = (path_of(&reference.program).into(), reference.args.clone());
    let same = Setup { program, subject: reference.subject.clone(), name: None, leading_args, env, ..own.clone() };
    match reference.counterpart {
        Counterpart::Old => same,
        Counterpart::Inverse => {
            let dry_run = Some(fed(reference, Vec::new()));
            Setup { leading_args: Vec::new(), focus: Vec::new(), dry_run, ..same }
        }
    }
}

/// The test that gives the program's output to an inverse.
pub(crate) fn fed(inverse: &Reference, output: Vec<u8>) -> SystemTest {
    let named = |arg: &Vec<u8>| if arg == FILE_MARK { FED_FILE.to_vec() } else { arg.clone() };
    let args = Vec::from_iter(inverse.args.iter().map(named));
    let test = SystemTest { fixed: args.len() as u32, args, ..SystemTest::default() };
    match inverse.args.iter().any(|arg| arg == FILE_MARK) {
        true => {
            SystemTest { files: vec![TestFile { path: FED_FILE.into(), kind: FileKind::Plain, bytes: output }], ..test }
        }
        false => SystemTest { stdin: output, ..test },
    }
}

/// What a round trip of `test` must give back, with the name of its file. The first seed tells which part that is.
pub(crate) fn input_of<'a>(seed: &SystemTest, test: &'a SystemTest) -> Option<(Option<&'a [u8]>, &'a [u8])> {
    let Some(first) = seed.files.iter().find(|file| file.kind == FileKind::Plain && seed.stdin.is_empty()) else {
        return Some((None, &test.stdin));
    };
    // The name of `@@` has its own seed's extension.
    let file = test.files.iter().find(|file| file.path == first.path || seed.files.len() == 1)?;
    Some((Some(&file.path), &file.bytes))
}

pub(crate) struct ReferenceTracer {
    /// Its edges are not the campaign's until they are `renumbered`.
    pub tracer: Tracer,
    /// Under the names that they have in the campaign.
    pub modules: Vec<Module>,
    first_module: u32,
}

impl ReferenceTracer {
    /// `own` is the set-up that `beside` was started with.
    pub(crate) fn start(own: &Setup, beside: &Tracer, reference: &Reference) -> Result<Self> {
        let mut setup = setup(own, reference);
        let tracer = loop {
            match Tracer::start(&setup) {
                // `--cover` and `--skip` may name a library that only the program has.
                Err(StartError::NoSuchLibrary { name, .. }) => {
                    [&mut setup.cover, &mut setup.skip].into_iter().for_each(|names| names.retain(|one| *one != name));
                }
                started => break started.context(reference.counterpart.option())?,
            }
        };
        let folder = if reference.counterpart == Counterpart::Old { "old" } else { "inverse" };
        let renamed = |module: &Module| Module { name: format!("{folder}/{}", module.name), ..module.clone() };
        let modules = tracer.modules().iter().map(renamed).collect();
        Ok(Self { tracer, modules, first_module: beside.modules().len() as u32 })
    }

    pub(crate) fn holds(&self, module: ModuleId) -> bool {
        module.0 >= self.first_module
    }

    pub(crate) fn renumbered(&self, mut edges: Vec<Edge>) -> Vec<Edge> {
        edges.iter_mut().for_each(|edge| edge.module.0 += self.first_module);
        edges
    }

    fn own_edge(&self, edge: Edge) -> Option<Edge> {
        Some(Edge { module: ModuleId(edge.module.0.checked_sub(self.first_module)?), ..edge })
    }

    fn own_start(&self, start: Start) -> Start {
        let Start::Call { function, call } = start else { return start };
        Start::Call { function: Site { module: ModuleId(function.module.0 - self.first_module), ..function }, call }
    }

    /// The program's own are passed over.
    pub(crate) fn learn(&mut self, edges: &[Edge]) {
        self.tracer.learn(&Vec::from_iter(edges.iter().filter_map(|edge| self.own_edge(*edge))));
    }

    pub(crate) fn can_see(&self, edge: Edge) -> bool {
        self.own_edge(edge).is_some_and(|edge| self.tracer.can_see(edge))
    }

    pub(crate) fn carve(
        &mut self,
        test: &SystemTest,
        limit: Duration,
        start: Start,
    ) -> Result<Result<Context, NotCarved>> {
        let mut context = self.tracer.carve(test, limit, self.own_start(start))?.1;
        context.iter_mut().flat_map(|context| &mut context.modules).for_each(|module| module.id.0 += self.first_module);
        Ok(context)
    }

    pub(crate) fn watch(&mut self, test: &SystemTest, limit: Duration, watch: &Watch) -> Result<Watched> {
        let (start, goal) = (self.own_start(watch.start), watch.goal.and_then(|goal| self.own_edge(goal)));
        Ok(self.tracer.watch(test, limit, &Watch { start, goal, ..watch.clone() })?)
    }
}
