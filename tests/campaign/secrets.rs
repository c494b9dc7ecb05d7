//! The value of `--env NAME` stays out of what is committed or sent to others.

use crate::support::Scene;

const SET: &str = "export TOKEN=madeup4242";

fn scene(body: &str) -> Scene {
    let scene = Scene::new();
    let start = "char *token = getenv(\"TOKEN\"), line[40] = \"\"; scanf(\"%39s\", line);";
    let headers = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>";
    scene.write("p.c", format!("{headers}\nint main(void) {{ {start} {body} }}"));
    scene.write("seeds/calm", "calm");
    scene.shell("cc -g -w p.c -o p").exits(0);
    scene
}

/// Writes a suite and every report, and asserts that neither they nor `more` hold the value.
#[track_caller]
fn assert_hidden(scene: &Scene, more: &str) {
    let reports = "for kind in html sarif xml; do $SPANDREL report out -o report.$kind; done";
    scene.shell(&format!("$SPANDREL minimize out -o suite; {reports}")).exits(0);
    scene.shell(&format!("grep -r madeup4242 suite report.* out/alarms/*/report.txt {more}")).exits(1);
}

#[test]
fn a_value_that_the_program_prints_and_writes_is_replaced_by_its_name() {
    let body = "puts(token); fputs(token, fopen(\"copy\", \"w\")); fputs(token, stderr); if (*line == '!') abort();";
    let scene = scene(body);
    scene.write("seeds/crash", "!");
    let options = "-j 1 -E 500 --system none --unit none --vary stdin,env --env TOKEN";
    scene.shell(&format!("{SET}; $SPANDREL run -o out {options} -i seeds -- ./p")).exits(1);
    assert_hidden(&scene, "out/tests out/alarms");
    assert_eq!(scene.read("suite/000000/expect/stdout"), "${TOKEN}\n");

    scene.spandrel("check suite -- ./p").exits(2).says("the tests need TOKEN");
    scene.shell("TOKEN=another-one $SPANDREL check suite -- ./p").exits(0);
    scene.shell(&format!("rm -r suite/*/expect; {SET}; $SPANDREL check suite --update --env TOKEN -- ./p")).exits(0);
    scene.shell("grep -r madeup4242 suite").exits(1);
    scene.shell("sh out/alarms/*/run.sh").exits(2).says("set TOKEN");
    scene.shell(&format!("{SET}; sh out/alarms/*/run.sh")).exits(134).says("madeup4242");
}

#[test]
fn a_value_that_the_solver_copies_into_a_test_is_not_shared() {
    let scene = scene("if (!strcmp(line, token)) abort();");
    let options = "-j 1 -s 1 -E 500 --until-alarm --system none --env TOKEN";
    scene.shell(&format!("{SET}; $SPANDREL run -o out {options} -i seeds -- ./p")).exits(1);
    scene.shell("grep madeup4242 out/alarms/*/stdin").exits(0);
    assert_hidden(&scene, "");
    scene.shell("rm -r suite; TOKEN=another-one $SPANDREL resume out -E 600 --env TOKEN").exits(1);
    assert_hidden(&scene, "");
}

#[test]
fn a_long_value_that_a_report_cuts_short_is_hidden_too() {
    let scene = scene("fprintf(stderr, \"BUG %s\\n\", token);");
    let options = "-j 1 -E 500 --system none --unit none --fail-on stderr=BUG --env TOKEN";
    scene.shell(&format!("{SET}$(seq -s- 2000); $SPANDREL run -o out {options} -i seeds -- ./p")).exits(1);
    assert_hidden(&scene, "");
    scene.shell("grep -F 'BUG ${TOKEN}' out/alarms/*/report.txt; ! grep -e -30-31- out/alarms/*/report.txt").exits(0);
}
