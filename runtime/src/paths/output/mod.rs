//! Merges the tests in the journals into `tests.jsonl` and `tests.c`.

mod batch;
mod c_file;
mod c_layout;
mod c_rows;
mod c_stubs;
mod case;
mod json;
mod sort;
mod view;

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use spandrel_context::{PathGoal, PathTest};
use spandrel_core::paths::{Finished, Search, Summary};
use spandrel_path_search::{Identity, each_finished};

use super::subject::Subject;
use crate::folder::Folder;
use batch::{Batch, Failure};
use c_file::CFile;
use c_layout::{Layout, Style};
pub(super) use case::Case;
use sort::Sorter;
use view::View;

const SORT_MEMORY_BYTES: usize = 2 << 20;
const FAILURES_SHOWN: usize = 10;

fn styles(subject: &Subject) -> &'static [Style] {
    if subject.request.emits_unity { &[Style::Table, Style::Unity] } else { &[Style::Table] }
}

/// The JSON file, and then one for each style.
pub(super) fn files(subject: &Subject) -> Vec<String> {
    let name = |style: &Style| match style {
        Style::Table => "tests.c".into(),
        Style::Unity => format!("test_{}.c", c_layout::identifier(&subject.plan.call.function.name)),
    };
    ["tests.jsonl".into()].into_iter().chain(styles(subject).iter().map(name)).collect()
}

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

    /// Gives the tests of the suite in order: each encoded, with its shard and worker and the goals that need it.
    fn finish(
        self,
        subject: &Subject,
        mut each: impl FnMut(&[u8], (u32, u32), Vec<PathGoal>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut last_path, mut candidates) = (None::<Vec<u8>>, Vec::<PathTest>::new());
        self.sorter.finish(|order, value| {
            let (label, test) = value.split_at(size_of::<Label>());
            let [path_length, shard, worker] = [0, 1, 2].map(|at| u32::from_le_bytes(label.as_chunks().0[at]));
            let path = order.get(..path_length as usize).unwrap_or(order);
            if last_path.as_deref() == Some(path) {
                return Ok(());
            }
            path.clone_into(last_path.get_or_insert_default());
            match subject.goals {
                Some(_) => candidates.push(spandrel_workers::decode(test)?),
                None => each(test, (shard, worker), Vec::new())?,
            }
            Ok(())
        })?;
        let selected = subject.goals.as_ref().map(|goals| goals.select(candidates)).unwrap_or_default();
        selected.into_iter().try_for_each(|(test, goals)| each(&spandrel_workers::encode(&test), (0, 0), goals))
    }

    pub(super) fn each_case(
        self,
        subject: &Subject,
        search: &Search,
        mut each: impl FnMut(Case) -> Result<()>,
    ) -> Result<()> {
        let (view, mut count) = (View::new(&subject.plan, &subject.image, search), 0);
        Ok(self.finish(subject, |test, _, goals| {
            count += 1;
            each(Case::new(&view, count - 1, spandrel_workers::decode(test)?, &goals)).map_err(io::Error::other)
        })?)
    }

    /// Each file appears whole or not at all, so shards may write them at the same time.
    pub(super) fn write(self, folder: &Folder, subject: &Subject, search: &Search, threads: usize) -> Result<Written> {
        let (view, styles, names) = (View::new(&subject.plan, &subject.image, search), styles(subject), files(subject));
        let layout = Layout::new(&view);
        let c_file = |&style: &Style| CFile { subject, view: &view, layout: &layout, style, folder: folder.root() };
        let create = |_| tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&self.scratch);
        let mut files = names.iter().map(create).collect::<io::Result<Vec<_>>>()?;
        for (file, style) in files[1..].iter_mut().zip(styles) {
            file.write_all(c_file(style).head().as_bytes())?;
        }

        let workers: BTreeMap<(u32, u32), usize> = search.workers().zip(0..).collect();
        let mut written = Written { summary: Summary::default(), failures: Vec::new() };
        let (mut shares, mut test_names) = (vec![0; workers.len()], Vec::new());
        std::thread::scope(|scope| {
            let (mut batch, mut number, mut busy) = (Batch::default(), 0, VecDeque::new());
            let mut hand_over = |batch: Batch, most_busy: usize| {
                busy.push_back(scope.spawn(|| batch.format(&view, &layout, styles)));
                for done in busy.drain(..busy.len().saturating_sub(most_busy)) {
                    let text = done.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                    for (file, bytes) in files.iter_mut().zip([&text.lines].into_iter().chain(&text.rows)) {
                        file.write_all(bytes)?;
                    }
                    test_names.extend(text.names);
                    written.summary.failures += text.failure_count;
                    written.failures.extend(text.failures);
                    written.failures.truncate(FAILURES_SHOWN);
                }
                io::Result::Ok(())
            };
            self.finish(subject, |test, worker, goals| {
                // Another shard may have gone on since `search` was folded.
                shares[workers.get(&worker).copied().unwrap_or(0)] += 1;
                batch.push(number, test, goals);
                number += 1;
                if batch.is_full() { hand_over(std::mem::take(&mut batch), threads) } else { Ok(()) }
            })?;
            hand_over(batch, 0)
        })
        .context("cannot write the tests")?;
        (written.summary.paths, written.summary.paths_per_worker) = (shares.iter().sum(), shares);
        for (file, style) in files[1..].iter_mut().zip(styles) {
            file.write_all(c_file(style).tail(written.summary.paths, &test_names).as_bytes())?;
        }
        for (name, file) in names.iter().zip(files) {
            file.persist(folder.root().join(name)).with_context(|| format!("cannot write {name}"))?;
        }
        Ok(written)
    }
}
