//! The descriptors that a server has at its snapshot, with which each run begins.

use super::{Files, channels::Channel, descriptors::Kind, path::Path};
use crate::{
    linux::Failure,
    protocol::{self, Open, Server},
    reader::Reader,
};

fn kind(descriptor: &protocol::Descriptor) -> Kind {
    let (first, second) = (descriptor.first, descriptor.second);
    match Open::decode(descriptor.open) {
        Open::Stream => Kind::Memory(first as usize),
        Open::Null => Kind::Null,
        Open::Random => Kind::Random,
        Open::File => Kind::Held(descriptor.number),
        Open::Log => Kind::Log,
        Open::Listener => Kind::Listener,
        Open::Connection => Kind::Connection,
        Open::Channel => Kind::Channel(Channel { from: first as u8, to: second as u8 }),
        Open::Counter => Kind::Counter,
        Open::Epoll => Kind::Epoll,
        Open::Quiet => Kind::Quiet,
        Open::Unknown | Open::Duplicate => Kind::Unknown,
    }
}

impl Files {
    pub(crate) fn inherit(&mut self, server: Server, request: &mut Reader) -> Result<(), Failure> {
        self.dialogue.set_up(server, request);
        self.dialogue.is_queued = !self.dialogue.is_within();
        for _ in 0..request.word() {
            let descriptor: protocol::Descriptor = request.record();
            let original = (Open::decode(descriptor.open) == Open::Duplicate).then_some(descriptor.first);
            self.descriptors.inherit(&descriptor, kind(&descriptor), original)?;
        }
        for _ in 0..request.word() {
            let protocol::Watch { set, descriptor, events, data } = request.record();
            let is_new = matches!(self.kind(descriptor), Some(Kind::Listener | Kind::Connection));
            self.watch(set, descriptor, events as u32, data, is_new)?;
        }
        for _ in 0..request.word() {
            self.logs.push(Path::from(request.bytes()))?;
        }
        self.inherited = self.descriptors;
        self.is_servers = true;
        Ok(())
    }
}
