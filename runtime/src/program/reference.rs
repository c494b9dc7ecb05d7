//! The second program of a campaign that looks for differences. Its modules are numbered after the program's own.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use spandrel_context::{Context, Edge, ModuleId, Site};
use spandrel_core::alarm::{Counterpart, Reference};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_image::Image;
use spandrel_ptrace_tracer::{Module, NotCarved, Setup, Start, StartError, Tracer, Watch, Watched};

use super::{LIBRARY_PATH, path_of};
use crate::terminal::{printable, printable_path};

/// Among an inverse's arguments, it stands for a file that holds the program's output.
const FILE_MARK: &[u8] = b"@@";
/// The name of that file, unless the program has given it one.
pub(crate) const FED_FILE: &str = "output";
pub(crate) const PRELOAD: &[u8] = b"LD_PRELOAD";
const FIRST_RUN_LIMIT: Duration = Duration::from_secs(10);

/// What a run has made of its input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Product<'a> {
    /// If it is a file.
    pub path: Option<&'a [u8]>,
    pub bytes: &'a [u8],
}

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
            let dry_run = Some(fed(reference, Product::default()));
            Setup { leading_args: Vec::new(), focus: Vec::new(), dry_run, ..same }
        }
    }
}

/// The test that gives the program's output to an inverse, which may go by the file's suffix.
pub(crate) fn fed(inverse: &Reference, product: Product) -> SystemTest {
    let name = product.path.and_then(|path| path.rsplit(|byte| *byte == b'/').next());
    let name = name.filter(|name| !name.starts_with(b"-")).unwrap_or(FED_FILE.as_bytes());
    let output = product.bytes.to_vec();
    let named = |arg: &Vec<u8>| if arg == FILE_MARK { name.to_vec() } else { arg.clone() };
    let args = Vec::from_iter(inverse.args.iter().map(named));
    let test = SystemTest { fixed: args.len() as u32, args, ..SystemTest::default() };
    match inverse.args.iter().any(|arg| arg == FILE_MARK) {
        true => {
            SystemTest { files: vec![TestFile { path: name.into(), kind: FileKind::Plain, bytes: output }], ..test }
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

/// With a preloaded library that nothing calls, the program would be compared with itself.
fn require_use_of_preloaded(own: &Setup, modules: &[Module], reference: &Reference) -> Result<()> {
    let library = match &reference.variables[..] {
        [only] if only.name == PRELOAD && is_same_command(own, reference) => path_of(&only.value),
        _ => return Ok(()),
    };
    let Ok(image) = Image::open(library) else { return Ok(()) };
    let exports: HashSet<&str> = image.exports().collect();
    let uses_it = |module: &Module| {
        image.soname().is_some_and(|name| module.image.soname() == Some(name))
            || module.image.imports().iter().any(|import| exports.contains(&*import.name))
    };
    ensure!(
        modules.iter().any(uses_it),
        "--against: the program uses nothing of {}, so both sides would be the same build. If a plug-in or a child \
         process does, write --against 'LD_LIBRARY_PATH=FOLDER PROGRAM'",
        printable_path(library)
    );
    Ok(())
}

/// The same holds for a folder of libraries from which nothing is loaded. A child's libraries are not known.
fn require_other_libraries(own: &Setup, beside: &Tracer, second: &mut Tracer, reference: &Reference) -> Result<()> {
    let [only] = &reference.variables[..] else { return Ok(()) };
    let is_same_file = |module: &Module| beside.modules().iter().any(|own| own.path == module.path);
    if only.name == LIBRARY_PATH.as_bytes()
        && is_same_command(own, reference)
        && second.modules().iter().all(is_same_file)
    {
        let test = own.dry_run.clone().unwrap_or_default();
        ensure!(
            second.survey(&test, FIRST_RUN_LIMIT)?.spawned > 0,
            "--against: the program loads no other library from {}, so both sides would be the same build. If it loads \
             one later, begin with a seed that makes it do so",
            printable(&only.value)
        );
    }
    Ok(())
}

fn is_same_command(own: &Setup, reference: &Reference) -> bool {
    reference.counterpart == Counterpart::Old && path_of(&reference.program) == own.program && reference.args.is_empty()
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
        require_use_of_preloaded(own, beside.modules(), reference)?;
        let mut setup = setup(own, reference);
        let mut tracer = loop {
            match Tracer::start(&setup) {
                // `--cover` and `--skip` may name a library that only the program has.
                Err(StartError::NoSuchLibrary { name, .. }) => {
                    [&mut setup.cover, &mut setup.skip].into_iter().for_each(|names| names.retain(|one| *one != name));
                }
                started => break started.context(reference.counterpart.option())?,
            }
        };
        require_other_libraries(own, beside, &mut tracer, reference)?;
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
