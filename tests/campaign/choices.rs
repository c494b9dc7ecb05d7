//! What changes no jump's way: a choice between two values, and how often an edge is taken.

use nix::sys::signal::Signal;

use crate::support::{Scene, wait_for};

fn scene() -> Scene {
    let scene = Scene::new();
    scene.compile("branchless.c", "-O2 -s");
    scene.write("seed", "nothing to see in this..");
    scene
}

#[test]
fn the_solver_finds_the_number_that_a_conditional_move_waits_for() {
    let scene = scene();
    scene
        .spandrel(
            "run -o out --stdin seed --vary stdin -j 1 -E 60 --system none --unit symbolic -- ./branchless choose",
        )
        .exits(0);
    scene.shell("for test in out/tests/*; do ./branchless choose <$test/stdin; done").exits(0).says("chosen");
    scene.spandrel("log out --kind lift").says("being true");
}

#[test]
fn after_a_drought_a_test_is_kept_for_taking_an_edge_more_often() {
    let scene = scene();
    let campaign = scene.start("run -o out --stdin seed --vary stdin -j 1 --unit none -- ./branchless tally");
    let marks = "for test in out/tests/*; do ./branchless tally <$test/stdin || test $? = 1 || echo several; done";
    scene.status_when("out", |status| status["tests"].as_u64() > Some(1));
    wait_for("several marks", || scene.shell(marks).stdout.contains("several").then_some(()));
    campaign.stop(Signal::SIGINT);
}
