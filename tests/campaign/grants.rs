//! A journal grants nothing: what widens confinement or starts a command is the user's to give, for one folder.

use std::fs;

use crate::support::{Ended, Scene};

const SEEDS_ONLY: &str = "-j 1 -E 200 --system none --unit none";

/// Its program leaves `marks/program` if it may, and crashes on `1`.
fn scene() -> Scene {
    let scene = Scene::new();
    let mark = scene.path("marks/program").display().to_string();
    let body = format!("fopen({mark:?}, \"w\"); if (getchar() == '1') abort();");
    scene.write("marker.c", format!("#include <stdio.h>\n#include <stdlib.h>\nint main(void) {{ {body} }}"));
    scene.write("calm", "0");
    scene.write("crash", "1");
    scene.write("sign.c", "int sign(int x) { if (x < 0) return -1; return 1; }");
    scene.shell("mkdir marks; cc -g marker.c -o marker").exits(0);
    scene
}

/// Runs the script, and asserts which marks it leaves.
#[track_caller]
fn leaves(scene: &Scene, script: &str, marks: &[&str]) -> Ended {
    scene.shell("rm -f marks/*").exits(0);
    let ended = scene.shell(script);
    let mut left: Vec<_> = fs::read_dir(scene.path("marks")).unwrap().map(|mark| mark.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, marks, "{script}\n{}{}", ended.stdout, ended.stderr);
    ended
}

#[test]
fn a_copy_is_confined_until_its_user_says_otherwise() {
    for option in ["--unconfined", "--allow-write marks"] {
        let (scene, name) = (scene(), option.split(' ').next().unwrap());
        scene.spandrel(&format!("run -o out {SEEDS_ONLY} {option} -i crash -- ./marker")).exits(1);
        // After a rebuild `report` runs the older alarms, and `minimize` runs a seed that is not yet measured.
        scene.shell("cc -g -O1 marker.c -o marker").exits(0);
        leaves(&scene, "$SPANDREL resume out", &["program"]).exits(1);
        scene.shell("$SPANDREL add out calm; cp -a out copy").exits(0);
        for (words, code) in [
            ("replay DIR", 1),
            ("replay DIR DIR/alarms/$(ls DIR/alarms | head -1)", 1),
            ("replay DIR --run 1", 0),
            ("report DIR -o report.html", 0),
            ("minimize DIR -o $(mktemp -d -p .)", 0),
            ("resume DIR -E 400", 1),
        ] {
            let command = |folder| format!("$SPANDREL {}", words.replace("DIR", folder));
            leaves(&scene, &command("copy"), &[]).exits(2).says(name);
            leaves(&scene, &format!("cp -a copy plain; {} --no-grants", command("plain")), &[]).exits(code);
            leaves(&scene, &format!("cp -a copy given; {} {option}", command("given")), &["program"]).exits(code);
            leaves(&scene, "$SPANDREL replay given", &["program"]).exits(1);
            leaves(&scene, &command("out"), &["program"]).exits(code);
            scene.shell("rm -r plain given").exits(0);
        }
        leaves(&scene, "$SPANDREL replay copy --run 1 --gdb", &[]).exits(2).says(name);
    }
}

#[test]
fn a_copy_starts_no_command_and_trades_with_no_folder() {
    let scene = scene();
    let options = "--system 'exec:touch marks/exec; cat' --on-alarm 'touch marks/hook; :' --sync afl";
    let run = format!("$SPANDREL run -o out -j 1 -E 20 --unit none {options} -i calm -- ./marker");
    scene.shell(&format!("{run}; $SPANDREL add out crash; cp -a out copy; cp -a out plain; rm -r afl")).exits(0);
    let refused = leaves(&scene, "$SPANDREL resume copy -E 99", &[]).exits(2);
    refused.says("--system 'exec:touch marks/exec; cat'").says("--on-alarm 'touch marks/hook; :'").says("--sync /");
    leaves(&scene, "$SPANDREL resume copy -E 99 --system mutate", &[]).exits(2).says("--on-alarm");
    leaves(&scene, "$SPANDREL resume plain -E 99 --no-grants", &[]).exits(1);
    leaves(&scene, "$SPANDREL replay copy", &[]).exits(0);
    assert!(!scene.path("afl").exists());
    leaves(&scene, &format!("$SPANDREL resume copy -E 99 {options}"), &["exec", "hook"]).exits(1);
    leaves(&scene, "$SPANDREL resume out -E 99", &["exec", "hook"]).exits(1);
}

