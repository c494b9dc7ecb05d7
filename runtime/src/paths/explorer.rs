//! What a worker does with a task: it searches below the prefix, and runs the tests on the real CPU.

use anyhow::Result;
use spandrel_context::{PathTest, Task};
use spandrel_core::paths::{Baseline, Finished};
use spandrel_explorer::paths::{Searcher, Session};
use spandrel_path_search::{Explored, Explorer, Worker};

use super::cpu::{Checker, Process};
use super::subject::Subject;

pub(super) fn serve(subject: &Subject, worker: Worker) -> Result<()> {
    let heartbeat = worker.heartbeat();
    let (process, context, placement) = Process::start(subject)?;
    let session = Session::new(&subject.plan, &subject.image, &placement, &context, heartbeat.counter())?;
    let baseline = Baseline { globals: session.baseline().to_vec() };
    let searcher = Searcher::new(session, subject.goals.as_ref());
    let checker = Checker::new(process, subject, &placement, &context, baseline.globals.clone(), heartbeat.counter());
    worker.run(baseline, &mut CheckedSearcher { searcher, checker })
}

struct CheckedSearcher<'a> {
    searcher: Searcher<'a>,
    checker: Checker<'a>,
}

impl Explorer for CheckedSearcher<'_> {
    fn explore(&mut self, task: &Task) -> Result<Explored> {
        let mut found = self.searcher.search(task);
        for (test, branches) in &found.samples {
            if !self.checker.takes_branches(&found.tests[*test], branches)? {
                found.open.add(&our_fault("the call takes other branches"), 1);
            }
        }
        let finished = Finished {
            task: task.id,
            worker: 0,
            tests: found.tests,
            spawned: found.spawned,
            open: found.open,
            exhausted: found.exhausted,
            assumed: found.assumed.iter().map(ToString::to_string).collect(),
            queries: found.queries,
            hard_queries: found.hard_queries,
            progress: found.progress,
        };
        Ok(Explored { finished, has_paused_path: found.has_paused_path, is_urgent: found.is_urgent })
    }

    fn check(&mut self, batch: &mut [Finished]) -> Result<()> {
        let all =
            batch.iter().enumerate().flat_map(|(task, finished)| finished.tests.iter().map(move |test| (task, test)));
        let (tasks, tests): (Vec<usize>, Vec<&PathTest>) = all.unzip();
        for (test, how) in self.checker.differences(&tests)? {
            batch[tasks[test]].open.add(&our_fault(&how), 1);
        }
        Ok(())
    }
}

fn our_fault(how: &str) -> String {
    format!(
        "on the real CPU {how}, which is Spandrel's fault unless the code reads an uninitialised value or an address"
    )
}
