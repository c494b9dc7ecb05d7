//! Folding a shard's journal into its state, from the start or from a checkpoint.

use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use spandrel_core::events::Event;
use spandrel_core::schedule::Scheduler;
use spandrel_core::state::Campaign;
use spandrel_journal::{Locked, Position, ReadError, Reader, WriteError, Writer, checkpoint};
use spandrel_workers::{decode, encode};

use crate::folder::Folder;

const STAMP_BYTES: usize = 16;

pub(crate) struct History {
    pub campaign: Campaign,
    pub scheduler: Scheduler,
    /// At the journal's end.
    pub reader: Reader,
    /// How much the fold had to read.
    pub folded: Backlog,
}

/// A journal as an audit reads it: without the scheduler.
pub(crate) struct Visited {
    pub campaign: Campaign,
    /// At the journal's end, unless the visitor stopped the fold.
    pub reader: Reader,
}

/// The records since the last checkpoint.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    records: u64,
    bytes: u64,
}

impl Backlog {
    /// Either takes about a tenth of a second to fold. A shorter journal has no checkpoint, and is always verified whole.
    const MAX_RECORDS: u64 = 100_000;
    const MAX_BYTES: u64 = 64 << 20;

    pub(crate) fn add(&mut self, payload: &[u8]) {
        self.records += 1;
        self.bytes += payload.len() as u64;
    }

    pub(crate) fn needs_checkpoint(self) -> bool {
        self.records >= Self::MAX_RECORDS || self.bytes >= Self::MAX_BYTES
    }
}

/// A record, with the state just before it.
pub(crate) struct Moment<'a> {
    pub sequence: u64,
    pub event: &'a Event,
    pub before: &'a Campaign,
}

/// The state at the journal's end, verified from the last checkpoint on.
pub(crate) fn load(folder: &Folder, shard: u32) -> Result<History> {
    let open_at = |position| Reader::open_at(&folder.journal(shard), folder.access(), position);
    let (position, state) = load_checkpoint(folder, shard).unwrap_or_default();
    let (reader, (mut campaign, mut scheduler)) = match open_at(position) {
        Err(ReadError::ForeignPosition { .. }) => (open_at(Position::default()), Default::default()),
        reader => (reader, state),
    };
    let (mut reader, mut folded) = (reader?, Backlog::default());
    while let Some(record) = reader.next()? {
        let place = || unusable(record.sequence, shard);
        let event = Event::decode(record.kind, record.payload).with_context(place)?;
        scheduler.apply(&mut campaign, &event).with_context(place)?;
        folded.add(record.payload);
    }
    Ok(History { campaign, scheduler, reader, folded })
}

fn unusable(sequence: u64, shard: u32) -> String {
    format!("cannot use record {sequence} of journal/{shard}")
}

/// Becomes the shard's one writer, and loads its state.
pub(crate) fn lock(folder: &Folder, shard: u32) -> Result<(Locked, History)> {
    let lock = Writer::lock(&folder.journal(shard))?;
    let history = load(folder, shard)?;
    // A checkpoint hides damage before it, and nothing that is written after damage can be replayed or salvaged.
    if history.folded.records < history.reader.position().records() {
        Reader::open(&folder.journal(shard), folder.access())?.verify()?;
    }
    Ok((lock, history))
}

/// The same, but a shard that has no journal yet is given none: an empty one would count as an interrupted shard.
pub(crate) fn lock_if_present(folder: &Folder, shard: u32) -> Result<Option<(Locked, History)>> {
    folder.journal(shard).exists().then(|| lock(folder, shard)).transpose()
}

/// The state of the first shard that got as far as starting a stretch.
pub(crate) fn first_started(folder: &Folder) -> Result<Campaign> {
    for shard in folder.shards()? {
        let campaign = load(folder, shard)?.campaign;
        if campaign.has_started() {
            return Ok(campaign);
        }
    }
    bail!(
        "the campaign in {} is not set up yet; unless its `spandrel run` is just starting, repeat that",
        folder.root().display()
    )
}

/// Verifies and folds every record, showing each to `visitor` first.
pub(crate) fn visit(
    folder: &Folder,
    shard: u32,
    mut visitor: impl FnMut(&Moment) -> Result<ControlFlow<()>>,
) -> Result<Visited> {
    let mut reader = Reader::open(&folder.journal(shard), folder.access())?;
    let mut campaign = Campaign::default();
    while let Some(record) = reader.next()? {
        let place = || unusable(record.sequence, shard);
        let event = Event::decode(record.kind, record.payload).with_context(place)?;
        if visitor(&Moment { sequence: record.sequence, event: &event, before: &campaign })?.is_break() {
            break;
        }
        campaign.apply(&event).with_context(place)?;
    }
    Ok(Visited { campaign, reader })
}

/// The state as a checkpoint holds it.
pub(crate) fn checkpoint_bytes(campaign: &Campaign, scheduler: &Scheduler) -> Vec<u8> {
    let mut bytes = encode(&(campaign, scheduler));
    bytes.extend_from_slice(&build_stamp());
    bytes
}

pub(crate) fn save_checkpoint(folder: &Folder, shard: u32, position: Position, bytes: &[u8]) -> Result<(), WriteError> {
    checkpoint::save(&checkpoint_path(folder, shard), position, bytes)
}

fn load_checkpoint(folder: &Folder, shard: u32) -> Option<(Position, (Campaign, Scheduler))> {
    let (position, bytes) = checkpoint::load(&checkpoint_path(folder, shard))?;
    Some((position, decode(bytes.strip_suffix(&build_stamp())?).ok()?))
}

fn checkpoint_path(folder: &Folder, shard: u32) -> PathBuf {
    folder.cache(shard).join("checkpoint")
}

/// Another build of Spandrel may lay the state out otherwise, and validation would not notice.
fn build_stamp() -> [u8; STAMP_BYTES] {
    let executable = std::fs::metadata("/proc/self/exe").ok();
    let stamp = executable.map_or(0, |file| u128::from(file.size()) << 64 | u128::from(file.mtime() as u64));
    stamp.to_le_bytes()
}
