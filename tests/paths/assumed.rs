//! A search that has held something fixed says so, and one that has not says nothing.

use serde_json::json;

use crate::search::{Search, scene};

/// Each row has a function with its options, the exit code, and a part of each assumption in their order.
fn check(rows: &[(&str, i32, &[&str])]) {
    let scene = scene();
    for (number, (words, code, expected)) in rows.iter().enumerate() {
        let summary = scene.spandrel(&format!("paths assumed.c -o out{number} -j 1 --json --function {words}"));
        let summary = summary.exits(*code).json();
        let assumed = summary["assumed"].as_array().unwrap();
        let agree = assumed.iter().zip(*expected).all(|(said, part)| said.as_str().unwrap().contains(part));
        assert!(assumed.len() == expected.len() && agree, "{words}: {summary}");
    }
}

#[test]
fn variables_that_are_read_before_they_are_written() {
    check(&[
        ("state", 0, &["`step` starts as 0; --global step"]),
        ("state --global step", 1, &[]),
        ("global", 0, &["`mode` starts as -3"]),
        ("through_library --string text=2", 0, &["`password` starts as it is at `main`"]),
        ("at_any_index", 0, &["`counts`"]),
        ("written_on_one_path", 0, &["`written`"]),
        ("written_first", 0, &[]),
        ("thread_local_", 0, &["thread-local"]),
        ("old_error", 0, &["`errno`"]),
        ("new_error", 0, &[]),
        ("stream_error", 0, &["`ferror`"]),
        ("first_token", 0, &[]),
        ("of_library", 0, &["`optind`"]),
        ("of_library -- -static", 0, &["`optind`"]),
    ]);
}

#[test]
fn volatiles_and_devices() {
    check(&[
        ("read_twice --global status --fixed volatiles", 0, &["`status`, though volatile"]),
        ("written_then_read --fixed volatiles", 0, &["`status`, though volatile"]),
        ("member --array uart=1 --fixed volatiles", 0, &["`uart`, though volatile"]),
        ("device --fixed volatiles", 1, &["no device register", "volatile at"]),
        ("by_macro --array p=1 --fixed volatiles", 0, &["volatile at"]),
        ("by_typedef --array p=1 --fixed volatiles", 0, &["volatile at"]),
        ("by_macro --array p=1", 0, &[]),
        ("written_then_read", 0, &[]),
        ("read_only", 0, &["`revision` starts as 2", "`revision`, though volatile"]),
        ("fenced --array p=1", 0, &[]),
    ]);
}

#[test]
fn what_comes_from_outside_leaves_the_search_incomplete() {
    check(&[
        ("clock_", 3, &["the clock"]),
        ("cycles", 3, &["the clock"]),
        ("environment", 3, &["getenv"]),
        ("random_", 3, &["rand"]),
        ("file", 3, &["no allocation fails", "system call 257"]),
        ("seeded", 0, &[]),
        ("clock_ --stub time", 0, &["the stub `time` writes nothing"]),
        ("output", 0, &["no output fails"]),
    ]);
}

#[test]
fn memory_that_is_allocated_or_not_initialised() {
    check(&[
        ("allocates --ignore leak", 0, &[]),
        ("allocates --ignore leak --fixed allocations", 0, &["no allocation fails"]),
        (
            "fresh_block --ignore leak,uninitialised --fixed allocations",
            0,
            &["no allocation fails", "assumed.c:41 has one fixed value"],
        ),
        ("fresh_block --ignore leak --fixed allocations", 1, &["no allocation fails"]),
        ("unset --ignore uninitialised", 0, &["assumed.c:42 has one fixed value"]),
        ("variable_length --range i=0..0", 0, &[]),
        ("variable_length --range i=1..1", 1, &[]),
        ("padded", 0, &[]),
        ("copied --string text=3", 0, &[]),
        ("copied_by_hand --string text=3", 0, &[]),
        ("duplicated --string text=2 --ignore leak", 0, &["no allocation fails"]),
        ("printed", 0, &[]),
        ("unterminated --string text=3", 0, &["uninitialised"]),
        ("reads_out --out result", 0, &["`result` starts as zeros"]),
        ("fills_out --out result", 0, &[]),
    ]);
}

#[test]
fn addresses_and_shapes() {
    check(&[
        ("alignment --array p=8", 0, &["alignment"]),
        ("alignment --depth 1", 0, &["alignment"]),
        ("when_hot --array p=8", 0, &["alignment"]),
        ("remainder_ --array p=8", 0, &["alignment"]),
        ("low_byte --array p=8", 0, &["alignment"]),
        ("shifted --array p=8", 0, &["alignment"]),
        ("either --array p=8 --array q=8", 0, &["alignment", "alignment"]),
        ("is_password --depth 1", 0, &["one fixed address"]),
        ("distance --array p=8 --array q=8", 0, &["`p` lies below `q`"]),
        ("is_at_end --array p=256", 0, &[]),
        ("null --array p=1", 0, &["`p` is not NULL"]),
        ("null --depth 1", 0, &[]),
        ("overlap --array to=1 --array from=1", 0, &["`to` lies below `from`"]),
        ("walks --array p=2", 0, &[]),
        ("second --depth 1", 0, &["beyond --depth 1"]),
        ("literal --range i=0..6 --ignore overrun", 0, &["whose size is unknown"]),
        ("dispatch", 0, &[]),
    ]);
}

#[test]
fn stubs_that_fill_less_than_they_might() {
    check(&[
        ("reads_two --stub bus_read", 0, &["--stub bus_read:out=1"]),
        ("reads_two --stub bus_read:out=buffer", 0, &["only the first element of `buffer`"]),
        ("reads_one --stub bus_read:out=buffer", 0, &[]),
    ]);
}

#[test]
fn a_function_without_a_declaration_can_be_stubbed() {
    let scene = scene();
    scene.write("old.c", "int f(void) { if (sense()) return 1; return 0; }");
    scene.write("inner.c", "int f(void) { double sense(void); return sense() > 1; }");
    scene.spandrel("paths inner.c --function f --stub sense -o inner").exits(2).says("no declaration");
    let search = Search::within(scene, "old.c --function f --stub sense -- -std=gnu89", 0).completes_with(2);
    assert_eq!(search.summary["assumed"], json!(["`sense`, which is called without a declaration, returns int"]));
}

#[test]
fn the_summary_says_complete_only_without_assumptions() {
    let scene = scene();
    let plain = scene.spandrel("paths assumed.c --function dispatch -o plain").exits(0);
    assert!(plain.stdout.contains("Complete: every other path is infeasible."), "{}", plain.stdout);
    for command in ["paths assumed.c --function global -o out -j 2", "status out", "replay out", "resume out"] {
        let said = scene.spandrel(command).exits(0).stdout;
        assert!(said.contains("assuming that:\n  `mode` starts as -3") && !said.contains("Complete"), "{said}");
    }
}
