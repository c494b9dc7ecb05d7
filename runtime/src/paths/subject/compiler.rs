//! Running the user's C compiler.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;
use spandrel_core::paths::Request;

use crate::terminal::{note, printable_path};

/// Of a compiler's complaint.
const MAX_LINES: usize = 40;

/// Without the first, a `static inline` function that nothing calls has no code.
const C_FLAGS: [&str; 4] = ["-fkeep-inline-functions", "-Wno-error", "-x", "c"];
/// Machine code does not say which member or row an index is meant for, so the compiler checks those. The canary puts
/// unused bytes behind a frame's last array, and a section of its own lets a global be padded. None of this adds
/// a branch that can go two ways without a crash.
const BOUNDS_CHECKS: [&str; 4] =
    ["-fsanitize=bounds", "-fno-sanitize-recover=bounds", "-fstack-protector-strong", "-fdata-sections"];

/// How one source file is compiled.
#[derive(Clone, Debug)]
pub(in crate::paths) struct Unit {
    pub(in crate::paths) source: PathBuf,
    pub(in crate::paths) directory: PathBuf,
    pub(in crate::paths) flags: Vec<String>,
}

pub(super) struct Compiler<'a> {
    request: &'a Request,
    database: Vec<Unit>,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(request: &'a Request) -> Result<Self> {
        let read = |name: &String| {
            read_database(&Path::new(&request.directory).join(name))
                .with_context(|| format!("cannot use {name} for --compile-commands"))
        };
        Ok(Self { request, database: request.compile_commands.as_ref().map(read).transpose()?.unwrap_or_default() })
    }

    pub(super) fn unit(&self, source: &Path) -> Result<Unit> {
        let directory = Path::new(&self.request.directory);
        let source = directory.join(source).components().collect::<PathBuf>();
        let Some(database) = &self.request.compile_commands else {
            return Ok(Unit { source, directory: directory.into(), flags: self.request.flags.clone() });
        };
        let real = source.canonicalize().ok();
        let listed = self.database.iter().find(|unit| unit.source.canonicalize().ok() == real);
        let listed = listed
            .with_context(|| format!("{database} has no entry for {}; add one, or use -D and -I", source.display()))?;
        let flags = listed.flags.iter().cloned().chain(absolute_includes(&self.request.flags, directory)).collect();
        Ok(Unit { source, directory: listed.directory.clone(), flags })
    }

    /// Compiles `input` with the flags of `unit`, and gives what the compiler printed as its result.
    pub(super) fn compile(&self, unit: &Unit, input: &Path, arguments: &[&OsStr]) -> Result<Vec<u8>> {
        let mut command = self.command(&unit.directory)?;
        command.args(["-O0", "-g"]).args(&unit.flags).args(arguments).arg(input);
        self.run(&mut command)?
            .map_err(|words| anyhow!("{} does not compile:\n{}", unit.source.display(), shorten(&words)))
    }

    pub(super) fn compile_object(&self, unit: &Unit, output: &Path) -> Result<()> {
        let attempt = |flags: &[&str]| {
            let arguments: Vec<&OsStr> =
                flags.iter().chain(&["-c", "-o"]).map(OsStr::new).chain([output.as_os_str()]).collect();
            self.compile(unit, &unit.source, &arguments).map(drop)
        };
        if unit.source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s")) {
            return attempt(&[]);
        }
        // The checks would change what an optimiser makes of the code.
        let is_optimised = unit.flags.iter().rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0");
        let checks = if is_optimised { &[][..] } else { &BOUNDS_CHECKS };
        if attempt(&[&C_FLAGS[..], checks].concat()).is_ok() {
            return Ok(());
        }
        // Not every compiler knows those flags, and an unused inline function may not compile.
        attempt(&["-x", "c"])?;
        if !is_optimised {
            let source = printable_path(&unit.source);
            note(format!("note: {source} compiles only without bounds checks, so some bad indices may go unseen"));
        }
        Ok(())
    }

    /// The inner error is the linker's words.
    pub(super) fn link(&self, inputs: &[&OsStr], output: &Path) -> Result<Result<(), String>> {
        let mut command = self.command(Path::new(&self.request.directory))?;
        command.env("LC_ALL", "C").args(inputs).args(&self.request.flags).args(["-w", "-lm", "-o"]).arg(output);
        Ok(self.run(&mut command)?.map(drop))
    }

    fn command(&self, directory: &Path) -> Result<Command> {
        let (program, words) = self.request.compiler.split_first().context("no compiler is named; set CC")?;
        let mut command = Command::new(program);
        command.args(words).current_dir(directory).stdin(Stdio::null());
        Ok(command)
    }

    fn run(&self, command: &mut Command) -> Result<Result<Vec<u8>, String>> {
        let output = command.output().with_context(|| {
            format!("cannot run the C compiler `{}`; install one, or name it in CC", self.request.compiler.join(" "))
        })?;
        Ok(if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into())
        })
    }
}

pub(super) fn shorten(words: &str) -> String {
    words.lines().take(MAX_LINES).collect::<Vec<_>>().join("\n")
}

/// For flags that are used in another directory than the one they were typed in.
fn absolute_includes(flags: &[String], directory: &Path) -> Vec<String> {
    let absolute = |(index, flag): (usize, &String)| match flag.strip_prefix("-I") {
        Some(path) if !path.is_empty() => format!("-I{}", directory.join(path).display()),
        None if index > 0 && flags[index - 1] == "-I" => directory.join(flag).display().to_string(),
        _ => flag.clone(),
    };
    flags.iter().enumerate().map(absolute).collect()
}

fn read_database(path: &Path) -> Result<Vec<Unit>> {
    let path = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
    let Value::Array(entries) = serde_json::from_slice(&std::fs::read(&path)?)? else { bail!("it is not a list") };
    let unit = |entry: &Value| {
        let directory = path.parent()?.join(entry["directory"].as_str()?);
        let source = directory.join(entry["file"].as_str()?);
        let words = match entry["arguments"].as_array() {
            Some(words) => words.iter().map(|word| word.as_str().map(String::from)).collect::<Option<_>>()?,
            None => shlex::split(entry["command"].as_str()?)?,
        };
        Some(Unit { source, directory, flags: language_flags(words) })
    };
    let units: Option<_> = entries.iter().map(unit).collect();
    units.context("each entry needs \"directory\", \"file\", and \"arguments\" or \"command\"")
}

/// The flags that say what the source means. The rest may be for another compiler or processor, or write files.
fn language_flags(words: Vec<String>) -> Vec<String> {
    const WITH_VALUE: [&str; 8] = ["-D", "-U", "-I", "-include", "-imacros", "-isystem", "-iquote", "-idirafter"];
    const ALONE: [&str; 14] = [
        "-ansi",
        "-pthread",
        "-fsigned-char",
        "-funsigned-char",
        "-fshort-enums",
        "-fshort-wchar",
        "-fwrapv",
        "-fcommon",
        "-ffreestanding",
        "-fno-builtin",
        "-fpack-struct",
        "-fms-extensions",
        "-fgnu89-inline",
        "-fno-strict-aliasing",
    ];
    let (mut flags, mut words) = (Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        if WITH_VALUE.contains(&word.as_str()) {
            flags.extend([word].into_iter().chain(words.next()));
        } else if ALONE.contains(&word.as_str())
            || WITH_VALUE.iter().chain(&["-std="]).any(|start| word.starts_with(start))
        {
            flags.push(word);
        }
    }
    flags
}
