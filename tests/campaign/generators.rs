//! Outside commands, grammars, dictionaries and AFL++ as sources of tests.

use nix::sys::signal::Signal;

use crate::support::{Scene, number, wait_for};

const RUN: &str = "$SPANDREL run -o out -j 1 -s 1 -t 5s -i seeds";

/// `reader` aborts on the word "boom", which coverage gives no hint of.
fn scene() -> Scene {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -fno-builtin");
    scene.write("seeds/good", "fine\n");
    scene
}

/// The history of the first alarm, and its run's number.
fn story(scene: &Scene) -> (String, u64) {
    let id = scene.status("out")["alarms"][0]["id"].as_str().unwrap().to_owned();
    let story = scene.spandrel(&format!("replay out {id}")).exits(1).stdout;
    let batches = scene.log("out", "mutations");
    let found = batches.iter().find(|batch| batch["find"]["failure"].is_string());
    (story, found.map_or(0, |batch| number(&batch["first_run"]) + number(&batch["runs"]) - 1))
}

#[test]
fn an_outside_command_makes_tests_that_can_be_replayed_without_it() {
    let scene = scene();
    scene.write("mutator", "if [ $((SPANDREL_SEED % 8)) = 0 ] && [ -e armed ]; then sed s/fine/boom/; else tr f w; fi");
    scene.shell(&format!("{RUN} -E 20 --unit none --system 'exec:sh mutator' -- ./reader @@")).exits(0);
    // The command is kept, and runs where it was typed.
    scene.shell("touch armed; cd seeds; $SPANDREL resume ../out --until-alarm").exits(1);
    scene.shell("rm mutator").exits(0);
    let (story, run) = story(&scene);
    assert!(story.contains(&format!("run {run}: \"sh mutator\" on tests/")), "{story}");
    scene.spandrel(&format!("replay out --run {run}")).says("SIGABRT");
    let batches = scene.log("out", "mutations");
    assert!(batches.iter().all(|batch| batch["inputs"].as_array().unwrap().len() as u64 == number(&batch["runs"])));
    scene.spandrel("resume out").exits(2).says("mutator");
    scene.spandrel("resume out --system mutate -E 300").exits(1);
}

#[test]
fn an_outside_command_gets_the_arguments_as_lines() {
    let scene = scene();
    scene.write("second", "boom\n");
    let command = "--system 'exec:sed s/seeds.good/second/' --with second -- ./reader seeds/good";
    scene.shell(&format!("$SPANDREL run -o out -j 1 --until-alarm --unit none {command}")).exits(1).says("SIGABRT");
}

#[test]
fn a_broken_command_is_named_and_leaves_nothing_running() {
    let scene = scene();
    let run = |command: &str| scene.shell(&format!("{RUN} -E 500 --system 'exec:{command}' -- ./reader")).exits(2);
    run("").says("expected mutate, none, grammar:FILE or exec:COMMAND");
    run("no-such-mutator").says("not found");
    run("echo it broke >&2; exit 3").says("exit status: 3: \"it broke");
    run("yes").says("over 16 MiB");
    run("sleep 600 & echo $! >sleeper; wait").says("has not ended after 10 s");
    let state = format!("/proc/{}/status", scene.read("sleeper").trim());
    wait_for("its end", || {
        (!std::fs::read_to_string(&state).is_ok_and(|text| text.contains("sleeping"))).then_some(())
    });
    assert!(!scene.path("out/journal").exists());
    // This one breaks only once the campaign is under way.
    run("echo >>calls; [ $(wc -l <calls) -lt 9 ] && cat").says("failed 5 times in a row");
    assert_eq!(scene.status("out")["state"], "stopped");
}

#[test]
fn a_grammar_makes_tests_and_is_kept_in_the_journal() {
    let scene = scene();
    scene.write("words", "\u{feff}word = [a-d] 'oo' [k-n] \"\\n\"\r\n");
    scene.shell(&format!("{RUN} -E 2 --unit none --system grammar:words -- ./reader; rm words")).exits(0);
    scene.spandrel("resume out --until-alarm").exits(1);
    let (story, run) = story(&scene);
    assert!(story.contains(&format!("run {run}: a sentence of the grammar")), "{story}");
    scene.spandrel(&format!("replay out --run {run}")).says("SIGABRT");

    scene.write("words", "word = 'a'\nmore = word wrod\n");
    scene.spandrel("resume out --system grammar:words").exits(2).says("grammar:words: line 2: `wrod` has no rule");
    scene.spandrel("resume out --system grammar:/dev/zero").exits(2).says("not a plain file");
}

#[test]
fn any_system_generator_works_with_any_unit_generator() {
    let scene = scene();
    scene.write("words", "word = [w-z] [w-z] [w-z] [w-z]");
    for (system, unit) in ["grammar:words", "exec:cat"].into_iter().flat_map(|one| [(one, "symbolic"), (one, "fuzz")]) {
        let command = format!("rm -rf out; {RUN} --until-alarm -E 5000 --system {system} --unit {unit} -- ./reader");
        scene.shell(&command).exits(1);
        assert!(number(&scene.status("out")["lifts"]["effective"]) > 0, "{system} with {unit}");
    }
}

