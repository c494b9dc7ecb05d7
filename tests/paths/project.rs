//! What an embedded developer has, and binaries.

use serde_json::json;

use crate::search::{Search, scene};

const REGULATE: &str =
    "firmware/src/heater.c firmware/src/convert.c --function regulate --out celsius --global target_celsius";
const STUBS: &str = "--stub adc_read:out=value --stub relay_set";

#[test]
fn a_static_function_with_flags_stubs_outputs_and_globals() {
    let search = Search::run(&format!("{REGULATE} {STUBS} -I firmware/include -- -DADC_MAX=1023"), 0).completes_with(6);
    assert_eq!(search.test("returns", -1)["after"]["faults"], 1);
    for test in search.tests.iter().filter(|test| test["stubs"]["adc_read"][0]["returns"] == 0) {
        let raw = test["stubs"]["adc_read"][0]["value"].as_i64().unwrap();
        assert_eq!(test["after"]["celsius"], json!([if raw > 1023 { -273 } else { raw / 8 - 40 }]));
    }
    search.passes_in_c("-Ifirmware/include -DADC_MAX=1023 firmware/src/convert.c");
}

#[test]
fn flags_can_come_from_compile_commands() {
    let scene = scene();
    let entry = |file: &str| {
        let command = format!("arm-none-eabi-gcc -mcpu=cortex-m4 -Os -Iinclude -DADC_MAX=1023 -c {file} -o x.o");
        json!({"directory": scene.path("firmware"), "file": file, "command": command})
    };
    scene.write("compile_commands.json", json!([entry("src/heater.c"), entry("src/convert.c")]).to_string());
    let advice = "Compile it in firmware with -Iinclude and";
    let search = Search::within(scene, &format!("{REGULATE} {STUBS} --compile-commands compile_commands.json"), 0);
    assert!(search.completes_with(6).scene.read("out/tests.c").contains(advice));
}

#[test]
fn an_undefined_function_matters_only_if_it_is_reached() {
    let words = format!("{REGULATE} -I firmware/include -DADC_MAX=1023");
    Search::run(&format!("{words} --range mode=0..0"), 0).completes_with(1);
    Search::run(&words, 3).stays_open_for("--stub adc_read").returns(&[0]);
}

#[test]
fn a_function_that_is_defined_can_be_stubbed_too() {
    let words = format!("{REGULATE} {STUBS} --stub to_celsius -I firmware/include -DADC_MAX=1023");
    Search::run(&words, 0).completes_with(4).passes_in_c("-Ifirmware/include -DADC_MAX=1023 firmware/src/convert.c");
}

#[test]
fn executables_and_optimised_libraries() {
    for build in [
        "cc -g words.c main.c",
        "cc -g -no-pie words.c main.c",
        "cc -g -static words.c main.c",
        "cc -g -shared -fPIC words.c",
    ] {
        let scene = scene();
        scene.write("main.c", "int main(void) { return 7; }");
        scene.shell(&format!("{build} -o built")).exits(0);
        Search::within(scene, "built --function has_word --string text=5", 0).completes_with(531);
    }
    for (words, results) in [("days", &[-1, 28, 29, 30, 31][..]), ("command --string line=6", &[0, 1, 2, 3, 4])] {
        let scene = scene();
        scene.shell("cc -g -O2 -shared -fPIC everyday.c -o libeveryday.so").exits(0);
        let search = Search::within(scene, &format!("libeveryday.so --function {words}"), 0).passes_in_c("");
        // A conditional move merges two paths, and one of their results is then not shown.
        assert!(search.results().len() >= 3 && search.results().iter().all(|result| results.contains(result)));
    }
}
