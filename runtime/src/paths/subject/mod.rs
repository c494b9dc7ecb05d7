//! From the files that the user names to a program with the harness in it, and a plan for calling the function.

mod compiler;
mod inject;
mod link;
mod padding;
mod stubs;

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use spandrel_core::paths::Request;
use spandrel_core::system_test::Variable;
use spandrel_explorer::paths::{Plan, PlanError, find_function};
use spandrel_image::Image;
use spandrel_image::signature::{self, Declarations};
use tempfile::TempDir;

use compiler::Compiler;
pub(super) use compiler::Unit;
use link::Linked;

/// What every program imports, and functions that keep no state.
const STATELESS_IMPORTS: [&str; 9] = [
    "__libc_start_main",
    "__cxa_finalize",
    "__gmon_start__",
    "_ITM_",
    "__stack_chk_fail",
    "__assert_fail",
    "mem",
    "strlen",
    "strcmp",
];

pub(super) struct Subject {
    pub(super) request: Request,
    pub(super) plan: Plan,
    /// The module that holds the function.
    pub(super) image: Image,
    /// What is run, and the address of the harness in it.
    pub(super) program: PathBuf,
    pub(super) harness: u32,
    pub(super) environment: Vec<Variable>,
    /// How the function's file is compiled.
    pub(super) unit: Unit,
    pub(super) undefined_functions: Vec<String>,
    pub(super) undefined_variables: Vec<(String, u64)>,
    pub(super) identity: [u8; 32],
    _folder: TempDir,
}

/// The user's code, as far as it is the same for sources and binaries.
struct Built {
    image: Image,
    declarations: Declarations,
    /// Its path is that of the executable.
    linked: Linked,
    units: Vec<Unit>,
    environment: Vec<(&'static str, OsString)>,
}

impl Subject {
    pub(super) fn build(request: &Request) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("spandrel-build-").tempdir().context("cannot make a temporary folder")?;
        let compiler = Compiler::new(request)?;
        let options = &request.options;
        if let Some(stub) = options.stubs.iter().find(|stub| !link::is_identifier(&stub.name)) {
            bail!("--stub needs the name of a C function, and `{}` is none", stub.name);
        }
        let mut identity = blake3::Hasher::new();
        identity.update(format!("{} {options:?}", env!("CARGO_PKG_VERSION")).as_bytes());
        let files: Vec<PathBuf> = request.files.iter().map(|file| Path::new(&request.directory).join(file)).collect();
        let Built { image, mut declarations, linked, mut units, environment } = match files.as_slice() {
            [file] if kind(file)? == Kind::Linked => from_binary(file, &compiler, folder.path(), &mut identity)?,
            _ => from_sources(&files, request, &compiler, folder.path(), &mut identity)?,
        };

        let function = match find_function(&declarations, &options.function, None) {
            Err(PlanError::Unknown { name, .. }) if linked.functions.contains(&name) => {
                bail!("`{name}` is called but not defined in these files; add the file that defines it")
            }
            Err(PlanError::Unknown { name, .. })
                if image.symbol(&name).is_some() && declarations.variables.iter().all(|v| v.name != name) =>
            {
                bail!("`{name}` has no debug information; build its file with -g, or give its source")
            }
            found => found?,
        };
        let is_own = |unit: &Unit| unit.source == function.unit;
        let unit = units.iter().find(|unit| is_own(unit)).cloned().unwrap_or_else(|| Unit {
            source: function.unit.clone(),
            directory: request.directory.clone().into(),
            flags: request.flags.clone(),
        });
        units.retain(|unit| !is_own(unit));
        units.insert(0, unit.clone());

        let called: Vec<String> =
            linked.functions.iter().cloned().chain(image.imports().into_iter().map(|import| import.name)).collect();
        let mut signatures = Vec::new();
        for stub in &options.stubs {
            let is_needed =
                [Some(&options.function), options.assume.as_ref(), options.oracle.as_ref()].contains(&Some(&stub.name));
            ensure!(!is_needed, "`{}` cannot be both run and stubbed; leave out its --stub", stub.name);
            signatures.push(stubs::signature(stub, &mut declarations, &compiler, &units, &called, folder.path())?);
        }
        let plan = Plan::new(declarations, options, &signatures)?;

        let program = folder.path().join("program");
        let (patched, harness) = inject::add_harness(&Image::open(&linked.path)?)?;
        fs::write(&program, patched)?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
        let variable = |(name, value): (&str, OsString)| Variable { name: name.into(), value: value.into_vec() };
        Ok(Self {
            request: request.clone(),
            plan,
            image,
            program,
            harness,
            environment: environment.into_iter().map(variable).collect(),
            unit,
            undefined_functions: linked.functions.into_iter().collect(),
            undefined_variables: linked.variables,
            identity: identity.finalize().into(),
            _folder: folder,
        })
    }

    /// Whether a call could change a library's memory.
    pub(super) fn uses_libraries(&self) -> bool {
        let is_stateless =
            |name: &str| STATELESS_IMPORTS.iter().any(|start| name.starts_with(start)) && name != "memalign";
        self.image.imports().iter().any(|import| !is_stateless(&import.name))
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
    let read = fs::File::open(file).and_then(|opened| opened.take(18).read_to_end(&mut start));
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
    let mut padded = BTreeSet::new();
    for (index, file) in files.iter().enumerate() {
        let mut input = file.clone();
        match kind(file)? {
            Kind::Source => {
                let unit = compiler.unit(file)?;
                input = folder.join(format!("{index}.o"));
                compiler.compile_object(&unit, &input)?;
                let mut object = fs::read(&input)?;
                let names = padding::pad_variables(&mut object).unwrap_or_default();
                padded.extend(names.into_iter().map(|name| (unit.source.clone(), name)));
                fs::write(&input, object)?;
                units.push(unit);
            }
            Kind::Linked => libraries.push(file.clone()),
            Kind::Compiled => {}
        }
        identity.update(&fs::read(&input)?);
        inputs.push(input.into_os_string());
    }
    let stubs: Vec<&str> = request.options.stubs.iter().map(|stub| stub.name.as_str()).collect();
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
    Ok(Built { image, declarations, linked, units, environment: vec![library_path(&libraries)] })
}

fn from_binary(file: &Path, compiler: &Compiler, folder: &Path, identity: &mut blake3::Hasher) -> Result<Built> {
    let image = Image::open(file)?;
    identity.update(&image.hash());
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
    Ok(Built { image, declarations, linked, units: Vec::new(), environment })
}

fn read_declarations(image: &Image, named: &Path) -> Result<Declarations> {
    let separate = image.debug_file().filter(|file| file != image.path()).map(fs::read).transpose()?;
    let declarations = Declarations::read(separate.as_deref().unwrap_or(image.data()))
        .with_context(|| format!("cannot read {}", named.display()))?;
    ensure!(
        image.debug_file().is_some(),
        "{} has no debug information; build it with -g and do not strip it, or give the source file",
        named.display()
    );
    Ok(declarations)
}
