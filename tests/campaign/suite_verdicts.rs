//! `check` passes only what it has compared, on the build that it was given.

use crate::support::{Ended, Scene};

const HEADERS: &str = "#include <stdio.h>\n#include <time.h>\n#include <unistd.h>\n#include <x86intrin.h>\n\
    static unsigned dice(void) { unsigned value; while (!_rdrand32_step(&value)); return value; }";

fn build(scene: &Scene, body: &str) {
    scene.write("p.c", format!("{HEADERS}\nint main(void) {{ getchar(); {body}; }}"));
    scene.shell("cc -w -mrdrnd p.c -o p").exits(0);
}

/// With `out/tests` and `suite` of one test.
fn recorded(body: &str) -> Scene {
    let scene = Scene::new();
    build(&scene, body);
    record(&scene, "", "-- ./p @@");
    scene
}

fn record(scene: &Scene, variables: &str, command: &str) {
    scene.write("seed", "x");
    let run = format!("{variables} $SPANDREL run -o out -j 1 -E 99 --vary stdin --system none --unit none");
    scene.shell(&format!("{run} -i seed {command}; $SPANDREL minimize out -o suite")).exits(0);
}

#[track_caller]
fn check(scene: &Scene, body: &str, options: &str) -> Ended {
    build(scene, body);
    scene.spandrel(&format!("check suite -t 300 {options} -- ./p"))
}

#[test]
fn written_files_are_compared() {
    let write = |text: &str| format!("fputs(\"one\\n{text}\\n\", fopen(\"result\", \"w\"))");
    let right = format!("{}; unlink(\"input\")", write("two"));
    let scene = recorded(&right);
    for (body, change) in [
        (String::new(), "got not written"),
        (right.replace("two", "2"), "-two\n  +2"),
        (write("two"), "file input: expected removed"),
        (format!("{right}; fopen(\"stray\", \"w\")"), "file stray: expected not written"),
        (format!("{right}; chmod(\"result\", 0700)"), "executable"),
    ] {
        check(&scene, &body, "").exits(1).says(change);
        scene.spandrel("check out/tests -- ./p").exits(1).says(change);
    }
    scene.shell("sed -i 's/$/\\r/; 1s/^/\\xef\\xbb\\xbf/' suite/*/expect/written").exits(0);
    check(&scene, &right, "").exits(0).says("1 passed");
    // The file that a run by hand has left is named, and so is there before the test writes it.
    scene.write("result", "one\ntwo\n");
    scene.spandrel("check suite -- ./p @@ result").exits(0);

    scene.shell("rm suite/*/expect/written").exits(0);
    check(&scene, &right, "").exits(0).says("no record of written files");
    check(&scene, &right, "--update").exits(0).says("updated   1");
    check(&scene, "", "").exits(1);
}

#[test]
fn a_file_that_varies_or_holds_the_date_hides_no_other() {
    let body = "fprintf(fopen(\"log\", \"w\"), \"%u\", dice()); fprintf(fopen(\"date\", \"w\"), \"%ld\", time(0))";
    let scene = recorded(body);
    check(&scene, body, "").exits(0).says("unstable  1");
    check(&scene, &body.replace("time(0)", "0L"), "").exits(1).says("file date");
}

#[test]
fn garbage_and_hangs_are_changes_that_no_update_accepts_for_good() {
    let (right, garbage) = ("puts(\"right\")", "printf(\"%u\", dice())");
    let scene = recorded(right);
    for body in [garbage, "for (;;)", "for (;;) puts(\"right\")"] {
        check(&scene, body, "").exits(1).says("1 changed");
        check(&scene, body, "--update").exits(1).says("not updated");
        assert_eq!(scene.read("suite/000000/expect/stdout"), "right\n");
    }
    check(&scene, "for (;;)", "--update --accept-unstable").exits(1);
    check(&scene, garbage, "--update --accept-unstable").exits(0);
    check(&scene, garbage, "").exits(0).says("unstable  1");
    for unstable in ["stdout", "status"] {
        scene.write("suite/000000/expect/unstable", unstable);
        check(&scene, right, "--update").exits(0).says("updated   1");
        check(&scene, "puts(\"wrong\")", "").exits(1);
    }
}

#[test]
fn a_build_runs_with_its_own_libraries() {
    let scene = Scene::new();
    scene.write("word.c", "const char *word(void) { return WORD; }");
    scene.write("main.c", "#include <stdio.h>\nconst char *word(void); int main(void) { getchar(); puts(word()); }");
    for build in ["old", "new"] {
        let library = format!("mkdir {build}; cc -shared -fPIC -DWORD='\"{build}\"' word.c -o {build}/libword.so");
        let program = format!("cc main.c -L{build} -lword -Wl,--enable-new-dtags,-rpath,$PWD/{build} -o {build}/main");
        scene.shell(&format!("{library}; {program}")).exits(0);
    }
    record(&scene, "LD_LIBRARY_PATH=$PWD/old", "--env MODE=1 --env LD_PRELOAD=$PWD/old/libword.so -- old/main");
    assert_eq!(
        [scene.read("suite/000000/expect/env"), scene.read("suite/000000/env")],
        ["LANG=C\nMODE=1\n", "MODE=1\n"]
    );
    // As the first release wrote it.
    scene.shell("cp -r suite older; echo LD_LIBRARY_PATH=$PWD/old >> older/000000/expect/env").exits(0);
    for tests in ["suite", "older", "out/tests"] {
        let check = format!("$SPANDREL check {tests} -- new/main");
        scene.shell(&format!("unset LD_LIBRARY_PATH; {check}")).exits(1).says("+new");
        scene.shell(&format!("LD_LIBRARY_PATH=old {check}")).exits(0);
    }
}

#[test]
fn a_script_that_is_named_replaces_the_copy_in_a_test() {
    let scene = Scene::new();
    scene.write("script", "read line; echo old");
    record(&scene, "", "-- sh script");
    scene.write("script", "read line; echo new");
    scene.spandrel("check suite -- sh script").exits(1).says("+new");
}
