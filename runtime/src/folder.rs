//! The layout of an output folder, and what campaigns and path searches do alike with the journals in it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::TestIndex;
use spandrel_core::paths;
use spandrel_journal::{Access, Reader, Record, Shards, TornTail};

use crate::terminal::{note, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Campaign,
    Paths,
}

impl Purpose {
    pub(crate) fn of(record: &Record) -> Self {
        if paths::Record::name_of(record.kind).is_some() { Self::Paths } else { Self::Campaign }
    }
}

pub(crate) fn alarm_name(alarm: AlarmId) -> String {
    format!("alarms/{alarm}")
}

/// A later shard's number goes before the six digits, so that no two shards write one folder.
pub(crate) fn test_name(shard: u32, test: TestIndex) -> String {
    if shard == 0 { format!("tests/{:06}", test.0) } else { format!("tests/{shard}{:06}", test.0) }
}

pub(crate) fn note_cut(tail: &TornTail) {
    note(format!("note: cut off {}, which a crash left unfinished", printable(tail.to_string())));
}

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    journals: Shards,
}

impl Folder {
    /// A folder to write to: absent, empty or already Spandrel's. Nothing is created yet.
    pub(crate) fn for_output(root: &Path) -> Result<Self> {
        let folder = Self { journals: Shards::of(root) };
        let mut entries = match fs::read_dir(root) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(folder),
            entries => entries.with_context(|| format!("cannot use {} as the output folder", root.display()))?,
        };
        // The root of a fresh file system is as good as empty.
        let occupied = entries.any(|entry| entry.is_ok_and(|entry| entry.file_name() != "lost+found"));
        if occupied && folder.shards().is_err() {
            bail!("{} holds something else; choose an empty or new output folder", root.display());
        }
        Ok(folder)
    }

    /// A folder that an earlier command wrote.
    pub(crate) fn existing(root: &Path) -> Result<Self> {
        let folder = Self { journals: Shards::of(root) };
        if !folder.shards().is_ok_and(|shards| !shards.is_empty()) {
            fs::metadata(root).with_context(|| format!("cannot open {}", root.display()))?;
            bail!("{} holds no journal; name the folder that was given to -o", root.display());
        }
        Ok(folder)
    }

    /// Whether some campaign or search has its journal in `path`, sound or not.
    pub(crate) fn is_output(path: &Path) -> bool {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut files = entries(Shards::of(path).folder()).flat_map(entries);
        files.any(|file| file.extension().is_some_and(|extension| extension == "segment"))
    }

    /// A folder that `run` wrote.
    pub(crate) fn of_campaign(root: &Path) -> Result<Self> {
        let folder = Self::existing(root)?;
        if folder.purpose()? == Some(Purpose::Paths) {
            bail!(
                "{} holds a path search, whose tests are in tests.jsonl and tests.c; name a campaign",
                root.display()
            );
        }
        Ok(folder)
    }

    /// The shards that have begun a journal, in order.
    pub(crate) fn shards(&self) -> Result<Vec<u32>> {
        Ok(self.journals.list()?)
    }

    /// What the first record says that the folder is for. `None` if nothing has been journaled yet.
    pub(crate) fn purpose(&self) -> Result<Option<Purpose>> {
        self.read_first_record(Purpose::of)
    }

    /// That of the first shard that has one.
    pub(crate) fn read_first_record<T>(&self, read: impl FnOnce(&Record) -> T) -> Result<Option<T>> {
        for shard in self.shards().unwrap_or_default() {
            let mut reader = Reader::open(&self.journal(shard), Access::Read)?;
            if let Some(record) = reader.next()? {
                return Ok(Some(read(&record)));
            }
        }
        Ok(None)
    }

    /// Mapping a file that another machine writes is not safe.
    pub(crate) fn access(&self) -> Access {
        if self.shards().is_ok_and(|shards| shards == [0]) { Access::Map } else { Access::Read }
    }

    pub(crate) fn root(&self) -> &Path {
        self.journals.root()
    }

    pub(crate) fn journals(&self) -> &Shards {
        &self.journals
    }

    pub(crate) fn journal(&self, shard: u32) -> PathBuf {
        self.journals.journal(shard)
    }

    /// Whatever is in here can be made again from the journal.
    pub(crate) fn cache(&self, shard: u32) -> PathBuf {
        self.root().join("cache").join(shard.to_string())
    }
}
