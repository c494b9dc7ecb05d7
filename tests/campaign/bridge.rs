//! Carving, mapping, exploring and lifting, with no mutation to help.

use serde_json::Value;

use crate::support::{Scene, fixture, number};

/// Builds a stripped program, and gives it one seed.
fn scene_with(source: &str, args: &str, stdin: &str) -> Scene {
    let scene = Scene::new();
    scene.compile(source, "-O2 -s");
    scene.write("seed/args", args.replace(' ', "\n"));
    scene.write("seed/stdin", stdin);
    scene.write("seed/files/data.bin", "abcdefghijklmnopqrstuvwxyz");
    scene
}

/// The summary of the first alarm, whose script must reproduce it.
#[track_caller]
fn first_alarm(scene: &Scene, program: &str, options: &str) -> String {
    let words = format!("run -o out -i seed -s 1 -E 2000 --system none --until-alarm {options} -- ./{program}");
    scene.spandrel(&words).exits(1);
    let alarm = &scene.status("out")["alarms"][0];
    if alarm["kind"] == "signal" {
        scene
            .shell(&format!("sh out/{}/run.sh || status=$?; test $status -gt 128; echo died", text(&alarm["test"])))
            .says("died");
    }
    text(&alarm["summary"]).into()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Opens the program's three locks, each by a confirmed lift from a carve of the function that checks it.
#[track_caller]
fn check_locks(program: &str, args: &str, workers: u32, checkers: [&str; 3]) {
    let scene = scene_with(&format!("{program}.c"), args, "42\n");
    scene.compile(&format!("{program}.c"), "-O2");
    let symbols = scene.shell(&format!("nm {program}; strip {program}")).exits(0).stdout;
    assert!(first_alarm(&scene, program, &format!("-j {workers}")).starts_with("SIGABRT"));

    let lifts = scene.log("out", "lift");
    for (checker, part) in checkers.into_iter().zip(["argv[", "files/data.bin", "stdin"]) {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {checker}"))).unwrap();
        let function = format!("{program}+{:#x}", u64::from_str_radix(&line[..16], 16).unwrap());
        let is_its_lift = |lift: &Value| {
            lift["function"] == function && lift["confirmed"] == true && text(&lift["values"][0]).starts_with(part)
        };
        assert!(lifts.iter().any(is_its_lift), "no lift of {part} from {checker} ({function}) in {lifts:#?}");
    }
}

#[test]
fn opens_locks_read_by_strcmp_fread_and_atoi() {
    check_locks("three_locks", "--plain data.bin", 2, ["check_option", "check_record", "check_number"]);
}

#[test]
fn opens_locks_read_by_getopt_long_read_and_scanf() {
    check_locks("option_locks", "-q data.bin", 2, ["is_unlocked", "fields_agree", "is_the_number"]);
}

#[test]
fn opens_locks_read_by_getopt_mmap_and_strtol() {
    check_locks("mapped_locks", "-mfast data.bin", 1, ["is_expert", "is_sound", "reads_the_number"]);
}

#[test]
fn opens_locks_that_are_parsed_by_hand() {
    check_locks("parsed_locks", "-q data.bin", 1, ["is_magic", "adds_up", "finish"]);
}

#[test]
fn a_failure_that_no_caller_can_cause_is_no_alarm() {
    let scene = scene_with("guarded_unit.c", "", "42\n");
    scene.spandrel("run -o out -i seed -j 1 -E 60 --system none -- ./guarded_unit").exits(0);
    assert_eq!(scene.status("out")["alarms"], Value::Array(Vec::new()));
    let lifts = scene.log("out", "lift");
    let is_refuted = |lift: &Value| text(&lift["goal"]).contains("abort") && lift["confirmed"] == false;
    assert!(lifts.iter().any(is_refuted), "{lifts:#?}");
}

#[test]
fn lifts_alone_cover_more_of_installed_programs() {
    for program in ["cut", "paste", "tac", "sed", "b2sum"] {
        let (scene, seeds) = (Scene::new(), fixture("subjects/seeds").join(program));
        scene
            .spandrel(&format!("run -o out -i {} -j 1 -s 1 -E 120 --system none -- {program}", seeds.display()))
            .exits(0);
        let status = scene.status("out");
        let (blocks, lifts) = (&status["blocks"], &status["lifts"]);
        assert!(10 * number(&blocks["covered"]) >= 12 * number(&blocks["seeds"]), "{program}: {blocks}");
        assert!(number(&lifts["effective"]) >= 5.max(number(&lifts["tried"]) / 2), "{program}: {lifts}");
    }
}

#[test]
fn exact_mapping_passes_through_a_hexadecimal_key_and_base_7() {
    let scene = scene_with("decoded_locks.c", "00ff", "42\n");
    assert!(first_alarm(&scene, "decoded_locks", "-j 1 --unit symbolic").starts_with("SIGABRT"));
}

#[test]
fn exact_mapping_passes_through_digits_that_are_letters() {
    let scene = scene_with("lettered_number.c", "", "42\n");
    assert!(first_alarm(&scene, "lettered_number", "-j 1 --unit symbolic --mapping exact").starts_with("SIGABRT"));
}

#[test]
fn exact_mapping_passes_through_a_table_and_a_checksum() {
    let scene = scene_with("tabled_sum.c", "", "qqqqqqqqqqqqq");
    assert!(first_alarm(&scene, "tabled_sum", "-j 1 --unit symbolic --mapping exact").starts_with("SIGABRT"));
}

#[test]
fn exact_mapping_adds_arguments_and_as_little_input_as_will_do() {
    let scene = scene_with("long_line.c", "first", "short\n");
    first_alarm(&scene, "long_line", "-j 1 --unit symbolic --mapping exact");
    assert_eq!(scene.shell("cat out/alarms/*/args").stdout.lines().nth(2), Some("third"));
    // The solver's first guess is 600 bytes more.
    let tests = std::fs::read_dir(scene.path("out/tests")).unwrap();
    let longest = tests.flat_map(|test| test.unwrap().path().join("stdin").metadata()).map(|file| file.len()).max();
    let longest = longest.unwrap();
    assert!((101..200).contains(&longest), "{longest}");
}

#[test]
fn a_long_loop_is_not_solved_turn_by_turn() {
    let scene = Scene::new();
    scene.write("seeds/text", "some words\n".repeat(60));
    scene
        .spandrel("run -o out -i seeds -j 1 -s 1 -E 30 --system none --unit symbolic --mapping exact -- cksum -a sysv");
    let dropped = &scene.status("out")["dropped"];
    assert!(number(&dropped["value made concrete in a long loop"]) > 0, "{dropped}");
}

#[test]
fn the_fuzzer_alone_meets_comparisons() {
    let scene = scene_with("mapped_locks.c", "-mxyzzy-00! data.bin", "42\n");
    scene.spandrel("run -o out -i seed -j 1 -s 1 -E 60 --system none --unit fuzz -- ./mapped_locks");
    assert_eq!(scene.status("out")["queries"], 0);
    let lifts = scene.log("out", "lift");
    assert!(
        lifts.iter().any(|lift| lift["confirmed"] == true && lift["values"].to_string().contains("SPN")),
        "{lifts:#?}"
    );
}

#[test]
fn the_fuzzer_spells_out_the_keyword_of_a_table_driven_lexer() {
    let scene = scene_with("table_lexer.c", "", "x\n");
    first_alarm(&scene, "table_lexer", "-j 1 --unit fuzz");
    assert!(scene.log("out", "lift").iter().any(|lift| lift["values"].to_string().contains("warranty")));
}

#[test]
fn the_solver_is_asked_for_each_kind_of_fault() {
    for (program, stdin, failure) in [
        ("divisor", "5\n", "SIGFPE"),
        ("quotient", "10 5\n", "SIGFPE"),
        ("index", "5\n", "SIGSEGV"),
        ("length", "caxy", "SIGSEGV"),
        ("allocation", "5\n", "heap overflow (write)"),
        ("jump", "7\n", "SIGSEGV"),
        ("converted", "1.5\n", "SIGFPE"),
        ("frame", "plain old bytes\n", "SIG"),
    ] {
        let scene = scene_with(&format!("faults/{program}.c"), "", stdin);
        let summary = first_alarm(&scene, program, "-j 1 --unit symbolic");
        assert!(summary.starts_with(failure), "{program}: {summary}");
    }
}

#[test]
fn the_fuzzer_follows_a_shrinking_margin_past_the_end() {
    let scene = scene_with("faults/margin.c", "", "5\n");
    first_alarm(&scene, "margin", "-j 1 --unit fuzz");
    assert_eq!(scene.status("out")["alarms"][0]["kind"], "memory");
}
