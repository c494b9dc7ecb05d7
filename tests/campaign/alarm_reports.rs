//! `report.txt`, `--known` and `--oracle-build`.

use std::fs;

use crate::alarms::{alarm_file, judge, scene_with_faults};
use crate::support::{Scene, fixture};

#[test]
fn the_command_in_a_report_reproduces_the_crash_with_any_bytes() {
    let scene = scene_with_faults();
    let stdin = b"-%s\\n'\"$(x)\n\xff\x1b!";
    scene.write("seeds/one/stdin", stdin);
    scene.write("seeds/one/args0", b"assertion\0it's `a`\n\xfe\0");
    scene.write("seeds/one/files/a dir/-f", b"\x001");
    // Only what varies is shortened.
    let command = "run -o out -i seeds -j 1 -E 100 --system none --unit none --vary env --json -- ./faults";
    let status = scene.spandrel(command).exits(1).json();
    let report = alarm_file(&scene, "out", &status, "report.txt");
    assert!(report.contains(&blake3::hash(&fs::read(scene.path("faults")).unwrap()).to_string()), "{report}");
    assert!(report.contains("Assertion `input[0] == ") && !report.contains('\x1b'), "{report}");
    scene.write("typed", report.lines().skip_while(|line| !line.starts_with("To reproduce")).nth(1).unwrap());
    scene.shell("mkdir empty; cd empty; bash ../typed || exit $?").exits(134).says("Assertion");
    assert_eq!(fs::read(scene.path("empty/.stdin")).unwrap(), stdin);
    assert_eq!(fs::read(scene.path("empty/a dir/-f")).unwrap(), b"\x001");
}

#[test]
fn a_stack_is_demangled_and_shows_inlined_calls_from_a_separate_debug_file() {
    let scene = Scene::new();
    scene.compile("shelf.cpp", "-O1 -g");
    scene
        .shell("objcopy --only-keep-debug shelf shelf.debug; objcopy -S --add-gnu-debuglink=shelf.debug shelf")
        .exits(0);
    scene.write("seeds/one", "!");
    let status = scene.spandrel("run -o out -i seeds -j 1 --until-alarm --json -- ./shelf").exits(1).json();
    let report = alarm_file(&scene, "out", &status, "report.txt");
    assert_eq!(status["alarms"][0]["summary"], "SIGABRT in store::Shelf::take(int) const");
    let inlined = report.lines().find(|line| line.contains("in store::Shelf::take(int) const at "));
    assert!(inlined.is_some_and(|line| line.ends_with("shelf.cpp:9")), "{report}");
}

#[test]
fn panics_in_inlined_rust_are_named_after_their_own_functions() {
    let scene = Scene::new();
    scene.shell(&format!("rustc -O -g '{}'", fixture("programs/ledger.rs").display())).exits(0);
    scene.write("seeds/1", "x");
    scene.write("seeds/2", "7");
    let command = "run -o out -i seeds -j 1 -t 10s -E 500 --system none --unit none --json -- ./ledger";
    let status = scene.spandrel(command).exits(1).json();
    let mut summaries: Vec<_> =
        status["alarms"].as_array().unwrap().iter().map(|one| one["summary"].as_str()).collect();
    summaries.sort();
    assert_eq!(summaries, [Some("SIGABRT in ledger::account"), Some("SIGABRT in ledger::number")]);
    scene.write("known", "SIGABRT in ledger::account\nSIGABRT in ledger::number\n");
    scene.spandrel("resume out --known known").exits(0);
}

#[test]
fn a_known_alarm_stays_known_after_a_rebuild_and_hides_no_other() {
    let scene = scene_with_faults();
    let first = judge(&scene, "write_after", "").exits(1).json();
    scene.write("known", alarm_file(&scene, "write_after", &first, "report.txt").lines().last().unwrap());
    scene.write("known.json", first.to_string());
    scene.compile("faults.c", "-O0 -w");
    for file in ["known", "known.json"] {
        fs::remove_dir_all(scene.path("write_after")).unwrap();
        let status = judge(&scene, "write_after", &format!("--known {file} --until-alarm")).exits(0).json();
        assert_eq!(status["alarms"][0]["known"], true);
        assert_ne!(status["alarms"][0]["id"], first["alarms"][0]["id"]);
    }
    assert_eq!(scene.log("write_after", "stopped")[0]["reason"], "with nothing left to try");
    scene.spandrel("replay write_after").exits(0).says("(known) (reproduced)");
    assert_eq!(judge(&scene, "read_after", "--known known").exits(1).json()["alarms"][0]["known"], false);
    scene.write("known", "");
    scene.spandrel("resume write_after --known known").exits(1);
}

#[test]
fn an_oracle_build_reports_what_the_heap_checker_cannot_see() {
    let scene = scene_with_faults();
    let source = fixture("programs/faults.c");
    for (sanitizer, case, words) in [
        ("address", "past_global", "global-buffer-overflow in past_global"),
        ("undefined", "overflow_int", "signed integer overflow"),
    ] {
        scene.shell(&format!("cc -w -g -fsanitize={sanitizer} -o {sanitizer} '{}'", source.display())).exits(0);
        judge(&scene, case, "").exits(0);
        let status = scene.spandrel(&format!("resume {case} --oracle-build ./{sanitizer} --json")).exits(1).json();
        let report = alarm_file(&scene, case, &status, "report.txt");
        assert!(report.contains(words) && report.contains(&format!("in {case} at ")), "{report}");
        assert_eq!(status["alarms"][0]["kind"], "memory");
        assert_eq!(alarm_file(&scene, case, &status, "stdin"), "!");
        scene.spandrel(&format!("replay {case}")).exits(1).says("(reproduced)");
        scene.shell(&format!("sh {case}/alarms/*/run.sh")).exits(1).says("faults.c:");
    }
    let seen_by_both = judge(&scene, "write_after", "--oracle-build ./address").exits(1).json();
    assert!(alarm_file(&scene, "write_after", &seen_by_both, "report.txt").contains("heap-buffer-overflow"));
    judge(&scene, "strings", "--oracle-build ./address").exits(0);
}

#[test]
fn bad_files_for_these_options_are_refused_before_anything_is_written() {
    let scene = scene_with_faults();
    scene.write("known", "signal f\ncrashes a lot\n");
    judge(&scene, "divide", "--known known").exits(2).says("line 2");
    judge(&scene, "divide", "--known missing").exits(2).says("--known missing");
    judge(&scene, "divide", "--oracle-build ./missing").exits(2).says("--oracle-build ./missing");
    judge(&scene, "divide", "--oracle-build ./faults").exits(2).says("-fsanitize=address");
    assert!(!scene.path("divide/journal").exists());
}
