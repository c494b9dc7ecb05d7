//! `spandrel check`: hold another build to a folder of tests.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use spandrel_core::events::{Created, Environment};

use crate::alarms::options::FailureOptions;
use crate::differences::DifferenceOptions;
use crate::exit::Exit;
use crate::options::{Confinement, GivenVariables, MAX_WORKERS, Parallelism, values};
use crate::program::{self, bytes_of};
use crate::suite::results::{self, Checked};
use crate::suite::{self, Case, FailureRules, Runner, Update, Verdict};
use crate::terminal;
use crate::test_folder::{Conditions, Expectation};

/// Later changes get a line each, unless `--all` is given.
const CHANGES_IN_FULL: usize = 10;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel check out/tests -- ./build/parser         compare a new build with what the campaign saw
  spandrel check suite --update -- ./build/parser    accept what it does now
  spandrel check suite/000012 -- ./parser --lax @@   one test, with other fixed arguments";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// A test folder, or a folder of them at any depth
    tests: PathBuf,
    /// The build to check. Its arguments replace each test's fixed ones
    #[arg(value_name = "PROGRAM", required = true, last = true)]
    command: Vec<OsString>,
    /// The calls to make in a shared library, as for `run` [default: those that each test has recorded]
    #[arg(long, value_name = "CALLS")]
    call: Option<String>,
    /// Accept each change: write what the build does now to the test's expect/
    #[arg(long)]
    update: bool,
    /// With --update, also accept output that has begun to vary, and stop comparing it
    #[arg(long, requires = "update")]
    accept_unstable: bool,
    /// Show every diff, not only the first ten
    #[arg(long)]
    all: bool,
    /// Limit of one run: milliseconds, or 2s
    #[arg(short, long, value_name = "MS", value_parser = values::milliseconds, default_value = "10s")]
    timeout: Duration,
    /// Worker processes [default: all cores]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_WORKERS))]
    jobs: Option<u32>,
    /// A file or tree that every working directory holds
    #[arg(long, value_name = "PATH[=NAME]")]
    with: Vec<OsString>,
    /// A variable for every run, in place of a recorded one; without a value, ours is passed on
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    #[command(flatten)]
    confinement: Confinement,
    #[command(flatten)]
    failures: FailureOptions,
    #[command(flatten)]
    differences: DifferenceOptions,
}

pub(crate) fn run(arguments: Arguments, json: bool) -> Result<Exit> {
    let Arguments {
        tests,
        command,
        call,
        update,
        accept_unstable,
        all,
        timeout,
        jobs,
        with,
        env,
        confinement,
        failures,
        differences,
    } = arguments;
    let program = program::locate(&command[0])?;
    let args = command.into_iter().skip(1).map(bytes_of).collect();
    let mut suite = suite::load(&tests, args, with, &GivenVariables::parse(&env)?)?;
    suite.choose_subjects(&program, call.as_deref())?;
    if !update && !differences.names_a_program() {
        require_expectations(&tests, &suite.cases)?;
    }
    let Environment { allow_read, allow_list, .. } = suite.granted.unwrap_or_default();
    let mut environment = Environment { support: suite.support, allow_read, allow_list, ..Environment::default() };
    confinement.widen(&mut environment)?;
    let setup = program::setup(&Created { program: bytes_of(program), ..Created::default() }, &environment, None);
    let workers = jobs.unwrap_or_else(|| Parallelism::default().workers()) as usize;
    failures.add_to(&mut environment);
    differences.add_to(&bytes_of(&setup.program), &mut environment)?;
    let failure_rules = FailureRules::given(environment).unwrap_or(suite.failure_rules);
    let mut runner = Runner { setup, failure_rules, timeout, workers, updates: update };
    let first = runner.setup_for(&suite.cases[0].conditions);
    suite::reads::allow(&mut runner.setup, &first, &runner.failure_rules.environment, &suite.cases)?;
    let mut checked = Vec::new();
    for (case, finding) in suite.cases.iter().zip(runner.run(&suite.cases)?) {
        let verdict = match Verdict::of(case, &finding) {
            Verdict::New | Verdict::Passed | Verdict::Unstable if finding.is_uncompared => Verdict::Uncompared,
            Verdict::New if differences.names_a_program() && finding.failure.is_none() => Verdict::Passed,
            verdict => verdict,
        };
        let update = update.then(|| Update::of(case, &finding, accept_unstable));
        if let Some(now) = finding.now.clone().filter(|_| update == Some(Update::Made)) {
            let conditions = Conditions { name: Some(runner.name_in(case)), ..case.conditions.clone() };
            Expectation::new(now.expected, now.written, conditions).write(&case.folder)?;
        }
        checked.push(Checked { case, verdict, now: finding.now, failure: finding.failure, update });
    }
    if let Some(Checked { case, .. }) = checked.iter().find(|one| one.now.is_some()) {
        suite::reads::explain_change(&runner.setup_for(&case.conditions), case)?;
    }
    if json {
        terminal::result(results::to_json(&checked));
    } else {
        results::show_changes(&checked, &runner.setup.program, if all { usize::MAX } else { CHANGES_IN_FULL });
        terminal::result(results::summary(&checked, update));
    }
    Ok(results::exit(&checked, update))
}

fn require_expectations(tests: &Path, cases: &[Case]) -> Result<()> {
    if cases.iter().any(|case| case.recorded.is_some()) {
        return Ok(());
    }
    if cases.iter().all(|case| case.folder.join("report.txt").exists()) {
        bail!(
            "{} holds alarms, which have no expect/; `spandrel replay DIR` tells whether they still reproduce",
            tests.display()
        );
    }
    bail!("no test in {} has an expect/ folder; record what a good build does with --update", tests.display())
}
