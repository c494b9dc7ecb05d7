//! What the program is made of, as the journal records it.

use std::os::fd::AsRawFd;

use anyhow::{Result, bail};
use serde::{Serialize, de::DeserializeOwned};
use spandrel_context::ModuleId;
use spandrel_core::alarm::{Counterpart, Reference};
use spandrel_core::events::{Environment, FunctionInfo, Mapped, ModuleInfo, Tokens};
use spandrel_ptrace_tracer::{Module, Setup, Tracer};
use spandrel_workers::{Channel, WorkerProcess, clear_leftovers, stop_is_pending};

use super::reference::ReferenceTracer;
use super::{ChangedCode, bytes_of};

const INSPECTED: u16 = 0;
const CANNOT_START: u16 = 1;

/// Starts the program once to see what it is made of.
pub(crate) fn inspect(setup: &Setup, environment: &Environment) -> Result<(Mapped, Tokens)> {
    in_child(|| {
        let tracer = Tracer::start(setup)?;
        let (mut build, mut tokens) = describe(&tracer, environment)?;
        if let Some(reference) = &environment.reference {
            add_reference(
                &mut build,
                &mut tokens,
                &tracer,
                &ReferenceTracer::start(setup, &tracer, reference)?,
                reference,
            );
        }
        Ok((build, tokens))
    })
}

/// Does work that starts the program in a child, so that the coordinator never traces.
pub(super) fn in_child<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (mut ours, mut theirs) = Channel::pair()?;
    let mut child = WorkerProcess::fork(&[theirs.as_raw_fd()], move || {
        match work() {
            Ok(description) => theirs.send(INSPECTED, &spandrel_workers::encode(&description)),
            Err(error) => theirs.send(CANNOT_START, spandrel_workers::describe(&error).as_bytes()),
        }
        let _ = theirs.flush_blocking();
    })?;
    let answer = ours.receive_unless_stopped()?;
    let ending = child.end();
    clear_leftovers([]);
    match answer {
        Some(message) if message.kind == CANNOT_START => bail!("{}", String::from_utf8_lossy(&message.payload)),
        Some(message) => Ok(spandrel_workers::decode(&message.payload)?),
        None if stop_is_pending() => bail!("stopped by a signal while the program was starting; nothing has changed"),
        None => bail!("the process that starts the program ended early ({ending}); see `spandrel doctor`"),
    }
}

fn describe(tracer: &Tracer, environment: &Environment) -> Result<(Mapped, Tokens)> {
    let focus = crate::focus::resolve(environment, tracer.modules())?;
    let modules = tracer.modules().iter().map(describe_module).collect();
    let tokens = tracer.tokens();
    Ok((
        Mapped { modules, shortfalls: tracer.shortfalls().clone(), checks_heap: tracer.checks_heap(), focus },
        Tokens { tokens },
    ))
}

/// Of its functions, only those are worth carving that an old program does not share with the new one. If little has
/// changed, that is the focus, unless the user has one.
fn add_reference(
    build: &mut Mapped,
    tokens: &mut Tokens,
    own: &Tracer,
    second: &ReferenceTracer,
    reference: &Reference,
) {
    let is_old = reference.counterpart == Counterpart::Old;
    let changed = is_old.then(|| ChangedCode::between(own.modules(), &second.modules));
    if let Some(changed) = changed.as_ref().filter(|changed| changed.is_slight && build.focus.functions.is_empty()) {
        build.focus = crate::focus::around(&changed.blocks, own.modules());
    }
    for module in &second.modules {
        let (id, mut module) = (ModuleId(build.modules.len() as u32), describe_module(module));
        for function in &mut module.functions {
            function.callable &=
                changed.as_ref().is_some_and(|changed| changed.touches(id, function.start, function.end));
        }
        build.modules.push(module);
    }
    tokens.tokens.extend(is_old.then(|| second.modules[0].image.tokens()).into_iter().flatten());
    for (reason, count) in second.tracer.shortfalls().iter().filter(|(reason, _)| *reason != Tracer::CROWDED_JUMPS) {
        let is_news = !reason.contains("heap") && own.shortfalls().iter().all(|(own, _)| own != reason);
        build.shortfalls.add(&format!("{}: {reason}", reference.counterpart.option()), if is_news { count } else { 0 });
    }
}

fn describe_module(module: &Module) -> ModuleInfo {
    let (mut functions, mut names) = (Vec::new(), Vec::new());
    if let Some(code) = &module.code {
        let blocks_before = |offset| code.blocks.partition_point(|block| *block < offset) as u32;
        let branches_before = |offset| code.branches.partition_point(|branch| branch.at < offset) as u32;
        for function in &code.functions {
            let (start, end) = (function.start, function.end);
            let blocks = blocks_before(end) - blocks_before(start);
            let branches = branches_before(end) - branches_before(start);
            functions.push(FunctionInfo { start, end, blocks, branches, callable: !function.is_fragment });
            names.extend(module.image.function_name(start.into()).map(|name| (start, name)));
        }
    }
    ModuleInfo { name: module.name.clone(), path: bytes_of(&module.path), hash: module.hash, functions, names }
}
