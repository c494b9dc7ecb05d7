//! The journal's values in words.

use spandrel_context::{
    Answer, Assignment, Edge, Encoding, FaultKind, Goal, Layer, Location, Parameter, Part, Piece, Site, Value,
};
use spandrel_core::alarm::signal_name;
use spandrel_core::edit::difference;
use spandrel_core::events::{ForkReason, Mapped, Mapping, StopReason, Verdict};
use spandrel_core::outcome::{Ending, Limit};
use spandrel_core::state::Generator;
use spandrel_core::system_test::{SystemTest, Vary};

use crate::terminal::{excerpt, printable};

const EXCERPT_BYTES: usize = 24;

pub(crate) fn ending_name(ending: Ending) -> String {
    match ending {
        Ending::Exited { code } => format!("exit status {code}"),
        Ending::Signalled { signal } => signal_name(signal),
        Ending::TimedOut => "timed out".into(),
        Ending::Capped(Limit::Memory) => "stopped at the memory cap".into(),
        Ending::Capped(Limit::Output) => "stopped at the output cap".into(),
        Ending::Capped(Limit::FileSize) => "stopped at the file size cap".into(),
        Ending::Capped(Limit::Processes) => "stopped at the process cap".into(),
    }
}

pub(crate) fn fork_reason_name(reason: ForkReason) -> String {
    match reason {
        ForkReason::NewCoverage => "covers something new",
        ForkReason::Failure => "fails",
        ForkReason::Slow => "is slow",
        ForkReason::Tasks => "starts a thread or a process",
        ForkReason::Call(number) => return format!("makes system call {number} in a way that cannot be undone"),
        ForkReason::NoRoom => "needs more memory, files or output than a quick run has",
        ForkReason::Disagreed => "a fresh process disagreed with a quick run",
        ForkReason::Damaged => "the snapshot was damaged",
        ForkReason::StartedAnew => "needs a start or a connection of its own",
        ForkReason::Differs => "gives another answer than the second program",
        ForkReason::NoSnapshot => "no snapshot could be taken",
    }
    .into()
}

pub(crate) fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Confirmed => "confirmed",
        Verdict::FunctionNotReached => "function not reached",
        Verdict::GoalMissed => "value arrived, goal missed",
        Verdict::ValueUnchanged => "value unchanged",
        Verdict::ValueTransformed => "value transformed",
        Verdict::OtherGoal => "another goal reached",
    }
}

pub(crate) fn generator_name(generator: Generator) -> &'static str {
    match generator {
        Generator::Mutator => "mutator",
        Generator::MatchSolver => "solver_match",
        Generator::ExactSolver => "solver_exact",
        Generator::UnitFuzzer => "unit_fuzzer",
    }
}

pub(crate) fn stop_reason_name(reason: StopReason) -> &'static str {
    match reason {
        StopReason::Time => "at the time limit",
        StopReason::Runs => "at the limit of runs",
        StopReason::Alarm => "at the first alarm",
        StopReason::Signal => "by a signal",
        StopReason::DiskLimit => "at --max-disk; resume with a larger size",
        StopReason::NothingLeft => "with nothing left to try",
        StopReason::NoInputRead => "because no input was ever read",
        StopReason::Error => "by an error",
    }
}

pub(crate) fn layer_name(layer: Layer) -> &'static str {
    match layer {
        Layer::Simplifier => "simplifier",
        Layer::Cache => "cache",
        Layer::ByteSets => "byte sets",
        Layer::Inversion => "inversion",
        Layer::Backtracking => "backtracking",
        Layer::Z3 => "z3",
    }
}

pub(crate) fn answer_name(answer: Answer) -> &'static str {
    match answer {
        Answer::Satisfiable => "sat",
        Answer::Infeasible => "unsat",
        Answer::Unknown => "unknown",
    }
}

/// Such as `cut+0x2f10`, or `cut+0x2f10 (in set_fields)`.
pub(crate) fn site_name(build: &Mapped, site: Site) -> String {
    let Some(module) = build.modules.get(site.module.0 as usize) else { return format!("{:#x}", site.offset) };
    let function = build.function_at(site).and_then(|(start, _)| {
        let index = module.names.binary_search_by_key(&start.offset, |(start, _)| *start).ok()?;
        Some((start, &module.names[index].1))
    });
    match function {
        Some((start, name)) if start == site => format!("{name} ({}+{:#x})", module.name, site.offset),
        Some((_, name)) => format!("{}+{:#x} (in {name})", module.name, site.offset),
        None => format!("{}+{:#x}", module.name, site.offset),
    }
}

