//! Workers, shards and restarts change nothing in the tests.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::search::scene;
use crate::support::{Running, Scene, children, is_alive, number, wait_for};

const SEARCH: &str = "paths words.c --function has_word --string text=8 --json -o out";
const PATHS: u64 = 18_730;

static ALONE: LazyLock<String> = LazyLock::new(|| {
    let scene = scene();
    scene.spandrel(&format!("{SEARCH} -j 1")).exits(0);
    scene.read("out/tests.jsonl")
});

#[track_caller]
fn assert_whole(scene: &Scene, summary: &Value) {
    assert_eq!((&summary["complete"], number(&summary["paths"])), (&true.into(), PATHS), "{summary}");
    assert!(scene.read("out/tests.jsonl") == *ALONE, "the tests differ from those of one worker");
    let journaled: u64 = scene.log("out", "finished").iter().map(|task| number(&task["paths"])).sum();
    assert_eq!(journaled, PATHS, "a path was journaled twice");
}

fn shares(summary: &Value) -> Vec<u64> {
    summary["paths_per_worker"].as_array().unwrap().iter().map(number).collect()
}

/// Starts one of two shards, and waits until it has done some work. It cannot finish while the other is missing.
fn start_half(scene: &Scene) -> Running {
    let half = scene.start(&format!("{SEARCH} -j 2 --shard 0/2"));
    // The first prefixes may be the other shard's, which gets short turns until they are done.
    wait_for("a path", || {
        let summary = scene.spandrel(&format!("{SEARCH} -j 1 --shard 1/2 -V 0.05")).exits(3).json();
        (number(&summary["paths"]) > 0).then_some(())
    });
    wait_for("two workers", || (children(half.pid()).len() == 2).then_some(()));
    half
}

#[test]
fn any_number_of_workers_writes_the_same_tests() {
    for workers in [2, 5, 16] {
        let scene = scene();
        let summary = scene.spandrel(&format!("{SEARCH} -j {workers}")).exits(0).json();
        assert_whole(&scene, &summary);
        let shares = shares(&summary);
        assert_eq!((shares.len() as u64, shares.iter().sum()), (workers, PATHS));
        assert!(shares.iter().all(|share| share * workers * 2 < PATHS * 3), "{shares:?}");
    }
}

#[test]
fn a_killed_search_resumes_with_other_workers_and_leaves_none_behind() {
    let scene = scene();
    let half = start_half(&scene);
    let workers = children(half.pid());
    half.stop(Signal::SIGKILL);
    wait_for("the workers to end", || workers.iter().all(|worker| !is_alive(*worker)).then_some(()));
    assert_eq!(scene.status("out")["complete"], false);
    assert_whole(&scene, &scene.spandrel("resume out -j 3 --json").exits(0).json());
}

#[test]
fn workers_that_die_or_hang_are_replaced() {
    let scene = scene();
    let half = start_half(&scene);
    let other = scene.start(&format!("{SEARCH} -j 1 --shard 1/2"));
    for (worker, signal) in children(half.pid()).into_iter().zip([Signal::SIGKILL, Signal::SIGSTOP]) {
        kill(worker, signal).unwrap();
    }
    let ended = half.wait().exits(0).says("killed by SIGKILL").says("silent for");
    other.wait().exits(0);
    assert_whole(&scene, &ended.json());
}

#[test]
fn shards_take_their_numbers_from_slurm_and_may_be_requeued() {
    let scene = scene();
    let task = |rank: u32| {
        let mut command: Command = scene.command(SEARCH);
        command.env("SLURM_PROCID", rank.to_string()).env("SLURM_STEP_NUM_TASKS", "3");
        scene.launch(command)
    };
    let (first, preempted) = (task(0), task(1));
    scene.status_when("out", |status| status["paths_per_worker"][1].is_u64());
    preempted.stop(Signal::SIGKILL);
    for ended in [first, task(2), task(1)].map(Running::wait) {
        let summary = ended.exits(0).json();
        assert_whole(&scene, &summary);
        assert!(shares(&summary).iter().all(|&share| share > PATHS / 4), "{summary}");
    }
}

#[test]
fn a_command_that_is_typed_into_a_slurm_shell_works_alone() {
    let scene = scene();
    let step = "export SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=40405";
    let search = "$SPANDREL paths words.c --function has_word --string text=3 -j 1";
    scene.shell(&format!("{step}; {search} -V 100 -o typed")).exits(0);
    // As when `srun` starts it from that shell.
    scene.shell(&format!("{step} SLURM_TASK_PID=$$; exec {search} -V 0.01 -o task")).exits(3).says("shard 0 of 4");
}

#[test]
fn a_prefix_that_ends_three_workers_is_set_aside() {
    let scene = scene();
    let mut search = scene.start("paths judges.c --function spin --max-steps 100000000000000 -j 1 --json -o out");
    // Starting takes a small part of this much processor time, so the worker is in the loop by then.
    let is_busy = |pid: &Pid| {
        let times = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap_or_default();
        times.split(' ').next().and_then(|nanoseconds| nanoseconds.parse().ok()) > Some(400_000_000u64)
    };
    wait_for("the search to give up", || {
        for worker in children(search.pid()).into_iter().filter(is_busy) {
            let _ = kill(worker, Signal::SIGKILL);
        }
        search.has_ended().then_some(())
    });
    search.wait().exits(3).says("set aside after it had ended 3 workers");
    assert_eq!(scene.log("out", "set_aside").len(), 1);
}