#[test]
fn a_dictionary_gives_the_word_that_nothing_else_can() {
    let scene = Scene::new();
    scene.compile("hashed_word.c", "-O1");
    scene.write("seeds/good", "fine\n");
    scene.write("words.dict", "# keywords\nnonsense\nrare@1=\"x\\x79zzy-plugh\"\n\"other\"\n");
    scene.write("words/one", "xyzzy-plugh");
    let run = |options: &str| {
        scene.shell(&format!("rm -rf out; {RUN} --until-alarm -E 3000 --unit none {options} -- ./hashed_word"))
    };
    run("-x words.dict").exits(0).says("line 2 is skipped");
    scene.spandrel("resume out -x words.dict@1 -E 6000 --until-alarm").exits(1);
    run("-x words").exits(1);
    run("-x seeds/good").exits(2).says("holds no token");
    run("-x absent").exits(2).says("-x absent: No such file");
}

#[test]
fn a_word_that_a_unit_compares_with_becomes_a_token() {
    let scene = Scene::new();
    scene.compile("hashed_word.c", "-O1 -fno-builtin");
    scene.write("seeds/good", "fine\n");
    scene.shell(&format!("{RUN} -E 600 -- ./hashed_word")).says("at the limit of runs");
    let names_it = |event: &serde_json::Value| event["tokens"].to_string().contains("\"edocba\"");
    let constants = scene.log("out", "tokens");
    assert!(!constants.is_empty() && !constants.iter().any(names_it), "the word is no constant of the program");
    assert!(scene.log("out", "exploration").iter().any(names_it));
}

#[test]
fn a_long_find_is_shortened_and_each_of_its_runs_can_be_made_again() {
    let scene = scene();
    scene.compile("reader.c", "-O0");
    let command = "--system 'exec:echo \"# note\"; seq 2000' --unit none";
    scene.shell(&format!("{RUN} -E 40 {command} -- ./reader")).exits(0);
    let kept = scene.read("out/tests/000001/stdin");
    assert!(kept.starts_with('#') && kept.len() <= 64, "{kept}");
    let batch = &scene.log("out", "mutations")[0];
    let last = number(&batch["first_run"]) + number(&batch["shortening_runs"]);
    scene.spandrel(&format!("replay out --run {last}")).exits(0).says("comment");
}

/// AFL++ runs the program itself, so it gets a sandbox. It has the only seed with "#", and we the only one with "w".
#[test]
fn tests_go_both_ways_with_a_running_afl() {
    let scene = scene();
    let source = crate::support::fixture("programs/reader.c");
    scene.shell(&format!("afl-clang-fast -DFIXED {} -o instrumented", source.display())).exits(0);
    scene.write("seeds/comment", "#ours\n");
    scene.write("theirs/one", "boom\n");
    let ours = scene.start("run -o out -j 1 --system none --unit none --sync afl -i seeds -- ./reader");
    wait_for("our queue", || scene.path("afl/spandrel/queue/id:000001").exists().then_some(()));

    let mut afl = std::process::Command::new("bwrap");
    let sandbox = "--unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib \
        --symlink usr/lib64 /lib64 --proc /proc --dev /dev --bind . /work --chdir /work";
    afl.args(sandbox.split_whitespace()).args("afl-fuzz -M main -t 5000 -i theirs -o afl -- ./instrumented".split(' '));
    let switches = "IMPORT_FIRST NO_UI NO_AFFINITY SKIP_CPUFREQ I_DONT_CARE_ABOUT_MISSING_CRASHES";
    afl.envs(switches.split(' ').map(|name| (format!("AFL_{name}"), "1")));
    let mut afl = scene.launch(afl);
    wait_for("AFL++ to import", || {
        assert!(!afl.has_ended(), "AFL++ or bubblewrap cannot run here");
        (scene.shell("grep -l '#ours' afl/main/queue/*sync:spandrel*").code == Some(0)).then_some(())
    });
    scene.status_when("out", |status| status["alarms"][0].is_object());
    drop(afl);
    // Newer versions of `afl-whatsup` look for this file in place of `fuzzer_stats`.
    assert!(scene.path("afl/spandrel/fuzzer_setup").is_file());
    let summary = scene.shell("afl-whatsup afl").exits(0).says(">>> spandrel");
    assert!(summary.stderr.lines().all(|line| line.starts_with("tput")), "{}", summary.stderr);
    ours.stop(Signal::SIGTERM).exits(1);
    assert!(story(&scene).0.contains("imported from AFL++: main/queue/id:000000"));

    // A resume goes on trading, and neither side's tests come back to it.
    scene.write("afl/main/queue/id:999999", "late\n");
    scene.write("more", "more\n");
    scene.spandrel("add out more").exits(0);
    let ours = scene.start("resume out");
    wait_for("the late test", || {
        scene.log("out", "input").iter().any(|input| input["from_afl"] == "main/queue/id:999999").then_some(())
    });
    wait_for("our late test", || scene.path("afl/spandrel/queue/id:000002").exists().then_some(()));
    ours.stop(Signal::SIGTERM).exits(1);
    assert_eq!(scene.shell("cat afl/spandrel/queue/id:00000[0-9]").stdout, "#ours\nfine\nmore\n");
}
