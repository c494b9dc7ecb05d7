//! What this machine allows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Works,
    /// Campaigns run, but lose something.
    Limited,
    Broken,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: &'static str,
    pub verdict: Verdict,
    /// What was found and, unless it works, what is lost and how to fix it.
    pub detail: String,
}

pub fn diagnose() -> Vec<Check> {
    Vec::new()
}
