//! Which files make up the program, which of them are covered, and where a process has them.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use spandrel_context::{LoadedModule, ModuleId};
use spandrel_image::{CodeMap, Function, Image, ImageError, NamePattern};

use crate::{
    error::StartError,
    hash::HashMap,
    kernel::{page_start, procfs::Mapping},
    setup::{Module, Setup},
};

/// The C and C++ runtimes and the sanitizers, by the start of their file names.
#[rustfmt::skip]
const RUNTIMES: &[&str] = &[
    "ld-", "libc.so", "libc-", "libm.so", "libm-", "libmvec.", "libdl.", "libpthread.", "librt.", "libutil.",
    "libresolv.", "libnss_", "libgcc_s.", "libstdc++.", "libc++.", "libc++abi.", "libunwind.", "libatomic.",
    "libasan.", "libubsan.", "liblsan.", "libtsan.", "libclang_rt.",
];
const SYSTEM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/lib64"];

/// One `execve` of the dry run.
pub(crate) struct Executed {
    pub program: PathBuf,
    /// What `execve` was given, which may be a script or a link.
    pub named: Option<PathBuf>,
    /// The first process became this program, rather than a child of it.
    pub by_first_process: bool,
    /// Mapped before the program's first instruction.
    pub linked: Vec<PathBuf>,
    pub loaded_later: Vec<PathBuf>,
}

impl Executed {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.program].into_iter().chain(&self.linked).chain(&self.loaded_later).chain(&self.named)
    }
}

/// Opened files, by path.
#[derive(Default)]
pub(crate) struct Images(HashMap<PathBuf, Arc<Image>>);

impl Images {
    /// For a file that cannot be opened under the name that its mappings have.
    pub(crate) fn add(&mut self, path: &Path, image: Arc<Image>) {
        self.0.insert(path.into(), image);
    }

    pub(crate) fn open(&mut self, path: &Path) -> Result<Arc<Image>, ImageError> {
        if let Some(image) = self.0.get(path) {
            return Ok(image.clone());
        }
        let image = Arc::new(Image::open(path)?);
        self.0.insert(path.into(), image.clone());
        Ok(image)
    }
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn code_files(mappings: &[Mapping]) -> impl Iterator<Item = &Mapping> {
    mappings.iter().filter(|mapping| mapping.executable && mapping.is_file())
}

fn is_system(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// `sqlite3`, `libsqlite3`, `libsqlite3.so.0` and a path to it all name `libsqlite3.so.0.8.6`.
fn is_named(path: &Path, given: &str) -> bool {
    let (name, given) = (file_name(path), file_name(Path::new(given)));
    [&name[..], name.strip_prefix("lib").unwrap_or(&name)].iter().any(|name| {
        name.strip_prefix(&given).is_some_and(|rest| !rest.starts_with(|next: char| next.is_ascii_alphabetic()))
    })
}

/// The program that a wrapper stands for. A script that stays alive and runs a program of the user's is one too.
fn main_program(executed: &[Executed]) -> Option<&Executed> {
    const SHELLS: [&str; 6] = ["sh", "dash", "bash", "ksh", "zsh", "busybox"];
    let last_form = executed.iter().rfind(|executed| executed.by_first_process)?;
    let children = || executed.iter().filter(|executed| !executed.by_first_process);
    if SHELLS.contains(&&*file_name(&last_form.program)) {
        return children().rfind(|child| !is_system(&child.program)).or(children().next_back()).or(Some(last_form));
    }
    children().rfind(|child| is_system(&last_form.program) && !is_system(&child.program)).or(Some(last_form))
}

fn is_runtime(path: &Path) -> bool {
    RUNTIMES.iter().any(|runtime| file_name(path).starts_with(runtime))
}

/// The files that define the functions which `globs` name. A runtime counts only for a glob that fits nothing else.
fn in_focus<'a>(globs: &[String], main: &'a Executed, images: &mut Images) -> Vec<&'a PathBuf> {
    let mut files = Vec::new();
    for pattern in globs.iter().map(|glob| NamePattern::new(glob)) {
        let all = [&main.program].into_iter().chain(&main.linked).chain(&main.loaded_later);
        let defining = all.filter(|path| images.open(path).is_ok_and(|image| image.defines(&pattern)));
        let (runtimes, others): (Vec<_>, Vec<_>) = defining.partition(|path| is_runtime(path));
        files.extend(if others.is_empty() { runtimes } else { others });
    }
    files
}

