//! The state behind a server's descriptors, which a fork does not copy but shares.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, FileTypeExt},
};

use libc::{MSG_DONTWAIT, O_ACCMODE, O_WRONLY, SEEK_SET, SYS_lseek, SYS_read, SYS_recvfrom};

use crate::{
    confine::caps,
    files::streams::{FileId, file_id},
    kernel::{Tid, procfs},
    network::readiness::have_input,
};

/// A pipe or a socket pair is emptied in so many reads of this size at most.
const MAX_READS: usize = 64;
const READ_BYTES: usize = 1024;

/// The lines of `fdinfo` that tell what we cannot put back: flags, an epoll set, and a counter that was not zero. See proc(5).
const LASTING_FIELDS: [&str; 3] = ["flags:", "tfd:", "eventfd-count:"];

pub(super) struct Descriptors {
    tid: Tid,
    open: Vec<Open>,
    files: Vec<FileId>,
    /// Its pipes and socket pairs that were empty, and of each whether it is a socket.
    queues: Vec<(i32, bool)>,
}

struct Open {
    descriptor: i32,
    /// Its `fdinfo`, and what that said.
    info: File,
    text: String,
}

fn position(info: &str) -> u64 {
    info.lines().find_map(|line| line.strip_prefix("pos:")?.trim().parse().ok()).unwrap_or(0)
}

/// An epoll entry also tells its file's position and inode.
fn lasting(info: &str) -> impl Iterator<Item = &str> {
    info.lines().filter(|line| LASTING_FIELDS.iter().any(|field| line.starts_with(field)))
}

/// That of an event counter.
fn is_zero(info: &str) -> Option<bool> {
    info.lines().find_map(|line| Some(line.strip_prefix("eventfd-count:")?.trim() == "0"))
}

impl Descriptors {
    /// The standard streams are left out, since each run resets them, unless the server has opened others there.
    pub(super) fn note(tid: Tid, pairs: &[[FileId; 2]]) -> io::Result<Self> {
        let status = |descriptor| fs::metadata(tid.descriptor_path(descriptor));
        let (spare, own): (Vec<_>, Vec<_>) =
            procfs::descriptors(tid)?.into_iter().partition(|&descriptor| descriptor >= caps::descriptors() as i32);
        let streams = spare.into_iter().map(|one| Ok(file_id(&status(one)?))).collect::<io::Result<Vec<_>>>()?;
        let files = vec![file_id(&fs::metadata(tid.proc_path("cwd"))?)];
        let mut noted = Self { tid, open: Vec::new(), files, queues: Vec::new() };
        for descriptor in own {
            let status = status(descriptor)?;
            if streams.contains(&file_id(&status)) {
                continue;
            }
            let is_socket = pairs.as_flattened().contains(&file_id(&status));
            let is_read =
                || procfs::descriptor_flags(tid, descriptor).is_some_and(|flags| flags & O_ACCMODE != O_WRONLY);
            if (is_socket || status.file_type().is_fifo() && is_read()) && have_input(tid, &[descriptor])? == [false] {
                noted.queues.push((descriptor, is_socket));
            }
            let info = File::open(tid.proc_path(&format!("fdinfo/{descriptor}")))?;
            noted.open.push(Open { descriptor, text: io::read_to_string(&info)?, info });
            noted.files.push(file_id(&status));
        }
        Ok(noted)
    }

    /// What the server holds open, with its current folder.
    pub(super) fn files(&self) -> &[FileId] {
        &self.files
    }

    /// Says whether all is now as it was.
    pub(super) fn restore(&self) -> io::Result<bool> {
        let mut buffer = Vec::new();
        for Open { descriptor, info, text } in &self.open {
            buffer.resize(text.len() + 256, 0);
            let length = info.read_at(&mut buffer, 0)?;
            if buffer[..length] == *text.as_bytes() {
                continue;
            }
            let read_info = || fs::read_to_string(self.tid.proc_path(&format!("fdinfo/{descriptor}")));
            let mut now = read_info()?;
            if (is_zero(text), is_zero(&now)) == (Some(true), Some(false)) {
                self.take_input(*descriptor, false)?;
                now = read_info()?;
            }
            if !lasting(&now).eq(lasting(text)) {
                return Ok(false);
            } else if position(&now) != position(text) {
                self.tid.inject(SYS_lseek, &[*descriptor as u64, position(text), SEEK_SET as u64])?;
            }
        }
        let descriptors = Vec::from_iter(self.queues.iter().map(|&(descriptor, _)| descriptor));
        for _ in 0..MAX_READS {
            let filled = self.queues.iter().zip(have_input(self.tid, &descriptors)?).find(|(_, has_input)| *has_input);
            let Some((&(descriptor, is_socket), _)) = filled else { return Ok(true) };
            self.take_input(descriptor, is_socket)?;
        }
        Ok(false)
    }

    /// There must be some.
    fn take_input(&self, descriptor: i32, is_socket: bool) -> io::Result<()> {
        let call = if is_socket { SYS_recvfrom } else { SYS_read };
        let arguments = |buffer| vec![descriptor as u64, buffer, READ_BYTES as u64, MSG_DONTWAIT as u64];
        self.tid.inject_for(call, READ_BYTES, arguments).map(drop)
    }
}
