//! What running an alarm's test again has shown.

/// Of several shards' verdicts, the latest in this order holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Replayed {
    /// It no longer fails in any way.
    Fixed,
    /// Why it could not be run as it was when it failed.
    Unknown(String),
    Reproduced,
    /// How it fails now.
    FailsOtherwise(String),
}

impl Replayed {
    pub(crate) fn still_fails(&self) -> Option<bool> {
        match self {
            Self::Fixed => Some(false),
            Self::Unknown(_) => None,
            Self::Reproduced | Self::FailsOtherwise(_) => Some(true),
        }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Fixed => "no longer reproduces".into(),
            Self::Unknown(reason) => format!("not judged: {reason}"),
            Self::Reproduced => "reproduced".into(),
            Self::FailsOtherwise(how) => format!("still fails, in another way: {how}"),
        }
    }
}
