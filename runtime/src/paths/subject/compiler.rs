//! Running the user's C compiler.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use spandrel_context::Flaw;
use spandrel_core::paths::Request;

use super::caveats::Caveats;
use super::database::{self, Entry};
use super::flags::{self, LeftOut};
use crate::terminal::{note, printable_path};

/// Of a compiler's complaint.
const MAX_LINES: usize = 40;

const CPP_EXTENSIONS: [&str; 9] = ["cc", "cpp", "cxx", "c++", "C", "hpp", "hh", "hxx", "ino"];
/// Without the first, a `static inline` function that nothing calls has no code.
const C_FLAGS: [&str; 4] = ["-fkeep-inline-functions", "-Wno-error", "-x", "c"];
/// Errors since clang 16 and gcc 14, which the project's own compiler may let pass.
const OLD_C: [&str; 3] =
    ["-Wno-error=implicit-function-declaration", "-Wno-error=implicit-int", "-Wno-error=int-conversion"];
/// Machine code does not say which member or row an index is meant for, so the compiler checks those. The canary puts
/// unused bytes behind a frame's last array, and a section of its own lets a global be padded. None of this adds
/// a branch that can go two ways without a crash.
const BOUNDS_CHECKS: [&str; 4] =
    ["-fsanitize=bounds", "-fno-sanitize-recover=bounds", "-fstack-protector-strong", "-fdata-sections"];
const CHECKS: [(Flaw, &str); 3] =
    [(Flaw::Overflow, "signed-integer-overflow"), (Flaw::Shift, "shift"), (Flaw::Division, "integer-divide-by-zero")];
/// For gcc and for clang. Only the calls that the thread sanitizer adds are wanted, and not its library.
const ANNOUNCING: [&str; 2] = [
    "-fsanitize=thread --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0",
    "-fsanitize=thread -mllvm -tsan-distinguish-volatile -mllvm -tsan-instrument-func-entry-exit=0 \
     -mllvm -tsan-instrument-atomics=0 -mllvm -tsan-instrument-memintrinsics=0",
];
/// Their run-time libraries take over the allocator and much of the address space.
const UNUSABLE_SANITIZERS: [&str; 6] = ["address", "hwaddress", "memory", "thread", "dataflow", "fuzzer"];

/// How one source file is compiled.
#[derive(Clone, Debug)]
pub(in crate::paths) struct Unit {
    pub(in crate::paths) source: PathBuf,
    pub(in crate::paths) directory: PathBuf,
    pub(in crate::paths) flags: Vec<String>,
    pub(super) keeps_unused: bool,
    /// The flags with which each access to something volatile is announced, if it is.
    pub(super) announcing: &'static str,
    /// Preprocessed, if it was compiled here.
    pub(super) text: Arc<str>,
}

impl Unit {
    pub(super) fn new(source: PathBuf, directory: PathBuf, flags: Vec<String>) -> Self {
        Self { source, directory, flags, keeps_unused: false, announcing: "", text: "".into() }
    }

    pub(super) fn is_optimised(&self) -> bool {
        self.flags.iter().rfind(|flag| flag.starts_with("-O")).is_some_and(|level| level != "-O0")
    }

    pub(super) fn is_assembly(&self) -> bool {
        self.source.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("s"))
    }
}

pub(super) struct Compiler<'a> {
    request: &'a Request,
    /// The request's, with what makes them fit for a search.
    flags: Vec<String>,
    database: Vec<Entry>,
    /// The folder with our `string.h`.
    headers: String,
}

