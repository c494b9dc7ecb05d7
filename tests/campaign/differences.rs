//! `--against` and `--round-trip`.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::alarms::{alarm_file, judge_seeds, summaries};
use crate::support::{Scene, number};

const ALL: [&str; 5] = [
    "different files in save",
    "different stdout in main",
    "different stdout in shout",
    "different stdout in stamp",
    "only old accepts (cannot count) in count",
];
const SEARCH: &str = "-j 1 -i seeds --against ./old --json";

/// `./old` and `./new`.
fn builds(source: &str, [old, new]: [&str; 2]) -> Scene {
    let scene = Scene::new();
    scene.compile(source, &format!("-w {old} -o old"));
    scene.compile(source, &format!("-w {new} -o new"));
    scene
}

fn rewritten() -> Scene {
    let scene = builds("rewritten.c", ["-g -O1", "-g -O1 -DNEW"]);
    scene.write("seeds/1", "uhello");
    scene
}

fn alarm<'a>(status: &'a Value, summary: &str) -> &'a Value {
    let mut alarms = status["alarms"].as_array().unwrap().iter();
    alarms.find(|alarm| alarm["summary"] == summary).unwrap_or_else(|| panic!("no {summary} in {status}"))
}

#[test]
fn each_change_is_one_short_alarm_in_every_report_until_it_is_undone() {
    let scene = rewritten();
    let ended = scene.spandrel(&format!("run -o out -E 20000 {SEARCH} -- ./new")).exits(1);
    let status = ended.json();
    assert_eq!(summaries(&ended), ALL);
    assert_eq!(status["alarms"][4]["difference"], "only-old-accepts");
    assert!(2 * number(&status["quick"]["runs"]) > number(&status["runs"]), "{status}");
    for (summary, input) in ALL.into_iter().zip(["w#", "v", "uz", "t!", "c-"]) {
        let folder = format!("out/{}", alarm(&status, summary)["test"].as_str().unwrap());
        assert_eq!(scene.read(&format!("{folder}/stdin")), input);
        scene.shell(&format!("sh {folder}/run.sh")).exits(1);
    }
    scene.shell("cat out/alarms/*/report.txt").says("-version 0\n  +version 1").says("cannot count '-'");
    for format in ["sarif", "junit", "html"] {
        scene.spandrel(&format!("report out --format {format} -o report")).exits(0);
        let report = scene.read("report");
        assert!(ALL.iter().chain(&["+version 1", "rewritten.c"]).all(|text| report.contains(text)), "{format}");
    }
    scene.spandrel("report out --format lcov -o report").exits(0);
    assert_eq!(scene.read("report").matches(",main\n").count(), 2, "only the new program is listed");
    scene.spandrel("minimize out -o suite").exits(0);
    scene.spandrel("check suite -- ./new").exits(0);
    let last_run = number(&status["runs"]);
    scene.spandrel(&format!("replay out --run {last_run}")).exits(0);
    let replayed = scene.spandrel("replay out --json").exits(1).json();
    assert!(ALL.iter().all(|summary| alarm(&replayed, summary)["reproduced"] == true), "{replayed}");

    scene.write("known", &ended.stdout);
    scene.spandrel(&format!("run -o again -s 2 -E 10000 --known known {SEARCH} -- ./new")).exits(0).says("in shout");
    scene.shell("cp old new").exits(0);
    scene.spandrel("replay out").exits(0).says("no longer reproduces");
    scene.shell(&format!("sh out/{}/run.sh", alarm(&status, ALL[0])["test"].as_str().unwrap())).exits(0);
    scene.shell("rm old").exits(0);
    scene.spandrel("replay out").exits(3).says("not judged: --against");
    let replayed = scene.spandrel("replay out").exits(3).stdout;
    assert!(replayed.lines().all(|line| line.matches("os error").count() < 2), "{replayed}");
}

