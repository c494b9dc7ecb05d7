//! Maps, solves and fuzzes carved calls, and finds all paths of a function.

mod apart;
mod budget;
mod concolic;
mod dissect;
mod findings;
mod frontier;
mod fuzz;
mod mapping;
mod padding;
pub mod paths;
mod request;
mod shorten;
#[cfg(test)]
mod tests;
mod unit;

use spandrel_context::Context;
use spandrel_core::anatomy::Codec;
use spandrel_core::random::Random;
use spandrel_core::system_test::SystemTest;

pub use apart::tell_apart;
use budget::Budget;
use dissect::{Dissection, Dissector};
use findings::Findings;
pub use mapping::{Probe, find_matches, weed_out};
pub use request::{Exploration, Input, Mapping, Request};
use unit::Unit;
pub use unit::is_whole_program;

/// How many of a test's layers one exploration solves in.
const SOLVED_LAYERS: usize = 2;
/// The first test pays for translating the code, and those after it are several times as cheap.
const DISSECTING_PATIENCES: u64 = 3;

/// Learns the anatomy of the request's test, and of as many others as its patience lasts for. To look for a layer is
/// slow, so only encodings like the `codecs` are looked for: it is left to `explore` to meet the first of a kind.
pub fn dissect(
    context: &Context,
    request: &Request,
    codecs: &[Codec],
    others: impl Iterator<Item = SystemTest>,
) -> Exploration {
    let mut random = Random::new(request.seed, 0);
    let mut unit = Unit::new(context, request, Budget::most(request.patience), &mut random);
    let (mut dissector, mut findings) = (Dissector::new(request, Some(codecs)), Findings::new(request));
    findings.exploration.anatomies.push(dissector.dissect(&mut unit, request.test).anatomy);
    let end = unit.work() + DISSECTING_PATIENCES * request.patience;
    for other in others {
        if unit.work() >= end {
            break;
        }
        findings.exploration.anatomies.push(dissector.dissect(&mut unit, &other).anatomy);
    }
    findings.exploration.solving_work = unit.work();
    findings.finish(unit)
}

/// Looks for parameter values with which the carved call reaches wanted goals.
pub fn explore(context: &Context, request: &Request) -> Exploration {
    let mut random = Random::new(request.seed, 0);
    let mut unit = Unit::new(context, request, Budget::most(request.patience), &mut random);
    let dissection = match request.mapping {
        Mapping::Exact => Dissector::new(request, None).dissect(&mut unit, request.test),
        Mapping::Match(_) => Dissection::of(request.test, request.anatomy.cloned().unwrap_or_default()),
    };
    let solved_layers = if request.solve && unit.exact { SOLVED_LAYERS } else { 0 };
    let layers = dissection.some_layers(request, &unit, solved_layers, &mut random);
    // It is about to borrow what was declared after it.
    let (mut unit, mut findings) = (unit, Findings::new(request));
    findings.exploration.anatomies.extend(unit.exact.then(|| dissection.anatomy.clone()));
    let outermost = (dissection.outermost(&unit), request.test);
    for (view, seen) in layers.iter().map(|(view, seen)| (Some(*view), seen)).chain([outermost]) {
        findings.interesting.clear();
        unit.look_through(view.and_then(|view| dissection.lens(request.test, view)), seen);
        dissection.prefer_open_branches(&mut unit, view, &mut findings, &mut random);
        if request.solve {
            let budget = Budget::new(request.patience, unit.work());
            concolic::explore(&mut unit, &mut findings, &mut random, budget);
            findings.make_candidates(&mut unit);
            findings.exploration.solving_work = unit.work();
        }
    }
    let passed = &mut findings.exploration.passed;
    passed.retain(|_| unit.exact);
    passed
        .iter_mut()
        .for_each(|(edge, depends)| *depends = context.address(edge.source()).is_some_and(|at| dissection.decides(at)));
    if request.fuzz {
        fuzz::explore(&mut unit, &mut findings, &mut random, request.patience, request.sources);
        findings.make_candidates(&mut unit);
        findings.exploration.fuzzing_work = unit.work() - findings.exploration.solving_work;
    }
    findings.finish(unit)
}

/// Nothing iterates these: their order must not reach an answer.
type FastMap<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
type FastSet<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;
