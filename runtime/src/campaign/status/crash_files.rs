//! What has become of the files that were given to `triage`.

use serde_json::{Value, json};
use spandrel_core::alarm::AlarmId;
use spandrel_core::state::{Campaign, FileVerdict};

use crate::terminal::{grouped, printable};

/// How libFuzzer begins the names of files whose failure is looked for only if that is asked for.
const ASKED_FOR: [(&str, &str); 2] =
    [("leak-", "--leaks, on a build without a sanitizer"), ("oom-", "--fail-on memory-cap")];

pub(crate) struct CrashFiles(Vec<(String, FileVerdict)>);

impl CrashFiles {
    pub(crate) fn of(campaign: &Campaign) -> Option<Self> {
        let files = campaign.crash_files().map(|(name, verdict)| (name.to_owned(), verdict));
        campaign.environment().only_triages.then(|| Self(files.collect()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn count(&self, wanted: FileVerdict) -> u64 {
        self.0.iter().filter(|(_, verdict)| *verdict == wanted).count() as u64
    }

    pub(super) fn not_judged(&self) -> u64 {
        self.count(FileVerdict::NotJudged)
    }

    pub(super) fn showing(&self, alarm: AlarmId) -> u64 {
        self.count(FileVerdict::Shows(alarm))
    }

    pub(crate) fn tally(&self) -> String {
        let (all, passing, left) = (self.0.len() as u64, self.count(FileVerdict::DoesNotFail), self.not_judged());
        let judged =
            if left > 0 { format!("{} of {} judged", grouped(all - left), grouped(all)) } else { grouped(all) };
        format!("{judged}: {} fail, {} do not", grouped(all - left - passing), grouped(passing))
    }

    pub(super) fn to_text(&self) -> String {
        let mut text = format!("files     {}\n", self.tally());
        for (prefix, option) in ASKED_FOR {
            let is_such = |name: &str| name.rsplit('/').next().is_some_and(|name| name.starts_with(prefix));
            let mut passing = self.0.iter().filter(|(_, verdict)| *verdict == FileVerdict::DoesNotFail);
            if let Some((name, _)) = passing.find(|(name, _)| is_such(name)) {
                text += &format!("          one that does not is {}; its kind takes {option}\n", printable(name));
            }
        }
        text
    }

    pub(super) fn to_json(&self) -> Value {
        let entry = |(name, verdict): &(String, FileVerdict)| {
            let alarm = if let FileVerdict::Shows(alarm) = verdict { Some(alarm.to_string()) } else { None };
            json!({ "file": name, "alarm": alarm, "judged": *verdict != FileVerdict::NotJudged })
        };
        self.0.iter().map(entry).collect()
    }
}
