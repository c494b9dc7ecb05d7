//! `--fail-on` and `--leaks`.

use crate::alarms::{alarm_file, judge_seeds, summaries};
use crate::support::Scene;

fn scene(level: &str) -> Scene {
    let scene = Scene::new();
    scene.compile("complains.c", &format!("{level} -g -w"));
    scene
}

#[test]
fn complaints_are_alarms_by_where_they_are_made() {
    let scene = scene("-O1");
    judge_seeds(&scene, "out", &["a", "b", "c", "d", "q", "r", "m"], "-- ./complains").exits(0);
    let rules = "--fail-on stderr=^BUG --fail-on status=3 --fail-on memory-cap";
    let ended = scene.spandrel(&format!("resume out {rules} --json")).exits(1);
    let all = ["memory-cap in allocate", "status=3 in quit", "stderr=^BUG in warn", "stderr=^BUG in warn"];
    assert_eq!(summaries(&ended), all);
    let replayed = scene.spandrel("replay out --json").exits(1).json();
    let alarms = replayed["alarms"].as_array().unwrap();
    assert!(alarms.iter().all(|alarm| alarm["reproduced"] == true && alarm["kind"] == "complaint"), "{replayed}");
    let by_status = alarms.iter().find(|alarm| alarm["summary"] == all[1]).unwrap();
    scene.shell(&format!("sh out/{}/run.sh", by_status["test"].as_str().unwrap())).exits(3);
    for format in ["sarif", "junit", "html"] {
        scene.spandrel(&format!("report out --format {format} -o report")).exits(0);
        assert!(scene.read("report").contains(all[1]), "{format}");
    }
    scene.write("known", &ended.stdout);
    scene.spandrel("resume out --known known").exits(0);
}

#[test]
fn an_interpreters_errors_go_by_the_scripts_line() {
    let scene = Scene::new();
    let script = "import json, sys\nword = sys.stdin.read()\ndef number():\n    return int(word)\n\
                  if word[:1] == 'j':\n    json.loads(word)\nif word[:1] == 'a':\n    number()\nif word[:1] == 'b':\n    number()\n";
    scene.write("script.py", script);
    let command = format!("--fail-on stderr=^Traceback -- /usr/bin/python3 -S {}", scene.path("script.py").display());
    let ended = judge_seeds(&scene, "out", &["-", "a", "b", "j"], &command).exits(1);
    assert_eq!(summaries(&ended), ["stderr=^Traceback in script.py:4", "stderr=^Traceback in script.py:6"]);
}

#[test]
fn lost_blocks_are_alarms_by_where_they_were_allocated() {
    for level in ["-O0", "-O1"] {
        let scene = scene(level);
        judge_seeds(&scene, "none", &["-", "k", "x"], "--leaks -- ./complains").exits(0);
        judge_seeds(&scene, "out", &["-", "l", "L", "y"], "-- ./complains always").exits(0);
        let ended = scene.spandrel("resume out --leaks --json").exits(1);
        let mut lines: Vec<_> = ended.json()["alarms"]
            .as_array()
            .unwrap()
            .iter()
            .map(|alarm| alarm["known_as"].as_str().unwrap().split(" @").next().unwrap().to_owned())
            .collect();
        lines.sort();
        assert_eq!(lines, ["leak allocate lose_cycle", "leak allocate lose_list", "leak lose_always"], "{level}");
        scene.spandrel("replay out").exits(1).says("(reproduced)");
    }
}

#[test]
fn a_leaks_report_tells_how_to_see_it() {
    let scene = scene("-O1");
    let status = judge_seeds(&scene, "out", &["..y.."], "--leaks -- ./complains").exits(1).json();
    let report = alarm_file(&scene, "out", &status, "report.txt");
    assert!(report.contains("100000-byte") && report.contains("--leak-check=full"), "{report}");
    assert_eq!(alarm_file(&scene, "out", &status, "stdin"), "y");
}

#[test]
fn rules_that_cannot_work_are_refused() {
    let scene = scene("-static");
    for (option, advice) in [
        ("--fail-on stderr=(", "unclosed group"),
        ("--fail-on stderr=x*", "prints nothing"),
        ("--fail-on status=256", "up to 255"),
        ("--fail-on stdout=x", "stderr=REGEX"),
        ("--leaks", "dynamically linked"),
    ] {
        judge_seeds(&scene, "out", &["-"], &format!("{option} -- ./complains")).exits(2).says(advice);
    }
}

#[test]
fn a_check_fails_by_the_rules_that_it_is_given_or_by_new_breaches_of_its_campaigns() {
    let scene = scene("-O1");
    judge_seeds(&scene, "out", &["-", "a", "y"], "--fail-on stderr=^BUG --leaks -- ./complains").exits(1);
    scene.spandrel("check out -- ./complains").exits(0);
    scene.spandrel("check out --fail-on stderr=^BUG -- ./complains").exits(1).says("000001: stderr=^BUG in warn");
    let leaky = scene.spandrel("check out --json -- ./complains always").exits(1).json();
    assert_eq!((&leaky["changed"], &leaky["failures"][0]["summary"]), (&0.into(), &"leak in lose_always".into()));
}
