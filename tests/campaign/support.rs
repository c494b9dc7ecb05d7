//! A scratch folder in which a test builds small programs and types commands.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const SPANDREL: &str = env!("CARGO_BIN_EXE_spandrel");
/// Only so that a broken test ends. No test depends on how fast the machine is.
const PATIENCE: Duration = Duration::from_secs(240);

/// A path within the repository's `tests/`.
pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(path)
}

/// Polls until `condition` gives a value.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut condition: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = condition() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn children(parent: Pid) -> Vec<Pid> {
    let list = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    list.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

/// A zombie is not.
pub(crate) fn is_alive(process: Pid) -> bool {
    fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) struct Scene {
    folder: TempDir,
    commands: AtomicU32,
}

impl Scene {
    pub(crate) fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), commands: AtomicU32::new(0) }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    #[track_caller]
    pub(crate) fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Builds `tests/programs/SOURCE` as `./STEM`.
    #[track_caller]
    pub(crate) fn compile(&self, source: &str, flags: &str) {
        let source = fixture("programs").join(source);
        let compiler = if source.extension().unwrap() == "c" { "cc" } else { "c++" };
        let mut command = Command::new(compiler);
        command.arg(&source).arg("-o").arg(source.file_stem().unwrap()).args(flags.split_whitespace());
        self.launch(command).wait().exits(0);
    }

    /// Spandrel with these words as its arguments. A campaign gets a random seed, lest the clock choose one.
    pub(crate) fn command(&self, words: &str) -> Command {
        let mut words = Vec::from_iter(words.split_whitespace());
        if words.first() == Some(&"run") && !words.iter().take_while(|&&word| word != "--").any(|&word| word == "-s") {
            words.splice(1..1, ["-s", "1"]);
        }
        let mut command = Command::new(SPANDREL);
        command.args(words).env("LANG", "C");
        command
    }

    #[track_caller]
    pub(crate) fn spandrel(&self, words: &str) -> Ended {
        self.start(words).wait()
    }

    pub(crate) fn start(&self, words: &str) -> Running {
        self.launch(self.command(words))
    }

    /// Runs a script of the test's own, in which `$SPANDREL` is the binary.
    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> Ended {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("SPANDREL", SPANDREL).env("LANG", "C");
        self.launch(command).wait()
    }

    pub(crate) fn launch(&self, mut command: Command) -> Running {
        let number = self.commands.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.path(&format!(".{name}{number}")));
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env("XDG_STATE_HOME", self.path(".state"));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Running { child: command.spawn().unwrap(), typed: format!("{command:?}"), stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn status(&self, folder: &str) -> Value {
        let status = self.spandrel(&format!("status {folder} --json")).exits(0).json();
        // Tests compare digests, and two that are missing would be equal.
        assert!(status["digest"].is_string(), "{status}");
        status
    }

    /// Waits until a campaign that is starting or running has a status that `holds`.
    #[track_caller]
    pub(crate) fn status_when(&self, folder: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for("a status", || {
            let ended = self.spandrel(&format!("status {folder} --json"));
            (ended.code == Some(0)).then(|| ended.json()).filter(&holds)
        })
    }

    /// The journal's events of these comma-separated kinds.
    #[track_caller]
    pub(crate) fn log(&self, folder: &str, kinds: &str) -> Vec<Value> {
        let ended = self.spandrel(&format!("log {folder} --json --kind {kinds}")).exits(0);
        ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Dropping it kills the process.
pub(crate) struct Running {
    child: Child,
    typed: String,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Running {
    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub(crate) fn stop(mut self, signal: Signal) -> Ended {
        if !self.has_ended() {
            kill(self.pid(), signal).unwrap();
        }
        self.wait()
    }

    #[track_caller]
    pub(crate) fn wait(mut self) -> Ended {
        let status = wait_for(&self.typed, || self.child.try_wait().unwrap());
        let text = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        Ended { typed: self.typed.clone(), code: status.code(), stdout: text(&self.stdout), stderr: text(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Ended {
    typed: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}{}", self.typed, self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert_ne!(text, "", "any output says that");
        let is_said = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(is_said, "{} does not say {text:?}:\n{}{}", self.typed, self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }
}

/// A count in a status or an event.
#[track_caller]
pub(crate) fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}
