//! Why a run stopped.

use std::{fmt, ops::Range};

use spandrel_context::FaultKind;
use spandrel_expr::ExprId;

/// `Branch`, `Jump` and `Check` come *before* their decision is made. The next run decides by the model that it finds
/// and adds the outcome to `Machine::path`, so a snapshot taken at the stop serves for every outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Branch(Branch),
    /// A jump, call or return to a 64-bit `target` that depends on variables. The current model makes it `to`.
    Jump {
        at: u64,
        target: ExprId,
        to: u64,
    },
    Check(Check),
    /// About to run a hooked instruction. Run on to execute it, or skip the routine with `return_to_caller`.
    Hook(u64),
    /// The outermost frame was left, by a return or a long jump. Running on stops again when the caller returns.
    Returned,
    Exited {
        code: u8,
    },
    /// `address` is the one accessed or jumped to, if there is one, and else 0.
    Fault {
        kind: FaultKind,
        at: u64,
        address: u64,
    },
    Unsupported {
        at: u64,
        what: Unsupported,
    },
    /// Running on continues where this run ended.
    OutOfBudget,
    /// About to make this system call, which running on does. See `Machine::stop_at_syscalls`.
    Syscall {
        number: u32,
    },
    /// A system call that the recorded run did not make, and that has no model.
    OffRecord {
        at: u64,
        number: u32,
    },
}

/// A conditional jump that depends on variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    pub at: u64,
    /// One bit, set if the jump is taken.
    pub condition: ExprId,
    /// Under the current model.
    pub taken: bool,
    pub target: u64,
    pub fallthrough: u64,
    /// False for the test that ends a `rep` instruction, which is no edge.
    pub is_jump: bool,
}

/// An operation that faults for some values of the variables. Running on ends in `Stop::Fault` unless `safe` holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    pub at: u64,
    pub hazard: Hazard,
    /// One bit.
    pub safe: ExprId,
    /// Under the current model.
    pub holds: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// The divisor may be zero, or the quotient too large.
    Division {
        /// Those of the divisor and the dividend that are symbolic.
        operands: [Option<ExprId>; 2],
    },
    /// The access may leave `bounds`, which are a declared object or else a mapping. One that leaves an object is a
    /// `Bounds` fault; one that leaves a mapping faults only if it lands in no other.
    Access { address: ExprId, size: u8, bounds: Range<u64>, declared: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Instruction(iced_x86::Mnemonic),
    /// The run needs more of the named resource than a machine may hold.
    TooMuch(&'static str),
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instruction(mnemonic) => {
                write!(formatter, "unknown instruction {}", format!("{mnemonic:?}").to_lowercase())
            }
            Self::TooMuch(resource) => write!(formatter, "too much {resource} to emulate"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("address {address:#x} is not mapped for this access")]
pub struct AccessError {
    pub address: u64,
}
