//! Mistakes in the call, and seeds as people save them.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::{Scene, number};

#[test]
fn a_program_that_cannot_run_is_refused_with_the_cause() {
    let scene = Scene::new();
    scene.compile("reader.c", "");
    let mut foreign = fs::read(scene.path("reader")).unwrap();
    // The ELF header's machine: AArch64.
    foreign[18] = 183;
    scene.write("foreign", foreign);
    scene.write("plain", "text");
    scene.write("gone.c", "int gone(void) { return 0; }");
    scene.write("needy.c", "int gone(void); int main(void) { return gone(); }");
    scene
        .shell("chmod +x foreign; cc -shared gone.c -o libgone.so; cc needy.c -L. -lgone -o needy; rm libgone.so")
        .exits(0);
    for (program, cause) in [
        ("no-such-program", "not found in PATH"),
        ("./absent", "No such file"),
        ("./plain", "not executable"),
        ("./foreign", "x86-64"),
        ("./needy", "libgone.so"),
    ] {
        let error = scene.spandrel(&format!("run --json -o out -E 5 -- {program}")).exits(2).says(cause).json();
        assert!(error["error"].as_str().unwrap().contains(cause));
        assert!(!scene.path("out").exists(), "{program} left a folder");
    }
}

#[test]
fn a_seed_that_cannot_be_used_is_refused_by_name() {
    let scene = Scene::new();
    scene.shell("mkdir dangling large; ln -s nowhere dangling/seed; truncate -s 16777217 large/huge").exits(0);
    scene.spandrel("run -o out -i absent -- cat").exits(2).says("absent");
    scene.spandrel("run -o out -i dangling -- cat").exits(2).says("dangling/seed");
    scene.spandrel("run -o out -i large -- cat").exits(2).says("large/huge").says("16 MiB");
    assert!(!scene.path("out").exists());
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    let scene = Scene::new();
    scene.write("out/thesis.txt", "years of work");
    scene.spandrel("run -o out -E 5 -- cat").exits(2).says("holds something else");
    assert_eq!(fs::read_dir(scene.path("out")).unwrap().count(), 1);
    assert_eq!(scene.read("out/thesis.txt"), "years of work");
}

#[test]
fn a_second_writer_is_refused_while_readers_work() {
    let scene = Scene::new();
    scene.write("seeds/one", "text\n");
    let command = "run -o out -j 1 -i seeds --system none --unit none -- cat";
    let first = scene.start(command);
    scene.status_when("out", |status| status["state"] == "running" && number(&status["runs"]) > 0);
    scene.spandrel(command).exits(2).says("in use");
    scene.spandrel("resume out").exits(2).says("in use");
    scene.spandrel("replay out").exits(0);
    assert_eq!(scene.log("out", "started").len(), 1);
    first.stop(Signal::SIGINT).exits(0);
    assert_eq!(scene.status("out")["state"], "stopped");
}

#[test]
fn an_empty_seed_folder_starts_from_an_empty_input() {
    let scene = Scene::new();
    fs::create_dir(scene.path("seeds")).unwrap();
    scene.spandrel("run -o out -j 1 -E 50 -i seeds -- cat").exits(0).says("empty input");
    assert_eq!(scene.read("out/tests/000000/stdin"), "");
}

#[test]
fn a_seed_that_crashes_is_an_alarm_and_the_campaign_goes_on() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/bad", "boom\n");
    let status = scene.spandrel("run --json -o out -j 1 -E 300 -i seeds -- ./reader").exits(1).json();
    assert_eq!(status["alarms"][0]["summary"], "SIGABRT in judge");
    assert!(number(&status["runs"]) >= 300 && number(&status["tests"]) > 1, "{status}");
}

#[test]
fn a_file_that_is_redirected_to_spandrel_gets_a_note() {
    let scene = Scene::new();
    scene.write("table", "a:b\n");
    scene.shell("$SPANDREL run -o out -j 1 -E 5 -- cat < table").says("add --stdin -");
}

#[test]
fn a_program_that_reads_no_input_is_inconclusive() {
    let scene = Scene::new();
    scene.write("seeds/one", "text\n");
    scene.spandrel("run -o out -j 1 -E 1000 -i seeds -- echo hello").exits(3).says("no input was ever read");
}

#[test]
fn seeds_saved_by_any_editor_work_like_clean_ones() {
    let scene = Scene::new();
    let bytes = "\u{feff}a:b\r\nc:d";
    scene.write("clean/1/args", "-d:\n-f2\n");
    scene.write("saved/1/args", "\u{feff}-d:\r\n-f2");
    scene.write("saved/.DS_Store", "\0\0\0\x01Bud1");
    let digests = ["clean", "saved"].map(|seeds| {
        scene.write(&format!("{seeds}/1/stdin"), bytes);
        let status = scene
            .spandrel(&format!("run --json -o {seeds}.out -j 1 -s 1 -t 5s -E 200 -i {seeds} -- cut"))
            .exits(0)
            .json();
        assert_eq!(scene.read(&format!("{seeds}.out/tests/000000/stdin")), bytes);
        status["digest"].clone()
    });
    assert_eq!(digests[0], digests[1]);
}

#[test]
fn a_copied_folder_holds_neither_an_output_folder_nor_history() {
    let scene = Scene::new();
    for file in ["data", ".git/config", "vendor/.hg/store", "vendor/code", "journal/2024/diary"] {
        scene.write(&format!("project/{file}"), "text");
    }
    let run = |options: &str| {
        let command = format!("cd project; $SPANDREL run {options} -j 1 -E 9 --system none --unit none -i data -- cat");
        scene.shell(&command).exits(0)
    };
    for folder in ["out", "build/second", "out", "build/second"] {
        run(&format!("-o {folder} --with .")).says(".git is left out");
    }
    for folder in ["project/out", "project/build/second"] {
        let environments = scene.log(folder, "environment");
        assert_eq!(environments.len(), 1);
        assert_eq!(environments[0]["support"], serde_json::json!(["data", "journal/2024/diary", "vendor/code"]));
    }
    run("-o named --with . --with .git");
    assert_eq!(scene.read("project/named/tests/000000/files/.git/config"), "text");
}

#[test]
fn results_that_cannot_be_written_are_an_error() {
    Scene::new().shell("$SPANDREL doctor --json > /dev/full").exits(2).says("cannot write the results");
}
