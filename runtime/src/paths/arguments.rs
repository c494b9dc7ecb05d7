//! The command line of `spandrel paths`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use spandrel_context::{Criterion, Flaw, PathOptions, PointerOption, Shape, Source, StubOption, ValueRange};
use spandrel_core::paths::Request;

use crate::options::Parallelism;
use crate::options::values::seconds;

pub(crate) const EXAMPLES: &str = "Examples:
  spandrel paths sort.c --function sort3 --array values=3 --oracle is_sorted -o out
  spandrel paths ring.c -o out
  spandrel paths crc.c --function crc16 --array data=2 --goal mcdc --emit unity -o out
  spandrel paths src/*.c -I include --function poll_sensor --stub read_adc:out=value --global limit -o out";

/// For each function, if there is no `--function`.
const SUITE_TIME: Duration = Duration::from_secs(10);

const INPUTS: &str = "Inputs (NAME may be a member, such as buffer.data)";
const SEARCH: &str = "Search";
const COMPILING: &str = "Compiling";

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Goal {
    /// One test for each feasible path
    Paths,
    /// Few tests that take each branch both ways, and reach each fault
    Branches,
    /// The same, and each condition is shown to decide alone
    Mcdc,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Framework {
    /// test_FUNCTION.c, for the Unity framework
    Unity,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Fault {
    /// Signed overflow
    Overflow,
    /// A shift by too much, or of a signed value that does not fit
    Shift,
    /// A division by zero that the compiler folds away
    FoldedDivision,
    /// A read of uninitialised memory
    Uninitialised,
    /// An overrun of a string literal, or of a member by the C library
    Overrun,
    /// A block that nothing leads to after the call
    Leak,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Surroundings {
    /// A volatile changes only when the code writes it
    Volatiles,
    /// No allocation fails
    Allocations,
    /// No --global is guessed
    Statics,
    /// No undefined function, clock, getenv or rand is stubbed by a guess
    Calls,
}

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// C source files, built with `$CC -O0 -g`, or one executable or shared library with debug information
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
    /// The function to test; FILE:NAME chooses among static functions of one name. Without it, each gets a suite in
    /// a folder of its own
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// The function whose turn it is, if each gets a suite
    #[arg(long, hide = true, conflicts_with = "function")]
    suite: Option<String>,
    /// Where tests.jsonl, tests.c and the journal go
    #[arg(short, long, value_name = "DIR")]
    pub(super) output: PathBuf,
    /// What the tests are to cover [default: paths, or branches without --function]
    #[arg(long)]
    goal: Option<Goal>,
    /// Write the tests for this framework too
    #[arg(long, value_name = "FRAMEWORK")]
    emit: Option<Framework>,

    /// NAME points to N elements
    #[arg(long, value_name = "NAME=N", value_parser = sized, requires = "function", help_heading = INPUTS)]
    array: Vec<(String, u32)>,
    /// NAME points to N free characters and then a NUL
    #[arg(long, value_name = "NAME=N", value_parser = sized, requires = "function", help_heading = INPUTS)]
    string: Vec<(String, u32)>,
    /// NAME points to N elements, or one, that are only written
    #[arg(long, value_name = "NAME[=N]", value_parser = sized_or_single, requires = "function", help_heading = INPUTS)]
    out: Vec<(String, u32)>,
    /// NAME has a shape, and may be NULL too
    #[arg(long, value_name = "NAME", requires = "function", help_heading = INPUTS)]
    nullable: Vec<String>,
    /// Nothing is read through NAME, which is NULL or not
    #[arg(long, value_name = "NAME", requires = "function", help_heading = INPUTS)]
    opaque: Vec<String>,
    /// NAME points to the function F or into the array of the pointer P, or is NULL
    #[arg(long, value_name = "NAME=F|P|NULL", value_parser = binding, requires = "function", help_heading = INPUTS)]
    bind: Vec<(String, PointerOption)>,
    /// The values of NAME or of each of its elements, both ends included
    #[arg(long, value_name = "NAME=LOW..HIGH", value_parser = range, help_heading = INPUTS)]
    range: Vec<ValueRange>,
    /// This global is an input too
    #[arg(long, value_name = "NAME", help_heading = INPUTS)]
    global: Vec<String>,
    /// Other pointers are NULL, a fresh object or an alias, to this depth
    #[arg(long, value_name = "D", help_heading = INPUTS)]
    depth: Option<u32>,
    /// Each call of the function or function pointer F returns a fresh input, and fills *P or COUNT elements
    #[arg(long, value_name = "F[:out=P[COUNT]]", value_parser = stub, help_heading = INPUTS)]
    stub: Vec<StubOption>,
    /// This part of the environment is no input
    #[arg(long, value_name = "PART", value_delimiter = ',', help_heading = INPUTS)]
    fixed: Vec<Surroundings>,

    /// A precondition: F takes the same parameters and returns non-zero
    #[arg(long, value_name = "F", help_heading = SEARCH)]
    assume: Option<String>,
    /// F takes the parameters as they were on entry, then the result; zero means failure
    #[arg(long, value_name = "F", help_heading = SEARCH)]
    oracle: Option<String>,
    /// Callees have no goals, unless they take a variable number of arguments
    #[arg(long, requires = "goal", help_heading = SEARCH)]
    no_callees: bool,
    /// Do not look for this kind of fault
    #[arg(long, value_name = "FAULT", value_delimiter = ',', help_heading = SEARCH)]
    ignore: Vec<Fault>,
    /// Only paths with at most K turns of any loop in a row
    #[arg(long, value_name = "K", help_heading = SEARCH)]
    loop_bound: Option<u32>,
    /// Give up a path after this many instructions
    #[arg(long, value_name = "N", default_value_t = 10_000_000, help_heading = SEARCH)]
    max_steps: u64,
    /// Give up a path after this many branches that the inputs can send either way
    #[arg(long, value_name = "N", default_value_t = 1024, help_heading = SEARCH)]
    max_forks: u32,
    /// Stop after this time, in seconds or as 90s, 15m or 2d [default without --function: 10 for each]
    #[arg(short = 'V', long, value_name = "D", value_parser = seconds, help_heading = SEARCH)]
    time: Option<Duration>,
    /// Run the tests without confinement
    #[arg(long, help_heading = SEARCH)]
    unconfined: bool,

    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", help_heading = COMPILING)]
    define: Vec<String>,
    /// Look for headers here
    #[arg(short = 'I', value_name = "DIR", help_heading = COMPILING)]
    include: Vec<String>,
    /// Take each file's macros, include folders and dialect from this compile_commands.json
    #[arg(long, value_name = "FILE", help_heading = COMPILING)]
    compile_commands: Option<String>,
    /// More flags for the compiler and the linker
    #[arg(last = true, value_name = "COMPILER FLAGS", help_heading = COMPILING)]
    flags: Vec<String>,

    #[command(flatten)]
    pub(super) parallelism: Parallelism,
}

impl Arguments {
    pub(super) fn function(&self) -> Option<&String> {
        self.function.as_ref().or(self.suite.as_ref())
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.suite
            .as_ref()
            .map_or_else(|| self.output.clone(), |name| self.output.join(super::suites::folder_name(name)))
    }

    pub(super) fn time(&self) -> Option<Duration> {
        self.time.or(self.suite.as_ref().map(|_| SUITE_TIME))
    }

    pub(super) fn request(&self) -> Result<Request> {
        let directory = std::env::current_dir().context("cannot tell the current directory")?;
        let defines = self.define.iter().map(|definition| format!("-D{definition}"));
        let includes = self.include.iter().map(|folder| format!("-I{folder}"));
        let shaped = |list: &[(String, u32)], shape: fn(u32) -> Shape| {
            list.iter().map(|(name, count)| (name.clone(), shape(*count))).collect::<Vec<_>>()
        };
        let mut stubs: Vec<StubOption> = Vec::new();
        for stub in self.stub.iter().filter(|stub| Some(&stub.name) != self.suite.as_ref()) {
            match stubs.iter_mut().find(|known| known.name == stub.name) {
                Some(known) => known.outs.extend(stub.outs.iter().cloned()),
                None => stubs.push(stub.clone()),
            }
        }
        for stub in &mut stubs {
            stub.outs.sort();
            stub.outs.dedup();
        }
        let marked =
            |names: &[String], option: PointerOption| names.iter().map(|it| (it.clone(), option.clone())).collect();
        let flaw = |fault: &Fault| match fault {
            Fault::Overflow => Flaw::Overflow,
            Fault::Shift => Flaw::Shift,
            Fault::FoldedDivision => Flaw::Division,
            Fault::Uninitialised => Flaw::Uninitialised,
            Fault::Overrun => Flaw::Overrun,
            Fault::Leak => Flaw::Leak,
        };
        let source = |part: &Surroundings| match part {
            Surroundings::Volatiles => Source::Volatiles,
            Surroundings::Allocations => Source::Allocations,
            Surroundings::Statics => Source::Statics,
            Surroundings::Calls => Source::Calls,
        };
        Ok(Request {
            directory: directory.to_str().context("the current directory's name is not UTF-8; start elsewhere")?.into(),
            files: self.files.clone(),
            compiler: crate::options::compiler()?,
            flags: defines.chain(includes).chain(self.flags.iter().cloned()).collect(),
            compile_commands: self.compile_commands.clone(),
            unconfined: self.unconfined,
            emits_unity: matches!(self.emit, Some(Framework::Unity)),
            options: PathOptions {
                function: self.function().cloned().unwrap_or_default(),
                shapes: [
                    shaped(&self.array, Shape::Array),
                    shaped(&self.string, Shape::String),
                    shaped(&self.out, Shape::Out),
                ]
                .concat(),
                ranges: self.range.clone(),
                globals: self.global.clone(),
                depth: self.depth,
                assume: self.assume.clone(),
                oracle: self.oracle.clone(),
                stubs,
                loop_bound: self.loop_bound,
                max_steps: self.max_steps,
                max_forks: self.max_forks,
                criterion: match self.goal {
                    Some(Goal::Paths) => Criterion::Paths,
                    None if self.function.is_some() => Criterion::Paths,
                    Some(Goal::Branches) | None => Criterion::Branches,
                    Some(Goal::Mcdc) => Criterion::Mcdc,
                },
                skips_callees: self.no_callees || self.function.is_none(),
                pointers: [
                    marked(&self.nullable, PointerOption::Nullable),
                    marked(&self.opaque, PointerOption::Opaque),
                    self.bind.clone(),
                ]
                .concat(),
                ignored: self.ignore.iter().map(flaw).collect(),
                fixed: self.fixed.iter().map(source).collect(),
                ..PathOptions::default()
            },
        })
    }
}

fn sized(text: &str) -> Result<(String, u32), String> {
    let parsed = text.split_once('=').and_then(|(name, count)| Some((name.to_owned(), count.parse().ok()?)));
    parsed.ok_or_else(|| "expected a name and a number of elements, such as p=5".into())
}

fn sized_or_single(text: &str) -> Result<(String, u32), String> {
    if text.contains('=') { sized(text) } else { Ok((text.into(), 1)) }
}

fn binding(text: &str) -> Result<(String, PointerOption), String> {
    let (name, target) = text
        .split_once('=')
        .ok_or("expected a pointer and a function, another pointer or NULL, such as bus.read=i2c_read")?;
    Ok((name.into(), if target == "NULL" { PointerOption::Null } else { PointerOption::Bound(target.into()) }))
}

fn range(text: &str) -> Result<ValueRange, String> {
    let parts = text.split_once('=').and_then(|(name, ends)| Some((name, ends.split_once("..")?)));
    let (name, (low, high)) = parts.ok_or("expected a name and both ends, such as i=0..4")?;
    Ok(ValueRange { name: name.into(), low: low.into(), high: high.into() })
}

fn stub(text: &str) -> Result<StubOption, String> {
    // The name may be that of a static variable, as in `poll::handler`.
    let end = text.rfind("::").map_or(0, |at| at + 2);
    let mut parts = text[end..].split(':');
    let name = format!("{}{}", &text[..end], parts.next().unwrap_or_default()).replace("->", ".");
    let lists: Option<Vec<&str>> = parts.map(|part| part.strip_prefix("out=")).collect();
    let lists = lists.ok_or("expected F or F:out=P, such as read_adc:out=value")?;
    let outs = lists.iter().flat_map(|list| list.split(',')).map(|out| out.trim_start_matches("out=").into()).collect();
    Ok(StubOption { name, outs })
}
