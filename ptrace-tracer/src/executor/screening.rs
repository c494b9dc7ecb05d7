//! Quick runs from one snapshot, and the fresh processes that check them.

use std::{io, time::Instant};

use spandrel_core::{events::ForkReason, outcome::Ending};

use crate::{
    files::Files,
    kernel::core_sharing::SharedCore,
    purpose::RunSpec,
    quick::{MAX_REQUEST_BYTES, Patch, QuickEnd, QuickProcess, QuickRun, Screen, Sites},
    report::Screened,
    sanitizers,
    supervisor::Trace,
    target::Target,
};

/// A parked program, of which both kinds of run get copies.
pub(super) trait Original {
    fn screen(&mut self) -> &mut Screen;
    /// Leaves a copy to the agent, for quick runs with the purpose of `spec`.
    fn start_agent(&mut self, target: &mut Target, spec: RunSpec, core: &SharedCore) -> io::Result<QuickProcess>;
    fn run_fresh(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        patches: &[Patch],
        core: &SharedCore,
    ) -> io::Result<Trace>;
    /// What a fresh process's stdout begins with, and a quick run's lacks.
    fn earlier_output(&self) -> &[u8] {
        &[]
    }
}

/// Tests that go to one snapshot together, each with its place among those that want a verdict.
pub(super) struct Gathering<'a> {
    pub(super) runs: Vec<QuickRun<'a>>,
    places: Vec<usize>,
    most_runs: usize,
    bytes: usize,
}

impl<'a> Gathering<'a> {
    pub(super) fn new(screen: &Screen) -> Self {
        Self { runs: Vec::new(), places: Vec::new(), most_runs: screen.batch_length(), bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.runs.len() == self.most_runs || self.bytes > MAX_REQUEST_BYTES
    }

    pub(super) fn add(&mut self, place: usize, run: QuickRun<'a>) {
        self.bytes += run.test.size() + run.patches.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        self.runs.push(run);
        self.places.push(place);
    }

    pub(super) fn hand_out(&self, screened: Vec<Screened>, verdicts: &mut [Option<Screened>]) {
        self.places.iter().zip(screened).for_each(|(place, verdict)| verdicts[*place] = Some(verdict));
    }
}

/// The verdicts on the first runs, and on at least one.
pub(super) fn screen_from(
    point: &mut impl Original,
    target: &mut Target,
    spec: RunSpec,
    sites: &mut Sites,
    runs: &mut [QuickRun],
    core: &SharedCore,
) -> io::Result<Vec<Screened>> {
    if point.screen().process().is_none() {
        let began = Instant::now();
        let Ok(process) = point.start_agent(target, spec, core) else {
            point.screen().rest(ForkReason::NoSnapshot);
            return Ok(vec![Screened::NeedsFork(ForkReason::NoSnapshot)]);
        };
        point.screen().adopt(process, began.elapsed());
    }
    point.screen().process().into_iter().for_each(|process| core.bring(process.id()));
    // The last has had the most runs before it that may have left something behind.
    let (sampled, is_recheck_due) = (runs.len() - 1, point.screen().is_recheck_due());
    if is_recheck_due {
        (runs[sampled].keeps_stdout, runs[sampled].keeps_stderr) = (true, true);
    }
    let mut ends = point.screen().run(target, sites, runs, spec.timeout);
    for (end, _) in ends.iter_mut().zip(&*runs).filter(|(_, run)| run.keeps_stdout) {
        if let QuickEnd::Exited { stdout, .. } = end {
            stdout.splice(..0, point.earlier_output().iter().copied());
        }
    }
    // What has too much output to be checked is not believed.
    if is_recheck_due && matches!(ends.get(sampled), Some(QuickEnd::Declined(ForkReason::NoRoom))) {
        return Ok(vec![Screened::NeedsFork(ForkReason::NoRoom); ends.len()]);
    }
    let mut rechecked = None;
    if let Some(QuickEnd::Exited { code, stdout, stderr, written }) = ends.get(sampled).filter(|_| is_recheck_due) {
        let began = Instant::now();
        let quick = (Ending::Exited { code: *code }, false, stdout.clone(), stderr.clone(), written.clone());
        let QuickRun { test, patches, keeps_files, .. } = &runs[sampled];
        let mut fresh = || -> io::Result<_> {
            let trace = point.run_fresh(target, RunSpec { test, ..spec }, patches, core)?;
            let is_eventful = trace.heap.damaged.is_some()
                || trace.coverage.edges.iter().any(|&edge| !target.binaries.coverage.is_learnt(edge));
            let Files { streams, workdir, .. } = &target.files;
            let written = if *keeps_files { workdir.changes(&test.files, |_| false) } else { Default::default() };
            Ok((trace.end(), is_eventful, streams.stdout()?, streams.stderr()?, written))
        };
        let first = fresh()?;
        // Output that differs among fresh processes too is the program's own doing.
        if first != quick && ((first.0, first.1) != (quick.0, quick.1) || fresh()? == first) {
            point.screen().rest(ForkReason::Disagreed);
            return Ok(vec![Screened::NeedsFork(ForkReason::Disagreed); ends.len()]);
        }
        point.screen().note_recheck(began.elapsed());
        rechecked = Some(sampled);
    }
    let verdict = |(index, end)| match end {
        QuickEnd::Exited { stderr, .. } if target.binaries.is_sanitized && sanitizers::may_hold_report(&stderr) => {
            Screened::NeedsFork(ForkReason::Failure)
        }
        QuickEnd::Exited { code, stdout, stderr, written } => {
            Screened::Uneventful { code, stdout, stderr, written, is_rechecked: Some(index) == rechecked }
        }
        QuickEnd::Declined(reason) => Screened::NeedsFork(reason),
    };
    Ok(ends.into_iter().enumerate().map(verdict).collect())
}
