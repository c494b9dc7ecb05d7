//! One module for each subcommand: its arguments, and what it does with them.

pub(crate) mod add;
pub(crate) mod check;
pub(crate) mod doctor;
pub(crate) mod generate;
pub(crate) mod inspect;
pub(crate) mod minimize;
pub(crate) mod record;
pub(crate) mod replay;
pub(crate) mod report;
pub(crate) mod resume;
pub(crate) mod run;
pub(crate) mod triage;
