//! The files that a quick run has left, in the form in which those of a fresh process are told.

use std::collections::BTreeMap;

use spandrel_agent::protocol::{LeftFile, Record};
use spandrel_core::system_test::SystemTest;

use crate::files::{changes::Left, scratch::HOME};
use crate::kernel::word;

/// `None` if the agent's listing is damaged.
pub(super) fn decode(mut listing: &[u8], test: &SystemTest) -> Option<BTreeMap<Vec<u8>, Left>> {
    let mut written = BTreeMap::new();
    while !listing.is_empty() {
        let head = listing.split_off(..LeftFile::BYTES as usize)?;
        let mut words = head.chunks(8).map(|bytes| word(bytes, 0));
        let LeftFile { mode, name_bytes, content_bytes } = LeftFile::read(|| words.next().unwrap_or(0));
        let (name, bytes) = (listing.split_off(..name_bytes as usize)?, listing.split_off(..content_bytes as usize)?);
        let given = test.files.iter().find(|file| file.path == name);
        let left = match mode {
            0 if given.is_none() => continue,
            0 => Left::Removed,
            _ => Left::File { bytes: bytes.to_vec(), is_executable: mode & 0o100 != 0 },
        };
        let path = match name.strip_prefix(b"../") {
            Some(outside) => outside.strip_prefix(HOME.as_bytes()).map(|within| [b"~", within].concat()),
            None => Some(name.to_vec()),
        };
        written.extend(path.filter(|_| !given.is_some_and(|file| left.is(file))).map(|path| (path, left)));
    }
    Some(written)
}
