//! `spandrel triage`: another fuzzer's crash files become one alarm for each bug.

use std::collections::BTreeMap;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Scene, number};

/// By file, the summary of its alarm.
fn verdicts(status: &Value) -> BTreeMap<String, Option<String>> {
    let summary = |id: &Value| {
        let alarm = status["alarms"].as_array().unwrap().iter().find(|alarm| alarm["id"] == *id);
        (!id.is_null()).then(|| alarm.unwrap()["summary"].as_str().unwrap().to_owned())
    };
    let verdict = |input: &Value| {
        assert_eq!(input["judged"], true, "{input}");
        (input["file"].as_str().unwrap().rsplit('/').next().unwrap().to_owned(), summary(&input["alarm"]))
    };
    status["inputs"].as_array().unwrap().iter().map(verdict).collect()
}

fn scene_with(files: &[(&str, &str)]) -> Scene {
    let scene = Scene::new();
    scene.compile("crash_files.c", "-g");
    files.iter().for_each(|(name, content)| scene.write(&format!("crashes/{name}"), content));
    scene
}

#[test]
fn each_file_gets_the_alarm_of_its_cause() {
    let long = "x".repeat(60);
    let (in_puts, in_free, silent) = (format!("op{long}"), format!("of{long}"), format!("of{}", &long[..23]));
    let files =
        [("a1", "a long way to abort"), ("a2", "abc"), ("twin", "abc"), ("d", "div"), ("fine", "fine"), ("empty", "")];
    let scene = scene_with(&[&files[..], &[("o1", &in_puts), ("o2", &in_free), ("o3", &silent)]].concat());
    let triage = "triage -j 2 -o out -i crashes --json -- ./crash_files @@";
    let status = scene.spandrel(triage).exits(1).json();
    let found = verdicts(&status);
    let expect = |names: &[&str], summary: Option<&str>| {
        names.iter().for_each(|name| assert_eq!(found[*name].as_deref(), summary, "{name}"));
    };
    expect(&["a1", "a2", "twin"], Some("SIGABRT in give_up"));
    expect(&["d"], Some("SIGFPE in divide"));
    expect(&["o1", "o2", "o3"], Some("heap overflow (write) in overflow"));
    expect(&["fine", "empty"], None);
    assert_eq!((found.len(), status["alarms"].as_array().unwrap().len()), (9, 3));
    assert!(!scene.path("out/tests").exists());

    let abort = status["inputs"][0]["alarm"].as_str().unwrap();
    assert_eq!(scene.read(&format!("out/alarms/{abort}/files/input")), "a");
    scene.shell(&format!("sh out/alarms/{abort}/run.sh")).exits(134);
    scene.spandrel(&format!("replay out {abort}")).exits(1).says("seed crashes/a");
    scene.spandrel("status out").exits(0).says("9: 7 fail, 2 do not").says("give_up (files: 3)");
    scene.spandrel("report out -o report.html").exits(0);
    assert!(scene.read("report.html").contains("SIGFPE in divide"));
    for run in scene.log("out", "examination") {
        scene.spandrel(&format!("replay out --run {}", run["first_run"])).exits(0);
    }

    // Nothing is done twice, until there is a new file or a new build.
    assert_eq!(scene.spandrel(triage).exits(1).json()["runs"], status["runs"]);
    scene.write("crashes/late", "d again");
    scene.compile("crash_files.c", "-g -DFIXED");
    let found = verdicts(&scene.spandrel(triage).exits(1).json());
    assert_eq!((&found["a1"], &found["twin"], found["late"].as_deref()), (&None, &None, Some("SIGFPE in divide")));
    scene.spandrel("run -o out -i crashes -- ./crash_files @@").exits(2).says("belongs to `spandrel triage`");
}

#[test]
fn a_slow_file_does_not_clear_an_endless_one_in_the_same_place() {
    let scene = scene_with(&[("slow", "w"), ("endless", "w!"), ("larger", "abort")]);
    let found =
        verdicts(&scene.spandrel("triage -j 1 -t 20 -o out -i crashes --json -- ./crash_files").exits(1).json());
    assert_eq!((&found["slow"], found["endless"].as_deref()), (&None, Some("hang in wait_for")));
    assert_eq!(scene.status("out")["alarms"][0]["summary"], "SIGABRT in give_up", "a hang must not hold up a crash");
}

