//! Few tests that cover branches, conditions and faults.

use serde_json::{Value, json};

use crate::search::{STRICT, Search};
use crate::support::number;

#[track_caller]
fn cover(words: &str, code: i32, [covered, infeasible, open]: [u64; 3]) -> Search {
    let search = Search::run(&format!("goals.c --function {words}"), code);
    let summary = &search.summary;
    assert_eq!(summary["goals"], json!({"covered": covered, "infeasible": infeasible, "open": open}), "{summary}");
    assert_eq!(summary["complete"], open == 0, "{summary}");
    assert!(search.tests.len() as u64 <= covered && search.tests.iter().all(|test| test["goals"][0].is_string()));
    search.passes_in_c("")
}

#[test]
fn a_search_ends_when_each_goal_is_met_or_infeasible() {
    assert!(cover("crc16 --goal branches --array data=8 --range count=0..8", 0, [6, 0, 0]).tests.len() <= 2);
    let search = cover("never_both --goal branches --array samples=40", 0, [7, 1, 0]);
    assert_eq!(search.summary["infeasible"], json!(["goals.c:20: branch 1, to line 20"]));
    cover("opcode --goal branches", 0, [8, 0, 0]).returns(&[0, 1, 3, 4, 7, 9]);
    assert!(cover("record --goal branches --string line=16", 0, [10, 0, 0]).results().contains(&1));
    cover("other_counter --goal branches --fixed statics", 0, [1, 0, 0]);
}

#[test]
fn a_fault_is_a_goal_even_if_no_branch_leads_to_it() {
    let search = cover("seventh --goal branches --array samples=40", 1, [5, 0, 0]);
    let samples = search.test("verdict", "crash")["args"]["samples"].as_array().unwrap();
    assert_eq!(samples.iter().filter(|sample| **sample == 99).count(), 7);
}

#[test]
fn a_goal_behind_a_path_that_was_given_up_is_open() {
    cover("beyond --goal branches --fixed calls", 3, [1, 0, 3]).stays_open_for("--stub undefined");
    cover("beyond --goal branches", 0, [4, 0, 0]);
}

#[test]
fn a_search_for_goals_is_the_same_after_a_stop() {
    let words = "goals.c --function record --goal mcdc --string line=16";
    let Search { scene, .. } = Search::run(words, 0);
    scene.spandrel(&format!("paths {words} -o stopped -V 0.001 -j 2"));
    for command in ["resume", "replay"] {
        scene.spandrel(&format!("{command} stopped")).exits(0);
        assert_eq!(scene.read("stopped/tests.jsonl"), scene.read("out/tests.jsonl"));
    }
    scene.spandrel(&format!("paths {words} -o shared --shard 0/2")).exits(2).says("one machine");
}

#[test]
fn mcdc_agrees_with_the_count_of_clang() {
    let Search { scene, summary, .. } = Search::run("goals.c --function interlock --goal mcdc", 0);
    let script = "clang-19 -fprofile-instr-generate -fcoverage-mapping -fcoverage-mcdc out/tests.c \
            && LLVM_PROFILE_FILE=%m.profraw ./a.out >&2 && llvm-profdata-19 merge *.profraw -o all \
            && llvm-cov-19 export a.out -instr-profile all";
    let export = scene.shell(script).exits(0).json();
    let is_tested = |function: &&Value| function["name"] == "interlock" || function["name"] == "tests.c:is_odd";
    let functions = export["data"][0]["functions"].as_array().unwrap().iter().filter(is_tested);
    let decisions = functions.flat_map(|function| function["mcdc_records"].as_array().unwrap());
    let conditions: Vec<_> =
        decisions.flat_map(|record| record.as_array().unwrap().last().unwrap().as_array().unwrap()).collect();
    let covered = conditions.iter().filter(|is_covered| ***is_covered == true).count();
    assert_eq!((conditions.len(), covered), (12, 10));
    assert_eq!(summary["conditions"], json!({"covered": 10, "infeasible": 2, "open": 0}));
}

#[test]
fn a_comparison_of_floats_is_one_condition() {
    let Search { summary, .. } = Search::run("conditions.c --function float_ne --goal mcdc", 0);
    assert_eq!(summary["conditions"], json!({"covered": 2, "infeasible": 0, "open": 0}));
}

#[test]
fn reports_show_the_tests_and_what_they_cover() {
    for goal in ["branches", "paths"] {
        let words = format!("goals.c --function never_both --array samples=40 --range samples=0..3 --goal {goal}");
        let Search { scene, tests, .. } = Search::run(&words, 0);
        let report = |format: &str| scene.spandrel(&format!("report out --format {format} -o -")).exits(0).stdout;
        let lcov = report("lcov");
        for part in ["FNDA:1,never_both", "BRF:8\nBRH:6", "\nDA:23,1", "BRDA:20,0,0,0\nBRDA:20,0,1,1"] {
            assert!(lcov.contains(part), "{part}: {lcov}");
        }
        let (page, name) = (report("html"), tests[0]["name"].as_str().unwrap());
        assert!(page.contains(name) && page.contains("if (level &#60; 3)"), "{page}");
        assert_eq!(page.contains("infeasible: goals.c:20"), goal == "branches");
        scene.write("junit.xml", report("junit"));
        let count = scene.shell("xmllint --xpath 'count(//testcase)' junit.xml").exits(0).json();
        assert_eq!(number(&count), tests.len() as u64 + 1);
    }
    let Search { scene, .. } = Search::run("faults.c --function quotient", 1);
    scene.spandrel("report out --format junit -o -").exits(0).says("<failure message=\"division by zero");
    scene.spandrel("report out -o out.sarif").exits(2).says("no SARIF");
}

#[test]
fn the_values_show_a_lost_copy_and_a_shifted_bound() {
    let search = cover("keep --goal branches --out to=4 --array from=4 --range count=0..9", 0, [2, 0, 0]);
    assert_eq!(search.tests[0]["args"]["from"], json!([4, 5, 6, 7]));
    search.notices("goals.c", "s/memcpy(to, from, count)/;/");
    search.notices("goals.c", "s/count <= 4/count < 4/");
}

#[test]
fn tests_can_be_read_and_moved_with_their_project() {
    let search = Search::run("goals.c --function record --goal branches --string line=16", 0);
    let (accepted, text) = (search.test("returns", 1), search.scene.read("out/tests.c"));
    let line = accepted["strings"]["line"].as_str().unwrap();
    assert!(line.starts_with("$GP") && text.contains(".line = \"$GP"), "{accepted}");
    assert!(text.contains(accepted["name"].as_str().unwrap()) && text.contains("/* For goals.c:"), "{text}");
    search.scene.shell("mkdir moved && mv out goals.c moved && cc moved/out/tests.c && ./a.out").exits(0);
}

#[test]
fn unity_tests_share_a_process_and_start_from_one_state() {
    let build = |name: &str| format!("{STRICT} -I. out/test_{name}.c && ! nm a.out | grep fork && ./a.out");
    let Search { scene, .. } =
        Search::run("goals.c --function counter --goal branches --fixed statics --emit unity", 0);
    scene.shell(&build("counter")).exits(0).says("2 Tests 0 Failures 0 Ignored");
    scene.shell(&format!("sed -i 's/total += 5/total += 6/' goals.c && {}", build("counter"))).exits(1);
    let Search { scene, .. } = Search::run("faults.c --function null_pointer --emit unity", 1);
    scene.shell(&build("null_pointer").replace("-I.", "-I. -w")).exits(0).says("2 Tests 0 Failures 1 Ignored");
}
