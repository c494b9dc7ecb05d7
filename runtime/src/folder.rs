//! The layout of an output folder, and what campaigns and path searches do alike with the journals in it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::TestIndex;
use spandrel_core::paths;
use spandrel_journal::{Access, Locked, ReadError, Reader, Record, Writer};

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

/// A journal's error, with the step that helps.
pub(crate) fn with_remedy(error: ReadError) -> anyhow::Error {
    match error {
        ReadError::Damaged { .. } => {
            anyhow!("{error}\n`spandrel resume DIR --salvage` carries the records before it into a new folder")
        }
        _ => anyhow!("{error}"),
    }
}

/// Goes on writing where `reader` has ended, and says so if that cuts anything off.
pub(crate) fn resume_writing(lock: Locked, reader: Reader) -> Result<Writer> {
    let (writer, torn_tail) = lock.resume(reader)?;
    if let Some(tail) = torn_tail {
        note(format!("note: cut off {}, which a crash left unfinished", printable(tail.to_string())));
    }
    Ok(writer)
}

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    root: PathBuf,
}

impl Folder {
    /// A folder to write to: absent, empty or already Spandrel's. Nothing is created yet.
    pub(crate) fn for_output(root: &Path) -> Result<Self> {
        let folder = Self { root: root.to_owned() };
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
        let folder = Self { root: root.to_owned() };
        if !folder.shards().is_ok_and(|shards| !shards.is_empty()) {
            fs::metadata(root).with_context(|| format!("cannot open {}", root.display()))?;
            bail!("{} holds no journal; name the folder that was given to -o", root.display());
        }
        Ok(folder)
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
        let journals = self.journals();
        let mut shards = Vec::new();
        for entry in fs::read_dir(&journals).with_context(|| format!("cannot read {}", journals.display()))? {
            let entry = entry?;
            let name = entry.file_name();
            match name.to_str().and_then(|name| name.parse().ok()) {
                Some(shard) if entry.path().is_dir() => shards.push(shard),
                _ if name.as_encoded_bytes().starts_with(b".") => {}
                _ => bail!("{} is no part of a journal; move it away", entry.path().display()),
            }
        }
        shards.sort_unstable();
        Ok(shards)
    }

    /// What the first record says that the folder is for. `None` if nothing has been journaled yet.
    pub(crate) fn purpose(&self) -> Result<Option<Purpose>> {
        self.read_first_record(Purpose::of)
    }

    /// That of the first shard that has one.
    pub(crate) fn read_first_record<T>(&self, read: impl FnOnce(&Record) -> T) -> Result<Option<T>> {
        for shard in self.shards().unwrap_or_default() {
            let mut reader = Reader::open(&self.journal(shard), Access::Read).map_err(with_remedy)?;
            if let Some(record) = reader.next().map_err(with_remedy)? {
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
        &self.root
    }

    pub(crate) fn journals(&self) -> PathBuf {
        self.root.join("journal")
    }

    pub(crate) fn journal(&self, shard: u32) -> PathBuf {
        self.journals().join(shard.to_string())
    }

    /// Whatever is in here can be made again from the journal.
    pub(crate) fn cache(&self, shard: u32) -> PathBuf {
        self.root.join("cache").join(shard.to_string())
    }
}
