//! Shapes that nobody gave, and suites for all functions.

use serde_json::json;

use crate::search::{Search, scene};

#[track_caller]
fn guesses(function: &str, code: i32, expected: &str) -> Search {
    let search = Search::run(&format!("shapes.c --function {function}"), code).passes_in_c("");
    let guessed: Vec<String> = serde_json::from_value(search.summary["guessed"].clone()).unwrap();
    assert_eq!(guessed.join(" "), expected);
    search
}

#[test]
fn a_shape_follows_from_the_use_of_its_pointer() {
    guesses("digits", 0, "--string text=4").returns(&[0, 1, 2, 3, 4]);
    guesses("sum", 0, "--array values=4 --range n=0..4").completes_with(5);
    guesses("header", 0, "--array frame=21 --array kind=1 --nullable kind").returns(&[-1, 0]);
    guesses("skip", 0, "--array cursor=1 --array cursor[]=4").completes_with(2);
    let ring = "--array ring=1 --array ring.bytes=4 --range ring.size=0..4 --opaque ring.name";
    guesses("push", 0, ring).returns(&[0, 1]);
}

#[test]
fn the_guessed_options_give_the_same_tests_when_they_are_typed() {
    let Search { scene, summary, .. } = Search::run("shapes.c --function has_key", 0).completes_with(7).passes_in_c("");
    let guessed: Vec<String> = serde_json::from_value(summary["guessed"].clone()).unwrap();
    let typed = scene.spandrel(&format!("paths shapes.c --function has_key -o typed --json {}", guessed.join(" ")));
    assert!(typed.exits(0).json()["guessed"].is_null());
    assert_eq!(scene.read("typed/tests.jsonl"), scene.read("out/tests.jsonl"));
    scene.spandrel("replay out").exits(0).says("Guessed: --array list=1 --nullable list");
}

#[test]
fn a_failure_that_only_a_guess_causes_is_no_bug() {
    guesses("past_the_end", 1, "--array bytes=4 --range length=0..4");
    let excused = guesses("at_any_index --goal branches", 0, "--array table=64");
    assert!(excused.summary["assumed"].to_string().contains("which leaves its guessed shape"));
    assert_eq!(excused.summary["goals"], json!({"covered": 2, "infeasible": 0, "open": 0}));
    Search::run("shapes.c --function at_any_index --array table=16", 1);
    // No test fits into this guess, and that makes no goal infeasible.
    let scene = scene();
    scene.write("far.c", "int f(const int *p, unsigned char i) { if (i > 99) return p[i]; return 0; }");
    let far = Search::within(scene, "far.c --function f --goal branches", 3);
    assert_eq!(far.summary["goals"], json!({"covered": 1, "infeasible": 0, "open": 1}));
}

#[test]
fn every_function_gets_a_suite_and_a_row() {
    let scene = scene();
    scene.write("a.c", "static int half(int x) { return x / 2; }\nint one(int x) { if (x) return half(x); return 1; }");
    scene.write("b.c", "static int half(int x) { return 8 / x; }\nint many(int n, ...) { return n; }");
    for _ in 0..2 {
        let table = scene.spandrel("paths a.c b.c -o out -j 2").exits(1).stdout;
        let rows: Vec<_> =
            table.lines().map(|row| row.split_whitespace().take(7).collect::<Vec<_>>().join(" ")).collect();
        let expected = [
            "a.c:half 1 0 1 0 0 complete",
            "one 2 0 2 0 0 complete",
            "b.c:half 2 1 2 0 0 complete",
            "many - - - - - `many`",
        ];
        assert_eq!(rows[1..5], expected, "{table}");
    }
    scene.shell("cc out/one/tests.c && ./a.out && cc out/b.c.half/tests.c && ./a.out").exits(0);
    scene.spandrel("report out --format lcov -o -").exits(0).says("FNDA:1,one").says("b.c\nFN:1,half");
    scene.spandrel("paths a.c -o out/one").exits(2).says("single search");
    scene.spandrel("paths a.c -o other --array p=1").exits(2).says("--function");
}
