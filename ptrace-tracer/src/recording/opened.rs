//! The files that a run opens, and those that it looks for in vain.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{collections::BTreeSet, fs, path::PathBuf};

use libc::*;

use crate::{
    files::{scratch::WORK, workdir::Workdir},
    syscall::Call,
};

const MAX_NOTED: usize = 20_000;

#[derive(Default)]
pub(crate) struct OpenedFiles {
    /// With links resolved.
    pub found: BTreeSet<PathBuf>,
    /// From the working directory.
    pub missing: BTreeSet<PathBuf>,
}

impl OpenedFiles {
    pub(crate) fn note(&mut self, call: &Call, result: i64, workdir: &Workdir) {
        let opens = matches!(call.number, SYS_open | SYS_openat);
        let looks = matches!(
            call.number,
            SYS_stat | SYS_lstat | SYS_newfstatat | SYS_statx | SYS_access | SYS_faccessat | SYS_faccessat2
        );
        if self.found.len() + self.missing.len() >= MAX_NOTED {
            return;
        }
        if opens && result >= 0 && call.open_flags() & O_PATH == 0 {
            self.found.extend(fs::read_link(call.tid.descriptor_path(result as i32)));
        } else if (opens || looks) && result == -i64::from(ENOENT) {
            let (place, work) = (call.place(call.path_indices()[0]), workdir.scratch.root().join(WORK));
            self.missing.extend(place.and_then(|place| Some(place.strip_prefix(work).ok()?.into())));
        }
    }
}
