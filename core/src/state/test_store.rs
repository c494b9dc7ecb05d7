//! The contents of the kept tests. Every process holds them all, and the mutants of a large seed are nearly alike, so
//! long contents are cut into chunks that are stored once.

use alloc::{collections::BTreeMap, vec::Vec};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::format::v1::{chunks::first_chunk_length, limits};
use crate::partition::Key;
use crate::system_test::SystemTest;

/// So much of each content stays in place.
const HEAD_BYTES: usize = limits::DONOR_BYTES;

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TestStore {
    heads: Vec<SystemTest>,
    /// By test and then by content: the chunks that follow the head. Empty for a test that is whole.
    tails: Vec<Vec<Vec<u32>>>,
    chunks: Vec<ByteBuf>,
    numbers: BTreeMap<Key, u32>,
    bytes: u64,
}

fn contents(test: &mut SystemTest) -> impl Iterator<Item = &mut Vec<u8>> {
    [&mut test.stdin, &mut test.request].into_iter().chain(test.files.iter_mut().map(|file| &mut file.bytes))
}

impl TestStore {
    pub(crate) fn len(&self) -> usize {
        self.heads.len()
    }

    /// What it holds, with each chunk counted once. It decides whether a find is kept, so journals depend on it.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Each test, with its long contents cut short.
    pub(crate) fn heads(&self) -> &[SystemTest] {
        &self.heads
    }

    pub(crate) fn get(&self, index: usize) -> Option<SystemTest> {
        let mut test = self.heads.get(index)?.clone();
        for (content, tail) in contents(&mut test).zip(&self.tails[index]) {
            let chunks = tail.iter().map(|&number| &self.chunks[number as usize]);
            content.reserve_exact(chunks.clone().map(|chunk| chunk.len()).sum());
            chunks.for_each(|chunk| content.extend_from_slice(chunk));
        }
        Some(test)
    }

    pub(crate) fn push(&mut self, mut test: SystemTest) {
        let mut tails: Vec<_> = contents(&mut test).map(|content| self.cut_tail(content)).collect();
        if tails.iter().all(Vec::is_empty) {
            tails = Vec::new();
        }
        self.bytes += (test.size() + size_of::<u32>() * tails.iter().map(Vec::len).sum::<usize>()) as u64;
        self.heads.push(test);
        self.tails.push(tails);
    }

    fn cut_tail(&mut self, content: &mut Vec<u8>) -> Vec<u32> {
        let (mut rest, mut tail) = (content.get(HEAD_BYTES..).unwrap_or_default(), Vec::new());
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(first_chunk_length(rest));
            tail.push(self.number_of(chunk));
        }
        // A copy, because a large block that is shrunk in place keeps pages of its own.
        *content = content[..content.len().min(HEAD_BYTES)].to_vec();
        tail
    }

    fn number_of(&mut self, chunk: &[u8]) -> u32 {
        let next = self.chunks.len() as u32;
        let known = *self.numbers.entry(Key::EMPTY.then_bytes(chunk)).or_insert(next);
        if self.chunks.get(known as usize).is_some_and(|stored| stored.as_slice() == chunk) {
            return known;
        }
        self.chunks.push(ByteBuf::from(chunk));
        self.bytes += chunk.len() as u64;
        next
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;
    use crate::random::Random;
    use crate::system_test::{FileKind, TestFile};

    #[test]
    fn variants_of_a_large_test_come_back_whole_and_take_little_room() {
        let random = &mut Random::new(1, 0);
        let seed: Vec<u8> =
            (0..400_000).map(|at| if at % 100_000 < 60_000 { random.bits() as u8 } else { 0 }).collect();
        let variant = |_| {
            let (mut bytes, at) = (seed.clone(), random.below(seed.len() - 100));
            bytes.splice(at..at + random.below(100), vec![b'x'; random.below(100)]);
            let file = TestFile { path: "f".into(), kind: FileKind::Plain, bytes };
            let stdin = seed[..HEAD_BYTES - 1 + random.below(3)].into();
            SystemTest { files: vec![file], stdin, ..SystemTest::default() }
        };
        let tests: Vec<_> = (0..40).map(variant).chain([SystemTest::default()]).collect();
        let mut store = TestStore::default();
        tests.iter().for_each(|test| store.push(test.clone()));
        assert!(tests.iter().enumerate().all(|(index, test)| store.get(index).as_ref() == Some(test)));
        assert_eq!(store.get(tests.len()), None);
        assert_eq!(store.heads()[0].files[0].bytes.len(), 16_384);
        assert!(store.bytes() < 40 * 400_000 / 5, "{}", store.bytes());
    }
}