#[test]
fn names_noise_and_the_wording_of_refusals_are_no_difference_unless_asked() {
    let scene = rewritten();
    let judge = |folder: &str, options: &str, code| {
        let seeds = ["uabc", "h", "t", "?", "v"];
        summaries(&judge_seeds(&scene, folder, &seeds, &format!("--against ./old {options} -- ./new")).exits(code))
    };
    assert_eq!(judge("usual", "", 1), [ALL[1]]);
    assert_eq!(judge("ignored", "--ignore ^version", 0), [""; 0]);
    assert_eq!(judge("files", "--compare files,success", 0), [""; 0]);
    assert_eq!(judge("status", "--compare status", 1), ["different status in main"]);
    assert_eq!(judge("stderr", "--compare stderr", 1), ["different stderr in main"]);
    scene.spandrel("resume ignored --compare stderr --json").exits(1).says("different stderr");
    scene.write("known", "different stderr in main\n");
    scene.spandrel("resume ignored --known known").exits(0);
    judge_seeds(&scene, "refused", &["?"], "--against ./old -- ./new").exits(3).says("no output was compared");
}

#[test]
fn a_build_agrees_with_itself_and_with_another_compilers_work() {
    let scene = builds("rewritten.c", ["-O0 -static", "-O2"]);
    scene.write("seeds/1", "t");
    let status = scene.spandrel(&format!("run -o out -E 10000 --unit none {SEARCH} -- ./new")).exits(0).json();
    assert_eq!(status["focus"], Value::Null, "no part of the code stands out");
}

#[test]
fn refusals_that_one_piece_of_syntax_sets_off_are_one_alarm() {
    let scene = builds("repeats.c", ["-O0", "-O0 -DNEW"]);
    let ended = judge_seeds(&scene, "out", &["*2", "x*0", "x*2", "!"], "--against ./old -- ./new").exits(1);
    let refusals = ["only old accepts (nothing to repeat)", "only old accepts (too loud)"];
    assert_eq!(summaries(&ended), ["different stdout in main", refusals[0], refusals[1]]);
}

#[test]
fn two_commands_that_print_through_one_helper_are_two_causes() {
    let scene = Scene::new();
    let functions = r#"void show(int number) { if (number < 0) putchar('-'); printf("%d\n", number); }
        void area(void) { show(42 + SLIP); } void year(void) { show(1970 + SLIP); }"#;
    let main = "int main(void) { int order = getchar(); if (order == 'x') area(); if (order == 'y') year(); }";
    scene.write("two.c", format!("#include <stdio.h>\n{functions}\n{main}"));
    scene.shell("cc -DSLIP=0 two.c -o old; cc -O2 -fno-inline -DSLIP=1 two.c -o new").exits(0);
    assert_eq!(summaries(&judge_seeds(&scene, "out", &["x", "y"], "--against ./old -- ./new").exits(1)).len(), 2);
}

#[test]
fn old_may_be_another_build_of_a_harness() {
    let scene = Scene::new();
    let body = r#"printf("%d\n", size && data[0] >= LEAST); return 0;"#;
    scene.write(
        "harness.c",
        format!("#include <stdio.h>\nint LLVMFuzzerTestOneInput(char *data, size_t size) {{ {body} }}"),
    );
    scene
        .shell("cc -shared -fPIC -DLEAST=109 harness.c -o old.so; cc -shared -fPIC -DLEAST=110 harness.c -o new.so")
        .exits(0);
    judge_seeds(&scene, "same", &["a", "n"], "--against ./old.so -- ./new.so").exits(0);
    let ended = judge_seeds(&scene, "other", &["m"], "--against ./old.so -- ./new.so").exits(1);
    assert_eq!(summaries(&ended), ["different stdout in LLVMFuzzerTestOneInput"]);
}

#[test]
fn the_solver_finds_the_one_number_that_neither_build_branches_on() {
    for flags in [["-O0", "-O2 -DNEW"], ["-O2 -DBY_HAND", "-O2 -DBY_HAND -DNEW"]] {
        let scene = builds("one_number.c", flags);
        scene.write("seeds/1", "5\n");
        let options = "-E 500 --until-alarm --system none --unit symbolic --mapping exact";
        let status = scene.spandrel(&format!("run -o out {options} {SEARCH} -- ./new")).exits(1).json();
        assert_eq!(alarm_file(&scene, "out", &status, "stdin"), "1139102698");
        let id = status["alarms"][0]["id"].as_str().unwrap();
        scene.spandrel(&format!("replay out {id}")).exits(1).says("another answer than the old program's");
    }
}

