//! Which place a failure goes by. That is where it happens, unless the function there only acts for its callers.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use spandrel_core::alarm::{Checker, FailOn, Failure, Symptom, bare_name, is_bystander};
use spandrel_core::events::Mapped;
use spandrel_core::outcome::Frame;
use spandrel_image::Roles;
use spandrel_ptrace_tracer::{Module, Tracer};

use super::Symbols;

const MAX_HELPERS: usize = 8;
/// Without symbols, a linked-in C library cannot be told from the program.
const UNNAMED_LIBRARY_FRAMES: usize = 2;
/// A function that takes a format is seldom further than this from the one that prints.
const LOGGER_FRAMES: usize = 3;
/// Generic code of the standard libraries, which is compiled into the program.
const STANDARD_PREFIXES: [&str; 5] = ["std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"];
/// The functions of a linked-in C library that are handed bad values.
const LINKED_IN_PREFIXES: [&str; 3] = ["_", "str", "mem"];

/// What the innermost of the program's frames was doing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Act {
    Faulting,
    Aborting,
    Exiting,
    Complaining,
    Freeing,
    Allocating,
}

impl Act {
    fn of(symptom: &Symptom) -> Self {
        match symptom.failure {
            Failure::Signal(signal) if [libc::SIGABRT, libc::SIGILL, libc::SIGTRAP].contains(&signal.into()) => {
                Act::Aborting
            }
            Failure::Complaint if symptom.name == FailOn::MemoryCap.to_string() => Act::Allocating,
            Failure::Complaint if symptom.name.starts_with("status") => Act::Exiting,
            Failure::Complaint => Act::Complaining,
            Failure::Memory(Checker::Leaks) => Act::Allocating,
            _ if ["double", "invalid", "bad"].iter().any(|how| symptom.name.starts_with(how)) => Act::Freeing,
            _ => Act::Faulting,
        }
    }
}

/// For one build of the program.
pub(super) struct Blame {
    modules: Vec<Module>,
    build: Mapped,
    /// Where a sanitizer's runtime is linked into the program.
    linked_sanitizer: Range<u64>,
    /// By the frames that were looked at.
    counts: RefCell<HashMap<(Act, Vec<u64>), usize>>,
}

impl Blame {
    pub(super) fn new(tracer: &Tracer, build: Mapped) -> Self {
        let modules = tracer.modules().to_vec();
        let linked_sanitizer = tracer.is_sanitized().then(|| interceptors(&modules[0])).flatten().unwrap_or_default();
        Self { modules, build, linked_sanitizer, counts: RefCell::default() }
    }

    pub(super) fn modules(&self) -> &[Module] {
        &self.modules
    }

    pub(super) fn build(&self) -> &Mapped {
        &self.build
    }

