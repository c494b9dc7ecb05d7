//! What is said on a machine that lacks something.

use nix::libc::{SYS_landlock_create_ruleset, SYS_ptrace};

use crate::support::Scene;

#[test]
fn the_doctor_names_what_is_missing_and_its_remedy() {
    let scene = Scene::new();
    scene.compile("refuses_call.c", "");
    let checks = scene.spandrel("doctor --json").exits(0).json();
    assert_eq!(checks["checks"][1]["verdict"], "ok", "{checks}");

    let without = |call: i64, words: &str| scene.shell(&format!("./refuses_call {call} \"$SPANDREL\" {words}"));
    without(SYS_ptrace, "doctor").exits(2).says("tracing does not work");
    without(SYS_landlock_create_ruleset, "doctor").exits(2).says("does not offer Landlock");
    without(SYS_landlock_create_ruleset, "run -o refused -E 5 -- cut -b1").exits(2).says("--unconfined");
    without(SYS_landlock_create_ruleset, "run -o out -E 5 --unconfined --system none -- cut -b1").exits(0);
}
