//! Programs and libraries that have `LLVMFuzzerTestOneInput`.

use crate::alarms::{judge_seeds, summaries};
use crate::support::{Scene, fixture, number};

const PEEK: &str = "heap overflow (read) in peek";

fn built(compile: &str) -> Scene {
    let scene = Scene::new();
    scene.shell(&format!("{compile} -g -O1 -o harness '{}'", fixture("programs/harness.c").display())).exits(0);
    scene
}

/// The solver finds the key, most runs are quick, and the alarm's script needs no Spandrel.
fn solves(compile: &str, status_of_script: i32) -> Scene {
    let scene = built(compile);
    scene.write("seeds/one", "Knock");
    scene.write("known", "memory peek");
    let by_the_solver = "--system none --unit symbolic --mapping exact --until-alarm -E 1000";
    let ended = scene.spandrel(&format!("run -o out -j 1 -t 10s {by_the_solver} --known known -i seeds -- ./harness"));
    ended.exits(1).says("SIGABRT in unlocked");
    let ended = scene.spandrel("resume out --system mutate --unit none -E 1500 --json");
    assert!(!ended.stdout.contains("SIGILL"), "an input has met the state of another:\n{}", ended.stdout);
    let status = ended.json();
    assert!(status["quick"]["share"].as_f64().unwrap() > 0.5, "{compile}: {}", status["quick"]);
    assert!(number(&scene.log("out", "modules")[0]["blocks"]) < 400, "{compile}: the engine is covered");
    scene.shell("sh $(dirname $(grep -l unlocked out/alarms/*/report.txt))/run.sh").exits(status_of_script);
    scene
}

#[test]
fn a_shared_library_runs_and_has_a_c_file_and_a_debugger() {
    let scene = solves("cc -shared -fPIC -Wl,-soname,libother.so.1", 134);
    let alarm = scene.shell("dirname $(grep -l unlocked out/alarms/*/report.txt)").stdout;
    scene.spandrel(&format!("replay out {alarm} --gdb")).says("SIGABRT").says("in unlocked");
    scene.spandrel("minimize out -o suite").exits(0);
    scene.shell("chmod -x harness").exits(0);
    scene.spandrel("check suite -- ./harness").exits(0);
}

#[test]
fn libfuzzer_builds_run_with_and_without_a_sanitizer() {
    let scene = solves("clang -fsanitize=fuzzer", 77);
    let alarm = scene.shell("dirname $(grep -l unlocked out/alarms/*/report.txt)").stdout;
    scene.spandrel(&format!("replay out {alarm} --gdb")).says("SIGABRT").says("in unlocked");
    solves("clang -fsanitize=fuzzer,address", 77);
}

#[test]
fn afls_driver_runs() {
    solves("AFL_QUIET=1 afl-clang-fast -fsanitize=fuzzer", 134);
}

#[test]
fn the_input_is_a_block_of_its_exact_size_in_every_kind_of_build() {
    let by_sanitizer = "heap-buffer-overflow in peek";
    for (compile, arguments, expected) in [
        ("cc -shared -fPIC", "@@", PEEK),
        ("clang -fsanitize=fuzzer -no-pie", "", PEEK),
        ("echo 'int main() {}' | cc -fsanitize=address -xc - -xnone", "", by_sanitizer),
        ("cc -shared -fPIC -fsanitize=address", "", by_sanitizer),
        ("clang -shared -fPIC -fsanitize=address,fuzzer-no-link", "", by_sanitizer),
    ] {
        let scene = built(compile);
        let ended = judge_seeds(&scene, "out", &["quiet", "Peeking"], &format!("-- ./harness {arguments}")).exits(1);
        assert_eq!(summaries(&ended), [expected], "{compile}");
        if compile.contains("-shared") && expected == by_sanitizer {
            scene.shell("sh out/alarms/*/run.sh").exits(1).says("heap-buffer-overflow");
        }
    }
}

