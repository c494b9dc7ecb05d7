//! One bug is one alarm from however many callers, and two bugs stay two.

use crate::alarms::{judge_seeds, summaries};
use crate::support::Scene;

/// Each bug of `callers.c`, by each way.
fn seeds(bugs: &str) -> Vec<String> {
    bugs.chars().flat_map(|bug| "abc".chars().map(move |way| format!("{way}{bug}"))).collect()
}

fn alarms_of(scene: &Scene, folder: &str, bugs: &str, options: &str) -> crate::support::Ended {
    let seeds = seeds(bugs);
    judge_seeds(
        scene,
        folder,
        &seeds.iter().map(String::as_str).collect::<Vec<_>>(),
        &format!("{options} -- ./callers"),
    )
}

#[test]
fn callers_make_no_second_alarm_and_helpers_hide_none() {
    for level in ["-O0", "-O2"] {
        let scene = Scene::new();
        scene.compile("callers.c", &format!("{level} -g -w -fno-stack-protector"));
        let mut found = summaries(&alarms_of(&scene, "out", "diaxy1234stf", "").exits(1));
        found.iter_mut().for_each(|summary| summary.truncate(summary.find('.').unwrap_or(summary.len())));
        let aborts = ["asserts", "die", "die", "require", "require"].map(|name| format!("SIGABRT in {name}"));
        let faults = ["smash", "smash_too", "store", "twice", "twice"].map(|name| format!("SIGSEGV in {name}"));
        assert_eq!(
            found,
            [&aborts[..], &["SIGFPE in divide".into()], &faults, &["use after free (read) in dangles".into()]].concat(),
            "{level}"
        );
    }
}

#[test]
fn a_suggested_line_accepts_its_bug_alone_with_or_without_symbols() {
    for flags in ["-O1 -g -w", "-O1 -s -w"] {
        let scene = Scene::new();
        scene.compile("callers.c", flags);
        let first = judge_seeds(&scene, "first", &["ax", "a1", "a3"], "-- ./callers").exits(1);
        scene.write("known", &first.stdout);
        assert_eq!(summaries(&alarms_of(&scene, "same", "x13", "--known known").exits(0)).len(), 3, "{flags}");
        let others = alarms_of(&scene, "others", "y24d", "--known known").exits(1).json();
        let known: Vec<_> = others["alarms"].as_array().unwrap().iter().map(|alarm| &alarm["known"]).collect();
        assert_eq!(known, [false; 4], "{others}");
    }
}
