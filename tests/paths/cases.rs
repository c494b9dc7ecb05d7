//! Small functions, each with its options and its right result in a comment.

use serde_json::json;

use crate::search::Search;

#[track_caller]
fn case(name: &str, options: &str, code: i32) -> Search {
    Search::run(&format!("cases/{name}.c --function f {options}"), code)
}

#[test]
fn no_branch_waits_for_the_paths_under_its_neighbour() {
    let Search { scene, summary, tests } = case("starvation", "--array a=40 --goal branches", 1);
    assert!(summary["complete"] == true && tests.len() < 10, "{summary}");
    let search = scene.start("paths cases/starvation.c --function f --array a=40 -j 1 -o all");
    scene.status_when("all", |status| status["paths"].as_u64() > Some(500));
    search.stop(nix::sys::signal::Signal::SIGINT).exits(1);
    let tests = scene.read("all/tests.jsonl");
    assert!([5, 6, 7].iter().all(|mode| tests.contains(&format!("\"mode\": {mode},"))));
    let tasks = scene.log("all", "finished");
    assert!(tasks[..10].iter().any(|task| task["failures"] == 1));
}

#[test]
fn the_first_test_waits_for_no_hard_query() {
    let scene = crate::search::scene();
    let _search = scene.start("paths cases/no-tests-division.c --function f -j 1 -o out");
    scene.status_when("out", |status| status["paths"].as_u64() > Some(0));
    assert!(scene.log("out", "finished")[0]["spawned"] != json!([]));
}

#[test]
fn each_kind_of_fault_is_found() {
    for (name, options, paths, causes) in [
        ("leak", "", 3, &["leak of the block allocated"][..]),
        ("malloc-fails", "--ignore leak", 2, &[]),
        ("literal-overread", "--range i=0..6", 2, &["access outside its object"]),
        ("literal-overread", "--range i=0..3", 1, &[]),
        ("member-memset", "--array m=1 --range n=0..6", 2, &["access outside its object"]),
        ("member-memset", "--array m=1 --range n=0..4", 1, &[]),
        ("one-over-x", "", 3, &["division by zero or overflow"]),
        ("overflow", "", 3, &["signed overflow", "bad shift"]),
        ("overflow", "--ignore overflow,shift", 1, &[]),
        ("uninitialised", "", 2, &["read of uninitialised memory"]),
        ("static-state", "--global st", 5, &["division by zero or overflow"]),
        ("stub-buffer", "--stub bus_read:out=buf[2]", 2, &["division by zero or overflow"]),
        ("volatile", "--global STATUS", 2, &["NULL or invalid pointer"]),
        ("mmio", "", 2, &[]),
        ("flexible-array", "--array p=1", 2, &[]),
        ("function-pointer", "--depth 1", 3, &[]),
        ("implicit-stub", "--stub rd", 2, &[]),
        ("unused-pointer", "--array d=1", 2, &[]),
        ("getenv-rand", "--goal branches", 3, &[]),
        ("time", "--goal branches", 2, &[]),
    ] {
        let search = case(name, options, (!causes.is_empty()).into()).completes_with(paths).passes_in_c("-w");
        let found: Vec<_> = search.tests.iter().filter_map(|test| test["cause"].as_str()).collect();
        assert_eq!(found, causes, "{name}");
    }
    case("stub-arguments", "--stub set_pwm", 0).notices("cases/stub-arguments.c", "s/set_pwm(100);/set_pwm(0);/");
}

#[test]
fn what_is_no_input_is_said() {
    let scene = crate::search::scene();
    let command = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -c cases/arm-target.c";
    scene.write("arm.json", json!([{"directory": ".", "file": "cases/arm-target.c", "command": command}]).to_string());
    for (number, (words, code, said)) in (0..).zip([
        ("alignment.c --array p=8", 0, "one fixed address and alignment"),
        ("arm-target.c --compile-commands arm.json", 0, "this machine's types hold"),
        ("cxx.cpp", 2, "is C++"),
        ("getenv-rand.c", 3, "Incomplete"),
        ("static-state.c", 0, "`st` starts as 0"),
        ("stub-buffer.c --stub bus_read:out=buf", 0, "fills only the first element"),
        ("time.c", 3, "the clock is read"),
    ]) {
        scene.spandrel(&format!("paths --function f -j 1 -o out{number} cases/{words}")).exits(code).says(said);
    }
}
