//! From the files that the user names to a program with the harness in it, and a plan for calling the function.

mod build;
mod caveats;
mod compiler;
mod database;
mod flags;
mod inject;
mod link;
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
use spandrel_context::PathOptions;
use spandrel_core::paths::Request;
use spandrel_core::system_test::Variable;
use spandrel_explorer::paths::{Goals, Plan, PlanError, Reach, find_function};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function};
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

pub(super) struct Subject {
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
        identity.update(spandrel_core::format::options_text(options).as_bytes());
        let Built { image, mut declarations, linked, mut units, environment, mut caveats } =
            Built::of(request, &compiler, folder.path(), &mut identity)?;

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
        caveats.errors.extend(errors_of_debug_information(function, options, &declarations, &units, &image));
        let mut volatile_lines = volatiles::Lines::new();
        for unit in units.iter().filter(|unit| !unit.is_assembly()) {
            volatile_lines.extend(volatiles::pointer_lines(&compiler, unit)?);
        }
        if !volatile_lines.is_empty() {
            let functions = Reach::of(function, options, &declarations, &image).functions;
            caveats.assumed.extend(volatiles::assumptions(&volatile_lines, &functions, &image));
        }
        let is_own = |unit: &Unit| unit.source == function.unit;
        let unit = units.iter().find(|unit| is_own(unit)).cloned().unwrap_or_else(|| Unit {
            source: function.unit.clone(),
            directory: request.directory.clone().into(),
            flags: request.flags.clone(),
            keeps_unused: false,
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
            signatures.push(stubs::signature(
                stub,
                &mut declarations,
                &compiler,
                &units,
                &called,
                folder.path(),
                &mut caveats,
            )?);
        }
        let plan = Plan::new(declarations, options, &signatures)?;

        let program = folder.path().join("program");
        let (patched, harness) = inject::add_harness(&Image::open(&linked.path)?)?;
        fs::write(&program, patched)?;
        fs::set_permissions(&program, fs::Permissions::from_mode(0o700))?;
        let variable = |(name, value): (&str, OsString)| Variable { name: name.into(), value: value.into_vec() };
        Ok(Self {
            request: request.clone(),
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
