//! `spandrel record`: a project's own tests become seeds. `minimize --flat` hands a campaign's tests on.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Ended, Scene, number};

/// Each start is given its input in another way, and keeps what it has printed in `printed/`.
const SUITE: &str = r#"
mkdir -p printed work/sub data/folder
subject() { n=$((n + 1)); "$here/suite_subject" "$@" > "$here/printed/$n"; }
here=$PWD
export UNUSED=by-the-program
printf 'include inner\n' > data/outer; echo inner > data/inner; echo listed > data/folder/entry
cd work
echo plain > sub/plain; echo stdin > redirected
subject sub/plain
subject - < redirected
echo piped | "$here/suite_subject" - > "$here/printed/piped"
{ read -r skipped; subject -; } <<END
skipped
the rest
END
subject "$here/data/outer"
subject ../data/inner "$PWD/sub/plain"
subject -d"$here/data/folder"
subject -osub/new -o"$here/data/new"
echo before > changed; subject -ichanged; rm changed
subject <(echo substituted)
STYLE=bold RULES=$here/data/inner subject
subject missing
# Duplicates: the same again, with a stdin that is not read, and with temporary files.
subject sub/plain < redirected
for turn in 1 2; do file=$(mktemp -p "$here"); echo temporary > "$file"; subject "$file"; rm "$file"; done
cd ..; rm -r work data
exit 7
"#;

fn contents(scene: &Scene, pattern: &str) -> BTreeSet<String> {
    let paths = scene.shell(&format!("ls -d {pattern}")).exits(0).stdout;
    paths.lines().map(|path| scene.read(path)).collect()
}

fn record(scene: &Scene, options: &str, script: &str) -> Ended {
    scene.write("suite.sh", script);
    scene.shell(&format!("TOKEN=hunter2 \"$SPANDREL\" record -o seeds {options} -- bash suite.sh"))
}

#[test]
fn each_recorded_test_does_alone_what_its_start_did() {
    let scene = Scene::new();
    scene.compile("suite_subject.c", "");
    let result = record(&scene, "--json --program suite_subject", SUITE).exits(0).says("passes one on: TOKEN").json();
    let counts = ["seen", "seeds", "duplicates", "status"].map(|name| number(&result[name]));
    assert_eq!(counts, [15, 13, 2, 7], "{result}");
    scene.shell("grep -rE 'hunter2|UNUSED|written' seeds").exits(1);
    scene.shell(&format!("grep -rF {} seeds", scene.path("").display())).exits(1);

    scene.spandrel("run -j 1 -o out -i seeds --system none --unit none -E 1000 -- ./suite_subject").exits(0);
    assert_eq!(contents(&scene, "out/tests/*/expect/stdout"), contents(&scene, "printed/*"));
    assert_eq!(record(&scene, "--json --program ./suite_subject", SUITE).exits(0).json()["seeds"], 0);
}

#[test]
fn a_wrapper_stands_for_the_program_that_it_starts() {
    let scene = Scene::new();
    scene.shell("mkdir .libs; cp /bin/echo .libs/lt-tool").exits(0);
    scene.write("tool", "#!/bin/sh\nLD_LIBRARY_PATH=/libs exec .libs/lt-tool wrapped \"$@\"\n");
    scene.write("script", "#!/bin/sh -e\necho \"$GREETING\" \"$1\"\n");
    scene.shell("chmod +x tool script").exits(0);
    let next = "LD_LIBRARY_PATH=/libs spandrel run -o out -i seeds -- ./.libs/lt-tool";
    record(&scene, "--program ./tool", "./tool one").exits(0).says("1 new").says(next);
    record(&scene, "--program script", "GREETING=hello OTHER=1 ./script two").exits(0).says("hello two");
    assert_eq!(contents(&scene, "seeds/*/args"), ["two\n".into(), "wrapped\none\n".into()].into());
    assert_eq!(contents(&scene, "seeds/*/env"), ["GREETING=hello\n".into()].into());
}

#[test]
fn a_start_holds_what_a_start_within_it_reads() {
    let scene = Scene::new();
    scene.write("inner", "echo inner");
    record(&scene, "--program dash", "dash -c 'dash inner; true'").exits(0).says("2 new");
    assert_eq!(scene.shell("cat seeds/*/files/inner").exits(0).stdout, "echo innerecho inner");
}

#[test]
fn the_command_keeps_its_signals_and_what_it_leaves_is_ended() {
    let scene = Scene::new();
    let script = "sleep 600 & kill -STOP $!; until grep -q '^State:.[Tt]' /proc/$!/status; do :; done
        kill -CONT $!; kill $!; wait $!; echo ended $?
        sh -c 'kill -TRAP $$'; echo trapped $?
        sleep 600 & until [ $(cat /proc/$!/comm) = sleep ]; do :; done";
    record(&scene, "--program sleep", script).exits(0).says("ended 143").says("trapped 133").says("are ended: 1");
}

