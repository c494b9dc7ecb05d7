//! `status`, `log`, `replay` and `resume` on a search's folder.

use crate::search::Search;
use crate::support::{Scene, fixture};

#[test]
fn the_journal_is_enough_to_show_and_rebuild_everything() {
    let Search { scene, .. } = Search::run("faults.c --function global_index", 1);
    let (before, status) = (["out/tests.jsonl", "out/tests.c"].map(|name| scene.read(name)), scene.status("out"));
    assert_eq!(
        [&status["state"], &status["paths"], &status["failures"]].map(ToString::to_string),
        ["\"stopped\"", "4", "1"]
    );
    assert_eq!(scene.log("out", "started")[0]["function"], "global_index");
    for command in ["replay", "resume"] {
        scene.shell("rm -rf out/tests.* out/cache").exits(0);
        assert_eq!(scene.spandrel(&format!("{command} out --json")).exits(1).json()["paths"], 4);
        assert_eq!(["out/tests.jsonl", "out/tests.c"].map(|name| scene.read(name)), before);
        assert_eq!(scene.status("out")["digest"], status["digest"]);
    }
}

#[test]
fn what_cannot_be_done_is_said() {
    let Search { scene, .. } = Search::run("judges.c --function sign", 0);
    scene.spandrel("log out --kind lift").exits(2).says("the kinds are started, baseline");
    scene.shell("$SPANDREL log out > /dev/full").exits(2).says("cannot write the log");
    scene.spandrel("resume out --until-alarm").exits(0).says("the other options are ignored");
    assert!(!scene.spandrel("resume out -j 1 -V 1d").exits(0).stderr.contains("ignored"));
}

#[test]
fn changed_code_is_searched_anew_and_never_mixed_with_old_tests() {
    let Search { scene, .. } = Search::run("judges.c --function sign", 0).completes_with(4);
    scene.shell("sed -i '/x == 0/d' judges.c").exits(0);
    scene.spandrel("replay out").exits(2).says("the code has changed");
    Search::within(scene, "judges.c --function sign", 0).completes_with(3);
}

#[test]
fn a_frozen_journal_with_every_kind_of_record_still_reads() {
    let scene = Scene::new();
    scene.shell(&format!("cp -r '{}' out", fixture("paths/frozen").display())).exits(0);
    let shown = ["log", "status"].map(|command| scene.spandrel(&format!("{command} out --json")).exits(0).stdout);
    let status = scene.status("out");
    let assumed = format!(r#""assumed":{},"unchecked":{},"#, status["assumed"], status["unchecked"]);
    assert!(assumed.contains("version 0.1.0"), "{assumed}");
    assert_eq!(shown.concat().replace(&assumed, ""), scene.read("out/expected.jsonl"));
}
