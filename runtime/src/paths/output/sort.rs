//! Sorts more entries than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// When this many runs are of one size, they are merged into one of the next.
const RUNS_PER_LEVEL: usize = 64;
const FILE_BUFFER_BYTES: usize = 32 << 10;

/// An entry is a key and then a value, and is ordered by its key.
pub(super) struct Sorter {
    folder: PathBuf,
    memory_bytes: usize,
    bytes: Vec<u8>,
    /// Each with the length of its key.
    entries: Vec<(Range<u32>, u32)>,
    /// Sorted files that have no name, by how often they have been merged.
    levels: Vec<Vec<File>>,
}

impl Sorter {
    pub(super) fn new(folder: &Path, memory_bytes: usize) -> Self {
        Self { folder: folder.into(), memory_bytes, bytes: Vec::new(), entries: Vec::new(), levels: Vec::new() }
    }

    /// The entry is `parts`, end to end.
    pub(super) fn add(&mut self, parts: &[&[u8]], key_length: usize) -> io::Result<()> {
        let start = self.bytes.len() as u32;
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        self.entries.push((start..self.bytes.len() as u32, key_length as u32));
        if self.bytes.len() >= self.memory_bytes { self.spill() } else { Ok(()) }
    }

    pub(super) fn finish(mut self, mut each: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
        if self.levels.is_empty() {
            return self.drain(&mut each);
        }
        self.spill()?;
        merge(self.levels.into_iter().flatten().collect(), each)
    }

    fn drain(&mut self, mut each: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
        let split = |(range, key_length): &(Range<u32>, u32)| {
            self.bytes[range.start as usize..range.end as usize].split_at(*key_length as usize)
        };
        self.entries.sort_unstable_by(|one, other| split(one).0.cmp(split(other).0));
        self.entries.iter().map(split).try_for_each(|(key, value)| each(key, value))?;
        self.entries.clear();
        self.bytes.clear();
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut run = self.new_run()?;
        self.drain(|key, value| write_entry(&mut run, key, value))?;
        for level in 0.. {
            self.levels.resize_with(self.levels.len().max(level + 1), Vec::new);
            self.levels[level].push(run.into_inner()?);
            if self.levels[level].len() < RUNS_PER_LEVEL {
                break;
            }
            run = self.new_run()?;
            merge(std::mem::take(&mut self.levels[level]), |key, value| write_entry(&mut run, key, value))?;
        }
        Ok(())
    }

    fn new_run(&self) -> io::Result<BufWriter<File>> {
        Ok(BufWriter::with_capacity(FILE_BUFFER_BYTES, tempfile::tempfile_in(&self.folder)?))
    }
}

fn write_entry(run: &mut impl Write, key: &[u8], value: &[u8]) -> io::Result<()> {
    for part in [key, value] {
        run.write_all(&(part.len() as u32).to_le_bytes())?;
        run.write_all(part)?;
    }
    Ok(())
}

fn read_entry(run: &mut BufReader<File>, entry: &mut [Vec<u8>; 2]) -> io::Result<bool> {
    if run.fill_buf()?.is_empty() {
        return Ok(false);
    }
    for part in entry {
        let mut length = [0; 4];
        run.read_exact(&mut length)?;
        part.resize(u32::from_le_bytes(length) as usize, 0);
        run.read_exact(part)?;
    }
    Ok(true)
}

fn merge(files: Vec<File>, mut each: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
    let (mut runs, mut heads) = (Vec::new(), BinaryHeap::new());
    for mut file in files {
        file.rewind()?;
        let (mut run, mut entry) = (BufReader::with_capacity(FILE_BUFFER_BYTES, file), [Vec::new(), Vec::new()]);
        if read_entry(&mut run, &mut entry)? {
            heads.push(Reverse((entry, runs.len())));
            runs.push(run);
        }
    }
    while let Some(mut head) = heads.peek_mut() {
        let Reverse((entry, run)) = &mut *head;
        each(&entry[0], &entry[1])?;
        if !read_entry(&mut runs[*run], entry)? {
            PeekMut::pop(head);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use spandrel_core::random::Random;

    use super::*;

    #[test]
    fn any_amount_of_memory_gives_the_order_of_a_plain_sort() {
        let mut random = Random::new(1, 0);
        let mut entries: Vec<(Vec<u8>, Vec<u8>)> =
            (0..3000u32).map(|index| (random.bits().to_string().into_bytes(), index.to_le_bytes().into())).collect();
        let sorted = [100, 5000, 1 << 20].map(|memory_bytes| {
            let mut sorter = Sorter::new(&std::env::temp_dir(), memory_bytes);
            for (key, value) in &entries {
                sorter.add(&[key, value], key.len()).unwrap();
            }
            let mut sorted = Vec::new();
            let keep = |key: &[u8], value: &[u8]| {
                sorted.push((key.to_vec(), value.to_vec()));
                Ok(())
            };
            sorter.finish(keep).unwrap();
            sorted
        });
        entries.sort();
        assert!(sorted.iter().all(|sorted| *sorted == entries));
    }
}
