//! Each kind of fault gives one alarm, and what is no fault gives none.

use serde_json::Value;

use crate::support::{Ended, Scene, number};

pub(crate) fn scene_with_faults() -> Scene {
    let scene = Scene::new();
    scene.compile("faults.c", "-O1 -g -w -fno-builtin");
    scene.write("trigger", "some noise, then ! and more");
    scene
}

/// A campaign, in the folder `case`, that only judges the seed.
pub(crate) fn judge(scene: &Scene, case: &str, options: &str) -> Ended {
    let only_the_seed = "-j 1 -E 5000 --system none --unit none --vary stdin --stdin trigger --json";
    scene.spandrel(&format!("run -o {case} {only_the_seed} {options} -- ./faults {case}"))
}

/// A campaign in `folder` that only judges these seeds. `command` may begin with options.
pub(crate) fn judge_seeds(scene: &Scene, folder: &str, seeds: &[&str], command: &str) -> Ended {
    for (index, seed) in seeds.iter().enumerate() {
        scene.write(&format!("{folder}.seeds/{index:02}"), seed);
    }
    scene
        .spandrel(&format!("run -o {folder} -i {folder}.seeds -j 1 -E 5000 --system none --unit none --json {command}"))
}

/// Sorted. None of the alarms may be flaky.
#[track_caller]
pub(crate) fn summaries(ended: &Ended) -> Vec<String> {
    let status = ended.json();
    let alarms = status["alarms"].as_array().unwrap();
    assert!(alarms.iter().all(|alarm| alarm["flaky"] == false), "{status}");
    let mut summaries: Vec<_> = alarms.iter().map(|alarm| alarm["summary"].as_str().unwrap().to_owned()).collect();
    summaries.sort();
    summaries
}

/// A file of the one alarm that `status` lists.
#[track_caller]
pub(crate) fn alarm_file(scene: &Scene, folder: &str, status: &Value, name: &str) -> String {
    assert_eq!(status["alarms"].as_array().unwrap().len(), 1, "{status}");
    scene.read(&format!("{folder}/{}/{name}", status["alarms"][0]["test"].as_str().unwrap()))
}

/// Returns the report.
#[track_caller]
fn raises(scene: &Scene, case: &str, options: &str, kind: &str, summary: &str) -> String {
    let status = judge(scene, case, options).exits(1).json();
    let (alarm, report) = (&status["alarms"][0], alarm_file(scene, case, &status, "report.txt"));
    assert_eq!((&alarm["kind"], &alarm["summary"], &alarm["flaky"]), (&kind.into(), &summary.into(), &false.into()));
    assert_eq!(alarm_file(scene, case, &status, "stdin"), "!", "{case} was not shortened");
    report
}

#[test]
fn each_misuse_of_the_heap_is_one_alarm_that_names_its_block() {
    let scene = scene_with_faults();
    for (case, summary, sentence) in [
        ("read_after", "heap overflow (read) in read_after", "read past the end of a 13-byte heap block, at offset 13"),
        ("write_after", "heap overflow (write) in write_after", "wrote past the end of a 13-byte heap block"),
        ("read_before", "heap underflow (read) in read_before", "of a 13-byte heap block, at offset -1"),
        ("write_before", "heap underflow (write) in write_before", "wrote before the start of a 13-byte"),
        ("use_after_free", "use after free (read) in use_after_free", "The block was freed at"),
        // An ordinary run of these three aborts, and that is the same bug.
        ("double_free", "double free in drop_block", "that it had freed before"),
        ("invalid_free", "invalid free in drop_block", "at offset 1 of a 13-byte heap block"),
        ("wreck_then_allocate", "heap overflow (write) in wreck_heap", "at offset 13"),
    ] {
        let report = raises(&scene, case, "", "memory", summary);
        let (_, origin) = report.split_once("The block was allocated at").unwrap();
        assert!(report.contains(sentence) && origin.contains("in make_block at "), "{report}");
    }
    assert_eq!(scene.spandrel("replay read_before --json").exits(1).json()["alarms"][0]["reproduced"], true);
}

