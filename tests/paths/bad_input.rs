//! Each mistake ends with exit code 2, its cause and what would help.

use crate::search::scene;

#[test]
fn mistakes_are_explained() {
    let scene = scene();
    scene.write("broken.c", "int f(void) { return missing; }");
    scene.write("main.c", "static int twice(int x) { return 2 * x; }\nint main(int n, char **v) { return twice(n); }");
    scene.shell("cc main.c -o bare && cc -g -O2 main.c -o optimised && mkdir full && touch full/file").exits(0);
    for (words, said) in [
        ("broken.c --function f", "undeclared"),
        ("absent.c --function f", "absent.c"),
        ("largest.c --function larges", "largest, largest_at"),
        ("largest.c --function largest --array valeus=3", "nearest names are values"),
        ("largest.c --function largest_at --range frist=0..4", "nearest names are first"),
        ("largest.c --function largest_at --range first=4..0", "the lower one first"),
        ("largest.c --function largest_at --global tabel", "nearest names are table"),
        ("largest.c --function largest_at --array first=2", "is not a pointer"),
        ("largest.c --function largest --opaque valeus", "nearest names are values"),
        ("drivers.c --function transfer --stub bus_receive:out=into", "out=into[COUNT]"),
        ("drivers.c --function transfer --stub bus_receive:out=into[n]", "one of (into, count)"),
        ("drivers.c --function poll_port --stub port.raed", "nearest names are port.read"),
        ("drivers.c --function poll_port --bind port.read=put", "no pointer to a function such as `put`"),
        ("largest.c --function largest --array values", "such as p=5"),
        ("largest.c --function largest --array values=99999999", "smaller sizes"),
        ("largest.c --function largest_at --stub absent", "absent"),
        ("bare --function main", "build it with -g"),
        ("optimised --function twice", "was inlined"),
        ("judges.c --function sign --assume is_never", "no input satisfies"),
        ("judges.c --function sign --oracle is_outside", "must take (int, int)"),
    ] {
        let error = scene.spandrel(&format!("paths -o out -j 1 --json {words}")).exits(2).json();
        assert!(error["error"].as_str().unwrap().contains(said), "{words}: {error}");
    }
    scene.spandrel("paths judges.c --function sign -o full").exits(2).says("holds something else");
    scene.spandrel("paths judges.c --function sign -o out").exits(0);
    scene.spandrel("paths judges.c --function magnitude -o out").exits(2).says("holds the paths of `sign`");
}

#[test]
fn a_global_that_is_too_large_to_watch_is_named() {
    let scene = scene();
    scene.write("wide.c", "char wide[1 << 20], narrow[4];\nvoid f(void) { wide[1] = narrow[1] = 1; }");
    let said = scene.spandrel("paths wide.c --function f -o out -j 1").exits(0).stderr;
    assert!(said.contains("`wide` is too large to watch") && !said.contains("`narrow`"), "{said}");
    assert!(scene.read("out/tests.jsonl").contains("narrow"));
}

#[test]
fn the_function_runs_confined() {
    let scene = scene();
    let victim = scene.path("victim");
    scene.write("victim", "kept");
    let remove = format!("remove({:?})", victim.display().to_string());
    let constructor = format!("__attribute__((constructor)) static void early(void) {{ {remove}; }}");
    scene.write("removes.c", format!("#include <stdio.h>\n{constructor}\nint f(void) {{ {remove}; return 0; }}"));
    let ended = scene.spandrel("paths removes.c --function f -o out -j 1");
    assert!(matches!(ended.code, Some(0 | 3)), "{}", ended.stderr);
    assert_eq!(scene.read("victim"), "kept");
}