#[test]
fn what_only_the_old_program_has_is_solved_for_and_covered() {
    let scene = Scene::new();
    let read = "#include <stdio.h>\n#include <string.h>\nint main(int count, char **words) { char line[32] = {0}; \
                fread(line, 1, 31, stdin);";
    let secret =
        r#"if (count != 2 || strcmp(words[1], "applet")) return 9; if (!strcmp(line, "xyzzy-plugh")) puts("hi");"#;
    scene.write("old.c", format!("{read} {secret} }}"));
    scene.write("new.c", format!("{read} }}"));
    scene.write("seeds/1", "hello");
    let run = "$SPANDREL run -o out -s 1 -j 1 -E 500 --system none -i seeds --json --against './old applet' -- ./new";
    let status = scene.shell(&format!("cc old.c -o old; cc new.c -o new; {run}")).exits(1).json();
    assert_eq!(alarm_file(&scene, "out", &status, "stdin"), "xyzzy-plugh");
    assert_eq!(status["alarms"][0]["summary"], "different stdout in main");
}

#[test]
fn old_may_be_another_build_of_a_library() {
    let scene = Scene::new();
    let library = "#include <stdio.h>\nint show(const char *text) { return printf(\"%d\\n\", text[0] >= LEAST); }";
    scene.write("show.c", library);
    scene.write("app.c", "int main(void) { char line[8] = {0}; read(0, line, 7); show(line); return 0; }");
    for (name, least) in [("old", b'm'), ("new", b'n')] {
        let compile = format!("cc -shared -fPIC -Wl,-soname,libshow.so -DLEAST={least} show.c");
        scene.shell(&format!("mkdir {name}; {compile} -o {name}/libshow.so")).exits(0);
    }
    scene.shell("cc -w app.c -Lnew -lshow -Wl,-rpath,$PWD/new -o app").exits(0);
    for (folder, command) in [("linked", "-- ./app"), ("called", "--call show(string) -- new/libshow.so")] {
        let ended =
            judge_seeds(&scene, folder, &["a", "m", "n"], &format!("--against old/libshow.so {command}")).exits(1);
        assert_eq!(summaries(&ended), ["different stdout in show"]);
        scene.spandrel(&format!("status {folder}")).says("1 of 1 functions entered\n  show:");
        scene.shell(&format!("sh {folder}/alarms/*/run.sh")).exits(1).says("-1\n+0");
    }

    scene
        .shell("echo m > m; $SPANDREL run -o folder -j 1 -E 9 -i m --against 'LD_LIBRARY_PATH=old ./app' -- ./app")
        .exits(1);

    scene.write("quiet.c", "int quiet(const char *text) { return text[0]; }");
    scene.shell("cc -shared -fPIC quiet.c -o libquiet.so; cp -R old 'v 1'").exits(0);
    let silent = "--against ./libquiet.so --call quiet(string) -- ./libquiet.so";
    judge_seeds(&scene, "silent", &["a"], silent).exits(3).says("Print the result");
    for (old, cause) in [
        ("v 1/libshow.so", "a space or a colon"),
        ("LD_LIBRARY_PATH=v9 ./app", "v9, which does not exist"),
        ("./libquiet.so", "the same build"),
        ("LD_LIBRARY_PATH=. ./app", "loads no other library"),
    ] {
        scene.shell(&format!("$SPANDREL run -o out -j 1 -E 9 --against '{old}' -- ./app")).exits(2).says(cause);
    }
}

