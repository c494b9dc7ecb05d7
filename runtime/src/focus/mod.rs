//! From `--focus` and `--changed-since` to functions of one build.

mod diff;
mod lines;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use spandrel_context::{ModuleId, Site};
use spandrel_core::events::Environment;
use spandrel_core::focus::{Focus, Role};
use spandrel_image::{Callee, CodeMap, Image, NamePattern};
use spandrel_ptrace_tracer::Module;

pub(crate) use diff::changed_since;
pub(crate) use summary::Summary;

use crate::terminal::printable;

const NEAR_NAMES: usize = 5;
/// By the Jaro-Winkler measure, in which 1 is the same name.
const LEAST_LIKENESS: f64 = 0.7;

/// A module whose code is measured.
#[derive(Clone, Copy)]
struct Covered<'a> {
    id: ModuleId,
    image: &'a Image,
    code: &'a CodeMap,
}

impl Covered<'_> {
    fn function_at(self, offset: u64) -> Option<Site> {
        let function = self.code.functions[self.code.function_index(offset.try_into().ok()?)?];
        Some(Site { module: self.id, offset: function.start })
    }
}

fn covered(modules: &[Module]) -> Vec<Covered<'_>> {
    let covered = (0..).zip(modules).filter_map(|(index, module)| {
        Some(Covered { id: ModuleId(index), image: &module.image, code: module.code.as_ref()? })
    });
    covered.collect()
}

/// On the functions of `modules` that hold any of these blocks.
pub(crate) fn around(blocks: &BTreeSet<Site>, modules: &[Module]) -> Focus {
    let covered = covered(modules);
    let function =
        |block: &Site| covered.iter().find(|module| module.id == block.module)?.function_at(block.offset.into());
    Focus { functions: relatives(&blocks.iter().filter_map(function).collect(), &covered), lines: Vec::new() }
}

pub(crate) fn resolve(environment: &Environment, modules: &[Module]) -> Result<Focus> {
    let covered = covered(modules);
    let (mut chosen, lines) = match &environment.change {
        Some(change) => lines::locate(change, &covered)?,
        None => Default::default(),
    };
    for glob in &environment.focus {
        let functions = named(&NamePattern::new(glob), &covered);
        if functions.is_empty() {
            bail!("--focus {}: no function has such a name; {}", printable(glob), advice(glob, modules));
        }
        chosen.extend(functions);
    }
    Ok(Focus { functions: relatives(&chosen, &covered), lines })
}

/// The functions that fit, and those into which the compiler has copied one that does.
fn named(pattern: &NamePattern, covered: &[Covered]) -> Vec<Site> {
    let mut functions = Vec::new();
    for module in covered {
        let names = module.image.function_names().chain(module.image.inlined_function_names());
        let fitting = names.filter(|(_, name)| pattern.matches(name));
        functions.extend(fitting.filter_map(|(offset, _)| module.function_at(offset)));
    }
    functions
}

fn advice(glob: &str, modules: &[Module]) -> String {
    let typed = glob.replace(['*', '?'], "");
    let names: BTreeSet<_> =
        modules.iter().flat_map(|module| module.image.function_names()).map(|named| named.1).collect();
    let mut near: Vec<_> = names.iter().map(|name| (strsim::jaro_winkler(&typed, name), name)).collect();
    near.retain(|(likeness, _)| *likeness >= LEAST_LIKENESS);
    near.sort_by(|one, other| other.0.total_cmp(&one.0));
    let near: Vec<_> = near.iter().take(NEAR_NAMES).map(|(_, name)| printable(name)).collect();
    let is_stripped = |module: &&Module| module.image.function_name(module.image.entry()).is_none();
    let stripped = modules.first().filter(is_stripped);
    let stripped =
        stripped.map(|program| format!("{} is stripped, so install its debug symbols", printable(&program.name)));
    let near = match near.is_empty() {
        true => "a library counts only if the first seed makes the program load it".into(),
        false => format!("the nearest are {}", near.join(", ")),
    };
    stripped.into_iter().chain([near]).collect::<Vec<_>>().join("; ")
}

fn relatives(chosen: &BTreeSet<Site>, covered: &[Covered]) -> Vec<(Site, Role)> {
    if chosen.is_empty() {
        return Vec::new();
    }
    let defined = |name: &str| covered.iter().find_map(|module| module.function_at(module.image.symbol(name)?.offset));
    let mut calls = Vec::new();
    for module in covered {
        let site = |offset| Site { module: module.id, offset };
        calls.extend(module.image.calls(module.code).into_iter().filter_map(|(caller, callee)| match callee {
            Callee::Own(callee) => Some((site(caller), site(callee))),
            Callee::Imported(name) => Some((site(caller), defined(&name)?)),
        }));
    }
    let callers = distances(chosen, calls.iter().map(|&(caller, callee)| (callee, caller)).collect());
    let callees = distances(chosen, calls.into_iter().collect());
    let mut roles: BTreeMap<_, _> = callers.iter().map(|(&site, &calls)| (site, Role::Caller(calls))).collect();
    let nearer = callees.into_iter().filter(|(site, calls)| callers.get(site).is_none_or(|other| calls <= other));
    roles.extend(nearer.map(|(site, calls)| (site, if calls == 0 { Role::Chosen } else { Role::Callee(calls) })));
    roles.into_iter().collect()
}

/// The fewest steps from any of `starts` to each function that they lead to.
fn distances(starts: &BTreeSet<Site>, steps: BTreeSet<(Site, Site)>) -> BTreeMap<Site, u8> {
    const LOWEST: Site = Site { module: ModuleId(0), offset: 0 };
    let mut distances = BTreeMap::new();
    let mut frontier = starts.clone();
    for distance in 0..=u8::MAX {
        distances.extend(frontier.iter().map(|&site| (site, distance)));
        let next = |&from: &Site| steps.range((from, LOWEST)..).take_while(move |step| step.0 == from);
        frontier = frontier.iter().flat_map(next).map(|step| step.1).filter(|to| !distances.contains_key(to)).collect();
    }
    distances
}
