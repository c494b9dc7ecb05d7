//! A journal grants nothing, since anyone may have written it.
//!
//! What widens confinement or starts a command acts only if this user gave it, now or earlier for the same folder.
//! Every command that runs something from a journal calls `Needs::require` first.

mod flags;
mod grant;
mod store;

use std::cell::LazyCell;

use anyhow::{Result, bail};
use spandrel_core::alarm::Reference;
use spandrel_core::events::{Created, Environment, Started, SystemGenerator};
use spandrel_core::paths::Request;

use crate::folder::Folder;
use crate::program::reads::Reads;
use crate::program::{bytes_of, path_of};
use crate::terminal::{note, printable, printable_path};
use crate::test_folder::shell_command;
pub(crate) use grant::Grant;
use store::{Key, Store};

pub(crate) const DEFAULT_COMPILER: &str = "cc";

/// The grants that some work depends on.
pub(crate) struct Needs {
    /// What they would be used for. A grant does not outlast an edit of that.
    subject: Key,
    shown_subject: String,
    /// A campaign's.
    program: Option<Vec<u8>>,
    grants: Vec<Grant>,
}

impl Needs {
    /// For running the program alone.
    pub(crate) fn of_runs(created: &Created, environment: &Environment, started: &Started) -> Self {
        let mut subject = Key::default();
        subject.add("program", [&created.program].into_iter().chain(&created.args));
        subject.add("clock", [created.clock_seconds.to_le_bytes()]);
        subject.add("variables", environment.variables.iter().flat_map(|one| [&one.name, &one.value]));
        subject.add("support", environment.support.iter().flat_map(|file| [&file.path, &file.bytes]));
        subject.add("oracle", started.oracle.iter().map(|build| &build.program));
        let mut shown_subject = shell_command(path_of(&created.program), &created.args);
        if let Some(Reference { program, subject: kind, args, variables, .. }) = &environment.reference {
            subject.add("reference", [program].into_iter().chain(args));
            subject.add("its calls", kind.calls());
            subject.add("its variables", variables.iter().flat_map(|one| [&one.name, &one.value]));
            shown_subject += &format!(", and {}", shell_command(path_of(program), args));
        }
        Self {
            subject,
            shown_subject,
            program: Some(created.program.clone()),
            grants: Grant::of_environment(environment),
        }
    }

    pub(crate) fn of_stretch(created: &Created, environment: &Environment, started: &Started) -> Self {
        let mut needs = Self::of_runs(created, environment, started);
        needs.grants.extend(Grant::of_stretch(started));
        needs
    }

    pub(crate) fn of_search(request: &Request) -> Self {
        let mut subject = Key::default();
        subject.add("sources", [&request.directory].into_iter().chain(&request.files));
        let mut grants = Vec::from_iter(request.unconfined.then_some(Grant::Unconfined));
        if request.compiler != [DEFAULT_COMPILER] {
            grants.push(Grant::Compiler(request.compiler.clone()));
        }
        if !flags::are_harmless(request) {
            grants.push(Grant::CompilerFlags {
                flags: request.flags.clone(),
                database: request.compile_commands.clone(),
            });
        }
        let files: Vec<_> = request.files.iter().map(bytes_of).collect();
        let shown_subject = format!("{} in {}", printable(files.join(&b' ')), printable(&request.directory));
        Self { subject, shown_subject, program: None, grants }
    }

    /// Those that the user has not given for this folder before.
    pub(crate) fn missing(&self, folder: &Folder) -> impl Iterator<Item = &Grant> {
        let store = (!self.grants.is_empty()).then(|| Store::of(folder, &self.subject).ok()).flatten();
        self.grants.iter().filter(move |grant| !store.as_ref().is_some_and(|store| store.holds(grant)))
    }

    /// Fails unless each grant is given now, or was given for this folder before. What the program reads when it is
    /// given nothing from the journal, as a version manager reads its settings, needs no grant.
    pub(crate) fn require(&self, folder: &Folder, is_given: impl Fn(&Grant) -> bool) -> Result<()> {
        let own = LazyCell::new(|| self.program.as_deref().and_then(|it| Reads::of_program_alone(it).ok()));
        let is_own = |grant: &Grant| match grant {
            Grant::AllowRead(path) => own.as_ref().is_some_and(|own| own.files.contains(path_of(path))),
            Grant::AllowList(path) => own.as_ref().is_some_and(|own| own.listed.contains(path_of(path))),
            _ => false,
        };
        let missing = self.missing(folder).filter(|grant| !is_given(grant) && !is_own(grant));
        let missing: Vec<_> = missing.map(Grant::as_typed).collect();
        if !missing.is_empty() {
            bail!(
                "the journal in {} asks for what you have not given for this folder:\n  {}\nit would run {}\n\
                 if you trust it, give those again; --no-grants goes on without them",
                printable_path(folder.root()),
                missing.join("\n  "),
                self.shown_subject,
            );
        }
        Ok(())
    }

    /// The user has given all of these for `folder`, so later commands need not repeat them.
    pub(crate) fn remember(&self, folder: &Folder) {
        let keep = |grant| Store::of(folder, &self.subject)?.keep(grant);
        if let Err(error) = self.grants.iter().try_for_each(keep) {
            let error = printable(format!("{error:#}"));
            note(format!("warning: later commands will ask again for what you gave: {error}"));
        }
    }
}

/// Leaves nothing in them that needs a grant.
pub(crate) fn withdraw(environment: &mut Environment, started: &mut Started) {
    environment.unconfined = false;
    environment.allow_write.clear();
    environment.allow_read.clear();
    environment.allow_list.clear();
    (started.on_alarm, started.sync) = (None, None);
    if matches!(started.policy.system, SystemGenerator::Command(_)) {
        started.policy.system = SystemGenerator::Mutator;
    }
}
