//! `--sync`: trading tests with AFL++ through its output folder, in which we are one more secondary node.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use spandrel_context::Part;
use spandrel_core::events::{Arrival, Arrived, TestIndex};
use spandrel_core::rewrite::{Rewrite, Slot};
use spandrel_core::state::{Campaign, Origin};
use spandrel_core::system_test::{MAX_TEST_BYTES, SystemTest, Vary};

use crate::program::path_of;
use crate::terminal::{note, printable_path};

const NODE: &str = "spandrel";
/// AFL++ skips a larger file.
const MAX_ENTRY_BYTES: usize = 1 << 20;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// AFL++ writes its entries in place, so one that is younger may be half written.
const SETTLED: Duration = Duration::from_millis(200);
/// A long queue comes in slices, so that the workers are not kept waiting.
const IMPORTS_PER_LOOK: usize = 256;
/// `afl-whatsup` would fill in each that is left out from the node that it has read before.
const AFL_ONLY_FIELDS: &str = "cycles_done cycles_wo_finds cur_item pending_favs pending_total last_find last_crash
    last_hang saved_hangs exec_timeout";

pub(crate) struct Exchange {
    root: PathBuf,
    node: PathBuf,
    looked: Option<Instant>,
    seen: HashSet<PathBuf>,
    /// The contents that our queue holds, or that came from another's.
    traded: HashSet<blake3::Hash>,
    next_id: usize,
    tests_offered: usize,
    has_warned: bool,
}

/// The part of a test that stands for AFL++'s one input.
pub(crate) fn content_part(test: &SystemTest, vary: Vary) -> Option<Part> {
    let parts = test.varying_parts(Vary { args: false, env: false, ..vary });
    parts.into_iter().max_by_key(|part| (test.part(*part).is_some_and(|bytes| !bytes.is_empty()), *part != Part::Stdin))
}