/// The program comes first, and then its libraries by name.
pub(crate) fn choose(setup: &Setup, executed: &[Executed], images: &mut Images) -> Result<Vec<Module>, StartError> {
    let main = main_program(executed).expect("the start-up's own exec is always listed");
    let in_focus = in_focus(&setup.focus, main, images);
    let is_among = |path: &Path, names: &[String]| names.iter().any(|name| is_named(path, name));
    let wanted_later = |path: &&PathBuf| !is_system(path) || is_among(path, &setup.cover) || in_focus.contains(path);
    let mut libraries: Vec<_> = main.linked.iter().chain(main.loaded_later.iter().filter(wanted_later)).collect();
    libraries.retain(|path| **path != main.program && images.open(path).is_ok());
    libraries.sort_by_key(|path| (file_name(path), *path));
    libraries.dedup();

    for (option, names) in [("--cover", &setup.cover), ("--skip", &setup.skip)] {
        let loaded = || main.linked.iter().chain(&main.loaded_later).filter(|path| **path != main.program);
        if let Some(name) = names.iter().find(|name| !loaded().any(|path| is_named(path, name))) {
            let mut loaded: Vec<_> = loaded().map(|path| file_name(path)).collect();
            loaded.sort();
            loaded.dedup();
            return Err(StartError::NoSuchLibrary { option, name: name.clone(), loaded });
        }
    }

    // An interpreter loads installed libraries as it goes, and its own edges would drown theirs.
    let is_loaded_later = |path: &&PathBuf| is_system(path) && main.loaded_later.contains(path);
    let only_focus = !in_focus.is_empty() && in_focus.iter().all(is_loaded_later);
    let is_covered = |path: &PathBuf| {
        let is_asked = is_among(path, &setup.cover) || in_focus.contains(&path);
        (is_asked || !only_focus && !is_runtime(path)) && !is_among(path, &setup.skip)
    };
    let program = (&main.program, !only_focus);
    let files = [program].into_iter().chain(libraries.into_iter().map(|path| (path, is_covered(path))));
    files
        .map(|(path, is_covered)| {
            let image = images.open(path)?;
            let code = is_covered.then(|| Arc::new(without_go_runtime(&image, image.code_map())));
            Ok(Module { name: file_name(path), path: path.clone(), hash: image.hash(), image, code })
        })
        .collect()
}

/// It is to Go what the C library is to C, and the edges of its scheduler differ from run to run.
fn without_go_runtime(image: &Image, mut code: CodeMap) -> CodeMap {
    if image.symbol("runtime.main").is_none() {
        return code;
    }
    let is_runtime = |name: String| {
        let is_in_a_package = name.contains('.');
        !is_in_a_package
            || ["runtime.", "runtime/", "internal/cpu.", "sync.", "sync/"]
                .iter()
                .any(|package| name.starts_with(package))
    };
    keep_functions(&mut code, |function| !image.function_name(function.start.into()).is_some_and(is_runtime));
    code
}

pub(crate) fn keep_functions(code: &mut CodeMap, is_kept: impl Fn(&Function) -> bool) {
    code.functions.retain(is_kept);
    let (mut blocks, mut branches) = (std::mem::take(&mut code.blocks), std::mem::take(&mut code.branches));
    blocks.retain(|&block| code.function_index(block).is_some());
    branches.retain(|branch| {
        [branch.at, branch.taken, branch.fallthrough].iter().all(|&place| code.function_index(place).is_some())
    });
    let choices = code.choices.iter().copied().filter(|&choice| code.function_index(choice).is_some()).collect();
    (code.blocks, code.branches, code.choices) = (blocks, branches, choices);
}

/// What the loader added to the offsets of the image whose code `mapping` holds.
pub(crate) fn bias(image: &Image, mapping: &Mapping) -> Option<u64> {
    let segment = image.segments().iter().find(|segment| {
        segment.executable
            && (page_start(segment.file_offset)..segment.file_offset + segment.file_size).contains(&mapping.offset)
    })?;
    Some(
        mapping.range.start.wrapping_sub(mapping.offset).wrapping_add(segment.file_offset).wrapping_sub(segment.offset),
    )
}

/// The modules that a process has mapped, by id.
pub(crate) fn loaded(modules: &[Module], mappings: &[Mapping]) -> Vec<LoadedModule> {
    let locate = |(index, module): (u32, &Module)| {
        let bias = bias(&module.image, code_files(mappings).find(|mapping| mapping.path == module.path)?)?;
        let segments = module.image.segments();
        let start = page_start(bias.wrapping_add(segments.iter().map(|segment| segment.offset).min()?));
        let end = bias.wrapping_add(segments.iter().map(|segment| segment.offset + segment.size).max()?);
        Some(LoadedModule { id: ModuleId(index), bias, start, end, covered: module.code.is_some() })
    };
    (0..).zip(modules).filter_map(locate).collect()
}
