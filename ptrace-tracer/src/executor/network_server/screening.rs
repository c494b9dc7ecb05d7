//! Quick runs from a server's snapshots.

use std::io;

use spandrel_core::{events::ForkReason, system_test::SystemTest};

use super::{NetworkServer, prefixes::begins_with, snapshot::Snapshot};
use crate::{
    error::StartError,
    executor::screening::{Gathering, Original, screen_from},
    kernel::core_sharing::SharedCore,
    purpose::RunSpec,
    quick::{Patch, QuickProcess, QuickRun, Screen},
    report::Screened,
    supervisor::Trace,
    target::Target,
};

impl NetworkServer {
    /// Gives a verdict to the first test, which is that of `spec`, and to some others that can share its snapshot.
    pub(crate) fn screen(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        tests: &[SystemTest],
        verdicts: &mut [Option<Screened>],
    ) -> Result<(), StartError> {
        let core = self.cores.begin_run();
        // An agent would not be repaid if each test had a server of its own.
        let is_settled = self.start.is_none() || self.setting.has_setting_of(spec.test);
        let point = if is_settled { self.prepare(target, spec, true, &core)? } else { None };
        let Some(point) = point else {
            verdicts[0] = Some(Screened::NeedsFork(ForkReason::StartedAnew));
            return Ok(());
        };
        let Self { start, prefixes, sites, setting, .. } = self;
        let snapshot = prefixes.at(point, start);
        if let Some(reason) = snapshot.screen.take_rest() {
            verdicts[0] = Some(Screened::NeedsFork(reason));
            return Ok(());
        }
        let mut batch = Gathering::new(&snapshot.screen);
        for (index, test) in tests.iter().enumerate() {
            if batch.is_full() {
                break;
            } else if verdicts[index].is_none() && setting.has_setting_of(test) && begins_with(test, &snapshot.prefix) {
                batch.add(index, QuickRun { keeps_files: false, ..QuickRun::of(test, Vec::new(), target) });
            }
        }
        let skipped = snapshot.prefix.len();
        let shared = prefixes.note_tests(tests, skipped);
        let snapshot = prefixes.at(point, start);
        snapshot.screen.timed_messages = shared;
        let screened = screen_from(snapshot, target, spec, sites, &mut batch.runs, &core);
        let (time, cost) = (std::mem::take(&mut snapshot.screen.prefix_time), snapshot.screen.cost_of_start);
        let is_spoilt = snapshot.is_spoilt;
        prefixes.cost_of_an_agent = cost;
        prefixes.note_time(time);
        if is_spoilt || screened.is_err() {
            self.end();
        }
        let screened = screened.unwrap_or_else(|_| vec![Screened::NeedsFork(ForkReason::NoSnapshot)]);
        batch.hand_out(screened, verdicts);
        Ok(())
    }
}

impl Original for Snapshot {
    fn screen(&mut self) -> &mut Screen {
        &mut self.screen
    }

    fn start_agent(&mut self, target: &mut Target, _: RunSpec, core: &SharedCore) -> io::Result<QuickProcess> {
        self.start_quick_process(target, core)
    }

    fn run_fresh(&mut self, target: &mut Target, spec: RunSpec, _: &[Patch], core: &SharedCore) -> io::Result<Trace> {
        if !self.restore() {
            return Err(io::ErrorKind::ResourceBusy.into());
        }
        Ok(self.run(target, spec, None, core)?.0)
    }

    fn earlier_output(&self) -> &[u8] {
        self.replies()
    }
}