impl<'a> Compiler<'a> {
    pub(super) fn new(request: &'a Request, folder: &Path) -> Result<Self> {
        let directory = Path::new(&request.directory);
        let read = |name: &String| {
            database::read(&directory.join(name)).with_context(|| format!("cannot use {name} for --compile-commands"))
        };
        let database = request.compile_commands.as_ref().map(read).transpose()?.unwrap_or_default();
        let mut flags = database::expand_response_files(&request.flags, directory)?;
        let words = || request.compiler.iter().chain(&flags);
        let sanitizers =
            || words().filter_map(|word| word.strip_prefix("-fsanitize=")).flat_map(|list| list.split(','));
        if let Some(name) = sanitizers().find(|name| UNUSABLE_SANITIZERS.contains(name)) {
            bail!("a search cannot run under -fsanitize={name}; leave it out here, and compile tests.c with it");
        }
        // A check that only prints would make no crash, and its printing would be searched.
        if sanitizers().any(|name| !matches!(name, "bounds" | "leak"))
            && !words().any(|word| word.starts_with("-fsanitize") && word.contains("-trap"))
        {
            flags.push("-fsanitize-undefined-trap-on-error".into());
        }
        let headers = folder.join("include");
        std::fs::create_dir(&headers)?;
        std::fs::write(headers.join("string.h"), include_str!("string.h"))?;
        Ok(Self { request, flags, database, headers: headers.display().to_string() })
    }

    pub(super) fn unit(&self, source: &Path, caveats: &mut Caveats) -> Result<Unit> {
        let directory = Path::new(&self.request.directory);
        let source = directory.join(source).components().collect::<PathBuf>();
        let is_cpp = source.extension().is_some_and(|it| CPP_EXTENSIONS.iter().any(|cpp| it == *cpp));
        // Version 0.1.0 took such a file if it was C all the same.
        if is_cpp && !self.request.options.is_of_first_release {
            bail!("{} is C++, and a search takes only C source", source.display());
        }
        let Some(database) = &self.request.compile_commands else {
            return Ok(Unit::new(source, directory.into(), self.flags.clone()));
        };
        let (real, name) = (source.canonicalize().ok(), source.display());
        let listed = self.database.iter().find(|entry| entry.source.canonicalize().ok() == real);
        let listed =
            listed.with_context(|| format!("{database} has no entry for {name}; add one, or use -D and -I"))?;
        let words = database::expand_response_files(&listed.words, &listed.directory).unwrap_or_else(|error| {
            caveats.errors.push(format!("{database} cannot be used for {name}: {error:#}"));
            listed.words.clone()
        });
        let (mut flags, LeftOut { target, unknown, needed }) = flags::sort(&words);
        caveats.errors.extend(needed.iter().map(|flag| {
            format!("{database} compiles {name} with `{flag}`, which a search cannot do; give its flags by -D and -I")
        }));
        caveats.assumed.extend(target.map(|target| {
            format!("this machine's types hold in place of those of `{target}`: 64-bit long and pointers, signed char")
        }));
        caveats.assumed.extend(
            unknown
                .iter()
                .filter(|flag| !self.flags.contains(flag))
                .map(|flag| format!("`{flag}` in {database} changes nothing; to compile with it, give it after --")),
        );
        flags.extend(absolute_includes(&self.flags, directory));
        Ok(Unit::new(source, listed.directory.clone(), flags))
    }

    /// Compiles `input` with the flags of `unit`, and gives what the compiler printed as its result.
    pub(super) fn compile(&self, unit: &Unit, input: &Path, arguments: &[&OsStr]) -> Result<Vec<u8>> {
        let outcome = self.try_compile(unit, input, arguments)?;
        outcome.map_err(|words| anyhow!("{} does not compile:\n{}", unit.source.display(), shorten(&words)))
    }

    /// Empty for assembly.
    pub(super) fn preprocess(&self, unit: &Unit) -> Result<String> {
        let arguments = ["-E", "-w", "-x", "c"].map(OsStr::new);
        let text = (!unit.is_assembly()).then(|| self.compile(unit, &unit.source, &arguments)).transpose()?;
        Ok(String::from_utf8_lossy(&text.unwrap_or_default()).into())
    }

    /// The inner error is the compiler's words.
    pub(super) fn try_compile(
        &self,
        unit: &Unit,
        input: &Path,
        arguments: &[&OsStr],
    ) -> Result<Result<Vec<u8>, String>> {
        let mut command = self.command(&unit.directory)?;
        command.args(["-O0", "-g"]).args(&unit.flags).args(OLD_C).args(unit.keeps_unused.then_some("-femit-all-decls"));
        // At link time the optimiser would drop a function that nothing calls.
        command.args(unit.flags.iter().any(|flag| flag.starts_with("-flto")).then_some("-fno-lto"));
        self.run(command.args(arguments).arg(input))
    }

