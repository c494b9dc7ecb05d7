//! Runs x86-64 code from a carved context, on concrete and symbolic values.
//!
//! Every value has concrete bits, which are what it is under the current model, and an expression only if it depends
//! on variables. The bits choose the path; `Machine::run` stops wherever other values could choose another.

mod access;
mod alias;
mod code;
mod compile;
mod cpu;
mod dependence;
mod execute;
mod ir;
mod kernel;
mod lift;
mod live_flags;
mod machine;
mod memory;
mod native;
mod objects;
mod observe;
#[cfg(test)]
mod oracle;
mod reliance;
mod snapshot;
mod sought;
mod stop;
pub mod summaries;
mod symbolic;
#[cfg(test)]
mod tests;
mod translate;
mod word;

pub use dependence::{
    Agreement, Balance, Consumed, Decision, Dependence, Equality, Glance, Limit, Loop, Number, Reach, Transfer,
};
pub use machine::Machine;
pub use observe::{Choice, Comparison, Jump, Watch};
pub use reliance::Reliance;
pub use snapshot::Snapshot;
pub use stop::{AccessError, Branch, Check, Hazard, Stop, Unsupported};
pub use word::Word;
