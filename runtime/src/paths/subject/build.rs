//! From C files, objects or one binary to a program that can start, with what its debug information declares.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};
use spandrel_core::paths::Request;
use spandrel_image::Image;
use spandrel_image::signature::{self, Declarations};

use super::caveats::Caveats;
use super::compiler::{Compiler, Unit};
use super::link::{self, Linked};
use super::{inject, padding, unseen_calls};

/// An ELF header up to the end of `e_type`, which is 1 for an object file.
const ELF_TYPE_END: u64 = 18;

/// The user's code, as far as it is the same for sources and binaries.
pub(super) struct Built {
    pub(super) image: Image,
    pub(super) declarations: Declarations,
    /// Its path is that of the executable.
    pub(super) linked: Linked,
    pub(super) units: Vec<Unit>,
    pub(super) environment: Vec<(&'static str, OsString)>,
    pub(super) caveats: Caveats,
}

impl Built {
    /// Builds in `folder`, and adds the code to `identity`.
    pub(super) fn of(
        request: &Request,
        compiler: &Compiler,
        folder: &Path,
        identity: &mut blake3::Hasher,
    ) -> Result<Self> {
        let files: Vec<PathBuf> = request.files.iter().map(|file| Path::new(&request.directory).join(file)).collect();
        match files.as_slice() {
            [file] if kind(file)? == Kind::Linked => from_binary(file, compiler, folder, identity),
            _ => from_sources(&files, request, compiler, folder, identity),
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

fn from_sources(
    files: &[PathBuf],
    request: &Request,
    compiler: &Compiler,
    folder: &Path,
    identity: &mut blake3::Hasher,
) -> Result<Built> {
    let (mut inputs, mut units, mut libraries) = (Vec::new(), Vec::new(), Vec::new());
    let (mut padded, mut caveats) = (BTreeSet::new(), Caveats::default());
    let stubs: Vec<&str> = request.options.stubs.iter().map(|stub| stub.name.as_str()).collect();
    let options = &request.options;
    let wanted = [&options.function].into_iter().chain(&options.assume).chain(&options.oracle);
    let wanted: Vec<&str> = wanted.filter_map(|name| name.rsplit(':').next()).collect();
    let mut objects = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let mut input = file.clone();
        match kind(file)? {
            Kind::Source => {
                let unit = compiler.unit(file, &mut caveats)?;
                input = folder.join(format!("{index}.o"));
                compiler.compile_object(&unit, &input)?;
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
        let mut object = fs::read(path)?;
        let names = padding::pad_variables(&mut object).unwrap_or_default();
        padded.extend(names.into_iter().map(|name| (unit.source.clone(), name)));
        fs::write(path, object)?;
    }
    for input in &inputs {
        identity.update(&fs::read(input)?);
    }
    // Of objects that are optimised at link time, only what is referred to is kept.
    inputs.extend(wanted.iter().filter(|name| link::is_identifier(name)).map(|name| format!("-Wl,-u,{name}").into()));
    let linked = link::link(compiler, &inputs, &stubs, None, folder)?;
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
    declarations.variables.sort_by_key(|variable| variable.offset);
    Ok(Built { image, declarations, linked, units, environment: vec![library_path(&libraries)], caveats })
}

fn define_all(objects: &[PathBuf], names: &[&str]) -> Result<bool> {
    let mut missing = names.to_vec();
    for path in objects {
        let bytes = fs::read(path)?;
        let file = object::File::parse(&bytes[..]).context("the compiler has made no object file")?;
        missing.retain(|name| !file.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok(name)));
    }
    Ok(missing.is_empty())
}

fn from_binary(file: &Path, compiler: &Compiler, folder: &Path, identity: &mut blake3::Hasher) -> Result<Built> {
    let image = Image::open(file)?;
    identity.update(&image.hash());
    if let Ok(Some(supplement)) = image.supplementary_debug_file() {
        identity.update(&fs::read(supplement)?);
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
        link::link(compiler, &["-Wl,--no-as-needed".into(), search, copy.into()], &[], Some(&declarations), folder)?
    };
    Ok(Built { image, declarations, linked, units: Vec::new(), environment, caveats: Caveats::default() })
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