    pub(super) fn symbols(&self) -> Symbols<'_> {
        Symbols::new(&self.modules)
    }

    /// Clang links its interceptors into the program, under the C library's names or none.
    pub(super) fn mark_interceptors(&self, frames: &mut [Frame]) {
        for frame in frames.iter_mut().filter(|frame| frame.module == self.modules[0].name) {
            let name = frame.function.as_deref().unwrap_or("?");
            let is_operator = name.starts_with("operator new") || name.starts_with("operator delete");
            if self.linked_sanitizer.contains(&frame.offset) || is_operator && !self.linked_sanitizer.is_empty() {
                frame.function =
                    Some(format!("__interceptor_{}", name.trim_start_matches('_').trim_start_matches("interceptor_")));
            }
        }
    }

    pub(super) fn grouped(&self, mut symptom: Symptom) -> Symptom {
        let act = Act::of(&symptom);
        if symptom.failure != Failure::Hang {
            self.mark_interceptors(&mut symptom.stack.frames);
        }
        symptom.grouped(&self.build, &|frames| self.helpers(act, frames))
    }

    /// The same for each copy that inlining or unrolling has made of a faulting statement. An inlined helper cannot
    /// be told from other code, so the other failures keep their addresses.
    pub(super) fn at_source(&self, symptom: Symptom) -> Symptom {
        let is_fault = Act::of(&symptom) == Act::Faulting && symptom.failure != Failure::Hang;
        match is_fault.then(|| self.symbols().own_statement(self.telling(&symptom).last()?)).flatten() {
            Some(statement) => symptom.at_source(&statement),
            None => symptom,
        }
    }

    /// A dangling pointer is one bug wherever it is used, so it goes by how its block was freed. A destructor frees
    /// for many, so its caller counts too.
    pub(super) fn by_release(&self, symptom: Symptom, freed: &[Frame]) -> Symptom {
        let own: Vec<&Frame> = freed.iter().filter(|frame| !is_bystander(frame)).collect();
        if own.is_empty() || Act::of(&symptom) != Act::Faulting {
            return symptom;
        }
        let telling = own.iter().take(self.helpers(Act::Freeing, &own) + 2);
        symptom.at_source(&telling.map(|frame| format!("{}+{:#x} ", frame.module, frame.offset)).collect::<String>())
    }

    /// How many of the names that `--known` goes by tell this bug from others.
    pub(super) fn telling_names(&self, symptom: &Symptom) -> u8 {
        let count = match Act::of(symptom) {
            Act::Faulting => 1,
            _ => self.telling(symptom).iter().map(|frame| self.symbols().own_calls(frame).len()).sum(),
        };
        count.clamp(1, u8::MAX.into()) as u8
    }

    fn telling<'a>(&self, symptom: &'a Symptom) -> Vec<&'a Frame> {
        symptom.telling(&self.build, &|frames| self.helpers(Act::of(symptom), frames))
    }

    fn helpers(&self, act: Act, frames: &[&Frame]) -> usize {
        let frames = &frames[..frames.len().min(MAX_HELPERS + 1)];
        let key = (act, frames.iter().map(|frame| frame.offset).collect());
        *self.counts.borrow_mut().entry(key).or_insert_with(|| {
            let is_logger = |pair: &[&Frame]| self.role(pair, |roles, entry| roles.is_variadic(entry));
            let loggers = (act == Act::Complaining).then(|| frames.windows(2).take(LOGGER_FRAMES).rposition(is_logger));
            let is_static = self.modules[0].image.is_static();
            let unnamed = frames.iter().take_while(|frame| is_static && frame.function.is_none()).count();
            let first = loggers.flatten().map_or(unnamed.min(UNNAMED_LIBRARY_FRAMES), |last| last + 1);
            // Whether the call that the next frame makes is the failure itself, and not one that may come to nothing.
            let mut is_certain = first == 0;
            let is_helper = |pair: &&[&Frame]| {
                let is_helper = self.is_library(pair[0], is_static) || self.is_helper(act, pair, is_certain);
                is_certain &= act != Act::Complaining
                    && self.role(pair, |roles, entry| roles.always_reports(entry, pair[0].offset));
                is_helper
            };
            first + frames.windows(2).skip(first).take_while(is_helper).count()
        })
    }

    fn is_library(&self, frame: &Frame, is_static: bool) -> bool {
        let name = frame.function.as_deref().unwrap_or_default();
        let may_be_linked_in = is_static && LINKED_IN_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        is_standard(name) || may_be_linked_in && self.symbols().own_statement(frame).is_none()
    }

    /// `pair` is a frame and its caller.
    fn is_helper(&self, act: Act, pair: &[&Frame], is_certain: bool) -> bool {
        let (place, call) = (pair[0].offset, pair[1].offset);
        act != Act::Faulting
            && self.role(pair, |roles, entry| match act {
                Act::Aborting if roles.is_ordinary_call(place) => false,
                Act::Aborting | Act::Exiting | Act::Complaining if is_certain => roles.only_reports(entry, place),
                Act::Allocating => {
                    roles.returns_result_of(place) && (pair[0].module != pair[1].module || roles.uses_result_of(call))
                }
                _ => roles.only_forwards(entry, place),
            })
    }

    fn role(&self, pair: &[&Frame], has_it: impl Fn(&Roles, u64) -> bool) -> bool {
        let module = self.modules.iter().find(|module| module.name == pair[0].module);
        let Some(Module { image, code: Some(code), .. }) = module else { return false };
        let (roles, call) =
            (Roles::new(image, code), Some(pair[1].offset).filter(|_| pair[0].module == pair[1].module));
        roles.entry(pair[0].offset, call).is_some_and(|entry| has_it(&roles, entry))
    }
}

/// Also for `void std::f<T>(T)` and `<usize as core::Trait>::f`.
fn is_standard(function: &str) -> bool {
    let path = match function.strip_prefix('<') {
        Some(rest) => match rest.split_once(" as ") {
            Some((own_type, standard_trait)) if !own_type.contains("::") => standard_trait,
            _ => rest,
        },
        None => return STANDARD_PREFIXES.iter().any(|prefix| bare_name(function).starts_with(prefix)),
    };
    STANDARD_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

/// They lie together, with the functions that they share, and stripping leaves their names.
fn interceptors(program: &Module) -> Option<Range<u64>> {
    let is_one = |name: &str| ["interceptor_", "asan_mem", "msan_mem"].iter().any(|prefix| name.starts_with(prefix));
    let all = || {
        program
            .image
            .symbols()
            .filter(|(name, one)| is_one(name.trim_start_matches('_')) && program.image.is_code(one.offset))
    };
    Some(all().map(|(_, one)| one.offset).min()?..all().map(|(_, one)| one.offset + one.size).max()?)
}
