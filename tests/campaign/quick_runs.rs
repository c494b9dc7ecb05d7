//! Most mutants need no process of their own, and each can still be accounted for.

use crate::support::{Scene, fixture, number};

#[test]
fn status_gives_their_share_and_the_reasons_for_the_rest() {
    let scene = Scene::new();
    let seeds = fixture("subjects/seeds/cut");
    let command = format!("run --json -o out -j 1 -s 1 -t 10s --unit none -E 30000 -i {} -- cut", seeds.display());
    let quick = &scene.spandrel(&command).exits(0).json()["quick"];
    assert!(quick["share"].as_f64().unwrap() > 0.8 && number(&quick["rechecked"]) > 0, "{quick}");
    assert!(quick["forked"].as_object().unwrap().keys().any(|reason| reason.contains("new")), "{quick}");
    scene.spandrel("status out").exits(0).says("quick").says("the rest");

    let batches = scene.log("out", "mutations");
    let long = batches.iter().max_by_key(|batch| number(&batch["runs"])).unwrap();
    assert!(number(&long["runs"]) > 100 && long["digest"].is_string(), "{long}");
    for run in (number(&long["first_run"])..).step_by(23).take(4) {
        assert_eq!(scene.spandrel(&format!("replay --json out --run {run}")).exits(0).json()["same"], true);
    }
}

#[test]
fn a_program_with_threads_is_forked_and_status_says_why() {
    let scene = Scene::new();
    scene.compile("habits/threads.c", "-O1 -pthread");
    scene.write("seeds/one", "innocent");
    let quick =
        &scene.spandrel("run --json -o out -j 1 --unit none -E 300 -i seeds -- ./threads").exits(0).json()["quick"];
    assert_eq!(quick["runs"], 0);
    assert!(quick["forked"].as_object().unwrap().keys().any(|reason| reason.contains("thread")), "{quick}");
}

/// The one byte that does harm takes no branch, and too few mutants have it for a sample with guard pages to meet it.
#[test]
fn a_rare_write_past_a_block_is_caught_by_its_canary() {
    let scene = Scene::new();
    let source = "#include <stdio.h>\n#include <stdlib.h>\n\
        int main(void) { volatile char *table = malloc(255); table[(getchar() * 7 + 3) & 255] = 1; }";
    scene.write("rare.c", source);
    scene.write("seeds/one", "a");
    scene.shell("cc -O1 rare.c -o rare").exits(0);
    let command = "run -o out -j 1 -s 1 -t 10s --unit none --until-alarm -E 2000000 -i seeds -- ./rare";
    scene.spandrel(command).exits(1).says("heap");
    assert!(scene.log("out", "check").iter().any(|check| number(&check["quick_runs"]) > 0));
}
