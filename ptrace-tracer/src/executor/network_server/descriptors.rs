//! The state behind a server's descriptors, which a fork does not copy but shares.

use std::{
    fs::{self, File},
    io,
    os::fd::AsFd,
    os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt},
};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{
    confine::caps,
    files::streams::{FileId, file_id},
    kernel::{Tid, procfs},
};

/// The lines of `fdinfo` that tell what we cannot put back: flags, an epoll set, and a counter. See proc(5).
const LASTING_FIELDS: [&str; 3] = ["flags:", "tfd:", "eventfd-count:"];

pub(super) struct Descriptors {
    tid: Tid,
    open: Vec<Open>,
    files: Vec<FileId>,
    /// Our own ends of its pipes that were empty.
    pipes: Vec<File>,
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

fn have_bytes(pipes: &[File]) -> io::Result<bool> {
    let mut watched: Vec<_> = pipes.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    let has_events = !watched.is_empty() && poll(&mut watched, PollTimeout::ZERO)? > 0;
    Ok(has_events && watched.iter().any(|pipe| pipe.revents().is_some_and(|events| events.contains(PollFlags::POLLIN))))
}

impl Descriptors {
    /// The standard streams are left out, since each run resets them, unless the server has opened others there.
    pub(super) fn note(tid: Tid) -> io::Result<Self> {
        let status = |descriptor| fs::metadata(tid.descriptor_path(descriptor));
        let (spare, own): (Vec<_>, Vec<_>) =
            procfs::descriptors(tid)?.into_iter().partition(|&descriptor| descriptor >= caps::descriptors() as i32);
        let streams = spare.into_iter().map(|one| Ok(file_id(&status(one)?))).collect::<io::Result<Vec<_>>>()?;
        let files = vec![file_id(&fs::metadata(tid.proc_path("cwd"))?)];
        let mut noted = Self { tid, open: Vec::new(), files, pipes: Vec::new() };
        for descriptor in own {
            let status = status(descriptor)?;
            if streams.contains(&file_id(&status)) {
                continue;
            } else if status.file_type().is_fifo() && !noted.files.contains(&file_id(&status)) {
                let pipe = [File::options()
                    .read(true)
                    .custom_flags(libc::O_NONBLOCK)
                    .open(tid.descriptor_path(descriptor))?];
                if !have_bytes(&pipe)? {
                    noted.pipes.extend(pipe);
                }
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
            let now = fs::read_to_string(self.tid.proc_path(&format!("fdinfo/{descriptor}")))?;
            if !lasting(&now).eq(lasting(text)) {
                return Ok(false);
            } else if position(&now) != position(text) {
                self.tid.inject(libc::SYS_lseek, &[*descriptor as u64, position(text), libc::SEEK_SET as u64])?;
            }
        }
        Ok(!have_bytes(&self.pipes)?)
    }
}
