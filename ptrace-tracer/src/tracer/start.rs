//! Finding out what the program is made of, and what is lost on it.

use spandrel_context::Tally;

use super::Tracer;
use crate::{
    coverage::{Coverage, Traps},
    error::{During, StartError},
    executor::{Executor, exec, network_server},
    files::scratch,
    heap_checker,
    kernel::procfs,
    modules::{self, Executed},
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    rejections::Rejections,
    sanitizers,
    setup::Setup,
    target::Target,
};

pub(crate) const RANDOM_ADDRESSES: &str = "addresses are random here, so runs may differ";

impl Tracer {
    /// Two of the reasons in `shortfalls`.
    pub const CROWDED_JUMPS: &str = "jumps with no room for a trap on each way";
    pub const CROWDED_CHOICES: &str = "conditional moves and sets with no room for a trap";
    const UNREPEATABLE: &str = "the server's runs do not repeat: the first seed took other edges or got other replies";

    pub fn start(setup: &Setup) -> Result<Self, StartError> {
        exec::check_program(&setup.program)?;
        scratch::remove_leftovers();
        // Otherwise a run's orphans go to init, which in a container may never reap them.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut target = Target::new(setup)?;
        let (start_up, tracee) = exec::first_run_to_entry(&mut target)?;
        let mut listed = Vec::new();
        if let Some(test) = &setup.dry_run {
            let spec = RunSpec::new(test, DRY_RUN_LIMIT, Purpose::ListModules);
            let variables = target.variables.clone();
            let (trace, _) = exec::run(&mut target, spec, &variables)?;
            network_server::ensure_listening(&target, &trace)?;
            listed = trace.recording.executed;
        }
        let executed = if listed.first().is_some_and(|first| !first.linked.is_empty()) {
            &listed
        } else {
            &start_up.recording.executed
        };
        target.rules.confine_reads(start_up.recording.executed.iter().chain(&listed).flat_map(Executed::files))?;
        target.binaries.modules = match &mut target.binaries.driver {
            Some(driver) => driver.choose_modules(setup, &executed[0], &mut target.binaries.images)?,
            None => modules::choose(setup, executed, &mut target.binaries.images)?,
        };
        target.binaries.coverage = Coverage::new(&target.binaries.modules);
        target.binaries.is_sanitized = sanitizers::are_among(&target.binaries.modules);
        if target.binaries.is_sanitized {
            target.keeps_stderr = true;
            sanitizers::ask_for_speed(&mut target.variables);
        }
        if target.binaries.is_sanitized && target.binaries.modules.iter().any(sanitizers::can_recover) {
            sanitizers::ask_to_recover(&mut target.variables);
            sanitizers::ask_to_recover(&mut target.plain_variables);
        }
        let at_entry =
            modules::loaded(&target.binaries.modules, &procfs::mappings(tracee.root()).during("look at the program")?);
        target.binaries.has_late_modules = at_entry.len() < target.binaries.modules.len();

        let mut shortfalls = Tally::default();
        shortfalls.add(RANDOM_ADDRESSES, (!procfs::has_fixed_addresses(tracee.root())).into());
        shortfalls.add("symbols are bound lazily, so units run through the loader", (!target.binds_now()).into());
        shortfalls.add(Self::CROWDED_JUMPS, target.binaries.coverage.crowded_branches() as u64);
        shortfalls.add(Self::CROWDED_CHOICES, target.binaries.coverage.crowded_choices() as u64);
        if let Some(obstacle) = heap_checker::obstacle(&target.binaries.modules) {
            shortfalls.add(&format!("the program's heap is not checked: {obstacle}"), 1);
        }
        drop(tracee);
        let variables = target.variables.clone();
        let mut executor = Executor::start(&mut target, variables, Some(Traps::Unlearnt))?;
        if let Some(test) = &setup.dry_run {
            shortfalls.add(Self::UNREPEATABLE, (!executor.warm_up(&mut target, test)?).into());
        }
        if let Some(obstacle) = executor.obstacle() {
            shortfalls.add(&format!("the program is started anew for each run: {obstacle}"), 1);
        }
        Ok(Self {
            executor,
            heap_checker: None,
            survey_executor: None,
            rejections: Rejections::default(),
            target,
            dry_run: setup.dry_run.clone(),
            shortfalls,
        })
    }
}
