//! The program under test is itself a sanitizer build.

use crate::alarms::{judge_seeds, summaries};
use crate::support::{Scene, fixture};

/// Each of `seeds` is a letter.
fn check(compile: &str, argument: &str, seeds: &str, expected: &[&str]) -> Scene {
    let scene = Scene::new();
    scene.shell(&format!("{compile} -g -w -o sanitized '{}'", fixture("programs/sanitized.c").display())).exits(0);
    let seeds: Vec<&str> = seeds.split_inclusive(|_| true).collect();
    let ended = judge_seeds(&scene, "out", &seeds, &format!("-- ./sanitized {argument}")).exits(1);
    assert_eq!(summaries(&ended), expected, "{compile}");
    let replayed = scene.spandrel("replay out --json").exits(1).json();
    assert!(replayed["alarms"].as_array().unwrap().iter().all(|alarm| alarm["reproduced"] == true), "{replayed}");
    scene
}

#[test]
fn each_undefined_behaviour_is_one_alarm_whether_or_not_the_build_recovers() {
    let [always, shift, store] =
        ["undefined behaviour in always", "undefined behaviour in shift", "undefined behaviour in store"];
    for compiler in ["gcc", "clang"] {
        check(&format!("{compiler} -fsanitize=undefined"), "u", "-sne", &[always, shift, store]);
        let fatal = format!("{compiler} -fsanitize=address,undefined -fno-sanitize-recover=all");
        let scene = check(&fatal, "", "-se", &[shift]);
        scene.shell("sh out/alarms/*/run.sh").exits(1).says("shift exponent");
    }
}

#[test]
fn each_memory_error_is_named_after_the_programs_own_function() {
    let [always, compare, past] =
        ["heap-buffer-overflow in always_past", "global-buffer-overflow in compare", "heap-buffer-overflow in past"];
    for compiler in ["gcc", "clang", "clang-19"] {
        check(&format!("{compiler} -fsanitize=address"), "", "-cpn", &["SIGSEGV in store", compare, past]);
    }
    for compiler in ["gcc", "clang"] {
        check(&format!("{compiler} -fsanitize=address -fsanitize-recover=address"), "a", "-p", &[always, past]);
    }
}

#[test]
fn a_use_of_uninitialised_memory_is_an_alarm() {
    for recovery in ["", "-fsanitize-recover=memory"] {
        check(&format!("clang -fsanitize=memory {recovery}"), "", "-d", &["use-of-uninitialized-value in decide"]);
    }
}
