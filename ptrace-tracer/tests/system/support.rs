//! Building small programs, and running a test again as a process of its own.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use spandrel_context::{ModuleId, Site};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};
use spandrel_ptrace_tracer::{Screened, Screening, Setup, Tracer};
use tempfile::TempDir;

/// For runs that end by themselves.
pub(crate) const LIMIT: Duration = Duration::from_secs(10);

pub(crate) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{name}.c"))
}

/// Returns its stdout.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout
}

pub(crate) struct Program {
    pub folder: TempDir,
    pub setup: Setup,
}

impl Program {
    pub(crate) fn build(name: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join(name);
        succeed(Command::new("cc").args(["-O2", "-w", "-o"]).arg(&program).arg(source(name)).args(flags));
        Self { folder, setup: Setup { program, clock_seconds: 1_700_000_000, ..Setup::default() } }
    }

    pub(crate) fn start(&self) -> Tracer {
        Tracer::start(&self.setup).unwrap()
    }
}

pub(crate) fn with_args(args: &[&str]) -> SystemTest {
    SystemTest { args: args.iter().map(|&argument| argument.into()).collect(), ..SystemTest::default() }
}

pub(crate) fn file(path: &str, bytes: &[u8]) -> TestFile {
    TestFile { path: path.into(), kind: FileKind::Plain, bytes: bytes.into() }
}

/// What quick runs say of each test.
pub(crate) fn screen(
    tracer: &mut Tracer,
    screening: Screening,
    tests: &[SystemTest],
    limit: Duration,
) -> Vec<Screened> {
    let mut verdicts = vec![None; tests.len()];
    while let Some(first) = verdicts.iter().position(Option::is_none) {
        tracer.screen(screening, &tests[first..], &mut verdicts[first..], limit).unwrap();
    }
    verdicts.into_iter().flatten().collect()
}

pub(crate) fn function(tracer: &Tracer, name: &str) -> Site {
    let mut covered = (0..).zip(tracer.modules()).filter(|(_, module)| module.code.is_some());
    let found = covered.find_map(|(id, module)| Some((id, module.image.symbol(name)?)));
    let (id, symbol) = found.unwrap_or_else(|| panic!("no covered module has {name}"));
    Site { module: ModuleId(id), offset: symbol.offset as u32 }
}

/// A command that runs one of these tests in a copy of this program that any user may start.
pub(crate) fn again(test: &str, folder: &Path) -> Command {
    let copy = folder.join("tests");
    fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
    // Another thread's fork would keep our own writing descriptor open, and the copy busy.
    succeed(Command::new("cp").arg(env::current_exe().unwrap()).arg(&copy));
    let mut command = Command::new(copy);
    command.args(["--exact", test, "--nocapture"]).current_dir(folder).env(AGAIN, folder);
    command
}

/// A library for `LD_PRELOAD`, under which the kernel seems to offer that version of Landlock.
pub(crate) fn old_landlock(folder: &Path, abi: u32) -> PathBuf {
    let library = folder.join(format!("landlock-{abi}.so"));
    let flags = ["-shared", "-fpic", "-w", &format!("-DABI={abi}"), "-o"];
    succeed(Command::new("cc").args(flags).arg(&library).arg(source("old_landlock")));
    library
}

const AGAIN: &str = "SPANDREL_TEST_AGAIN";

/// In the process that `again` starts, the folder that it was given.
pub(crate) fn is_again() -> Option<PathBuf> {
    env::var_os(AGAIN).map(PathBuf::from)
}
