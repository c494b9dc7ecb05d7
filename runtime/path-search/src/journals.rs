//! Reading the journals of all shards of a path search.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use spandrel_core::paths::{Finished, Record, Search};
use spandrel_journal::{Access, Reader, Shards};

/// Reading the shards in turn keeps a task and the record that spawned it close together.
const RECORDS_PER_TURN: usize = 256;

pub type Identity = [u8; 32];

struct Follower {
    reader: Reader,
    /// The search that the next record belongs to.
    identity: Option<Identity>,
}

/// A folder holds one search for each build and set of options that it has been used with.
pub(crate) struct Journals {
    shards: Shards,
    followers: BTreeMap<u32, Follower>,
    /// The shard that this process writes. Of the others it then reads only what they have synced.
    own: Option<u32>,
    is_writing: bool,
    pub(crate) searches: BTreeMap<Identity, Search>,
}

impl Journals {
    pub(crate) fn read(shards: &Shards, own: Option<u32>) -> Result<Self> {
        let mut journals = Self {
            shards: shards.clone(),
            followers: BTreeMap::new(),
            own,
            is_writing: false,
            searches: BTreeMap::new(),
        };
        journals.follow(|_, _, _| Ok(()))?;
        Ok(journals)
    }

    /// Folds what has been appended since the last call, and shows each finished task to `seen`, with its shard.
    pub(crate) fn follow(&mut self, mut seen: impl FnMut(Identity, u32, Finished) -> Result<()>) -> Result<()> {
        for shard in self.shards.list()? {
            if !(self.followers.contains_key(&shard) || self.is_writing && self.own == Some(shard)) {
                let mut reader = open(&self.shards, shard)?;
                if self.own.is_some_and(|own| own != shard) {
                    reader = reader.synced_only()?;
                }
                self.followers.insert(shard, Follower { reader, identity: None });
            }
        }
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            for (&shard, Follower { reader, identity }) in &mut self.followers {
                for _ in 0..RECORDS_PER_TURN {
                    let Some(record) = reader.next()? else { break };
                    has_more = true;
                    let number = record.sequence;
                    fold(&mut self.searches, shard, identity, (record.kind, record.payload), &mut seen)
                        .with_context(|| format!("record {number} in {}", self.shards.journal(shard).display()))?;
                }
            }
        }
        Ok(())
    }

    /// Gives up the reader of `shard`, which is at its end, to the writer.
    pub(crate) fn take_over(&mut self, shard: u32) -> Result<Reader> {
        self.is_writing = true;
        self.followers.remove(&shard).map_or_else(|| open(&self.shards, shard), |follower| Ok(follower.reader))
    }

    /// The search that was started last.
    pub(crate) fn latest(&self) -> Option<&Search> {
        self.searches.values().max_by_key(|search| search.started().unix_milliseconds)
    }
}

/// Another machine may be writing any of them, so none is mapped.
fn open(shards: &Shards, shard: u32) -> Result<Reader> {
    Ok(Reader::open(&shards.journal(shard), Access::Read)?)
}

fn fold(
    searches: &mut BTreeMap<Identity, Search>,
    shard: u32,
    identity: &mut Option<Identity>,
    (kind, payload): (u16, &[u8]),
    seen: &mut impl FnMut(Identity, u32, Finished) -> Result<()>,
) -> Result<()> {
    if Record::name_of(kind).is_none() && identity.is_none() {
        bail!("this folder holds a campaign, not a path search; choose another folder");
    }
    let record = Record::decode(kind, payload)?;
    if let Record::Started(started) = &record {
        searches.entry(started.identity).or_insert_with(|| Search::new(started));
        *identity = Some(started.identity);
    }
    let search = identity.and_then(|identity| searches.get_mut(&identity)).context("it belongs to no search")?;
    search.apply(shard, &record);
    match record {
        Record::Finished(finished) => seen(search.started().identity, shard, finished),
        _ => Ok(()),
    }
}

/// The search that was started last, over all shards.
pub fn latest_search(shards: &Shards) -> Result<Search> {
    let search = Journals::read(shards, None)?.latest().cloned();
    search.with_context(|| format!("no search has started in {}; repeat its command", shards.root().display()))
}

/// Visits the finished tasks of one search, with their shards.
pub fn each_finished(
    shards: &Shards,
    identity: Identity,
    mut visit: impl FnMut(u32, Finished) -> Result<()>,
) -> Result<()> {
    for shard in shards.list()? {
        let (mut reader, mut is_wanted) = (open(shards, shard)?, false);
        while let Some(record) = reader.next()? {
            match Record::decode(record.kind, record.payload)? {
                Record::Started(started) => is_wanted = started.identity == identity,
                Record::Finished(finished) if is_wanted => visit(shard, finished)?,
                _ => {}
            }
        }
    }
    Ok(())
}
