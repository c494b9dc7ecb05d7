//! Workers that die or hang, and shards that share a folder.

use std::collections::BTreeSet;
use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::WITH_RUNS;
use crate::support::{Running, Scene, children, fixture, is_alive, number, wait_for};

const MAX_BATCH_RUNS: u64 = 1024;

fn descendants(parent: Pid) -> Vec<Pid> {
    children(parent).into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

fn busy_campaign(scene: &Scene, options: &str) -> Running {
    scene.write("table", "a:b:c\n");
    let running = scene.start(&format!("run -o out {options} --unit none --stdin table -- cut -d: -f2"));
    scene.status_when("out", |status| number(&status["runs"]) > 100);
    running
}

#[test]
fn a_worker_that_dies_or_hangs_is_replaced_and_its_job_is_done_again() {
    let scene = Scene::new();
    let running = busy_campaign(&scene, "-j 1 -t 100");
    // A worker that dies between two jobs costs none, and leaves no record.
    wait_for("a loss", || {
        let is_lost = !scene.log("out", "lost").is_empty();
        if let Some(worker) = children(running.pid()).first().filter(|_| !is_lost) {
            kill(*worker, Signal::SIGKILL).unwrap();
            wait_for("its end", || (!children(running.pid()).contains(worker)).then_some(()));
            // A loss is journaled before the next worker's runs.
            let runs = number(&scene.status("out")["runs"]);
            scene.status_when("out", |status| number(&status["runs"]) > runs + MAX_BATCH_RUNS);
        }
        is_lost.then_some(())
    });
    kill(children(running.pid())[0], Signal::SIGSTOP).unwrap();
    let is_silence = |loss: &Value| loss["cause"].as_str().unwrap().starts_with("silent");
    let lost = wait_for("a silence", || Some(scene.log("out", "lost")).filter(|lost| lost.iter().any(is_silence)));
    assert_eq!(lost[0]["cause"], "killed by SIGKILL");
    wait_for("their jobs", || {
        let results = scene.log("out", WITH_RUNS);
        let is_redone = |loss: &Value| {
            results
                .iter()
                .any(|result| result["job"] == loss["job"] && number(&result["record"]) > number(&loss["record"]))
        };
        lost.iter().all(is_redone).then_some(())
    });
    assert_eq!(children(running.pid()).len(), 1);
    running.stop(Signal::SIGTERM).says("is replaced");
}

#[test]
fn a_job_that_costs_three_workers_is_set_aside() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -DSPINS");
    scene.write("seeds/endless", "spin\n");
    let running = scene.start("run -o out -j 1 -t 100s --system none --unit none -i seeds -- ./reader");
    for attempt in 1..=3 {
        scene.status_when("out", |_| scene.log("out", "issued").len() == attempt);
        kill(children(running.pid())[0], Signal::SIGKILL).unwrap();
    }
    scene.status_when("out", |status| status["jobs_set_aside"] == 1);
    running.stop(Signal::SIGTERM).says("is set aside");
}

#[test]
fn no_process_outlives_the_coordinator() {
    let scene = Scene::new();
    let running = busy_campaign(&scene, "-j 3");
    let family = wait_for("a program", || Some(descendants(running.pid())).filter(|family| family.len() > 3));
    running.stop(Signal::SIGKILL);
    wait_for("the end of every process", || family.iter().all(|process| !is_alive(*process)).then_some(()));
}

/// The wrapper stands for an init that never reaps, as in many containers.
#[test]
fn no_zombie_is_left_to_init() {
    let scene = Scene::new();
    scene.write(
        "orphan.c",
        "#include <unistd.h>\nint main(void) { char c; if (!fork()) pause(); return read(0, &c, 1); }",
    );
    scene.write("seeds/one", "x");
    scene.write(
        "init.py",
        "import ctypes, os, subprocess, sys\n\
         PR_SET_CHILD_SUBREAPER = 36\n\
         ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)\n\
         subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n\
         print(open(f'/proc/self/task/{os.getpid()}/children').read().split())",
    );
    let script = "cc orphan.c -o orphan; python3 init.py $SPANDREL run -o out -j 2 -t 10s -E 60 -i seeds -- ./orphan";
    assert_eq!(scene.shell(script).exits(0).stdout, "[]\n");
}

#[test]
fn shards_divide_the_work_and_are_shown_as_one() {
    let scene = Scene::new();
    let seeds = fixture("subjects/seeds/cut");
    let run = |shard| format!("run -o out -j 1 -s 3 -t 10s --shard {shard}/2 -i {} -- cut", seeds.display());
    let early = scene.start(&run(1));
    scene.status_when("out", |status| number(&status["tests"]) > 10);
    let late = scene.start(&run(0));
    wait_for("imports both ways", || {
        let importers = scene.log("out", "input").into_iter().filter(|input| input["from_shard"].is_u64());
        (importers.map(|input| number(&input["shard"])).collect::<BTreeSet<_>>().len() == 2).then_some(())
    });
    early.stop(Signal::SIGKILL);
    late.stop(Signal::SIGTERM);
    let status = scene.status("out");
    assert_eq!((&status["state"], &status["shards"]), (&"interrupted".into(), &2.into()));
    let results = scene.log("out", WITH_RUNS);
    assert_eq!(results.iter().filter_map(|result| result["runs"].as_u64()).sum::<u64>(), number(&status["runs"]));
    assert_eq!(scene.spandrel("replay --json out").json()["digest"], status["digest"]);
    let folders = fs::read_dir(scene.path("out/tests")).unwrap().flatten();
    let folders = folders.filter(|folder| !folder.file_name().to_string_lossy().starts_with('.'));
    assert_eq!(folders.count() as u64, number(&status["tests"]));
}

#[test]
fn a_limit_of_runs_holds_over_all_shards() {
    let scene = Scene::new();
    scene.write("seeds/one", "text\n");
    for shard in 0..3 {
        scene.spandrel(&format!("run -o out -j 1 -t 10s -E 200 --shard {shard}/3 -i seeds -- cat")).exits(0);
    }
    assert_eq!(scene.status("out")["runs"], 200);
}

#[test]
fn an_alarm_that_two_shards_raise_is_one() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/bad", "boom\n");
    let shards =
        [0, 1].map(|shard| scene.start(&format!("run -o out -j 1 -E 50 --shard {shard}/2 -i seeds -- ./reader")));
    for shard in shards {
        shard.wait().exits(1);
    }
    assert_eq!(scene.log("out", "alarm").len(), 2);
    assert_eq!(scene.status("out")["alarms"].as_array().unwrap().len(), 1);
    assert_eq!(fs::read_dir(scene.path("out/alarms")).unwrap().count(), 1);
}

#[test]
fn a_new_shard_joins_by_resume_after_a_mistake_or_an_early_kill() {
    let scene = Scene::new();
    scene.write("seeds/one", "text\n");
    scene.spandrel("run -o out -j 1 -t 10s -E 40 --shard 1/2 -i seeds -- cat").exits(0);
    scene.spandrel("resume out --shard 0/2 -x missing").exits(2);
    assert_eq!(scene.status("out")["state"], "stopped");
    // As a kill leaves it when the shard has only just taken its lock.
    fs::create_dir(scene.path("out/journal/0")).unwrap();
    scene.spandrel("resume out --shard 0/2").exits(0);
    let status = scene.status("out");
    assert_eq!((&status["state"], &status["runs"]), (&"stopped".into(), &40.into()));
}
