//! What a running campaign shows of its progress: a panel in a terminal, and a line at a time in a log.

use std::time::Duration;

use spandrel_core::events::{Job, Lift, Mapping};
use spandrel_core::state::{Campaign, Generator};

use crate::names::{generator_name, unit_name};
use crate::terminal::{Colour, Phrase, Screen, grouped, percent, printable, short_duration};

const TREND_COLUMNS: u32 = 24;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const ASCII_BARS: [char; 8] = ['_', '_', '.', '.', '-', '-', '^', '^'];
const ALARMS_SHOWN: usize = 3;

pub(super) struct LiveView {
    runs_before: u64,
    /// Each time in this stretch at which the number of covered blocks changed.
    trend: Vec<(Duration, u64)>,
    last_unit: Option<Mapping>,
}

impl LiveView {
    pub(super) fn new(campaign: &Campaign) -> Self {
        Self { runs_before: campaign.progress().counts().runs, trend: Vec::new(), last_unit: None }
    }

    pub(super) fn observe(&mut self, campaign: &Campaign, elapsed: Duration) {
        let blocks = campaign.progress().blocks();
        if blocks > self.trend.last().map_or(0, |(_, blocks)| *blocks) {
            self.trend.push((elapsed, blocks));
        }
        self.last_unit = units(campaign).next().or(self.last_unit);
    }

    /// Carving can take less time than passes between two views.
    pub(super) fn note_job(&mut self, job: &Job) {
        self.last_unit = unit_of(job).or(self.last_unit);
    }

    fn runs_per_second(&self, campaign: &Campaign, elapsed: Duration) -> u64 {
        ((campaign.progress().counts().runs - self.runs_before) as f64 / elapsed.as_secs_f64()) as u64
    }

    pub(super) fn line(&self, campaign: &Campaign, elapsed: Duration) -> String {
        let (progress, counts) = (campaign.progress(), campaign.progress().counts());
        let unit = self.last_unit.map(|unit| format!(" | exploring {}", printable(unit_name(campaign.build(), unit))));
        format!(
            "{} | blocks {}/{}, {} | alarms {}{} | tests {} | runs {}, {}/s | contexts {} | queries {} | \
             lifts {} tried, of which {} confirmed and {} effective{}",
            short_duration(whole_seconds(elapsed)),
            progress.blocks(),
            campaign.build().blocks(),
            self.last_gain(elapsed),
            progress.alarms().len(),
            judging(campaign).map(|what| format!(", {what}")).unwrap_or_default(),
            progress.tests().len(),
            counts.runs,
            self.runs_per_second(campaign, elapsed),
            counts.contexts,
            counts.queries,
            counts.lifts_tried(),
            counts.lifts_confirmed(),
            counts.effective_lifts,
            unit.unwrap_or_default(),
        )
    }

