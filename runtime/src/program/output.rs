//! What a run has printed and written, in the form in which builds are compared.

use anyhow::Result;
use spandrel_core::events::{Written, WrittenFile};
use spandrel_core::outcome::Ending;
use spandrel_core::state::Campaign;
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::{Left, Tracer};

use super::search::{contains, replaced};
use super::secrets::Secrets;
use crate::terminal::exact_line;

/// Later ones share one entry.
const MAX_FILES_LISTED: usize = 100;
/// Of all text files together, this much is kept to show a change.
const TEXT_BYTES: usize = 4096;
const HASH_DIGITS: usize = 32;

pub(crate) struct Output {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub written: Written,
}

/// Takes out of an output what belongs to this machine and not to the build.
pub(crate) struct OutputFilter {
    pub program: Vec<u8>,
    /// The program's `argv[0]`.
    pub name: Vec<u8>,
    pub secrets: Secrets,
}

impl OutputFilter {
    pub(crate) fn of(campaign: &Campaign) -> Self {
        let program = &campaign.created().program;
        Self { program: program.clone(), name: program.clone(), secrets: Secrets::of(campaign) }
    }

    pub(crate) fn apply(&self, bytes: Vec<u8>) -> Vec<u8> {
        // A script's `$0` and `/proc/self/exe` give the path whatever `argv[0]` is.
        self.secrets.hide(if self.program == self.name { bytes } else { replaced(&bytes, &self.program, &self.name) })
    }

    /// Of the tracer's last run. The files in `recorded` are listed also if they were there before, with that content.
    pub(crate) fn output(
        &self,
        tracer: &Tracer,
        test: &SystemTest,
        ending: Ending,
        recorded: Option<&Written>,
    ) -> Result<Output> {
        let shown = |path: &[u8]| exact_line(&self.secrets.hide(path.to_vec()));
        let is_recorded = |path: &[u8]| recorded.is_some_and(|recorded| recorded.file(&shown(path)).is_some());
        let (mut written, mut room) = (Written::default(), TEXT_BYTES);
        let name = self.name.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        for (path, left) in tracer.written(test, is_recorded) {
            let mut lines = Vec::new();
            let state = match left {
                Left::File { bytes, is_executable } => {
                    let bytes = self.apply(bytes);
                    written.names_program |= contains(&bytes, name);
                    if bytes.len() <= room && !bytes.contains(&0) {
                        room -= bytes.len();
                        let all = bytes.split_inclusive(|byte| *byte == b'\n');
                        lines.extend(all.map(|line| exact_line(line.strip_suffix(b"\n").unwrap_or(line))));
                    }
                    format!(
                        "{} bytes, {}{}",
                        bytes.len(),
                        hash(&bytes),
                        if is_executable { ", executable" } else { "" }
                    )
                }
                Left::Unread { size } => format!("{size} bytes, unread"),
                Left::EmptyFolder => "an empty folder".into(),
                Left::Link(target) => format!("a link to {}", shown(&target)),
                Left::Special => "a special file".into(),
                Left::Removed => "removed".into(),
            };
            written.files.push(WrittenFile { path: shown(&path), state, lines });
        }
        if written.files.len() > MAX_FILES_LISTED {
            let rest = written.files.split_off(MAX_FILES_LISTED);
            let listing: String = rest.iter().map(|file| format!("{}\t{}\n", file.path, file.state)).collect();
            let state = format!("{} files, {}", rest.len(), hash(listing.as_bytes()));
            written.files.push(WrittenFile { path: "/later files".into(), state, lines: Vec::new() });
        }
        written.files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(Output { ending, stdout: self.apply(tracer.stdout()?), written })
    }
}

fn hash(bytes: &[u8]) -> String {
    format!("BLAKE3 {}", &blake3::hash(bytes).to_hex()[..HASH_DIGITS])
}
