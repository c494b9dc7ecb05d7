//! Runs one search and reads what it wrote.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{Scene, fixture};

pub(crate) const STRICT: &str = "cc -Wall -Wextra -Wshadow -Werror";

/// A scene that holds every C program of these tests.
pub(crate) fn scene() -> Scene {
    let scene = Scene::new();
    let [own, shared] = ["paths/programs", "programs"].map(|folder| fixture(folder).display().to_string());
    scene
        .shell(&format!("cp -r '{own}'/* . && cd '{shared}' && cp largest.c order.c wide.c words.c \"$OLDPWD\""))
        .exits(0);
    scene
}

pub(crate) struct Search {
    pub(crate) scene: Scene,
    pub(crate) summary: Value,
    pub(crate) tests: Vec<Value>,
}

impl Search {
    /// `words` follow `spandrel paths`. It must end with `code`.
    #[track_caller]
    pub(crate) fn run(words: &str, code: i32) -> Self {
        Self::within(scene(), words, code)
    }

    #[track_caller]
    pub(crate) fn within(scene: Scene, words: &str, code: i32) -> Self {
        let summary = scene.spandrel(&format!("paths -o out -j 1 --json {words}")).exits(code).json();
        let tests: Vec<Value> =
            scene.read("out/tests.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(summary["paths"], tests.len(), "{words}");
        assert_eq!(summary["failures"], tests.iter().filter(|test| test["verdict"] != "pass").count(), "{words}");
        Self { scene, summary, tests }
    }

    #[track_caller]
    pub(crate) fn completes_with(self, paths: usize) -> Self {
        assert_eq!((&self.summary["complete"], self.tests.len()), (&true.into(), paths), "{}", self.summary);
        self
    }

    #[track_caller]
    pub(crate) fn stays_open_for(self, reason: &str) -> Self {
        assert_eq!(self.summary["complete"], false);
        assert!(self.summary["reasons"].to_string().contains(reason), "{}", self.summary);
        self
    }

    /// Builds `tests.c` without a warning and runs it.
    #[track_caller]
    pub(crate) fn passes_in_c(self, flags: &str) -> Self {
        let count = self.tests.len();
        let ran = self.scene.shell(&format!("{STRICT} out/tests.c {flags} -o tests && ./tests"));
        ran.exits(0).says(&format!("{count} of {count} tests"));
        self
    }

    /// `tests.c` fails once `file` is changed by this script of `sed`.
    #[track_caller]
    pub(crate) fn notices(&self, file: &str, change: &str) {
        self.scene.shell(&format!("sed -i.kept '{change}' {file} && cc out/tests.c && mv {file}.kept {file}")).exits(0);
        self.scene.shell("./a.out").exits(1);
    }

    pub(crate) fn results(&self) -> BTreeSet<i64> {
        self.tests.iter().filter_map(|test| test["returns"].as_i64()).collect()
    }

    #[track_caller]
    pub(crate) fn returns(self, results: &[i64]) -> Self {
        assert_eq!(self.results(), results.iter().copied().collect());
        self
    }

    /// The first test whose `key` is `value`.
    #[track_caller]
    pub(crate) fn test(&self, key: &str, value: impl Into<Value>) -> &Value {
        let value = value.into();
        self.tests.iter().find(|test| test[key] == value).unwrap_or_else(|| panic!("no test has {key} {value}"))
    }
}
