//! Most mutants need no process of their own, and each can still be accounted for.

use crate::support::{Ended, Scene, fixture, number};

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

/// A campaign of mutants alone on a program whose `main` is `body`. One first byte in 256 makes `rare` 1, with no branch.
fn mutate(body: &str, flags: &str, options: &str) -> (Scene, Ended) {
    let scene = Scene::new();
    let rare = "volatile int index = (getchar() * 7 + 3) & 255, rare = (index + 1) >> 8;";
    scene.write("rare.c", format!("#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {rare} {body} }}"));
    scene.write("seeds/one", "a");
    scene.shell(&format!("cc -O1 {flags} rare.c -o rare")).exits(0);
    let limits = "-j 1 -s 1 -t 10s --unit none --until-alarm -E 2000000";
    let ended = scene.spandrel(&format!("run -o out {limits} {options} -i seeds -- ./rare"));
    (scene, ended.exits(1))
}

#[test]
fn a_rare_write_past_a_block_is_caught_by_its_canary() {
    let (scene, ended) = mutate("((volatile char *)malloc(255))[index] = 1;", "", "");
    ended.says("heap");
    let caught = scene.log("out", "check").into_iter().find(|check| check["failure"].is_string()).unwrap();
    assert!(number(&caught["quick_runs"]) > 0, "{caught}");
}

#[test]
fn a_failure_that_takes_no_branch_and_raises_no_signal_is_not_uneventful() {
    mutate("return 3 * rare;", "", "--fail-on status=3").1.says("status=3");
    mutate("fprintf(stderr, \"BUG%d\", rare);", "", "--fail-on stderr=BUG1").1.says("stderr=BUG1");
    mutate("static void *volatile kept[2]; kept[index & 1] = malloc(1); kept[1] = 0;", "", "--leaks").1.says("leak in");
}

#[test]
fn a_sanitizer_that_recovers_is_heard_in_every_mutant() {
    let (scene, ended) = mutate("volatile int sum = 2147483647 + rare;", "-fsanitize=undefined", "");
    ended.says("undefined behaviour");
    assert!(number(&scene.status("out")["quick"]["runs"]) > 0);
}

#[test]
fn a_test_costs_the_large_block_that_it_fills_and_not_one_that_it_only_allocates() {
    let scene = Scene::new();
    scene.compile("clears_memory.c", "-O2 -fno-builtin");
    let [allocating, filling] = ["a", "f"].map(|letter| {
        scene.write(letter, letter);
        scene.spandrel(&format!("run -o {letter}.out --stdin {letter} -j 1 -E 4 -t 5000 -- ./clears_memory")).exits(0);
        number(&scene.log(&format!("{letter}.out"), "survey")[0]["later_steps"])
    });
    assert!(filling > 1000 * allocating, "{allocating} and {filling} steps");
}

#[test]
fn a_program_that_waits_for_its_input_with_select_runs_quickly() {
    let scene = Scene::new();
    scene.compile("selects.c", "-O2");
    scene.write("seed", "some keys");
    let command = "run --json -o out -j 1 -s 1 -t 10s --unit none -E 5000 --stdin seed --vary stdin -- ./selects";
    let quick = &scene.spandrel(command).exits(0).json()["quick"];
    assert!(quick["share"].as_f64().unwrap() > 0.8 && number(&quick["rechecked"]) > 0, "{quick}");
}
