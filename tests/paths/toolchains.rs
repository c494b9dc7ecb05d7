//! Compile commands, flags and debug information as today's tools write them.

use serde_json::json;

use crate::search::{Search, scene};
use crate::support::Scene;

const PICK: &str = "int pick(int x) {\n#ifdef FEATURE\n  if (x == 7) return 1;\n#endif\n  return 0;\n}\n";
const PICKING: &str = "pick.c --function pick --compile-commands commands.json";

/// Its types, its global and its inlined function are all reached through references.
const CLASSIFY: &str = "#include <stdint.h>
struct reading { int32_t level; uint8_t unit; };
int32_t limit = 1000;
__attribute__((noinline)) int report(int code) { __asm__(\"\"); return code; }
int classify(const struct reading *reading) {
    if (reading->level > limit) return report(1) + 10;
    if (reading->unit == 3) return report(2) * 20;
    return 0;
}
";

fn with_command(command: &str) -> Scene {
    let scene = Scene::new();
    scene.write("build/flags.rsp", "\u{feff}-O2\r\n@more.rsp\r\n");
    scene.write("build/more.rsp", "\"-DFEATURE=a b\"");
    scene.write("build/endless.rsp", "@endless.rsp");
    scene.write("build/pch.h", "#define FEATURE");
    scene.write("pick.c", PICK);
    let entries = json!([
        {"directory": "build", "file": "../other.c", "command": "cc @absent.rsp -c ../other.c"},
        {"directory": "build", "file": "../pick.c", "command": format!("{command} -o pick.o -c ../pick.c")},
    ]);
    scene.write("commands.json", format!("\u{feff}{entries}"));
    scene
}

#[test]
fn macros_count_however_a_command_gives_them() {
    for flags in
        ["@flags.rsp", "-Wp,-DFEATURE", "-Xclang -include-pch -Xclang pch.h.pch -Xclang -include -Xclang pch.h"]
    {
        let search = Search::within(with_command(&format!("clang {flags}")), PICKING, 0).completes_with(2);
        assert_eq!(search.summary["assumed"], json!([]), "{flags}");
    }
}

#[test]
fn what_a_command_asks_in_vain_is_assumed_or_refused() {
    let Search { scene, .. } = Search::within(with_command("cc"), PICKING, 0);
    // The code is the same, so each finds the search finished.
    for (command, said) in [("arm-none-eabi-gcc -mthumb", "those of `arm-none-eabi-gcc`"), ("cc -mavx2", "`-mavx2`")] {
        scene.write("commands.json", with_command(command).read("commands.json"));
        let summary = scene.spandrel(&format!("paths -o out --json {PICKING}")).exits(0).json();
        assert!(
            matches!(summary["assumed"].as_array().unwrap()[..], [ref only] if only.to_string().contains(said)),
            "{summary}"
        );
    }
    for (flags, said) in [("@absent.rsp", "is missing"), ("@endless.rsp", "more than 100"), ("-x c++", "`-x c++`")] {
        with_command(&format!("cc {flags}")).spandrel(&format!("paths -o out {PICKING}")).exits(2).says(said);
    }
}

#[test]
fn flags_and_stubs_are_honoured_or_refused() {
    let scene = scene();
    scene.write("sum.c", "int sum(int a, int b) { return a + b; }");
    scene.write("sum.cpp", "namespace n { int sum(int a, int b) { return a + b; } }");
    scene.write(
        "calls.c",
        "#include <ctype.h>\n#include <stdlib.h>\nint sense(int x) { return x / 3; }\n\
         int f(int x) { if (abs(x) == -5) return 1; return isdigit(x & 127) + sense(x); }",
    );
    for (words, said) in [
        ("sum.c --function sum -- -fsanitize=address", "-fsanitize=address"),
        ("sum.c --function sum -- -g1", "has no types"),
        ("sum.c --function sum -- -gsplit-dwarf", "-gsplit-dwarf"),
        ("sum.cpp --function sum", "is C++"),
        ("calls.c --function f --stub isdigit", "is a macro"),
        ("calls.c --function f --stub sense -- -O2", "a copy of it in `f`"),
    ] {
        scene.spandrel(&format!("paths -o out {words}")).exits(2).says(said);
    }
    let Search { scene, tests, .. } = Search::within(scene, "calls.c --function f --stub abs", 0);
    assert!(tests.iter().any(|test| test["stubs"]["abs"] == json!([-5])), "{tests:?}");
    scene.shell("rm -r out").exits(0);
    let search = Search::within(scene, "sum.c --function sum -- -flto -fsanitize=undefined", 1).completes_with(2);
    assert_eq!(search.test("verdict", "crash")["line"], 1);
}

/// It describes string literals as variables, refuses old C, and drops a static function that nothing calls.
#[test]
fn a_recent_clang_can_be_the_compiler() {
    let scene = Scene::new();
    scene.write("old.c", "static inline int f(int i) { if (sense()) return \"abc\"[i & 3]; return -1; }");
    let found = scene.shell("CC=clang-19 $SPANDREL paths old.c --function f --stub sense -o out --json");
    let summary = found.exits(0).json();
    assert_eq!((&summary["paths"], summary["assumed"].as_array().unwrap().len()), (&json!(2), 1), "{summary}");
    scene.shell("clang-19 out/tests.c && ./a.out").exits(0).says("2 of 2 tests");
}

#[test]
fn debug_information_is_read_in_each_form() {
    let two = "cc -g -shared -fPIC classify.c -o built && cc -g -shared -fPIC classify.c largest.c -o other";
    let lto = "cc -g -O2 -flto -shared -fPIC classify.c";
    for build in [
        format!("{two} && dwz -m common built other"),
        format!("{two} && dwz --dwarf-5 -m common built other"),
        format!(
            "{two} && mkdir .debug && objcopy --only-keep-debug built .debug/built && dwz -r -m common .debug/built other \
             && objcopy --strip-debug --add-gnu-debuglink .debug/built built"
        ),
        format!("{lto} -o built"),
        format!("{lto} -o built && {lto} largest.c -o other && dwz -m common built other"),
        "cc -gdwarf-4 -fdebug-types-section -shared -fPIC classify.c -o built".into(),
        "cc -gdwarf-2 -gstrict-dwarf -shared -fPIC classify.c -o built".into(),
    ] {
        let scene = scene();
        scene.write("classify.c", CLASSIFY);
        scene.shell(&build).exits(0);
        let search = Search::within(scene, "built --function classify --array reading=1 --global limit", 0);
        assert_eq!(search.summary["assumed"], json!([]), "{build}");
        let Search { scene, .. } = search.completes_with(3).returns(&[0, 11, 40]).passes_in_c("");
        if build.contains("dwz") {
            scene.shell("cp /bin/true common").exits(0);
            scene.spandrel("paths built --function classify -o again").exits(2).says("common");
        }
    }
}

#[test]
fn a_function_whose_parameters_the_optimiser_has_changed_is_refused() {
    let scene = scene();
    scene.write(
        "fitted.c",
        "__attribute__((noinline)) static int scale(int by, int x) { return x > by ? x / by : by; }\n\
         int f(int x) { return scale(3, x) + scale(3, x + 1); }",
    );
    scene.shell("cc -g -O3 -shared -fPIC fitted.c -o built && nm built | grep scale.constprop").exits(0);
    scene.spandrel("paths built --function scale -o out").exits(2).says("fitted `scale` to its callers");
}
