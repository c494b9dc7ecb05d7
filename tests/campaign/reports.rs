//! Each format of `report`, as read by a program that people really use for it.

use std::process::Command;

use serde_json::Value;

use crate::support::{Scene, fixture, number};

const MARKUP: &str = "<b id=injected>";

/// A campaign on `examples/tutorial`, whose seeds alone decide what it covers and finds.
fn seeds_only(flags: &str) -> Scene {
    let scene = Scene::new();
    scene.shell(&format!("cp {}/* .; cc {flags} bars.c -o bars", fixture("../examples/tutorial").display())).exits(0);
    scene.write("seeds/1", scene.read("fruit.txt"));
    scene.write("seeds/2", ".limit 0\na 1");
    scene.spandrel("run -o out -j 1 --system none --unit none -E 2000 -i seeds -- ./bars").exits(1);
    scene
}

/// Runs `script` at the end of the page in headless Chromium, and gives what it returns.
fn in_browser(scene: &Scene, page: &str, script: &str) -> Value {
    let probe = format!(
        "<script>document.body.textContent = encodeURIComponent(JSON.stringify((() => {{
            const all = (selector) => [...document.querySelectorAll(selector)];
            const texts = (selector) => all(selector).map((element) => element.textContent.trim());
            {script}
        }})()))</script></body>"
    );
    scene.write("probed.html", scene.read(page).replace("</body>", &probe));
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--user-data-dir=profile"]);
    chromium.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox")).arg(scene.path("probed.html"));
    let dom = scene.launch(chromium).wait().exits(0).stdout;
    let encoded = dom.split_once("<body>").and_then(|(_, rest)| rest.split(['<', '\n']).next()).unwrap();
    let mut pieces = encoded.split('%');
    let mut bytes = pieces.next().unwrap().as_bytes().to_vec();
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(&piece.as_bytes()[2..]);
    }
    serde_json::from_slice(&bytes).unwrap_or_else(|error| panic!("the script failed ({error}): {dom}"))
}

/// What `tests/campaign/consume.py` reads in a report.
fn consume(scene: &Scene, format: &str) -> Value {
    scene.spandrel(&format!("report out --format {format} -o report")).exits(0);
    scene
        .shell(&format!("/usr/bin/python3 {} {format} report", fixture("campaign/consume.py").display()))
        .exits(0)
        .json()
}

#[test]
fn the_page_shows_lines_obstacles_and_stories_and_can_be_filtered() {
    let scene = Scene::new();
    scene.compile("obstacles.c", "-g");
    scene.write("word", "zebra-crossing");
    scene.spandrel("run -o out -j 1 -s 1 -t 10s --system none --unit symbolic -E 400 -i word -- ./obstacles").exits(1);
    scene.shell("mkdir moved; mv out/journal moved; $SPANDREL report moved -o report.html").exits(0);
    let script = "
        const seen = {
            fault: texts('.listing .fault'), story: texts('.story li'), legend: texts('.legend li'),
            notes: all('.listing p').map((note) => note.previousElementSibling.textContent + note.textContent),
            missed: texts('.listing .miss'), figures: texts('.figures .card'),
            links: all('[src], [href]:not([href^=\"#\"])').length,
        };
        const search = document.getElementById('name');
        search.value = 'JUD';
        search.dispatchEvent(new Event('input'));
        return { ...seen, filtered: texts('.function:not([hidden]) summary code') };";
    let page = in_browser(&scene, "report.html", script);
    let has = |list: &str, words: &[&str]| {
        let mut texts = page[list].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        assert!(texts.any(|text| words.iter().all(|word| text.contains(word))), "{words:?} in {:#}", page[list]);
    };
    let blocks = &scene.status("moved")["blocks"];
    has("figures", &[&format!("{} of {} blocks", blocks["covered"], blocks["total"])]);
    has("legend", &[&format!("seeds{} blocks", blocks["seeds"])]);
    has("fault", &["abort();"]);
    has("story", &["lift from", "verdict"]);
    has("notes", &["if (verbose)", "never depends on input"]);
    has("notes", &["word[0] < 'c'", "infeasible here"]);
    has("notes", &["word[1] == '!'", "lift failed", "function not reached"]);
    has("missed", &["never printed"]);
    assert_eq!((number(&page["links"]), &page["filtered"]), (0, &serde_json::json!(["judge"])));
}

