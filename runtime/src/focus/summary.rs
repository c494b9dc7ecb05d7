//! How much of the focus a campaign has covered.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use serde_json::{Value, json};
use spandrel_context::{Edge, Site};
use spandrel_core::focus::ChangedLine;
use spandrel_core::state::Campaign;

use crate::folder::test_name;
use crate::names::site_name;
use crate::terminal::printable;

/// The text names no more functions or files than this. The JSON has all.
const MAX_LISTED: usize = 20;

struct Function {
    name: String,
    start: Site,
    end: u32,
    blocks: u32,
    tests: Vec<String>,
}

pub(crate) struct Summary {
    functions: Vec<Function>,
    lines: Vec<ChangedLine>,
}

impl Function {
    fn covered(&self, edges: &BTreeSet<Edge>) -> usize {
        let span = Edge::block(self.start)..Edge::block(Site { offset: self.end, ..self.start });
        edges.range(span).filter(|edge| edge.is_block()).count()
    }
}

impl Summary {
    /// `None` for a campaign without a focus.
    pub(crate) fn of(campaign: &Campaign) -> Option<Self> {
        let (build, shard) = (campaign.build(), campaign.stretch().policy.shard.index);
        let function = |start: Site| {
            let (_, info) = build.function_at(start)?;
            let names = &build.modules[start.module.0 as usize].names;
            let name = match names.binary_search_by_key(&start.offset, |(offset, _)| *offset) {
                Ok(index) => names[index].1.clone(),
                Err(_) => site_name(build, start),
            };
            let tests = campaign.progress().finders(start).iter().map(|&test| test_name(shard, test)).collect();
            Some(Function { name, start, end: info.end, blocks: info.blocks, tests })
        };
        let functions: Vec<_> = build.focus.chosen().filter_map(function).collect();
        (!functions.is_empty()).then(|| Self { functions, lines: build.focus.lines.clone() })
    }

    /// The changed lines that were reached, and the others.
    fn lines_by_fate(&self, edges: &BTreeSet<Edge>) -> (Vec<&ChangedLine>, Vec<&ChangedLine>) {
        self.lines.iter().partition(|line| line.blocks.iter().any(|&block| edges.contains(&Edge::block(block))))
    }

    pub(crate) fn to_json(&self, edges: &BTreeSet<Edge>) -> Value {
        let function = |one: &Function| json!({ "name": one.name, "blocks": one.blocks, "covered": one.covered(edges), "tests": one.tests });
        let names =
            |lines: Vec<&ChangedLine>| Value::from_iter(lines.iter().map(|one| format!("{}:{}", one.file, one.line)));
        let (reached, not_reached) = self.lines_by_fate(edges);
        json!({
            "functions": Value::from_iter(self.functions.iter().map(function)),
            "changed_lines": { "reached": names(reached), "not_reached": names(not_reached) },
        })
    }

    pub(crate) fn to_text(&self, edges: &BTreeSet<Edge>) -> String {
        let mut functions: Vec<_> = self.functions.iter().map(|function| (function.covered(edges), function)).collect();
        functions.sort_by_key(|(covered, _)| *covered == 0);
        let entered = functions.iter().filter(|(covered, _)| *covered > 0).count();
        let mut text = format!("focus     {entered} of {} functions entered\n", functions.len());
        let function = |(covered, one): &(usize, &Function)| {
            format!("{}: {covered} of {} blocks", printable(&one.name), one.blocks)
        };
        list(&mut text, functions.iter().map(function).collect());
        if !self.lines.is_empty() {
            let (reached, not_reached) = self.lines_by_fate(edges);
            let _ = writeln!(text, "changed   {} of {} lines with code reached", reached.len(), self.lines.len());
            for (fate, lines) in [("reached", reached), ("not reached", not_reached)] {
                let files = lines.chunk_by(|one, next| one.file == next.file);
                list(&mut text, files.map(|lines| format!("{fate}: {}", spans(lines))).collect());
            }
        }
        text
    }
}

fn list(text: &mut String, items: Vec<String>) {
    for item in items.iter().take(MAX_LISTED) {
        let _ = writeln!(text, "  {item}");
    }
    if items.len() > MAX_LISTED {
        let _ = writeln!(text, "  and {} more; see `spandrel status --json`", items.len() - MAX_LISTED);
    }
}

/// Lines of one file, as in `parse.c:7-9, parse.c:12`.
fn spans(lines: &[&ChangedLine]) -> String {
    let span = |run: &[&ChangedLine]| match run {
        [first, .., last] => format!("{}:{}-{}", printable(&first.file), first.line, last.line),
        _ => format!("{}:{}", printable(&run[0].file), run[0].line),
    };
    lines.chunk_by(|one, next| one.line + 1 == next.line).map(span).collect::<Vec<_>>().join(", ")
}
