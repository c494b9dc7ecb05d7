//! Quick runs from the fork points.

use std::{io, time::Instant};

use spandrel_core::{events::ForkReason, outcome::Ending, system_test::SystemTest};

use super::{ForkServer, point::ForkPoint};
use crate::{
    files::Files,
    kernel::core_sharing::SharedCore,
    pause::Hidden,
    purpose::RunSpec,
    quick::{self, MAX_REQUEST_BYTES, QuickEnd, QuickRun},
    report::Screened,
    sanitizers,
    target::Target,
};

/// Tests that all have the same arguments are the start of a batch of such, which repays a point many times over.
const UNIFORM_TESTS: usize = 16;
const UNIFORM_WEIGHT: u32 = 16;

fn have_same_names(one: &SystemTest, other: &SystemTest) -> bool {
    one.files.iter().map(|file| (&file.path, &file.kind)).eq(other.files.iter().map(|file| (&file.path, &file.kind)))
}

impl ForkServer {
    /// Gives a verdict to the first test, which is that of `spec`, and to some others that can share its snapshot.
    pub(crate) fn screen(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
    ) -> io::Result<()> {
        let core = self.cores.begin_run();
        self.park_if_due(target, spec, &core)?;
        let place = self.place(target, &spec);
        let hidden = place.map(|place| self.later.hidden(place));
        if let Some(reason) = self.point(place).screen.take_rest() {
            verdicts[0] = Some(Screened::NeedsFork(reason));
            return Ok(());
        }
        let length = self.point(place).screen.batch_length();
        let (mut runs, mut indices, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (index, (test, verdict)) in tests.iter().zip(&mut *verdicts).enumerate() {
            if runs.len() == length || bytes > MAX_REQUEST_BYTES {
                break;
            } else if verdict.is_some()
                || self.place(target, &RunSpec { test, ..spec }) != place
                || !have_same_names(test, spec.test)
            {
                continue;
            }
            let is_laid_out = !target.files.workdir.is_changed();
            match (quick::obstacle(test), self.patches(test, hidden)) {
                (None, Some(patches)) if is_laid_out => {
                    bytes += test.size() + patches.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
                    let Target { keeps_output, keeps_stderr, .. } = *target;
                    runs.push(QuickRun {
                        test,
                        patches,
                        keeps_stdout: keeps_output,
                        keeps_stderr,
                        keeps_files: keeps_output,
                    });
                    indices.push(index);
                }
                (obstacle, _) => *verdict = Some(Screened::NeedsFork(obstacle.unwrap_or(ForkReason::StartedAnew))),
            }
        }
        if runs.is_empty() {
            return Ok(());
        }

        let began = Instant::now();
        let Self { later, entry, sites, .. } = self;
        let point = place.map_or(entry, |place| later.use_point(place));
        let screened = screen_from(point, target, spec, sites, &mut runs, &core)?;
        let (count, time) = (screened.len() as u32, began.elapsed());
        for (index, verdict) in indices.into_iter().zip(screened) {
            verdicts[index] = Some(verdict);
        }
        if self.may_start_later(&spec) {
            let alike = runs[..count as usize].iter().filter(|run| run.test.args == spec.test.args).count() as u32;
            let is_uniform = tests.len() >= UNIFORM_TESTS && tests.iter().all(|test| test.args == spec.test.args);
            let time = time / count * alike * if is_uniform { UNIFORM_WEIGHT } else { 1 };
            self.later.note_runs(target, &spec, hidden, alike, time);
        }
        Ok(())
    }

    /// The steps of the covered code that a snapshot spares tests which differ from this one only in their contents.
    /// The answer does not depend on which points there are already.
    pub(crate) fn start_up_steps(&mut self, target: &mut Target, spec: RunSpec) -> io::Result<u64> {
        let hidden = if spec.test.files.is_empty() { Hidden::Stdin } else { Hidden::StdinAndFiles };
        if !self.may_start_later(&spec) {
            return Ok(0);
        } else if self.later.find_exactly(target, &spec, hidden).is_none() {
            let core = self.cores.begin_run();
            self.park(target, spec, hidden, &core)?;
        }
        let point = self.later.find_exactly(target, &spec, hidden).map(|place| self.later.use_point(place));
        Ok(point.map_or(0, |point| point.steps(target)))
    }
}

/// The verdicts on the first runs, and on at least one.
fn screen_from(
    point: &mut ForkPoint,
    target: &mut Target,
    spec: RunSpec,
    sites: &mut quick::Sites,
    runs: &mut [QuickRun],
    core: &SharedCore,
) -> io::Result<Vec<Screened>> {
    if point.screen.process().is_none() && point.start_agent(target, spec, core).is_err() {
        point.screen.rest(ForkReason::NoSnapshot);
        return Ok(vec![Screened::NeedsFork(ForkReason::NoSnapshot)]);
    }
    point.screen.process().into_iter().for_each(|process| core.bring(process.id()));
    // The last has had the most runs before it that may have left something behind.
    let (sampled, is_recheck_due) = (runs.len() - 1, point.screen.is_recheck_due());
    if is_recheck_due {
        (runs[sampled].keeps_stdout, runs[sampled].keeps_stderr) = (true, true);
    }
    let ends = point.screen.run(target, sites, runs, spec.timeout);
    // What has too much output to be checked is not believed.
    if is_recheck_due && matches!(ends.get(sampled), Some(QuickEnd::Declined(ForkReason::NoRoom))) {
        return Ok(vec![Screened::NeedsFork(ForkReason::NoRoom); ends.len()]);
    }
    let mut rechecked = None;
    if let Some(QuickEnd::Exited { code, stdout, stderr, written }) = ends.get(sampled).filter(|_| is_recheck_due) {
        let began = Instant::now();
        let quick = (Ending::Exited { code: *code }, false, stdout.clone(), stderr.clone(), written.clone());
        let QuickRun { test, patches, .. } = &runs[sampled];
        let mut fresh = || -> io::Result<_> {
            target.files.prepare(test).map_err(io::Error::other)?;
            let trace = point.run(target, RunSpec { test, ..spec }, patches, core)?.0;
            let is_eventful = trace.heap.damaged.is_some()
                || trace.coverage.edges.iter().any(|&edge| !target.binaries.coverage.is_learnt(edge));
            let Files { streams, workdir, .. } = &target.files;
            let written =
                if target.keeps_output { workdir.changes(&test.files, |_| false) } else { Default::default() };
            Ok((trace.end(), is_eventful, streams.stdout()?, streams.stderr()?, written))
        };
        let first = fresh()?;
        // Output that differs among fresh processes too is the program's own doing.
        if first != quick && ((first.0, first.1) != (quick.0, quick.1) || fresh()? == first) {
            point.screen.rest(ForkReason::Disagreed);
            return Ok(vec![Screened::NeedsFork(ForkReason::Disagreed); ends.len()]);
        }
        point.screen.note_recheck(began.elapsed());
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
