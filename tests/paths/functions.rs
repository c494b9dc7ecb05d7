//! Functions whose feasible paths are known.

use serde_json::json;

use crate::search::{STRICT, Search};

#[track_caller]
fn check(words: &str, paths: usize) -> Search {
    Search::run(words, 0).completes_with(paths).passes_in_c("")
}

#[test]
fn the_functions_of_the_papers() {
    check("largest.c --function largest --array values=3", 4);
    check("largest.c --function largest_at --range first=0..4 --range second=0..4 --range third=0..4", 3);
    check("wide.c --function wide --array cells=256 --array links=256", 12);
    check("words.c --function has_word --string text=5", 531);
    for (size, paths) in (3..).zip([4, 7, 16, 30, 62, 110]) {
        check(&format!("order.c --function order -DN={size} --array p={size} --assume is_permutation"), paths);
    }
}

#[test]
fn every_kind_of_parameter_and_result() {
    let search = |function: &str, paths| check(&format!("signatures.c --ignore overflow --function {function}"), paths);
    let widths = search("widths", 31);
    assert_eq!(widths.test("returns", 3)["args"]["g"], "-9223372036854775808");
    assert_eq!(widths.test("returns", 3)["args"]["h"], "18446744073709551615");
    search("mirror", 2);
    let last_cell = |large: &serde_json::Value| large["cells"][3].as_i64().unwrap();
    assert!(search("scale", 3).tests.iter().any(|it| last_cell(&it["returns"]) == last_cell(&it["args"]["large"]) + 5));
    assert_eq!(search("bit_fields", 4).test("returns", 1)["args"]["flags"]["level"], -3);
    search("pun", 3).returns(&[0, 1]);
    search("wrap --string text=1", 2).notices("signatures.c", "s/.number = 7/.number = 8/");
    search("wide_integer", 2).returns(&[0, 1]);
    assert_eq!(search("classify", 4).test("returns", -1)["args"]["value"], "NaN");
    let clamp = search("clamp --array point=1 --out changed", 2);
    clamp.test("after", json!({"point": [{"x": 3, "y": 100}], "changed": [1]}));
    let exceeds = search("exceeds --global threshold", 3);
    assert!(exceeds.test("returns", 1)["globals"]["threshold"].as_i64() > Some(7));
    assert!(exceeds.tests.iter().all(|test| test["after"]["calls"] == 1));
}

#[test]
fn an_enum_takes_unnamed_values_only_where_a_path_needs_them() {
    let search = |function: &str, paths| check(&format!("signatures.c --function {function}"), paths);
    search("paint", 5).returns(&[-1, 1, 2, 3, 4]);
    search("paint --range colour=RED..RED", 2).returns(&[1, 2]);
    let mixed = search("mix", 4);
    assert_eq!(mixed.test("returns", 0)["args"]["first"], 1);
    assert_eq!(mixed.test("returns", 1)["args"], json!({"first": 9, "second": 4}));
    assert_eq!(mixed.test("returns", 2)["args"]["first"], 5);
    assert!(mixed.tests.iter().all(|test| [1, 4, 9].contains(&test["args"]["second"].as_i64().unwrap())));
    assert_eq!(check("everyday.c --function give_up", 2).test("exits", 70)["args"]["trouble"], 70);
}

/// The first path never ends, and each turn of its loop asks a harder question.
#[test]
fn a_slow_path_does_not_hold_back_the_others() {
    let search = Search::run("order.c --function order -DN=3 --array p=3 --max-steps 200000", 1);
    let search = search.stays_open_for("did not end").returns(&[1, 2, 3]);
    assert_eq!(search.test("verdict", "crash")["cause"], "access outside its object");
    let first_task = &search.scene.log("out", "finished")[0];
    assert_eq!(first_task["open"], json!([]), "it kept its prefixes until the path had spent its budget");
}

#[test]
fn indices_stay_late_aliases() {
    let search = |function: &str, paths| check(&format!("aliases.c --function {function}"), paths);
    let ranges = "--range b=0..3 --range i=0..3";
    search(&format!("thrice --array a=4 --array b=4 --array c=4 --range c=0..3 {ranges}"), 3);
    search(&format!("write_through --array a=4 --array b=4 --range j=0..3 {ranges}"), 3).returns(&[1, 2, 3]);
    search("grid --array cells=3 --range row=0..2 --range column=0..4", 4).returns(&[0, 1, 2]);
    search("option --array words=2 --string words=2 --range count=0..2", 4).returns(&[0, 1, 2]);
    search("rows --range which=0..1 --range at=0..1", 1).returns(&[0]);
}

