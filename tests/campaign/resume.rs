//! Going on after a kill, a stop or a rebuild.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Scene, fixture, number};

const KILLS: u64 = 20;
const RUNS_PER_KILL: u64 = 100;
/// More than any one job may make, so that the limit cuts none short that came before the last kill.
const RUNS_AFTER_KILLS: u64 = 1500;

/// Unlike digests, these show where two campaigns part.
fn results(scene: &Scene, folder: &str) -> Vec<Value> {
    let mut results = scene.log(folder, "survey,exploration,lift");
    for result in &mut results {
        result["record"].take();
        result["micros"].take();
    }
    results
}

#[test]
fn twenty_kills_leave_no_trace() {
    let scene = Scene::new();
    let seeds = fixture("subjects/seeds/cut");
    let run = |folder: &str| format!("run --json -j 1 -s 7 -t 10s -i {} -o {folder} -- cut", seeds.display());
    let mut runs = 0;
    // The campaign has no limit yet, so that it cannot end before a kill however late that comes.
    for kill in 0..KILLS {
        let running = scene.start(&if kill % 2 == 0 { run("shaken") } else { "resume shaken".into() });
        // Every third kill comes while the stretch is still being set up.
        if kill % 3 != 1 {
            scene.status_when("shaken", |status| number(&status["runs"]) > runs.max(kill * RUNS_PER_KILL));
        }
        // This only spreads the kills. Any moment must do.
        std::thread::sleep(Duration::from_millis(kill * 7 % 40));
        assert_eq!(running.stop(Signal::SIGKILL).code, None);
        let status = scene.status("shaken");
        assert_eq!(status["state"], "interrupted");
        runs = number(&status["runs"]);
    }
    let limit = runs + RUNS_AFTER_KILLS;
    let shaken = scene.spandrel(&format!("resume --json shaken -E {limit}")).exits(0).json();
    let calm = scene.spandrel(&run(&format!("calm -E {limit}"))).exits(0).json();
    assert!(number(&calm["lifts"]["effective"]) > 0, "{calm}");
    let [shaken_results, calm_results] = ["shaken", "calm"].map(|folder| results(&scene, folder));
    for (shaken, calm) in shaken_results.iter().zip(&calm_results) {
        assert_eq!(shaken, calm);
    }
    assert_eq!(shaken_results.len(), calm_results.len());
    assert_eq!(shaken["digest"], calm["digest"]);
    scene.shell("diff -r calm/tests shaken/tests").exits(0);
}

#[test]
fn a_signal_stops_it_cleanly_and_the_same_command_goes_on() {
    let scene = Scene::new();
    scene.write("table", "a:b:c\n");
    let mut runs = 0;
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let running = scene.start("run -o out -j 2 --stdin table -- cut -d: -f2");
        scene.status_when("out", |status| number(&status["runs"]) > runs);
        running.stop(signal).says("by a signal");
        let status = scene.status("out");
        assert_eq!(status["state"], "stopped");
        runs = number(&status["runs"]);
    }
    assert_eq!(scene.log("out", "created").len(), 1);
    scene.spandrel("run -o out --stdin table -- cut -d: -f3").exits(2).says("another command");
    scene.spandrel("run -o out --stdin table -- paste -d: -f2").exits(2).says("another command");
    assert_eq!(number(&scene.status("out")["runs"]), runs);
}

#[test]
fn a_rebuilt_program_keeps_its_tests_and_history() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O0");
    scene.write("seeds/bad", "boom\n");
    scene.write("seeds/good", "# fine\n");
    let before = scene.spandrel("run --json -o out -j 1 -E 300 -i seeds -- ./reader").exits(1).json();
    scene.shell("cp -r out/tests kept").exits(0);

    scene.compile("reader.c", "-O2 -DFIXED");
    let replayed = scene.spandrel("replay --json out").says("reader has changed").json();
    assert_eq!(replayed["alarms"][0]["reproduced"], false);
    scene.spandrel("replay out").says("no longer reproduces");

    let after = scene.spandrel("resume --json out -E 600").says("reader has changed").json();
    assert_eq!(after["alarms"], before["alarms"]);
    assert_ne!(after["blocks"]["total"], before["blocks"]["total"]);
    assert!(number(&after["blocks"]["covered"]) <= number(&after["blocks"]["total"]));
    scene.shell("cd kept; for test in *; do diff -r -x expect $test ../out/tests/$test; done").exits(0);
}

#[test]
fn an_upgraded_library_is_noticed() {
    let scene = Scene::new();
    scene.write("main.c", "int count(void); int main(void) { return count(); }");
    scene.write("count.c", "#include <stdio.h>\nint count(void) { return getchar() == MARK; }");
    scene.write("seeds/one", "x");
    let library = |mark| scene.shell(&format!("cc -shared -fPIC -DMARK={mark} count.c -o libcount.so")).exits(0);
    library(1);
    scene.shell("cc main.c -L. -lcount -Wl,-rpath,\"$PWD\" -o main").exits(0);
    scene.spandrel("run -o out -j 1 -E 20 -i seeds -- ./main").exits(0);
    library(2);
    scene.spandrel("resume out -E 40").exits(0).says("libcount.so has changed");
}
