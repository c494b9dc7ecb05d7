//! `spandrel record`: seeds from a project's own tests.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value, json};
use spandrel_core::outcome::Ending;
use spandrel_core::port::Port;
use spandrel_core::system_test::Variable;
use spandrel_ptrace_tracer::{Followed, Wanted, follow};

use crate::exit::Exit;
use crate::folder::Folder;
use crate::names::ending_name;
use crate::program::{self, LIBRARY_PATH, bytes_of};
use crate::seeds::{Recording, Tested, buffer_calls};
use crate::terminal::{self, grouped, note, printable, printable_path};
use crate::test_folder::{printable_word, shell_command};

pub(crate) const EXAMPLES: &str = "\
The command is your own, so it is not confined: it can do all that it does without Spandrel.

Examples:
  spandrel record -o seeds --program src/parser -- make check          each start of that program
  spandrel record -o seeds --call 'parse(data, size)' -- make check    each input of that function
  spandrel record -o seeds --connect 6379 -- redis-cli ping            each dialogue with that server
  spandrel run -o out -i seeds -- src/parser                           a campaign from them";

/// LeakSanitizer traces its own process at exit, and fails every test if another tracer is there.
const LEAK_OPTIONS: (&str, &str) = ("LSAN_OPTIONS", ":detect_leaks=0");
const NAMES_SHOWN: usize = 8;

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// Where the seeds go. Those that it holds already stay
    #[arg(short, long, value_name = "SEEDS")]
    output: PathBuf,
    #[command(flatten)]
    source: Source,
    /// What runs the tests, and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What a seed is made of.
#[derive(Args, Debug)]
#[group(required = true, multiple = false)]
struct Source {
    /// Save each start of the programs with this name, or of the one at this path, as a test folder
    #[arg(long, value_name = "NAME")]
    program: Option<PathBuf>,
    /// Save each input of a function as a plain file. CALLS is as for `run`, and tells which arguments hold the input:
    /// 'parse(data, size)', 'parse(string)' or 'load(file)'. Write 0 for any other
    #[arg(long, value_name = "CALLS")]
    call: Option<String>,
    /// Save what each client sends to the server on this TCP port, udp:PORT or unix:PATH, as a test folder
    #[arg(long, value_name = "PORT")]
    connect: Option<Port>,
}

pub(crate) fn run(Arguments { output, source, command: words }: Arguments, json: bool) -> Result<Exit> {
    if Folder::is_output(&output) {
        bail!("{} holds a campaign; record into another folder, and `spandrel add` that", output.display());
    }
    let wanted = source.wanted()?;
    program::locate(&words[0])?;
    let mut command = Command::new(&words[0]);
    let leak_options =
        OsString::from_iter([std::env::var_os(LEAK_OPTIONS.0).unwrap_or_default(), LEAK_OPTIONS.1.into()]);
    command.args(&words[1..]).env(LEAK_OPTIONS.0, &leak_options);
    if json {
        command.stdout(std::io::stderr());
    }
    let own = std::env::vars_os().chain([(LEAK_OPTIONS.0.into(), leak_options)]);
    let own = own.map(|(name, value)| Variable { name: bytes_of(name), value: bytes_of(value) });
    let mut recording = Recording::new(&output, own.collect())?;
    let followed = follow(command, wanted, |seen| recording.take(seen))?;

    show_notes(&recording, &followed);
    let has_seeds = recording.saved + recording.duplicates > 0;
    if recording.seen == 0 {
        note(source.why_nothing(&followed));
    }
    terminal::result(match json {
        true => as_json(&recording, &followed).to_string(),
        false => as_text(&recording, &followed, &source, &output),
    });
    Ok(if has_seeds { Exit::NothingFound } else { Exit::Inconclusive })
}

impl Source {
    fn wanted(&self) -> Result<Wanted> {
        Ok(match (&self.call, &self.connect) {
            (Some(calls), _) => Wanted::Buffers(buffer_calls(calls).context("--call")?),
            (_, Some(port)) => Wanted::Dialogues(port.clone()),
            _ => Wanted::Starts(self.program.clone().unwrap_or_default()),
        })
    }

    fn why_nothing(&self, followed: &Followed) -> String {
        if let Some(port) = &self.connect {
            return format!("the command sent nothing to {port}; a server must be listening there");
        }
        match &self.program {
            Some(name) => format!("the command never started {}", printable_path(name)),
            None if followed.defined.is_empty() => {
                "no program or library that the command loaded has a symbol for such a function".into()
            }
            None => format!("the command never called {}, unless inlined", printable(followed.defined.join(" or "))),
        }
    }

    fn next_command(&self, seeds: &Path, (file, library_path): &Tested) -> String {
        let here = std::env::current_dir().unwrap_or_default();
        let mut file = file.strip_prefix(here).map_or(file.clone(), |below| Path::new(".").join(below));
        let mut words = Vec::from(["run", "-o", "out", "-i"].map(bytes_of));
        words.push(bytes_of(seeds));
        words.extend(self.connect.iter().flat_map(|port| ["--connect".into(), port.to_string().into()]));
        if let Some(calls) = &self.call {
            words.extend(["--call", calls].map(bytes_of));
            // The tests were linked with the library's objects.
            if !file.file_name().is_some_and(|name| name.to_string_lossy().contains(".so")) {
                file = "LIBRARY.so".into();
            }
        }
        words.extend([b"--".into(), bytes_of(file)]);
        let variable = library_path.as_ref().map(|path| format!("{LIBRARY_PATH}={} ", printable_word(path)));
        variable.unwrap_or_default() + &shell_command(Path::new("spandrel"), &words)
    }
}

fn show_notes(recording: &Recording, followed: &Followed) {
    let list = |names: Vec<String>| {
        let more =
            if names.len() > NAMES_SHOWN { format!(" and {} more", names.len() - NAMES_SHOWN) } else { String::new() };
        names[..names.len().min(NAMES_SHOWN)].join(", ") + &more
    };
    if !recording.withheld_variables().is_empty() {
        let names = list(recording.withheld_variables().iter().map(printable).collect());
        note(format!(
            "note: the program asks for variables of yours, which are not saved; `run --env NAME` passes one on: {names}"
        ));
    }
    if !recording.not_copied.is_empty() {
        let paths = list(recording.not_copied.iter().map(|path| printable_path(path)).collect());
        note(format!(
            "note: a seed lacks each of these files, which none of its arguments or variables names: {paths}"
        ));
    }
    if followed.left_running > 0 {
        note(format!("note: processes that the command has left running are ended: {}", followed.left_running));
    }
}

fn as_text(recording: &Recording, followed: &Followed, source: &Source, output: &Path) -> String {
    let Recording { seen, saved, duplicates, .. } = *recording;
    let mut text = format!(
        "command   {}\nseeds     {} new in {}, from {} seen; {} duplicates",
        ending_name(followed.ending),
        grouped(saved),
        printable_path(output),
        grouped(seen),
        grouped(duplicates),
    );
    for (reason, count) in &recording.dropped {
        text += &format!("\ndropped   {}: {reason}", grouped(*count));
    }
    if let Some((subject, _)) = recording.subjects.iter().max_by_key(|(_, count)| **count) {
        text += &format!("\nnext      {}", source.next_command(output, subject));
    }
    text
}

fn as_json(recording: &Recording, followed: &Followed) -> Value {
    json!({
        "seeds": recording.saved,
        "seen": recording.seen,
        "duplicates": recording.duplicates,
        "dropped": recording.dropped,
        "status": if let Ending::Exited { code } = followed.ending { Some(code) } else { None },
    })
}
