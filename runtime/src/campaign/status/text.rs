//! The text of `status`, and the summary that closes a stretch.

use std::fmt::Write as _;
use std::time::Duration;

use spandrel_core::events::StopReason;
use spandrel_core::state::{Alarm, Counts};

use super::{Status, blocks};
use crate::exit::Exit;
use crate::folder::alarm_name;
use crate::names::{stop_reason_name, verdict_name};
use crate::terminal::{printable, printable_path};
use crate::test_folder::shell_command;

impl Status {
    /// Everything, for `status`.
    pub(crate) fn to_text(&self) -> String {
        let elapsed = humantime::format_duration(Duration::from_secs(self.elapsed_ms / 1000));
        let mut text = format!("campaign  {}\n", printable(self.command.join(&b' ')));
        let shards = if self.digests.len() > 1 { format!(" on {} shards", self.digests.len()) } else { String::new() };
        let _ = writeln!(text, "state     {} after {elapsed}{shards}; digest {}", self.state_name(), self.digest());
        text.push_str(&self.figures());
        if self.files.is_some() {
            return text + &self.alarm_lines();
        }
        for (verdict, count) in &self.counts.verdicts {
            let _ = writeln!(text, "          {count:>8}  {}", verdict_name(*verdict));
        }
        let (percent, rechecked) = (100.0 * self.quick_share(), self.quick.rechecked);
        let _ = writeln!(
            text,
            "quick     {percent:.1}% of the system runs; {rechecked} of those were checked in a fresh process"
        );
        for (index, (reason, count)) in self.forked_runs().into_iter().enumerate() {
            let _ = writeln!(text, "{:9} {count:>8}  {reason}", if index == 0 { "the rest" } else { "" });
        }
        for (index, (reason, count)) in self.counts.dropped.iter().enumerate() {
            let _ = writeln!(text, "{:9} {count:>8}  {}", if index == 0 { "given up" } else { "" }, printable(reason));
        }
        text + &self.alarm_lines()
    }

    /// What was found, and what to type next.
    pub(crate) fn closing_summary(&self, reason: StopReason) -> String {
        let mut text = format!("stopped   {}\n{}{}", stop_reason_name(reason), self.figures(), self.alarm_lines());
        let root = shell_command(&self.root, &[]);
        let _ = match (self.exit(), self.first_new_alarm()) {
            _ if self.files.is_some() && self.has_work_left() => write!(text, "\nnext      spandrel resume {root}"),
            (_, Some(alarm)) => write!(text, "\nnext      spandrel replay {root} {}", alarm.symptom.id),
            _ if self.files.is_some() => return text,
            (Exit::Inconclusive, _) if !self.has_work_left() => Ok(()),
            _ => write!(text, "\nnext      spandrel resume {root}"),
        };
        if self.exit() != Exit::Inconclusive {
            let _ = write!(text, "\n          spandrel report {root} -o report.html");
        }
        text
    }

    fn figures(&self) -> String {
        if let Some(files) = &self.files {
            return files.to_text();
        }
        let Self { counts, checked_runs, tests, total_blocks, .. } = self;
        let Counts { runs, timeouts, unit_runs, contexts, queries, effective_lifts, .. } = counts;
        let (tried, confirmed) = (counts.lifts_tried(), counts.lifts_confirmed());
        format!(
            "blocks    {} of {total_blocks} covered, {} by the seeds\n\
             tests     {tests} in {}\n\
             runs      {runs} system ({timeouts} timed out, {checked_runs} checked), {unit_runs} unit; {contexts} contexts, {queries} queries\n\
             lifts     {tried} tried: {confirmed} confirmed (met the goal), {effective_lifts} effective (new edge or alarm)\n",
            blocks(&self.edges),
            blocks(&self.seed_edges),
            printable_path(&self.root.join("tests")),
        ) + &self.focus.as_ref().map(|focus| focus.to_text(&self.edges)).unwrap_or_default()
    }

    fn alarm_lines(&self) -> String {
        let mut text = format!("alarms    {}", self.alarms.len());
        if self.suspects > 0 {
            let _ = write!(text, "; failures or timeouts that are not yet judged: {}", self.suspects);
        }
        for Alarm { symptom, flaky, .. } in &self.alarms {
            let verdict = self.replayed.get(&symptom.id).map(|verdict| format!(" ({})", printable(verdict.text())));
            let replayed = verdict.unwrap_or_default();
            let flaky = if *flaky { " (flaky)" } else { "" };
            let known = if self.is_known(symptom.id) { " (known)" } else { "" };
            let files = self.files.as_ref().map(|files| format!(" (files: {})", files.showing(symptom.id)));
            let files = files.unwrap_or_default();
            let script = printable_path(&self.root.join(alarm_name(symptom.id)).join("run.sh"));
            let _ = write!(
                text,
                "\n  {} {}{files}{flaky}{known}{replayed}: {script}",
                symptom.id,
                printable(symptom.summary())
            );
        }
        text
    }
}
