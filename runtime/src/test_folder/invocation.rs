//! How a shell starts a subject, without Spandrel.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use spandrel_core::subject::Subject;
use spandrel_image::Image;
use spandrel_ptrace_tracer::{Harness, sanitizer_runtimes};

use crate::program::bytes_of;

/// The file beside a library's test that makes its calls.
pub(crate) const C_FILE: &str = "repro.c";

pub(crate) enum Invocation {
    Command(PathBuf),
    /// It takes the name of a file that holds its input, as libFuzzer and AFL++'s driver do.
    Harness(PathBuf),
    Library(Link),
}

/// How a C file is linked to a library.
pub(crate) struct Link {
    pub library: PathBuf,
    /// The compiler and its flags.
    pub compiler: Vec<&'static str>,
    /// The name that the loader will look for, if that does not lead to the library in the library's own folder.
    pub missing_name: Option<Vec<u8>>,
}

impl Invocation {
    /// The file decides, since the builds of one campaign need not be of one kind.
    pub(crate) fn of(program: &Path, subject: &Subject) -> Self {
        let image = Image::open(program).ok();
        let has_harness = image.as_ref().map_or(*subject == Subject::Harness, |image| Harness::of(image).is_some());
        match image.filter(Image::is_library) {
            library if subject.calls().is_some() || library.is_some() && has_harness => {
                Self::Library(Link::to(program, library.as_ref()))
            }
            _ if has_harness && subject.is_function() => Self::Harness(program.into()),
            _ => Self::Command(program.into()),
        }
    }
}

impl Link {
    fn to(library: &Path, image: Option<&Image>) -> Self {
        let imports = image.map(Image::imports).unwrap_or_default();
        let uses = |prefix: &str| imports.iter().any(|import| import.name.starts_with(prefix));
        let runtimes = image.map(sanitizer_runtimes).unwrap_or_default();
        let has_clangs_runtime = runtimes.iter().any(|name| name.as_bytes().starts_with(b"libclang_rt"));
        let options = [
            (uses("__sanitizer_cov_"), "-fsanitize=fuzzer-no-link"),
            (uses("__asan_"), "-fsanitize=address"),
            (uses("__ubsan_"), "-fsanitize=undefined"),
            (has_clangs_runtime, "-shared-libsan"),
        ];
        // The file declares functions without their parameters, and those may be the C library's.
        let mut compiler = vec![if options[0].0 || has_clangs_runtime { "clang" } else { "cc" }];
        compiler.extend(["-g", "-w", "-std=gnu11", "-fno-builtin"]);
        compiler.extend(options.iter().filter(|(is_needed, _)| *is_needed).map(|(_, option)| *option));
        let is_missing =
            |name: &&OsStr| library.with_file_name(name).canonicalize().ok() != library.canonicalize().ok();
        let missing_name = image.and_then(Image::soname).filter(is_missing).map(bytes_of);
        Self { library: library.into(), compiler, missing_name }
    }

    /// The arguments that follow the C file. A function may be in a library that this one needs.
    pub(crate) fn arguments(&self) -> Vec<Vec<u8>> {
        let folder = self.library.parent().unwrap_or(Path::new("/"));
        let words = ["-Wl,--copy-dt-needed-entries,--allow-shlib-undefined", "-Xlinker", "-rpath", "-Xlinker"];
        words.map(Vec::from).into_iter().chain([folder, &self.library].map(bytes_of)).collect()
    }
}
