//! `replay` calls an alarm fixed only if it ran its test as it failed, and the test no longer fails at all.

use crate::support::{Ended, Scene};

const SOURCE: &str = "#include <stdio.h>\n#include <stdlib.h>\nvolatile char *volatile p; volatile int n = 2147483647;\n\
    int main(void) { if (getchar() == '1') { FAULT; } }";

fn build(scene: &Scene, output: &str, fault: &str) {
    scene.write("p.c", SOURCE.replace("FAULT", fault));
    scene.shell(&format!("cc -g -w p.c -o {output}")).exits(0);
}

fn run(scene: &Scene, options: &str) -> Ended {
    scene.write("seed", "1");
    scene.spandrel(&format!("run -o out -j 1 -t 100 -E 900 --system none --unit none {options} -i seed -- ./p"))
}

#[test]
fn another_failure_is_no_fix() {
    let scene = Scene::new();
    build(&scene, "p", "*p = 1");
    run(&scene, "").exits(1);
    for (fault, how) in [("abort()", "SIGABRT"), ("for (;;)", "it hangs"), ("p = malloc(8); p[8] = 1", "heap overflow")]
    {
        build(&scene, "p", fault);
        let replayed = scene.spandrel("replay out --json").exits(1).says(how);
        assert_eq!(replayed.json()["alarms"][0]["reproduced"], true);
    }
    scene.shell("$SPANDREL replay out out/alarms/*").exits(1).says("still fails");
    build(&scene, "p", "return 1");
    scene.spandrel("replay out").exits(0).says("no longer reproduces");
}

#[test]
fn an_option_that_was_dropped_is_no_fix() {
    let scene = Scene::new();
    scene.write("flag", "");
    build(&scene, "p", "if (getenv(\"MODE\") && *getenv(\"MODE\") == 'a' && fopen(\"flag\", \"r\")) abort()");
    run(&scene, "--env MODE=a --with flag --unconfined").exits(1);
    run(&scene, "--env MODE=b --unconfined").exits(1);
    scene.spandrel("replay out").exits(1).says("(reproduced)");
}

#[test]
fn only_the_build_that_raised_an_alarm_can_clear_it() {
    let scene = Scene::new();
    build(&scene, "p", "n++");
    build(&scene, "oracle -fsanitize=undefined", "n++");
    run(&scene, "--oracle-build ./oracle").exits(1);
    run(&scene, "").exits(1);
    scene.spandrel("replay out").exits(1).says("(reproduced)");
    scene.shell("rm oracle").exits(0);
    assert!(scene.spandrel("replay out --json").exits(3).says("detail").json()["alarms"][0]["reproduced"].is_null());
    build(&scene, "oracle -fsanitize=undefined", "n--");
    scene.spandrel("replay out").exits(0).says("no longer reproduces");
}

#[test]
fn a_build_whose_heap_cannot_be_checked_clears_no_heap_error() {
    let (scene, overflow) = (Scene::new(), "p = malloc(8); p[8] = 1");
    build(&scene, "p", overflow);
    run(&scene, "").exits(1);
    build(&scene, "p -static", overflow);
    scene.spandrel("replay out").exits(3).says("cannot be checked");
}

#[test]
fn a_build_without_the_sanitizer_clears_none_of_its_findings() {
    for (compiler, own, other) in [("gcc", "address", "undefined"), ("clang", "undefined", "address")] {
        let (scene, fault) = (Scene::new(), if own == "address" { "p = malloc(8); p[8] = 1" } else { "n++" });
        let build = |fault: &str, sanitizers: &str| {
            scene.write("p.c", SOURCE.replace("FAULT", fault));
            scene.shell(&format!("{compiler} -g -w p.c -o p {sanitizers}")).exits(0);
        };
        build(fault, &format!("-fsanitize={own}"));
        run(&scene, "").exits(1);
        for sanitizers in ["-static".into(), format!("-fsanitize={other}")] {
            build("n--", &sanitizers);
            scene.spandrel("replay out").exits(3).says("lacks the sanitizer");
        }
        for sanitizers in [own, "address,undefined"] {
            build("n--", &format!("-fsanitize={sanitizers}"));
            scene.spandrel("replay out").exits(0).says("no longer reproduces");
        }
    }
}

#[test]
fn a_complaint_that_comes_late_is_no_fix() {
    let (scene, complaint) = (Scene::new(), r#"fputs("BUG", stderr)"#);
    build(&scene, "p", complaint);
    run(&scene, "--fail-on stderr=BUG").exits(1);
    build(&scene, "p", &format!("for (long turn = 0; turn < 450000000; turn++) n = n / 3 + 1; {complaint}"));
    scene.spandrel("replay out").exits(1);
}

#[test]
fn a_run_that_confinement_stops_early_is_no_fix() {
    for (mode, option) in [("r", "--allow-read"), ("w", "--allow-write")] {
        let scene = Scene::new();
        scene.write("data", "");
        let opens = format!("fopen({:?}, {mode:?})", scene.path("data"));
        build(&scene, "p", &format!("if ({opens}) abort()"));
        run(&scene, &format!("{option} data")).exits(1);
        scene.spandrel("replay out --no-grants").exits(3).says(option);
        build(&scene, "p", &opens);
        scene.spandrel("replay out").exits(0);
    }
}

#[test]
fn known_failures_neither_hide_an_alarm_nor_keep_it_open() {
    let scene = Scene::new();
    let build = |padding: &str, last: &str| {
        let losers: String = (0..16).map(|n| format!("void lose{n}(void) {{ *(char *)malloc(8) = 1; }}\n")).collect();
        let calls: String = (0..16).map(|n| format!("lose{n}();")).collect();
        let main = format!("int main(void) {{ {calls} if (getchar() == '1') last(); }}");
        scene.write("p.c", format!("#include <stdlib.h>\n{padding}\n{losers}void last(void) {{ {last}; }}\n{main}"));
        scene.shell("cc -g -w -include stdio.h p.c -o p").exits(0);
    };
    build("", "*(char *)malloc(8) = 1");
    scene.write("known", (0..16).map(|n| format!("leak lose{n}\n")).collect::<String>());
    let status = run(&scene, "--leaks --known known --json").exits(1).json();
    let last = status["alarms"].as_array().unwrap().iter().find(|alarm| alarm["summary"] == "leak in last").unwrap();
    let replay = format!("replay out {}", last["id"].as_str().unwrap());
    scene.spandrel(&replay).exits(1).says("\nreproduced");
    build("int moved(int x) { return x * 7; }", "");
    scene.spandrel(&replay).exits(0).says("no longer reproduces");
}

#[test]
fn an_alarm_is_fixed_only_if_the_test_of_every_shard_is() {
    let scene = Scene::new();
    let build = |condition: &str| {
        scene.write(
            "p.c",
            format!("#include <stdio.h>\nint main(void) {{ if (getchar() {condition}) *(int *)0 = 1; }}"),
        );
        scene.shell("cc -g -w p.c -o p").exits(0);
    };
    let shard = |index: u32| {
        scene.write("seed", index.to_string());
        scene
            .spandrel(&format!("run -o {index} --shard {index}/2 -j 1 -E 900 --system none --unit none -i seed -- ./p"))
    };
    build("> 0");
    shard(0).exits(1);
    shard(1).exits(1);
    build("== '1'");
    shard(0);
    scene.shell("cp -a 1/journal/1 0/journal").exits(0);
    scene.spandrel("replay 0").exits(1);
    scene.shell("$SPANDREL replay 0 0/alarms/*").exits(1);
    scene.spandrel("report 0 --format junit -o -").exits(0).says("<failure");
}
