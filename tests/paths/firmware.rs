//! Code as firmware has it, with every option guessed.

use serde_json::{Value, json};

use crate::search::{STRICT, Search};

/// The suite has no failure, and passes under gcov, which calls the C library too.
#[track_caller]
fn suite(function: &str, [covered, open]: [u64; 2]) -> Search {
    let search =
        Search::run(&format!("unshaped.c --function {function} --goal branches"), if open > 0 { 3 } else { 0 });
    let summary = &search.summary;
    assert_eq!(summary["goals"], json!({"covered": covered, "infeasible": 0, "open": open}), "{summary}");
    search.passes_in_c("--coverage")
}

#[track_caller]
fn says(value: &Value, text: &str) {
    assert!(value.to_string().contains(text), "{value}");
}

#[test]
fn a_stub_fills_the_locals_that_are_read_and_asserts_those_that_are_sent() {
    let night = suite("is_night", [8, 0]).returns(&[-1, 0, 1]);
    assert_eq!(night.summary["guessed"], json!(["--stub 'clock_get:out=time'", "--stub 'queue_take:out=item[4]'"]));
    says(&suite("is_open", [1, 3]).summary["reasons"], "--stub cursor_open:out=cursor");
    let ping = suite("ping", [1, 0]);
    ping.notices("unshaped.c", "s/{16, 3}/{16, 4}/");
    ping.notices("unshaped.c", "s/{126, id}/{126, 0}/");
    suite("is_verbose", [4, 0]).returns(&[0, 1]);
    assert_eq!(suite("queue_drop", [1, 0]).tests[0]["calls"][0]["stub"], "free");
}

#[test]
fn what_a_guess_hides_is_not_infeasible() {
    let checked = suite("checked --emit unity", [8, 0]);
    assert_eq!(checked.test("returns", -1)["args"]["length"], 1501);
    assert_eq!(checked.tests.iter().filter(|test| test["halts"].is_string()).count(), 2);
    checked.scene.shell(&format!("{STRICT} -I. out/test_checked.c && ./a.out")).exits(0).says("0 Failures 2 Ignored");
    says(&suite("is_same", [1, 1]).summary["reasons"], "only the guessed shape of `one`");
    says(&suite("flags", [4, 0]).summary["guessed"], "--bind end=at");
    suite("await", [4, 0]).returns(&[-1, 0]);
}

#[test]
fn what_a_guess_breaks_is_no_failure() {
    says(&suite("step", [1, 0]).summary["assumed"], "`state` has no value that fails");
    Search::run("unshaped.c --function step --goal branches --global state", 1);
    says(&suite("link_back", [1, 1]).summary["assumed"], "`first.next.next.next` has no value that fails");
    says(&suite("receive", [1, 1]).summary["assumed"], "`link.read.into` fits the access");
}

#[test]
fn a_test_holds_wherever_its_objects_lie_and_whatever_a_bool_is_left_with() {
    suite("is_aligned", [2, 0]);
    suite("pool_start", [1, 0]).notices("unshaped.c", "s/second = pool->blocks + 8/second = 0/");
    suite("copy_in", [2, 0]);
    suite("mark", [8, 0]);
}
