//! The journals of the machines that share one folder.

use std::fs;
use std::path::{Path, PathBuf};

use crate::ReadError;

#[derive(Clone, Debug)]
pub struct Shards {
    root: PathBuf,
}

impl Shards {
    pub fn of(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The one that holds them all.
    pub fn folder(&self) -> PathBuf {
        self.root.join("journal")
    }

    pub fn journal(&self, shard: u32) -> PathBuf {
        self.folder().join(shard.to_string())
    }

    /// Those that have begun a journal, in order.
    pub fn list(&self) -> Result<Vec<u32>, ReadError> {
        let (journals, mut shards) = (self.folder(), Vec::new());
        for entry in fs::read_dir(&journals).map_err(ReadError::io(&journals))? {
            let entry = entry.map_err(ReadError::io(&journals))?;
            let name = entry.file_name();
            match name.to_str().and_then(|name| name.parse().ok()) {
                Some(shard) if entry.path().is_dir() => shards.push(shard),
                _ if name.as_encoded_bytes().starts_with(b".") => {}
                _ => return Err(ReadError::Stray { path: entry.path() }),
            }
        }
        shards.sort_unstable();
        Ok(shards)
    }
}
