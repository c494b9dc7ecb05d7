//! Small functions, each with its options and its right result in a comment.

use serde_json::json;

use crate::search::Search;

#[track_caller]
fn case(name: &str, options: &str, code: i32) -> Search {
    Search::run(&format!("cases/{name}.c --function f {options}"), code)
}

#[test]
fn no_branch_waits_for_the_paths_under_its_neighbour() {
    let Search { scene, .. } = case("starvation", "--array a=40 --goal branches", 1).completes_with(5);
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
