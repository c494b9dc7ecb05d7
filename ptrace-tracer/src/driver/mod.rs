//! Runs a function as if it were a program. A small driver reads the input and makes the calls: it is preloaded into a
//! program that holds a harness, and is itself the program for a library. All else treats the result as a command.

mod engine;
mod harness;
mod plan;

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::sys::memfd::{MFdFlags, memfd_create};
use spandrel_context::{ModuleId, Site};
use spandrel_core::subject::{Calls, DRIVER, Subject};
use spandrel_image::Image;

pub use harness::Harness;
use plan::Plan;

use crate::{
    confine::caps,
    error::{During, StartError},
    kernel::{Tid, procfs::Mapping},
    launch::Passed,
    modules::{self, Executed, Images},
    setup::{Module, Setup},
};

const RETURN: u8 = 0xc3;
const MAX_LIBRARIES_WITH_TOKENS: usize = 2;
const NEAREST_NAMES: usize = 5;
/// The function that a sanitizer's instrumentation imports, how its runtimes' names begin, and gcc's runtime.
const SANITIZERS: [(&str, [&str; 2], &str); 2] = [
    ("__asan_init", ["libasan.", "libclang_rt.asan"], "libasan.so.8"),
    ("__ubsan_handle_", ["libubsan.", "libclang_rt."], "libubsan.so.1"),
];

/// The runtimes that a library's sanitizers need, which must be loaded before it. Clang leaves that to the program.
pub fn sanitizer_runtimes(library: &Image) -> Vec<&OsStr> {
    let imports = library.imports();
    let used = SANITIZERS.iter().filter(|(entry, ..)| imports.iter().any(|import| import.name.starts_with(entry)));
    let is_one =
        |name: &OsStr, starts: &[&str]| starts.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    used.map(|(_, starts, usual)| library.needed().find(|name| is_one(name, starts)).unwrap_or(usual.as_ref()))
        .collect()
}

/// What is to be called, and in which file.
pub(crate) struct Callee {
    plan: Plan,
    /// With its links resolved, as a process's mappings name it.
    path: PathBuf,
    image: Image,
}

impl Callee {
    /// `None` for a command.
    pub(crate) fn of(setup: &Setup) -> Result<Option<Self>, StartError> {
        let program = || setup.program.clone();
        let (Ok(image), Ok(path)) = (Image::open(&setup.program), setup.program.canonicalize()) else {
            return if setup.subject.calls().is_some() { Err(StartError::NoLibrary(program())) } else { Ok(None) };
        };
        let plan = match &setup.subject {
            Subject::Calls(_) if !image.is_library() => return Err(StartError::NoLibrary(program())),
            Subject::Calls(text) => Plan::Calls(Calls::parse(text)?),
            Subject::Command if !image.is_library() => return Ok(None),
            subject => match Harness::of(&image) {
                Some(harness) => Plan::Harness(harness),
                None if subject.is_function() && image.is_library() => return Err(StartError::NoHarness(program())),
                None => return Ok(None),
            },
        };
        Ok(Some(Self { plan, path, image }))
    }

    fn driver(&self, descriptor: u32) -> Vec<u8> {
        match self.image.is_library() {
            true => self.plan.host(&[sanitizer_runtimes(&self.image), vec![self.image.path().as_os_str()]].concat()),
            false => self.plan.preloaded(descriptor),
        }
    }

    /// Writes the driver to a new file, for a debugger to read. Gives the program to start, as `launched` does.
    pub(crate) fn store(&self, folder: &Path, environment: &mut Vec<Vec<u8>>) -> io::Result<PathBuf> {
        let path = folder.join(DRIVER);
        File::options().write(true).create_new(true).mode(0o700).open(&path)?.write_all(&self.driver(0))?;
        Ok(self.launched(path, environment))
    }

    /// The program to start with this environment, if the driver is at `path`.
    fn launched(&self, path: PathBuf, environment: &mut Vec<Vec<u8>>) -> PathBuf {
        if self.image.is_library() {
            return path;
        }
        append(environment, b"LD_PRELOAD=", path.as_os_str().as_bytes());
        // The driver replaces nothing of ASan's, so it may come before a runtime that is loaded.
        append(environment, b"ASAN_OPTIONS=", b"verify_asan_link_order=0");
        self.image.path().into()
    }
}

fn append(environment: &mut Vec<Vec<u8>>, name: &[u8], item: &[u8]) {
    let index = environment.iter().position(|variable| variable.starts_with(name)).unwrap_or_else(|| {
        environment.push(name.into());
        environment.len() - 1
    });
    environment[index].extend([b":", item].concat());
}

/// A driver in memory. A run inherits it, so that it has the same name in every worker and leaves nothing behind.
pub(crate) struct Driver {
    callee: Callee,
    file: File,
    /// What a process's mappings call it.
    pub mapped_path: PathBuf,
    image: Arc<Image>,
    /// The offsets in the program at which its fuzzer's hooks now return at once.
    muted: Vec<u64>,
}

impl Driver {
    /// Stands for the place that `delivery` gives.
    pub(crate) const DELIVERY: Site = Site { module: ModuleId(u32::MAX), offset: 0 };

    pub(crate) fn of(setup: &Setup) -> Result<Option<Self>, StartError> {
        let Some(callee) = Callee::of(setup)? else { return Ok(None) };
        let store = || -> io::Result<_> {
            let mut written = File::from(memfd_create(DRIVER, MFdFlags::MFD_CLOEXEC)?);
            written.write_all(&callee.driver(Self::descriptor()))?;
            // The kernel runs no file that is open for writing.
            let link = descriptor_path(written.as_raw_fd() as u32);
            Ok((File::open(&link)?, fs::read_link(link)?))
        };
        let (file, mapped_path) = store().during("store the driver")?;
        let image = Arc::new(Image::open(&descriptor_path(file.as_raw_fd() as u32))?);
        Ok(Some(Self { callee, file, mapped_path, image, muted: Vec::new() }))
    }

