use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use proptest::{prelude::*, test_runner::RngSeed};
use rkyv::rancor;
use spandrel_journal::{Access, Position, ReadError, Reader, WriteError, Writer, checkpoint, is_locked, salvage};
use tempfile::{TempDir, tempdir};

const FORMAT_1: &[u8] = include_bytes!("fixtures/format-1.segment");
const SEAL_BYTES: usize = 32;

type Value = (u32, String);

fn frozen_values() -> Vec<Value> {
    vec![(1, String::new()), (2, "longer than a string that is kept inline".into()), (3, "packed ".repeat(99))]
}

fn segment(dir: &Path) -> PathBuf {
    dir.join("00000000.segment")
}

fn journal_of(bytes: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(segment(folder.path()), bytes).unwrap();
    folder
}

fn read(mut reader: Reader) -> Result<Vec<Value>, ReadError> {
    let mut values = Vec::new();
    while let Some(record) = reader.next()? {
        let value = rkyv::from_bytes::<Value, rancor::Error>(record.payload).unwrap();
        assert_eq!(value.0, u32::from(record.kind));
        values.push(value);
    }
    Ok(values)
}

fn values(dir: &Path) -> Result<Vec<Value>, ReadError> {
    read(Reader::open(dir, Access::Map)?)
}

fn create(dir: &Path) -> Writer {
    Writer::lock(dir).unwrap().resume(Reader::open(dir, Access::Map).unwrap()).unwrap().0
}

fn write(dir: &Path, values: &[Value]) -> Vec<Position> {
    let mut writer = create(dir);
    let append = |value: &Value| {
        writer
            .append_bytes(value.0 as u16, &rkyv::to_bytes::<rancor::Error>(value).unwrap())
            .and_then(|at| writer.sync().map(|()| at))
            .unwrap()
    };
    values.iter().map(append).collect()
}

#[test]
fn format_1_is_read_and_written() {
    let folder = tempdir().unwrap();
    write(folder.path(), &frozen_values());
    assert_eq!(fs::read(segment(folder.path())).unwrap(), FORMAT_1);
    assert_eq!(values(journal_of(FORMAT_1).path()).unwrap(), frozen_values());
}

#[test]
fn every_flipped_bit_before_the_last_seal_is_named_and_left_alone() {
    let folder = tempdir().unwrap();
    let dir = folder.path();
    for bit in 0..(FORMAT_1.len() - SEAL_BYTES) * 8 {
        let (byte, mut bytes) = (bit / 8, FORMAT_1.to_vec());
        bytes[byte] ^= 1 << (bit % 8);
        fs::write(segment(dir), &bytes).unwrap();
        match values(dir) {
            Err(ReadError::Format { .. }) => assert!((8..12).contains(&byte)),
            Err(ReadError::Damaged { offset, .. }) => assert!((offset..offset + 128).contains(&(byte as u64))),
            other => panic!("byte {byte}: {other:?}"),
        }
        assert!(Writer::lock(dir).unwrap().resume(Reader::open(dir, Access::Map).unwrap()).is_err());
        assert_eq!(fs::read(segment(dir)).unwrap(), bytes);
    }
}

#[test]
fn salvage_keeps_the_sound_prefix() {
    let mut bytes = FORMAT_1.to_vec();
    bytes[FORMAT_1.len() - SEAL_BYTES - 1] ^= 1;
    let (from, to) = (journal_of(&bytes), tempdir().unwrap());
    let salvaged = salvage(from.path(), to.path()).unwrap();
    assert!(salvaged.records == 2 && salvaged.damage.is_some());
    assert_eq!(values(to.path()).unwrap(), frozen_values()[..2]);
    assert!(matches!(salvage(from.path(), to.path()), Err(WriteError::UnreadRecords { .. })));
}

#[test]
fn a_checkpoint_fits_only_its_own_journal() {
    let (ours, other, cache) = (tempdir().unwrap(), tempdir().unwrap(), tempdir().unwrap());
    let position = write(ours.path(), &frozen_values())[1];
    let path = cache.path().join("new/state");
    checkpoint::save(&path, position, b"state").unwrap();
    let (loaded, state) = checkpoint::load(&path).unwrap();
    assert_eq!((loaded, &state[..]), (position, &b"state"[..]));
    assert_eq!(read(Reader::open_at(ours.path(), Access::Read, loaded).unwrap()).unwrap(), frozen_values()[2..]);

    let mut different_start = frozen_values();
    different_start[0].1 = "x".into();
    write(other.path(), &different_start);
    for dir in [other.path(), cache.path(), journal_of(&FORMAT_1[..160]).path()] {
        assert!(matches!(Reader::open_at(dir, Access::Map, loaded), Err(ReadError::ForeignPosition { .. })));
    }

    let saved = fs::read(&path).unwrap();
    for index in 0..saved.len() {
        let mut bytes = saved.clone();
        bytes[index] ^= 1;
        fs::write(&path, bytes).unwrap();
        assert!(checkpoint::load(&path).is_none(), "byte {index}");
    }
}

#[test]
fn other_shards_see_a_record_once_it_is_synced() {
    let folder = tempdir().unwrap();
    let mut writer = create(folder.path());
    let mut shard = Reader::open(folder.path(), Access::Read).unwrap().synced_only().unwrap();
    for sequence in 0..3 {
        writer.append_bytes(7, b"news").and_then(|_| writer.flush()).unwrap();
        assert!(shard.next().unwrap().is_none());
        writer.sync().unwrap();
        assert_eq!(shard.next().unwrap().unwrap().sequence, sequence);
    }
}

/// The test runs itself as the other process, since it cannot fork among threads.
#[test]
fn the_lock_excludes_every_other_writer_until_its_process_dies() {
    const HOLD: &str = "SPANDREL_TEST_HOLD_LOCK";
    if let Some(dir) = std::env::var_os(HOLD) {
        let _lock = Writer::lock(dir.as_ref()).unwrap();
        // Neither of these may release it.
        assert!(is_locked(dir.as_ref()) && Writer::lock(dir.as_ref()).is_err());
        eprintln!("locked");
        std::io::stdin().lines().for_each(drop);
        return;
    }
    let folder = tempdir().unwrap();
    let mut holder = Command::new(std::env::current_exe().unwrap());
    holder.args(["the_lock_excludes", "--nocapture"]).env(HOLD, folder.path());
    let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(holder.stderr.take().unwrap()).lines().next().unwrap().unwrap(), "locked");
    assert!(is_locked(folder.path()));
    assert!(matches!(Writer::lock(folder.path()), Err(WriteError::InUse { .. })));
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert!(!is_locked(folder.path()) && Writer::lock(folder.path()).is_ok());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_bytes_give_a_prefix_of_the_records_or_an_error(
        cut in 0..=FORMAT_1.len(),
        noise in prop::collection::vec(any::<u8>(), 0..70),
        resumed in 0..=FORMAT_1.len(),
    ) {
        let folder = journal_of(&[&FORMAT_1[..cut], &noise, &FORMAT_1[resumed..]].concat());
        let copied = read(Reader::open(folder.path(), Access::Read).unwrap()).map_err(|error| error.to_string());
        prop_assert!(copied.as_ref().map_or(true, |values| frozen_values().starts_with(values)));
        prop_assert_eq!(copied, values(folder.path()).map_err(|error| error.to_string()));
    }
}
