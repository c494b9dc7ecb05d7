//! The state behind a server's descriptors, which a fork does not copy but shares.

use std::{fs, io};

use crate::{
    confine::caps,
    files::streams::{FileId, file_id},
    kernel::{Tid, procfs},
};

/// The lines of `fdinfo` that tell what we cannot put back: flags, an epoll set, and a counter. See proc(5).
const LASTING_FIELDS: [&str; 3] = ["flags:", "tfd:", "eventfd-count:"];

pub(super) struct Descriptors {
    open: Vec<(i32, State)>,
    files: Vec<FileId>,
}

struct State {
    position: u64,
    lasting: Vec<String>,
}

impl State {
    fn read(tid: Tid, descriptor: i32) -> io::Result<Self> {
        let text = fs::read_to_string(tid.proc_path(&format!("fdinfo/{descriptor}")))?;
        let position = text.lines().find_map(|line| line.strip_prefix("pos:")?.trim().parse().ok()).unwrap_or(0);
        let lasting = text.lines().filter(|line| LASTING_FIELDS.iter().any(|field| line.starts_with(field)));
        Ok(Self { position, lasting: lasting.map(String::from).collect() })
    }
}

impl Descriptors {
    /// The standard streams are left out, since each run resets them, unless the server has opened others there.
    pub(super) fn note(tid: Tid) -> io::Result<Self> {
        let file = |descriptor| fs::metadata(tid.descriptor_path(descriptor)).map(|file| file_id(&file));
        let (spare, own): (Vec<_>, Vec<_>) =
            procfs::descriptors(tid)?.into_iter().partition(|&descriptor| descriptor >= caps::descriptors() as i32);
        let streams = spare.into_iter().map(file).collect::<io::Result<Vec<_>>>()?;
        let mut noted = Self { open: Vec::new(), files: vec![file_id(&fs::metadata(tid.proc_path("cwd"))?)] };
        for descriptor in own {
            let file = file(descriptor)?;
            if !streams.contains(&file) {
                noted.open.push((descriptor, State::read(tid, descriptor)?));
                noted.files.push(file);
            }
        }
        Ok(noted)
    }

    /// What the server holds open, with its current folder.
    pub(super) fn files(&self) -> &[FileId] {
        &self.files
    }

    /// Says whether all is now as it was.
    pub(super) fn restore(&self, tid: Tid) -> io::Result<bool> {
        for (descriptor, noted) in &self.open {
            let now = State::read(tid, *descriptor)?;
            if now.lasting != noted.lasting {
                return Ok(false);
            }
            if now.position != noted.position {
                tid.inject(libc::SYS_lseek, &[*descriptor as u64, noted.position, libc::SEEK_SET as u64])?;
            }
        }
        Ok(true)
    }
}
