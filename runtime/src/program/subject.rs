//! Whether PROGRAM is a command, a harness or a library, and what is wrong with the calls that `--call` asks for.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use spandrel_core::subject::{Calls, HARNESS, Step, Subject};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function, Type, Types};
use spandrel_ptrace_tracer::Harness;

use super::{LIBRARY_PATH, path_of};
use crate::terminal::{note, printable, printable_path};

const LIBRARY_FOLDERS: [&str; 5] =
    ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
/// The flags of libFuzzer that have a counterpart.
const COUNTERPARTS: [(&str, &str); 8] = [
    ("-dict=", "-x"),
    ("-max_total_time=", "-V"),
    ("-runs=", "-E"),
    ("-seed=", "-s"),
    ("-timeout=", "-t"),
    ("-jobs=", "-j"),
    ("-fork=", "-j"),
    ("-detect_leaks=1", "--leaks"),
];

pub(crate) fn is_library(path: &Path) -> bool {
    Image::open(path).is_ok_and(|image| image.is_library())
}

/// For a name such as `libz.so.1`: in this folder, and then where the loader looks.
pub(super) fn find_library(name: &OsStr) -> Option<PathBuf> {
    let chosen = std::env::var_os(LIBRARY_PATH).unwrap_or_default();
    let folders = [".".into()].into_iter().chain(std::env::split_paths(&chosen)).chain(LIBRARY_FOLDERS.map(Into::into));
    folders.map(|folder| folder.join(name)).find(|path| is_library(path))
}

/// How tests reach a program that is given `args`. `call` is the text of `--call`.
pub(crate) fn subject_of(program: &Path, args: &[Vec<u8>], call: Option<&str>) -> Result<Subject> {
    let (image, shown) = (Image::open(program).ok(), printable_path(program));
    if let Some(text) = call {
        let calls = Calls::parse(text).context("--call")?;
        let Some(library) = image.filter(Image::is_library) else {
            bail!("--call needs a shared library, and {shown} is none; name the .so file that has the functions");
        };
        check_prototypes(&library, &calls).context("--call")?;
        return Ok(Subject::Calls(text.into()));
    }
    // What else is wrong with the file is told when it is started.
    let Some(image) = image else { return Ok(Subject::Command) };
    let is_loader = program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
    let flaw = if image.is_static() { "is linked statically" } else { "has no symbols" };
    let unfit = format!("{shown} is a fuzzer that {flaw}, so its harness cannot be called");
    match (Harness::of(&image), Harness::has_engine(&image)) {
        // Arguments are for a `main` of the author's own.
        (Some(_), false) if !image.is_library() && !args.is_empty() => {}
        (Some(_), _) => return check_arguments(args).map(|()| Subject::Harness),
        (None, _) if image.is_library() && image.interpreter().is_none() && !is_loader => {
            bail!("{shown} is a shared library without {HARNESS}; say what to call, as in --call 'parse(data, size)'")
        }
        (None, true) if args.is_empty() => bail!("{unfit}; use a dynamically linked build that is not stripped"),
        (None, true) => note(format!("warning: {unfit}; it runs as a command, which is slow")),
        (None, false) => {}
    }
    Ok(Subject::Command)
}

/// Whether the library is to get a path, so that tests must hold their input as a file.
pub(crate) fn takes_path(subject: &Subject) -> bool {
    subject.calls().is_some_and(|text| Calls::parse(text).is_ok_and(|calls| calls.steps.contains(&Step::File)))
}

/// A fuzzer's own command line would mean something else here.
fn check_arguments(args: &[Vec<u8>]) -> Result<()> {
    for arg in args.iter().take_while(|arg| **arg != b"-ignore_remaining_args=1") {
        let shown = printable(arg);
        if path_of(arg).is_dir() {
            bail!("a harness gets its corpus from Spandrel; write -i {shown} before the `--`");
        } else if let Some((_, ours)) = COUNTERPARTS.iter().find(|(theirs, _)| arg.starts_with(theirs.as_bytes())) {
            bail!("libFuzzer itself does not run, so {shown} would do nothing; write {ours} before the `--`");
        } else if arg.starts_with(b"-") && !arg.starts_with(b"--") {
            note(format!("note: libFuzzer itself does not run, so only the harness's initializer sees {shown}"));
        }
    }
    Ok(())
}

/// Without debug information that can be read, every call passes.
fn check_prototypes(library: &Image, calls: &Calls) -> Result<()> {
    let Ok(declarations) = Declarations::read(library) else { return Ok(()) };
    for (name, count) in calls.functions() {
        let symbol = library.symbol(name).filter(|symbol| !symbol.is_ifunc);
        let function = symbol.and_then(|symbol| declarations.function_at(symbol.offset));
        // Functions with equal code may have been folded into one.
        if let Some(function) = function.filter(|function| function.has_types && function.name == name) {
            check_prototype(function, &declarations.types, count)?;
        }
    }
    Ok(())
}

fn check_prototype(
    Function { name, prototype, parameter_names, .. }: &Function,
    types: &Types,
    count: usize,
) -> Result<()> {
    let wanted = prototype.parameters.len();
    if count < wanted || count > wanted && !prototype.variadic {
        let (least, plural) = (if prototype.variadic { "at least " } else { "" }, if wanted == 1 { "" } else { "s" });
        let names = printable(parameter_names.join(", "));
        bail!("{name}({names}) takes {least}{wanted} argument{plural} by its debug information, and is given {count}");
    }
    let is_no_word = |ty, largest| match types.get(ty) {
        Type::Float { .. } => largest == 8,
        _ => types.size(ty) > largest,
    };
    if let Some((_, parameter)) = prototype.parameters.iter().zip(parameter_names).find(|(ty, _)| is_no_word(**ty, 8)) {
        bail!(
            "{} of {name} is neither an integer nor a pointer, so it takes a harness to pass it",
            printable(parameter)
        );
    } else if is_no_word(prototype.returns, 16) {
        bail!("{name} returns a structure, so it takes a harness to call it");
    }
    Ok(())
}
