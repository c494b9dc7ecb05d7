//! Merges the tests in the journals into `tests.jsonl` and `tests.c`.

mod batch;
mod c_file;
mod c_layout;
mod c_rows;
mod json;
mod sort;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use spandrel_core::paths::{Finished, Search, Summary};
use spandrel_path_search::{Identity, each_finished};

use super::subject::Subject;
use crate::folder::Folder;
use batch::{Batch, Failure};
use c_file::CFile;
use c_layout::Layout;
use sort::Sorter;
use view::View;

pub(super) const FILES: [&str; 2] = ["tests.jsonl", "tests.c"];
const SORT_MEMORY_BYTES: usize = 2 << 20;
const FAILURES_SHOWN: usize = 10;

pub(super) struct Written {
    pub(super) summary: Summary,
    /// The first few.
    pub(super) failures: Vec<Failure>,
}

/// Sorts tests as they come, so that little is left to do when the search ends.
pub(super) struct Collector {
    scratch: PathBuf,
    sorter: Sorter,
}

/// Comes before each test in the sorter: the length of its path's name, its shard and its worker.
type Label = [[u8; 4]; 3];

impl Collector {
    /// Starts with the tests that the journals hold. One that is added twice is written once.
    pub(super) fn new(folder: &Folder, shard: u32, identity: Identity) -> Result<Self> {
        let scratch = folder.cache(shard);
        fs::create_dir_all(&scratch).with_context(|| format!("cannot make {}", scratch.display()))?;
        let mut collector = Self { sorter: Sorter::new(&scratch, SORT_MEMORY_BYTES), scratch };
        each_finished(folder.journals(), identity, |shard, finished| collector.add(shard, finished))?;
        Ok(collector)
    }

    pub(super) fn add(&mut self, shard: u32, finished: Finished) -> Result<()> {
        for mut test in finished.tests {
            let (order, label): (_, Label) =
                (std::mem::take(&mut test.order), [test.path_length, shard, finished.worker].map(u32::to_le_bytes));
            let entry = [&order[..], label.as_flattened(), &spandrel_workers::encode(&test)];
            self.sorter.add(&entry, order.len()).context("cannot sort the tests on disk")?;
        }
        Ok(())
    }

    /// Each file appears whole or not at all, so shards may write them at the same time.
    pub(super) fn write(self, folder: &Folder, subject: &Subject, search: &Search, threads: usize) -> Result<Written> {
        let baseline = search.baseline().map_or(&[][..], |baseline| &baseline.globals);
        let view = View::new(&subject.plan, &subject.image, baseline, search.changed_objects());
        let layout = Layout::new(&view);
        let c_file = CFile { subject, view: &view, layout: &layout };
        let create = || tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&self.scratch);
        let mut files = [create()?, create()?];
        files[1].write_all(c_file.head().as_bytes())?;

        let workers: BTreeMap<(u32, u32), usize> = search.workers().zip(0..).collect();
        let mut written = Written { summary: Summary::default(), failures: Vec::new() };
        let (mut shares, mut last_path) = (vec![0; workers.len()], Vec::new());
        std::thread::scope(|scope| {
            let (mut batch, mut number, mut busy) = (Batch::default(), 0, VecDeque::new());
            let mut hand_over = |batch: Batch, most_busy: usize| {
                busy.push_back(scope.spawn(|| batch.format(&view, &layout)));
                for done in busy.drain(..busy.len().saturating_sub(most_busy)) {
                    let text = done.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                    files[0].write_all(&text.lines)?;
                    files[1].write_all(&text.rows)?;
                    written.summary.failures += text.failure_count;
                    written.failures.extend(text.failures);
                    written.failures.truncate(FAILURES_SHOWN);
                }
                io::Result::Ok(())
            };
            self.sorter.finish(|order, value| {
                let (label, test) = value.split_at(size_of::<Label>());
                let [path_length, shard, worker] = [0, 1, 2].map(|at| u32::from_le_bytes(label.as_chunks().0[at]));
                let path = order.get(..path_length as usize).unwrap_or(order);
                if number == 0 || path != last_path {
                    path.clone_into(&mut last_path);
                    // Another shard may have gone on since `search` was folded.
                    shares[workers.get(&(shard, worker)).copied().unwrap_or(0)] += 1;
                    batch.push(number, test);
                    number += 1;
                }
                if batch.is_full() { hand_over(std::mem::take(&mut batch), threads) } else { Ok(()) }
            })?;
            hand_over(batch, 0)
        })
        .context("cannot write the tests")?;
        (written.summary.paths, written.summary.paths_per_worker) = (shares.iter().sum(), shares);
        files[1].write_all(c_file.tail(written.summary.paths).as_bytes())?;
        for (name, file) in FILES.into_iter().zip(files) {
            file.persist(folder.root().join(name)).with_context(|| format!("cannot write {name}"))?;
        }
        Ok(written)
    }
}