    /// Gives the kinds of fault that were to be checked, and that it could not be built for.
    pub(super) fn compile_object(&self, unit: &Unit, output: &Path) -> Result<Vec<Flaw>> {
        let attempt = |flags: &[&str]| {
            let words = flags.iter().copied().chain(unit.announcing.split_whitespace()).chain(["-c", "-o"]);
            let arguments: Vec<&OsStr> = words.map(OsStr::new).chain([output.as_os_str()]).collect();
            self.compile(unit, &unit.source, &arguments).map(drop)
        };
        if unit.is_assembly() {
            return attempt(&[]).map(|()| Vec::new());
        }
        let options = &self.request.options;
        let (wanted, names): (Vec<Flaw>, Vec<&str>) = CHECKS.into_iter().filter(|it| options.checks(it.0)).unzip();
        let lists = ["-fsanitize=", "-fno-sanitize-recover="].map(|flag| format!("{flag}{}", names.join(",")));
        let lists = lists.iter().map(String::as_str).filter(|_| !names.is_empty());
        let checks: Vec<&str> = C_FLAGS.into_iter().chain(BOUNDS_CHECKS).chain(lists).collect();
        let overruns = Vec::from_iter(options.checks(Flaw::Overrun).then_some(Flaw::Overrun));
        // The checks would change what an optimiser makes of the code.
        if unit.is_optimised() {
            attempt(&C_FLAGS).or_else(|_| attempt(&["-x", "c"]))?;
            return Ok([wanted, overruns].concat());
        }
        if !overruns.is_empty() && attempt(&[&checks[..], &["-isystem", &self.headers]].concat()).is_ok() {
            return Ok(Vec::new());
        }
        if attempt(&checks).is_ok() {
            return Ok(overruns);
        }
        // Not every compiler knows those flags, and an unused inline function may not compile.
        attempt(&["-x", "c"])?;
        let source = printable_path(&unit.source);
        note(format!("note: {source} compiles only without bounds checks, so some bad indices may go unseen"));
        Ok([wanted, overruns].concat())
    }

    /// Compiles `unit` again so that it announces its volatile accesses, if it makes any and the compiler can.
    pub(super) fn announce_volatiles(&self, unit: &mut Unit, object: &Path) -> Result<()> {
        let other = object.with_extension("announcing.o");
        for announcing in ANNOUNCING.map(|announcing| Unit { announcing, ..unit.clone() }) {
            if self.compile_object(&announcing, &other).is_err() {
                continue;
            }
            let (_, called) = super::link::symbols(&other)?;
            let calls = |word: &str| called.iter().any(|name| name.starts_with("__tsan_") && name.contains(word));
            // Atomics become calls of the sanitizer's library.
            if calls("volatile") && !calls("atomic") {
                *unit = announcing;
                return Ok(std::fs::rename(other, object)?);
            }
        }
        Ok(())
    }

    /// Compiles `unit` again, with the static functions that nothing calls. Only clang needs that, and only clang knows
    /// the flag.
    pub(super) fn keep_unused_functions(&self, unit: &mut Unit, object: &Path) -> Result<()> {
        let (whole, other) = (Unit { keeps_unused: true, ..unit.clone() }, object.with_extension("whole.o"));
        if !unit.is_assembly() && self.compile_object(&whole, &other).is_ok() {
            std::fs::rename(other, object)?;
            *unit = whole;
        }
        Ok(())
    }

    /// The inner error is the linker's words.
    pub(super) fn link(&self, inputs: &[&OsStr], output: &Path) -> Result<Result<(), String>> {
        let mut command = self.command(Path::new(&self.request.directory))?;
        command.env("LC_ALL", "C").args(inputs).args(&self.flags).args(["-w", "-lm", "-o"]).arg(output);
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