/// `./old` and `./new`, which read `line` and then do this. `NEW` is 0 or 1.
fn small_builds(statements: &str) -> Scene {
    let scene = Scene::new();
    let headers = ["stdio", "stdlib", "string", "unistd", "sys/random"].map(|name| format!("#include <{name}.h>\n"));
    let start = "int main(int count, char **words) { char line[300] = {0}; read(0, line, 9);";
    scene.write("small.c", format!("{}{start} {statements} }}", headers.concat()));
    scene.shell("cc -w -DNEW=0 small.c -o old && cc -w -DNEW=1 small.c -o new").exits(0);
    scene
}

#[test]
fn a_coin_that_falls_alike_in_a_few_worlds_is_no_difference() {
    let scene = small_builds(
        "unsigned long coins; getrandom(&coins, 8, 0); \
         puts(NEW && (coins >> line[0] % 64 & 1) ? \"y x\" : \"x y\");",
    );
    let seeds = Vec::from_iter(('0'..='o').map(String::from));
    judge_seeds(&scene, "out", &Vec::from_iter(seeds.iter().map(String::as_str)), "--against ./old -- ./new").exits(0);
}

#[test]
fn a_file_may_be_named_after_the_program_and_one_in_the_home_is_shown() {
    let scene = small_builds(
        r#"if (line[0] == 'h') sprintf(line, "%s/.rc", getenv("HOME"));
           else sprintf(line, "%s.log", strrchr(words[0], '/') + 1);
           fprintf(fopen(line, "w"), "%d\n", NEW && line[0] == '/');"#,
    );
    judge_seeds(&scene, "named", &["n"], "--against ./old -- ./new").exits(0);
    judge_seeds(&scene, "home", &["h"], "--against ./old -- ./new").exits(1);
    scene.shell("sh home/alarms/*/run.sh").exits(1).says("-0\n+1");
    scene.shell("grep 'type this' home/alarms/*/report.txt").exits(1);
}

#[test]
fn check_passes_no_test_that_old_does_not_end_or_that_new_crashes_on() {
    let scene = small_builds("while (!NEW && line[0] == 's'); if (NEW && line[0] == 'c') abort();");
    for name in ["spin", "crash"] {
        scene.write(&format!("{name}/args"), "");
        scene.write(&format!("{name}/stdin"), name);
    }
    let checked = scene.spandrel("check spin -t 500 --against ./old --json -- ./new").exits(3).json();
    assert!(checked["passed"] == 0 && checked["uncompared"] == 1, "{checked}");
    scene.spandrel("check crash --against ./old -- ./new").exits(1).says("only the new program ends with");
}

#[test]
fn an_inverse_gets_a_written_file_under_its_name() {
    let scene = Scene::new();
    scene.write("seeds/1", "plain");
    let run = |folder, inverse| {
        let options = "-j 1 -E 20 --system none --unit none -i seeds";
        scene.shell(&format!("$SPANDREL run -o {folder} {options} --round-trip '{inverse}' -- gzip @@"))
    };
    run("sound", "gzip -d @@").exits(0);
    run("named", "echo @@").exits(1);
    scene.shell("sh named/alarms/*/run.sh").exits(1).says(".gz");
}

#[test]
fn a_round_trip_must_give_the_input_back() {
    let scene = Scene::new();
    scene.compile("run_lengths.c", "-O1 -g");
    scene.write("text", "plain");
    for (folder, inverse, input) in
        [("piped", "", "--stdin text -- ./run_lengths"), ("named", "@@", "-- ./run_lengths text")]
    {
        let run =
            format!("$SPANDREL run -o {folder} -s 1 -j 1 -E 20000 --json --round-trip './run_lengths -d {inverse}'");
        let ended = scene.shell(&format!("{run} {input}")).exits(1);
        let changes = "round trip changes it in main";
        assert_eq!(summaries(&ended), [changes, changes, "round trip fails (truncated run)"]);
        assert!(number(&ended.json()["quick"]["runs"]) > 10_000, "{}", ended.stdout);
        scene
            .shell(&format!("for alarm in {folder}/alarms/*; do if sh $alarm/run.sh; then exit 1; fi; done"))
            .exits(0)
            .says("+~~");
        scene.spandrel(&format!("replay {folder}")).exits(1);
    }
    scene.shell("$SPANDREL run -o sound -s 1 -j 1 -E 2000 --unit none --round-trip 'base64 -d' -- base64").exits(0);
}

