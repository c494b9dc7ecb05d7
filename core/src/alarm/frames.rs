//! The frames of a stack that tell one bug from another.

use alloc::vec::Vec;

use super::{Failure, SIGABRT, SIGSEGV};
use crate::modules::Mapped;
use crate::outcome::{Frame, Stack};
use crate::partition::Key;
use crate::subject::DRIVER;

/// Without symbols, a linked-in `abort` or panic cannot be recognised, and its cause lies within this many frames.
const UNNAMED_ABORT_FRAMES: usize = 8;
const UNNAMED_PANIC_FRAMES: usize = 15;
/// An outermost frame that is on the stack this often is not the outermost: the stack was too deep to follow.
const RUNAWAY_REPEATS: usize = 4;
/// Linux puts stacks above this address.
const LOWEST_STACK_ADDRESS: u64 = 0x7000_0000_0000;

/// Code that reports a failure, or is handed a bad value, and is seldom the one at fault. A wild jump lands in `?`.
#[rustfmt::skip]
const RUNTIME_MODULES: &[&str] = &[
    "?", "libc.so", "libm.so", "libpthread.", "ld-linux", "ld-musl", "libstdc++", "libc++", "libgcc_s", "libasan",
    "libubsan", "libclang_rt", "libstd-", DRIVER,
];
#[rustfmt::skip]
const REPORTING_FUNCTIONS: &[&str] = &[
    "abort", "raise", "gsignal", "pthread_kill", "tgkill", "kill", "malloc_printerr", "rust_panic", "rust_begin_unwind",
    "_start",
];
#[rustfmt::skip]
const REPORTING_PREFIXES: &[&str] = &[
    "__assert", "__pthread_kill", "__GI_", "__libc_", "__fortify_fail", "__stack_chk_fail", "__chk_fail", "g_assertion_",
    "__asan", "__ubsan", "__msan", "__sanitizer", "__interceptor", "__cxa_", "__cxxabiv1::", "__gnu_cxx::__verbose",
    "std::terminate", "std::__throw", "std::__glibcxx_assert", "__rust", "std::sys", "std::rt::", "std::panic",
    "std::process::abort", "core::panic", "panic_abort::", "core::option::unwrap_failed", "core::option::expect_failed",
    "core::result::unwrap_failed", "core::slice::index::", "core::str::slice_error", "runtime.",
];

pub fn is_bystander(frame: &Frame) -> bool {
    RUNTIME_MODULES.iter().any(|prefix| frame.module.starts_with(prefix))
        || frame.function.as_deref().is_some_and(|name| {
            REPORTING_FUNCTIONS.contains(&name) || REPORTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        })
}

/// A Rust panic is caught as it writes its message, far below its cause. Any other stack stays whole.
pub fn from_panic(frames: &[Frame]) -> &[Frame] {
    let is_panic = |frame: &Frame| frame.function.as_deref().is_some_and(|name| name.starts_with("core::panicking::"));
    &frames[frames.iter().rposition(is_panic).unwrap_or(0)..]
}

/// Equal for the frames of one function. A name also joins the pieces that a compiler has split off.
pub(super) fn function_key(frame: &Frame, build: &Mapped) -> Key {
    let key = Key::EMPTY.then_bytes(frame.module.as_bytes());
    if let Some(name) = &frame.function {
        return key.then_bytes(name.as_bytes());
    }
    let functions = build.modules.iter().find(|module| module.name == frame.module).map(|module| &module.functions);
    let before =
        functions.and_then(|all| all[..all.partition_point(|one| u64::from(one.start) <= frame.offset)].last());
    key.then(before.map_or(frame.offset, |function| function.start.into()))
}

fn is_runaway(stack: &Stack, frame: &Frame) -> bool {
    stack.frames.iter().filter(|other| *other == frame).count() >= RUNAWAY_REPEATS
}

