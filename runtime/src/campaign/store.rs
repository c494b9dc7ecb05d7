//! A shard's state together with its journal, so that neither changes without the other.

use anyhow::{Context, Result, ensure};
use spandrel_core::events::{Arrived, Event};
use spandrel_core::schedule::Scheduler;
use spandrel_core::state::{Campaign, Effect};
use spandrel_journal::{Locked, Writer};

use super::history::{self, Backlog, History};
use crate::folder::{Folder, note_cut};

pub(crate) const NO_ROOM_FOR_SEEDS: &str = "the seeds and kept tests would hold more than 1 GiB in all; give fewer";

pub(crate) struct Store {
    folder: Folder,
    shard: u32,
    campaign: Campaign,
    scheduler: Scheduler,
    writer: Writer,
    backlog: Backlog,
}

impl Store {
    /// `history` must have been read to its end under `lock`.
    pub(crate) fn open(folder: &Folder, shard: u32, lock: Locked, history: History) -> Result<Self> {
        let (writer, torn_tail) = lock.resume(history.reader)?;
        torn_tail.iter().for_each(note_cut);
        Ok(Self {
            folder: folder.clone(),
            shard,
            campaign: history.campaign,
            scheduler: history.scheduler,
            writer,
            backlog: history.folded,
        })
    }

    pub(crate) fn campaign(&self) -> &Campaign {
        &self.campaign
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub(crate) fn into_campaign(self) -> Campaign {
        self.campaign
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(crate) fn journal_bytes(&self) -> u64 {
        self.writer.size()
    }

    pub(crate) fn record(&mut self, event: impl Into<Event>) -> Result<Vec<Effect>> {
        let event = event.into();
        self.record_encoded(&event, &event.encode())
    }

    /// Journals the seeds that are new.
    pub(crate) fn record_seeds(&mut self, seeds: impl IntoIterator<Item = Arrived>) -> Result<()> {
        for seed in seeds {
            if !self.campaign.has_seed(&seed) {
                ensure!(self.campaign.progress().has_room_for(&seed.test), NO_ROOM_FOR_SEEDS);
                self.record(seed)?;
            }
        }
        Ok(())
    }

    /// The fold comes first, so that an event which it refuses never reaches the disk.
    pub(crate) fn record_encoded(&mut self, event: &Event, payload: &[u8]) -> Result<Vec<Effect>> {
        let effects = self
            .scheduler
            .apply(&mut self.campaign, event)
            .with_context(|| format!("cannot journal a `{}` event", event.name()))?;
        self.writer.append_bytes(event.kind(), payload)?;
        self.backlog.add(payload);
        Ok(effects)
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        Ok(self.writer.sync()?)
    }

    /// Saves the state if the journal has grown enough and `room` bytes hold it. Returns whether it did.
    pub(crate) fn checkpoint_if_due(&mut self, room: u64) -> Result<bool> {
        if !self.backlog.needs_checkpoint() {
            return Ok(false);
        }
        self.backlog = Backlog::default();
        self.sync()?;
        let bytes = history::checkpoint_bytes(&self.campaign, &self.scheduler);
        let fits = (bytes.len() as u64) < room;
        if fits {
            history::save_checkpoint(&self.folder, self.shard, self.writer.position(), &bytes)?;
        }
        Ok(fits)
    }
}
