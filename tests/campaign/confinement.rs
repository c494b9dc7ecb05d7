//! What a run may read, and what becomes of a failure that confinement causes. All files here are the test's own.

use std::fs;

use crate::support::{Scene, fixture};

const SEEDS_ONLY: &str = "-j 1 -E 60 --system none --unit none";

/// Builds `./program`, whose `main` is `body`. `HERE` is the scene's folder, and `line` the first line of stdin.
fn scene(body: &str) -> Scene {
    let scene = Scene::new();
    let headers = ["arpa/inet", "assert", "fcntl", "stdio", "stdlib", "string", "sys/stat", "unistd"];
    let headers: String = headers.iter().map(|name| format!("#include <{name}.h>\n")).collect();
    let show = "int show(char *path) { FILE *file = fopen(path, \"r\"); for (int c; file && (c = getc(file)) > 0;) putchar(c); return !file; }";
    let main =
        format!("int main(int count, char **arguments) {{ char line[999] = {{0}}; scanf(\"%998s\", line); {body} }}");
    scene.write("program.c", format!("{headers}#define HERE {:?}\n{show}\n{main}", scene.path("")));
    scene.shell("mkdir state; cc -g -w program.c -o program").exits(0);
    scene
}

fn holds(scene: &Scene, folder: &str, text: &str) -> bool {
    scene.shell(&format!("grep -rq {text} {folder}")).code == Some(0)
}

