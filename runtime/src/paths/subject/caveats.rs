//! Where what is searched is not quite what was asked for.

#[derive(Clone, Debug, Default)]
pub(in crate::paths) struct Caveats {
    /// Each completes the words "assuming that".
    pub(in crate::paths) assumed: Vec<String>,
    /// No new search may start. One that an earlier version has started still replays and resumes.
    pub(in crate::paths) errors: Vec<String>,
}
