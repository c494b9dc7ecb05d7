//! Keeping the output folder under `--max-disk`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use spandrel_core::events::{Event, Expected};
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;

use super::{Store, outputs};
use crate::folder::Folder;

const BLOCK_BYTES: u64 = 4096;
/// The unit of `st_blocks`, on any file system.
const STAT_BLOCK_BYTES: u64 = 512;
/// Room for the records that close a stretch, and for the file system's rounding.
const RESERVE_BYTES: u64 = 4 * BLOCK_BYTES;
/// Carving stops when this many fifths are used.
const THROTTLE_FIFTHS: u64 = 4;
/// What other shards and people add to the folder is noticed this often.
const MEASURE_INTERVAL: Duration = Duration::from_secs(30);

pub(crate) struct DiskBudget {
    limit: Option<u64>,
    /// The other shards are taken to write as fast as this one.
    shards: u64,
    measured_bytes: u64,
    measured_at: Instant,
    journal_bytes_then: u64,
    promised_bytes: u64,
}

impl DiskBudget {
    pub(crate) fn new(store: &Store) -> Self {
        let stretch = store.campaign().stretch();
        Self {
            limit: stretch.max_disk,
            shards: stretch.policy.shard.count.into(),
            measured_bytes: stretch.max_disk.map_or(0, |_| disk_usage(store.folder().root())),
            measured_at: Instant::now(),
            journal_bytes_then: store.journal_bytes(),
            promised_bytes: 0,
        }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.measured_at.elapsed() >= MEASURE_INTERVAL
    }

    pub(crate) fn used(&self, store: &Store) -> u64 {
        self.measured_bytes + (store.journal_bytes() - self.journal_bytes_then + self.promised_bytes) * self.shards
    }

    pub(crate) fn room(&self, store: &Store) -> u64 {
        self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.used(store) + RESERVE_BYTES) / self.shards)
    }

    pub(crate) fn is_nearly_spent(&self, store: &Store) -> bool {
        self.limit.is_some_and(|limit| self.used(store) >= limit / 5 * THROTTLE_FIFTHS)
    }

    /// Counts a folder that is about to be written.
    pub(crate) fn promise(&mut self, bytes: u64) {
        self.promised_bytes += bytes;
    }
}

/// Fails unless the folder can take these seeds, in its journal and as tests, and `other_bytes` besides.
pub(crate) fn ensure_room(
    folder: &Folder,
    limit: Option<u64>,
    seeds: impl Iterator<Item = SystemTest>,
    other_bytes: u64,
) -> Result<()> {
    let Some(limit) = limit else { return Ok(()) };
    let seed_bytes: u64 = seeds.map(|seed| seed.size() as u64 + folder_bytes(&seed, false)).sum();
    let needed = disk_usage(folder.root()) + seed_bytes + other_bytes + RESERVE_BYTES;
    ensure!(
        seed_bytes == 0 || needed <= limit,
        "with these seeds the folder would take about {} KiB, and --max-disk is {} KiB; raise it, or give fewer seeds",
        needed >> 10,
        limit >> 10
    );
    Ok(())
}

/// What the folder that this event may give rise to would take.
pub(crate) fn folder_bytes_for(campaign: &Campaign, event: &Event) -> u64 {
    if campaign.stretch().max_disk.is_none() {
        return 0;
    }
    let bytes = |test, is_alarm| folder_bytes(&outputs::completed(campaign, test, is_alarm), is_alarm);
    let stdout_bytes = |expected: &Option<Expected>| expected.as_ref().map_or(0, |one| one.stdout.len() as u64);
    match event {
        Event::Arrived(arrived) => bytes(&arrived.test, false),
        Event::Surveyed(surveyed) => {
            let files = surveyed.written.iter().flat_map(|written| &written.files);
            let lines = files.flat_map(|file| file.lines.iter().chain([&file.path, &file.state]));
            stdout_bytes(&surveyed.expected) + lines.map(|line| line.len() as u64 + 2).sum::<u64>()
        }
        Event::Triaged(triaged) => bytes(&triaged.test, true),
        _ => event.find().map_or(0, |find| bytes(&find.test, false) + stdout_bytes(&find.expected)),
    }
}

/// No less than a test's folder takes, with an alarm's report and script or all of `expect/` but stdout.
fn folder_bytes(test: &SystemTest, is_alarm: bool) -> u64 {
    let folders =
        test.files.iter().map(|file| file.path.iter().filter(|byte| **byte == b'/').count() + 1).sum::<usize>();
    let fixed_entries = if is_alarm { 12 } else { 11 };
    test.size() as u64 + (folders as u64 + fixed_entries) * BLOCK_BYTES
}

fn disk_usage(root: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = if path == root { path.metadata() } else { path.symlink_metadata() };
        let Ok(metadata) = metadata else { continue };
        bytes += metadata.len().max(metadata.blocks() * STAT_BLOCK_BYTES);
        if metadata.is_dir() {
            pending.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    bytes
}
