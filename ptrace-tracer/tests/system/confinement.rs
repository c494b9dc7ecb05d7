//! What a program can reach, tried only on a file, a process and a socket of the test's own.

use std::{
    fs::{self, File},
    io::Read,
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use spandrel_core::outcome::Ending;
use spandrel_ptrace_tracer::{Setup, Tracer, remove_leftovers};

use crate::support::{LIMIT, Program, again, is_again, old_landlock, succeed, with_args};

const NOBODY: u32 = 65534;
/// The ids that a run is shown lie above this, and name no process.
const HIGHEST_REAL_ID: u32 = 1 << 22;

/// The attempts that succeeded, one a line, and those that were noted as denied. `folder` holds the file.
fn attempts(setup: &Setup, folder: &Path) -> (String, Vec<String>) {
    let file = folder.join("precious");
    fs::write(&file, "precious").unwrap();
    // Its time of change moves in ticks, and so may not show a prompt write.
    let changed =
        || file.metadata().map(|status| (status.ctime(), status.ctime_nsec(), status.len(), status.mode())).ok();
    let before = changed();
    let mut bystander = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let test = with_args(&[file.to_str().unwrap(), &bystander.id().to_string(), &port.to_string()]);

    let mut tracer = Tracer::start(setup).unwrap();
    let survey = tracer.survey(&test, LIMIT).unwrap();
    assert_eq!(survey.run.ending, Ending::Exited { code: 0 });
    let is_confined = !setup.unconfined && setup.allow_write.is_empty();
    if is_confined {
        assert_eq!(tracer.run_captured(&test, LIMIT).unwrap().1, survey.stdout);
        assert_eq!(tracer.run_plain(&test, LIMIT).unwrap().stdout, survey.stdout);
        assert_eq!(changed(), before);
    }
    assert_eq!(bystander.wait().unwrap().success(), !setup.unconfined);
    (String::from_utf8(survey.stdout).unwrap(), survey.denied)
}

#[test]
fn nothing_outside_the_run_can_be_harmed() {
    let (succeeded, denied) = {
        let program = Program::build("reaches_out", &[]);
        attempts(&program.setup, program.folder.path())
    };
    assert_eq!(succeeded, "");
    assert!(denied.iter().any(|what| what.starts_with("write ") && what.ends_with("/precious")), "{denied:?}");
    assert!(denied.contains(&"socket".into()), "{denied:?}");
}

#[test]
fn the_same_holds_for_an_unprivileged_user() {
    if let Some(folder) = is_again() {
        let setup = Setup { program: folder.join("reaches_out"), ..Setup::default() };
        return assert_eq!(attempts(&setup, &folder).0, "");
    }
    let program = Program::build("reaches_out", &[]);
    let mut command = again("confinement::the_same_holds_for_an_unprivileged_user", program.folder.path());
    if nix::unistd::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).env_remove("TMPDIR");
    }
    assert!(succeed(&mut command).contains("1 passed"));
}

#[test]
fn the_same_holds_on_the_first_versions_of_landlock() {
    if let Some(folder) = is_again() {
        let setup = Setup { program: folder.join("reaches_out"), ..Setup::default() };
        return assert_eq!(attempts(&setup, &folder).0, "");
    }
    let program = Program::build("reaches_out", &[]);
    let folder = program.folder.path();
    for abi in [1, 2] {
        let mut command = again("confinement::the_same_holds_on_the_first_versions_of_landlock", folder);
        assert!(succeed(command.env("LD_PRELOAD", old_landlock(folder, abi))).contains("1 passed"));
    }
}

#[test]
fn confinement_can_be_relaxed() {
    let program = Program::build("reaches_out", &[]);
    let folder = program.folder.path();
    let (allowed, _) = attempts(&Setup { allow_write: vec![folder.into()], ..program.setup.clone() }, folder);
    assert!(allowed.contains("open(file, O_WRONLY)") && !allowed.contains("connect"), "{allowed}");
    let (unconfined, _) = attempts(&Setup { unconfined: true, ..program.setup.clone() }, folder);
    assert!(["open(file", "kill(", "connect("].iter().all(|attempt| unconfined.contains(attempt)), "{unconfined}");
}

fn is_running(id: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", id.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

fn eventually(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn no_process_outlives_its_run() {
    let program = Program::build("lingers", &[]);
    let mut tracer = program.start();
    let (run, id) = tracer.run_captured(&with_args(&[]), LIMIT).unwrap();
    assert_eq!(run.ending, Ending::Exited { code: 0 });
    let id = String::from_utf8(id).unwrap();
    assert!(id.trim().parse::<u32>().unwrap() <= HIGHEST_REAL_ID && !is_running(&id), "{id}");
}

#[test]
fn nothing_outlives_a_killed_tracer() {
    if let Some(folder) = is_again() {
        let setup = Setup { program: folder.join("lingers"), allow_write: vec![folder.clone()], ..Setup::default() };
        let test = with_args(&[folder.join("id").to_str().unwrap()]);
        Tracer::start(&setup).unwrap().run(&test, Duration::from_secs(600)).unwrap();
        return;
    }
    let program = Program::build("lingers", &[]);
    let folder = program.folder.path();
    let mut tracer =
        again("confinement::nothing_outlives_a_killed_tracer", folder).stdout(Stdio::null()).spawn().unwrap();
    eventually(|| fs::read(folder.join("id")).is_ok_and(|id| id.ends_with(b"\n")));
    let mut id = String::new();
    File::open(folder.join("id")).unwrap().read_to_string(&mut id).unwrap();
    let work: PathBuf = fs::read_link(format!("/proc/{}/cwd", id.trim())).unwrap();
    // Time for the run to end by itself, which would leave the kill nothing to prove.
    thread::sleep(Duration::from_millis(200));
    assert!(is_running(&id));
    tracer.kill().unwrap();
    tracer.wait().unwrap();
    eventually(|| !is_running(&id));
    eventually(|| {
        remove_leftovers();
        !work.parent().unwrap().exists()
    });
}
