//! What a running campaign tells its owner on stderr.

use std::path::Path;
use std::time::Duration;

use spandrel_core::alarm::AlarmId;
use spandrel_core::events::{Event, Job, JobId, Surveyed, TestIndex};
use spandrel_core::outcome::Ending;
use spandrel_core::state::Campaign;

use crate::audit::words::ending_name;
use crate::terminal::{ProgressLine, note, printable, printable_path};

const STDERR_LINES: usize = 6;

pub(super) struct Remarks {
    line: ProgressLine,
    runs_before: u64,
    said_idle: bool,
}

impl Remarks {
    pub(super) fn new(campaign: &Campaign) -> Self {
        Self { line: ProgressLine::new(), runs_before: campaign.progress().counts().runs, said_idle: false }
    }

    pub(super) fn progress(&mut self, campaign: &Campaign, elapsed: Duration) {
        self.line.update(|| {
            let (progress, counts) = (campaign.progress(), campaign.progress().counts());
            format!(
                "{} | {} runs, {:.0}/s | blocks {}/{} | tests {} | contexts {} | lifts {}/{} effective | alarms {}",
                humantime::format_duration(Duration::from_secs(elapsed.as_secs())),
                counts.runs,
                (counts.runs - self.runs_before) as f64 / elapsed.as_secs_f64(),
                progress.blocks(),
                campaign.build().blocks(),
                progress.tests().len(),
                counts.contexts,
                counts.effective_lifts,
                counts.lifts_tried(),
                progress.alarms().len(),
            )
        });
    }

    /// Shows how the first seed ran, so that a wrong set-up is seen at once.
    pub(super) fn result(&mut self, event: &Event, before: &Campaign) {
        self.said_idle = false;
        let Event::Surveyed(Surveyed { job, endings, stderr, denied, .. }) = event else { return };
        let (Some(Job::Survey(TestIndex(0))), Some(ending)) = (before.job(*job), endings.first()) else { return };
        note(format!("first seed: {}", ending_name(*ending)));
        for line in stderr.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).take(STDERR_LINES) {
            note(format!("  stderr: {}", printable(line)));
        }
        for operation in denied {
            note(format!("  denied: {}", printable(operation)));
        }
        if *ending == Ending::TimedOut {
            note("  if the program is only slow, raise the limit with -t");
        }
    }

    pub(super) fn alarm(&self, campaign: &Campaign, id: AlarmId, folder: &Path) {
        if let Some(alarm) = campaign.progress().alarm(id) {
            note(format!("alarm {id}: {}; see {}", printable(alarm.symptom.summary()), printable_path(folder)));
        }
    }

    pub(super) fn idle(&mut self) {
        if !std::mem::replace(&mut self.said_idle, true) {
            note("nothing is left to try; waiting for new tests (`spandrel add`) or Ctrl-C");
        }
    }

    pub(super) fn throttled(&self) {
        note("the folder is near --max-disk, so carving stops");
    }

    pub(super) fn lost(&self, cause: &str) {
        note(format!("warning: a worker was lost ({}) and is replaced", printable(cause)));
    }

    pub(super) fn set_aside(&self, job: JobId) {
        note(format!("warning: job {} has cost three workers and is set aside; see `spandrel log --kind lost`", job.0));
    }
}
