//! Kept tests as a regression suite: `expect/`, `check` and `minimize`.

use crate::support::{Scene, fixture, number};

/// A campaign on `./talker` whose tests are, in this order, its seeds e, l, n, p, t and u.
fn talker() -> Scene {
    let scene = Scene::new();
    scene.compile("talker.c", "-O1 -mrdrnd");
    for letter in ["e", "l", "n", "p", "t", "u"] {
        scene.write(&format!("seeds/{letter}"), letter);
    }
    scene.spandrel("run -o out -j 1 --system none --unit none -E 100 -i seeds -- ./talker").exits(0);
    scene
}

#[test]
fn an_equal_build_passes_at_another_path_time_and_locale() {
    let scene = talker();
    assert_eq!(
        [scene.read("out/tests/000003/expect/status"), scene.read("out/tests/000003/expect/stdout")],
        ["0\n", "one\nplain\nthree\n"]
    );
    assert_eq!(scene.read("out/tests/000005/expect/unstable"), "stdout\n");
    scene.shell("cp -R out/tests copied; mkdir new; cp talker new/other; sleep 1").exits(0);
    for tests in ["out/tests", "copied"] {
        let checked = scene.shell(&format!("LANG=POSIX $SPANDREL check {tests} --json -- new/other")).exits(0).json();
        assert_eq!((number(&checked["passed"]), number(&checked["unstable"])), (5, 1), "{checked}");
    }
    scene.shell("rm -r out/tests; $SPANDREL replay out; diff -r copied out/tests").exits(0);
}

#[test]
fn a_change_is_shown_until_it_is_accepted() {
    let scene = talker();
    scene.compile("talker.c", r#"-O1 -mrdrnd -DWORD="\033[2Jnew""#);
    let shown = scene.spandrel("check out/tests -- ./talker").exits(1).stdout;
    insta::assert_snapshot!(shown.replace(scene.path("").to_str().unwrap(), "./"));
    assert_eq!(number(&scene.spandrel("check out/tests --update --json -- ./talker").exits(0).json()["updated"]), 2);
    scene.spandrel("check out/tests -- ./talker").exits(0);
    scene.write("out/tests/000005/expect/status", "SIGABRT\n");
    scene.spandrel("check out/tests -- ./talker").exits(1).says("expected SIGABRT, got exit status 0");
}

#[test]
fn a_suite_in_which_nothing_can_be_compared_does_not_pass() {
    let scene = Scene::new();
    scene.write("suite/one/args", "");
    scene.write("suite/one/expect/unstable", "status\n");
    scene.spandrel("check suite -- cut").exits(3).says("not run");
}

#[test]
fn a_servers_reply_is_its_output() {
    let scene = Scene::new();
    scene.compile("server.c", "-O1 -w -pthread");
    scene.write("request", "POST /login HTTP/1.0\r\nContent-Length: 9\r\n\r\nname=nemo");
    scene.spandrel("run -o out -i request --connect 8000 -j 1 -E 3 -- ./server 8000 plain").exits(0);
    scene.shell("cp -R out/tests suite; $SPANDREL check suite -- ./server").exits(0).says("1 passed");
    scene.write("suite/000000/expect/stdout", "");
    scene.spandrel("check suite -- ./server").exits(1).says("+HTTP/1.0");
}

#[test]
fn a_checked_build_is_confined() {
    let scene = talker();
    scene.write("suite/write/args", format!("{}\n", scene.path("outside").display()));
    scene.write("suite/write/stdin", "w");
    scene.spandrel("check suite --update -- ./talker").exits(0);
    assert_eq!(scene.read("suite/write/expect/stdout"), "0\n");
    scene.spandrel("check suite --allow-write . -- ./talker").exits(1).says("+1");
}

#[test]
fn a_minimized_suite_covers_as_much_as_all_tests() {
    let scene = Scene::new();
    let seeds = fixture("subjects/seeds/cut");
    let run = format!("run --json -o out -j 1 -s 3 -t 10s --unit none -E 1500 -i {} -- cut", seeds.display());
    let whole = scene.spandrel(&run).json();
    let checked = scene.spandrel("check out/tests --json -j 2 -- cut").exits(0).json();
    assert_eq!(checked["passed"], whole["tests"], "{checked}");
    let kept = scene.spandrel("minimize out -o suite --json").exits(0).json();
    assert!(number(&kept["tests"]) < number(&whole["tests"]), "{kept}");
    let [few, all] = [("few", "suite"), ("all", "out/tests")].map(|(folder, tests)| {
        scene
            .spandrel(&format!("run --json -o {folder} -j 1 --system none --unit none -E 9999 -i {tests} -- cut"))
            .json()
    });
    assert_eq!(few["blocks"]["covered"], all["blocks"]["covered"]);
    assert_eq!(few["edges"]["covered"], all["edges"]["covered"]);
    scene.spandrel("check suite -- cut").exits(0);
    scene.spandrel("check suite -- paste").exits(1);
}

#[test]
fn tests_that_never_ran_on_a_new_build_are_minimized_by_what_they_cover_there() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O0");
    scene.write("seeds/comment", "# fine\n");
    scene.write("seeds/empty", "");
    let options = "-j 1 --system none --unit none -i seeds";
    scene.spandrel(&format!("run -o out {options} -E 99 -- ./reader")).exits(0);
    scene.compile("reader.c", "-O2");
    scene.spandrel("resume out -E 1").exits(3);
    let fresh = scene.spandrel(&format!("run --json -o fresh {options} -E 99 -- ./reader")).json();
    let kept = scene.spandrel("minimize out -o suite --json").exits(0).json();
    assert_eq!(kept["blocks"], fresh["blocks"]["covered"]);
}

#[test]
fn mistakes_are_named() {
    let scene = talker();
    scene
        .shell("mkdir -p empty bare/one; touch bare/one/args; cp -R out/tests bad; echo 256 > bad/000000/expect/status")
        .exits(0);
    scene.shell("cp -R bare alarms; touch alarms/one/report.txt").exits(0);
    let mistakes = [
        "check missing -- ./talker",
        "check empty -- ./talker",
        "check bare -- ./talker",
        "check alarms -- ./talker",
        "check bad -- ./talker",
        "check out/tests -- talker",
        "minimize seeds -o suite",
        "minimize out -o seeds",
        "report seeds -o report.html",
        "report out -o seeds",
        "report out -o out/journal/new/report.html",
        "report out -o report.json",
        "report out --format lcov -o out.info",
    ];
    let told = mistakes.map(|words| format!("$ spandrel {words}\n{}", scene.spandrel(words).exits(2).stderr));
    insta::assert_snapshot!(told.concat());
}