pub(crate) fn unit_name(build: &Mapped, mapping: Mapping) -> String {
    match mapping {
        Mapping::Match { function, .. } => site_name(build, function),
        Mapping::Exact => "the entry point".into(),
    }
}

pub(crate) fn goal_name(build: &Mapped, goal: Goal) -> String {
    let place = site_name(build, goal.site());
    match goal {
        Goal::Edge(edge) => {
            let way = match edge.from {
                Edge::ANYWHERE => format!("the block at {place}"),
                _ if edge == Edge::choice(edge.source(), true) => format!("the condition at {place} being true"),
                _ if edge.is_choice() => format!("the condition at {place} being false"),
                _ => format!("the branch from {place} to {:#x}", edge.to),
            };
            if edge.bucket == 0 { way } else { format!("{way}, {} times", 1u64 << edge.bucket.min(Edge::LAST_BUCKET)) }
        }
        Goal::Difference(_) => "another answer than the old program's".into(),
        Goal::Fault { kind: FaultKind::Abort, .. } => format!("an abort at {place}"),
        Goal::Fault { kind: FaultKind::Division, .. } => format!("a division fault at {place}"),
        Goal::Fault { kind: FaultKind::Access, .. } => format!("a bad access at {place}"),
        Goal::Fault { kind: FaultKind::Bounds, .. } => format!("an access out of bounds at {place}"),
        Goal::Fault { kind: FaultKind::Jump, .. } => format!("a wild jump at {place}"),
    }
}

pub(crate) fn part_name(test: &SystemTest, part: Part) -> String {
    let named = |name: Option<&Vec<u8>>| name.map(printable).unwrap_or_default();
    match part {
        Part::Arg(index) => format!("argv[{}]", u64::from(index) + 1),
        Part::Stdin => "stdin".into(),
        Part::File(index) => format!("files/{}", named(test.files.get(index as usize).map(|file| &file.path))),
        Part::Env(index) => format!("${}", named(test.env.get(index as usize).map(|variable| &variable.name))),
        Part::Request => "request".into(),
    }
}

/// Such as `stdin bytes 4..6 "12"`.
fn piece_name(test: &SystemTest, piece: Piece) -> String {
    let range = piece.offset as usize..piece.offset as usize + piece.length as usize;
    let bytes = test.part(piece.part).and_then(|bytes| bytes.get(range.clone())).unwrap_or_default();
    format!("{} bytes {range:?} {}", part_name(test, piece.part), excerpt(bytes, EXCERPT_BYTES))
}

pub(crate) fn parameter_name(test: &SystemTest, parameter: &Parameter) -> String {
    let place = match parameter.location {
        Location::Register(register) => format!("in {}", format!("{register:?}").to_lowercase()),
        Location::Memory(address) => format!("at {address:#x}"),
        Location::Input => "as read".into(),
    };
    let form = match parameter.encoding {
        Encoding::Bytes => "",
        Encoding::Reversed => ", big-endian",
        Encoding::Decimal { .. } => ", as a decimal number",
    };
    format!("{} {place}{form}", piece_name(test, parameter.piece))
}

pub(crate) fn assignment_name(test: &SystemTest, assignment: &Assignment) -> String {
    let value = match &assignment.value {
        Value::Bytes(bytes) => excerpt(bytes, EXCERPT_BYTES),
        Value::Signed(number) => number.to_string(),
        Value::Unsigned(number) => number.to_string(),
        Value::Absent => return format!("no more from {} on", part_name(test, assignment.parameter.piece.part)),
    };
    format!("{} := {value}", parameter_name(test, &assignment.parameter))
}

/// How `after` differs from `before`, a phrase for each part.
pub(crate) fn changes(before: &SystemTest, after: &SystemTest) -> Vec<String> {
    let arguments = (before.args != after.args).then(|| {
        let quoted: Vec<_> = after.args.iter().map(|arg| excerpt(arg, EXCERPT_BYTES)).collect();
        format!("arguments := {}", if quoted.is_empty() { "none".into() } else { quoted.join(" ") })
    });
    let contents = after.varying_parts(Vary { args: false, ..Vary::ALL }).into_iter().filter_map(|part| {
        let (old, new) = (before.part(part).unwrap_or_default(), after.part(part)?);
        let (range, bytes) = difference(old, new);
        let piece = Piece { part, offset: range.start as u32, length: range.len() as u32 };
        let value = excerpt(bytes, EXCERPT_BYTES);
        (old != new).then(|| format!("{} := {value}", piece_name(before, piece)))
    });
    arguments.into_iter().chain(contents).collect()
}