#[test]
fn a_mutant_reads_what_the_seeds_do_and_no_other_private_file() {
    let scene = scene(r#"if (!line[0]) return 2; if (line[0] != 'a') show(HERE "secret"); return show(HERE "data");"#);
    scene.write("secret", "hunter2");
    scene.write("data", "wanted");
    scene.write("seed", "a");
    scene.spandrel("run -o out -j 1 -E 300 --unit none -i seed -- ./program").exits(0);
    assert!(scene.log("out", "survey").iter().any(|survey| survey["denied"].to_string().contains("/secret")));
    assert!(holds(&scene, "out/tests", "wanted") && !holds(&scene, "out", "hunter2"));
    scene.spandrel("run -o open -j 1 -E 300 --unit none --allow-read secret -i seed -- ./program").exits(0);
    assert!(holds(&scene, "open/tests", "hunter2"));

    scene.shell("$SPANDREL resume out -E 400; $SPANDREL replay out; cp -a out copy").exits(0);
    scene.spandrel("resume copy -E 500").exits(2).says("--allow-read").says("/data");
    scene.spandrel("resume copy -E 500 --allow-read data").exits(0);
    assert!(!holds(&scene, "copy", "hunter2"));
    scene
        .shell("cp -r out/tests suite; $SPANDREL check out/tests -- ./program; $SPANDREL check suite -- ./program")
        .exits(0);
    scene.spandrel(&format!("run -o again {SEEDS_ONLY} -i suite -- ./program")).exits(0);
    assert!(holds(&scene, "again/tests", "wanted") && !holds(&scene, "again", "hunter2"));
}

#[test]
fn a_generated_test_does_not_make_the_file_that_it_names_readable() {
    let scene = scene(r#"show(line); return show(HERE "data");"#);
    scene.write("secret", "hunter2");
    scene.write("data", "wanted");
    scene.write("suite/1/args", "");
    scene.write("suite/1/stdin", scene.path("secret").to_str().unwrap());
    scene.spandrel("check suite --update -- ./program").exits(0);
    assert_eq!(scene.read("suite/1/expect/stdout"), "wanted");
    scene.spandrel(&format!("run -o out {SEEDS_ONLY} -i suite -- ./program")).exits(0);
    assert!(holds(&scene, "out/tests", "wanted") && !holds(&scene, "out", "hunter2"));
    scene.spandrel("check suite --update --allow-read . -- ./program").exits(0);
    assert_eq!(scene.read("suite/1/expect/stdout"), "hunter2wanted");
    scene.spandrel("check suite -- ./program").exits(1).says("--allow-read");
}

#[test]
fn seeds_that_fail_by_a_denial_raise_no_alarm_and_name_the_option() {
    for (body, option) in [
        (r#"assert(mkdir(HERE "state/new", 0700) == 0 && creat(HERE "state/new/lock", 0600) >= 0);"#, "--allow-write"),
        (r#"return creat(HERE "state/lock", 0600) < 0;"#, "--allow-write"),
        (r#"while (creat(HERE "state/lock", 0600) < 0);"#, "--allow-write"),
        ("assert(socket(AF_INET, SOCK_STREAM, 0) >= 0);", "--unconfined"),
    ] {
        let scene = scene(body);
        scene.spandrel(&format!("run -o out {SEEDS_ONLY} -t 50 -- ./program")).exits(3).says(option);
        assert_eq!(scene.status("out")["alarms"], serde_json::json!([]), "{body}");
        assert_eq!(fs::read_dir(scene.path("state")).unwrap().count(), 0);
    }
    let scene = scene(r#"assert(creat(HERE "state/lock", 0600) >= 0);"#);
    scene.spandrel(&format!("run -o out {SEEDS_ONLY} -- ./program")).exits(3);
    scene.spandrel("resume out --allow-write state").exits(0);
}

#[test]
fn a_mutant_that_fails_by_a_denial_is_no_alarm() {
    let scene = scene(r#"if (line[0] != 'a') fputc('x', fopen(HERE "state/log", "w"));"#);
    scene.write("seed", "a");
    scene.spandrel("run -o out -j 1 -E 300 --unit none -i seed -- ./program").exits(0).says("--allow-write");
    assert!(!scene.log("out", "denied").is_empty());
}

#[test]
fn a_bug_beside_a_denial_is_an_alarm_whose_script_waits_to_be_told() {
    let scene = scene(r#"creat(HERE "state/it's", 0600); abort();"#);
    scene.spandrel(&format!("run -o out {SEEDS_ONLY} -- ./program")).exits(1);
    scene.shell("cat out/alarms/*/report.txt").says("state/it").says("ALLOW_DENIED=1 sh run.sh");
    scene.shell("sh out/alarms/*/run.sh").exits(2).says("state/it");
    assert!(!scene.path("state/it's").exists());
    scene.shell("ALLOW_DENIED=1 sh out/alarms/*/run.sh").exits(134);
    assert!(scene.path("state/it's").exists());
}

#[test]
fn a_file_that_is_opened_by_a_fixed_name_is_copied_in() {
    let scene = scene(
        r#"show(".hidden"); show("no\xfftext"); fscanf(fopen("app.conf", "r"), "%998s", line); return show(line);"#,
    );
    scene.write("app.conf", "rules.txt");
    scene.write("rules.txt", "wanted");
    scene.write(".hidden", "hunter2");
    scene.spandrel(&format!("run -o out {SEEDS_ONLY} -- ./program")).exits(0).says("--with .hidden");
    assert_eq!(scene.read("out/tests/000000/expect/stdout"), "wanted");
}

#[test]
fn the_debugger_confines_on_the_first_versions_of_landlock_too() {
    let scene = scene(
        r#"if (line[0] == 'a') return 0;
        open(HERE "precious", O_TRUNC); open(HERE "precious", O_WRONLY | O_RDWR | O_TRUNC); truncate(HERE "precious", 0);
        show(HERE "precious"); puts("went on"); fflush(stdout); abort();"#,
    );
    scene.write("precious", "hunter2");
    scene.write("seed", "a");
    scene.spandrel("run -o out -j 1 -E 2000 --until-alarm --unit none -i seed -- ./program").exits(1);
    let shim = fixture("../ptrace-tracer/tests/programs/old_landlock.c");
    for abi in [1, 2] {
        scene.shell(&format!("cc -shared -fpic -w -DABI={abi} {} -o old.so", shim.display())).exits(0);
        let ended = scene.shell("LD_PRELOAD=$PWD/old.so $SPANDREL replay out $(ls out/alarms) --gdb").says("went on");
        assert!(!ended.stdout.contains("hunter2") && scene.read("precious") == "hunter2");
    }
}
