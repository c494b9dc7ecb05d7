//! Running a suite's tests in parallel, confined.

use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use spandrel_ptrace_tracer::{Setup, Tracer};
use spandrel_workers::{Channel, WorkerProcess};

use super::behaviour::{Behaviour, Observer};
use super::case::{Case, Finding};
use super::failures::{FailureRules, FailureSearch, Searched};
use crate::program::{OutputFilter, Secrets, bytes_of, path_of};
use crate::terminal::ProgressLine;
use crate::test_folder::Conditions;

const FINDING: u16 = 0;
const FAILED: u16 = 1;

pub(crate) struct Runner {
    /// Each case's conditions are added to it.
    pub setup: Setup,
    pub failure_rules: FailureRules,
    pub timeout: Duration,
    pub workers: usize,
    /// Also measure the tests of which not everything is compared, since this build may allow more.
    pub updates: bool,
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
        let mut started: Option<(&Conditions, Tracer, FailureSearch)> = None;
        for case in cases {
            started.take_if(|(conditions, ..)| **conditions != case.conditions);
            let (_, tracer, failures) = match &mut started {
                Some(started) => started,
                None => {
                    let setup = self.setup_for(&case.conditions);
                    let tracer = Tracer::start(&setup)?;
                    let failures = FailureSearch::new(&self.failure_rules, &setup, &tracer)?;
                    started.insert((&case.conditions, tracer, failures))
                }
            };
            let finding = self.judge(tracer, case).with_context(|| format!("cannot run {}", case.folder.display()))?;
            let finding = match failures.run(tracer, &case.test, self.timeout, &secrets_in(&case.conditions))? {
                Searched::Clean => finding,
                Searched::Failed(failure) => Finding { failure: Some(failure), ..finding },
                Searched::Uncompared => Finding { is_uncompared: true, ..finding },
            };
            channel.send(FINDING, &spandrel_workers::encode(&finding));
            channel.flush();
        }
        Ok(())
    }

    pub(crate) fn setup_for(&self, conditions: &Conditions) -> Setup {
        Setup {
            name: conditions.name.as_deref().map(|name| path_of(name).to_owned()),
            env: conditions.variables.clone().unwrap_or_default(),
            clock_seconds: conditions.clock_seconds.unwrap_or_default(),
            port: conditions.port.clone(),
            subject: conditions.subject.clone(),
            keeps_stderr: !self.failure_rules.environment.fail_on.is_empty(),
            ..self.setup.clone()
        }
    }

    /// The name under which the program runs.
    pub(crate) fn name_in(&self, case: &Case) -> Vec<u8> {
        case.conditions.name.clone().unwrap_or_else(|| bytes_of(&self.setup.program))
    }

    fn judge(&self, tracer: &mut Tracer, case: &Case) -> Result<Finding> {
        let (recorded, conditions) = (case.recorded.as_ref(), &case.conditions);
        let may_gain = self.updates && recorded.is_some_and(|one| one.varies() || one.written.is_none());
        if recorded.is_some_and(Behaviour::ending_varies) && !may_gain {
            return Ok(Finding { is_as_recorded: true, now: None, failure: None, is_uncompared: false });
        }
        let secrets = secrets_in(conditions);
        let mut observer = Observer {
            tracer,
            filter: OutputFilter { program: bytes_of(&self.setup.program), name: self.name_in(case), secrets },
            test: &case.test,
            recorded: recorded.and_then(|one| one.written.as_ref()),
            clock_seconds: conditions.clock_seconds.unwrap_or_default(),
            timeout: self.timeout,
        };
        let output = observer.run()?;
        let is_as_recorded = recorded.is_some_and(|one| one.allows(&output));
        let now = (!is_as_recorded || may_gain).then(|| observer.repeat(output)).transpose()?;
        Ok(Finding { is_as_recorded, now, failure: None, is_uncompared: false })
    }
}

fn secrets_in(conditions: &Conditions) -> Secrets {
    Secrets::new(conditions.variables.iter().flatten().filter(|one| conditions.passed_on.contains(&one.name)))
}
