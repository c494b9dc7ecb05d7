//! Watches finished system calls: which inputs they read, and what they gave the carved thread.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
};

use libc::*;
use spandrel_context::{MemoryWrite, OpenFile, Part, Piece, Syscall};
use spandrel_core::system_test::{FileKind, SystemTest};

use super::large_mappings::LargeMappings;
use crate::{
    files::{
        streams::{FileId, file_id},
        workdir::Workdir,
    },
    kernel::{Tid, procfs},
    syscall::{Call, effects},
};

/// Where a record ends. A unit that gets further is off the record.
const MAX_RECORDED_CALLS: usize = 4096;
const MAX_RECORDED_BYTES: usize = 24 << 20;

pub(crate) struct Observer {
    inputs: Vec<(FileId, Part)>,
    /// How much has been read from each input that has no position of its own: a pipe or a connection.
    consumed: BTreeMap<Part, u64>,
    pub read: BTreeSet<Part>,
    /// Since its first read of input, which every snapshot lies before, it has made a call that no quick run can.
    pub needs_fork: bool,
    /// Those that it has made since that read.
    pub large_mappings: LargeMappings,
    recorded_thread: Option<Tid>,
    recorded_bytes: usize,
    pub record: Vec<Syscall>,
}

/// Where in an input a call's bytes came from.
#[derive(Clone, Copy)]
struct Origin {
    part: Part,
    position: u64,
}

impl Observer {
    pub(crate) fn new(workdir: &Workdir, test: &SystemTest, stdin: FileId) -> Self {
        let files = (0..).zip(&test.files).filter(|(_, file)| file.kind != FileKind::Folder);
        let files = files
            .filter_map(|(index, file)| Some((file_id(&workdir.path_of(file)?.metadata().ok()?), Part::File(index))));
        Self {
            inputs: [(stdin, Part::Stdin)].into_iter().chain(files).collect(),
            consumed: test.stdin_is_pipe.then_some((Part::Stdin, 0)).into_iter().collect(),
            read: BTreeSet::new(),
            needs_fork: false,
            large_mappings: LargeMappings::default(),
            recorded_thread: None,
            recorded_bytes: 0,
            record: Vec::new(),
        }
    }

    pub(crate) fn add_request(&mut self, connection: FileId) {
        self.inputs.push((connection, Part::Request));
        self.consumed.entry(Part::Request).or_insert(0);
    }

    pub(crate) fn skip_request_to(&mut self, position: usize) {
        self.consumed.insert(Part::Request, position as u64);
    }

    pub(super) fn start_recording(&mut self, tid: Tid) {
        self.recorded_thread = Some(tid);
    }

    pub(crate) fn is_recording(&self) -> bool {
        self.recorded_thread.is_some()
    }

    /// Going by the file and not the descriptor follows `dup`, /dev/stdin and links without our knowing of them.
    fn part(&self, tid: Tid, descriptor: i32) -> Option<Part> {
        let file = file_id(&fs::metadata(tid.descriptor_path(descriptor)).ok()?);
        self.inputs.iter().find(|(input, _)| *input == file).map(|(_, part)| *part)
    }

    fn open_file(&self, tid: Tid, descriptor: i32) -> Option<OpenFile> {
        let part = self.part(tid, descriptor)?;
        let pipe_position = self.consumed.get(&part).copied();
        let position = pipe_position.or_else(|| procfs::file_position(tid, descriptor))?;
        Some(OpenFile { descriptor, part, position, seekable: pipe_position.is_none() })
    }

    pub(super) fn open_files(&self, tid: Tid) -> io::Result<Vec<OpenFile>> {
        Ok(procfs::descriptors(tid)?.into_iter().filter_map(|descriptor| self.open_file(tid, descriptor)).collect())
    }

