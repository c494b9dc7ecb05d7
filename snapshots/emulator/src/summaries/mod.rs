//! Stand-ins for the C library's string, memory and number functions.
//!
//! The real ones are vector code that reads past its buffers, so their conditions are large and mention bytes that do
//! not matter. A summary also knows what the call was for, and can name the whole word that a comparison wanted.

mod call;
mod compare;
mod copy;
mod heap;
mod locale;
mod number;
mod options;
mod search;
#[cfg(test)]
mod tests;

use spandrel_context::FaultKind;
use spandrel_expr::{ExprId, VarId};

use crate::Machine;
use call::{Call, Refusal};
use compare::Comparing;
use heap::{Allocating, Pending};
use number::NumberVars;
pub use number::{PLAIN_NUMBER, Spelling};
use search::Sought;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// A result is right for every value of the variables. Where a summary cannot be, the real code runs.
    Exact,
    /// A result is right for the current values, and cheap to solve for. Other outcomes are offered as notes.
    Guided,
}

/// What the driver does after a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The routine is done, or its real code runs next.
    RunOn,
    /// `at` lies within the instruction that made the call.
    Fault {
        kind: FaultKind,
        at: u64,
    },
    Exited {
        code: u8,
    },
}

/// Another way that a call could have gone. Only `Precision::Guided` makes notes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// The call has another result if this holds.
    Choice(ExprId),
    /// The call may leave a buffer if this holds.
    Risk(ExprId),
    /// The call compared `word` with the text `had`, whose first byte is the variable `first`.
    Word { first: Option<VarId>, had: Vec<u8>, word: Vec<u8> },
    /// The call compared `compared` bytes from the variable `first` with the start of `text`, a run of printable bytes.
    Stored { first: VarId, compared: usize, text: Vec<u8> },
    /// The result is the new variable `value`, which stands for the number that `had` spells.
    Number { first: VarId, had: Vec<u8>, spelling: Spelling, value: VarId },
    /// The call measured a text whose first byte is the variable `first`.
    Length { first: VarId, length: usize },
    /// Every option that a call of `getopt` knows, followed by `=` if it takes a value.
    Options(Vec<Vec<u8>>),
}

