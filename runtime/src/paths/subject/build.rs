//! From C files, objects or one binary to a program that can start, with what its debug information declares.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use spandrel_context::{Flaw, Source};
use spandrel_core::paths::Request;
use spandrel_explorer::paths::{FAILING_ALLOCATION, Instrumentation, find_function};
use spandrel_image::Image;
use spandrel_image::signature::{self, Declarations};

use super::caveats::Caveats;
use super::compiler::{Compiler, Unit};
use super::link::{self, Glue, Linked};
use super::{inject, literals, padding, unseen_calls, volatiles};

/// An ELF header up to the end of `e_type`, which is 1 for an object file.
const ELF_TYPE_END: u64 = 18;

/// Only the compiler can tell of these.
const COMPILED_CHECKS: [Flaw; 4] = [Flaw::Overrun, Flaw::Overflow, Flaw::Shift, Flaw::Division];

/// The user's code, as far as it is the same for sources and binaries.
pub(super) struct Built {
    pub(super) image: Image,
    pub(super) declarations: Declarations,
    /// Its path is that of the executable.
    pub(super) linked: Linked,
    pub(super) units: Vec<Unit>,
    pub(super) environment: Vec<(&'static str, OsString)>,
    pub(super) caveats: Caveats,
    pub(super) instrumentation: Instrumentation,
    /// The lines that spell a pointer to something volatile, in files that do not announce such accesses.
    pub(super) volatile_lines: volatiles::Lines,
    /// The kinds of fault that some of the code was not built to show.
    pub(super) unchecked: Vec<Flaw>,
    /// What a search's identity hashes of the code.
    pub(super) code: Vec<u8>,
}

impl Built {
    pub(super) fn of(request: &Request, compiler: &Compiler, folder: &Path) -> Result<Self> {
        let files: Vec<PathBuf> = request.files.iter().map(|file| Path::new(&request.directory).join(file)).collect();
        match files.as_slice() {
            [file] if kind(file)? == Kind::Linked => from_binary(file, compiler, folder),
            _ => from_sources(&files, request, compiler, folder),
        }
    }
}

#[derive(PartialEq, Eq)]
enum Kind {
    Source,
    /// An object file or an archive.
    Compiled,
    Linked,
}

fn kind(file: &Path) -> Result<Kind> {
    ensure!(
        !file.exists() || file.is_file(),
        "{} is not a file; name C files, an executable or a library",
        file.display()
    );
    let mut start = Vec::new();
    let read = fs::File::open(file).and_then(|opened| opened.take(ELF_TYPE_END).read_to_end(&mut start));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(match start.as_slice() {
        [0x7f, b'E', b'L', b'F', .., 1, 0] | [b'!', b'<', b'a', b'r', b'c', b'h', ..] => Kind::Compiled,
        [0x7f, b'E', b'L', b'F', ..] => Kind::Linked,
        _ => Kind::Source,
    })
}

/// Where the loader looks for what `files` need, now that they run from another folder.
fn library_path(files: &[PathBuf]) -> (&'static str, OsString) {
    let inherited = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside =
        files.iter().filter_map(|file| file.parent()).flat_map(|folder| [folder.into(), folder.join("../lib")]);
    let folders = std::env::split_paths(&inherited).filter_map(|folder| std::path::absolute(folder).ok()).chain(beside);
    ("LD_LIBRARY_PATH", std::env::join_paths(folders).unwrap_or(inherited.clone()))
}

fn from_sources(files: &[PathBuf], request: &Request, compiler: &Compiler, folder: &Path) -> Result<Built> {
    let (mut inputs, mut units, mut libraries) = (Vec::new(), Vec::new(), Vec::new());
    let (mut padded, mut caveats) = (BTreeSet::new(), Caveats::default());
    let (mut unchecked, mut volatile_lines, mut code) = (Vec::new(), volatiles::Lines::new(), Vec::new());
    let stubs = request.options.stubs.iter().map(|stub| stub.name.as_str());
    let stubs: Vec<&str> = stubs.filter(|name| link::is_identifier(name)).collect();
    let options = &request.options;
    let wanted = [&options.function].into_iter().chain(&options.assume).chain(&options.oracle);
    let wanted: Vec<&str> = wanted.filter_map(|name| name.rsplit(':').next()).collect();
    let mut objects = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let mut input = file.clone();
        match kind(file)? {
            Kind::Source => {
                let mut unit = compiler.unit(file, &mut caveats)?;
                input = folder.join(format!("{index}.o"));
                let (compiled, text) = std::thread::scope(|scope| {
                    let text = scope.spawn(|| compiler.preprocess(&unit));
                    (compiler.compile_object(&unit, &input), text.join())
                });
                unchecked.extend(compiled?);
                unit.text = text.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?.into();
                objects.push(input.clone());
                units.push(unit);
            }
            Kind::Linked => libraries.push(file.clone()),
            Kind::Compiled => {}
        }
        inputs.push(input.into_os_string());
    }
    let lacks_function = objects.len() == files.len() && !define_all(&objects, &wanted)?;
    for (unit, path) in units.iter_mut().zip(&objects) {
        if lacks_function {
            compiler.keep_unused_functions(unit, path)?;
        }
        unseen_calls::keep_calls(&stubs, compiler, unit, path, &mut caveats)?;
        if !unit.is_assembly() {
            let (is_mentioned, lines) = volatiles::pointer_lines(&unit.text);
            if is_mentioned && options.varies(Source::Volatiles) && !unit.is_optimised() {
                compiler.announce_volatiles(unit, path)?;
            }
            volatile_lines.extend(lines.into_iter().filter(|_| unit.announcing.is_empty()));
        }
        let mut object = fs::read(path)?;
        let names = padding::pad_variables(&mut object).unwrap_or_default();
        padded.extend(names.into_iter().map(|name| (unit.source.clone(), name)));
        fs::write(path, object)?;
    }
    for input in &inputs {
        code.extend(fs::read(input)?);
    }
    // Of objects that are optimised at link time, only what is referred to is kept.
    inputs.extend(wanted.iter().filter(|name| link::is_identifier(name)).map(|name| format!("-Wl,-u,{name}").into()));
    let is_all_source = objects.len() == files.len();
    let is_static = request.compiler.iter().chain(&request.flags).any(|flag| flag.starts_with("-static"));
    let can_fail = options.varies(Source::Allocations) && is_all_source && !is_static;
    let allocators = if can_fail { allocators(&objects, &stubs)? } else { Vec::new() };
    let glue = Glue { stubs: &stubs, allocators, has_accesses: units.iter().any(|unit| !unit.announcing.is_empty()) };
    let linked = link::link(compiler, &inputs, &glue, None, folder)?;
    let image = Image::open(&linked.path)?;
    let mut declarations = read_declarations(&image, &files[0])?;
    for variable in declarations.variables.iter_mut().filter(|variable| variable.owner.is_none()) {
        if padded.contains(&(variable.unit.clone(), variable.name.clone())) {
            variable.padding = padding::PADDING_BYTES;
        }
    }
    for (name, _) in &linked.variables {
        let external = declarations.externals.iter().find(|external| external.name == *name).cloned();
        if let Some((signature::External { name, ty, unit }, symbol)) = external.zip(image.symbol(name)) {
            declarations.variables.push(signature::Variable {
                name,
                offset: symbol.offset,
                ty,
                unit,
                owner: None,
                is_static: false,
                padding: 0,
            });
        }
    }
    if let Some(symbol) = image.symbol(FAILING_ALLOCATION).filter(|_| !glue.allocators.is_empty()) {
        // An enum has a value with a name wherever a path allows that.
        let values = vec![("NO_FAILURE".into(), 0)];
        let ty = declarations.types.add(signature::Type::Enum { tag: String::new(), size: 1, signed: false, values });
        let unit = find_function(&declarations, &options.function, None).map(|it| it.unit.clone()).unwrap_or_default();
        let (name, offset) = (FAILING_ALLOCATION.into(), symbol.offset);
        declarations.variables.push(signature::Variable {
            name,
            offset,
            ty,
            unit,
            owner: None,
            is_static: true,
            padding: 0,
        });
    }
    declarations.variables.sort_by_key(|variable| variable.offset);
    if !is_all_source {
        unchecked.extend(COMPILED_CHECKS);
    }
    let finds_literals = options.checks(Flaw::Overrun) && is_all_source && !units.iter().any(Unit::is_optimised);
    let literals = if finds_literals { literals::find(&image, &declarations) } else { Vec::new() };
    let instrumentation = Instrumentation { has_accesses: glue.has_accesses, literals, ..Instrumentation::default() };
    let environment = vec![library_path(&libraries)];
    Ok(Built {
        image,
        declarations,
        linked,
        units,
        environment,
        caveats,
        instrumentation,
        volatile_lines,
        unchecked,
        code,
    })
}

