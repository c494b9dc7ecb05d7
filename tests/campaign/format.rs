//! A journal of each released format must go on meaning what it meant.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Scene, fixture};

const LATER_KINDS: [&str; 3] = ["mix", "denied", "examination"];

/// A later release may add fields, but must keep these and their values.
fn holds(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(name, value)| holds(&now[name], value)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| holds(now, then))
        }
        _ => now == then,
    }
}

#[test]
fn format_1_reads_as_it_did_and_has_every_kind() {
    let scene = Scene::new();
    scene.shell(&format!("cp -r '{}' out", fixture("campaign/frozen/format-1").display())).exits(0);
    let kinds = scene.spandrel("log out --kind none").exits(2).stderr;
    let kinds: BTreeSet<_> = kinds.trim_end().split_once("the kinds are ").unwrap().1.split(", ").collect();
    let events = scene.log("out", &Vec::from_iter(kinds.iter().copied()).join(","));
    assert_eq!(
        events.iter().map(|event| event["kind"].as_str().unwrap()).chain(LATER_KINDS).collect::<BTreeSet<_>>(),
        kinds
    );

    let expected = scene.read("out/expected.jsonl");
    assert_eq!(events.len() + 1, expected.lines().count());
    for (now, then) in events.iter().chain([&scene.status("out")]).zip(expected.lines()) {
        assert!(holds(now, &serde_json::from_str(then).unwrap()), "{now}\nwas\n{then}");
    }
}
