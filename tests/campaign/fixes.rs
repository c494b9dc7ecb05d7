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