impl Note {
    /// The variable at the start of the text that the call looked at.
    pub fn first_variable(&self) -> Option<VarId> {
        match *self {
            Self::Word { first, .. } => first,
            Self::Number { first, .. } | Self::Length { first, .. } | Self::Stored { first, .. } => Some(first),
            Self::Choice(_) | Self::Risk(_) | Self::Options(_) => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Routine {
    Length {
        bounded: bool,
    },
    Compare(Comparing),
    Find(Sought),
    FindText {
        counted: bool,
    },
    Span {
        inside: bool,
        pointer: bool,
    },
    Copy {
        returns_end: bool,
    },
    Fill,
    CopyString {
        returns_end: bool,
        bounded: bool,
    },
    Number {
        signed: bool,
    },
    Float {
        is_single: bool,
    },
    Options {
        long: bool,
    },
    /// `mbrtowc`
    Widen,
    Translate,
    /// `error`
    Complain,
    /// `read`, `fread` and `fgets`, with the places of the buffer and the factors of its size among the arguments.
    Receive {
        buffer: usize,
        size: usize,
        count: Option<usize>,
    },
    Allocate(Allocating),
    Free,
    Abort,
    Exit,
}

impl Routine {
    fn named(name: &str) -> Option<Self> {
        let compare = |string, bounded, folded| Self::Compare(Comparing { string, bounded, folded });
        Some(match name {
            "strlen" | "strnlen" => Self::Length { bounded: name == "strnlen" },
            "strcmp" => compare(true, false, false),
            "strncmp" => compare(true, true, false),
            "strcasecmp" => compare(true, false, true),
            "strncasecmp" => compare(true, true, true),
            "memcmp" | "bcmp" | "__memcmpeq" => compare(false, true, false),
            "strchr" => Self::Find(Sought::InString),
            "strchrnul" => Self::Find(Sought::OrEnd),
            "strrchr" => Self::Find(Sought::LastInString),
            "memchr" => Self::Find(Sought::InMemory),
            "memrchr" => Self::Find(Sought::LastInMemory),
            "rawmemchr" => Self::Find(Sought::Surely),
            "strstr" | "memmem" => Self::FindText { counted: name == "memmem" },
            "strspn" | "strcspn" | "strpbrk" => Self::Span { inside: name == "strspn", pointer: name == "strpbrk" },
            "memcpy" | "memmove" | "mempcpy" => Self::Copy { returns_end: name == "mempcpy" },
            "memset" => Self::Fill,
            "strcpy" | "stpcpy" | "strncpy" | "stpncpy" => {
                Self::CopyString { returns_end: name.starts_with("stp"), bounded: name.contains('n') }
            }
            "strtol" | "strtoll" | "__strtol_internal" | "__isoc23_strtol" => Self::Number { signed: true },
            "strtoul" | "strtoull" | "__strtoul_internal" | "__isoc23_strtoul" => Self::Number { signed: false },
            "strtod" | "__strtod_internal" => Self::Float { is_single: false },
            "strtof" | "__strtof_internal" => Self::Float { is_single: true },
            "getopt" | "__posix_getopt" => Self::Options { long: false },
            "getopt_long" | "getopt_long_only" => Self::Options { long: true },
            "mbrtowc" => Self::Widen,
            "dcgettext" => Self::Translate,
            "error" => Self::Complain,
            "read" => Self::Receive { buffer: 1, size: 2, count: None },
            "fread" => Self::Receive { buffer: 0, size: 1, count: Some(2) },
            "fgets" => Self::Receive { buffer: 0, size: 1, count: None },
            "malloc" => Self::Allocate(Allocating::Bytes),
            "calloc" => Self::Allocate(Allocating::Elements),
            "realloc" => Self::Allocate(Allocating::Anew),
            "free" => Self::Free,
            "abort" | "__assert_fail" | "__stack_chk_fail" | "__chk_fail" => Self::Abort,
            "_exit" => Self::Exit,
            _ => return None,
        })
    }
}

pub struct Summaries {
    /// Sorted by address.
    routines: Vec<(u64, Routine)>,
    precision: Precision,
    notes: Vec<Note>,
    numbers: NumberVars,
    allocation: Option<Pending>,
}

impl Summaries {
    /// Hooks each of the context's routines that has a summary.
    pub fn install(machine: &mut Machine, precision: Precision) -> Self {
        let known = machine.context().routines.iter();
        let mut routines: Vec<_> =
            known.filter_map(|known| Some((known.address, Routine::named(&known.name)?))).collect();
        routines.sort_by_key(|(address, _)| *address);
        for (address, _) in &routines {
            machine.hook(*address);
        }
        Self { routines, precision, notes: Vec::new(), numbers: NumberVars::default(), allocation: None }
    }

    /// Answers a `Stop::Hook`. Pass every hook that is not the driver's own: some are where an allocator returns to.
    pub fn apply(&mut self, machine: &mut Machine, address: u64) -> Effect {
        self.notes.clear();
        heap::finish(machine, &mut self.allocation, address);
        let Ok(index) = self.routines.binary_search_by_key(&address, |(address, _)| *address) else {
            return Effect::RunOn;
        };
        let Ok(return_address) = machine.read(machine.stack_pointer(), 8).map(|word| word.bits) else {
            return Effect::RunOn;
        };
        let at = return_address.wrapping_sub(1);
        let mut call = Call { machine, exact: self.precision == Precision::Exact, notes: &mut self.notes };
        let result = match self.routines[index].1 {
            Routine::Length { bounded } => call.length(bounded),
            Routine::Compare(comparing) => call.compare(comparing),
            Routine::Find(sought) => call.find(sought),
            Routine::FindText { counted } => call.find_text(counted),
            Routine::Span { inside, pointer } => call.span(inside, pointer),
            Routine::Copy { returns_end } => call.copy(returns_end),
            Routine::Fill => call.fill(),
            Routine::CopyString { returns_end, bounded } => call.copy_string(returns_end, bounded),
            Routine::Number { signed } => call.number(signed, &mut self.numbers),
            Routine::Float { is_single } => call.float(is_single, &mut self.numbers),
            Routine::Options { long } => call.options(long).and(Err(Refusal::RealCode)),
            Routine::Widen => call.widen(),
            Routine::Translate => call.translate(),
            Routine::Complain => call.complain(),
            Routine::Receive { buffer, size, count } => call.receive(buffer, size, count),
            Routine::Allocate(allocating) => {
                self.allocation = call.allocate(allocating, return_address);
                Err(Refusal::RealCode)
            }
            Routine::Free => {
                call.free();
                Err(Refusal::RealCode)
            }
            Routine::Abort => return Effect::Fault { kind: FaultKind::Abort, at },
            Routine::Exit => return Effect::Exited { code: call.word(0).bits as u8 },
        };
        let reads = matches!(self.routines[index].1, Routine::Compare(_) | Routine::Find(_) | Routine::FindText { .. });
        machine.track_result(reads && result.is_ok());
        match result.and_then(|result| Ok(machine.return_to_caller(Some(result))?)) {
            // After a bad address the real code runs too, and faults where the process would.
            Ok(()) | Err(Refusal::RealCode | Refusal::Diverted) => Effect::RunOn,
            Err(Refusal::OutOfBounds) => Effect::Fault { kind: FaultKind::Bounds, at },
        }
    }

    /// Whether an allocator is running. A snapshot that is taken now will not know the block that it returns.
    pub fn is_allocating(&self) -> bool {
        self.allocation.is_some()
    }

    /// After the machine has gone back to a snapshot.
    pub fn restart(&mut self) {
        self.allocation = None;
    }

    /// The notes of the last `apply`. They assume the path as it was before it.
    pub fn notes(&mut self) -> impl Iterator<Item = Note> {
        self.notes.drain(..)
    }
}
