//! The manual's commands work, and the help says what it should.

use std::fs;
use std::path::Path;

use crate::support::{SPANDREL, Scene, fixture};

/// In the order in which they build on each other.
const PAGES: [&str; 3] = ["tutorial", "reports", "ci"];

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