fn define_all(objects: &[PathBuf], names: &[&str]) -> Result<bool> {
    let mut missing = names.to_vec();
    for path in objects {
        let (defined, _) = link::symbols(path)?;
        missing.retain(|name| !defined.contains(*name));
    }
    Ok(missing.is_empty())
}

/// Those of the C library that the objects call. None if they have an allocator of their own.
fn allocators(objects: &[PathBuf], stubs: &[&str]) -> Result<Vec<&'static str>> {
    const ALLOCATORS: [&str; 3] = ["malloc", "calloc", "realloc"];
    let symbols = objects.iter().map(|object| link::symbols(object)).collect::<Result<Vec<_>>>()?;
    let is_taken = |name: &&str| stubs.contains(name) || symbols.iter().any(|(defined, _)| defined.contains(*name));
    let has_own = ALLOCATORS.iter().chain([&FAILING_ALLOCATION]).any(is_taken);
    Ok(ALLOCATORS.into_iter().filter(|name| !has_own && symbols.iter().any(|it| it.1.contains(*name))).collect())
}

fn from_binary(file: &Path, compiler: &Compiler, folder: &Path) -> Result<Built> {
    let image = Image::open(file)?;
    let mut code = image.hash().to_vec();
    if let Ok(Some(supplement)) = image.supplementary_debug_file() {
        code.extend(fs::read(supplement)?);
    }
    let declarations = read_declarations(&image, file)?;
    let mut environment = vec![library_path(&[file.to_owned()])];
    let linked = if image.interpreter().is_some() || inject::load_of_main(&image).is_some() {
        Linked { path: file.to_owned(), ..Linked::default() }
    } else {
        let copy = folder.join("subject.so");
        fs::write(&copy, image.data())?;
        // Preloaded, it answers to its soname too, for which there may be no file.
        environment.push(("LD_PRELOAD", copy.clone().into()));
        let search = [OsStr::new("-Wl,-rpath-link,"), &environment[0].1].join(OsStr::new(""));
        link::link(
            compiler,
            &["-Wl,--no-as-needed".into(), search, copy.into()],
            &Glue::default(),
            Some(&declarations),
            folder,
        )?
    };
    let ((units, caveats, instrumentation, volatile_lines), unchecked) = (Default::default(), COMPILED_CHECKS.into());
    Ok(Built {
        image,
        declarations,
        linked,
        units,
        environment,
        caveats,
        instrumentation,
        volatile_lines,
        unchecked,
        code,
    })
}

fn read_declarations(image: &Image, named: &Path) -> Result<Declarations> {
    let declarations = Declarations::read(image).with_context(|| format!("cannot read {}", named.display()))?;
    ensure!(
        image.debug_file().is_some(),
        "{} has no debug information; build it with -g and do not strip it, or give the source file",
        named.display()
    );
    Ok(declarations)
}
