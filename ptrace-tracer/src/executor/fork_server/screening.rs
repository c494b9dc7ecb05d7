//! Quick runs from the fork points.

use std::{io, time::Instant};

use spandrel_core::{events::ForkReason, system_test::SystemTest};

use super::{ForkServer, point::ForkPoint};
use crate::{
    executor::screening::{Gathering, Original, screen_from},
    kernel::core_sharing::SharedCore,
    pause::Hidden,
    purpose::RunSpec,
    quick::{self, Patch, QuickProcess, QuickRun, Screen},
    report::Screened,
    supervisor::Trace,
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
        let mut batch = Gathering::new(&self.point(place).screen);
        for (index, (test, verdict)) in tests.iter().zip(&mut *verdicts).enumerate() {
            if batch.is_full() {
                break;
            } else if verdict.is_some()
                || self.place(target, &RunSpec { test, ..spec }) != place
                || !have_same_names(test, spec.test)
            {
                continue;
            }
            let is_laid_out = !target.files.workdir.is_changed();
            match (quick::obstacle(test), self.patches(test, hidden)) {
                (None, Some(patches)) if is_laid_out => batch.add(index, QuickRun::of(test, patches, target)),
                (obstacle, _) => *verdict = Some(Screened::NeedsFork(obstacle.unwrap_or(ForkReason::StartedAnew))),
            }
        }
        if batch.runs.is_empty() {
            return Ok(());
        }

        let began = Instant::now();
        let Self { later, entry, sites, .. } = self;
        let point = place.map_or(entry, |place| later.use_point(place));
        let screened = screen_from(point, target, spec, sites, &mut batch.runs, &core)?;
        let (count, time) = (screened.len() as u32, began.elapsed());
        batch.hand_out(screened, verdicts);
        if self.may_start_later(&spec) {
            let alike =
                batch.runs[..count as usize].iter().filter(|run| run.test.args == spec.test.args).count() as u32;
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

impl Original for ForkPoint {
    fn screen(&mut self) -> &mut Screen {
        &mut self.screen
    }

    fn start_agent(&mut self, target: &mut Target, spec: RunSpec, core: &SharedCore) -> io::Result<QuickProcess> {
        let mut tracee = self.fork(target, core)?;
        if let Some(check) = spec.purpose.heap_check() {
            let tid = tracee.root();
            tracee.space().heap.apply(tid, check.layout);
        }
        QuickProcess::start(target, tracee, None)
    }

    fn run_fresh(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        patches: &[Patch],
        core: &SharedCore,
    ) -> io::Result<Trace> {
        target.files.prepare(spec.test).map_err(io::Error::other)?;
        Ok(self.run(target, spec, patches, core)?.0)
    }
}