#[test]
fn pointers_of_unknown_shape_are_null_fresh_or_aliased() {
    let pair = check("aliases.c --function same_object --depth 1", 4);
    assert_eq!(pair.test("returns", 1)["args"], json!({"p": {"ref": 0}, "q": {"ref": 0}}));
    assert_eq!(pair.test("returns", 0)["args"], json!({"p": {"ref": 0}, "q": {"ref": 1}}));
    check("aliases.c --function find --depth 3", 14);
    Search::run("aliases.c --function height --depth 2", 3).stays_open_for("cycle").returns(&[0, 1, 2, 3]);
    let list = check("aliases.c --function length --depth 3 --assume has_no_cycle", 4).returns(&[0, 1, 2, 3]);
    assert_eq!(
        list.test("returns", 2)["objects"],
        json!([{"value": 4, "next": {"ref": 1}}, {"value": 6, "next": null}])
    );
    Search::run("aliases.c --function length --depth 3", 3).stays_open_for("cycle").returns(&[0, 1, 2, 3]);
}

#[test]
fn everyday_code() {
    for (function, paths) in [
        ("calculate", 8),
        ("dispatch", 5),
        ("gcd --range a=0..12 --range b=0..12", 6),
        ("clock_time", 3),
        ("buckets", 3),
        ("product", 5),
        ("roots", 4),
        ("squares --range count=0..4", 6),
        ("reversed --range count=1..4", 4),
        ("insertion_sort --array values=4", 24),
        ("binary_search --array sorted=7", 15),
        ("frame --array bytes=8", 12),
    ] {
        check(&format!("everyday.c --ignore overflow,shift --function {function}"), paths);
    }
    Search::run("everyday.c --function days", 0).returns(&[-1, 28, 29, 30, 31]);
}

#[test]
fn branches_in_the_c_library_make_no_paths() {
    let search = |function: &str, paths| check(&format!("everyday.c --function {function}"), paths);
    search("command --string line=6", 6).returns(&[0, 1, 2, 3, 4]);
    assert_eq!(search("keyword --string word=3", 4).test("returns", 1)["args"]["word"], json!(b"for"));
    search("initial", 2).returns(&[0, 3]);
    search("identifier --string text=2", 4).returns(&[0, 1, 2, 3]);
    assert_eq!(search("port --string text=3", 3).test("returns", 1)["args"]["text"], json!(b"443"));
    assert_eq!(search("report", 2).test("exits", 3)["args"]["value"], 9);
    // The comparison is the user's, so its branches count although `qsort` calls it.
    assert!(Search::run("everyday.c --function median --array values=3", 0).tests.len() >= 6);
}

#[test]
fn under_gcov_the_tests_take_every_branch() {
    for (file, words) in [
        ("words.c", "--function has_word --string text=5"),
        ("wide.c", "--function wide --array cells=256 --array links=256"),
    ] {
        let search = Search::run(&format!("{file} {words}"), 0);
        let script =
            format!("{STRICT} --coverage -c out/tests.c && cc --coverage tests.o && ./a.out && gcov -bn tests.o");
        let report = search.scene.shell(&script).exits(0).stdout;
        let own = report.split("File '").find(|part| part.contains(&format!("{file}'"))).unwrap();
        assert!(own.contains("Taken at least once:100.00%"), "{own}");
    }
}

#[test]
fn tests_c_notices_a_changed_result_or_output() {
    for change in ["s/point->y = 100/point->y = 99/", "s/changed = 1/changed = 2/"] {
        let search = Search::run("signatures.c --function clamp --array point=1 --out changed", 0);
        let script = format!("sed -i '{change}' signatures.c && cc out/tests.c && ./a.out");
        search.scene.shell(&script).exits(1).says("1 of 2 tests");
    }
    let search = Search::run("largest.c --function largest --array values=3", 0);
    search
        .scene
        .shell("sed -i 's/return best/return 0/' largest.c && cc out/tests.c && ./a.out")
        .exits(1)
        .says("result_");
}
