//! `spandrel report` on path searches. Coverage is measured by running their tests on the real CPU.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::Result;
use askama::Template;
use spandrel_context::Edge;
use spandrel_core::paths::GoalState;
use spandrel_explorer::paths::{Goals, Reach};

use super::audit::{REPLAY_BATCH_TESTS, rebuild};
use super::cpu::{Checker, Process};
use super::output::Collector;
use super::subject::Subject;
use super::summary::{goal_text, state_name, summary_lines};
use crate::folder::Folder;
use crate::options::GrantOptions;
use crate::reports::markup_text;

/// Of the tests that pass, for each function.
const TESTS_ON_PAGE: usize = 500;
const MAX_SOURCE_BYTES: u64 = 16 << 20;

struct Test {
    name: String,
    goals: Vec<String>,
    failure: Option<String>,
}

struct Suite {
    function: String,
    summary: String,
    reasons: Vec<String>,
    tests: Vec<Test>,
}

impl Suite {
    fn failures(&self) -> usize {
        self.tests.iter().filter(|test| test.failure.is_some()).count()
    }

    fn shown(&self) -> Vec<&Test> {
        let tests = self.tests.iter().enumerate();
        tests.filter(|(index, test)| *index < TESTS_ON_PAGE || test.failure.is_some()).map(|(_, test)| test).collect()
    }
}

#[derive(Default)]
struct Line {
    is_hit: bool,
    /// By the function's name and the branch's place in it, whether it was taken.
    branches: BTreeMap<(String, u64, u64), bool>,
    /// By its words, the best state that any search has given a goal.
    goals: BTreeMap<String, GoalState>,
}

#[derive(Default)]
struct File {
    lines: BTreeMap<u32, Line>,
    /// By name: its line, and whether it was called.
    functions: BTreeMap<String, (u32, bool)>,
}

struct Row {
    number: u32,
    text: String,
    state: &'static str,
    notes: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Report {
    suites: Vec<Suite>,
    files: BTreeMap<String, File>,
}

#[derive(Template)]
#[template(path = "paths.html")]
struct Page<'a> {
    suites: &'a [Suite],
    listings: Vec<(String, Vec<Row>)>,
}

#[derive(Template)]
#[template(path = "paths.xml")]
struct Junit<'a> {
    suites: &'a [Suite],
}

impl Report {
    pub(crate) fn load(folders: &[Folder], grants: &GrantOptions) -> Result<Self> {
        let mut report = Self::default();
        folders.iter().try_for_each(|folder| report.add(folder, grants))?;
        Ok(report)
    }

    fn add(&mut self, folder: &Folder, grants: &GrantOptions) -> Result<()> {
        let (search, subject) = rebuild(folder, grants)?;
        let ((process, context, placement), pulse) = (Process::start(&subject)?, AtomicU64::new(0));
        let mut checker = Checker::new(process, &subject, &placement, &context, Vec::new(), &pulse);
        let (mut tests, mut batch, mut edges) = (Vec::new(), Vec::new(), BTreeSet::new());
        Collector::new(folder, search.started().shard.index, subject.identity)?.each_case(
            &subject,
            &search,
            |case| {
                let goals = case.goals.iter().map(markup_text).collect();
                tests.push(Test { name: markup_text(case.name), goals, failure: case.failure.map(markup_text) });
                batch.push(case.test);
                if batch.len() == REPLAY_BATCH_TESTS {
                    edges.extend(checker.coverage(&std::mem::take(&mut batch))?);
                }
                Ok(())
            },
        )?;
        edges.extend(checker.coverage(&batch)?);
        self.add_coverage(&subject, &edges, checker.blocks());
        for (goal, state) in search.goals() {
            let line = self.files.entry(goal.file.clone()).or_default().lines.entry(goal.line).or_default();
            let best = line.goals.entry(goal_text(goal)).or_insert(state);
            if *best == GoalState::Infeasible || state == GoalState::Covered {
                *best = state;
            }
        }
        self.suites.push(Suite {
            function: markup_text(&subject.request.options.function),
            summary: markup_text(summary_lines(&search).join("\n")),
            reasons: search.reasons().iter().map(markup_text).collect(),
            tests,
        });
        Ok(())
    }

