//! From the files that the user names to a program with the harness in it, and a plan for calling the function.

mod build;
mod caveats;
mod compiler;
mod database;
mod flags;
mod inject;
mod link;
mod literals;
mod padding;
mod stubs;
mod unseen_calls;
mod volatiles;

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use spandrel_context::{Criterion, Flaw, PathOptions, Source};
use spandrel_core::paths::Request;
use spandrel_core::system_test::Variable;
use spandrel_explorer::paths::{
    FAILING_ALLOCATION, Goals, Plan, PlanError, Prototypes, Reach, StubSignature, complete_options, find_function,
};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function, Type};
use tempfile::TempDir;

use build::Built;
use caveats::Caveats;
use compiler::Compiler;
pub(super) use compiler::Unit;

/// The starts of the names of what every program imports, and of functions that keep no state.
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

/// They tell of the world outside, and are stubbed as undefined functions are.
const OUTSIDE_FUNCTIONS: &str = "time clock gettimeofday clock_gettime mktime timegm getenv rand random open close read \
    write ioctl lseek send recv sleep usleep nanosleep";

pub(super) struct Subject {
    /// With the options that were guessed.
    pub(super) request: Request,
    pub(super) plan: Plan,
    /// None in a search for all paths.
    pub(super) goals: Option<Goals>,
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
    pub(super) caveats: Caveats,
    pub(super) identity: [u8; 32],
    _folder: TempDir,
}

fn temporary_folder() -> Result<TempDir> {
    tempfile::Builder::new().prefix("spandrel-build-").tempdir().context("cannot make a temporary folder")
}

/// The functions that the request's files define, in their order, each as `--function` would name it.
pub(super) fn functions(request: &Request) -> Result<Vec<String>> {
    let folder = temporary_folder()?;
    let Built { image, declarations, units, .. } =
        Built::of(request, &Compiler::new(request, folder.path())?, folder.path())?;
    let place =
        |function: &Function| image.source_line(function.start).map(|source| (PathBuf::from(source.file), source.line));
    // Not those of headers, and not the constructor that a sanitizer adds.
    let is_own = |function: &&Function| {
        let is_in_unit = place(function).is_some_and(|(file, _)| file.file_name() == function.unit.file_name());
        (is_in_unit || units.is_empty())
            && !function.is_clone
            && !function.name.starts_with("_sub_I_")
            && !function.name.is_empty()
    };
    let mut functions: Vec<&Function> = declarations.functions.iter().filter(is_own).collect();
    functions.sort_by_cached_key(|function| place(function));
    let name = |function: &&Function| {
        let ends = function.unit.iter().rev().scan(PathBuf::new(), |end, part| {
            *end = PathBuf::from(part).join(&*end).components().collect();
            Some(format!("{}:{}", end.display(), function.name))
        });
        [function.name.clone()].into_iter().chain(ends).find(|name| find_function(&declarations, name, None).is_ok())
    };
    Ok(functions.iter().filter_map(name).collect())
}

