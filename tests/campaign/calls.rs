//! `--call`: a library's functions, with no harness.

use crate::alarms::summaries;
use crate::support::{Ended, Scene, number};

const DOCUMENT: &str = "doc = parse(string); print(doc); free(doc)";

fn library(flags: &str) -> Scene {
    let scene = Scene::new();
    scene.compile("library.c", &format!("-g -O1 -shared -fPIC -o libparse.so {flags}"));
    scene
}

fn run(scene: &Scene, options: &str, calls: &str) -> Ended {
    let mut command = scene.command(&format!("run -j 1 -t 10s {options}"));
    command.args(["--call", calls, "--", "libparse.so"]).env("PATH", "/no/compiler");
    scene.launch(command).wait()
}

#[test]
fn each_kind_of_argument_arrives() {
    let scene = library("");
    scene.write("seeds/one", "abc");
    let calls = r#"show(data, size, string, -7, null, buffer(100), &size, "a\"b"); word = &null; open_into(word, file); print(*word)"#;
    run(&scene, "-o out -E 1 -i seeds", calls);
    assert_eq!(scene.shell("cat out/tests/*/expect/stdout").stdout, "abc 3 abc -7 1 0 3 a\"b\ngot a\n");
}

#[test]
fn an_alarm_has_a_c_file_and_a_suite_knows_its_calls() {
    let scene = library("");
    // The empty input gives NULL, which `print` would crash on.
    let ended =
        run(&scene, "-o out --json --until-alarm -E 3000000", DOCUMENT).exits(1).says("first seed: exit status 1");
    assert_eq!(summaries(&ended), ["SIGSEGV in print"]);
    assert_eq!(scene.shell("cat out/alarms/*/stdin").stdout, "{!");
    scene.shell("sh out/alarms/*/run.sh").exits(139);
    scene.shell("cat out/alarms/*/report.txt").says("void *doc = parse(string);").says(DOCUMENT);
    scene.spandrel("replay out").exits(1);
    scene.spandrel("report out -o report.html");
    assert!(scene.read("report.html").contains("SIGSEGV in print"));
    assert!(number(&scene.spandrel("resume out --unit none -E 5000 --json").json()["quick"]["runs"]) > 0);
    run(&scene, "-o out", "parse(string)").exits(2).says("holds a campaign with --call");

    scene.spandrel("minimize out -o suite").exits(0);
    scene.spandrel("check suite -- libparse.so").exits(0);
    scene.compile("library.c", r#"-shared -fPIC -o libnew.so -DGREETING="new""#);
    scene.spandrel("check suite -- libnew.so").exits(1).says("+new");
}

#[test]
fn a_result_that_is_not_released_is_a_leak() {
    let scene = library("");
    scene.write("seeds/one", "{a");
    run(
        &scene,
        "-o tidy --leaks -E 30 -i seeds",
        "free(parse(string)); show(data, 0, string, 0, 0, buffer, &1, string)",
    )
    .exits(0);
    run(&scene, "-o leaky --leaks --until-alarm -E 3000 -i seeds", "parse(string)").exits(1).says("leak in parse");
}

#[test]
fn mistakes_are_named() {
    let scene = library("");
    for (calls, message) in [
        ("pares(string)", "has no function pares; the nearest names are parse"),
        ("parse(data, size)", "parse(text) takes 1 argument by its debug information, and is given 2"),
        ("scale(string, 2)", "factor of scale is neither an integer nor a pointer"),
        ("inner(string)", "does not export inner"),
        ("parse(text)", "`text` is no argument"),
    ] {
        run(&scene, "-o out", calls).exits(2).says(message);
    }
    scene.shell("chmod -x libparse.so").exits(0);
    scene.spandrel("run -o out -- ./libparse.so").exits(2).says("say what to call");
    scene.spandrel("run -o out --call puts(string) -- cut").exits(2).says("--call needs a shared library");
    scene.spandrel("run -o out --call puts(string) -- libnone.so").exits(2).says("no such library");
    assert!(!scene.path("out/journal").exists());
}
