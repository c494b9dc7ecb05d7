//! What a search holds fixed that no option asked it to. Other paths may be feasible where one of these does not hold.

use std::fmt;

/// A `place` is words such as " at main.c:12".
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assumption {
    /// A variable that is no input is read before it is written. Its value is given if it is a plain number.
    Variable {
        name: String,
        value: Option<i128>,
        can_be_input: bool,
    },
    ThreadLocals,
    LibraryVariables,
    Volatile {
        name: String,
    },
    VolatileAt {
        place: String,
    },
    Uninitialised {
        place: String,
    },
    OutIsZeros {
        name: String,
    },
    NotNull {
        name: String,
    },
    Apart {
        names: [String; 2],
    },
    FixedAddress {
        name: String,
    },
    /// An address is left or passed on as a number. Another program has another.
    AddressAsNumber,
    Depth(u32),
    /// An index into a string literal, an array of variable length, or something else that is not described.
    InBounds {
        place: String,
    },
    NoDevice {
        place: String,
    },
    AllocationSucceeds,
    OutputSucceeds,
    ProcessId,
    /// A function of the C library whose answer comes from the state of the process.
    FixedAnswer(&'static str),
    Outside(Outside),
    /// A failure that only the guessed size of this object causes.
    LargeEnough {
        name: String,
        place: String,
    },
    /// The same for a NULL that no option asked for.
    NullIsNoInput {
        name: String,
        place: String,
    },
    /// The same for a value of an input that the user did not ask for. `flag` would.
    HarmlessValue {
        name: String,
        flag: &'static str,
        place: String,
    },
    ValidPointer {
        place: String,
    },
    UncheckedAllocation {
        place: String,
    },
    StubFillsOne {
        stub: String,
        out: String,
    },
    StubFillsNothing {
        stub: String,
        position: usize,
    },
}

/// A source of values that may differ each time that a test is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outside {
    Clock,
    Randomness,
    Environment,
    Processor,
    Syscall(u32),
}

impl Outside {
    /// Why a search that reaches it is incomplete.
    pub(super) fn reason(self, place: &str) -> String {
        let what = match self {
            Self::Clock => "the clock",
            Self::Randomness => "a random number",
            Self::Environment => "the environment",
            Self::Processor => "the processor's model",
            Self::Syscall(number) => {
                return format!("system call {number} is made{place}; --stub the function that makes it");
            }
        };
        format!("{what} is read{place}; --stub the function that reads it")
    }
}

/// Each completes the words "assuming that".
impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable { name, value, can_be_input } => {
                match value {
                    Some(value) => write!(f, "`{name}` starts as {value}")?,
                    None => write!(f, "`{name}` starts as it is at `main`")?,
                }
                if *can_be_input { write!(f, "; --global {name} makes it an input") } else { Ok(()) }
            }
            Self::ThreadLocals => write!(f, "thread-local variables start as they are at `main`"),
            Self::LibraryVariables => write!(f, "the variables of other libraries start as they are at `main`"),
            Self::VolatileAt { place } => {
                write!(f, "the volatile that is accessed{place} changes only when the code writes it")
            }
            Self::Volatile { name } => write!(f, "`{name}`, though volatile, changes only when the code writes it"),
            Self::Uninitialised { place } => write!(f, "uninitialised memory that is used{place} has one fixed value"),
            Self::OutIsZeros { name } => write!(f, "`{name}` starts as zeros; --array makes it an input"),
            Self::NotNull { name } => write!(f, "`{name}` is not NULL; --nullable lets it be"),
            Self::Apart { names: [one, other] } => write!(f, "`{one}` lies below `{other}`, and they do not overlap"),
            Self::FixedAddress { name } => write!(f, "`{name}` has one fixed address and alignment"),
            Self::AddressAsNumber => write!(f, "a number that is an address need not be asserted"),
            Self::Depth(depth) => write!(f, "no pointer leads to a further object beyond --depth {depth}"),
            Self::InBounds { place } => write!(f, "the index{place} stays within its object, whose size is unknown"),
            Self::NoDevice { place } => write!(f, "no device register is at the address that is accessed{place}"),
            Self::AllocationSucceeds => write!(f, "no allocation fails"),
            Self::OutputSucceeds => write!(f, "no output fails"),
            Self::ProcessId => write!(f, "the process has one fixed id"),
            Self::FixedAnswer(name) => write!(f, "`{name}` answers as it does in a new process"),
            Self::Outside(Outside::Clock) => write!(f, "the clock shows one fixed time"),
            Self::Outside(Outside::Randomness) => write!(f, "random numbers, as from `rand`, are always the same"),
            Self::Outside(Outside::Environment) => {
                write!(f, "the environment, as `getenv` reads it, is always the same")
            }
            Self::Outside(Outside::Processor) => write!(f, "the processor is of this machine's model"),
            Self::Outside(Outside::Syscall(number)) => write!(f, "system call {number} has one fixed answer"),
            Self::LargeEnough { name, place } => {
                write!(
                    f,
                    "`{name}` fits the access{place}, which leaves its guessed shape; give one to make that a failure"
                )
            }
            Self::NullIsNoInput { name, place } => {
                write!(f, "`{name}` is not NULL where that fails{place}; --nullable makes that a failure")
            }
            Self::HarmlessValue { name, flag, place } => {
                write!(f, "`{name}` has no value that fails{place}; your own {flag} makes that a failure")
            }
            Self::ValidPointer { place } => {
                write!(f, "the pointer that is used{place} is valid; give each opaque one a shape to check that")
            }
            Self::UncheckedAllocation { place } => {
                write!(f, "the allocation that is used unchecked{place} does not fail")
            }
            Self::StubFillsOne { stub, out } => write!(f, "the stub `{stub}` fills only the first element of `{out}`"),
            Self::StubFillsNothing { stub, position } => {
                let number = position + 1;
                write!(f, "the stub `{stub}` writes nothing through parameter {number}; see --stub {stub}:out={number}")
            }
        }
    }
}
