//! Folders that a released build wrote: each past run is made again byte for byte, and each campaign goes on.
//!
//! The command line shows only part of a run's input, so this alone among these tests reads a journal itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use spandrel_core::events::Event;
use spandrel_core::outcome::{Ending, Limit};
use spandrel_core::state::{Campaign, PastEnding, PastRun};
use spandrel_core::system_test::{FileKind, SystemTest};
use spandrel_journal::{Access, Reader};

use crate::support::{Ended, SPANDREL, Scene, fixture, number};

const HASH_DIGITS: usize = 12;
const MORE_RUNS: usize = 60;

fn frozen(name: &str) -> PathBuf {
    fixture("campaign/frozen/format-1-runs").join(name)
}

/// Of the whole input and the ending. The bytes that are hashed are frozen with the journals; the types are not.
fn hash(test: &SystemTest, ending: Ending) -> String {
    let mut hasher = blake3::Hasher::new();
    let mut field = |name: &str, bytes: &[u8]| {
        hasher.update(format!("{name} {}\n", bytes.len()).as_bytes()).update(bytes);
    };
    test.args.iter().for_each(|arg| field("arg", arg));
    field("fixed", &test.fixed.to_le_bytes());
    field(if test.stdin_is_pipe { "pipe" } else { "stdin" }, &test.stdin);
    for variable in &test.env {
        field("name", &variable.name);
        field("value", &variable.value);
    }
    for file in &test.files {
        field("path", &file.path);
        match file.kind {
            FileKind::Plain => field("plain", &file.bytes),
            FileKind::Executable => field("executable", &file.bytes),
            FileKind::Folder => field("folder", &file.bytes),
        }
    }
    field("request", &test.request);
    match ending {
        Ending::Exited { code } => field("exited", &[code]),
        Ending::Signalled { signal } => field("signalled", &[signal]),
        Ending::TimedOut => field("timed out", b""),
        Ending::Capped(Limit::Memory) => field("capped", b"memory"),
        Ending::Capped(Limit::Output) => field("capped", b"output"),
        Ending::Capped(Limit::FileSize) => field("capped", b"file size"),
        Ending::Capped(Limit::Processes) => field("capped", b"processes"),
    }
    hasher.finalize().to_hex()[..HASH_DIGITS].into()
}

/// For each run, a hash for each ending that the journal allows. A released journal allows one.
fn hashes_of_runs(folder: &Path) -> Vec<Vec<String>> {
    let mut reader = Reader::open(&folder.join("journal/0"), Access::Read).unwrap();
    let (mut campaign, mut hashes) = (Campaign::default(), Vec::new());
    while let Some(record) = reader.next().unwrap() {
        let event = Event::decode(record.kind, record.payload).unwrap();
        for index in 0..event.run_count() {
            let run = campaign.past_run(&event, index);
            let PastRun { test, ending } =
                run.unwrap_or_else(|| panic!("run {} cannot be made again", hashes.len() + 1));
            hashes.push(match ending {
                PastEnding::Known(ending) => vec![hash(&test, ending)],
                PastEnding::Among { runs, .. } => runs.endings.iter().map(|&(ending, _)| hash(&test, ending)).collect(),
            });
        }
        campaign.apply(&event).unwrap();
    }
    hashes
}

/// A copy of a frozen folder, where it was recorded and with its program built anew.
struct Thawed {
    scene: Scene,
    name: &'static str,
}

impl Thawed {
    fn new(name: &'static str, program: &str) -> Self {
        let (scene, programs, folder) = (Scene::new(), frozen("programs"), frozen(name));
        scene.shell(&format!("cp -r '{}'/* '{}' .; ./build {program}", programs.display(), folder.display())).exits(0);
        Self { scene, name }
    }

    #[track_caller]
    fn spandrel(&self, words: &str) -> Ended {
        let mut command = Command::new(fixture("campaign/frozen/within"));
        command.args([".", SPANDREL, "sh", "-c", &format!("spandrel {words}")]);
        self.scene.launch(command).wait()
    }

    /// Asserts that the journal begins with the runs of the frozen folder `model`. Returns how many it has in all.
    #[track_caller]
    fn begins_as(&self, model: &str) -> usize {
        let (now, then) = (hashes_of_runs(&self.scene.path(self.name)), frozen(model).join("runs"));
        let then = fs::read_to_string(then).unwrap();
        assert_ne!(then, "");
        for (index, then) in then.lines().enumerate() {
            assert!(now[index].iter().any(|now| now == then), "run {} of {model}", index + 1);
        }
        now.len()
    }

