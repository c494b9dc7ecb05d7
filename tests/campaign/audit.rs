//! Showing where an alarm came from, with nothing but the journal and the program.

use crate::WITH_RUNS;
use crate::support::{Scene, number};

/// A campaign whose alarm only the solver can have found, and that alarm's id.
fn alarmed() -> (Scene, String) {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -g");
    scene.write("seeds/greeting", "hello\n");
    let command =
        "run --json -o out -j 1 -s 1 -t 10s --system none --unit symbolic --until-alarm -i seeds -- ./reader @@";
    let status = scene.spandrel(command).exits(1).json();
    (scene, status["alarms"][0]["id"].as_str().unwrap().to_owned())
}

#[test]
fn the_journal_alone_gives_everything_back_in_another_place() {
    let (scene, id) = alarmed();
    let mut status = scene.status("out");
    scene.shell("mkdir moved; cp -r out/journal moved; rm -r seeds").exits(0);
    status["alarms"][0]["reproduced"] = true.into();
    assert_eq!(scene.spandrel("replay --json moved").exits(1).json(), status);
    scene.shell("diff -r out/tests moved/tests; diff -r out/alarms moved/alarms").exits(0);
    scene.shell(&format!("sh moved/alarms/{id}/run.sh")).exits(128 + 6);
}

#[test]
fn an_alarm_has_a_story_of_one_screen() {
    let (scene, id) = alarmed();
    let mut story = scene.spandrel(&format!("replay out {id}")).exits(1);
    for part in
        ["seed seeds/greeting", "lift from", "parameter: files/input bytes", "query: (", "model (sat", "verdict: "]
    {
        story = story.says(part);
    }
    assert!(story.stdout.ends_with("reproduced\n") && story.stdout.lines().count() < 50, "{}", story.stdout);
    scene.spandrel("replay out zz").exits(2).says(&id);
}

#[test]
fn gdb_opens_on_the_failing_run() {
    let (scene, id) = alarmed();
    scene.spandrel(&format!("replay out {id} --gdb")).says("SIGABRT").says("in judge");
}

#[test]
fn any_run_can_be_made_again() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/bad", "boom\n");
    let runs = number(&scene.spandrel("run --json -o out -j 2 -t 10s -E 400 -i seeds -- ./reader").json()["runs"]);
    let mut logged = 0;
    for event in scene.log("out", WITH_RUNS).iter().filter(|event| event["runs"].is_u64()) {
        assert_eq!(number(&event["first_run"]), logged + 1);
        logged += number(&event["runs"]);
    }
    assert_eq!(logged, runs);
    for run in (1..=runs).step_by(37) {
        assert_eq!(scene.spandrel(&format!("replay --json out --run {run}")).exits(0).json()["same"], true);
    }
    scene.spandrel(&format!("replay out --run {}", runs + 1)).exits(2).says("there is no run");
    scene.compile("reader.c", "-O1 -DFIXED");
    scene.spandrel("replay out --run 1").exits(1).says("it ends differently");
}

#[test]
fn the_log_filters_by_kind_and_prints_queries_as_smt_lib() {
    let (scene, _) = alarmed();
    let status = scene.status("out");
    assert_eq!(scene.log("out", "query").len() as u64, number(&status["queries"]));
    assert_eq!(scene.log("out", "context").len() as u64, number(&status["contexts"]));
    let queries = scene.spandrel("log out --kind query").exits(0).says("(check-sat)");
    scene.write("queries.smt2", &queries.stdout);
    let answers = scene.shell("z3 queries.smt2").exits(0).stdout;
    assert!(answers.lines().any(|answer| answer == "sat") && !answers.contains("error"), "{answers}");
    scene.spandrel("log out --kind nonsense").exits(2).says("the kinds are");
}
