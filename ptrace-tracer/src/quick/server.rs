//! Describes one process of a held server to the agent: its threads, and what its descriptors stand for.

use std::{
    fs, io,
    os::unix::fs::{FileTypeExt, MetadataExt},
};

use libc::*;
use spandrel_agent::protocol::{
    self, Descriptor, MAX_DESCRIPTORS, MAX_QUEUES, MAX_THREADS, NO_DEADLINE, Open, Outsider, Server,
};

use super::{request::Request, snapshot::agents_registers};
use crate::{
    confine::caps,
    files::{
        scratch::WORK,
        streams::{FileId, file_id},
    },
    kernel::{Tid, procfs, word},
    network::{
        Exchange,
        dormant::{Template, Thread},
        readiness::{Watch, epoll_set, have_input},
    },
    syscall::Awaited,
    target::Target,
    tracee::Tracee,
    world::{World, ids::FIRST_ID},
};

/// Where an XSAVE area has the SSE registers.
const SSE_REGISTERS: std::ops::Range<usize> = 160..416;

/// A snapshot, from the point of view of the process that gets the client.
pub(crate) struct HeldServer<'a> {
    pub template: &'a Template,
    /// The server's other processes, which a quick run cannot wake.
    pub others: Vec<&'a Template>,
    pub world: &'a World,
    pub exchange: &'a Exchange,
    /// Within a dialogue.
    pub connection: Option<HeldConnection<'a>>,
}

/// What the connection was to the server when the snapshot was taken.
#[derive(Clone, Copy)]
pub(crate) struct HeldConnection<'a> {
    pub descriptor: i32,
    pub flags: i32,
    /// Each with its epoll set.
    pub watches: &'a [(i32, Watch)],
}

/// What tells one open file from another, as far as /proc does.
#[derive(PartialEq)]
struct Identity {
    file: FileId,
    flags: i32,
    details: Vec<String>,
}

fn identity(tid: Tid, descriptor: i32) -> io::Result<Identity> {
    let info = fs::read_to_string(tid.proc_path(&format!("fdinfo/{descriptor}")))?;
    Ok(Identity {
        file: file_id(&fs::metadata(tid.descriptor_path(descriptor))?),
        flags: procfs::descriptor_flags(tid, descriptor).unwrap_or(0) & !O_CLOEXEC,
        details: info.lines().filter(|line| !line.starts_with("flags:")).map(String::from).collect(),
    })
}

fn own_descriptors(tid: Tid) -> io::Result<Vec<i32>> {
    Ok(procfs::descriptors(tid)?.into_iter().filter(|&one| one < caps::descriptors() as i32).collect())
}

struct Survey<'a> {
    server: &'a HeldServer<'a>,
    tid: Tid,
    streams: [FileId; 3],
    /// What the other processes have open.
    foreign: Vec<Identity>,
    /// What this one has open only to write.
    written: Vec<FileId>,
    /// The pipes and sockets that have a queue, which they read. Its number is one more than its index.
    queues: Vec<FileId>,
}

