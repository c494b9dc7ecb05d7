//! Campaigns from end to end, through the binary alone.

mod bad_input;
mod support;
