//! What the tracer writes for the agent.

use std::{io, os::unix::fs::MetadataExt};

use spandrel_agent::protocol::{self, Batch, MAX_PATH_BYTES, MAX_TEST_FILES, Record};
use spandrel_core::{
    events::ForkReason,
    system_test::{FileKind, SystemTest, TestFile},
};

use crate::{kernel::word_bytes, target::Target};

/// A batch ends with the test that takes it past this, so that it does not push the program out of the cache.
pub(crate) const MAX_REQUEST_BYTES: usize = 256 << 10;
/// More than a pipe holds arrives in pieces.
const PIPE_BYTES: usize = 64 << 10;

/// An address and the bytes that a test puts there.
pub(crate) type Patch = (u64, Vec<u8>);

pub(crate) struct QuickRun<'a> {
    pub test: &'a SystemTest,
    pub patches: Vec<Patch>,
    pub keeps_stdout: bool,
    pub keeps_stderr: bool,
    pub keeps_files: bool,
}

impl<'a> QuickRun<'a> {
    pub(crate) fn of(test: &'a SystemTest, patches: Vec<Patch>, target: &Target) -> Self {
        let Target { keeps_output, keeps_stderr, .. } = *target;
        Self { test, patches, keeps_stdout: keeps_output, keeps_stderr, keeps_files: keeps_output }
    }
}

fn files(test: &SystemTest) -> impl Iterator<Item = &TestFile> {
    test.files.iter().filter(|file| file.kind != FileKind::Folder)
}

/// Why the agent cannot hold the test, if it cannot.
pub(crate) fn obstacle(test: &SystemTest) -> Option<ForkReason> {
    let fits = files(test).count() <= MAX_TEST_FILES
        && files(test).all(|file| file.path.len() <= MAX_PATH_BYTES)
        && (!test.stdin_is_pipe || test.stdin.len() <= PIPE_BYTES);
    (!fits).then_some(ForkReason::NoRoom)
}

#[derive(Default)]
pub(super) struct Request(pub Vec<u8>);

impl Request {
    pub(super) fn word(&mut self, word: u64) {
        self.0.extend_from_slice(&word.to_le_bytes());
    }

    pub(super) fn record(&mut self, record: &impl Record) {
        record.write(|word| self.word(word));
    }

    pub(super) fn list(&mut self, records: &[impl Record]) {
        self.word(records.len() as u64);
        records.iter().for_each(|record| self.record(record));
    }

    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.word(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
        self.0.resize(self.0.len().next_multiple_of(8), 0);
    }

    /// All the tests have files of the same names, which are laid out. A server's have the same contents too, so
    /// the agent reads them where they are.
    pub(super) fn of_batch(batch: &Batch, runs: &[QuickRun], target: &Target) -> io::Result<Self> {
        let (workdir, is_server) = (&target.files.workdir, target.rules.port.is_some());
        let files = |test| files(test).filter(|_| !is_server);
        let mut request = Self(Vec::with_capacity(MAX_REQUEST_BYTES / 4));
        request.record(batch);
        request.word(files(runs[0].test).count() as u64);
        for file in files(runs[0].test) {
            let real = workdir.path_of(file).ok_or(io::ErrorKind::InvalidFilename)?.metadata()?;
            request.record(&protocol::TestFile { device: real.dev(), inode: real.ino(), mode: real.mode().into() });
            request.bytes(&file.path);
        }
        for run in runs {
            request.record(&protocol::Run {
                patches: run.patches.len() as u64,
                stdin_is_pipe: run.test.stdin_is_pipe.into(),
                keeps_stdout: run.keeps_stdout.into(),
                keeps_stderr: run.keeps_stderr.into(),
                keeps_files: run.keeps_files.into(),
            });
            for (address, bytes) in &run.patches {
                request.word(*address);
                request.bytes(bytes);
            }
            request.bytes(&run.test.stdin);
            files(run.test).for_each(|file| request.bytes(&file.bytes));
            if is_server {
                request.bytes(&run.test.request);
                request.bytes(&word_bytes(&Vec::from_iter(run.test.message_ranges().map(|range| range.end as u64))));
            }
        }
        Ok(request)
    }
}