#[test]
fn the_page_reads_as_it_should() {
    let scene = seeds_only("-g");
    scene.spandrel("report out -o report.html").exits(0);
    // Counts and addresses depend on the compiler.
    let script = r"
        const words = (element) => [...element.childNodes].map((node) => node.textContent).join(' ');
        const plain = (element) => words(element).replace(/(0x)?\b[\da-f]*\d[\da-f.,]*/g, 'N').replace(/\s+/g, ' ').trim();
        const outline = all('h1, h2, .figures .card, .alarm summary, .alarm > p, .alarm h3, #branches table:not(#gates) tr').map(plain);
        const draw = all('.function').find((row) => row.querySelector('code').textContent == 'draw');
        const shown = (row) => row.className.padEnd(5) + (row.tagName == 'P' ? '     ^ ' : '') + words(row);
        return [...outline, '', ...[...draw.querySelectorAll('.listing > *')].map(shown)].join('\n');";
    insta::assert_snapshot!(in_browser(&scene, "report.html", script).as_str().unwrap());
}

#[test]
fn open_branches_are_ranked_by_the_code_behind_them() {
    let scene = Scene::new();
    scene.compile("gated.c", "-g");
    scene.write("word", "some words");
    scene.spandrel("run -o out -j 1 -s 1 -t 10s --system none --mapping exact -E 30 -i word -- ./gated").exits(0);
    scene.spandrel("report out -o report.html").exits(0);
    let rows = in_browser(&scene, "report.html", "return texts('#gates tr')");
    let [first, second] = [1, 2].map(|row| rows[row].as_str().unwrap());
    assert!(first.contains("gated.c:26") && first.contains("solver gave up"), "{rows:#}");
    assert!(second.contains("gated.c:24") && second.contains("never depends on input"), "{rows:#}");
}

#[test]
fn a_branch_on_a_hash_is_one_where_the_solver_gave_up() {
    let scene = Scene::new();
    scene.compile("hashed_word.c", "-g");
    scene.write("word", "eleven-long");
    scene.spandrel("run -o out -j 1 -s 1 -t 10s --system none --unit symbolic -E 30 -i word -- ./hashed_word").exits(0);
    scene.spandrel("report out -o report.html").exits(0);
    let page = scene.read("report.html");
    let line = page.lines().find(|line| line.contains("if (hash(text + at)")).unwrap();
    assert!(line.contains("solver gave up</b> never went to line"), "{line}");
}

#[test]
fn a_stripped_program_is_shown_as_instructions_over_all_shards() {
    let scene = Scene::new();
    scene.compile("reader.c", "-O1 -s");
    for (shard, word) in ["fine", "boom"].iter().enumerate() {
        scene.write("word", word);
        scene.spandrel(&format!("run -o out --shard {shard}/2 --system none --unit none -E 900 -i word -- ./reader"));
    }
    scene.spandrel("report out -o report.html").exits(0);
    let (page, blocks) = (scene.read("report.html"), scene.status("out")["blocks"].take());
    for text in
        ["on 2 shards", "SIGABRT in", "abort&#62;", &format!("{} of {} blocks", blocks["covered"], blocks["total"])]
    {
        assert!(page.contains(text), "{text}");
    }
    assert_eq!(consume(&scene, "sarif")["results"][0]["uri"], "reader");
    scene.compile("reader.c", "-O0");
    scene.spandrel("report out -o report.html").exits(0);
    assert!(scene.read("report.html").contains("has changed since the campaign ran"));
}

#[test]
fn hostile_text_stays_text() {
    let scene = Scene::new();
    let (source, program) = (format!("{MARKUP} 100%.c"), format!("./{MARKUP}"));
    std::fs::copy(fixture("programs/hostile.c"), scene.path(&source)).unwrap();
    scene.write(&format!("seeds/{MARKUP}"), format!("</dd>{MARKUP}\x1b[2J"));
    scene.shell(&format!("cc -g '{source}' -o '{program}'")).exits(0);
    let run =
        scene.shell(&format!("$SPANDREL run -o out -j 1 --until-alarm -i seeds -- '{program}' '{MARKUP}'")).exits(1);
    assert!(!run.stdout.contains('\x1b') && !run.stderr.contains('\x1b'));
    scene.spandrel("report out -o report.html").exits(0);
    let places = "['h1', 'summary strong', 'dd', '.stack', 'pre', '.story', '.listing', '.function summary']";
    let script = format!(
        "return [all('#injected, img').length, {places}.filter((place) => !texts(place).join().includes('{MARKUP}'))];"
    );
    assert_eq!(in_browser(&scene, "report.html", &script), serde_json::json!([0, []]));
    assert!(consume(&scene, "junit")["cases"][1]["name"].as_str().unwrap().contains("<b id=injected>'&amp;]]>"));
    assert_eq!(consume(&scene, "sarif")["results"][0]["uri"], source);
}

