//! How `add` hands seeds to a campaign whose journal another process holds.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use spandrel_core::events::Arrived;
use spandrel_core::format;

use crate::folder::Folder;
use crate::terminal;

fn inbox(folder: &Folder) -> PathBuf {
    folder.root().join("inbox")
}

/// Leaves the seeds where a coordinator will find them, whole or not at all.
pub(crate) fn post(folder: &Folder, seeds: &Vec<Arrived>) -> Result<PathBuf> {
    let inbox = inbox(folder);
    let bytes = format::encode_seeds(seeds);
    let path = inbox.join(&blake3::hash(&bytes).to_hex()[..32]);
    let write = || {
        fs::create_dir_all(&inbox)?;
        let mut file = tempfile::Builder::new().prefix(".").tempfile_in(&inbox)?;
        file.write_all(&bytes)?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        fs::File::open(&inbox)?.sync_all()
    };
    write().with_context(|| format!("cannot write to {}", inbox.display()))?;
    Ok(path)
}

/// The first delivery that waits. Remove its file only after its seeds are synced to the journal.
pub(crate) fn peek(folder: &Folder) -> Option<(PathBuf, Vec<Arrived>)> {
    let entries = fs::read_dir(inbox(folder)).ok()?.flatten();
    let name =
        entries.map(|entry| entry.file_name()).filter(|name| !name.as_encoded_bytes().starts_with(b".")).min()?;
    let path = inbox(folder).join(&name);
    match fs::read(&path) {
        // Another shard has taken it.
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        bytes => {
            let seeds = bytes.ok().and_then(|bytes| format::decode_seeds(&bytes));
            if seeds.is_none() {
                let hidden = inbox(folder).join(format!(".{}", name.display()));
                let _ = fs::rename(&path, &hidden);
                let hidden = terminal::printable_path(&hidden);
                terminal::note(format!("warning: `spandrel add` did not write {hidden}, so it is set aside"));
            }
            Some((path, seeds?))
        }
    }
}
