//! The findings of a sanitizer, in the program or in the oracle build.

use spandrel_core::alarm::{Failure, Symptom};
use spandrel_core::events::OracleBuild;
use spandrel_core::outcome::{Frame, Stack};
use spandrel_ptrace_tracer::{Module, Sanitizer, Setup};

use super::blame::Blame;
use super::finding::{Finding, UNDEFINED_BEHAVIOUR, UNINITIALISED_USE};
use super::sanitizer_report::{Place, Report};
use crate::program::path_of;

/// UBSan warns of these just before the instruction that then faults, or that another check then objects to.
const FOREBODINGS: [&str; 6] =
    ["null pointer", "out of bounds", "insufficient space", "misaligned", "division", "pointer index expression"];
/// Without line information, this close counts as the same statement.
const STATEMENT_BYTES: u64 = 128;

/// The campaign's set-up, for the oracle build.
pub(crate) fn setup(setup: Setup, build: &OracleBuild) -> Setup {
    Setup { program: path_of(&build.program).into(), cover: Vec::new(), skip: Vec::new(), focus: Vec::new(), ..setup }
}

/// The one that gives a finding this name.
pub(super) fn reporting(name: &str) -> Sanitizer {
    match name {
        UNDEFINED_BEHAVIOUR => Sanitizer::Undefined,
        UNINITIALISED_USE => Sanitizer::Memory,
        _ => Sanitizer::Address,
    }
}

/// Those that `stderr` reports, in order, and then the run's `ending`. Each bug is there once.
pub(super) fn findings(stderr: &[u8], failure: Failure, ending: Option<Finding>, blame: &Blame) -> Vec<Finding> {
    let reported = Report::parse_all(&String::from_utf8_lossy(stderr));
    let mut findings: Vec<Finding> = Vec::new();
    for finding in reported.into_iter().filter_map(|report| describe(report, failure, blame)).chain(ending) {
        if !findings.last().is_some_and(|last| is_sequel(&finding.symptom, last, blame)) {
            findings.push(finding);
        }
    }
    findings
}

/// A program that echoes its input can print anything, so a report counts only with a stack that lies in the program.
fn describe(report: Report, failure: Failure, blame: &Blame) -> Option<Finding> {
    let [frames, allocated, freed] = [report.frames, report.allocated, report.freed].map(|places| {
        let mut frames: Vec<Frame> = places.iter().map(|place| locate(place, blame.modules())).collect();
        blame.mark_interceptors(&mut frames);
        frames
    });
    frames.iter().find(|frame| blame.modules().iter().any(|module| module.name == frame.module))?;
    let symptom =
        blame.grouped(Symptom::at(failure, report.name, Stack { frames, fault_address: None }, blame.build()));
    Some(Finding { symptom, explanation: report.explanation, allocated, freed, words: Some(report.text.into()) })
}

fn locate((name, offset): &Place, modules: &[Module]) -> Frame {
    // A library may be named by the link that the loader followed.
    let module = modules.iter().find(|module| module.name.starts_with(name.as_str()));
    let function = module.and_then(|module| module.image.function_name(*offset));
    Frame { module: module.map_or(name, |module| &module.name).clone(), offset: *offset, function }
}

/// Whether `later` is only what `earlier` has led to: the sanitizer's own abort, or the same access objected to again.
fn is_sequel(later: &Symptom, earlier: &Finding, blame: &Blame) -> bool {
    let Some(place) = &earlier.symptom.culprit else { return false };
    let is_within =
        |frame: &Frame, bytes: u64| frame.module == place.module && frame.offset.abs_diff(place.offset) <= bytes;
    let is_foreboding = earlier.symptom.name == UNDEFINED_BEHAVIOUR
        && FOREBODINGS.iter().any(|words| earlier.explanation[0].contains(words));
    let is_same_statement = |frame: &Frame| match blame.symbols().line(place) {
        Some(line) => blame.symbols().line(frame) == Some(line),
        None => is_within(frame, STATEMENT_BYTES),
    };
    let is_again = |frame: &Frame| is_foreboding && is_same_statement(frame);
    match later.failure {
        Failure::Hang => false,
        // Without symbols, the runtime's frames under an abort are not known as its own.
        Failure::Signal(signal) if i32::from(signal) == libc::SIGABRT => {
            later.stack.frames.iter().any(|frame| is_within(frame, 1) || is_again(frame))
        }
        _ => later.culprit.as_ref().is_some_and(is_again),
    }
}
