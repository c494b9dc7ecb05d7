//! Which endings are failures, and when two failures are the same bug.

mod difference;
mod frames;
mod known;
#[cfg(test)]
mod tests;

use alloc::{format, string::String, vec::Vec};
use core::fmt;
use serde::{Deserialize, Serialize};

pub use difference::{Aspect, Counterpart, Difference, Reference};
pub use frames::{CountHelpers, from_panic, is_bystander};
pub(crate) use known::Rule;
pub use known::{BadKnownLine, Known, bare_name};

use crate::heap_error::{Guard, HeapError, Misuse};
use crate::modules::Mapped;
use crate::origin::Origin;
use crate::outcome::{Ending, Frame, Limit, Stack};
use crate::partition::Key;
use crate::system_test::SystemTest;

const SIGABRT: u8 = 6;
const SIGBUS: u8 = 7;
const SIGSEGV: u8 = 11;
/// How the C library words an abort for damage that was done earlier.
const DAMAGE_MESSAGES: [&str; 7] =
    ["(): ", "corrupt", "double free", "malloc.c", "malloc assertion", "stack smashing", "buffer overflow detected"];

/// Names a bug. It is a hash of the failure, so every shard gives the same one.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AlarmId(pub u32);

impl AlarmId {
    fn of(key: Key) -> Self {
        Self((key.0 >> 32) as u32)
    }
}

impl fmt::Display for AlarmId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:08x}", self.0)
    }
}

/// What can see an error that raises no signal.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checker {
    Heap(Guard),
    /// The user's sanitizer build.
    Oracle,
    /// It looks for blocks that nothing points to at exit.
    Leaks,
}

impl Checker {
    pub const HEAP: [Checker; 2] = [Checker::Heap(Guard::After), Checker::Heap(Guard::Before)];
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Signal(u8),
    /// This checker caught it.
    Memory(Checker),
    Hang,
    /// The program is a sanitizer build, and has reported it.
    Sanitizer,
    /// A `FailOn` rule applies.
    Complaint,
    /// Its answer is not that of the `Reference`.
    Difference(Difference),
}

/// A way for a run to end that the user counts as a failure.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FailOn {
    /// A regular expression.
    Stderr(String),
    Status(u8),
    MemoryCap,
}

impl Failure {
    /// A program that dies of SIGPIPE or SIGTERM, or of a limit of ours, has not failed. One that fills its output
    /// may never end, which only a longer run can tell.
    pub fn of(ending: Ending) -> Option<Failure> {
        match ending {
            Ending::Signalled { signal: signal @ (4..=8 | 11) } => Some(Failure::Signal(signal)),
            Ending::TimedOut | Ending::Capped(Limit::Output) => Some(Failure::Hang),
            _ => None,
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Failure::Signal(_) => "signal",
            Failure::Memory(Checker::Leaks) => "leak",
            Failure::Memory(_) | Failure::Sanitizer => "memory",
            Failure::Complaint => "complaint",
            Failure::Hang => "hang",
            Failure::Difference(_) => "difference",
        }
    }

    pub fn difference(self) -> Option<Difference> {
        if let Failure::Difference(difference) = self { Some(difference) } else { None }
    }

    fn key(self) -> Key {
        let signal = if let Failure::Signal(signal) = self { signal } else { 0 };
        Key::EMPTY.then_bytes(self.kind().as_bytes()).then(signal.into())
    }
}

/// As it is typed.
impl fmt::Display for FailOn {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            FailOn::Stderr(pattern) => write!(formatter, "stderr={pattern}"),
            FailOn::Status(code) => write!(formatter, "status={code}"),
            FailOn::MemoryCap => formatter.write_str("memory-cap"),
        }
    }
}

/// A failure as one run showed it. Its ids are stored, so that better grouping never changes an old journal.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub id: AlarmId,
    /// Another id that the bug goes by: that of its address, if `id` is that of its source.
    pub site: AlarmId,
    pub failure: Failure,
    /// Such as "SIGABRT" or "heap overflow (write)".
    pub name: String,
    /// The frame that it is named after.
    pub culprit: Option<Frame>,
    pub stack: Stack,
}

impl Symptom {
    pub fn of(ending: Ending, stack: Option<&Stack>, build: &Mapped) -> Option<Symptom> {
        let stack = stack.cloned().unwrap_or_default();
        Some(match Failure::of(ending)? {
            failure @ Failure::Signal(signal) => Symptom::at(failure, signal_name(signal), stack, build),
            _ => Symptom::hang(stack, build),
        })
    }

    pub fn of_heap_error(error: &HeapError, guard: Guard, build: &Mapped) -> Symptom {
        let stack = Stack { frames: error.frames.clone(), fault_address: None };
        Symptom::at(Failure::Memory(Checker::Heap(guard)), misuse_name(error.misuse).into(), stack, build)
    }

    /// The hang that these samples of one run show. Its loop is in the innermost call that none of them has left.
    pub fn of_samples(samples: &[Stack], build: &Mapped) -> Option<Symptom> {
        Some(Symptom::hang(Stack { frames: frames::never_left(samples, build)?, fault_address: None }, build))
    }

