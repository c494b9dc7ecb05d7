//! Running a suite's tests in parallel, confined.

use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spandrel_core::events::{Expected, Stability};
use spandrel_core::outcome::Ending;
use spandrel_ptrace_tracer::{Setup, Tracer};
use spandrel_workers::{Channel, WorkerProcess};

use super::{Case, Finding};
use crate::clock::OTHER_CLOCK_SECONDS;
use crate::program::{bytes_of, path_of};
use crate::terminal::ProgressLine;
use crate::test_folder::Conditions;

const FINDING: u16 = 0;
const FAILED: u16 = 1;
/// A run that differs is made this often again, to tell a change from chance.
const REPEATS: usize = 2;

pub(crate) struct Runner {
    /// Each case's conditions are added to it.
    pub setup: Setup,
    pub timeout: Duration,
    pub workers: usize,
}

impl Runner {
    /// A finding for each case, in their order.
    pub(crate) fn run(&self, cases: &[Case]) -> Result<Vec<Finding>> {
        // Other conditions take a new start of the program, so equal ones go together.
        let mut order: Vec<usize> = (0..cases.len()).collect();
        order.sort_by_key(|index| &cases[*index].conditions);
        let count = self.workers.min(cases.len());
        let mut workers = Vec::new();
        for first in 0..count {
            let (ours, mut theirs) = Channel::pair()?;
            let share = order[first..].iter().step_by(count).map(|index| &cases[*index]);
            let process = WorkerProcess::fork(&[theirs.as_raw_fd()], move || {
                if let Err(error) = self.serve(share, &mut theirs) {
                    theirs.send(FAILED, spandrel_workers::describe(&error).as_bytes());
                }
                let _ = theirs.flush_blocking();
            })?;
            workers.push((ours, process));
        }
        let (mut findings, mut progress) = (Vec::new(), ProgressLine::new());
        for (turn, index) in order.iter().enumerate() {
            progress.update(|| format!("{turn} of {} tests have run", cases.len()));
            let (channel, process) = &mut workers[turn % count];
            match channel.receive_blocking()? {
                Some(sent) if sent.kind == FINDING => findings.push((index, spandrel_workers::decode(&sent.payload)?)),
                Some(sent) => bail!("{}", String::from_utf8_lossy(&sent.payload)),
                None => bail!("the worker for {} was lost ({})", cases[*index].folder.display(), process.end()),
            }
        }
        // A worker's end closes its channel. Killed before that, it would leave its scratch folder behind.
        workers.iter_mut().try_for_each(|(channel, _)| channel.receive_blocking().map(drop))?;
        findings.sort_by_key(|(index, _)| *index);
        Ok(findings.into_iter().map(|(_, finding)| finding).collect())
    }

    fn serve<'a>(&self, cases: impl Iterator<Item = &'a Case>, channel: &mut Channel) -> Result<()> {
        let mut started: Option<(&Conditions, Tracer)> = None;
        for case in cases {
            started.take_if(|(conditions, _)| **conditions != case.conditions);
            let (_, tracer) = match &mut started {
                Some(started) => started,
                None => started.insert((&case.conditions, Tracer::start(&self.setup_for(&case.conditions))?)),
            };
            let finding = self.judge(tracer, case).with_context(|| format!("cannot run {}", case.folder.display()))?;
            channel.send(FINDING, &spandrel_workers::encode(&finding));
            channel.flush();
        }
        Ok(())
    }

    fn setup_for(&self, conditions: &Conditions) -> Setup {
        Setup {
            name: conditions.name.as_deref().map(|name| path_of(name).to_owned()),
            env: conditions.variables.clone().unwrap_or_default(),
            clock_seconds: conditions.clock_seconds.unwrap_or_default(),
            port: conditions.port,
            ..self.setup.clone()
        }
    }

    /// The name under which the program runs.
    pub(crate) fn name_in(&self, case: &Case) -> Vec<u8> {
        case.conditions.name.clone().unwrap_or_else(|| bytes_of(&self.setup.program))
    }

    fn judge(&self, tracer: &mut Tracer, case: &Case) -> Result<Finding> {
        let is_allowed = |ending, stdout: &[u8]| case.expected.as_ref().is_some_and(|one| one.allows(ending, stdout));
        if case.expected.as_ref().is_some_and(|expected| expected.stability == Stability::EndingVaries) {
            return Ok(Finding::Same);
        }
        let (ending, stdout) = self.observe(tracer, case)?;
        if is_allowed(ending, &stdout) {
            return Ok(Finding::Same);
        }
        let mut now = Expected::of(ending, &stdout, &self.name_in(case), Expected::MAX_BYTES);
        for _ in 0..REPEATS {
            if now.stability == Stability::EndingVaries {
                break;
            }
            let (ending, stdout) = self.observe(tracer, case)?;
            now = now.weakened_by(ending, &stdout);
        }
        if now.stability == Stability::Stable {
            let clock = case.conditions.clock_seconds.unwrap_or_default();
            tracer.set_clock(clock + OTHER_CLOCK_SECONDS);
            let (ending, stdout) = self.observe(tracer, case)?;
            tracer.set_clock(clock);
            now.stability = if now.allows(ending, &stdout) { Stability::Stable } else { Stability::ByClock };
        }
        Ok(Finding::Other(now))
    }

    fn observe(&self, tracer: &mut Tracer, case: &Case) -> Result<(Ending, Vec<u8>)> {
        let run = tracer.run(&case.test, self.timeout)?;
        // No later run needs to stop at these.
        tracer.learn(&run.new_edges);
        let mut stdout = tracer.stdout()?;
        if let Some(name) = &case.conditions.name {
            // A script's `$0` and `/proc/self/exe` give the path whatever `argv[0]` is.
            stdout = replaced(&stdout, &bytes_of(&self.setup.program), name);
        }
        Ok((run.ending, stdout))
    }
}

/// `new` may hold `old`, as `/x/app.old` does `/x/app`: where it stands already, it stays.
fn replaced(mut bytes: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let longer_first = if old.len() > new.len() { [old, new] } else { [new, old] };
    let mut result = Vec::with_capacity(bytes.len());
    while let Some((first, rest)) = bytes.split_first() {
        match longer_first.iter().find_map(|name| bytes.strip_prefix(*name).filter(|_| !name.is_empty())) {
            Some(after) => {
                result.extend(new);
                bytes = after;
            }
            None => {
                result.push(*first);
                bytes = rest;
            }
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::replaced;

    #[test]
    fn a_path_is_replaced_whichever_name_begins_with_the_other() {
        assert_eq!(replaced(b"/x/app.old, /x/app", b"/x/app", b"/x/app.old"), b"/x/app.old, /x/app.old");
        assert_eq!(replaced(b"/x/app.new, /x/app", b"/x/app.new", b"/x/app"), b"/x/app, /x/app");
    }
}
