//! What a running campaign tells its owner on stderr.

use std::path::Path;
use std::time::Duration;

use spandrel_core::alarm::AlarmId;
use spandrel_core::events::{Denied, Event, Job, JobId, Mapped, Surveyed, TestIndex};
use spandrel_core::outcome::Ending;
use spandrel_core::state::Campaign;
use spandrel_ptrace_tracer::Tracer;

use super::live::LiveView;
use super::status::CrashFiles;
use crate::alarms::denials::with_remedies;
use crate::names::ending_name;
use crate::program;
use crate::terminal::{ProgressLine, Screen, note, printable, printable_path};

const STDERR_LINES: usize = 6;

/// What is different about the stretch that is about to begin on `build`.
pub(super) fn announce(campaign: &Campaign, build: &Mapped) {
    let progress = campaign.progress();
    if let Some(files) = CrashFiles::of(campaign).filter(|_| campaign.has_started()) {
        note(format!("resuming with files {}", files.tally()));
    } else if campaign.has_started() {
        note(format!("resuming after {} runs, with {} tests", progress.counts().runs, progress.tests().len()));
    }
    if campaign.has_started() && campaign.build().fingerprint() != build.fingerprint() {
        let now: Vec<_> = build.modules.iter().map(|module| (&module.name, module.hash)).collect();
        let what = match program::differing(&campaign.build().modules, &now).join(", ") {
            names if names.is_empty() => "the covered libraries have changed".into(),
            names => format!("{} has changed (rebuilt or upgraded)", printable(names)),
        };
        note(format!("note: {what}. All tests, alarms and history are kept; coverage is dropped and measured again"));
    }
    for (reason, _) in build.shortfalls.iter().filter(|_| campaign.build().shortfalls != build.shortfalls) {
        // Most programs have some, and nothing can be done about them. `status` counts them.
        if ![Tracer::CROWDED_JUMPS, Tracer::CROWDED_CHOICES].contains(&reason) {
            note(format!("note: {}", printable(reason)));
        }
    }
}

pub(super) struct Console {
    line: ProgressLine,
    view: LiveView,
    said_idle: bool,
}

impl Console {
    pub(super) fn new(campaign: &Campaign) -> Self {
        Self { line: ProgressLine::new(), view: LiveView::new(campaign), said_idle: false }
    }

    pub(super) fn progress(&mut self, campaign: &Campaign, elapsed: Duration) {
        self.view.observe(campaign, elapsed);
        self.line.update(|| match (CrashFiles::of(campaign), Screen::of_stderr()) {
            (Some(files), _) => format!("files {} | alarms {}", files.tally(), campaign.progress().alarms().len()),
            (None, Some(screen)) => self.view.panel(campaign, elapsed, &screen),
            (None, None) => self.view.line(campaign, elapsed),
        });
    }

    /// Shows how the first seed ran, so that a wrong set-up is seen at once.
    pub(super) fn result(&mut self, event: &Event, before: &Campaign) {
        self.said_idle = false;
        event.result_of().and_then(|job| before.job(job)).into_iter().for_each(|job| self.view.note_job(job));
        if let Event::Denied(Denied { operations, alarm: None, .. }) = event
            && before.denials().seeds.is_empty()
            && before.denials().dismissed.is_empty()
        {
            note(format!("note: a test fails only because it is denied this:{}", with_remedies(operations)));
        }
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
            let known = if campaign.is_known(alarm) { "known " } else { "" };
            note(format!("{known}alarm {id}: {}; see {}", printable(alarm.symptom.summary()), printable_path(folder)));
        }
    }

    pub(super) fn idle(&mut self) {
        if !std::mem::replace(&mut self.said_idle, true) {
            note("nothing is left to try; waiting for new tests (`spandrel add`) or Ctrl-C");
        }
    }

    pub(super) fn judging(&self, campaign: &Campaign) {
        if let count @ 1.. = campaign.progress().suspects() {
            note(format!("the limit is reached; judging the failures and timeouts that are left: {count}"));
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
