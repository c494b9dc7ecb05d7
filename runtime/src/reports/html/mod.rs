//! One page that needs no other file and no network.

mod alarm;
mod chart;
mod functions;
mod listing;
mod sources;

use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use askama::Template;
use serde_json::Value;

use super::obstacles::Obstacle;
use super::{Account, markup_text};
use crate::terminal::{grouped, percent, short_duration};
use alarm::AlarmCard;
use chart::Chart;
use functions::Functions;
use sources::Sources;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    program: String,
    command: String,
    began: String,
    elapsed: String,
    /// As `status --json` gives it.
    status: Value,
    futility: Option<String>,
    chart: Chart,
    alarms: Vec<AlarmCard<'a>>,
    functions: Functions,
}

impl Page<'_> {
    /// The count at a JSON pointer into the status. A large one is a string there.
    fn count(&self, pointer: &str) -> u64 {
        let value = self.status.pointer(pointer);
        value.and_then(|value| value.as_u64().or_else(|| value.as_str()?.parse().ok())).unwrap_or(0)
    }

    fn open_alarms(&self) -> usize {
        self.alarms.iter().filter(|card| card.raised.is_open()).count()
    }

    fn figure(&self, pointer: &str) -> String {
        grouped(self.count(pointer))
    }

    fn share_of_blocks(&self, pointer: &str) -> String {
        percent(self.count(pointer), self.count("/blocks/total"))
    }

    /// The names and counts of an object in the status, the largest first.
    fn tally(&self, pointer: &str) -> Vec<(String, String)> {
        let entries = self.status.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
        let mut entries: Vec<_> = entries.map(|(name, count)| (name, count.as_u64().unwrap_or(u64::MAX))).collect();
        entries.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        entries.into_iter().map(|(name, count)| (markup_text(name), grouped(count))).collect()
    }
}

pub(crate) fn render(account: &Account) -> Result<String> {
    let mut sources = Sources::default();
    // A later date cannot be written in this form.
    let began = UNIX_EPOCH + Duration::from_secs(account.shards[0].created().clock_seconds.min(u32::MAX.into()));
    let page = Page {
        program: account.program_name(),
        command: account.command(),
        began: humantime::format_rfc3339_seconds(began).to_string().replace('T', " ").replace('Z', " UTC"),
        elapsed: short_duration(Duration::from_millis(account.timeline.elapsed_ms)),
        status: account.status.to_json(),
        futility: account.status.futility(),
        chart: Chart::of(&account.timeline),
        alarms: alarm::cards(account, &mut sources),
        functions: Functions::of(account, &mut sources),
    };
    Ok(page.render()?)
}