    fn add_coverage(&mut self, Subject { plan, image, .. }: &Subject, edges: &BTreeSet<Edge>, blocks: &[u32]) {
        let taken: BTreeSet<(u64, u64)> = edges.iter().map(|edge| (edge.from.into(), edge.to.into())).collect();
        let is_hit = |offset: u64| {
            let block = blocks[..blocks.partition_point(|&start| u64::from(start) <= offset)].last();
            block.is_some_and(|&start| taken.contains(&(Edge::ANYWHERE.into(), start.into())))
        };
        let functions = Reach::of(&plan.call.function, &plan.options, &plan.declarations, image).functions;
        let owner = |offset: u64| functions.iter().find(|it| it.code.iter().any(|code| code.contains(&offset)));
        for (offset, source) in image.line_starts() {
            let Some(function) = owner(offset) else { continue };
            let file = self.files.entry(source.file).or_default();
            file.lines.entry(source.line).or_default().is_hit |= is_hit(offset);
            if offset == function.start {
                file.functions.entry(function.name.clone()).or_insert((source.line, false)).1 |= is_hit(offset);
            }
        }
        for branch in Goals::find(plan, image).branches() {
            let Some((function, source)) = owner(branch.at).zip(image.source_line(branch.at)) else { continue };
            let line = self.files.entry(source.file).or_default().lines.entry(source.line).or_default();
            let key =
                (function.name.clone(), branch.at.wrapping_sub(function.start), branch.to.wrapping_sub(function.start));
            // A jump through a table leaves no edge of its own.
            let is_taken = if branch.is_computed { is_hit(branch.to) } else { taken.contains(&(branch.at, branch.to)) };
            *line.branches.entry(key).or_default() |= is_taken;
        }
    }

    pub(crate) fn lcov(&self) -> Result<String> {
        let mut text = String::new();
        for (name, File { lines, functions }) in self.files.iter().filter(|(name, _)| !name.contains('\n')) {
            writeln!(text, "TN:\nSF:{name}")?;
            for (name, (line, is_called)) in functions {
                writeln!(text, "FN:{line},{name}\nFNDA:{},{name}", u8::from(*is_called))?;
            }
            writeln!(text, "FNF:{}\nFNH:{}", functions.len(), functions.values().filter(|it| it.1).count())?;
            for (number, line) in lines {
                for (index, &is_taken) in line.branches.values().enumerate() {
                    let count = if is_taken {
                        "1"
                    } else if line.is_hit {
                        "0"
                    } else {
                        "-"
                    };
                    writeln!(text, "BRDA:{number},0,{index},{count}")?;
                }
            }
            let branches = || lines.values().flat_map(|line| line.branches.values());
            writeln!(text, "BRF:{}\nBRH:{}", branches().count(), branches().filter(|taken| **taken).count())?;
            lines.iter().try_for_each(|(number, line)| writeln!(text, "DA:{number},{}", u8::from(line.is_hit)))?;
            writeln!(text, "LF:{}\nLH:{}\nend_of_record", lines.len(), lines.values().filter(|it| it.is_hit).count())?;
        }
        Ok(text)
    }

    pub(crate) fn junit(&self) -> Result<String> {
        Ok(Junit { suites: &self.suites }.render()? + "\n")
    }

    pub(crate) fn html(&self) -> Result<String> {
        let listings = self.files.iter().map(|(name, file)| (markup_text(name), file.rows(Path::new(name)))).collect();
        Ok(Page { suites: &self.suites, listings }.render()?)
    }
}

impl File {
    /// The lines that have code, and those near them.
    fn rows(&self, path: &Path) -> Vec<Row> {
        let is_source = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SOURCE_BYTES);
        let source = is_source.then(|| std::fs::read(path).ok()).flatten().unwrap_or_default();
        let texts: Vec<&[u8]> = source.split(|&byte| byte == b'\n').collect();
        let has_code = |number: &u32| self.lines.range(number.saturating_sub(3)..=number + 3).next().is_some();
        let numbers = (1..=texts.len() as u32).filter(has_code).chain(self.lines.keys().copied());
        let row = |number: u32| {
            let text =
                markup_text(texts.get((number as usize).wrapping_sub(1)).map_or(&[][..], |it| it.trim_ascii_end()));
            let Some(line) = self.lines.get(&number) else { return Row { number, text, state: "", notes: Vec::new() } };
            let unmet = line.goals.iter().filter(|(_, state)| **state != GoalState::Covered);
            let notes = unmet.map(|(goal, state)| markup_text(format!("{}: {goal}", state_name(*state)))).collect();
            let state = match (line.is_hit, line.branches.values().all(|&is_taken| is_taken)) {
                (true, true) => "hit",
                (true, false) => "part",
                (false, _) => "miss",
            };
            Row { number, text, state, notes }
        };
        numbers.collect::<BTreeSet<u32>>().into_iter().map(row).collect()
    }
}
