//! How long a generator goes on: while it finds something, up to a limit.

/// The limit, in multiples of the patience.
const MOST_PATIENCES: u64 = 10;
/// A changed input may go this much further than the original, which may have given up at once.
const HEADROOM: u64 = 300_000;
/// Patience lasts for this many runs at least, however long one takes.
const PATIENT_RUNS: u64 = 4;
/// Evaluating a node is that much quicker than emulating an instruction.
const INTAKE_STEPS_PER_WORK: u64 = 4;

/// All in work, as `Unit::work` counts it.
pub(crate) struct Budget {
    pub(crate) patience: u64,
    /// The most for one run, so that one which never ends does not take everything.
    pub(crate) run_limit: u64,
    /// The most steps that the solver may spend on taking in conditions, which is not counted as work.
    pub(crate) intake_limit: u64,
    end: u64,
    last_find: u64,
}

impl Budget {
    pub(crate) fn most(patience: u64) -> u64 {
        MOST_PATIENCES * patience
    }

    pub(crate) fn new(patience: u64, now: u64) -> Self {
        let most = Self::most(patience);
        Self {
            patience,
            run_limit: most / 2,
            intake_limit: INTAKE_STEPS_PER_WORK * most,
            end: now + most,
            last_find: now,
        }
    }

    /// Adapts to what the unchanged input's run took, and starts the patience anew.
    pub(crate) fn calibrate(&mut self, run: u64, now: u64) {
        self.run_limit = self.run_limit.min(2 * run + HEADROOM.min(self.patience / 8));
        self.patience = self.patience.max(PATIENT_RUNS * run);
        self.last_find = now;
    }

    pub(crate) fn note_find(&mut self, now: u64) {
        self.last_find = now;
    }

    pub(crate) fn is_spent(&self, now: u64) -> bool {
        now >= self.end
    }

    pub(crate) fn is_out_of_patience(&self, now: u64) -> bool {
        now - self.last_find >= self.patience
    }
}