    /// It goes by its innermost frame, until it is `grouped`.
    pub fn at(failure: Failure, name: String, stack: Stack, build: &Mapped) -> Symptom {
        let unnamed = Symptom { id: AlarmId(0), site: AlarmId(0), failure, name, culprit: None, stack };
        unnamed.grouped(build, &|_| 0)
    }

    /// The frames that tell it from other bugs: the place where it happens, whoever has called that. Only a helper,
    /// such as `die`, passes the blame to its caller.
    pub fn telling(&self, build: &Mapped, helpers: CountHelpers) -> Vec<&Frame> {
        match self.failure {
            Failure::Hang => self.culprit.iter().collect(),
            failure => frames::telling(failure, &self.stack, build, helpers),
        }
    }

    /// With the id that its `telling` frames give.
    pub fn grouped(self, build: &Mapped, helpers: CountHelpers) -> Symptom {
        if self.failure == Failure::Hang {
            return self;
        }
        let telling = self.telling(build, helpers);
        let place = |key: Key, frame: &&Frame| key.then_bytes(frame.module.as_bytes()).then(frame.offset);
        let (id, culprit) = (AlarmId::of(telling.iter().fold(self.key(), place)), telling.first().copied().cloned());
        Symptom { id, site: id, culprit, ..self }
    }

    /// With an id that all failures with this `source` share, such as the copies that the compiler has made of a statement.
    pub fn at_source(self, source: &str) -> Symptom {
        Symptom { id: AlarmId::of(self.key().then_bytes(source.as_bytes())), ..self }
    }

    fn key(&self) -> Key {
        let key = self.failure.key();
        if self.failure == Failure::Complaint { key.then_bytes(self.name.as_bytes()) } else { key }
    }

    /// The clock stops a loop at any of its instructions, so only the function counts.
    fn hang(stack: Stack, build: &Mapped) -> Symptom {
        let culprit = stack.frames.iter().find(|frame| !is_bystander(frame)).cloned();
        let function = culprit.as_ref().map_or(Key::EMPTY, |frame| frames::function_key(frame, build));
        let id = AlarmId::of(Failure::Hang.key().then(function.0));
        Symptom { id, site: id, failure: Failure::Hang, name: "hang".into(), culprit, stack }
    }

    pub fn is_same_bug(&self, other: &Symptom) -> bool {
        self.id == other.id || self.id == other.site || self.site == other.id
    }

    /// Whether this crash, which left `stderr`, can be the consequence of `error` in a checked run of the same test.
    pub fn follows_from(&self, error: &Symptom, stderr: &[u8]) -> bool {
        let is_same_place = self.is_in_same_function(error);
        let last_line = stderr.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        let last_line = String::from_utf8_lossy(last_line);
        // A stray read harms nothing, and a program may make one in every run.
        let does_harm = [Misuse::ReadAfter, Misuse::ReadBefore].iter().all(|read| misuse_name(*read) != error.name);
        match self.failure {
            Failure::Signal(SIGABRT) => does_harm && DAMAGE_MESSAGES.iter().any(|words| last_line.contains(words)),
            Failure::Signal(SIGSEGV | SIGBUS) => does_harm || is_same_place,
            _ => is_same_place,
        }
    }

    pub fn is_in_same_function(&self, other: &Symptom) -> bool {
        let function = |symptom: &Symptom| symptom.culprit.as_ref().and_then(|frame| frame.function.clone());
        self.culprit == other.culprit || function(self).is_some_and(|_| function(self) == function(other))
    }

    pub fn exhausts_stack(&self) -> bool {
        frames::is_exhausted(self.failure, &self.stack)
    }

    /// Such as "SIGABRT in parse_header".
    pub fn summary(&self) -> String {
        match &self.culprit {
            Some(Frame { function: Some(function), .. }) => format!("{} in {function}", self.name),
            Some(frame) => format!("{} in {}+{:#x}", self.name, frame.module, frame.offset),
            None => self.name.clone(),
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Alarm {
    pub symptom: Symptom,
    /// The names of each frame from the culprit outwards, inlined functions first. A module stands in for a name.
    pub functions: Vec<Vec<String>>,
    /// How many of those names tell this bug from others. 0 if an earlier version, with other ids, has raised it.
    pub telling_names: u8,
    /// The start of the hash of the file that the culprit lies in.
    pub build: u32,
    /// Shortened.
    pub test: SystemTest,
    /// Of the test before it was shortened.
    pub origin: Origin,
    pub flaky: bool,
}

impl Alarm {
    /// It is a difference in what is accepted. Those are listed last.
    pub fn is_refusal(&self) -> bool {
        self.symptom.failure.difference().is_some_and(Difference::is_refusal)
    }

    pub fn build_of([a, b, c, d, ..]: [u8; 32]) -> u32 {
        u32::from_be_bytes([a, b, c, d])
    }
}

fn misuse_name(misuse: Misuse) -> &'static str {
    match misuse {
        Misuse::ReadAfter => "heap overflow (read)",
        Misuse::WriteAfter => "heap overflow (write)",
        Misuse::ReadBefore => "heap underflow (read)",
        Misuse::WriteBefore => "heap underflow (write)",
        Misuse::ReadFreed => "use after free (read)",
        Misuse::WriteFreed => "use after free (write)",
        Misuse::DoubleFree => "double free",
        Misuse::InvalidFree => "invalid free",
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