    pub(crate) fn observe(&mut self, test: &SystemTest, call: &Call, result: i64) {
        let origin =
            u64::try_from(effects::bytes_read(call, result)).ok().and_then(|result| self.note_read(call, result));
        let is_server = self.consumed.contains_key(&Part::Request);
        if !self.read.is_empty() {
            self.needs_fork |= !spandrel_agent::serves(call.number as u64, call.arguments, is_server);
            self.large_mappings.after(call, result);
        }
        if self.recorded_thread == Some(call.tid) {
            self.record(test, call, result, origin);
        }
    }

    /// Notes a read of input, also one that met the end at once.
    fn note_read(&mut self, call: &Call, result: u64) -> Option<Origin> {
        let (descriptor, offset) = match call.number {
            SYS_read | SYS_readv | SYS_splice | SYS_copy_file_range => (call.int(0), None),
            SYS_recvfrom | SYS_recvmmsg if call.int(3) & MSG_PEEK != 0 => {
                (call.int(0), self.consumed.get(&Part::Request).copied())
            }
            SYS_recvmsg if call.int(2) & MSG_PEEK != 0 => (call.int(0), self.consumed.get(&Part::Request).copied()),
            SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => (call.int(0), None),
            SYS_sendfile => (call.int(1), None),
            SYS_pread64 | SYS_preadv | SYS_preadv2 => {
                (call.int(0), Some(call.arguments[3]).filter(|&offset| offset != u64::MAX))
            }
            SYS_mmap if call.int(3) & MAP_ANONYMOUS == 0 => (call.int(4), Some(call.arguments[5])),
            _ => return None,
        };
        let part = self.part(call.tid, descriptor)?;
        self.read.insert(part);
        if let Some(position) = self.consumed.get_mut(&part).filter(|_| offset.is_none()) {
            *position += result;
        }
        self.recorded_thread?;
        let position = offset.or_else(|| self.open_file(call.tid, descriptor)?.position.checked_sub(result))?;
        Some(Origin { part, position })
    }

    fn record(&mut self, test: &SystemTest, call: &Call, result: i64, mut origin: Option<Origin>) {
        let mut buffers = effects::read_buffers(call, result);
        let input_end =
            origin.map_or(0, |origin| origin.position.saturating_add_signed(effects::bytes_read(call, result)));
        if result >= 0 {
            buffers.extend(effects::other_buffers(call, result as usize));
            if call.number == SYS_mmap && call.int(3) & MAP_ANONYMOUS == 0 {
                let size = fs::metadata(call.tid.descriptor_path(call.int(4))).map_or(0, |file| file.len());
                buffers.push((result as u64, size.saturating_sub(call.arguments[5]).min(call.arguments[1]) as usize));
            }
        }
        self.recorded_bytes += buffers.iter().map(|(_, length)| length).sum::<usize>();
        if self.record.len() == MAX_RECORDED_CALLS || self.recorded_bytes > MAX_RECORDED_BYTES {
            self.recorded_thread = None;
            return;
        }
        let write = |(address, length): (u64, usize)| {
            let bytes = call.tid.read(address, length);
            let source = origin
                .as_mut()
                .filter(|origin| call.number == SYS_mmap || origin.position < input_end)
                .and_then(|origin| {
                    let offset = origin.position;
                    origin.position += length as u64;
                    // The program may have rewritten the file.
                    let is_input = test.part(origin.part)?.get(offset as usize..)?.starts_with(&bytes);
                    is_input.then_some(Piece { part: origin.part, offset: offset as u32, length: bytes.len() as u32 })
                });
            (!bytes.is_empty()).then_some(MemoryWrite { address, bytes, source })
        };
        let writes = buffers.into_iter().filter_map(write).collect();
        let gives_descriptor =
            matches!(call.number, SYS_open | SYS_openat | SYS_dup | SYS_dup2 | SYS_dup3 | SYS_accept | SYS_accept4)
                || call.number == SYS_fcntl && matches!(call.int(1), F_DUPFD | F_DUPFD_CLOEXEC);
        let opened = (gives_descriptor && result >= 0).then(|| self.part(call.tid, result as i32)).flatten();
        self.record.push(Syscall {
            number: call.number as u32,
            arguments: call.arguments,
            result,
            path: call.path(),
            writes,
            opened,
        });
    }
}
