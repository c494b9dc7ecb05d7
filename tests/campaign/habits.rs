//! Behind each habit that breaks other tools lies a check of 64 bits, and a campaign must get past it.

use std::fs;

use crate::support::{SPANDREL, Scene, fixture};

const MAGIC: [u8; 8] = 0x21c0_ffee_5ca1_ab1e_u64.to_le_bytes();

fn try_habit(habit: &str) {
    let scene = Scene::new();
    let command = scene.shell(&format!("'{}' {habit}", fixture("programs/habits/build").display())).exits(0).stdout;
    let (command, reads_file) = (command.trim(), command.ends_with(" input\n"));
    if habit == "static" {
        scene.shell("strip program").exits(0);
    }
    let part = match habit {
        _ if reads_file => "files/input",
        "needs_pipe" => "stdin.pipe",
        _ => "stdin",
    };
    scene.write("seed/args", "");
    scene.write(&format!("seed/{part}"), "innocenté-rest.");
    scene.compile("contained.c", "");
    // Another user may not be able to reach the build folder.
    scene.shell(&format!("ln '{SPANDREL}' spandrel || cp '{SPANDREL}' spandrel; chmod a+rwx .")).exits(0);

    for (folder, wrapper) in [("out", ""), ("contained.out", "./contained")] {
        let options = "-i seed --vary stdin,files --system none --until-alarm -j 1 -s 1 -E 300";
        let ended = scene.shell(&format!("{wrapper} ./spandrel run -o {folder} {options} -- {command}")).exits(1);
        assert_eq!(ended.stderr.contains("addresses are random"), !wrapper.is_empty() || addresses_are_random());
        let alarm = &scene.status(folder)["alarms"][0];
        assert_eq!((&alarm["kind"], &alarm["flaky"]), (&"signal".into(), &false.into()), "{alarm}");
        let input = fs::read(scene.path(folder).join(alarm["test"].as_str().unwrap()).join(part)).unwrap();
        assert!(input.starts_with(&MAGIC), "{}", input.escape_ascii());
    }
}

#[test]
fn what_cannot_be_carved_is_named_and_the_mutator_goes_on() {
    let scene = Scene::new();
    scene.compile("hoards.c", "-O1");
    scene.write("seed", "a");
    scene.spandrel("run -o out -i seed --focus judge --until-alarm -j 1 -s 1 -E 100 -t 20s -- ./hoards").exits(1);
    scene.spandrel("status out").exits(0).says("carve: the process has too much memory in use, at judge");
}

/// As they are when the tests themselves run in a container.
fn addresses_are_random() -> bool {
    !std::process::Command::new("setarch").args(["-R", "true"]).output().unwrap().status.success()
}

include!("../programs/habits/each.rs");
