//! Following the other shards' journals through the shared folder.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use anyhow::Result;
use spandrel_core::events::{Arrival, Arrived, Event, TestIndex};
use spandrel_core::state::{Alarm, Campaign, Origin};
use spandrel_journal::{Access, Reader};

use crate::folder::Folder;
use crate::terminal;

/// A shard that starts late catches up in slices, so that its own workers are not kept waiting.
const READ_SLICE: Duration = Duration::from_millis(20);
/// The kinds that can matter to another shard. The rest, contexts above all, are not decoded.
const SHARED_KINDS: [&str; 5] = ["modules", "input", "mutations", "lift", "alarm"];

struct Peer {
    /// `None` once its journal has proved unreadable.
    reader: Option<Reader>,
    fingerprint: [u8; 32],
}

#[derive(Default)]
pub(crate) struct Peers {
    peers: BTreeMap<u32, Peer>,
    /// Their origins are not kept.
    pub alarms: Vec<Alarm>,
}

impl Peers {
    /// The tests that other shards have synced since the last call. Many will hold nothing new.
    pub(crate) fn read(&mut self, folder: &Folder, campaign: &Campaign) -> Vec<Arrived> {
        let own = campaign.stretch().policy.shard.index;
        let mut offers = Vec::new();
        for shard in folder.shards().unwrap_or_default().into_iter().filter(|shard| *shard != own) {
            if let Err(error) = self.read_peer(folder, shard, campaign.build().fingerprint(), &mut offers) {
                terminal::note(format!("warning: shard {shard} is no longer followed: {error}"));
                self.peers.insert(shard, Peer { reader: None, fingerprint: [0; 32] });
            }
        }
        offers
    }

    fn read_peer(&mut self, folder: &Folder, shard: u32, build: [u8; 32], offers: &mut Vec<Arrived>) -> Result<()> {
        let peer = match self.peers.entry(shard) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let reader = Reader::open(&folder.journal(shard), Access::Read)?.synced_only()?;
                entry.insert(Peer { reader: Some(reader), fingerprint: [0; 32] })
            }
        };
        let (Some(reader), began) = (&mut peer.reader, Instant::now()) else { return Ok(()) };
        while began.elapsed() < READ_SLICE
            && let Some(record) = reader.next()?
        {
            if !Event::name_of(record.kind).is_some_and(|name| SHARED_KINDS.contains(&name)) {
                continue;
            }
            match Event::decode(record.kind, record.payload)? {
                Event::Mapped(mapped) => peer.fingerprint = mapped.fingerprint(),
                Event::Triaged(triaged) => self.alarms.extend(Alarm::of(&triaged, Origin::Seed(TestIndex(0)))),
                Event::Arrived(seed @ Arrived { from: Arrival::Seed { .. }, .. }) => offers.push(seed),
                event => {
                    let Some(find) = event.find().filter(|find| !find.new_edges.is_empty()) else { continue };
                    // Another build's edges mean nothing here. Its test is still good, and a survey will measure it.
                    let edges = if peer.fingerprint == build { find.new_edges.clone() } else { Vec::new() };
                    offers.push(Arrived { from: Arrival::Import { shard, edges }, test: find.test.clone() });
                }
            }
        }
        Ok(())
    }
}