    /// The number under which a run inherits it.
    fn descriptor() -> u32 {
        caps::descriptors() - 1
    }

    /// The program to start with this environment, and the file that it must be given.
    pub(crate) fn launched(&self, environment: &mut Vec<Vec<u8>>) -> (PathBuf, Passed<BorrowedFd<'_>>) {
        let program = self.callee.launched(descriptor_path(Self::descriptor()), environment);
        let outlives_exec = !self.callee.image.is_library();
        (program, Passed { file: self.file.as_fd(), descriptor: Self::descriptor(), outlives_exec })
    }

    pub(crate) fn is_of_harness(&self) -> bool {
        matches!(self.callee.plan, Plan::Harness(_))
    }

    /// Those of the first process, whose program is the callee. The driver is none of them.
    pub(crate) fn choose_modules(
        &mut self,
        setup: &Setup,
        first: &Executed,
        images: &mut Images,
    ) -> Result<Vec<Module>, StartError> {
        let linked: Vec<_> = first.linked.iter().filter(|path| **path != self.mapped_path).cloned().collect();
        self.check_functions(&linked, images)?;
        images.add(&self.mapped_path, self.image.clone());
        let (program, loaded_later) = (self.callee.path.clone(), first.loaded_later.clone());
        let seen = Executed { program, named: None, by_first_process: true, linked, loaded_later };
        let mut modules = modules::choose(setup, &[seen], images)?;
        self.leave_out_engine(&mut modules[0]);
        Ok(modules)
    }

    /// Refuses a function that none of the loaded files has.
    fn check_functions(&self, loaded: &[PathBuf], images: &mut Images) -> Result<(), StartError> {
        let Plan::Calls(calls) = &self.callee.plan else { return Ok(()) };
        let images: Vec<_> = loaded.iter().filter_map(|path| images.open(path).ok()).collect();
        let is_exported = |name: &str| images.iter().any(|image| image.exports().any(|export| export == name));
        let Some((name, _)) = calls.functions().find(|(name, _)| !is_exported(name)) else { return Ok(()) };
        let (library, name) = (self.callee.image.path().into(), name.to_owned());
        if self.callee.image.symbol(&name).is_some() {
            return Err(StartError::NotExported { library, name });
        }
        let likeness = |export: &str| strsim::jaro_winkler(&name.to_lowercase(), &export.to_lowercase());
        let mut ranked: Vec<_> =
            self.callee.image.exports().map(|one| (one.contains(&name), likeness(one), one)).collect();
        ranked.sort_by(|one, other| other.0.cmp(&one.0).then(other.1.total_cmp(&one.1)).then(one.2.cmp(other.2)));
        ranked.dedup();
        let nearest = ranked.iter().take(NEAREST_NAMES).map(|(.., export)| export.escape_debug().to_string()).collect();
        Err(StartError::NoSuchFunction { library, name, nearest })
    }

    /// Takes a fuzzer's own code out of the program's coverage, and out of the way of its runs.
    fn leave_out_engine(&mut self, program: &mut Module) {
        let (Plan::Harness(harness), false) = (&self.callee.plan, program.image.is_library()) else { return };
        if let Some(code) = &mut program.code {
            let engine = engine::functions(&program.image, code, *harness);
            modules::keep_functions(Arc::make_mut(code), |function| !engine.contains(&function.start));
        }
        self.muted = engine::hooks(&program.image);
        program.image = Arc::new(program.image.filled(self.muted.iter().map(|&hook| hook..hook + 1), RETURN));
    }

    /// Makes the code of a process that is at its entry point what `leave_out_engine` has made of its image.
    pub(crate) fn mute_hooks(&self, tid: Tid, mappings: &[Mapping]) -> io::Result<()> {
        let Some(bias) = bias_among(mappings, &self.callee.path, &self.callee.image) else { return Ok(()) };
        self.muted.iter().try_for_each(|offset| tid.patch(bias.wrapping_add(*offset), RETURN).map(drop))
    }

    /// Keywords of the code under test: none of a fuzzer's, and also those of the libraries that a harness calls.
    pub(crate) fn tokens(&self, modules: &[Module]) -> Vec<Vec<u8>> {
        let image = &self.callee.image;
        let own = match modules[0].code.as_ref().filter(|_| !image.is_library()) {
            Some(code) => image.filled(engine::constants(image, &image.code_map().functions, code), 0).tokens(),
            None => image.tokens(),
        };
        let is_called = |module: &&Module| {
            let is_needed = image.needed().any(|name| module.image.soname() == Some(name) || *name == *module.name);
            self.is_of_harness() && module.code.is_some() && is_needed
        };
        let of_libraries = modules.iter().filter(is_called).take(MAX_LIBRARIES_WITH_TOKENS);
        own.into_iter().chain(of_libraries.flat_map(|library| library.image.tokens())).collect()
    }

    /// The address in a process at which the part of a run begins that depends on its input.
    pub(crate) fn delivery(&self, mappings: &[Mapping]) -> Option<u64> {
        Some(bias_among(mappings, &self.mapped_path, &self.image)?.wrapping_add(self.image.symbol("deliver")?.offset))
    }
}

fn descriptor_path(descriptor: u32) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

fn bias_among(mappings: &[Mapping], path: &Path, image: &Image) -> Option<u64> {
    modules::bias(image, modules::code_files(mappings).find(|mapping| mapping.path == path)?)
}
