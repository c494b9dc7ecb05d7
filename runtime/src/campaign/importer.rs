//! The tests that reach a running campaign from outside: from `add`, from other shards and from AFL++.

use std::path::PathBuf;

use anyhow::Result;
use spandrel_core::events::Arrived;
use spandrel_core::state::{Alarm, Campaign};

use super::inbox;
use super::peers::Peers;
use crate::folder::Folder;
use crate::generators::afl::Exchange;

pub(super) struct Importer {
    peers: Peers,
    afl: Option<Exchange>,
}

impl Importer {
    pub(super) fn open(campaign: &Campaign) -> Result<Self> {
        Ok(Self { peers: Peers::default(), afl: Exchange::open(campaign)? })
    }

    /// What has come since the last call, and the delivery from `add` that holds some of it.
    pub(super) fn gather(&mut self, folder: &Folder, campaign: &Campaign) -> (Vec<Arrived>, Option<PathBuf>) {
        let (delivery, seeds) = inbox::peek(folder).unzip();
        let mut offers = seeds.unwrap_or_default();
        if campaign.stretch().policy.shard.count > 1 {
            offers.extend(self.peers.read(folder, campaign));
        }
        if let Some(afl) = &mut self.afl {
            offers.extend(afl.trade(campaign));
        }
        (offers, delivery)
    }

    pub(super) fn alarms_of_peers(&self) -> &[Alarm] {
        &self.peers.alarms
    }

    /// Gives AFL++ what it has not had yet.
    pub(super) fn close(self, campaign: &Campaign) {
        if let Some(mut afl) = self.afl {
            afl.give(campaign);
        }
    }
}
