//! Runs tests with our allocator preloaded, and confirms what it finds.

use std::{cmp::Reverse, fs, os::unix::ffi::OsStringExt, time::Duration};

use spandrel_core::{
    heap_error::{Allocation, Guard, HeapError, Misuse},
    outcome::Ending,
    system_test::{SystemTest, Variable},
};

use crate::{
    error::{During, RunError, StartError},
    executor::Executor,
    files::scratch::{self, Scratch},
    hash::HashMap,
    heap::{Caught, HeapCheck, LIBRARY_NAME, Layout, Lost, Sought},
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    report::{Checked, Screened},
    setup::Module,
    target::Target,
};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocator.so"));
const PRELOAD: &[u8] = b"LD_PRELOAD";
/// Each costs two more runs.
const MAX_PASSED_PADDINGS: usize = 4;
const MAX_TRACED_LEAKS: usize = 64;

/// Why the program's allocator cannot be replaced, if it cannot.
pub(crate) fn obstacle(modules: &[Module]) -> Option<&'static str> {
    let is_c_library = |module: &Module| ["libc.so", "libc-", "ld-"].iter().any(|name| module.name.starts_with(name));
    if modules[0].image.is_static() {
        return Some("it is linked statically");
    }
    let has_own = modules.iter().any(|module| !is_c_library(module) && module.image.symbol("malloc").is_some());
    has_own.then_some("it has an allocator or a sanitizer of its own")
}

pub(crate) struct HeapChecker {
    executor: Executor,
    /// Blocks must keep `malloc`'s alignment, so a read within 15 bytes of their end may go unseen.
    needs_alignment: bool,
    with_canaries: Purpose<'static>,
    /// Holds the library, where code may be mapped from.
    _folder: Scratch,
}

impl HeapChecker {
    pub(crate) fn start(target: &mut Target, dry_run: Option<&SystemTest>) -> Result<Self, StartError> {
        let folder = Scratch::create(&scratch::parent_folder(true)).during("create a scratch folder")?;
        let library = folder.root().join(LIBRARY_NAME);
        fs::write(&library, LIBRARY).during("store the heap checker")?;
        target.rules.confine_reads([&library])?;
        let mut preload = Variable { name: PRELOAD.into(), value: library.into_os_string().into_vec() };
        let mut variables = target.variables.clone();
        for users in variables.extract_if(.., |variable| variable.name == PRELOAD) {
            preload.value.extend([b":", &users.value[..]].concat());
        }
        variables.push(preload);
        let mut executor = Executor::start(target, variables, None)?;
        let (mut needs_alignment, mut has_misaligned) = (false, false);
        if let Some(test) = dry_run {
            let mut run = |is_flush| {
                let sought = Sought::First { passes: &|_| true, blocks: &[] };
                let check = HeapCheck { layout: Layout::searching(Guard::After, is_flush), sought };
                executor.execute(target, RunSpec::new(test, DRY_RUN_LIMIT, Purpose::CheckHeap(check)))
            };
            let (flush, aligned) = (run(true)?, run(false)?);
            needs_alignment =
                flush.heap.caught.is_none() && aligned.heap.caught.is_none() && flush.ending != aligned.ending;
            has_misaligned = flush.heap.has_misaligned;
        }
        // A quick run cannot repair an instruction that needs the alignment.
        let layout = Layout::with_canaries(!needs_alignment && !has_misaligned);
        let with_canaries = Purpose::CheckHeap(HeapCheck { layout, sought: Sought::Damage });
        Ok(Self { executor, needs_alignment, with_canaries, _folder: folder })
    }

