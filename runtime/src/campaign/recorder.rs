//! All that a running stretch writes: records, checkpoints and the folders that follow from them, within `--max-disk`.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::{Event, PageHash, Pages, TestIndex};
use spandrel_core::schedule::Scheduler;
use spandrel_core::state::{Campaign, Effect};

use super::disk::{DiskBudget, folder_bytes_for};
use super::{Store, outputs};
use crate::folder::Folder;

/// With the time that a sync takes, nothing stays unsynced for a second.
const SYNC_INTERVAL: Duration = Duration::from_millis(600);

pub(super) struct Recorder {
    store: Store,
    disk: DiskBudget,
    /// A record has been refused. Later ones may build on it, so none may follow, however small.
    is_full: bool,
    pages_stored: HashSet<PageHash>,
    /// Folders are written only for what is synced, or a power loss could leave one that the journal lacks.
    unwritten: BTreeSet<TestIndex>,
    synced: Instant,
}

impl Recorder {
    pub(super) fn new(store: Store) -> Self {
        Self {
            disk: DiskBudget::new(&store),
            store,
            is_full: false,
            pages_stored: HashSet::new(),
            unwritten: BTreeSet::new(),
            synced: Instant::now(),
        }
    }

    pub(super) fn campaign(&self) -> &Campaign {
        self.store.campaign()
    }

    pub(super) fn scheduler(&self) -> &Scheduler {
        self.store.scheduler()
    }

    pub(super) fn folder(&self) -> &Folder {
        self.store.folder()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    /// The folder's size, if that is near its limit.
    pub(super) fn size_near_limit(&self) -> Option<u64> {
        self.disk.is_nearly_spent(&self.store).then(|| self.disk.used(&self.store))
    }

    /// A worker knows only which pages it has sent itself.
    pub(super) fn drop_stored_pages(&mut self, record: &mut Pages) {
        record.pages.retain(|(hash, _)| self.pages_stored.insert(*hash));
    }

    /// `None` if the folder has no room for the event. Room is kept for those that close a stretch.
    pub(super) fn record(&mut self, event: &Event, payload: &[u8]) -> Result<Option<Vec<Effect>>> {
        let folder_bytes = folder_bytes_for(self.campaign(), event);
        if !matches!(event, Event::Tick(_) | Event::Stopped(_) | Event::Notified(_)) {
            self.is_full |= payload.len() as u64 + folder_bytes > self.disk.room(&self.store);
            if self.is_full {
                return Ok(None);
            }
        }
        let effects = self.store.record_encoded(event, payload)?;
        for effect in &effects {
            self.disk.promise(folder_bytes);
            if let Effect::TestKept(test) | Effect::ExpectationChanged(test) = effect {
                self.unwritten.insert(*test);
            }
        }
        Ok(Some(effects))
    }

    /// Syncs the journal, and returns the alarm's folder.
    pub(super) fn write_alarm(&mut self, id: AlarmId) -> Result<PathBuf> {
        self.store.sync()?;
        outputs::write_alarm(self.folder(), self.campaign(), id)
    }

    /// Lets readers see the records, and settles if it is time to.
    pub(super) fn publish(&mut self) -> Result<()> {
        self.store.flush()?;
        if self.synced.elapsed() >= SYNC_INTERVAL { self.settle() } else { Ok(()) }
    }

    /// Syncs the journal, and then writes what follows from it.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.synced = Instant::now();
        self.store.sync()?;
        for test in std::mem::take(&mut self.unwritten) {
            outputs::write_test(self.folder(), self.campaign(), test)?;
        }
        let checkpointed = self.store.checkpoint_if_due(self.disk.room(&self.store))?;
        if checkpointed || self.disk.is_stale() {
            self.disk = DiskBudget::new(&self.store);
        }
        Ok(())
    }

    /// Gives up the journal's lock.
    pub(super) fn into_campaign(self) -> Campaign {
        self.store.into_campaign()
    }
}
