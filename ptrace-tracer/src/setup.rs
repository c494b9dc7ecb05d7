//! What a tracer is started with, and what it finds loaded.

use std::{path::PathBuf, sync::Arc};

use spandrel_core::port::Port;
use spandrel_core::subject::Subject;
use spandrel_core::system_test::{SystemTest, TestFile, Variable};
use spandrel_image::{CodeMap, Image};

#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Already found in PATH. Its symbolic links stay unresolved, because a Python venv depends on that.
    pub program: PathBuf,
    pub subject: Subject,
    /// What the program gets as `argv[0]`, if not its path.
    pub name: Option<PathBuf>,
    /// They come before each test's own, as `cut` does in `busybox cut`.
    pub leading_args: Vec<Vec<u8>>,
    /// The environment of every run. HOME and TMPDIR are added unless they are here.
    pub env: Vec<Variable>,
    /// Files that every working directory holds beside the test's own.
    pub support: Vec<TestFile>,
    /// The time at which every run starts, in seconds since 1970.
    pub clock_seconds: u64,
    /// Libraries to cover although they belong to the C or C++ runtime, by the start of their file name.
    pub cover: Vec<String>,
    /// Libraries to leave uncovered.
    pub skip: Vec<String>,
    /// Globs for function names. A library that defines such a function is covered, also if it is loaded later.
    pub focus: Vec<String>,
    /// The program is a server that listens on this port, and each test's messages are sent to it.
    pub port: Option<Port>,
    pub allow_write: Vec<PathBuf>,
    /// Files and trees that may be read beside the system's and the program's own code, with links resolved.
    pub allow_read: Vec<PathBuf>,
    /// Folders whose names may be listed.
    pub allow_list: Vec<PathBuf>,
    /// Runs may read anything, and what else confinement denies seems to succeed, without any effect outside. This
    /// tells what a denial causes. Their output may hold private data.
    pub lenient: bool,
    pub unconfined: bool,
    /// Each run reports its stderr.
    pub keeps_stderr: bool,
    /// Each quick run reports its stdout, and the files that it has written.
    pub keeps_output: bool,
    /// A test that is run once at the start, to find the program behind a wrapper and the libraries that it loads
    /// later. It decides the list of modules, so a campaign must always give the same one.
    pub dry_run: Option<SystemTest>,
}

/// The program or one of its libraries.
#[derive(Clone)]
pub struct Module {
    /// The file name.
    pub name: String,
    pub path: PathBuf,
    pub hash: [u8; 32],
    pub image: Arc<Image>,
    /// Present if the module is covered.
    pub code: Option<Arc<CodeMap>>,
}
