//! Running the oracle build.

use std::time::Duration;

use anyhow::Result;
use spandrel_core::alarm::{Checker, Symptom};
use spandrel_core::events::{CheckRun, OracleBuild};
use spandrel_core::outcome::{Ending, Frame};
use spandrel_core::system_test::{SystemTest, Variable};
use spandrel_ptrace_tracer::{Module, Setup, Tracer};

use super::Examined;
use super::sanitizer_report::{Place, Report};
use crate::program::path_of;

/// Stop at the first finding, and leave symbols to us. Crashes and limits on memory are judged on the real build.
const OPTIONS: &str = "halt_on_error=1:abort_on_error=1:print_stacktrace=1:symbolize=0:color=never:log_path=stderr:\
    detect_leaks=0:allocator_may_return_null=1:handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
pub(super) const OPTION_VARIABLES: [&str; 2] = ["ASAN_OPTIONS", "UBSAN_OPTIONS"];
/// For a person who runs the oracle build.
pub(super) const OPTIONS_FOR_PEOPLE: &str = "halt_on_error=1:print_stacktrace=1:detect_leaks=0";

/// The campaign's set-up, for the oracle build. The user's own options stay, unless they contradict ours.
pub(crate) fn setup(mut setup: Setup, build: &OracleBuild) -> Setup {
    for name in OPTION_VARIABLES {
        let given = setup.env.iter().position(|variable| variable.name == name.as_bytes());
        let given = given.map(|index| setup.env.remove(index).value).unwrap_or_default();
        setup.env.push(Variable { name: name.into(), value: [&given[..], b":", OPTIONS.as_bytes()].concat() });
    }
    Setup { program: path_of(&build.program).into(), cover: Vec::new(), skip: Vec::new(), focus: Vec::new(), ..setup }
}

pub(super) fn run(oracle: &mut Tracer, test: &SystemTest, limit: Duration) -> Result<Examined> {
    let plain = oracle.run_plain(test, limit)?;
    let run = CheckRun { checker: Checker::Oracle, ending: plain.run.ending, guarded: 0, unguarded: 0 };
    // A program that echoes its input can print anything, so a report counts only if the sanitizer then aborts.
    let has_aborted = matches!(run.ending, Ending::Signalled { .. });
    let stderr = String::from_utf8_lossy(&plain.stderr);
    let Some(report) = has_aborted.then(|| Report::parse(&stderr)).flatten() else {
        return Ok(Examined::clean(run, Vec::new()));
    };
    let [frames, allocated, freed] =
        [report.frames, report.allocated, report.freed].map(|places| locate(&places, oracle.modules()));
    Ok(Examined {
        symptom: Some(Symptom::of_sanitizer(report.name, frames)),
        explanation: report.explanation,
        allocated,
        freed,
        ..Examined::clean(run, report.text.into())
    })
}

/// Without the sanitizer's own frames, which Clang links into the program under the C library's names.
fn locate(places: &[Place], modules: &[Module]) -> Vec<Frame> {
    let mut frames = Vec::new();
    for (name, offset) in places {
        // A library may be named by the link that the loader followed.
        let module = modules.iter().find(|module| module.name.starts_with(name.as_str()));
        let function = module.and_then(|module| module.image.function_name(*offset));
        let is_intercepted = module.zip(function.as_ref()).is_some_and(|(module, function)| {
            function.starts_with("operator new")
                || function.starts_with("operator delete")
                || module.image.symbol(&format!("__interceptor_{function}")).is_some()
        });
        let module = module.map_or(name, |module| &module.name).clone();
        frames.push(Frame { module, offset: *offset, function });
        if is_intercepted {
            frames.clear();
        }
    }
    frames
}
