//! The geometry of the chart of coverage over time: a band for each generator, as high as the blocks that it earned.

use std::fmt::Write as _;
use std::time::Duration;

use crate::reports::timeline::{Earner, Timeline};
use crate::terminal::{grouped, short_duration};

/// The plot's size in the units of the drawing. Its axes lie outside.
pub(super) const WIDTH: u64 = 900;
pub(super) const HEIGHT: u64 = 220;
const COLUMN_WIDTH: u64 = 2;
const MAX_TICKS: u64 = 7;

pub(super) struct Chart {
    /// From the bottom up.
    pub bands: Vec<Band>,
    pub times: Vec<(u64, String)>,
    pub levels: Vec<(u64, String)>,
}

pub(super) struct Band {
    pub name: &'static str,
    /// Chooses the colour.
    pub number: usize,
    pub blocks: String,
    pub edges: String,
    /// An SVG path around this band and all below it.
    pub outline: String,
}

impl Chart {
    pub(super) fn of(timeline: &Timeline) -> Self {
        let total = timeline.discoveries.keys().filter(|edge| edge.is_block()).count() as u64;
        let level_step = round_step(total, (0..12).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power))));
        let (top, span) = ((total / level_step + 1) * level_step, timeline.elapsed_ms.max(1));
        let x = |elapsed_ms: u64| elapsed_ms.min(span).saturating_mul(WIDTH) / span;
        let y = |blocks: u64| HEIGHT - blocks * HEIGHT / top;
        let mut gains = [0; (WIDTH / COLUMN_WIDTH + 1) as usize];
        let mut bands = Vec::new();
        for (number, earner) in Earner::all().enumerate() {
            let (mut blocks, mut edges) = (0, 0);
            for (edge, discovery) in timeline.discoveries.iter().filter(|(_, one)| one.earner == earner) {
                gains[(x(discovery.elapsed_ms) / COLUMN_WIDTH) as usize] += u64::from(edge.is_block());
                blocks += u64::from(edge.is_block());
                edges += 1;
            }
            let (mut outline, mut height) = (format!("M0 {HEIGHT}"), 0);
            for (column, gain) in (0..).zip(gains).filter(|(_, gain)| *gain > 0) {
                height += gain;
                let _ = write!(outline, "H{}V{}", column * COLUMN_WIDTH, y(height));
            }
            let _ = write!(outline, "H{WIDTH}V{HEIGHT}Z");
            if edges > 0 || earner != Earner::Import {
                bands.push(Band {
                    name: earner.name(),
                    number,
                    blocks: grouped(blocks),
                    edges: grouped(edges),
                    outline,
                });
            }
        }
        let time_step = round_step(span, time_steps());
        let time = |ms| (x(ms), short_duration(Duration::from_millis(ms)));
        Self {
            bands,
            times: (0..=span / time_step).map(|tick| time(tick * time_step)).collect(),
            levels: (0..=top / level_step).map(|tick| (y(tick * level_step), grouped(tick * level_step))).collect(),
        }
    }
}

/// In milliseconds.
fn time_steps() -> impl Iterator<Item = u64> {
    let units = [(100, &[1, 2, 5][..]), (1000, &[1, 2, 5, 10, 30]), (60_000, &[1, 2, 5, 10, 30])];
    let units = units.into_iter().chain([(3_600_000, &[1, 2, 6, 12][..]), (86_400_000, &[1, 2, 7, 14, 28])]);
    units.flat_map(|(unit, multiples)| multiples.iter().map(move |multiple| unit * multiple))
}

fn round_step(span: u64, mut steps: impl Iterator<Item = u64>) -> u64 {
    steps.find(|step| span / step < MAX_TICKS).unwrap_or(span)
}
