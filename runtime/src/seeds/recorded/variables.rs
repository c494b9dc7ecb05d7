//! Which of a start's variables its test needs: those that the suite has set, and that the program looks at.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use memchr::memmem;
use spandrel_core::system_test::Variable;
use spandrel_ptrace_tracer::{Content, Entry, ProgramStart};

use super::places::is_system;
use crate::program::{INHERITED_VARIABLES, chooses_libraries};

/// They tell where a run is or who has started it, which will be otherwise in a campaign.
const OF_THE_PLACE: [&str; 9] = ["PATH", "PWD", "OLDPWD", "TMPDIR", "SHLVL", "_", "MAKEFLAGS", "MFLAGS", "MAKELEVEL"];
/// Shorter names turn up in any program by chance.
const SHORTEST_IN_PROGRAM: usize = 4;

pub(super) struct Variables {
    own: BTreeSet<Variable>,
    pub withheld: BTreeSet<Vec<u8>>,
    in_program: BTreeMap<(PathBuf, Vec<u8>), bool>,
}

impl Variables {
    pub(super) fn new(own: Vec<Variable>) -> Self {
        Self { own: own.into_iter().collect(), withheld: BTreeSet::new(), in_program: BTreeMap::new() }
    }

    pub(super) fn set_by_suite<'a>(&self, start: &'a ProgramStart) -> impl Iterator<Item = &'a Variable> {
        start.variables.iter().filter(|variable| !self.own.contains(variable))
    }

    /// Sorted.
    pub(super) fn needed_by(&mut self, start: &ProgramStart) -> Vec<Variable> {
        let is_among = |names: &[&str], name: &[u8]| names.iter().any(|other| other.as_bytes() == name);
        let mut needed = Vec::new();
        for variable @ Variable { name, .. } in &start.variables {
            if is_among(&OF_THE_PLACE, name) || chooses_libraries(name) {
                continue;
            }
            let is_asked_for = start.asked_for.contains(name);
            if !self.own.contains(variable) {
                let is_needed = is_asked_for || is_in_input(start, name) || self.is_in_program(start, name);
                needed.extend(is_needed.then(|| variable.clone()));
            } else if is_asked_for && !is_among(&INHERITED_VARIABLES, name) && name != b"HOME" {
                self.withheld.insert(name.clone());
            }
        }
        // Of two with one name, `getenv` finds the first.
        needed.sort_by(|one, other| one.name.cmp(&other.name));
        needed.dedup_by(|later, first| later.name == first.name);
        needed
    }

    /// For a program whose `getenv` cannot be seen, as one that is static and stripped, or written in Go.
    fn is_in_program(&mut self, start: &ProgramStart, name: &[u8]) -> bool {
        let search = || std::fs::read(&start.program).is_ok_and(|code| memmem::find(&code, name).is_some());
        start.asked_for.is_empty()
            && name.len() >= SHORTEST_IN_PROGRAM
            && *self.in_program.entry((start.program.clone(), name.into())).or_insert_with(search)
    }
}

/// An interpreter copies all its variables at once, so only its script tells which it needs.
fn is_in_input(start: &ProgramStart, name: &[u8]) -> bool {
    let files = start.files.iter().filter(|(path, _)| !is_system(path) || **path == start.program);
    let contents = files.filter_map(|(_, file)| match &file.entry {
        Entry::File { content: Content::Read(bytes), .. } => Some(bytes),
        _ => None,
    });
    let is_in_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    start.args.iter().chain([&start.stdin]).chain(contents).any(|text| {
        memmem::find_iter(text, name).any(|at| !is_in_word(text[..at].last()) && !is_in_word(text.get(at + name.len())))
    })
}
