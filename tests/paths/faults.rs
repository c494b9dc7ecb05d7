//! A path that can go wrong is a test with its input and its line.

use serde_json::Value;

use crate::search::Search;

/// Gives the arguments of a test that crashes on the line that is marked for the function.
#[track_caller]
fn check(function: &str, options: &str, paths: usize, cause: &str) -> Value {
    let search = Search::run(&format!("faults.c --function {function} {options}"), 1).completes_with(paths);
    let marked = search.scene.read("faults.c").lines().position(|line| line.contains(&format!("/* {function} */")));
    let crash = search.test("verdict", "crash").clone();
    assert_eq!(crash["line"], marked.unwrap() + 1, "{crash}");
    assert!(crash["cause"].as_str().unwrap().contains(cause), "{crash}");
    search.passes_in_c("-Wno-use-after-free");
    crash["args"].clone()
}

#[test]
fn an_index_that_depends_on_the_input() {
    assert_eq!(check("global_index", "", 4, "outside")["i"], 4);
    assert_eq!(check("parameter_index", "--array values=3 --range i=0..3", 2, "outside")["i"], 3);
    assert_eq!(check("heap_block", "", 4, "outside")["i"], 3);
    assert_eq!(check("member_index", "--array ring=1", 3, "outside")["ring"][0]["head"], 8);
}

#[test]
fn a_loop_that_leaves_its_array() {
    check("before_start", "--array values=3 --range count=0..1", 2, "outside");
    assert_eq!(check("local_loop", "--range count=0..5", 6, "outside")["count"], 5);
    assert_eq!(check("local_pointer", "--range count=0..7", 8, "outside")["count"], 7);
    assert_eq!(check("global_pointer", "--range count=0..9", 10, "outside")["count"], 9);
}

#[test]
fn a_library_call_that_leaves_its_buffer() {
    assert_eq!(check("long_copy", "--array from=8 --range length=0..5", 3, "outside")["length"], 5);
    check("long_string", "--string name=5", 2, "outside");
    check("after_free", "", 2, "outside");
}

#[test]
fn a_division_a_null_pointer_and_an_assertion() {
    assert_eq!(check("quotient", "--ignore overflow", 3, "division")["b"], 7);
    assert_eq!(check("null_pointer", "", 2, "NULL")["key"], 1234);
    assert_eq!(check("assertion", "", 2, "assertion")["x"], 33);
}

#[test]
fn an_index_is_held_to_the_object_that_its_pointer_has_chosen() {
    let search = Search::run("aliases.c --function rows --range which=0..1 --range at=0..2", 1).completes_with(3);
    assert_eq!(search.test("verdict", "crash")["args"], serde_json::json!({"which": 0, "at": 2}));
}

#[test]
fn a_difference_on_the_real_cpu_makes_the_search_incomplete() {
    let scene = crate::search::scene();
    // The emulator has an allocator of its own.
    scene.write("address.c", "#include <stdlib.h>\nunsigned long address(void) { return (unsigned long)malloc(1); }");
    Search::within(scene, "address.c --function address", 3).stays_open_for("on the real CPU the result differs");
}
