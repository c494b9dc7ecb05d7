//! The files that a run is given: its folders and its standard streams.

pub(crate) mod changes;
pub(crate) mod scratch;
pub(crate) mod streams;
pub(crate) mod workdir;

use std::{
    io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
};

use spandrel_core::system_test::{FileKind, SystemTest, TestFile};

use crate::error::{During, RunError};
use scratch::Scratch;
use streams::Streams;
use workdir::Workdir;

pub(crate) struct Files {
    pub workdir: Workdir,
    pub streams: Streams,
    pub fresh: FreshFiles,
}

impl Files {
    pub(crate) fn new(support: &[TestFile]) -> Result<Self, RunError> {
        let must_execute = support.iter().any(|file| file.kind == FileKind::Executable);
        let scratch = Scratch::create(&scratch::parent_folder(must_execute)).during("create a scratch folder")?;
        let streams = Streams::new().during("create the program's stdin and stdout")?;
        let fresh = FreshFiles::new(&scratch, &streams).during("look at the scratch folder")?;
        Ok(Self { workdir: Workdir::new(scratch, support.to_vec()), streams, fresh })
    }

    pub(crate) fn prepare(&mut self, test: &SystemTest) -> Result<(), RunError> {
        self.workdir.lay_out(&test.files).during("lay out the test's files")?;
        self.streams.reset(&test.stdin).during("store the test's stdin")
    }
}

/// Tells the files that are made for or by a run, whose numbers and times differ each time, from all others.
pub(crate) struct FreshFiles {
    devices: Vec<u64>,
    /// None of them has changed before this second.
    pub since: i64,
}

impl FreshFiles {
    fn new(scratch: &Scratch, streams: &Streams) -> io::Result<Self> {
        let root = scratch.root().metadata()?;
        let pipe = std::fs::File::from(OwnedFd::from(io::pipe()?.0)).metadata()?;
        // File systems round times down, and not all to the same step.
        Ok(Self { devices: vec![root.dev(), streams.ids[0].0, pipe.dev()], since: root.ctime().min(pipe.ctime()) - 2 })
    }

    pub(crate) fn contains(&self, device: u64, changed_seconds: i64) -> bool {
        changed_seconds >= self.since && self.devices.contains(&device)
    }
}
