//! Runs tests with our allocator preloaded, and confirms what it finds.

use std::{fs, os::unix::ffi::OsStringExt, time::Duration};

use spandrel_core::{
    heap_error::{Guard, Misuse},
    system_test::{SystemTest, Variable},
};

use crate::{
    error::{During, RunError, StartError},
    executor::Executor,
    files::scratch::{self, Scratch},
    heap::{LIBRARY_NAME, Layout},
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    report::Checked,
    setup::Module,
    target::Target,
};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocator.so"));
const PRELOAD: &[u8] = b"LD_PRELOAD";

/// Why the program's allocator cannot be replaced, if it cannot.
pub(crate) fn obstacle(modules: &[Module]) -> Option<&'static str> {
    let is_c_library = |module: &Module| ["libc.so", "libc-", "ld-"].iter().any(|name| module.name.starts_with(name));
    if modules[0].image.interpreter().is_none() {
        return Some("it is linked statically");
    }
    let has_own = modules.iter().any(|module| !is_c_library(module) && module.image.symbol("malloc").is_some());
    has_own.then_some("it has an allocator or a sanitizer of its own")
}

pub(crate) struct HeapChecker {
    executor: Executor,
    /// Blocks must keep `malloc`'s alignment, so an access within 15 bytes of their end may go unseen.
    needs_alignment: bool,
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
        let mut needs_alignment = false;
        if let Some(test) = dry_run {
            let mut run = |is_flush| {
                executor.execute(
                    target,
                    RunSpec::new(test, DRY_RUN_LIMIT, Purpose::CheckHeap(Layout::searching(Guard::After, is_flush))),
                )
            };
            let (flush, aligned) = (run(true)?, run(false)?);
            needs_alignment = flush.heap.error.is_none() && flush.ending != aligned.ending;
        }
        Ok(Self { executor, needs_alignment, _folder: folder })
    }

    pub(crate) fn run(
        &mut self,
        target: &mut Target,
        test: &SystemTest,
        timeout: Duration,
        guard: Guard,
    ) -> Result<Checked, RunError> {
        let mut run = |layout| self.executor.execute(target, RunSpec::new(test, timeout, Purpose::CheckHeap(layout)));
        let mut trace = run(Layout::searching(guard, !self.needs_alignment))?;
        let [guarded, unguarded] = trace.heap.counts;
        // Blocks that lack `malloc`'s alignment may have caused it, so it must happen again where no other does.
        if let Some((suspected, block)) = trace.heap.error.take() {
            trace = run(Layout::confirming(
                guard,
                block,
                matches!(suspected.misuse, Misuse::ReadAfter | Misuse::WriteAfter),
            ))?;
            trace.heap.error.take_if(|(error, again)| (error.misuse, *again) != (suspected.misuse, block));
        }
        Ok(Checked {
            ending: trace.ending.expect("only a start-up stops at the entry point"),
            error: trace.heap.error.map(|(error, _)| error),
            stderr: target.files.streams.stderr().during("read the program's stderr")?,
            guarded,
            unguarded,
        })
    }
}