#[test]
fn lcov_agrees_with_gcov_and_genhtml_accepts_it() {
    let scene = seeds_only("-g");
    scene.spandrel("run -o calm -j 1 --system none --unit none -E 99 -i fruit.txt -- ./bars").exits(0);
    scene.shell("$SPANDREL report calm -o calm.info; genhtml --branch-coverage calm.info -o pages").exits(0);
    scene.shell("cc --coverage bars.c -o counted; ./counted < fruit.txt; gcov counted-bars.gcda").exits(0);
    let (ours, theirs) = (scene.read("calm.info"), scene.read("bars.c.gcov"));
    let counted = theirs.lines().filter_map(|line| {
        let [count, line, _] = line.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else { return None };
        (count != "-").then(|| format!("\nDA:{line},{}\n", u8::from(count != "#####")))
    });
    let counted: Vec<_> = counted.collect();
    assert!(counted.len() > 30 && counted.iter().all(|line| ours.contains(line)), "{ours}\n{theirs}");
    assert!(ours.contains("FNDA:0,fail\n") && ours.contains("FNDA:1,draw\n"), "{ours}");
}

/// The rules are those of lcov 2's `check_data_consistency`, which Debian 12's lcov lacks.
#[test]
fn lcov_counts_never_contradict_each_other() {
    let scene = Scene::new();
    scene.write(
        "mixed.cpp",
        r#"#include <stdio.h>
int inlined_too(int c) {
    return fflush(stdout) + c;
}
int never(int c) { return puts("never") + c; }
static inline __attribute__((always_inline)) int only_inlined(int c) {
    return putchar(c + 1);
}
int main() {
    int c = getchar(), n = inlined_too(c) + only_inlined(c);
    auto unused = [](int d) __attribute__((noinline)) {
        return puts("unused") + d;
    };
    n += c == 'q' && getchar() == 'x'
        ? unused(n) : 2;
    if (c == 'z')
        goto late;
    return n == 1; late: if (getchar() == 'y') puts("late");
}
"#,
    );
    scene.write("seed", "a");
    for level in ["-O0", "-O2", "-flto"] {
        scene.shell(&format!("rm -rf out; c++ -g {level} mixed.cpp -o mixed")).exits(0);
        scene.spandrel("run -o out -j 1 --system none --unit none -E 99 -i seed -- ./mixed").exits(0);
        scene.shell("$SPANDREL report out -o out.info && genhtml --branch-coverage out.info -o pages").exits(0);
        let text = scene.read("out.info");
        assert!(text.contains("FNDA:0,never(int)") && text.contains("FNDA:1,inlined_too(int)"), "{level}: {text}");
        assert!(!text.contains("FNDA:1,main::"), "{level}: {text}");
        for record in text.split_terminator("end_of_record\n") {
            let rows = |kind: &'static str| {
                let rows = record.lines().filter_map(move |line| line.strip_prefix(kind)?.split_once(','));
                rows.map(|(number, rest)| (number.parse::<u32>().unwrap(), rest))
            };
            let is_hit = |line| rows("DA:").find(|row| row.0 == line).expect("a count for the line").1 == "1";
            for (line, rest) in rows("BRDA:") {
                assert_eq!(is_hit(line), !rest.ends_with('-'), "{level}, line {line}: {text}");
                let is_taken = rows("BRDA:").any(|row| row.0 == line && row.1.ends_with(",1"));
                assert_eq!(is_hit(line), is_taken, "{level}, line {line}: {text}");
            }
            for (start, _) in rows("FN:") {
                let end = rows("FN:").map(|row| row.0).filter(|&next| next > start).min().unwrap_or(u32::MAX);
                let is_entered =
                    rows("FN:").any(|(line, name)| line == start && rows("FNDA:").any(|row| row == (1, name)));
                let has_hit_line =
                    is_hit(start) || rows("DA:").any(|row| (start..end).contains(&row.0) && row.1 == "1");
                assert_eq!(is_entered, has_hit_line, "{level}, line {start}: {text}");
            }
        }
    }
}

#[test]
fn sarif_and_junit_name_the_faulting_line_until_it_is_fixed() {
    let scene = seeds_only("-g");
    insta::assert_snapshot!(format!("{:#}\n{:#}", consume(&scene, "sarif"), consume(&scene, "junit")));
    scene.write("known", format!("{}\n", scene.status("out")["alarms"][0]["known_as"].as_str().unwrap()));
    scene.spandrel("resume out --known known").exits(0);
    assert_eq!(number(&consume(&scene, "junit")["failures"]), 0);
    assert_eq!(consume(&scene, "sarif")["results"][0]["suppressed"], true);
    scene.write("known", "");
    scene.spandrel("resume out --known known").exits(1);
    scene.shell("sed -i 's/number < 0/number < 1/' bars.c; cc -g bars.c -o bars").exits(0);
    scene.spandrel("resume out -E 4000");
    assert_eq!(consume(&scene, "sarif")["results"], serde_json::json!([]));
    assert_eq!(number(&consume(&scene, "junit")["failures"]), 0);
}