#[test]
fn a_read_past_the_input_that_takes_no_branch_is_caught_in_quick_runs() {
    let scene = Scene::new();
    let body = "return size < 2 ? 0 : data[size - 1 + (((data[0] * 7 + 3 & 255) + 1) >> 8)] & 0;";
    scene.write("reads.c", format!("int LLVMFuzzerTestOneInput(volatile char *data, long size) {{ {body} }}"));
    scene.write("seeds/one", "abc");
    scene.shell("cc -O1 -shared -fPIC reads.c -o reads.so").exits(0);
    let search = "run -o out -j 1 -t 10s --unit none --until-alarm -E 2000000 -i seeds -- reads.so";
    scene.spandrel(search).exits(1).says("heap overflow (read)");
    let caught = scene.log("out", "check").into_iter().find(|check| check["failure"].is_string()).unwrap();
    assert!(number(&caught["quick_runs"]) > 0, "{caught}");
}

/// As the AddressSanitizer of LLVM 20 and later does, and so every build of cargo-fuzz.
#[test]
fn terabytes_that_are_reserved_below_the_libraries_do_no_harm() {
    let scene = Scene::new();
    let source = "#include <stdlib.h>\n#include <sys/mman.h>
        __attribute__((constructor)) static void reserve(void) { mmap(0, 4ul << 40, 0, MAP_PRIVATE | MAP_ANON, -1, 0); }
        int LLVMFuzzerTestOneInput() { void *volatile large = malloc(20 << 20); free(large); return 0; }";
    scene.write("reserves.c", source);
    scene.shell("cc -shared -fPIC reserves.c -o reserves.so").exits(0);
    let status = scene.spandrel("run --json -o out -j 1 -t 10s --unit none -E 1000 -- reserves.so").exits(0).json();
    assert!(status["quick"]["share"].as_f64().unwrap() > 0.5, "{}", status["quick"]);
}

const PICKY: &str = "volatile int sink;
    int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {
        if (size > 1 && data[1] & 1) sink++;
        return size > 1 && data[0] & 1 ? 0 : -1;
    }";

#[test]
fn a_rejected_input_is_not_kept_and_needs_no_fresh_process() {
    let scene = Scene::new();
    scene.write("picky.c", PICKY);
    scene.write("seeds/one", "ab");
    scene.shell("clang -fsanitize=fuzzer picky.c -s -o stripped").exits(0);
    let status = scene.spandrel("run --json -o out -j 1 -t 10s -E 20000 -i seeds -- ./stripped").exits(0).json();
    assert!(status["quick"]["share"].as_f64().unwrap() > 0.9, "{}", status["quick"]);
    let statuses = scene.shell("cat out/tests/*/expect/status").stdout;
    assert!(statuses.lines().count() > 1 && statuses.lines().all(|status| status == "0"), "{statuses}");
}

#[test]
fn a_main_of_the_authors_own_runs_if_it_is_given_arguments() {
    let scene = built(r#"echo 'int puts(); int main() { puts("own main"); }' | cc -xc - -xnone"#);
    scene.spandrel("run -o command -E 1 -- ./harness word");
    assert_eq!(scene.shell("cat command/tests/*/expect/stdout").stdout, "own main\n");
    scene.spandrel("run -o function -E 1 -- ./harness");
    assert_eq!(scene.shell("cd function/tests/*/expect; cat stdout call").stdout, "LLVMFuzzerTestOneInput\n");
}

#[test]
fn the_programs_that_a_harness_starts_keep_their_main() {
    let scene = Scene::new();
    scene
        .write("starts.c", r#"int LLVMFuzzerTestOneInput() { return system("echo child") ? *(volatile int *)0 : 0; }"#);
    scene.shell("clang -w -fsanitize=fuzzer starts.c -o starts").exits(0);
    scene.spandrel("run -o out -j 1 -t 10s -E 20 -- ./starts").exits(0);
    assert_eq!(scene.shell("cat out/tests/*/expect/stdout").stdout, "child\n");
}

#[test]
fn libfuzzers_own_command_line_and_builds_that_cannot_be_called_are_named() {
    let scene = built("clang -fsanitize=fuzzer");
    scene.write("corpus/one", "quiet");
    scene.spandrel("run -o out -- ./harness corpus").exits(2).says("write -i corpus before");
    scene.spandrel("run -o out -- ./harness -dict=words").exits(2).says("write -x before");
    scene.shell("strip harness").exits(0);
    scene.spandrel("run -o out -- ./harness").exits(2).says("has no symbols");
    scene.spandrel("run -o out -E 1 -i corpus -- ./harness @@").says("warning: ").says("which is slow");
}