impl Survey<'_> {
    fn queue(&mut self, reader: FileId) -> u64 {
        let known = self.queues.iter().position(|&known| known == reader);
        1 + known.unwrap_or_else(|| {
            self.queues.push(reader);
            self.queues.len() - 1
        }) as u64
    }

    fn classify(&mut self, descriptor: i32, identity: &Identity, has_input: bool) -> io::Result<(Open, [u64; 2])> {
        let path = self.tid.descriptor_path(descriptor);
        let (status, name, file) = (fs::metadata(&path)?, path.read_link()?, identity.file);
        let (kind, exchange) = (status.file_type(), self.server.exchange);
        let is_writing = identity.flags & O_ACCMODE == O_WRONLY;
        let is_foreign = |file| self.foreign.iter().any(|other| other.file == file);
        let peer = exchange
            .pairs
            .iter()
            .find_map(|&[one, other]| [(one, other), (other, one)].into_iter().find(|pair| pair.0 == file));
        let plain = |open| Ok((open, [0; 2]));
        if let Some(stream) = self.streams.iter().position(|&stream| stream == file) {
            return Ok((Open::Stream, [stream as u64, 0]));
        }
        match name.to_str().unwrap_or_default() {
            _ if kind.is_char_device() && status.rdev() == makedev(1, 3) => plain(Open::Null),
            _ if kind.is_char_device() && [makedev(1, 8), makedev(1, 9)].contains(&status.rdev()) => {
                plain(Open::Random)
            }
            "anon_inode:[eventpoll]" => plain(Open::Epoll),
            "anon_inode:[eventfd]"
                if !self.foreign.contains(identity)
                    && procfs::descriptor_field(self.tid, descriptor, "eventfd-semaphore:") != Some(1) =>
            {
                plain(Open::Counter)
            }
            name if kind.is_file() && !name.starts_with("anon_inode:") => match is_writing {
                true => plain(Open::Log),
                false => plain(if self.written.contains(&file) { Open::Unknown } else { Open::File }),
            },
            _ if has_input => plain(Open::Unknown),
            _ if exchange.listener.as_ref().is_some_and(|listener| listener.socket == file) => {
                plain(if exchange.takes_datagrams() { Open::Connection } else { Open::Listener })
            }
            name if name.starts_with("pipe:") && !is_foreign(file) => {
                let queue = self.queue(file);
                Ok((Open::Channel, if is_writing { [0, queue] } else { [queue, 0] }))
            }
            _ => match peer.filter(|&(own, peer)| !is_foreign(own) && !is_foreign(peer)) {
                Some((own, peer)) => Ok((Open::Channel, [self.queue(own), self.queue(peer)])),
                None => plain(Open::Quiet),
            },
        }
    }

    fn descriptors(&mut self) -> io::Result<(Vec<Descriptor>, Vec<protocol::Watch>)> {
        let numbers = own_descriptors(self.tid)?;
        let have_input = have_input(self.tid, &numbers)?;
        let (mut descriptors, mut watches, mut seen) = (Vec::<Descriptor>::new(), Vec::new(), Vec::new());
        for (number, has_input) in numbers.into_iter().zip(have_input) {
            let (identity, set) = (identity(self.tid, number)?, epoll_set(self.tid, number));
            let (mut open, [mut first, second]) = self.classify(number, &identity, has_input)?;
            let count = identity.details.iter().find_map(|line| line.strip_prefix("eventfd-count:"));
            let count = count.and_then(|count| u64::from_str_radix(count.trim(), 16).ok());
            // Empty sets all look alike.
            let original = seen.iter().position(|other| *other == identity && !(open == Open::Epoll && set.is_empty()));
            match original.map(|index| &mut descriptors[index]) {
                // Two opens of a file look like a duplicate, but share no position.
                Some(original) if open == Open::File => (open, original.open) = (Open::Unknown, Open::Unknown as u64),
                Some(original) => (open, first) = (Open::Duplicate, original.number),
                None => watches.extend(set.iter().map(|watch| watch_of(number, watch))),
            }
            descriptors.push(Descriptor {
                number: number as u64,
                open: open as u64,
                first,
                second,
                flags: procfs::descriptor_flags(self.tid, number).unwrap_or(0) as u64,
                position: count.or_else(|| procfs::file_position(self.tid, number)).unwrap_or(0),
            });
            seen.push(identity);
        }
        if let Some(HeldConnection { descriptor, flags, watches: sets }) = self.server.connection {
            let (number, open, flags) = (descriptor as u64, Open::Connection as u64, (flags | O_RDWR) as u64);
            descriptors.push(Descriptor { number, open, flags, ..Descriptor::ZERO });
            watches.extend(sets.iter().map(|(set, watch)| watch_of(*set, watch)));
        }
        Ok((descriptors, watches))
    }
}

fn deadline_of(thread: &Thread) -> u64 {
    thread.wait.deadline.map_or(NO_DEADLINE, |deadline| deadline.as_nanos() as u64)
}

fn watch_of(set: i32, watch: &Watch) -> protocol::Watch {
    protocol::Watch {
        set: set as u64,
        descriptor: watch.descriptor as u64,
        events: watch.events.into(),
        data: watch.data,
    }
}

/// What follows the setup of the agent.
pub(super) struct Description {
    pub request: Request,
    /// The descriptors that stay open.
    pub kept: Vec<u64>,
    /// Of the process, and of its parent.
    pub ids: [i32; 2],
}

