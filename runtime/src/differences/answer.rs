//! What a run has printed and written, and how it ended.

use std::collections::BTreeMap;

use anyhow::Result;
use spandrel_core::outcome::Ending;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Left, Run, Screened, Survey, Tracer};

use crate::program::reference::Product;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Answer {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub written: BTreeMap<Vec<u8>, Left>,
}

impl Answer {
    /// `run` must be the tracer's last, as must the survey below.
    pub(crate) fn of_run(tracer: &Tracer, test: &SystemTest, run: &Run) -> Result<Self> {
        let (stdout, written) = (tracer.stdout()?, tracer.written(test, |_| false));
        Ok(Self { ending: run.ending, stdout, stderr: run.stderr.clone(), written })
    }

    pub(crate) fn of_survey(tracer: &Tracer, test: &SystemTest, survey: &Survey) -> Self {
        let (stdout, stderr) = (survey.stdout.clone(), survey.stderr.clone());
        Self { ending: survey.run.ending, stdout, stderr, written: tracer.written(test, |_| false) }
    }

    /// Takes the output out of the verdict.
    pub(crate) fn of_quick(verdict: &mut Screened) -> Option<Self> {
        use std::mem::take;
        let Screened::Uneventful { code, stdout, stderr, written, .. } = verdict else { return None };
        let ending = Ending::Exited { code: *code };
        Some(Self { ending, stdout: take(stdout), stderr: stderr.clone(), written: take(written) })
    }

    pub(crate) fn is_success(&self) -> bool {
        self.ending == Ending::Exited { code: 0 }
    }

    /// We have cut it off, so it says nothing.
    pub(crate) fn is_cut_off(&self) -> bool {
        matches!(self.ending, Ending::TimedOut | Ending::Capped(_))
    }

    pub(super) fn product(&self) -> Product<'_> {
        product(&self.stdout, &self.written)
    }
}

/// What a run has made of its input: its stdout, or if that is empty the one file that it has written.
pub(super) fn product<'a>(stdout: &'a [u8], written: &'a BTreeMap<Vec<u8>, Left>) -> Product<'a> {
    let mut files = written.iter().filter_map(|(path, left)| match left {
        Left::File { bytes, .. } => Some(Product { path: Some(path), bytes }),
        _ => None,
    });
    match (stdout, files.next(), files.next()) {
        ([], Some(only), None) => only,
        _ => Product { path: None, bytes: stdout },
    }
}
