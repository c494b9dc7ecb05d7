//! Checked runs: the program gets an allocator of ours, under which a misuse of the heap faults.

mod instruction;
mod judge;
mod protocol;

use std::{fs, os::unix::ffi::OsStringExt, time::Duration};

use spandrel_core::{
    heap_error::{Guard, Misuse},
    system_test::{SystemTest, Variable},
};

use crate::{
    Checked, Module, RunError, StartError,
    error::During,
    host::Host,
    runner::Runner,
    scratch::{self, Scratch},
    supervise::Order,
    tracer::SCOUT_LIMIT,
};
pub(crate) use judge::{HeapFindings, HeapView};
pub(crate) use protocol::{ARENA, Layout, TRACER_CALL};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocator.so"));
const LIBRARY_NAME: &str = "spandrel-allocator.so";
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
    runner: Runner,
    /// Blocks must keep `malloc`'s alignment, so an access within 15 bytes of their end may go unseen.
    needs_alignment: bool,
    /// Holds the library, where code may be mapped from.
    _folder: Scratch,
}

impl HeapChecker {
    pub(crate) fn start(host: &mut Host, scout: Option<&SystemTest>) -> Result<Self, StartError> {
        let folder = Scratch::create(&scratch::parent_folder(true)).during("create a scratch folder")?;
        let library = folder.root().join(LIBRARY_NAME);
        fs::write(&library, LIBRARY).during("store the heap checker")?;
        let mut preload = Variable { name: PRELOAD.into(), value: library.into_os_string().into_vec() };
        let mut variables = host.variables.clone();
        for users in variables.extract_if(.., |variable| variable.name == PRELOAD) {
            preload.value.extend([b":", &users.value[..]].concat());
        }
        variables.push(preload);
        let mut runner = Runner::start(host, variables, None)?;
        let mut needs_alignment = false;
        if let Some(test) = scout {
            let mut run = |is_flush| {
                runner.execute(
                    host,
                    Order {
                        heap: Some(Layout::searching(Guard::After, is_flush)),
                        ..Order::new(test, SCOUT_LIMIT, None)
                    },
                )
            };
            let (flush, aligned) = (run(true)?, run(false)?);
            needs_alignment = flush.heap.error.is_none() && flush.ending != aligned.ending;
        }
        Ok(Self { runner, needs_alignment, _folder: folder })
    }

    pub(crate) fn run(
        &mut self,
        host: &mut Host,
        test: &SystemTest,
        timeout: Duration,
        guard: Guard,
    ) -> Result<Checked, RunError> {
        let mut run =
            |layout| self.runner.execute(host, Order { heap: Some(layout), ..Order::new(test, timeout, None) });
        let mut findings = run(Layout::searching(guard, !self.needs_alignment))?;
        let [guarded, unguarded] = findings.heap.counts;
        // Blocks that lack `malloc`'s alignment may have caused it, so it must happen again where no other does.
        if let Some((suspected, block)) = findings.heap.error.take() {
            findings = run(Layout::confirming(
                guard,
                block,
                matches!(suspected.misuse, Misuse::ReadAfter | Misuse::WriteAfter),
            ))?;
            findings.heap.error.take_if(|(error, again)| (error.misuse, *again) != (suspected.misuse, block));
        }
        Ok(Checked {
            ending: findings.ending.expect("only a start-up stops at the entry point"),
            error: findings.heap.error.map(|(error, _)| error),
            stderr: host.streams.stderr().during("read the program's stderr")?,
            guarded,
            unguarded,
        })
    }
}
