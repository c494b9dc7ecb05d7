//! The GitHub workflow in `examples/ci`: its shell steps as they stand, and copies in place of GitHub's own actions.

use serde_json::{Value, json};

use crate::manual::install_bounded;
use crate::support::{Scene, fixture};

const RUNS_PER_JOB: u32 = 150;
const YAML_TO_JSON: &str = "import json, sys, yaml; print(json.dumps(yaml.safe_load(sys.stdin)))";

/// A repository in `origin/`, whose jobs run in `work/` and keep nothing but `cache/`.
struct Project {
    scene: Scene,
    steps: Vec<Value>,
    jobs: u32,
}

struct Job {
    passed: bool,
    log: String,
    /// The results in the SARIF that it uploaded.
    results: Value,
}

impl Project {
    fn new() -> Self {
        let (scene, examples) = (Scene::new(), fixture("../examples/ci").display().to_string());
        let workflow = scene.shell(&format!("/usr/bin/python3 -c '{YAML_TO_JSON}' < '{examples}/github.yml'"));
        let steps = workflow.exits(0).json()["jobs"]["changed-code"]["steps"].as_array().unwrap().clone();
        scene.write("origin/Makefile", "parser: parser.c\n");
        scene.write("origin/samples/1", "boom");
        scene.shell(&format!("git init -q origin; mkdir origin/ci; cp '{examples}/test-changes' origin/ci")).exits(0);
        Self { scene, steps, jobs: 0 }
    }

    fn commit(&self, name: &str, text: &str) {
        self.scene.write(&format!("origin/{name}"), text);
        let git = "GIT_CONFIG_GLOBAL=/dev/null git -C origin -c user.name=test -c user.email=test@localhost";
        self.scene.shell(&format!("{git} add .; {git} commit -qm change")).exits(0);
    }

    fn push(&mut self, name: &str, text: &str) -> Job {
        self.commit(name, text);
        self.jobs += 1;
        let path = install_bounded(&self.scene, self.jobs * RUNS_PER_JOB);
        self.scene.shell("rm -rf work uploaded.sarif; mkdir work").exits(0);
        let (mut passed, mut log) = (true, String::new());
        for step in &self.steps {
            if passed || step["if"].as_str().is_some_and(|condition| condition.contains("!cancelled()")) {
                self.scene.write("step", script_of(step));
                let ended = self.scene.shell(&format!("{path}; cd work; bash -e ../step"));
                log += &(ended.stdout + &ended.stderr);
                assert!(ended.code == Some(0) || step["run"].is_string(), "{step}\n{log}");
                passed &= ended.code == Some(0);
            }
        }
        let mut sarif: Value = serde_json::from_str(&self.scene.read("uploaded.sarif")).unwrap();
        Job { passed, log, results: sarif["runs"][0]["results"].take() }
    }
}

fn script_of(step: &Value) -> String {
    let input = |name: &str| step["with"][name].as_str().unwrap().replace('\n', " ");
    match (step["run"].as_str(), step["uses"].as_str().and_then(|action| action.split('@').next())) {
        // The packages and Spandrel itself are there already.
        (Some(script), _) if script.starts_with("sudo apt-get") => String::new(),
        (_, Some("actions/cache")) => String::new(),
        (Some(script), _) if step["env"]["BASE"].is_string() => format!("BASE=$(git rev-parse HEAD~)\n{script}"),
        (Some(script), _) => script.into(),
        (_, Some("actions/checkout")) => "git clone -q ../origin .".into(),
        (_, Some("actions/cache/restore")) => "[ ! -d ../cache ] || cp -R ../cache/. .".into(),
        (_, Some("actions/cache/save")) => {
            format!("rm -rf ../cache; mkdir ../cache; cp -R --parents {} ../cache", input("path"))
        }
        (_, Some("github/codeql-action/upload-sarif")) => format!("cp {} ../uploaded.sarif", input("sarif_file")),
        (_, Some("actions/upload-artifact")) => format!("ls {}", input("path")),
        _ => panic!("nothing stands in for {step}"),
    }
}

#[test]
fn the_workflow_reports_a_new_bug_and_remembers_it_until_it_is_fixed() {
    let faulty = std::fs::read_to_string(fixture("programs/reader.c")).unwrap();
    let fixed = faulty.replace("abort();", "return 1;");
    let line = faulty.lines().position(|line| line.contains("abort();")).unwrap() + 1;
    let place = json!({
        "artifactLocation": { "uri": "parser.c", "uriBaseId": "SRCROOT" },
        "region": { "startLine": line },
    });
    let mut project = Project::new();
    project.commit("parser.c", &fixed);

    let first = project.push("parser.c", &faulty);
    assert!(!first.passed && !first.log.contains("whole program"), "{}", first.log);
    assert_eq!(first.results[0]["locations"][0]["physicalLocation"], place);
    assert!(project.scene.status("work/spandrel-out")["focus"].is_object());

    let second = project.push("samples/1", "harmless");
    assert!(!second.passed && second.log.contains("whole program"), "{}", second.log);
    assert!(second.log.contains("resuming after"), "{}", second.log);
    assert_eq!(second.results, first.results);

    let third = project.push("parser.c", &fixed);
    assert!(third.passed && third.log.contains("no longer reproduces"), "{}", third.log);
    assert_eq!(third.results, json!([]));
}
