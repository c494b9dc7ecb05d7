//! Fails the disk at every operation of a workload, as SQLite's tests do. Killing a process would not test this:
//! the page cache survives it.

use std::{
    fs, io,
    path::Path,
    sync::{Arc, Mutex},
};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::{
    Access, Damage, ReadError, Reader, WriteError, Writer,
    disk::Disk,
    format::{Cursor, segment_path},
};

const RECORDS: usize = 30;
const SMALL_SEGMENT_BYTES: u64 = 700;

#[derive(Default)]
struct Segment {
    durable: Vec<u8>,
    unsynced: Vec<Vec<u8>>,
}

struct Platter {
    segments: Vec<Segment>,
    operations_left: usize,
}

struct FakeDisk(Arc<Mutex<Platter>>);

impl FakeDisk {
    /// The operation that fails may have taken effect or not.
    fn operate(&self, effect: impl FnOnce(&mut Vec<Segment>)) -> io::Result<()> {
        let mut platter = self.0.lock().unwrap();
        let left = platter.operations_left;
        platter.operations_left = left.saturating_sub(2);
        if left > 0 {
            effect(&mut platter.segments);
        }
        if left > 1 { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }
}

impl Disk for FakeDisk {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.operate(|segments| segments.last_mut().unwrap().unsynced.push(bytes.into()))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.operate(|segments| {
            let Segment { durable, unsynced } = segments.last_mut().unwrap();
            durable.extend(unsynced.drain(..).flatten());
        })
    }

    fn start_segment(&mut self, start: Cursor) -> io::Result<()> {
        self.operate(|segments| segments.push(Segment { durable: start.segment_header().into(), unsynced: vec![] }))
    }
}

/// Writes into `dir` what the disk holds when power returns.
fn lose_power(platter: &Platter, dir: &Path, random: &mut TestRng) {
    for (number, segment) in (0..).zip(&platter.segments) {
        let mut bytes = segment.durable.clone();
        for mut write in segment.unsynced.iter().cloned() {
            let from = random.random_range(0..write.len());
            match random.random_range(0..5) {
                0 => write.fill(0),
                1 => write[from..].fill_with(|| random.random()),
                2 => write[from] ^= 1 << random.random_range(0..8),
                _ => {}
            }
            bytes.extend(write);
        }
        if random.random() {
            bytes.truncate(random.random_range(segment.durable.len()..=bytes.len()));
        }
        fs::write(segment_path(dir, number), bytes).unwrap();
    }
}

fn payload(index: usize) -> Vec<u8> {
    vec![index as u8; index * index % 401]
}

fn read_all(reader: &mut Reader) -> Result<Vec<Vec<u8>>, ReadError> {
    std::iter::from_fn(|| reader.next().map(|record| record.map(|record| record.payload.to_vec())).transpose())
        .collect()
}

/// Real syncs are beside the point here, and slow on a disk.
fn folder_in_memory() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

/// Counts in `synced` the records that the writer promised to keep.
fn work(writer: &mut Writer, random: &mut TestRng, synced: &mut usize) -> Result<(), WriteError> {
    writer.segment_bytes = SMALL_SEGMENT_BYTES;
    for index in 0..RECORDS {
        writer.append_bytes(1, &payload(index))?;
        match random.random_range(0..6) {
            0 => writer.sync().map(|()| *synced = index + 1)?,
            1..4 => writer.flush()?,
            _ => {}
        }
    }
    Ok(())
}

