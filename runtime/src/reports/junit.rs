//! A campaign as JUnit XML: a failed case for each alarm, and one case for the search itself.

use anyhow::Result;
use askama::Template;

use super::alarms::Raised;
use super::{Account, markup_text};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    program: String,
    seconds: f64,
    status: String,
    futility: Option<String>,
    failures: usize,
    known: usize,
    alarms: Vec<Raised<'a>>,
}

pub(crate) fn render(account: &Account) -> Result<String> {
    let alarms = account.alarms();
    let suite = Suite {
        program: account.program_name(),
        seconds: account.timeline.elapsed_ms as f64 / 1000.0,
        status: markup_text(account.status.to_text()),
        futility: account.status.futility(),
        failures: alarms.iter().filter(|raised| raised.is_open()).count(),
        known: alarms.iter().filter(|raised| raised.is_known).count(),
        alarms,
    };
    Ok(suite.render()? + "\n")
}
