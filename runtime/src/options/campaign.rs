//! The options that `run` and `resume` share, and what they mean for a stretch.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use spandrel_core::events::{Created, Environment, MappingChoice, Policy, Started};
use spandrel_core::partition::Shard;
use spandrel_core::port::Port;
use spandrel_core::system_test::Vary;

use super::confinement::{Confinement, RUNS};
use super::variables::GivenVariables;
use super::{Parallelism, values};
use crate::alarms;
use crate::differences::DifferenceOptions;
use crate::generators;
use crate::grants::Grant;
use crate::program::{bytes_of, path_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum VaryingPart {
    Args,
    Stdin,
    Files,
    Env,
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum UnitGenerator {
    Symbolic,
    Fuzz,
    Both,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum MappingOption {
    Match,
    Exact,
    Auto,
}

const STOPPING: &str = "When to stop (else at Ctrl-C)";
const SEARCH: &str = "How to search";

#[derive(Args, Debug, Default, PartialEq)]
pub(crate) struct CampaignOptions {
    /// After this much time: seconds, or 90s, 15m, 2d
    #[arg(short = 'V', long, value_name = "D", value_parser = values::seconds, help_heading = STOPPING)]
    pub time: Option<Duration>,
    /// When the whole campaign has made this many system runs
    #[arg(short = 'E', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = STOPPING)]
    runs: Option<u64>,
    /// Once there is an alarm
    #[arg(long, help_heading = STOPPING)]
    until_alarm: bool,
    /// Stop carving when DIR nears this size, and stop before it exceeds it
    #[arg(long, value_name = "SIZE", value_parser = values::size, help_heading = STOPPING)]
    max_disk: Option<u64>,

    /// Limit of one run: milliseconds, or 2s [default: from the seeds' times]
    #[arg(short, long, value_name = "MS", value_parser = values::milliseconds, help_heading = RUNS)]
    timeout: Option<Duration>,
    /// A file or tree that every working directory holds, reset each run and never varied
    #[arg(long, value_name = "PATH[=NAME]", help_heading = RUNS)]
    pub with: Vec<OsString>,
    /// A variable for every run; without a value, ours is passed on
    #[arg(long, value_name = "NAME[=VALUE]", help_heading = RUNS)]
    env: Vec<OsString>,
    /// Cover this library too; all but the C and C++ runtimes are covered already
    #[arg(long, value_name = "LIB", help_heading = RUNS)]
    cover: Vec<String>,
    /// Do not cover this library
    #[arg(long, value_name = "LIB", help_heading = RUNS)]
    skip: Vec<String>,
    /// The program is a server on this TCP port, udp:PORT or unix:PATH. Plain seeds and captures are sent to it
    #[arg(long, value_name = "PORT", help_heading = RUNS)]
    pub connect: Option<Port>,
    #[command(flatten)]
    pub confinement: Confinement,

    /// Random seed
    #[arg(short, long, value_name = "N", help_heading = SEARCH)]
    seed: Option<u64>,
    /// The parts of a test that may change [default: by the kind of seeds]
    #[arg(long, value_name = "PARTS", value_delimiter = ',', help_heading = SEARCH)]
    vary: Vec<VaryingPart>,
    /// The generator of whole inputs: mutate, grammar:FILE, exec:COMMAND (from stdin to stdout), or none, with which
    /// only seeds and lifts run [default: mutate]
    #[arg(long, value_name = "KIND", help_heading = SEARCH)]
    system: Option<OsString>,
    /// Keywords for the mutator: an AFL++ dictionary, or a folder with one in each file
    #[arg(short = 'x', long, value_name = "DICT", help_heading = SEARCH)]
    pub dictionary: Vec<PathBuf>,
    /// Trade tests with the AFL++ that has this output folder
    #[arg(long, value_name = "AFL_OUT", help_heading = SEARCH)]
    sync: Option<PathBuf>,
    /// The generator for carved calls [default: both]
    #[arg(long, value_name = "KIND", help_heading = SEARCH)]
    unit: Option<UnitGenerator>,
    /// Spend the effort on the functions with such a name, and on what they call
    #[arg(long, value_name = "GLOB", help_heading = SEARCH)]
    focus: Vec<String>,
    /// Focus on the functions whose source differs from this git revision
    #[arg(long, value_name = "REV", help_heading = SEARCH)]
    changed_since: Option<String>,
    /// How a carved call's parameters are found [default: auto]
    #[arg(long, value_name = "TIER", help_heading = SEARCH)]
    mapping: Option<MappingOption>,
    /// A shell command to start for each alarm; it gets the alarm's folder as its last argument, or as $1
    #[arg(long, value_name = "COMMAND", help_heading = SEARCH)]
    on_alarm: Option<OsString>,
    /// A build of the program with ASan or UBSan, on which kept tests are run too
    #[arg(long, value_name = "PROGRAM", help_heading = SEARCH)]
    oracle_build: Option<OsString>,
    /// Alarms to accept, one a line: a kind and function names, such as `signal parse_header main`
    #[arg(long, value_name = "FILE", help_heading = SEARCH)]
    known: Option<PathBuf>,

    #[command(flatten)]
    failures: alarms::options::FailureOptions,

    #[command(flatten)]
    pub differences: DifferenceOptions,

    #[command(flatten)]
    pub parallelism: Parallelism,
}

/// The options of a stretch for which none is given.
pub(crate) fn default_stretch(seed: u64, vary: Vary, shard: Shard, workers: u32) -> Started {
    let policy = Policy { seed, vary, symbolic: true, fuzz: true, shard, ..Policy::default() };
    Started { policy, workers, ..Started::default() }
}

impl CampaignOptions {
    pub(crate) fn says_when_to_stop(&self) -> bool {
        self.time.is_some() || self.runs.is_some() || self.until_alarm
    }

    /// Whether any is given that means nothing to a path search.
    pub(crate) fn needs_campaign(&self) -> bool {
        let confinement = Confinement { unconfined: self.confinement.unconfined, ..Confinement::default() };
        *self != Self { time: self.time, parallelism: self.parallelism.clone(), confinement, ..Self::default() }
    }

    /// Whether these options give a journal's grant again, or put something else in its place.
    pub(crate) fn settle(&self, grant: &Grant) -> bool {
        match grant {
            Grant::OnAlarm(_) => self.on_alarm.is_some(),
            Grant::Generator(_) => self.system.is_some(),
            Grant::Sync(_) => self.sync.is_some(),
            _ => self.confinement.gives(grant),
        }
    }

    /// `base`, with whatever these options say instead.
    pub(crate) fn stretch(&self, base: Started) -> Result<Started> {
        let milliseconds = |duration: Duration| duration.as_millis() as u64;
        let Policy { seed, vary, system, symbolic, fuzz, mapping, shard } = base.policy;
        let is_unit = |one| self.unit.map(|unit| unit == one || unit == UnitGenerator::Both);
        let policy = Policy {
            seed: self.seed.unwrap_or(seed),
            vary: self.vary().unwrap_or(vary),
            system: self.system.as_deref().map_or(Ok(system), generators::system_generator)?,
            symbolic: is_unit(UnitGenerator::Symbolic).unwrap_or(symbolic),
            fuzz: is_unit(UnitGenerator::Fuzz).unwrap_or(fuzz),
            mapping: self.mapping.map_or(mapping, |mapping| match mapping {
                MappingOption::Match => MappingChoice::Match,
                MappingOption::Exact => MappingChoice::Exact,
                MappingOption::Auto => MappingChoice::Auto,
            }),
            shard,
        };
        let sync = self.sync.as_ref().map(std::path::absolute).transpose().context("--sync")?;
        let oracle = self.oracle_build.clone().or(base.oracle.map(|build| path_of(&build.program).into()));
        Ok(Started {
            unix_seconds: crate::clock::unix_time().as_secs(),
            policy,
            workers: self.parallelism.workers_asked().unwrap_or(base.workers),
            timeout_ms: self.timeout.map(milliseconds).or(base.timeout_ms),
            time_limit_ms: self.time.map(milliseconds).or(base.time_limit_ms),
            run_limit: self.runs.or(base.run_limit),
            until_alarm: self.until_alarm || base.until_alarm,
            max_disk: self.max_disk.or(base.max_disk),
            on_alarm: self.on_alarm.clone().map(bytes_of).or(base.on_alarm),
            // It is looked at anew, since it may have been rebuilt.
            oracle: oracle.map(|name| alarms::options::oracle_build(&name)).transpose()?,
            known: self.known.as_deref().map_or(Ok(base.known), alarms::options::known)?,
            sync: sync.map(bytes_of).or(base.sync),
        })
    }

    fn vary(&self) -> Option<Vary> {
        let has = |part| self.vary.contains(&part);
        (!self.vary.is_empty()).then(|| Vary {
            args: has(VaryingPart::Args),
            stdin: has(VaryingPart::Stdin),
            files: has(VaryingPart::Files),
            env: has(VaryingPart::Env),
            request: has(VaryingPart::Request),
        })
    }

    /// `base`, with whatever these options add.
    pub(crate) fn environment(&self, created: &Created, mut base: Environment) -> Result<Environment> {
        self.variables()?.add_to(&mut base);
        base.cover.retain(|library| !self.skip.contains(library) && !self.cover.contains(library));
        base.skip.retain(|library| !self.skip.contains(library) && !self.cover.contains(library));
        base.cover.extend(self.cover.iter().cloned());
        base.skip.extend(self.skip.iter().cloned());
        self.confinement.widen(&mut base)?;
        self.failures.add_to(&mut base);
        base.port = self.connect.clone().or(base.port);
        self.differences.add_to(&created.program, &mut base)?;
        if !self.focus.is_empty() || self.changed_since.is_some() {
            let changed_since = |revision| crate::focus::changed_since(revision, path_of(&created.program));
            base.change = self.changed_since.as_deref().map(changed_since).transpose()?;
            base.focus.clone_from(&self.focus);
        }
        Ok(base)
    }

    pub(crate) fn variables(&self) -> Result<GivenVariables> {
        GivenVariables::parse(&self.env)
    }
}