    /// What matters most comes first, since a low screen loses the last rows.
    pub(super) fn panel(&self, campaign: &Campaign, elapsed: Duration, screen: &Screen) -> String {
        let (progress, counts, stretch) = (campaign.progress(), campaign.progress().counts(), campaign.stretch());
        let plain = |text: String| (Colour::Plain, text);
        // A stage that gives nothing stands out.
        let count = |count: u64, what: &str| {
            (if count == 0 { Colour::Yellow } else { Colour::Plain }, format!("{} {what}", grouped(count)))
        };
        let limit = stretch.time_limit_ms.map(|ms| format!(" of {}", short_duration(Duration::from_millis(ms))));
        let (blocks, total) = (progress.blocks(), campaign.build().blocks());
        let (alarms, shown) = (progress.alarms(), progress.alarms().iter().rev().take(ALARMS_SHOWN));
        let alarms = (if alarms.is_empty() { Colour::Plain } else { Colour::Red }, alarms.len().to_string());
        let summaries = shown.map(|alarm| (Colour::Red, printable(alarm.symptom.summary())));
        let judged = judging(campaign).map(|what| (Colour::Yellow, what));
        let earned = Generator::ALL.map(|one| count(progress.edges_found_by(one), generator_name(one)));
        let rows = [
            (
                "time",
                vec![
                    plain(short_duration(whole_seconds(elapsed)) + &limit.unwrap_or_default()),
                    (Colour::Dim, format!("-j {}; Ctrl-C to stop", stretch.workers)),
                ],
            ),
            (
                "blocks",
                vec![
                    (Colour::Bold, format!("{} of {} ({})", grouped(blocks), grouped(total), percent(blocks, total))),
                    (Colour::Green, self.sparkline(elapsed, if screen.has_unicode { BARS } else { ASCII_BARS })),
                    plain(self.last_gain(elapsed)),
                ],
            ),
            ("alarms", [alarms].into_iter().chain(judged).chain(summaries).collect()),
            ("exploring", vec![self.unit(campaign)]),
            (
                "system",
                vec![
                    count(counts.runs, "runs"),
                    plain(format!("{}/s", grouped(self.runs_per_second(campaign, elapsed)))),
                    plain(format!("{} timed out", grouped(counts.timeouts))),
                    count(progress.tests().len() as u64, "tests"),
                ],
            ),
            (
                "units",
                vec![
                    count(counts.contexts, "contexts"),
                    count(counts.unit_runs, "runs"),
                    count(counts.queries, "queries"),
                ],
            ),
            (
                "lifts",
                vec![
                    count(counts.lifts_tried(), "tried"),
                    count(counts.lifts_confirmed(), "confirmed (met the goal)"),
                    count(counts.effective_lifts, "effective (new edge or alarm)"),
                ],
            ),
            ("edges by", earned.into()),
        ];
        screen.panel(rows)
    }

    fn unit(&self, campaign: &Campaign) -> Phrase {
        let name = |unit| printable(unit_name(campaign.build(), unit));
        match (units(campaign).next(), self.last_unit) {
            (Some(unit), _) => (Colour::Plain, name(unit)),
            (None, Some(unit)) => (Colour::Dim, format!("lately {}", name(unit))),
            (None, None) => (Colour::Dim, "nothing yet".into()),
        }
    }

    fn last_gain(&self, elapsed: Duration) -> String {
        match self.trend[..] {
            [.., (_, before), (time, blocks)] => {
                format!("+{} {} ago", blocks - before, short_duration(whole_seconds(elapsed - time)))
            }
            _ => "no gain yet".into(),
        }
    }

    /// The whole stretch, from its first coverage to its latest.
    fn sparkline(&self, elapsed: Duration, bars: [char; 8]) -> String {
        let [low, high] = [self.trend.first(), self.trend.last()].map(|point| point.map_or(0, |(_, blocks)| *blocks));
        let bar = |column: u32| {
            let earlier = self.trend.partition_point(|(time, _)| *time <= elapsed * column / TREND_COLUMNS);
            let blocks = self.trend[..earlier].last().map_or(low, |(_, blocks)| *blocks);
            bars[((blocks - low) * (bars.len() as u64 - 1) / (high - low).max(1)) as usize]
        };
        (1..=TREND_COLUMNS).map(bar).collect()
    }
}

/// Judging a hang takes seconds in which no other figure may move.
fn judging(campaign: &Campaign) -> Option<String> {
    campaign.assigned_jobs().find_map(|job| match job {
        Job::Triage(suspect) => Some(format!("judging a possible {}", printable(suspect.symptom.summary()))),
        _ => None,
    })
}

fn whole_seconds(time: Duration) -> Duration {
    Duration::from_secs(time.as_secs())
}

fn unit_of(job: &Job) -> Option<Mapping> {
    match job {
        Job::Explore(unit) | Job::Lift(Lift { unit, .. }) => Some(unit.mapping),
        _ => None,
    }
}

fn units(campaign: &Campaign) -> impl Iterator<Item = Mapping> {
    campaign.assigned_jobs().filter_map(unit_of)
}
