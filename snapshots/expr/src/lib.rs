//! Bit-vector expressions in a flat, hash-consed arena. Nothing here calls a solver or decodes an instruction.
//!
//! Every constructor simplifies, and what it builds depends only on the structure of its operands, never on the order
//! in which nodes were made. Conditions are values of one bit. Operands of unequal width are the caller's bug and panic.
#![forbid(unsafe_code)]

mod arena;
mod arithmetic;
mod array;
mod bounds;
mod compare;
mod eval;
mod float;
mod import;
mod logic;
mod node;
mod reciprocal;
mod slice;
mod smtlib;
mod unpack;

pub use arena::{Exprs, Mark};
pub use bounds::Bounds;
pub use eval::{Evaluator, Model};
pub use node::{ExprId, Node, Op, VarId, mask, signed};
use node::{MAX_VAR_WIDTH, MAX_WIDTH};
