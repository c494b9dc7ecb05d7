//! Which endings are failures, and when two failures are the same bug.

use alloc::{format, string::String, vec::Vec};
use core::fmt;
use rkyv::{Archive, Deserialize, Serialize};

use crate::events::Mapped;
use crate::outcome::{Ending, Frame, Stack};
use crate::partition::Key;

/// How many frames tell one bug from another.
const TELLING_FRAMES: usize = 3;
/// A frame that is on the stack this often is runaway recursion.
const RUNAWAY_REPEATS: usize = 6;
/// Code that reports a failure, or is handed a bad value, and is seldom the one at fault.
const RUNTIME_MODULES: [&str; 8] =
    ["libc.so", "libm.so", "ld-linux", "libstdc++", "libgcc_s", "libasan", "libubsan", "libstd-"];
const REPORTING_FUNCTIONS: [&str; 9] = [
    "abort",
    "raise",
    "gsignal",
    "pthread_kill",
    "malloc_printerr",
    "rust_panic",
    "rust_begin_unwind",
    "tgkill",
    "kill",
];
const REPORTING_PREFIXES: [&str; 15] = [
    "__assert",
    "__pthread_kill",
    "__GI_",
    "__libc_message",
    "__fortify_fail",
    "__stack_chk_fail",
    "__chk_fail",
    "__asan",
    "__sanitizer",
    "__rust",
    "std::sys",
    "std::panic",
    "std::process::abort",
    "core::panic",
    "runtime.",
];

/// Names a bug. It is a hash of the failure, so every shard gives the same one.
#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[rkyv(derive(PartialEq, Eq, PartialOrd, Ord))]
pub struct AlarmId(pub u32);

impl fmt::Display for AlarmId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:08x}", self.0)
    }
}

#[derive(Archive, Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Signal(u8),
    Hang,
}

/// A failure as one run showed it. Its `id` is stored, so that better grouping never changes an old journal.
#[derive(Archive, Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub id: AlarmId,
    pub failure: Failure,
    pub stack: Stack,
}

impl Failure {
    /// A program that dies of SIGPIPE or SIGTERM, or of a limit of ours, has not failed.
    pub fn of(ending: Ending) -> Option<Failure> {
        match ending {
            Ending::Signalled { signal: signal @ (4..=8 | 11) } => Some(Failure::Signal(signal)),
            Ending::TimedOut => Some(Failure::Hang),
            _ => None,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Failure::Signal(_) => "signal",
            Failure::Hang => "hang",
        }
    }
}

impl Symptom {
    pub fn of(ending: Ending, stack: Option<&Stack>, build: &Mapped) -> Option<Symptom> {
        let failure = Failure::of(ending)?;
        let stack = stack.cloned().unwrap_or_default();
        let telling = telling_frames(&stack);
        let key = match failure {
            Failure::Signal(signal) => {
                telling.iter().fold(Key::EMPTY.then(signal.into()), |key, frame| with_place(key, frame, frame.offset))
            }
            // The clock stops a loop at any of its instructions.
            Failure::Hang => telling
                .iter()
                .take(1)
                .fold(Key::EMPTY, |key, frame| with_place(key, frame, function_start(frame, build))),
        };
        Some(Symptom { id: AlarmId((key.0 >> 32) as u32), failure, stack })
    }

    /// The hang that two samples of one run show: its loop is in the innermost function that is on both stacks.
    pub fn hang_between(one: &Stack, other: &Stack, build: &Mapped) -> Option<Symptom> {
        let outermost_first = one.frames.iter().rev().zip(other.frames.iter().rev());
        let same_calls = outermost_first.take_while(|(one, other)| one == other).count();
        let frames = one.frames[one.frames.len().saturating_sub(same_calls + 1)..].to_vec();
        Symptom::of(Ending::TimedOut, Some(&Stack { frames, fault_address: None }), build)
    }

    /// Such as "SIGABRT in parse_header".
    pub fn summary(&self) -> String {
        let what = match self.failure {
            Failure::Signal(signal) => signal_name(signal),
            Failure::Hang => "hang".into(),
        };
        match telling_frames(&self.stack).first() {
            Some(Frame { function: Some(name), .. }) => format!("{what} in {name}"),
            Some(frame) => format!("{what} in {}+{:#x}", frame.module, frame.offset),
            None => what,
        }
    }
}

