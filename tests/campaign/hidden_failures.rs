//! Neither the program's handlers, nor our caps, nor another error hide a failure.

use crate::alarms::{alarm_file, judge_seeds, summaries};
use crate::support::Scene;

fn scene() -> Scene {
    let scene = Scene::new();
    scene.compile("hidden.c", "-O1 -g -w -fno-builtin");
    scene
}

#[test]
fn a_failure_that_ends_quietly_is_an_alarm() {
    let scene = scene();
    for (letter, summary, sentence) in [
        ("n", "SIGSEGV in null_pointer", "null pointer"),
        ("w", "hang in watched_loop", "its own timer"),
        ("g", "hang in grow", "kept allocating"),
        ("p", "heap overflow (write) in write_padding", "36-byte heap block, at offset 36"),
        ("P", "heap overflow (write) in write_needed_padding", "36-byte heap block, at offset 40"),
    ] {
        let ended = judge_seeds(&scene, letter, &[letter], "-t 1s -- ./hidden").exits(1);
        assert_eq!(summaries(&ended), [summary]);
        let report = alarm_file(&scene, letter, &ended.json(), "report.txt");
        assert!(report.contains(sentence), "{report}");
        scene.spandrel(&format!("replay {letter}")).exits(1).says("(reproduced)");
    }
}

#[test]
fn a_crash_after_the_time_limit_is_an_alarm() {
    let scene = scene();
    scene.write("seed", "k");
    let command = "run -o out -i seed -j 1 -s 1 -t 10 -E 100000 --until-alarm --unit none --json";
    scene.write("to-l", "#!/bin/sh\necho l");
    let ended = scene.spandrel(&format!("{command} --system exec:sh<to-l -- ./hidden")).exits(1);
    assert_eq!(summaries(&ended), ["SIGFPE in crash_late"]);
}

#[test]
fn a_program_that_waits_idle_has_ended() {
    let scene = scene();
    judge_seeds(&scene, "out", &["v"], "-- ./hidden").exits(0);
    assert_eq!(scene.read("out/tests/000000/expect/status").trim(), "0");
}

#[test]
fn errors_that_every_run_makes_hide_no_other() {
    let ended = judge_seeds(&scene(), "out", &["-", "o", "n", "p"], "-- ./hidden always").exits(1);
    let all = [
        "SIGSEGV in null_pointer",
        "heap overflow (write) in overflow",
        "heap overflow (write) in overflow_always",
        "heap overflow (write) in write_padding",
        "use after free (read) in read_freed_always",
    ];
    assert_eq!(summaries(&ended), all);
}
