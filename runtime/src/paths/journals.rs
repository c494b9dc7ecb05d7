//! Reading the journals of all shards of a path search.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use spandrel_core::paths::{self, Finished, Search};
use spandrel_journal::{Access, Reader, Record};

use crate::folder::{Folder, Purpose, with_remedy};

/// Reading the shards in turn keeps a task and the record that spawned it close together.
const RECORDS_PER_TURN: usize = 256;

pub(super) type Identity = [u8; 32];

struct Follower {
    reader: Reader,
    /// The search that the next record belongs to.
    identity: Option<Identity>,
}

/// A folder holds one search for each build and set of options that it has been used with.
pub(super) struct Journals {
    folder: Folder,
    followers: BTreeMap<u32, Follower>,
    /// The shard that this process writes. Of the others it then reads only what they have synced.
    own: Option<u32>,
    is_writing: bool,
    pub(super) searches: BTreeMap<Identity, Search>,
}

impl Journals {
    pub(super) fn read(folder: &Folder, own: Option<u32>) -> Result<Self> {
        let mut journals = Self {
            folder: folder.clone(),
            followers: BTreeMap::new(),
            own,
            is_writing: false,
            searches: BTreeMap::new(),
        };
        journals.follow(|_, _, _| Ok(()))?;
        Ok(journals)
    }

    /// Folds what has been appended since the last call, and shows each finished task to `seen`, with its shard.
    pub(super) fn follow(&mut self, mut seen: impl FnMut(Identity, u32, Finished) -> Result<()>) -> Result<()> {
        for shard in self.folder.shards()? {
            if !(self.followers.contains_key(&shard) || self.is_writing && self.own == Some(shard)) {
                let mut reader = open(&self.folder, shard)?;
                if self.own.is_some_and(|own| own != shard) {
                    reader = reader.synced_only().map_err(with_remedy)?;
                }
                self.followers.insert(shard, Follower { reader, identity: None });
            }
        }
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            for (&shard, Follower { reader, identity }) in &mut self.followers {
                for _ in 0..RECORDS_PER_TURN {
                    let Some(record) = reader.next().map_err(with_remedy)? else { break };
                    has_more = true;
                    let number = record.sequence;
                    fold(&mut self.searches, shard, identity, &record, &mut seen)
                        .with_context(|| format!("record {number} in {}", self.folder.journal(shard).display()))?;
                }
            }
        }
        Ok(())
    }

    /// Gives up the reader of `shard`, which is at its end, to the writer.
    pub(super) fn take_over(&mut self, shard: u32) -> Result<Reader> {
        self.is_writing = true;
        self.followers.remove(&shard).map_or_else(|| open(&self.folder, shard), |follower| Ok(follower.reader))
    }

    /// The search that was started last.
    pub(super) fn latest(&self) -> Option<&Search> {
        self.searches.values().max_by_key(|search| search.started().unix_milliseconds)
    }
}

/// Another machine may be writing any of them, so none is mapped.
pub(super) fn open(folder: &Folder, shard: u32) -> Result<Reader> {
    Reader::open(&folder.journal(shard), Access::Read).map_err(with_remedy)
}

fn fold(
    searches: &mut BTreeMap<Identity, Search>,
    shard: u32,
    identity: &mut Option<Identity>,
    record: &Record,
    seen: &mut impl FnMut(Identity, u32, Finished) -> Result<()>,
) -> Result<()> {
    if Purpose::of(record) == Purpose::Campaign && identity.is_none() {
        bail!("this folder holds a campaign, not a path search; choose another folder");
    }
    match (
        paths::Record::decode(record.kind, record.payload)?,
        identity.and_then(|identity| searches.get_mut(&identity)),
    ) {
        (paths::Record::Started(started), _) => {
            searches.entry(started.identity).or_insert_with(|| Search::new(&started)).start(&started);
            *identity = Some(started.identity);
        }
        (paths::Record::Baseline(baseline), Some(search)) => search.set_baseline(baseline),
        (paths::Record::Finished(finished), Some(search)) => {
            search.finish(shard, &finished);
            seen(search.started().identity, shard, finished)?;
        }
        (paths::Record::SetAside(set_aside), Some(search)) => search.set_aside(&set_aside),
        (paths::Record::Stopped(stopped), Some(search)) => search.stop(stopped),
        (_, None) => bail!("it belongs to no search"),
    }
    Ok(())
}

/// Visits the finished tasks of one search, with their shards.
pub(super) fn each_finished(
    folder: &Folder,
    identity: Identity,
    mut visit: impl FnMut(u32, Finished) -> Result<()>,
) -> Result<()> {
    for shard in folder.shards()? {
        let (mut reader, mut is_wanted) = (open(folder, shard)?, false);
        while let Some(record) = reader.next().map_err(with_remedy)? {
            match paths::Record::decode(record.kind, record.payload)? {
                paths::Record::Started(started) => is_wanted = started.identity == identity,
                paths::Record::Finished(finished) if is_wanted => visit(shard, finished)?,
                _ => {}
            }
        }
    }
    Ok(())
}