/// Makes our node's folders, and returns its path.
pub(crate) fn join(root: &Path, shard: u32) -> Result<PathBuf> {
    let node = root.join(if shard == 0 { NODE.into() } else { format!("{NODE}-{shard}") });
    fs::create_dir_all(node.join("queue"))
        .with_context(|| format!("--sync {}: give the folder of afl-fuzz's -o", printable_path(root)))?;
    Ok(node)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_test = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"id") && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let mut paths: Vec<_> = all.filter(is_test).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn read_entry(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_TEST_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

impl Exchange {
    pub(crate) fn open(campaign: &Campaign) -> Result<Option<Self>> {
        let Some(root) = campaign.stretch().sync.as_deref().map(path_of) else { return Ok(None) };
        let node = join(root, campaign.stretch().policy.shard.index)?;
        let earlier = entries(&node.join("queue"));
        Ok(Some(Self {
            root: root.into(),
            node,
            looked: None,
            seen: HashSet::new(),
            traded: earlier.iter().filter_map(|path| read_entry(path)).map(|bytes| blake3::hash(&bytes)).collect(),
            next_id: earlier.len(),
            tests_offered: 0,
            has_warned: false,
        }))
    }

    /// Gives and takes what is new, if it is time to. The campaign may hold some of the tests already.
    pub(crate) fn trade(&mut self, campaign: &Campaign) -> Vec<Arrived> {
        if self.looked.is_some_and(|looked| looked.elapsed() < LOOK_INTERVAL) {
            return Vec::new();
        }
        self.looked = Some(Instant::now());
        self.give(campaign);
        self.take(campaign)
    }

    /// A folder that cannot be written does not end the campaign: what is left is offered again later.
    pub(crate) fn give(&mut self, campaign: &Campaign) {
        if let Err(error) = self.export(campaign).and_then(|()| self.write_statistics(campaign))
            && !std::mem::replace(&mut self.has_warned, true)
        {
            note(format!("warning: --sync: cannot write to {}: {error}", printable_path(&self.node)));
        }
    }

    fn take(&mut self, campaign: &Campaign) -> Vec<Arrived> {
        let Some(model) = &campaign.progress().tests().next() else { return Vec::new() };
        let Some(slot) = content_part(model, campaign.stretch().policy.vary).map(Slot::Part) else { return Vec::new() };
        let nodes = fs::read_dir(&self.root).into_iter().flatten().flatten().map(|entry| entry.path());
        let folders =
            nodes.filter(|node| *node != self.node).flat_map(|node| ["crashes", "queue"].map(|x| node.join(x)));
        let is_settled = |path: &PathBuf| {
            let changed = path.metadata().and_then(|file| file.modified());
            changed.is_ok_and(|changed| !changed.elapsed().is_ok_and(|age| age < SETTLED))
        };
        let new = folders.flat_map(|folder| entries(&folder)).filter(|path| !self.seen.contains(path));
        let mut arrivals = Vec::new();
        for path in new.filter(is_settled).take(IMPORTS_PER_LOOK).collect::<Vec<_>>() {
            if let Some(bytes) = read_entry(&path).filter(|bytes| self.traded.insert(blake3::hash(bytes))) {
                let name = printable_path(path.strip_prefix(&self.root).unwrap_or(&path));
                match (Rewrite { slot, bytes }).made_in(model) {
                    test if test.size() <= MAX_TEST_BYTES => {
                        arrivals.push(Arrived { from: Arrival::Afl { name }, test })
                    }
                    _ => note(format!("warning: --sync: {name} is over {} MiB, and is skipped", MAX_TEST_BYTES >> 20)),
                }
            }
            self.seen.insert(path);
        }
        arrivals
    }

    fn export(&mut self, campaign: &Campaign) -> io::Result<()> {
        while let Some(test) = &campaign.test(TestIndex(self.tests_offered as u32)) {
            let origin = campaign.progress().origins()[self.tests_offered];
            let part = content_part(test, campaign.stretch().policy.vary);
            let content = part.and_then(|part| test.part(part)).unwrap_or_default();
            let is_ours = !matches!(origin, Origin::Afl(_) | Origin::Import { .. });
            let hash = blake3::hash(content);
            if is_ours && (1..=MAX_ENTRY_BYTES).contains(&content.len()) && !self.traded.contains(&hash) {
                self.enqueue(content)?;
                self.traded.insert(hash);
            }
            self.tests_offered += 1;
        }
        Ok(())
    }

    /// AFL++ counts the queue's entries, so they must be numbered with no gap, and no draft may lie among them.
    fn enqueue(&mut self, content: &[u8]) -> io::Result<()> {
        let mut draft = self.draft(content)?;
        loop {
            match draft.persist_noclobber(self.node.join(format!("queue/id:{:06}", self.next_id))) {
                Ok(_) => break self.next_id += 1,
                // Another campaign shares the node.
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
                Err(failed) => return Err(failed.error),
            }
            self.next_id += 1;
        }
        Ok(())
    }

    fn draft(&self, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
        let readable = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(readable).tempfile_in(&self.node)?;
        draft.write_all(content)?;
        Ok(draft)
    }

    /// For `afl-whatsup`, which runs the file as shell: so it holds no text of the user's.
    fn write_statistics(&self, campaign: &Campaign) -> io::Result<()> {
        let (progress, seconds) = (campaign.progress(), campaign.elapsed_ms() / 1000);
        let counted = [
            ("start_time", campaign.stretch().unix_seconds),
            ("last_update", crate::clock::unix_time().as_secs()),
            ("run_time", seconds),
            ("fuzzer_pid", std::process::id().into()),
            // It divides by this, and by the size of the corpus.
            ("execs_done", progress.counts().runs.max(1)),
            ("execs_per_sec", progress.counts().runs / seconds.max(1)),
            ("execs_ps_last_min", progress.counts().runs / seconds.max(1)),
            ("corpus_count", progress.tests().len().max(1) as u64),
            ("saved_crashes", progress.alarms().len() as u64),
        ];
        let fields = counted.into_iter().chain(AFL_ONLY_FIELDS.split_whitespace().map(|name| (name, 0)));
        let lines = fields.map(|(name, value)| format!("{name:<18}: {value}\n"));
        let text: String =
            lines.chain([format!("{:<18}: 0.00%\n{:<18}: {NODE}\n", "bitmap_cvg", "afl_banner")]).collect();
        self.draft(text.as_bytes())?.persist(self.node.join("fuzzer_stats"))?;
        // Newer versions find a node by this file, and do not read it.
        let setup = self.node.join("fuzzer_setup");
        if !setup.exists() {
            self.draft(b"# environment variables:\n# command line:\n'spandrel'\n")?.persist(setup)?;
        }
        Ok(())
    }
}
