//! The manual's commands work, and the help says what it should.

use std::fs;
use std::path::Path;

use crate::support::{SPANDREL, Scene, fixture};

/// In the order in which they build on each other.
const PAGES: [&str; 9] =
    ["tutorial", "alarms", "reports", "ci", "differences", "libraries", "record", "triage", "servers"];

/// Types each `$ ` line. One that should fail ends in `# exits N`.
#[test]
fn the_manuals_commands_work() {
    let scene = Scene::new();
    scene.shell(&format!("cp -R {} .", fixture("../examples").display())).exits(0);
    let bin = Path::new(SPANDREL).parent().unwrap().display();
    let identity = "GIT_AUTHOR_NAME=test GIT_COMMITTER_NAME=test EMAIL=test@localhost GIT_CONFIG_GLOBAL=/dev/null";
    for page in PAGES {
        let text = fs::read_to_string(fixture(&format!("../docs/{page}.md"))).unwrap();
        let commands: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
        assert!(!commands.is_empty(), "{page} shows no commands");
        for command in commands {
            let code = command.rsplit_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
            scene.shell(&format!("export PATH='{bin}':$PATH {identity}\n{command}")).exits(code);
        }
    }
}

/// Writes a `spandrel` whose campaigns stop after so many runs, not by the clock. Returns the command that selects it.
pub(crate) fn install_bounded(scene: &Scene, runs: u32) -> String {
    let bound = format!(r#"[ "$1" != run ] || {{ shift; set -- run -j 1 -s 1 -E {runs} "$@"; }}"#);
    scene.write("bin/spandrel", format!("#!/bin/sh\n{bound}\nexec '{SPANDREL}' \"$@\"\n"));
    scene.shell("chmod +x bin/spandrel").exits(0);
    format!("export PATH='{}':$PATH", scene.path("bin").display())
}

/// The lines of a page that call Spandrel, but for a synopsis.
fn calls_in(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", " ");
    let lines = text.lines().map(|line| line.trim_start_matches("$ "));
    lines.filter(|line| line.starts_with("spandrel ") && !line.contains('[')).map(String::from).collect()
}

#[test]
fn the_readmes_commands_work() {
    let scene = Scene::new();
    scene.compile("reader.c", "-o parser");
    scene
        .shell("echo 'int LLVMFuzzerTestOneInput() { return 0; }' | clang -fsanitize=fuzzer -xc - -o json_fuzzer")
        .exits(0);
    scene.write("samples/1", "boom");
    scene.write("table.txt", "a:b:c\n");
    scene.write("sign.c", "int sign(int x) { return x < 0 ? -1 : x > 0; }");
    let path = install_bounded(&scene, 100);
    for call in calls_in(&fixture("../README.md")) {
        let finds_the_bug = call.contains("./parser") || call.contains("ALARM");
        scene.shell(&format!("{path}\n{}", call.replace("ALARM", "*/alarms/*"))).exits(finds_the_bug.into());
    }
    assert!(scene.read("report.html").contains("SIGABRT in judge"));
}

/// Most need a reader's own program. Options are read in order, so a last `--help` is reached only if all are right.
#[test]
fn every_call_in_the_manual_has_valid_options() {
    let scene = Scene::new();
    let pages = fs::read_dir(fixture("../docs")).unwrap().map(|entry| entry.unwrap().path());
    for call in pages.filter(|page| page.extension() == Some("md".as_ref())).flat_map(|page| calls_in(&page)) {
        let mut command = scene.command("");
        command.args(shlex::split(&call).unwrap()[1..].iter().take_while(|word| *word != "--")).arg("--help");
        scene.launch(command).wait().exits(0);
    }
}

#[test]
fn every_command_has_help_with_examples() {
    let scene = Scene::new();
    let help = |words: &str| {
        let mut command = scene.command(words);
        command.env("COLUMNS", "110");
        scene.launch(command).wait().exits(0).says("Examples:").stdout
    };
    let overview = help("-h");
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let pages: String = names.map(|name| format!("\n$ spandrel {name} -h\n{}", help(&format!("{name} -h")))).collect();
    insta::assert_snapshot!(format!("$ spandrel -h\n{overview}{pages}"));
}
