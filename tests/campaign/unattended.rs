//! What a campaign does while nobody watches.

use nix::sys::signal::Signal;

use crate::support::{Scene, number, wait_for};

#[test]
fn a_seed_that_is_added_while_it_runs_raises_an_alarm_and_the_owner_is_told() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/good", "fine\n");
    scene.write("bad", "boom\n");
    let mut command = scene.command("run -j 1 --system none --unit none -i seeds");
    command.args(["-o", "o;u t", "--on-alarm", "cp -r \"$1\" told.draft && mv told.draft told", "--", "./reader"]);
    let running = scene.launch(command);
    wait_for("the first test", || scene.path("o;u t/tests/000000").exists().then_some(()));
    scene.shell("$SPANDREL add 'o;u t' bad").exits(0).says("new seeds: 1");
    wait_for("the command", || scene.path("told").exists().then_some(()));
    assert!(scene.read("told/report.txt").starts_with("SIGABRT in judge"));
    running.stop(Signal::SIGTERM).exits(1);
}

#[test]
fn a_seed_that_is_added_to_a_stopped_campaign_runs_when_it_resumes() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/good", "fine\n");
    scene.write("bad", "boom\n");
    scene.spandrel("run -o out -j 1 -E 100 --system none --unit none -i seeds -- ./reader @@").exits(0);
    scene.spandrel("add out bad seeds").exits(0).says("new seeds: 1");
    scene.spandrel("resume out").exits(1).says("SIGABRT in judge");
}

#[test]
fn the_folder_stays_under_max_disk() {
    let scene = Scene::new();
    scene.write("table", "a:b:c\n");
    scene.spandrel("run -o out -j 2 --max-disk 700K --stdin table -- cut -d: -f2").says("at --max-disk");
    let used: u64 = scene.shell("du -sk out | cut -f1").stdout.trim().parse().unwrap();
    assert!((300..=700).contains(&used), "{used} KiB");
    let runs = number(&scene.status("out")["runs"]) + 200;
    scene.spandrel(&format!("resume out --max-disk 100M -E {runs}")).says("at the limit of runs");
}