#[test]
fn a_grant_is_one_users_and_does_not_outlast_an_edit() {
    let scene = scene();
    let other = "XDG_STATE_HOME=$PWD/other $SPANDREL";
    let run = |folder| format!("run -o {folder} {SEEDS_ONLY} --allow-write marks -i calm -- ./marker");
    for (edit, missing) in [
        (format!("{other} resume out --allow-write marks --unconfined"), "--unconfined"),
        (format!("{other} resume out --allow-write marks --env MODE=other"), "--allow-write"),
        (format!("{other} resume out --allow-write marks --with crash"), "--allow-write"),
        (format!("{other} {} more; cp theirs/journal/0/*.segment out/journal/0", run("theirs")), "--allow-write"),
        ("cp -a out copy; rm -r out; cp -a copy out".into(), "--allow-write"),
    ] {
        scene.shell(&format!("rm -rf out; $SPANDREL {}", run("out"))).exits(0);
        leaves(&scene, &format!("{other} resume out"), &[]).exits(2).says("--allow-write");
        scene.shell(&edit).exits(0);
        leaves(&scene, "$SPANDREL resume out", &[]).exits(2).says(missing);
    }
}

#[test]
fn a_grant_follows_its_user_to_new_options_a_new_shard_and_a_salvage() {
    let scene = scene();
    scene.spandrel(&format!("run -o out {SEEDS_ONLY} --shard 0/2 --allow-write marks -i calm -- ./marker")).exits(0);
    for words in ["out --env MODE=new", "out", "out --shard 1/2", "out --salvage", "out.salvaged"] {
        leaves(&scene, &format!("$SPANDREL resume {words}"), &["program"]).exits(0);
    }
}

#[test]
fn a_copy_reads_unasked_only_what_its_program_reads_when_given_nothing() {
    let scene = scene();
    let settings = scene.path("calm");
    let body = format!("return !fopen({settings:?}, \"r\") || scanf(\"%998s\", name) == 1 && !fopen(name, \"r\");");
    scene.write("reader.c", format!("#include <stdio.h>\nchar name[999];\nint main(void) {{ {body} }}"));
    scene.shell("cc reader.c -o reader; : > modest; echo $PWD/crash > nosy").exits(0);
    for seed in ["modest", "nosy"] {
        scene.spandrel(&format!("run -o {seed}.out {SEEDS_ONLY} -i {seed} -- ./reader")).exits(0);
        scene.shell(&format!("cp -a {seed}.out {seed}.copy")).exits(0);
    }
    scene.spandrel("replay modest.copy --run 1").exits(0).says("exit status 0");
    let refused = scene.spandrel("resume nosy.copy").exits(2).says("/crash");
    assert!(!refused.stderr.contains("/calm"), "{}", refused.stderr);
}

#[test]
fn a_user_without_a_home_resumes_too() {
    let scene = scene();
    let homeless = |words: &str| format!("mkdir -p tmp; XDG_STATE_HOME=$PWD/calm TMPDIR=$PWD/tmp $SPANDREL {words}");
    let run = homeless(&format!("run -o out {SEEDS_ONLY} --allow-write marks -i calm -- ./marker"));
    leaves(&scene, &run, &["program"]).exits(0);
    leaves(&scene, &homeless("resume out"), &["program"]).exits(0);
    leaves(&scene, "TMPDIR=$PWD/tmp $SPANDREL resume out", &[]).exits(2);
    scene.shell("chmod 777 tmp/spandrel-grants-*").exits(0);
    leaves(&scene, &homeless("resume out"), &[]).exits(2);
    leaves(&scene, &run, &["program"]).exits(0).says("will ask again");
}

#[test]
fn a_copied_path_search_starts_no_compiler_of_its_own() {
    let scene = scene();
    scene.write("wrapper", "#!/bin/sh\ntouch marks/wrapper\nexec \"$@\"\n");
    let search = "$SPANDREL paths sign.c --function sign -j 1 -D UNUSED=1";
    scene.shell(&format!("chmod +x wrapper; CC='./wrapper cc' {search} -o named; {search} -o plain")).exits(0);
    scene.shell(&format!("{search} -o flagged -- -wrapper ./wrapper; {search} -o free --unconfined")).exits(0);
    for command in ["replay", "resume"] {
        scene.shell("rm -rf copies; mkdir copies; cp -a named plain flagged free copies").exits(0);
        let on = |folder: &str| format!("$SPANDREL {command} {folder}");
        leaves(&scene, &on("copies/plain"), &[]).exits(0);
        leaves(&scene, &on("copies/free"), &[]).exits(2).says("--unconfined");
        leaves(&scene, &on("copies/free --unconfined"), &[]).exits(0);
        leaves(&scene, &on("copies/flagged --no-grants"), &[]).exits(2).says("-wrapper ./wrapper");
        leaves(&scene, &on("copies/named"), &[]).exits(2).says("CC='./wrapper cc'");
        leaves(&scene, &format!("CC='./wrapper cc' {}", on("copies/named")), &["wrapper"]).exits(0);
        for own in ["named", "flagged"] {
            leaves(&scene, &on(own), &["wrapper"]).exits(0);
        }
    }
    leaves(&scene, "cp -a named bare; $SPANDREL replay bare --no-grants", &[]).exits(0);
}