fn is_cut_off(stack: &Stack) -> bool {
    stack.frames.last().is_some_and(|outermost| is_runaway(stack, outermost))
}

pub(super) fn is_exhausted(failure: Failure, stack: &Stack) -> bool {
    let is_at_stack_end = stack.fault_address.is_some_and(|address| address >= LOWEST_STACK_ADDRESS);
    failure == Failure::Signal(SIGSEGV) && is_at_stack_end && is_cut_off(stack)
}

/// Given the program's own frames, innermost first: how many of them only fail on behalf of their callers.
pub type CountHelpers<'a> = &'a dyn Fn(&[&Frame]) -> usize;

/// The helpers and the frame that is to blame, innermost first.
pub(super) fn telling<'a>(failure: Failure, stack: &'a Stack, build: &Mapped, helpers: CountHelpers) -> Vec<&'a Frame> {
    let mut suspects: Vec<&Frame> = from_panic(&stack.frames).iter().filter(|frame| !is_bystander(frame)).collect();
    if is_exhausted(failure, stack) {
        // An exhausted stack faults at any point of the cycle, so one fixed point of it tells the bug.
        let cycle = suspects.into_iter().filter(|frame| is_runaway(stack, frame));
        return cycle.min_by_key(|frame| (&frame.module, frame.offset)).into_iter().collect();
    }
    let is_smashed = stack.frames.iter().any(|frame| frame.function.as_deref() == Some("__stack_chk_fail"));
    let is_unnamed = suspects.first().is_some_and(|frame| frame.function.is_none());
    let count = match stack.frames.first().filter(|_| failure == Failure::Signal(SIGABRT) && is_unnamed) {
        _ if is_smashed => 1,
        Some(top) if !is_bystander(top) => UNNAMED_ABORT_FRAMES,
        // A Rust panic is caught as it writes its message.
        Some(top) if top.function.as_deref().is_some_and(|name| name.ends_with("write")) => UNNAMED_PANIC_FRAMES,
        _ => helpers(&suspects) + 1,
    };
    if count > 1 && !is_cut_off(stack) {
        suspects = without_recursion(&suspects, build);
    }
    suspects.truncate(count);
    suspects
}

/// The stack as it would be had no function been entered twice.
fn without_recursion<'a>(frames: &[&'a Frame], build: &Mapped) -> Vec<&'a Frame> {
    let functions: Vec<Key> = frames.iter().map(|frame| function_key(frame, build)).collect();
    let (mut folded, mut next) = (Vec::new(), 0);
    while let Some(&frame) = frames.get(next) {
        folded.push(frame);
        next = functions.iter().rposition(|function| *function == functions[next]).unwrap_or(next) + 1;
    }
    folded
}

/// The calls that are under way in every sample, innermost first.
pub(super) fn never_left(samples: &[Stack], build: &Mapped) -> Option<Vec<Frame>> {
    let outermost = |stack: &'_ Stack, depth: usize| stack.frames.iter().rev().nth(depth).cloned();
    // A stack that could not be followed to its start has nothing in common with the others.
    let shares_start = |one: &Stack, other: &Stack| outermost(one, 0) == outermost(other, 0);
    let model = samples.iter().max_by_key(|one| samples.iter().filter(|other| shares_start(one, other)).count())?;
    let whole: Vec<&Stack> = samples.iter().filter(|sample| shares_start(sample, model)).collect();
    let agree = |depth: &usize| whole.iter().all(|sample| outermost(sample, *depth) == outermost(model, *depth));
    let same_calls = (0..model.frames.len()).take_while(agree).count();
    // One call through a pointer can lead to several functions, and then the loop is around that call.
    let function = |stack: &Stack| outermost(stack, same_calls).map(|frame| function_key(&frame, build));
    let is_one_function = whole.iter().all(|sample| function(sample) == function(model));
    let depth = model.frames.len().min(same_calls + usize::from(is_one_function));
    Some(model.frames[model.frames.len() - depth..].to_vec())
}