#[test]
fn a_kill_loses_nothing_and_repeats_little() {
    const FILES: usize = 400;
    let scene = scene_with(&[]);
    (0..FILES).for_each(|index| {
        scene.write(&format!("crashes/{index}"), format!("{}{index}", ["a", "d", "z", "y"][index % 4]))
    });
    let running = scene.start("triage -j 1 -o out -i crashes -- ./crash_files");
    scene.status_when("out", |status| number(&status["runs"]) > 0);
    running.stop(Signal::SIGKILL);
    let found = verdicts(&scene.spandrel("resume out --json").exits(1).json());
    let summaries = [Some("SIGABRT in give_up"), Some("SIGFPE in divide"), None, None];
    (0..FILES).for_each(|index| assert_eq!(found[&index.to_string()].as_deref(), summaries[index % 4], "{index}"));
    assert_eq!(scene.log("out", "examination").len(), FILES);
}

#[test]
fn only_the_crashes_and_hangs_of_an_afl_folder_are_taken() {
    let scene = scene_with(&[
        ("default/fuzzer_stats", "a"),
        ("default/queue/id:000000,orig:a", "a"),
        ("default/crashes/README.txt", "a"),
        ("default/crashes/id:000000,sig:08", "d"),
        ("default/hangs/id:000000,src:000000", "z"),
    ]);
    let found = verdicts(&scene.spandrel("triage -j 1 -o out -i crashes --json -- ./crash_files").exits(1).json());
    assert_eq!(Vec::from_iter(found.keys()), ["id:000000,sig:08", "id:000000,src:000000"]);
}

#[test]
fn a_clean_result_is_told_from_one_that_means_nothing() {
    let scene = scene_with(&[("leak-1", "fine")]);
    scene.spandrel("triage -j 1 -o clean -i crashes -- ./crash_files").exits(0).says("its kind takes --leaks");
    scene.spandrel("triage -j 1 -o unread -i crashes -- true").exits(3).says("put @@");
    scene.shell("mkdir none").exits(0);
    assert!(
        verdicts(&scene.spandrel("triage -j 1 -o empty -i none --json -- ./crash_files").exits(0).json()).is_empty()
    );
    scene.spandrel("triage -o out -i crashes --unit none -- ./crash_files").exits(2).says("only `run` takes");
}

#[test]
fn a_crash_file_gets_no_leave_to_read_what_it_names() {
    let scene = scene_with(&[]);
    scene.write("private/key", "secret");
    scene.write("crashes/1", scene.path("private/key").to_str().unwrap());
    scene.spandrel("triage -j 1 -o out -i crashes -- ./crash_files").exits(3).says("confinement denies");
}

#[test]
fn a_harness_that_never_gets_to_its_work_clears_no_file() {
    let scene = scene_with(&[("1", "abc")]);
    let harness = |name: &str, body: &str| {
        let head = "#include <stdio.h>\n#include <stdlib.h>\nvoid missing(void);\nint LLVMFuzzerTestOneInput(char *data, size_t size)";
        scene.write("harness.c", format!("{head} {{ {body}; return 0; }}"));
        scene.shell(&format!("cc -shared -fPIC harness.c -o {name}.so")).exits(0);
        scene.spandrel(&format!("triage -j 1 -o {name} -i crashes -- ./{name}.so"))
    };
    harness("unlinked", "missing()").exits(1).says("status=127");
    harness("exits", "exit(3)").exits(1).says("status=3");
    let writes = format!("if (fopen({:?}, \"w\")) puts(\"at work\")", scene.path("copy"));
    harness("writes", &writes).exits(3).says("--allow-write");
}

#[test]
fn a_repeated_triage_lists_each_file_once_and_none_of_its_own() {
    let scene = scene_with(&[("1", "abc")]);
    scene.shell("truncate -s 17M crashes/huge").exits(0);
    let triage = "triage -j 1 -o crashes/out -i crashes --json -- ./crash_files";
    assert!(verdicts(&scene.spandrel(triage).exits(1).says("skipped crashes/huge").json())["1"].is_some());
    scene.write("crashes/1", "fine");
    let status = scene.spandrel(triage).exits(1).json();
    assert_eq!(status["inputs"], serde_json::json!([{ "file": "crashes/1", "alarm": null, "judged": true }]));
}