#[test]
fn reopens_to_a_prefix_that_holds_everything_synced() {
    let (mut torn_tails, mut lost_records) = (0, 0);
    for seed in 0..20 {
        for crash_point in 0.. {
            let case = format!("seed {seed}, crash point {crash_point}");
            let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
            let folder = folder_in_memory();
            let dir = folder.path();
            let first = Segment { durable: Cursor::START.segment_header().into(), ..Segment::default() };
            let platter = Arc::new(Mutex::new(Platter { segments: vec![first], operations_left: crash_point }));
            let empty = Reader::open(dir, Access::Read).unwrap();
            let mut writer = Writer::after(&empty, Writer::lock(dir).unwrap(), Box::new(FakeDisk(platter.clone())));
            let mut synced = 0;
            let Err(error) = work(&mut writer, &mut random, &mut synced) else { break };
            assert!(matches!(error, WriteError::Full { .. }), "{case}: {error}");
            platter.lock().unwrap().operations_left = usize::MAX;
            assert!(matches!(writer.sync(), Err(WriteError::FailedBefore { .. })), "{case}");
            let appended = writer.position().records() as usize;
            drop(writer);

            // Another shard looked just before the power went.
            for (number, segment) in (0..).zip(&platter.lock().unwrap().segments) {
                fs::write(segment_path(dir, number), [segment.durable.clone(), segment.unsynced.concat()].concat())
                    .unwrap();
            }
            let shared = read_all(&mut Reader::open(dir, Access::Read).unwrap().synced_only().unwrap()).unwrap();
            assert!(shared.len() >= synced, "{case}");

            lose_power(&platter.lock().unwrap(), dir, &mut random);
            let mut reader = Reader::open(dir, Access::Map).unwrap();
            let mut records = read_all(&mut reader).unwrap_or_else(|error| panic!("{case}: {error}"));
            assert!((shared.len()..=appended).contains(&records.len()), "{case}");
            assert_eq!(records, (0..records.len()).map(payload).collect::<Vec<_>>(), "{case}");
            lost_records += appended - records.len();

            let (mut writer, torn) = Writer::lock(dir).unwrap().resume(reader).unwrap();
            torn_tails += usize::from(torn.is_some());
            writer.append_bytes(1, b"after").and_then(|_| writer.sync()).unwrap();
            records.push(b"after".into());
            let mut reader = Reader::open(dir, Access::Map).unwrap();
            assert_eq!((read_all(&mut reader).unwrap(), reader.torn_tail()), (records, None), "{case}");
        }
    }
    assert!(torn_tails > 100 && lost_records > 100, "the faults were too mild: {torn_tails}, {lost_records}");
}

#[test]
fn a_short_or_missing_segment_is_damage() {
    let folder = folder_in_memory();
    let dir = folder.path();
    let (mut writer, _) = Writer::lock(dir).unwrap().resume(Reader::open(dir, Access::Map).unwrap()).unwrap();
    work(&mut writer, &mut TestRng::deterministic_rng(RngAlgorithm::ChaCha), &mut 0).unwrap();
    writer.sync().unwrap();
    let sizes = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert_eq!(writer.size(), sizes.sum::<u64>());

    let second = segment_path(dir, 1);
    let damage = || match read_all(&mut Reader::open(dir, Access::Map).unwrap()) {
        Err(ReadError::Damaged { path, damage, .. }) if path == second => damage,
        other => panic!("{other:?}"),
    };
    let whole = fs::read(&second).unwrap();
    for length in 0..whole.len() {
        fs::write(&second, &whole[..length]).unwrap();
        assert_eq!(damage() == Damage::SegmentHeader, length < 32);
        assert!(Reader::open(dir, Access::Map).unwrap().verify().is_err());
    }
    fs::remove_file(&second).unwrap();
    assert_eq!(damage(), Damage::MissingSegment);
    let past_it = Reader::open_at(dir, Access::Map, writer.position());
    assert!(matches!(past_it, Err(ReadError::Damaged { damage: Damage::MissingSegment, .. })));
}

#[test]
fn a_reader_follows_a_live_writer_across_segments() {
    const LIVE_RECORDS: usize = 20_000;
    let folder = folder_in_memory();
    let dir = folder.path();
    let (mut writer, _) = Writer::lock(dir).unwrap().resume(Reader::open(dir, Access::Map).unwrap()).unwrap();
    writer.segment_bytes = 50_000;
    let writing = std::thread::spawn(move || {
        for index in 0..LIVE_RECORDS {
            writer.append_bytes(1, &payload(index)).unwrap();
            if index % 7 == 0 { writer.sync() } else { writer.flush() }.unwrap();
        }
    });
    let (mut reader, mut records) = (Reader::open(dir, Access::Map).unwrap(), Vec::new());
    while !writing.is_finished() {
        records.extend(read_all(&mut reader).unwrap());
    }
    records.extend(read_all(&mut reader).unwrap());
    assert!(records.into_iter().eq((0..LIVE_RECORDS).map(payload)));
}
