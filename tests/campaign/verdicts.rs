//! A finding outlives what happens to its campaign, and a campaign that has not done its work does not say 0.

use std::fs;

use nix::sys::signal::{Signal, kill};

use crate::support::{Scene, children, number};

const ONLY_SEEDS: &str = "-j 1 --system none --unit none";

fn scene_with(source: &str) -> Scene {
    let scene = Scene::new();
    scene.write("p.c", source);
    scene.shell("cc -g p.c -o p").exits(0);
    scene
}

#[test]
fn seeds_that_have_not_run_are_no_success() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    (0..9).for_each(|index| scene.write(&format!("seeds/{index}"), format!("word{index}\n")));
    scene.write("seeds/9", "boom\n");
    let ended = scene.spandrel("run -o out -j 1 -t 10s -E 4 -i seeds -- ./reader").exits(3);
    ended.says("only 2 of 10 seeds have run").says("spandrel resume out");
    assert_eq!(scene.status("out")["seeds_unrun"], 8);
    scene.spandrel("resume out -E 40").exits(1);
}

#[test]
fn a_timeout_that_waits_at_the_limit_is_judged() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -DSPINS");
    scene.write("seeds/endless", "spin\n");
    let status = scene.spandrel("run --json -o out -j 1 -t 20 -E 1 -i seeds -- ./reader").exits(1).json();
    assert_eq!(status["alarms"][0]["kind"], "hang");
    assert_eq!((number(&status["timeouts"]), number(&status["suspects"])), (1, 0));
}

#[test]
fn a_failure_whose_triage_is_set_aside_is_no_success_and_a_resume_judges_it() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -DSPINS");
    scene.write("seeds/endless", "spin\n");
    let running = scene.start(&format!("run -o out {ONLY_SEEDS} -t 20 -E 1 -i seeds -- ./reader"));
    // The first job is the seed's survey. Confirming the hang then takes 5 s, in which its worker is killed.
    for attempt in 1..=3 {
        scene.status_when("out", |_| scene.log("out", "issued").len() == 1 + attempt);
        kill(children(running.pid())[0], Signal::SIGKILL).unwrap();
    }
    running.wait().exits(3).says("is set aside").says("not yet judged: 1");
    scene.spandrel("resume out").exits(1).says("hang");
}

#[test]
fn a_missing_file_is_written_again_and_a_persons_notes_stay() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1");
    scene.write("seeds/bad", "boom\n");
    scene.write("seeds/good", "word\n");
    scene.spandrel(&format!("run -o out {ONLY_SEEDS} -t 10s -E 200 -i seeds -- ./reader @@")).exits(1);
    scene.shell("for alarm in out/alarms/*; do echo mine > $alarm/notes; done; cp -a out before").exits(0);
    let script = "find out/tests out/alarms -type f ! -name notes | while read -r file; do
        rm $file; $SPANDREL add out seeds/good; cmp $file before/${file#out/}; done
        rm -r out/tests/000001/expect out/alarms/*/files; $SPANDREL resume out || test $? = 1
        diff -r before/tests out/tests; diff -r before/alarms out/alarms";
    scene.shell(script).exits(0);
}

#[test]
fn seeds_count_against_the_limit_on_the_folder() {
    let scene = Scene::new();
    (0..100).for_each(|index| scene.write(&format!("seeds/{index}"), format!("a:{index}\n")));
    scene.spandrel("run -o out -j 1 -E 9 --max-disk 1M -i seeds -- cat").exits(2).says("--max-disk");
    assert!(!scene.path("out").exists());
    scene.spandrel(&format!("run -o out {ONLY_SEEDS} -t 10s -E 9 --max-disk 1M -i seeds/0 -- cat")).exits(0);
    scene.spandrel("add out seeds").exits(2).says("--max-disk");
    assert_eq!(fs::read_dir(scene.path("out/tests")).unwrap().count(), 1);
}

const THREE_BUGS: &str = "
#include <unistd.h>
volatile int *volatile nowhere;
void one(void) { *nowhere = 1; }
void two(void) { *nowhere = 2; }
void three(void) { *nowhere = 3; }
int main(void) {
    char byte = 0;
    read(0, &byte, 1);
    if (byte == '1') one();
    if (byte == '2') two();
    if (byte == '3') three();
}";

#[test]
fn a_program_that_is_replaced_keeps_its_bugs_apart() {
    for (replacement, is_same_build) in [("cp p new; mv new p", true), ("cc -g -O1 -fno-inline p.c -o p", false)] {
        let scene = scene_with(THREE_BUGS);
        (0..4).for_each(|index| scene.write(&format!("seeds/{index}"), index.to_string()));
        let running = scene.start(&format!("run -o out {ONLY_SEEDS} -t 10s -i seeds/0 -- ./p"));
        scene.status_when("out", |status| number(&status["checks"]["runs"]) >= 2);
        scene.shell(&format!("{replacement}; $SPANDREL add out seeds")).exits(0);
        if is_same_build {
            scene.status_when("out", |status| status["alarms"][2].is_object());
            running.stop(Signal::SIGTERM).exits(1);
        } else {
            running.wait().exits(2).says("has changed while the campaign ran");
            scene.spandrel("resume out -E 1000").exits(1);
        }
        let status = scene.status("out");
        let summaries: Vec<_> = status["alarms"].as_array().unwrap().iter().map(|alarm| &alarm["summary"]).collect();
        assert_eq!(summaries, ["SIGSEGV in one", "SIGSEGV in two", "SIGSEGV in three"]);
    }
}

#[test]
fn a_limit_on_memory_hides_neither_a_crash_nor_a_heap_error() {
    let scene = scene_with(
        "#include <stdlib.h>\n#include <unistd.h>
        int main(void) {
            volatile char *block = malloc(16);
            read(0, (char *)block, 1);
            return *block == 'X' ? *(volatile int *)0 : block[16];
        }",
    );
    scene.write("seeds/crash", "X");
    scene.write("seeds/overflow", "Y");
    for (index, limit) in ["-v 67108864", "-v 2097152", "-d 1048576"].into_iter().enumerate() {
        let run =
            format!("ulimit {limit}; $SPANDREL run --json -o out{index} {ONLY_SEEDS} -t 10s -E 500 -i seeds -- ./p");
        let status = scene.shell(&run).exits(1).json();
        let kinds: Vec<_> = status["alarms"].as_array().unwrap().iter().map(|alarm| &alarm["kind"]).collect();
        assert_eq!(kinds, ["signal", "memory"], "{limit}");
    }
}
