//! Tests of the tracer on real processes.

mod bad_input;
mod confinement;
mod coverage;
mod endings;
mod habits;
mod heap;
mod installed;
mod later_forks;
mod ordinary;
mod quick_runs;
mod repeatable;
mod support;