impl Subject {
    pub(super) fn build(request: &Request) -> Result<Self> {
        let folder = temporary_folder()?;
        let compiler = Compiler::new(request, folder.path())?;
        let mut options = request.options.clone();
        let is_name = |name: &str| {
            name.split(['.', '[', ']', '-', '>', ':']).all(|it| it.is_empty() || link::is_identifier(&format!("_{it}")))
        };
        if let Some(stub) = options
            .stubs
            .iter()
            .find(|it| !is_name(&it.name) || !it.name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        {
            bail!("--stub needs the name of a C function or of a pointer to one, and `{}` is none", stub.name);
        }
        let Built {
            image,
            mut declarations,
            linked,
            mut units,
            environment,
            mut caveats,
            mut instrumentation,
            volatile_lines,
            unchecked,
            code,
        } = Built::of(request, &compiler, folder.path())?;

        let function = match find_function(&declarations, &options.function, None) {
            Err(PlanError::Unknown { name, .. }) if linked.functions.contains(&name) => {
                bail!("`{name}` is called but not defined in these files; add the file that defines it")
            }
            Err(PlanError::Unknown { name, .. })
                if image.symbol(&name).is_some() && declarations.variables.iter().all(|v| v.name != name) =>
            {
                bail!("`{name}` has no debug information; build its file with -g, or give its source")
            }
            found => found?.clone(),
        };
        caveats.errors.extend(errors_of_debug_information(&function, &options, &declarations, &units, &image));
        let reach = Reach::of(&function, &options, &declarations, &image);
        caveats.assumed.extend(volatiles::assumptions(&volatile_lines, &reach.functions, &image));
        let reached = reach.called;
        let is_own = |unit: &Unit| unit.source == function.unit;
        let unit = units.iter().find(|unit| is_own(unit)).cloned();
        let unit = unit.unwrap_or_else(|| {
            Unit::new(function.unit.clone(), request.directory.clone().into(), request.flags.clone())
        });
        units.retain(|unit| !is_own(unit));
        units.insert(0, unit.clone());
        instrumentation.prototypes = Prototypes::new(&units.iter().map(|unit| &*unit.text).collect::<String>());

        let called: Vec<String> =
            linked.functions.iter().cloned().chain(image.imports().into_iter().map(|import| import.name)).collect();
        let mut signature = |name: &str, declarations: &mut Declarations| {
            stubs::signature(name, declarations, &compiler, &units, &called, folder.path(), &mut caveats)
        };
        let mut signatures: Vec<Option<StubSignature>> = Vec::new();
        for name in options.stubs.iter().map(|stub| &stub.name) {
            let is_needed =
                [Some(&options.function), options.assume.as_ref(), options.oracle.as_ref()].contains(&Some(name));
            ensure!(!is_needed, "`{name}` cannot be both run and stubbed; leave out its --stub");
            let is_pointer = !link::is_identifier(name)
                || function.parameter_names.contains(name)
                || declarations
                    .variables
                    .iter()
                    .any(|it| it.name == *name && matches!(declarations.types.get(it.ty), Type::Pointer(_)));
            signatures.push((!is_pointer).then(|| signature(name, &mut declarations)).transpose()?);
        }
        if options.guesses.is_empty() && !options.is_of_first_release {
            let is_outside = |name: &&String| {
                // An input lies in no block of the heap, so only a stub can free it.
                let is_known = OUTSIDE_FUNCTIONS.split(' ').chain(["free"]).any(|known| known == *name);
                (is_known || linked.functions.contains(*name))
                    && options.has_goals()
                    && options.varies(Source::Calls)
                    && options.stubs.iter().all(|it| it.name != **name)
                    && !instrumentation.prototypes.never_returns(name)
            };
            let outside = reached.iter().filter(is_outside);
            let outside: Vec<_> =
                outside.filter_map(|name| Some((name.as_str(), signature(name, &mut declarations).ok()?))).collect();
            let sources = (&outside[..], &instrumentation.prototypes);
            complete_options(&mut options, &signatures, sources, &function, &declarations, &image);
            // A stub can change how its callers are compiled, and `replay` must come to the same code.
            if options.stubs[request.options.stubs.len()..].iter().any(|stub| link::is_identifier(&stub.name)) {
                return Self::build(&Request { options, ..request.clone() });
            }
            signatures.resize(options.stubs.len(), None);
        }
        if options.guesses.iter().any(|guess| ["--array", "--string", "--bind"].iter().any(|it| guess.starts_with(it)))
        {
            caveats.assumed.push("the guessed shapes are right".into());
        }
        if options.criterion == Criterion::Mcdc && (literals::is_by_clang(&image) || unit.is_optimised()) {
            caveats.assumed.push("each condition compiles to a jump of its own, as it does with gcc -O0".into());
        }
        let mut identity = blake3::Hasher::new();
        let is_ignored = |flaw: &Flaw| options.ignored.contains(flaw) || unchecked.contains(flaw);
        options.ignored = Flaw::ALL.into_iter().filter(is_ignored).collect();
        identity.update(spandrel_core::format::options_text(&options).as_bytes()).update(&code);
        let request = Request { options: options.clone(), ..request.clone() };
        options.globals.extend(
            reached
                .iter()
                .any(|name| name.starts_with("__wrap_") && name.ends_with("alloc"))
                .then(|| FAILING_ALLOCATION.into()),
        );
        options.globals.retain(|name| name != FAILING_ALLOCATION || image.symbol(name).is_some());
        let plan = Plan::new(declarations, &options, &signatures, instrumentation)?;

        let program = folder.path().join("program");
        let (patched, harness) = inject::add_harness(&Image::open(&linked.path)?)?;
        fs::write(&program, patched)?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
        let variable = |(name, value): (&str, OsString)| Variable { name: name.into(), value: value.into_vec() };
        Ok(Self {
            request,
            goals: options.has_goals().then(|| Goals::find(&plan, &image)),
            plan,
            image,
            program,
            harness,
            environment: environment.into_iter().map(variable).collect(),
            unit,
            undefined_functions: linked.functions.into_iter().collect(),
            undefined_variables: linked.variables,
            caveats,
            identity: identity.finalize().into(),
            _folder: folder,
        })
    }

    /// Whether a call could change a library's memory.
    pub(super) fn uses_libraries(&self) -> bool {
        // `memalign` starts with `mem`, but it allocates.
        let is_stateless =
            |name: &str| STATELESS_IMPORTS.iter().any(|start| name.starts_with(start)) && name != "memalign";
        self.image.imports().iter().any(|import| !is_stateless(&import.name))
    }
}

/// `units` are those that were compiled here.
fn errors_of_debug_information(
    function: &Function,
    options: &PathOptions,
    declarations: &Declarations,
    units: &[Unit],
    image: &Image,
) -> Vec<String> {
    let stubs: Vec<&str> = options.stubs.iter().map(|stub| stub.name.as_str()).collect();
    let defined = stubs.iter().filter_map(|name| find_function(declarations, name, Some(&function.unit)).ok());
    let has_our_level = |unit: &&Unit| !unit.flags.iter().any(|flag| flag.starts_with("-g"));
    let is_bare =
        |it: &&Function| !it.has_types && !units.iter().filter(has_our_level).any(|unit| unit.source == it.unit);
    let bare = defined.chain([function]).filter(is_bare).map(|Function { name, .. }| {
        format!(
            "the debug information of `{name}` has no types, as with -g1; build its file with -g, or give its source"
        )
    });
    let copied = stubs.iter().filter_map(|name| {
        let holder = &unseen_calls::holder_of_copy(name, options, function, declarations, image)?.name;
        Some(format!(
            "a stub cannot replace `{name}`, since the compiler has put a copy of it in `{holder}`; build with -O0 and \
             without always_inline"
        ))
    });
    bare.chain(copied).collect()
}
