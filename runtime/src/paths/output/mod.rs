//! Merges the tests in the journals into `tests.jsonl` and `tests.c`.

mod c_file;
mod c_layout;
mod c_rows;
mod json;
mod sort;
mod view;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use spandrel_context::{PathEnding, PathTest};
use spandrel_core::paths::{Search, Summary};
use tempfile::NamedTempFile;

use super::journals;
use super::subject::Subject;
use crate::folder::Folder;
use c_file::CFile;
use c_layout::Layout;
use sort::Sorter;
use view::View;

pub(super) const FILES: [&str; 2] = ["tests.jsonl", "tests.c"];
const SORT_MEMORY_BYTES: usize = 2 << 20;
const FAILURES_SHOWN: usize = 10;

pub(super) struct Written {
    pub(super) summary: Summary,
    /// The first few, each as its line's number, what is wrong, and the line.
    pub(super) failures: Vec<(u64, String, Vec<u8>)>,
}

/// Each file appears whole or not at all, so shards may write them at the same time.
pub(super) fn write(folder: &Folder, subject: &Subject, search: &Search) -> Result<Written> {
    let scratch = folder.cache(search.started().shard.index);
    fs::create_dir_all(&scratch)?;
    let workers: BTreeMap<(u32, u32), u32> = search.workers().zip(0..).collect();
    let mut sorter = Sorter::new(&scratch, SORT_MEMORY_BYTES);
    journals::each_finished(folder, subject.identity, |shard, finished| {
        // Another shard may have gone on since `search` was folded.
        let worker = workers.get(&(shard, finished.worker)).copied().unwrap_or(0);
        for mut test in finished.tests {
            sorter.add(|bytes| {
                let order = std::mem::take(&mut test.order);
                bytes.extend_from_slice(&order);
                bytes.extend(worker.to_le_bytes());
                bytes.extend_from_slice(&spandrel_journal::encode(&test));
                order.len()
            })?;
        }
        Ok(())
    })?;

    let baseline = search.baseline().map_or(&[][..], |baseline| &baseline.globals);
    let view = View::new(&subject.plan, &subject.image, baseline, search.changed_objects());
    let layout = Layout::new(&view);
    let c_file = CFile { subject, view: &view, layout: &layout };
    let create = || {
        let file = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&scratch)?;
        io::Result::Ok(BufWriter::with_capacity(256 << 10, file))
    };
    let (mut lines, mut table) = (create()?, create()?);
    table.write_all(c_file.head().as_bytes())?;
    let summary = Summary { paths_per_worker: vec![0; workers.len()], ..Summary::default() };
    let mut written = Written { summary, failures: Vec::new() };
    let (mut last_path, mut text) = (Vec::new(), Vec::new());
    sorter.finish(|order, value| {
        let (worker, test) = value.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
        let test: PathTest = spandrel_journal::decode(test).map_err(io::Error::other)?;
        let path = order.get(..test.path_length as usize).unwrap_or(order);
        let summary = &mut written.summary;
        if summary.paths > 0 && path == last_path {
            return Ok(());
        }
        path.clone_into(&mut last_path);
        text.clear();
        c_rows::write_row(&view, &layout, &test, summary.paths, &mut text);
        table.write_all(&text)?;
        text.clear();
        json::write_line(&view, &test, &mut text);
        summary.paths += 1;
        summary.paths_per_worker[u32::from_le_bytes(*worker) as usize] += 1;
        summary.failures += u64::from(test.ending.is_failure());
        if test.ending.is_failure() && written.failures.len() < FAILURES_SHOWN {
            written.failures.push((summary.paths, describe(&view, test.ending), text.clone()));
        }
        lines.write_all(&text)
    })?;
    table.write_all(c_file.tail(written.summary.paths).as_bytes())?;
    for (name, writer) in FILES.into_iter().zip([lines, table]) {
        let file: NamedTempFile = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.persist(folder.root().join(name)).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(written)
}

fn describe(view: &View, ending: PathEnding) -> String {
    let PathEnding::Crashed { kind, offset } = ending else { return "the oracle rejects the result".into() };
    let place = view.line(offset).map_or(String::new(), |source| format!(" at {}:{}", source.file, source.line));
    format!("{}{place}", view::cause(kind))
}
