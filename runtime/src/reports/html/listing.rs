//! A function's source lines, or else its instructions, each with its coverage and its open branches.

use std::collections::BTreeMap;

use iced_x86::{Formatter, IntelFormatter};
use spandrel_context::Edge;
use spandrel_core::events::{FunctionInfo, ModuleInfo};
use spandrel_image::SourceLine;

use super::sources::Sources;
use crate::reports::code::{Code, Step};
use crate::reports::markup_text;
use crate::reports::obstacles::Obstacle;

/// Lines without code are shown this near to one with code.
const CONTEXT_LINES: u32 = 3;

/// A way that a branch has never gone, although it has gone the other.
#[derive(Clone, Copy)]
pub(super) struct OpenBranch {
    pub edge: Edge,
    /// It has always fallen through.
    pub is_jump: bool,
    pub obstacle: Obstacle,
    pub detail: &'static str,
}

pub(super) struct Note {
    pub obstacle: Obstacle,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Row {
    /// A class of the style sheet.
    pub state: &'static str,
    pub label: String,
    pub text: String,
    pub notes: Vec<Note>,
}

#[derive(Default)]
pub(super) struct Listing {
    pub heading: String,
    pub rows: Vec<Row>,
}

/// A line of source or an instruction, before it is known which of them get a row.
#[derive(Default)]
struct Tally {
    covered: bool,
    uncovered: bool,
    notes: Vec<Note>,
}

impl Tally {
    fn add(&mut self, step: &Step) {
        *(if step.is_covered { &mut self.covered } else { &mut self.uncovered }) = true;
    }

    fn row(self, label: String, text: String) -> Row {
        let state = match (self.covered, self.uncovered || !self.notes.is_empty()) {
            (false, false) => "",
            (false, true) => "miss",
            (true, false) => "hit",
            (true, true) => "part",
        };
        Row { state, label, text, notes: self.notes }
    }
}

impl Row {
    /// The lines around a fault.
    pub(super) fn around(place: &SourceLine, sources: &mut Sources) -> Vec<Self> {
        let lines = (1u32..).zip(sources.lines(&place.file));
        let row = |(line, text): (u32, &String)| Self {
            state: if line == place.line { "fault" } else { "" },
            label: line.to_string(),
            text: text.clone(),
            notes: Vec::new(),
        };
        lines.filter(|(line, _)| line.abs_diff(place.line) <= CONTEXT_LINES).map(row).collect()
    }
}

impl Listing {
    /// If `room` has too few rows left, only those with open branches are kept.
    pub(super) fn of(
        code: &Code,
        module: &ModuleInfo,
        function: &FunctionInfo,
        open: Vec<OpenBranch>,
        sources: &mut Sources,
        room: &mut usize,
    ) -> Self {
        let steps = if *room > 0 || !open.is_empty() { code.steps(function) } else { Vec::new() };
        let start = code.line(function.start.into());
        let mut listing = match &start {
            Some(start) if sources.lines(&start.file).len() >= start.line as usize => {
                let doubt = if code.is_older_than(&start.file) {
                    " (saved after the build, so its lines may have moved)"
                } else {
                    ""
                };
                Self {
                    heading: markup_text(&start.file) + doubt,
                    rows: source_rows(code, start, &steps, &open, sources),
                }
            }
            _ => {
                let place = start.map(|start| format!("; {} cannot be read", start.file)).unwrap_or_default();
                let heading = markup_text(format!("{}+{:#x}{place}", module.name, function.start));
                Self { heading, rows: instruction_rows(code, &steps, &open) }
            }
        };
        if listing.rows.len() > *room || steps.is_empty() {
            listing.rows.retain(|row| !row.notes.is_empty());
            listing.heading += " (the report has room only for its open branches)";
        }
        *room = room.saturating_sub(listing.rows.len());
        listing
    }
}

impl OpenBranch {
    fn note(&self, way: String) -> Note {
        let text = if self.detail.is_empty() { way } else { format!("{way}; {}", self.detail) };
        Note { obstacle: self.obstacle, text }
    }
}

/// The function's own file, and after it the lines with open branches that were inlined from others.
fn source_rows(
    code: &Code,
    start: &SourceLine,
    steps: &[Step],
    open: &[OpenBranch],
    sources: &mut Sources,
) -> Vec<Row> {
    let mut tallies = BTreeMap::<SourceLine, Tally>::new();
    for step in steps {
        code.line(step.instruction.ip()).into_iter().for_each(|place| tallies.entry(place).or_default().add(step));
    }
    for branch in open {
        let from = code.line(branch.edge.from.into()).unwrap_or_else(|| start.clone());
        let way = match code.line(branch.edge.to.into()).filter(|to| to.file == from.file && to.line != from.line) {
            Some(to) => format!("never went to line {}", to.line),
            None => format!("the jump at {:#x} went one way only", branch.edge.from),
        };
        tallies.entry(from).or_default().notes.push(branch.note(way));
    }
    let (own, inlined): (Vec<_>, Vec<_>) = tallies.into_iter().partition(|(place, _)| place.file == start.file);
    let mut own: BTreeMap<u32, Tally> = own.into_iter().map(|(place, tally)| (place.line, tally)).collect();
    let mut text_of = |file: &str, line: u32| sources.lines(file).get(line as usize - 1).cloned().unwrap_or_default();
    let (mut rows, mut last) = (Vec::new(), None);
    let gap = || Row { state: "gap", ..Row::default() };
    while let Some((line, tally)) = own.pop_first() {
        let first = match last.replace(line) {
            Some(last) if line - last <= 3 * CONTEXT_LINES => last + 1,
            last => {
                rows.extend(last.map(|_| gap()));
                line.saturating_sub(1).max(1)
            }
        };
        rows.extend((first..line).map(|line| Tally::default().row(line.to_string(), text_of(&start.file, line))));
        rows.push(tally.row(line.to_string(), text_of(&start.file, line)));
    }
    for (place, tally) in inlined.into_iter().filter(|(_, tally)| !tally.notes.is_empty()) {
        rows.push(Row { text: format!("inlined from {}", markup_text(&place.file)), ..gap() });
        rows.push(tally.row(place.line.to_string(), text_of(&place.file, place.line)));
    }
    rows
}

fn instruction_rows(code: &Code, steps: &[Step], open: &[OpenBranch]) -> Vec<Row> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_first_operand_char_index(8);
    let row = |step: &Step| {
        let (instruction, mut tally, mut text) = (&step.instruction, Tally::default(), String::new());
        formatter.format(instruction, &mut text);
        if instruction.is_call_near()
            && let Some(name) = code.callee_name(instruction.near_branch_target())
        {
            text += &format!("  <{}>", markup_text(name));
        }
        tally.add(step);
        if let Ok(index) = open.binary_search_by_key(&instruction.ip(), |branch| branch.edge.from.into()) {
            tally
                .notes
                .push(open[index].note(if open[index].is_jump { "never jumped" } else { "never fell through" }.into()));
        }
        tally.row(format!("{:x}", instruction.ip()), text)
    };
    steps.iter().map(row).collect()
}