    #[track_caller]
    fn replays_as(&self, model: &str) {
        let replayed = fs::read_to_string(frozen(model).join("replayed.jsonl")).unwrap();
        assert_ne!(replayed, "");
        for then in replayed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let now = self.spandrel(&format!("replay {} --run {} --json", self.name, then["run"])).json();
            for (field, value) in then.as_object().unwrap() {
                assert_eq!(&now[field], value, "{field} of run {}", then["run"]);
            }
        }
    }

    /// Checks the past runs before and after a resume with `options`.
    #[track_caller]
    fn goes_on(self, options: &str) -> Self {
        let name = self.name;
        let runs = self.begins_as(name);
        assert_eq!(runs, self.scene.read(&format!("{name}/runs")).lines().count());
        assert_eq!(runs as u64, number(&self.scene.status(name)["runs"]));
        self.replays_as(name);

        let resumed = self.spandrel(&format!("resume {name} -j 1 -E {} {options}", runs + MORE_RUNS));
        assert!(matches!(resumed.code, Some(0 | 1)), "{}{}", resumed.stdout, resumed.stderr);
        assert!(self.begins_as(name) >= runs + MORE_RUNS, "{}{}", resumed.stdout, resumed.stderr);
        let replayed = self.spandrel(&format!("replay {name}")).says("verified");
        assert!(matches!(replayed.code, Some(0 | 1)), "{}{}", replayed.stdout, replayed.stderr);
        self
    }
}

#[test]
fn mutants_with_their_trimmings_checks_and_triage() {
    Thawed::new("mutants", "tally").goes_on("");
}

#[test]
fn sentences_of_a_grammar() {
    Thawed::new("grammar", "tally").goes_on("");
}

#[test]
fn mutants_of_an_outside_command() {
    let thawed = Thawed::new("command", "tally");
    thawed.spandrel("resume command").exits(2).says("--system 'exec:tr a-y b-z; echo $SPANDREL_SEED'");
    thawed.goes_on("--system 'exec:tr a-y b-z; echo $SPANDREL_SEED'");
}

#[test]
fn lifts_of_both_mappings() {
    for mapping in ["match", "exact"] {
        Thawed::new(mapping, "gates").goes_on("--system mutate");
    }
}

#[test]
fn requests_and_a_lift_that_changes_their_length() {
    Thawed::new("server", "door").goes_on("");
}

#[test]
fn a_killed_batch_goes_on_with_the_mutants_that_it_would_have_made() {
    let thawed = Thawed::new("killed", "steady").goes_on("");
    thawed.begins_as("killed-resumed");
    thawed.replays_as("killed-resumed");
}

#[test]
fn seeds_that_wait_in_the_inbox_are_taken() {
    let Thawed { scene, .. } = Thawed::new("inbox", "steady").goes_on("");
    assert_eq!(scene.log("inbox", "input").len(), 3);
    assert_eq!(scene.read("inbox/tests/000001/args"), "-w\n12\n--label=first\nnotes.txt\n");
    assert!(scene.read("inbox/tests/000001/files/notes.txt").ends_with("# last line\n"));
    assert_eq!(fs::read(scene.path("inbox/tests/000002/files/more.bin")).unwrap(), b"\0\x01\0\x02\0\x03\xfd\xfc");
}

#[test]
fn a_path_search_keeps_its_tests_and_finds_only_the_rest() {
    for (name, paths) in [("paths-finished", 3_u64.pow(3)), ("paths-stopped", 3_u64.pow(7))] {
        let thawed = Thawed::new(name, "");
        let tests = format!("{name}/tests.jsonl");
        let then = thawed.scene.read(&tests);
        fs::remove_file(thawed.scene.path(&tests)).unwrap();
        assert_eq!(thawed.scene.status(name)["paths"], then.lines().count());
        assert_eq!(thawed.spandrel(&format!("resume {name} -j 1 --json")).exits(0).json()["paths"], paths);
        let finished = thawed.scene.log(name, "finished");
        assert_eq!(finished.iter().map(|task| number(&task["paths"])).sum::<u64>(), paths, "it was searched anew");

        let inputs = |line: &str| serde_json::from_str::<Value>(line).unwrap()["args"].take();
        let now: Vec<_> = thawed.scene.read(&tests).lines().map(inputs).collect();
        assert!(then.lines().map(inputs).all(|then| then.is_object() && now.contains(&then)));
        thawed.spandrel(&format!("replay {name}")).exits(0);
    }
}

#[test]
fn a_suite_passes_on_its_program_and_fails_on_another() {
    let thawed = Thawed::new("suite", "tally");
    assert_eq!(thawed.spandrel("check suite --json -- ./tally").exits(0).json()["passed"], 3);
    thawed.scene.shell("sed -i 's/letters++/letters += 5/' tally.c; ./build tally").exits(0);
    assert_eq!(thawed.spandrel("check suite --json -- ./tally").exits(1).json()["changed"], 3);
}