#[test]
fn the_inputs_of_functions_are_saved_however_they_are_passed() {
    let scene = Scene::new();
    scene.compile("suite_library.c", "-DLIBRARY -shared -fPIC -O2 -o libsuite.so");
    scene.compile("suite_library.c", "-pthread");
    scene.write("sample.txt", "in a file");
    let calls = "parse(0, data, size); parse_text(string); parse_file(file); parse_late(0, 0, 0, 0, 0, 0, size, data)";
    record(&scene, &format!("--call '{calls}'"), "./suite_library")
        .exits(0)
        .says("exit status 0")
        .says("from 907 seen")
        .says("dropped   1: the argument points to nothing")
        .says("-- ./libsuite.so");
    let inputs = ["a\0b", "ends in a NUL", "text", "in a file", "stack", "child", "thread"];
    assert_eq!(contents(&scene, "seeds/*"), inputs.map(String::from).into());

    scene.compile("suite_library.c", "-DLIBRARY -DFULL -nostartfiles -shared -fPIC -O2 -o libsuite.so");
    scene.shell("rm -r seeds").exits(0);
    record(&scene, &format!("--call '{calls}'"), "./suite_library").exits(0).says("exit status 0");
    assert_eq!(contents(&scene, "seeds/*"), inputs.map(String::from).into());

    record(&scene, "--call 'absent(string)'", "./suite_library").exits(3).says("has a symbol");
    record(&scene, "--call 'gets(string)'", "./suite_library").exits(3).says("never called gets");
    record(&scene, "--call 'parse(0, data, 4)'", "true").exits(2).says("size");
}

#[test]
fn mistakes_and_limits_are_named() {
    let scene = Scene::new();
    record(&scene, "--program absent", "true").exits(3).says("never started absent");
    record(&scene, "--program wc", "head -c 17M /dev/zero | wc -l").exits(3).says("1: it holds more than 16 MiB");
    scene.spandrel("record -o seeds --program cat -- no-such-command").exits(2).says("not found in PATH");
    scene.spandrel("record -o seeds -- true").exits(2).says("--program");
    scene.spandrel("record -h").exits(0).says("not confined");
    assert_eq!(fs::read_dir(scene.path("seeds")).unwrap().count(), 0);
}

#[test]
fn a_stress_test_among_many_seeds_does_not_set_the_limit_of_a_run() {
    let scene = Scene::new();
    scene.compile("crash_files.c", "");
    (0..20).for_each(|index| scene.write(&format!("seeds/{index}"), index.to_string()));
    scene.write("seeds/slow", "w");
    scene.spandrel("run -j 1 -o out -i seeds --system none --unit none -E 900 -- ./crash_files").exits(0);
    let mut micros = Vec::from_iter(scene.log("out", "survey").iter().filter_map(|survey| survey["micros"].as_u64()));
    micros.sort();
    let limit = number(&scene.log("out", "issued").last().unwrap()["timeout_ms"]);
    assert_eq!(limit, (8 * micros[19] / 1000).max(30), "{micros:?}");
}

#[test]
fn a_flat_corpus_covers_what_its_campaign_does() {
    let scene = Scene::new();
    scene.compile("reader.c", "");
    for (name, text) in [("1.txt", "word"), ("2.md", "#"), ("3", "a much longer way to the same"), ("4", "boom")] {
        scene.write(&format!("seeds/{name}"), text);
    }
    let run = |output: &str, seeds: &str| {
        scene.spandrel(&format!("run -j 1 -o {output} -i {seeds} --system none --unit none -E 900 -- ./reader @@"))
    };
    run("out", "seeds").exits(1);
    let flat =
        scene.spandrel("minimize out --flat -o corpus --json").exits(0).says("crash or hang are left out: 1").json();
    assert_eq!(contents(&scene, "corpus/*"), ["word".into(), "#".into()].into());
    assert_eq!(scene.read("corpus/000001.md"), "#");
    run("again", "corpus").exits(0);
    assert_eq!(scene.status("again")["edges"]["covered"], flat["edges"]);

    scene.spandrel("run -j 1 -o two -E 20 --stdin seeds/3 -- ./reader seeds/1.txt").exits(0);
    scene.spandrel("minimize two --flat -o none").exits(2).says("tests of one input");
}

#[test]
fn a_private_file_that_the_program_finds_by_itself_is_not_copied() {
    let scene = Scene::new();
    scene.write("tool", format!("#!/bin/sh\ncat \"$1\" {}\n", scene.path("credentials").display()));
    scene.shell("chmod +x tool; echo hunter2 > credentials; chmod 600 credentials; echo open > sample").exits(0);
    record(&scene, "--program tool", "./tool sample").exits(0).says("a seed lacks");
    assert_eq!(contents(&scene, "seeds/*/files/sample"), ["open\n".into()].into());
    scene.shell("grep -r hunter2 seeds").exits(1);
}
