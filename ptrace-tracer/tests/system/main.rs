//! Tests of the tracer on real processes.

mod installed;
