//! The command line of `spandrel paths`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use spandrel_context::{Criterion, PathOptions, Shape, StubOption, ValueRange};
use spandrel_core::paths::Request;

use crate::options::Parallelism;
use crate::options::values::seconds;

pub(crate) const EXAMPLES: &str = "Examples:
  spandrel paths sort.c --function sort3 --array values=3 --oracle is_sorted -o out
  spandrel paths crc.c --function crc16 --array data=2 --goal mcdc --emit unity -o out
  spandrel paths src/*.c -I include --function poll_sensor --stub read_adc:out=value --global limit -o out";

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

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// C source files, built with `$CC -O0 -g`, or one executable or shared library with debug information
    #[arg(value_name = "FILE", required = true)]
    files: Vec<String>,
    /// The function to test; FILE:NAME chooses among static functions of one name
    #[arg(long, value_name = "NAME")]
    function: String,
    /// Where tests.jsonl, tests.c and the journal go
    #[arg(short, long, value_name = "DIR")]
    pub(super) output: PathBuf,
    /// What the tests are to cover [default: paths]
    #[arg(long)]
    goal: Option<Goal>,
    /// Write the tests for this framework too
    #[arg(long, value_name = "FRAMEWORK")]
    emit: Option<Framework>,

    /// NAME points to N elements
    #[arg(long, value_name = "NAME=N", value_parser = sized, help_heading = INPUTS)]
    array: Vec<(String, u32)>,
    /// NAME points to N free characters and then a NUL
    #[arg(long, value_name = "NAME=N", value_parser = sized, help_heading = INPUTS)]
    string: Vec<(String, u32)>,
    /// NAME points to N elements, or one, that are only written
    #[arg(long, value_name = "NAME[=N]", value_parser = sized_or_single, help_heading = INPUTS)]
    out: Vec<(String, u32)>,
    /// The values of NAME or of each of its elements, both ends included
    #[arg(long, value_name = "NAME=LOW..HIGH", value_parser = range, help_heading = INPUTS)]
    range: Vec<ValueRange>,
    /// This global is an input too
    #[arg(long, value_name = "NAME", help_heading = INPUTS)]
    global: Vec<String>,
    /// Other pointers are NULL, a fresh object or an alias, to this depth
    #[arg(long, value_name = "D", help_heading = INPUTS)]
    depth: Option<u32>,
    /// Each call of F returns a fresh input, and fills *P with one
    #[arg(long, value_name = "F[:out=P]", value_parser = stub, help_heading = INPUTS)]
    stub: Vec<StubOption>,

    /// A precondition: F takes the same parameters and returns non-zero
    #[arg(long, value_name = "F", help_heading = SEARCH)]
    assume: Option<String>,
    /// F takes the parameters as they were on entry, then the result; zero means failure
    #[arg(long, value_name = "F", help_heading = SEARCH)]
    oracle: Option<String>,
    /// Callees have no goals, unless they take a variable number of arguments
    #[arg(long, requires = "goal", help_heading = SEARCH)]
    no_callees: bool,
    /// Only paths with at most K turns of any loop in a row
    #[arg(long, value_name = "K", help_heading = SEARCH)]
    loop_bound: Option<u32>,
    /// Give up a path after this many instructions
    #[arg(long, value_name = "N", default_value_t = 10_000_000, help_heading = SEARCH)]
    max_steps: u64,
    /// Give up a path after this many branches that the inputs can send either way
    #[arg(long, value_name = "N", default_value_t = 1024, help_heading = SEARCH)]
    max_forks: u32,
    /// Stop after this time, in seconds or as 90s, 15m or 2d
    #[arg(short = 'V', long, value_name = "D", value_parser = seconds, help_heading = SEARCH)]
    pub(super) time: Option<Duration>,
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
    pub(super) fn request(&self) -> Result<Request> {
        let directory = std::env::current_dir().context("cannot tell the current directory")?;
        let defines = self.define.iter().map(|definition| format!("-D{definition}"));
        let includes = self.include.iter().map(|folder| format!("-I{folder}"));
        let shaped = |list: &[(String, u32)], shape: fn(u32) -> Shape| {
            list.iter().map(|(name, count)| (name.clone(), shape(*count))).collect::<Vec<_>>()
        };
        let mut stubs: Vec<StubOption> = Vec::new();
        for stub in &self.stub {
            match stubs.iter_mut().find(|known| known.name == stub.name) {
                Some(known) => known.outs.extend(stub.outs.iter().cloned()),
                None => stubs.push(stub.clone()),
            }
        }
        for stub in &mut stubs {
            stub.outs.sort();
            stub.outs.dedup();
        }
        Ok(Request {
            directory: directory.to_str().context("the current directory's name is not UTF-8; start elsewhere")?.into(),
            files: self.files.clone(),
            compiler: crate::options::compiler()?,
            flags: defines.chain(includes).chain(self.flags.iter().cloned()).collect(),
            compile_commands: self.compile_commands.clone(),
            unconfined: self.unconfined,
            emits_unity: matches!(self.emit, Some(Framework::Unity)),
            options: PathOptions {
                function: self.function.clone(),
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
                    Some(Goal::Paths) | None => Criterion::Paths,
                    Some(Goal::Branches) => Criterion::Branches,
                    Some(Goal::Mcdc) => Criterion::Mcdc,
                },
                skips_callees: self.no_callees,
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

fn range(text: &str) -> Result<ValueRange, String> {
    let parts = text.split_once('=').and_then(|(name, ends)| Some((name, ends.split_once("..")?)));
    let (name, (low, high)) = parts.ok_or("expected a name and both ends, such as i=0..4")?;
    Ok(ValueRange { name: name.into(), low: low.into(), high: high.into() })
}

fn stub(text: &str) -> Result<StubOption, String> {
    let mut parts = text.split(':');
    let name = parts.next().unwrap_or_default().to_owned();
    let lists: Option<Vec<&str>> = parts.map(|part| part.strip_prefix("out=")).collect();
    let lists = lists.ok_or("expected F or F:out=P, such as read_adc:out=value")?;
    let outs = lists.iter().flat_map(|list| list.split(',')).map(|out| out.trim_start_matches("out=").into()).collect();
    Ok(StubOption { name, outs })
}
