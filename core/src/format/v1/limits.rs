//! The bounds that decide which tests, tokens and jobs a journal's records name.

/// Of a mutant or a lift, over all its parts.
pub(crate) const TEST_BYTES: usize = 16 << 20;
/// Of an argument or a variable.
pub(crate) const STRING_BYTES: usize = (128 << 10) - 1;
/// A find that would take the corpus past this gets no number.
pub(crate) const CORPUS_BYTES: u64 = 1 << 30;
/// So much of each of a test's contents is lent to mutants.
pub(crate) const DONOR_BYTES: usize = 16 << 10;
pub(crate) const TOKENS: usize = 4096;
/// A job that has cost this many workers is set aside.
pub(crate) const STRIKES: u8 = 3;