pub fn signal_name(signal: u8) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
                         TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    match NAMES.split(' ').nth(usize::from(signal).wrapping_sub(1)) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {signal}"),
    }
}

fn with_place(key: Key, frame: &Frame, offset: u64) -> Key {
    key.then_bytes(frame.module.as_bytes()).then(offset)
}

fn function_start(frame: &Frame, build: &Mapped) -> u64 {
    let functions = build.modules.iter().find(|module| module.name == frame.module).map(|module| &module.functions);
    let before =
        functions.and_then(|all| all[..all.partition_point(|one| u64::from(one.start) <= frame.offset)].last());
    before.map_or(0, |function| function.start.into())
}

fn is_bystander(frame: &Frame) -> bool {
    // A wild jump lands in no module, at an address that the input chose.
    frame.module.is_empty()
        || RUNTIME_MODULES.iter().any(|prefix| frame.module.starts_with(prefix))
        || frame.function.as_deref().is_some_and(|name| {
            REPORTING_FUNCTIONS.contains(&name) || REPORTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        })
}

fn telling_frames(stack: &Stack) -> Vec<&Frame> {
    let suspects: Vec<&Frame> = stack.frames.iter().filter(|frame| !is_bystander(frame)).collect();
    let repeats = |frame: &Frame| suspects.iter().filter(|other| **other == frame).count();
    let mut telling = suspects.clone();
    // An exhausted stack faults at any point of the cycle, so only the cycle tells the bug.
    let never_reaches_start = stack.frames.last().is_some_and(|outermost| repeats(outermost) >= RUNAWAY_REPEATS);
    if never_reaches_start {
        telling.retain(|frame| repeats(frame) >= RUNAWAY_REPEATS);
        telling.sort_by_key(|frame| (&frame.module, frame.offset));
    }
    let mut distinct: Vec<&Frame> = Vec::new();
    for frame in telling {
        if distinct.len() < TELLING_FRAMES && !distinct.contains(&frame) {
            distinct.push(frame);
        }
    }
    distinct
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stack(frames: &[(&str, u64)]) -> Stack {
        let frames = frames.iter().map(|&(module, offset)| Frame { module: module.into(), offset, function: None });
        Stack { frames: frames.collect(), fault_address: None }
    }

    fn crash(frames: &[(&str, u64)]) -> Symptom {
        Symptom::of(Ending::Signalled { signal: 11 }, Some(&stack(frames)), &Mapped::default()).unwrap()
    }

    #[test]
    fn the_c_library_does_not_tell_bugs_apart() {
        let direct = crash(&[("libc.so.6", 1), ("app", 0x10), ("app", 0x20)]);
        assert_eq!(direct.id, crash(&[("libc.so.6", 7), ("libc.so.6", 9), ("app", 0x10), ("app", 0x20)]).id);
        assert_ne!(direct.id, crash(&[("libc.so.6", 1), ("app", 0x18), ("app", 0x20)]).id);
        assert_eq!(direct.summary(), "SIGSEGV in app+0x10");
    }

    #[test]
    fn an_exhausted_stack_is_one_bug_wherever_the_cycle_faults() {
        let cycle = [("app", 0x10), ("app", 0x20)].repeat(30);
        let from_a_leaf = [&[("app", 0x99)], &cycle[1..]].concat();
        assert_eq!(crash(&cycle).id, crash(&from_a_leaf).id);
    }

    #[test]
    fn a_hang_is_named_after_the_function_that_both_samples_are_in() {
        let (one, other) = (stack(&[("app", 1), ("app", 0x50), ("app", 0x90)]), stack(&[("app", 0x58), ("app", 0x90)]));
        assert_eq!(Symptom::hang_between(&one, &other, &Mapped::default()).unwrap().summary(), "hang in app+0x50");
    }

    #[test]
    fn a_broken_pipe_is_no_failure() {
        assert_eq!(Failure::of(Ending::Signalled { signal: 13 }), None);
    }
}
