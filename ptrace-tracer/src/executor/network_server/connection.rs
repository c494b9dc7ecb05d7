//! A snapshot within a dialogue keeps no connection, since its copies would share that. Each gets one of its own, in
//! the place of the one that the server had.

use std::io;

use libc::*;

use crate::{
    files::streams::FileId,
    kernel::{Tid, procfs},
    network::{
        dormant::Template,
        readiness::{Watch, epoll_set},
        sockets::socket_id,
    },
    quick::HeldConnection,
};

pub(super) struct Connection {
    /// The template that had it.
    pub holder: usize,
    descriptor: i32,
    listener: i32,
    flags: i32,
    /// The epoll sets that it was in.
    watches: Vec<(i32, Watch)>,
}

fn descriptors_of(tid: Tid, socket: FileId) -> Vec<i32> {
    let all = procfs::descriptors(tid).unwrap_or_default().into_iter();
    all.filter(|&descriptor| socket_id(tid, descriptor) == Some(socket)).collect()
}

impl Connection {
    /// `None` unless it has one descriptor, in a process that can accept another.
    pub(super) fn take_from(templates: &[Template], socket: FileId, listener: FileId) -> Option<Self> {
        let tids = templates.iter().map(|template| template.tree.root).enumerate();
        let held =
            tids.flat_map(|(index, tid)| descriptors_of(tid, socket).into_iter().map(move |one| (index, tid, one)));
        let [(holder, tid, descriptor)] = held.collect::<Vec<_>>()[..] else { return None };
        let sets = procfs::descriptors(tid).ok()?.into_iter();
        let watches = sets.flat_map(|set| epoll_set(tid, set).into_iter().map(move |watch| (set, watch)));
        let connection = Self {
            holder,
            descriptor,
            listener: *descriptors_of(tid, listener).first()?,
            flags: procfs::descriptor_flags(tid, descriptor)? & (O_NONBLOCK | O_CLOEXEC),
            watches: watches.filter(|(_, watch)| (watch.descriptor, watch.inode) == (descriptor, socket.1)).collect(),
        };
        tid.inject(SYS_close, &[descriptor as u64]).ok().map(|_| connection)
    }

    pub(super) fn place(&self) -> HeldConnection<'_> {
        HeldConnection { descriptor: self.descriptor, flags: self.flags, watches: &self.watches }
    }

    /// `tid` is a copy of the holder, and we have connected.
    pub(super) fn give_to(&self, tid: Tid) -> io::Result<Option<FileId>> {
        let descriptor = self.descriptor as u64;
        let accepted = tid.inject(SYS_accept4, &[self.listener as u64, 0, 0, self.flags as u64])?;
        if accepted != descriptor {
            tid.inject(SYS_dup3, &[accepted, descriptor, (self.flags & O_CLOEXEC) as u64])?;
            tid.inject(SYS_close, &[accepted])?;
        }
        for (set, Watch { events, data, .. }) in &self.watches {
            let event = [&events.to_le_bytes()[..], &data.to_le_bytes()].concat();
            tid.inject_with(SYS_epoll_ctl, &event, |event| vec![*set as u64, EPOLL_CTL_ADD as u64, descriptor, event])?;
        }
        Ok(socket_id(tid, self.descriptor))
    }
}
