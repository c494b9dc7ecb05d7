//! The alarms of all shards, each with its place in the source.

use std::path::Path;

use spandrel_core::state::{Alarm, Campaign};
use spandrel_image::SourceLine;

use super::{Account, markup_text};
use crate::alarms::Replayed;
use crate::alarms::is_toolchain_source;
use crate::campaign::outputs;
use crate::folder::alarm_name;
use crate::program::Secrets;

pub(super) struct Raised<'a> {
    /// The first shard that raised it.
    pub campaign: &'a Campaign,
    pub alarm: &'a Alarm,
    pub id: String,
    pub kind: &'static str,
    pub summary: String,
    pub is_known: bool,
    /// An earlier build raised it, and this one does not.
    pub is_fixed: bool,
    pub command: String,
    pub folder: String,
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub stderr: String,
    pub explanation: String,
    /// Further evidence, each piece with its title.
    pub exhibits: Vec<(String, String)>,
}

pub(super) struct Frame {
    pub text: String,
    pub place: Option<SourceLine>,
}

impl Account {
    /// The open ones come first.
    pub(super) fn alarms(&self) -> Vec<Raised<'_>> {
        let mut raised: Vec<Raised> = Vec::new();
        for campaign in &self.shards {
            for alarm in campaign.progress().alarms() {
                if raised.iter().all(|earlier| earlier.alarm.symptom.id != alarm.symptom.id) {
                    raised.push(self.describe(campaign, alarm));
                }
            }
        }
        raised.sort_by_key(|one| (!one.is_open(), one.alarm.is_refusal()));
        raised
    }

    fn describe<'a>(&self, campaign: &'a Campaign, alarm: &'a Alarm) -> Raised<'a> {
        let id = alarm.symptom.id;
        let details = campaign.alarm_report(id).cloned().unwrap_or_default();
        let sanitizer = details.sanitizer.iter().map(|(_, words)| ("The sanitizer's report", markup_text(words)));
        let stacks = [("The block was freed at", &details.freed), ("The block was allocated at", &details.allocated)];
        let exhibits =
            stacks.map(|(title, frames)| (title, markup_text(frames.join("\n")))).into_iter().chain(sanitizer);
        let exhibits = exhibits.map(|(title, text)| (title.into(), text));
        let exhibits =
            exhibits.chain(details.exhibits.iter().map(|(title, text)| (markup_text(title), markup_text(text))));
        let hidden = Secrets::hidden_in(campaign, &alarm.test);
        Raised {
            explanation: markup_text(details.explanation.join(" ")),
            exhibits: exhibits.filter(|(_, text)| !text.is_empty()).collect(),
            campaign,
            alarm,
            id: id.to_string(),
            kind: alarm.symptom.failure.kind(),
            summary: markup_text(alarm.symptom.summary()),
            is_known: self.status.is_known(id)
                && !matches!(self.status.replayed.get(&id), Some(Replayed::FailsOtherwise(_))),
            is_fixed: self.status.replayed.get(&id) == Some(&Replayed::Fixed),
            command: outputs::command_line(campaign, hidden.as_ref().unwrap_or(&alarm.test)),
            folder: markup_text(self.folder.root().join(alarm_name(id)).as_os_str().as_encoded_bytes()),
            frames: details.stack.iter().map(|text| Frame { text: markup_text(text), place: place_in(text) }).collect(),
            stderr: markup_text(details.stderr.trim_ascii_end()),
        }
    }
}

/// A journaled frame ends in ` at FILE:LINE` if that was known. The program itself may have been rebuilt since.
fn place_in(frame: &str) -> Option<SourceLine> {
    let (file, line) = frame.split_once(" at ")?.1.rsplit_once(':')?;
    Some(SourceLine { file: file.into(), line: line.parse().ok().filter(|line| *line > 0)? })
}

impl Raised<'_> {
    pub(super) fn is_open(&self) -> bool {
        !self.is_known && !self.is_fixed
    }

    /// The innermost line that is the program's own, and not that of a header or a runtime.
    pub(super) fn place(&self) -> Option<&SourceLine> {
        let modules = &self.campaign.build().modules;
        let is_uncovered = |frame: &Frame| {
            modules
                .iter()
                .any(|module| module.functions.is_empty() && frame.text.starts_with(&format!("{}+", module.name)))
        };
        let places =
            || self.frames.iter().filter(|frame| !is_uncovered(frame)).filter_map(|frame| frame.place.as_ref());
        let own = || places().filter(|place| !is_toolchain_source(&place.file));
        own().find(|place| Path::new(&place.file).is_file()).or(own().next()).or(places().next())
    }

    /// All that a tool without room for structure should show.
    pub(super) fn details(&self) -> String {
        let mut text = format!("{}\nCommand: {}\n", self.explanation, self.command).trim_start().to_owned();
        text += &format!("To reproduce it, run run.sh in {}\n", self.folder);
        if self.alarm.flaky {
            text += "It is flaky: it did not fail in this way every time.\n";
        }
        for (depth, frame) in self.frames.iter().enumerate() {
            text += &format!("  #{depth} {}\n", frame.text);
        }
        for (title, exhibit) in self.exhibits.iter().filter(|_| self.alarm.symptom.failure.difference().is_some()) {
            text += &format!("{title}:\n{exhibit}\n");
        }
        text
    }
}