#[test]
fn each_crash_is_one_alarm_with_its_source_line() {
    let scene = scene_with_faults();
    for (case, signal) in [("null_pointer", "SEGV"), ("divide", "FPE"), ("assertion", "ABRT"), ("runaway", "SEGV")] {
        let report = raises(&scene, case, "", "signal", &format!("SIG{signal} in {case}"));
        assert!(report.lines().any(|line| line.contains(case) && line.contains("faults.c:")), "{report}");
    }
}

#[test]
fn the_depth_of_a_recursion_makes_no_second_alarm() {
    let scene = scene_with_faults();
    for depth in [0, 1, 5, 200] {
        scene.write(&format!("seeds/{depth}"), "(".repeat(depth) + "!");
    }
    let status = scene.spandrel("run -o out -i seeds -j 1 -E 5000 --system none --unit none --json -- ./faults nested");
    assert_eq!(alarm_file(&scene, "out", &status.exits(1).json(), "stdin"), "!");
}

#[test]
fn an_input_that_fills_the_stack_is_not_cut_to_the_brink() {
    let scene = Scene::new();
    scene.write(
        "deep.c",
        "#include <stdio.h>\nint main(void) { volatile char room[1000] = {0}; return getchar() < 0 ? 0 : main() + room[0]; }",
    );
    scene.write("seeds/deep", "(".repeat(20_000));
    scene.shell("cc deep.c -o deep").exits(0);
    let status = scene.spandrel("run -o out -i seeds -j 1 -t 5s -E 3 --json -- ./deep").exits(1).json();
    assert_eq!(alarm_file(&scene, "out", &status, "stdin").len(), 20_000);
    assert!(alarm_file(&scene, "out", &status, "report.txt").contains("used up the stack"));
}

#[test]
fn a_hang_names_its_loop() {
    let report = raises(&scene_with_faults(), "spin", "-t 20", "hang", "hang in spin");
    assert!(report.contains("It loops or waits in spin (") && report.contains("faults.c:"), "{report}");
}

#[test]
fn endless_output_is_a_hang() {
    raises(&scene_with_faults(), "babble", "-t 100", "hang", "hang in babble");
}

#[test]
fn slow_runs_our_own_limits_handled_signals_and_string_functions_raise_nothing() {
    let scene = scene_with_faults();
    for case in ["dawdle", "talk_at_length", "hoard", "survive", "strings"] {
        let status = judge(&scene, case, "-t 20").exits(0).json();
        assert!(number(&status["checks"]["runs"]) >= 2, "{case}: {status}");
    }
}

#[test]
fn a_crash_that_a_plain_run_does_not_show_is_flaky() {
    let scene = scene_with_faults();
    let status = judge(&scene, "flaky", "").exits(1).json();
    assert_eq!(status["alarms"][0]["flaky"], true);
    assert!(alarm_file(&scene, "flaky", &status, "report.txt").contains("Flaky"));
}

#[test]
fn an_overflow_that_covers_nothing_new_is_found_by_a_sample_and_by_a_lift() {
    let scene = Scene::new();
    scene.compile("quiet_overflow.c", "-O1");
    scene.write("seeds/one", "abcd");
    for (folder, options, step) in [("sampled", "--unit none", "mutation of"), ("lifted", "--system none", "lift from")]
    {
        let command = format!("run -o {folder} -i seeds -j 1 -s 1 -E 50000 --until-alarm {options} --json");
        let status = scene.spandrel(&format!("{command} -- ./quiet_overflow")).exits(1).json();
        assert!(alarm_file(&scene, folder, &status, "report.txt").contains("past the end of a 200-byte heap block"));
        let id = status["alarms"][0]["id"].as_str().unwrap();
        scene.spandrel(&format!("replay {folder} {id}")).exits(1).says(step);
        let checked = scene.log(folder, "check,lift").into_iter().rfind(|event| !event["checkers"].is_null()).unwrap();
        let last_run = number(&checked["first_run"]) + number(&checked["runs"]) - 1;
        scene.spandrel(&format!("replay {folder} --run {last_run}")).exits(0).says("it ends the same");
    }
}
