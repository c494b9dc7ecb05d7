//! One module for each subcommand: its arguments, and what it does with them.

pub(crate) mod add;
pub(crate) mod inspect;
pub(crate) mod replay;
pub(crate) mod resume;
pub(crate) mod run;