impl HeldServer<'_> {
    /// `copy` is a stopped fork of the template.
    pub(super) fn describe(&self, target: &Target, copy: &mut Tracee) -> io::Result<Description> {
        let (tid, threads) = (copy.root(), &self.template.threads);
        let listener = self.exchange.listener.as_ref().ok_or(io::ErrorKind::NotConnected)?;
        let mut foreign = Vec::new();
        for other in self.others.iter().map(|other| other.tree.root) {
            foreign.extend(own_descriptors(other)?.into_iter().flat_map(|descriptor| identity(other, descriptor)));
        }
        let own = own_descriptors(tid)?.into_iter().flat_map(|descriptor| identity(tid, descriptor));
        let written = own.filter(|one| one.flags & O_ACCMODE == O_WRONLY).map(|one| one.file).collect();
        let mut survey =
            Survey { server: self, tid, streams: target.files.streams.ids, foreign, written, queues: Vec::new() };
        let (descriptors, watches) = survey.descriptors()?;
        let numbered = |open: Open| descriptors.iter().filter(move |one| one.open == open as u64).map(|one| one.number);
        if threads.len() > MAX_THREADS
            || survey.queues.len() > MAX_QUEUES
            || descriptors.iter().any(|one| one.number >= MAX_DESCRIPTORS as u64)
        {
            return Err(io::ErrorKind::OutOfMemory.into());
        }

        let work = target.files.workdir.scratch.root().join(WORK);
        let has_changed_folder = tid.proc_path("cwd").read_link()? != work;
        tid.inject_with(SYS_chdir, &[work.as_os_str().as_encoded_bytes(), &[0]].concat(), |path| vec![path])?;
        let mut request = Request::default();
        request.record(&Server {
            takes_datagrams: self.exchange.takes_datagrams().into(),
            is_local: listener.is_local().into(),
            is_connected: (self.exchange.takes_datagrams() || self.connection.is_some()).into(),
            sent: self.exchange.sent as u64,
            queues: survey.queues.len() as u64,
            first_new_id: FIRST_ID as u64 + self.world.ids.tasks_born() as u64,
            has_other_processes: (!self.others.is_empty()).into(),
            last_look: copy.space().heap.last_look(tid).unwrap_or(0),
            has_changed_ids: threads.iter().any(|thread| thread.has_changed_ids).into(),
            has_changed_folder: has_changed_folder.into(),
            has_changed_root: copy.tree.process(tid).credentials.root_folder.is_some().into(),
        });
        request.word(threads.len() as u64);
        threads.iter().for_each(|thread| self.add_thread(&mut request, tid, thread));
        request.list(&self.outsiders(tid)?);
        listener.shown_names.iter().for_each(|name| request.bytes(name));
        let socket = numbered(Open::Connection).next().filter(|_| self.exchange.takes_datagrams());
        request.bytes(&socket.map_or(Ok(Vec::new()), |socket| listener.beside_datagram(tid, socket))?);
        request.list(&descriptors);
        request.list(&watches);
        request.word(numbered(Open::Log).count() as u64);
        for log in numbered(Open::Log) {
            request.bytes(tid.descriptor_path(log as i32).read_link()?.as_os_str().as_encoded_bytes());
        }
        let parent = if self.template.had_parent { FIRST_ID } else { FIRST_ID - 1 };
        Ok(Description {
            request,
            kept: numbered(Open::File).collect(),
            ids: [self.world.ids.shown_id(threads[0].former), parent],
        })
    }

    /// The tasks of the other processes that go on without any of their descriptors being written to.
    fn outsiders(&self, copy: Tid) -> io::Result<Vec<Outsider>> {
        let mappings = procfs::mappings(copy)?;
        let is_shared = |address| mappings.iter().any(|mapping| mapping.shared && mapping.range.contains(&address));
        let outsider = |thread: &Thread| match thread.wait.awaited {
            Awaited::Change { address, value } if is_shared(address) => {
                Some(Outsider { deadline: deadline_of(thread), address, value: value.into() })
            }
            _ => thread.wait.deadline.map(|_| Outsider { deadline: deadline_of(thread), ..Outsider::ZERO }),
        };
        Ok(self.others.iter().flat_map(|other| &other.threads).filter_map(outsider).collect())
    }

    fn add_thread(&self, request: &mut Request, tid: Tid, thread: &Thread) {
        request.record(&protocol::Thread {
            id: self.world.ids.shown_id(thread.former) as u64,
            pointer: thread.registers.fs_base,
            id_word: thread.id_word,
            signal_mask: thread.signal_mask,
            deadline: deadline_of(thread),
        });
        request.record(&agents_registers(tid, thread.registers));
        request.bytes(&thread.vector_state[SSE_REGISTERS]);
        let stack = |stack: &Vec<u8>| [0, 8, 16].map(|offset| word(stack, offset));
        let words = thread.signal_stack.as_ref().map_or([0, SS_DISABLE as u64, 0], stack);
        words.into_iter().for_each(|one| request.word(one));
    }
}