    /// Catches the first error that `passes` does not let by.
    pub(crate) fn run(
        &mut self,
        target: &mut Target,
        test: &SystemTest,
        timeout: Duration,
        guard: Guard,
        passes: &dyn Fn(&HeapError) -> bool,
    ) -> Result<Checked, RunError> {
        let mut run = |layout, sought: Sought<'_>| {
            self.executor.execute(target, RunSpec::new(test, timeout, Purpose::CheckHeap(HeapCheck { layout, sought })))
        };
        let mut blocks = Vec::new();
        let (trace, error, [guarded, unguarded]) = loop {
            let mut trace =
                run(Layout::searching(guard, !self.needs_alignment), Sought::First { passes, blocks: &blocks })?;
            let counts = trace.heap.counts;
            let Some(Caught { error: HeapError { misuse, .. }, block, is_in_padding }) = trace.heap.caught.take()
            else {
                break (trace, None, counts);
            };
            // Blocks that lack `malloc`'s alignment may have caused it, so it must happen again where no other does.
            let (sought, is_after) =
                (Sought::Only { misuse, block }, matches!(misuse, Misuse::ReadAfter | Misuse::WriteAfter));
            let layout =
                if is_in_padding { Layout::without_padding(block) } else { Layout::confirming(guard, block, is_after) };
            trace = run(layout, sought)?;
            if is_in_padding && trace.heap.caught.is_none() {
                // The program relies on the alignment, so the write itself cannot be caught.
                trace = run(Layout::confirming(guard, block, false), sought)?;
            }
            let error = trace.heap.caught.take().map(placed);
            if !is_in_padding || !error.as_ref().is_some_and(passes) {
                break (trace, error, counts);
            }
            blocks.push(block);
            if blocks.len() > MAX_PASSED_PADDINGS {
                break (trace, None, counts);
            }
        };
        let stderr = target.files.streams.stderr().during("read the program's stderr")?;
        Ok(Checked { ending: trace.end(), stack: trace.stack, error, stderr, guarded, unguarded })
    }

    pub(crate) fn screen(
        &mut self,
        target: &mut Target,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
        timeout: Duration,
    ) -> Result<(), RunError> {
        self.executor.screen(target, RunSpec::new(&tests[0], timeout, self.with_canaries), tests, verdicts)
    }

    pub(crate) fn run_with_canaries(
        &mut self,
        target: &mut Target,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Guard>), RunError> {
        let trace = self.executor.execute(target, RunSpec::new(test, timeout, self.with_canaries))?;
        Ok((trace.end(), trace.heap.damaged))
    }

    /// A first run tells which blocks are lost, and a second where they were allocated.
    pub(crate) fn find_leaks(
        &mut self,
        target: &mut Target,
        test: &SystemTest,
        timeout: Duration,
    ) -> Result<(Ending, Option<Vec<Allocation>>), RunError> {
        let mut run = |serials: &[u64]| {
            let check = HeapCheck { layout: Layout::for_leaks(!serials.is_empty()), sought: Sought::Leaks(serials) };
            self.executor.execute(target, RunSpec::new(test, timeout, Purpose::CheckHeap(check)))
        };
        let mut trace = run(&[])?;
        if !trace.heap.lost.is_empty() {
            trace = run(&worth_tracing(&trace.heap.lost))?;
        }
        let ending = trace.end();
        let traced = trace.heap.lost.into_iter().filter(|lost| !lost.allocated.is_empty());
        let leak = |Lost { size, allocated, .. }| Allocation { size, offset: 0, allocated, freed: Vec::new() };
        Ok((ending, (!trace.heap.has_given_up).then(|| traced.map(leak).collect())))
    }
}

/// A write that was noticed only afterwards goes by the block's allocation.
fn placed(Caught { mut error, is_in_padding, .. }: Caught) -> HeapError {
    if let Some(block) = error.allocation.as_ref().filter(|_| is_in_padding) {
        error.frames.clone_from(&block.allocated);
    }
    error
}

/// Sorted serial numbers. Every place gets one before any gets two, and later blocks depend more on the input.
fn worth_tracing(lost: &[Lost]) -> Vec<u64> {
    let mut counts = HashMap::<u64, u32>::default();
    let rank = |block: &Lost| {
        let count = counts.entry(block.place).or_default();
        *count += 1;
        (*count, Reverse(block.serial))
    };
    let mut ranked: Vec<_> = lost.iter().rev().map(rank).collect();
    ranked.sort_unstable();
    let mut serials: Vec<_> = ranked.into_iter().take(MAX_TRACED_LEAKS).map(|(_, serial)| serial.0).collect();
    serials.sort_unstable();
    serials
}
