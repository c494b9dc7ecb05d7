//! How a test ended and what it printed, so that another build can be held to it.

use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

use crate::outcome::Ending;

/// What repeating a run has shown.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stability {
    Stable,
    /// Stable as long as the clock starts at the same second.
    ByClock,
    StdoutVaries,
    /// The ending varies too, or the run was cut off.
    EndingVaries,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    pub ending: Ending,
    pub stability: Stability,
    /// Empty if it varies, and only the start if there is a `hash`.
    #[serde(with = "serde_bytes")]
    pub stdout: Vec<u8>,
    /// BLAKE3 of a stdout that is too long to keep.
    pub hash: Option<[u8; 32]>,
    /// Stdout holds the program's name, so another build must be given the same one.
    pub names_program: bool,
}

impl Expected {
    /// Stdout up to this length is always kept whole. Of one that is too long, this much is kept.
    pub const HEAD_BYTES: usize = 4096;
    pub const MAX_BYTES: usize = 1 << 20;

    /// From one run of `program`, whose stdout is kept whole if it fits in `room` bytes.
    pub fn of(ending: Ending, stdout: &[u8], program: &[u8], room: usize) -> Self {
        let name = program.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        let is_whole = stdout.len() <= room.max(Self::HEAD_BYTES);
        let expected = Self {
            ending,
            stability: Stability::Stable,
            stdout: if is_whole { stdout } else { &stdout[..Self::HEAD_BYTES] }.to_vec(),
            hash: (!is_whole).then(|| blake3::hash(stdout).into()),
            names_program: !name.is_empty() && stdout.windows(name.len()).any(|bytes| bytes == name),
        };
        match ending {
            Ending::Exited { .. } | Ending::Signalled { .. } => expected,
            Ending::TimedOut | Ending::Capped(_) => expected.varying(Stability::EndingVaries),
        }
    }

    pub fn has_stdout(&self, stdout: &[u8]) -> bool {
        self.hash.map_or_else(|| self.stdout == stdout, |hash| blake3::hash(stdout) == hash)
    }

    /// Whether a run agrees with all that is stable.
    pub fn allows(&self, ending: Ending, stdout: &[u8]) -> bool {
        match self.stability {
            Stability::Stable | Stability::ByClock => self.ending == ending && self.has_stdout(stdout),
            Stability::StdoutVaries => self.ending == ending,
            Stability::EndingVaries => true,
        }
    }

    /// Less whatever another run under the same conditions contradicts.
    pub fn weakened_by(self, ending: Ending, stdout: &[u8]) -> Self {
        match (self.allows(ending, stdout), self.ending == ending) {
            (true, _) => self,
            (false, true) => self.varying(Stability::StdoutVaries),
            (false, false) => self.varying(Stability::EndingVaries),
        }
    }

    fn varying(self, stability: Stability) -> Self {
        Self { stability, stdout: Vec::new(), hash: None, names_program: false, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUCCESS: Ending = Ending::Exited { code: 0 };

    #[test]
    fn a_change_past_the_kept_start_is_noticed() {
        let mut stdout = alloc::vec![b'x'; 3 * Expected::HEAD_BYTES];
        let expected = Expected::of(SUCCESS, &stdout, b"/bin/yes", 0);
        assert_eq!(expected.stdout.len(), Expected::HEAD_BYTES);
        assert!(expected.allows(SUCCESS, &stdout));
        stdout[2 * Expected::HEAD_BYTES] = b'y';
        assert!(!expected.allows(SUCCESS, &stdout));
    }

    #[test]
    fn a_varying_stdout_leaves_the_ending_to_compare() {
        let expected = Expected::of(SUCCESS, b"1", b"/bin/dice", 0).weakened_by(SUCCESS, b"2");
        assert!(expected.allows(SUCCESS, b"3") && !expected.allows(Ending::Exited { code: 1 }, b"1"));
    }
}