#[test]
fn a_killed_campaign_ends_as_an_unbroken_one() {
    let scene = rewritten();
    scene.write("seeds/2", "cxyz");
    let run = |folder| format!("run -o {folder} -E 20000 -t 10s --unit none {SEARCH} -- ./new");
    scene.spandrel(&run("whole")).exits(1);
    let running = scene.start(&run("broken"));
    scene.status_when("broken", |status| status["alarms"][0].is_object());
    running.stop(Signal::SIGKILL);
    scene.spandrel("resume broken").exits(1);
    assert_eq!(scene.status("broken")["digest"], scene.status("whole")["digest"]);
}

#[test]
fn check_compares_a_suite_on_two_builds() {
    let scene = rewritten();
    for (name, input) in [("same", "uabc"), ("noisy", "t"), ("changed", "uz")] {
        scene.write(&format!("suite/{name}/args"), "");
        scene.write(&format!("suite/{name}/stdin"), input);
    }
    let checked = scene.spandrel("check suite --against ./old --json -- ./new").exits(1).json();
    let failures = checked["failures"].as_array().unwrap();
    assert!(failures.len() == 1 && failures[0]["test"] == "suite/changed", "{checked}");
    assert_eq!(failures[0]["diff"][2], "+z (no line break)");
    scene.spandrel("check suite --against ./new -- ./new").exits(0);
}

#[test]
fn the_second_program_is_confined_and_takes_no_grant_along() {
    let scene = rewritten();
    let outside = scene.path("outside").display().to_string();
    let run = "$SPANDREL run -o out -j 1 -E 20 --system none --unit none -i seeds";
    scene.shell(&format!(r#"{run} --round-trip 'sh -c "touch {outside}; cat"' -- cat"#)).exits(0);
    assert!(!scene.path("outside").exists());

    scene.spandrel("run -o free -j 1 -E 20 --unit none -i seeds --unconfined --against ./new -- ./new").exits(0);
    scene.shell("cp -R free other; $SPANDREL resume other --unconfined --against ./old -E 21 || :").exits(0);
    scene.shell("cp other/journal/0/*.segment free/journal/0; rm -rf free/cache").exits(0);
    scene.spandrel("resume free -E 30").exits(2).says("--unconfined").says("/old");
}

#[test]
fn a_value_that_was_passed_on_stays_out_of_the_report() {
    let scene = Scene::new();
    scene.write("old", "#!/bin/sh\nread line; echo \"$TOKEN\"; echo \"refused for $TOKEN\" >&2; exit 1\n");
    let run = "$SPANDREL run -o out -j 1 -E 9 --system none --unit none --env TOKEN --against ./old -- cat";
    scene.shell(&format!("chmod +x old; TOKEN=marzipan-walrus {run}")).exits(1).says("only new accepts (refused for)");
    scene
        .shell("$SPANDREL report out -o report.html; cat out/alarms/*/report.txt")
        .exits(0)
        .says("refused for ${TOKEN}");
    scene.shell("grep -r marzipan report.html out/alarms").exits(1);
}

#[test]
fn mistakes_are_named() {
    let scene = Scene::new();
    for (options, cause) in [
        ("--against ./missing", "--against ./missing: cannot run"),
        ("--against ''", "names no program"),
        ("--against \"cat 'a\"", "unclosed quote"),
        ("--round-trip 'cat | cat'", "sh -c"),
        ("--against cat --round-trip cat", "cannot be used with"),
        ("--against cat --connect 8000", "only commands are compared"),
        ("--ignore a", "need --against"),
        ("--against cat --ignore '('", "unclosed group"),
        ("--against cat --ignore 'a*'", "every line"),
        ("--against cat --compare output", "possible values"),
    ] {
        scene.shell(&format!("$SPANDREL run -o out -E 1 {options} -- cat")).exits(2).says(cause);
    }
}
