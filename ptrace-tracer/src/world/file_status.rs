//! Fixed inode numbers and times for the files that are made for or by a run.

use std::{fs, mem::offset_of, os::unix::fs::MetadataExt};

use libc::{dirent64, stat, statx};

use crate::{
    files::{Files, streams::FileId},
    kernel::{procfs, set_word, word},
    syscall::{Call, Reply},
};

/// After those of stdin, stdout and stderr.
pub(crate) const FIRST_INODE: u64 = 4;
/// The minor number of the device that fresh files seem to be on. The kernel hands these out from the low end.
pub(crate) const SHOWN_DEVICE: u32 = 0xff;

/// 1 January 2020. The run's own clock here would make each buffered stream differ from one campaign to the next.
pub(crate) const FRESH_FILE_SECONDS: u64 = 1_577_836_800;

struct Shown {
    inode: u64,
    /// Seconds and nanoseconds.
    modified: [u64; 2],
}

#[derive(Clone, Default)]
pub(crate) struct FileStatus {
    /// Fresh files, in the order that the run first looked at them.
    pub inodes: Vec<FileId>,
    /// Modification times that the run has set, in seconds and nanoseconds.
    times: Vec<(FileId, [u64; 2])>,
}

impl FileStatus {
    pub(crate) fn set_time(&mut self, file: FileId, time: [u64; 2]) {
        self.times.push((file, time));
    }

    fn inode(&mut self, file: FileId) -> u64 {
        let index = self.inodes.iter().position(|&known| known == file).unwrap_or_else(|| {
            self.inodes.push(file);
            self.inodes.len() - 1
        });
        FIRST_INODE + index as u64
    }

    /// Each buffered stream begins with a `stat` of its descriptor. Making that ourselves saves a second stop.
    pub(crate) fn stat(&mut self, call: &Call, files: &Files) -> Reply {
        match call.stat_descriptor().and_then(|descriptor| procfs::descriptor_status(call.tid, descriptor)) {
            Some(status) => call.answer_with(stat_buffer(call), &self.shown_stat(status, files), 0),
            None => Reply::Amend,
        }
    }

    fn shown_stat(&mut self, mut status: Vec<u8>, files: &Files) -> Vec<u8> {
        let file = (word(&status, offset_of!(stat, st_dev)), word(&status, offset_of!(stat, st_ino)));
        let shown = self.shown_status(file, word(&status, offset_of!(stat, st_ctime)), files);
        if let Some(shown) = &shown {
            set_word(&mut status, offset_of!(stat, st_dev), libc::makedev(0, SHOWN_DEVICE));
            set_word(&mut status, offset_of!(stat, st_ino), shown.inode);
        }
        amend_times(
            &mut status,
            shown,
            [offset_of!(stat, st_atime), offset_of!(stat, st_mtime)],
            &[offset_of!(stat, st_ctime)],
        );
        status
    }

    fn shown_status(&mut self, file: FileId, changed_seconds: u64, files: &Files) -> Option<Shown> {
        if !files.fresh.contains(file.0, changed_seconds as i64) {
            return None;
        }
        let stream = files.streams.ids.iter().position(|&stream| stream == file);
        let inode = stream.map_or_else(|| self.inode(file), |descriptor| descriptor as u64 + 1);
        let set = self.times.iter().rfind(|(known, _)| *known == file);
        Some(Shown { inode, modified: set.map_or([FRESH_FILE_SECONDS, 0], |(_, time)| *time) })
    }

    pub(crate) fn amend_stat(&mut self, call: &Call, result: i64, files: &Files) {
        let buffer = call.arguments[stat_buffer(call)];
        if let Some(status) = (result == 0).then(|| call.tid.read_exact(buffer, size_of::<stat>())).flatten() {
            call.tid.write(buffer, &self.shown_stat(status, files));
        }
    }

    pub(crate) fn amend_statx(&mut self, call: &Call, result: i64, files: &Files) {
        let buffer = call.arguments[4];
        let Some(mut status) = (result == 0).then(|| call.tid.read_exact(buffer, size_of::<statx>())).flatten() else {
            return;
        };
        let major_and_minor = word(&status, offset_of!(statx, stx_dev_major));
        let device = libc::makedev(major_and_minor as u32, (major_and_minor >> 32) as u32);
        let file = (device, word(&status, offset_of!(statx, stx_ino)));
        // The kernel leaves out the times that were not asked for.
        let changed = Some(word(&status, offset_of!(statx, stx_ctime))).filter(|&seconds| seconds != 0);
        let shown = self.shown_status(file, changed.unwrap_or(i64::MAX as u64), files);
        if let Some(shown) = &shown {
            set_word(&mut status, offset_of!(statx, stx_dev_major), u64::from(SHOWN_DEVICE) << 32);
            set_word(&mut status, offset_of!(statx, stx_ino), shown.inode);
        }
        let others = [offset_of!(statx, stx_ctime), offset_of!(statx, stx_btime)];
        amend_times(&mut status, shown, [offset_of!(statx, stx_atime), offset_of!(statx, stx_mtime)], &others);
        call.tid.write(buffer, &status);
    }

    pub(crate) fn amend_entries(&mut self, call: &Call, length: i64, files: &Files, is_carved: bool) {
        let is_fresh = |folder: &fs::Metadata| files.fresh.contains(folder.dev(), folder.ctime());
        let Some(folder) = fs::metadata(call.tid.descriptor_path(call.int(0))).ok().filter(is_fresh) else {
            return;
        };
        let mut entries = call.tid.read(call.arguments[1], length.max(0) as usize);
        let mut start = 0;
        while start + offset_of!(dirent64, d_name) < entries.len() {
            let inode = self.inode((folder.dev(), word(&entries, start)));
            set_word(&mut entries, start, inode);
            // Positions depend on the files of earlier runs. Only `seekdir` needs them, and only a context would show them.
            if is_carved {
                set_word(&mut entries, start + offset_of!(dirent64, d_off), inode);
            }
            let record_length = &entries[start + offset_of!(dirent64, d_reclen)..];
            start += usize::from(u16::from_le_bytes([record_length[0], record_length[1]])).max(1);
        }
        call.tid.write(call.arguments[1], &entries);
    }
}

/// Reading a file changes its access time, so every file shows its modification time there.
fn amend_times(status: &mut [u8], shown: Option<Shown>, [accessed, modified]: [usize; 2], others: &[usize]) {
    if let Some(shown) = shown {
        for &time in others.iter().chain([&modified]) {
            set_word(status, time, shown.modified[0]);
            set_word(status, time + 8, shown.modified[1]);
        }
    }
    status.copy_within(modified..modified + 16, accessed);
}

fn stat_buffer(call: &Call) -> usize {
    if call.number == libc::SYS_newfstatat { 2 } else { 1 }
}
