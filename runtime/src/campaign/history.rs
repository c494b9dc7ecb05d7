//! Folding a shard's journal into its state, from the start or from a checkpoint.

use std::ops::{ControlFlow, Deref};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use spandrel_core::events::Event;
use spandrel_core::state::Campaign;
use spandrel_journal::{Locked, Position, ReadError, Reader, WriteError, Writer, checkpoint};

use crate::folder::{Folder, with_remedy};

const STAMP_BYTES: usize = 16;

pub(crate) struct History {
    pub campaign: Campaign,
    /// At the journal's end, unless a visitor stopped the fold.
    pub reader: Reader,
    /// How much the fold had to read.
    pub folded: Backlog,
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
    let whole = |_: &Moment| Ok(ControlFlow::Continue(()));
    let Some((position, campaign)) = load_checkpoint(folder, shard) else { return visit(folder, shard, whole) };
    match Reader::open_at(&folder.journal(shard), folder.access(), position) {
        Err(ReadError::ForeignPosition { .. }) => visit(folder, shard, whole),
        reader => fold(campaign, reader.map_err(with_remedy)?, shard, whole),
    }
}

/// Becomes the shard's one writer, and loads its state.
pub(crate) fn lock(folder: &Folder, shard: u32) -> Result<(Locked, History)> {
    let lock = Writer::lock(&folder.journal(shard))?;
    Ok((lock, load(folder, shard)?))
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
    visitor: impl FnMut(&Moment) -> Result<ControlFlow<()>>,
) -> Result<History> {
    let reader = Reader::open(&folder.journal(shard), folder.access()).map_err(with_remedy)?;
    fold(Campaign::default(), reader, shard, visitor)
}

fn fold(
    mut campaign: Campaign,
    mut reader: Reader,
    shard: u32,
    mut visitor: impl FnMut(&Moment) -> Result<ControlFlow<()>>,
) -> Result<History> {
    let mut folded = Backlog::default();
    while let Some(record) = reader.next().map_err(with_remedy)? {
        let place = || format!("cannot use record {} of journal/{shard}", record.sequence);
        let event = Event::decode(record.kind, record.payload).with_context(place)?;
        if visitor(&Moment { sequence: record.sequence, event: &event, before: &campaign })?.is_break() {
            break;
        }
        campaign.apply(&event).with_context(place)?;
        folded.add(record.payload);
    }
    Ok(History { campaign, reader, folded })
}

/// The state as a checkpoint holds it.
pub(crate) fn checkpoint_bytes(campaign: &Campaign) -> impl Deref<Target = [u8]> + use<> {
    let mut bytes = campaign.to_bytes();
    bytes.extend_from_slice(&build_stamp());
    bytes
}

pub(crate) fn save_checkpoint(folder: &Folder, shard: u32, position: Position, bytes: &[u8]) -> Result<(), WriteError> {
    checkpoint::save(&checkpoint_path(folder, shard), position, bytes)
}

fn load_checkpoint(folder: &Folder, shard: u32) -> Option<(Position, Campaign)> {
    let (position, bytes) = checkpoint::load(&checkpoint_path(folder, shard))?;
    Some((position, Campaign::from_bytes(bytes.strip_suffix(&build_stamp())?)?))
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
