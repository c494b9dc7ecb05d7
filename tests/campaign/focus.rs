//! `--focus` and `--changed-since`.

use serde_json::{Value, json};

use crate::support::{SPANDREL, Scene, fixture, number};

const GIT: &str = "git -c user.name=test -c user.email=test@example.invalid";

fn scene_with_commands() -> Scene {
    let scene = Scene::new();
    scene.compile("commands.c", "-g");
    scene.write("seeds/count", "c12\n");
    scene.write("seeds/unlock", "uplease\n");
    scene
}

fn chosen(status: &Value) -> Vec<&str> {
    status["focus"]["functions"].as_array().unwrap().iter().map(|one| one["name"].as_str().unwrap()).collect()
}

#[test]
fn the_chosen_function_is_carved_first() {
    let scene = scene_with_commands();
    for (glob, function) in [("*_unl?ck", "run_unlock"), ("is_round", "run_count")] {
        scene.spandrel(&format!("run -o {function} -i seeds -j 1 -s 1 -E 30 --focus {glob} -- ./commands")).exits(0);
        assert_eq!(chosen(&scene.status(function)), [function]);
        let jobs = scene.log(function, "issued");
        let first = jobs.iter().find(|job| job["work"] == "explore" || job["work"] == "mutate").unwrap();
        assert!(first["function"].to_string().contains(function), "{first}");
    }
    scene.shell("grep -r 'uopen sesame' run_unlock/tests").exits(0);
}

#[test]
fn tests_that_enter_the_focus_are_mutated_most() {
    let scene = scene_with_commands();
    let batches = |function: &str| {
        scene.spandrel(&format!(
            "run -o {function} -i seeds -j 1 -s 1 -E 1000 --unit none --focus {function} -- ./commands"
        ));
        let jobs = scene.log(function, "issued");
        [0, 1].map(|seed| jobs.iter().filter(|job| job["work"] == "mutate" && job["test"] == seed).count())
    };
    let ([count, unlock], [other_count, other_unlock]) = (batches("run_count"), batches("run_unlock"));
    assert!(count > unlock && other_unlock > other_count, "{count} {unlock} {other_count} {other_unlock}");
}

#[test]
fn a_glob_that_fits_nothing_is_answered_with_near_names() {
    let scene = scene_with_commands();
    scene.spandrel("run -o out -i seeds --focus run_unlok -- ./commands").exits(2).says("the nearest are run_unlock");
    scene.shell("strip commands").exits(0);
    scene.spandrel("run -o out -i seeds --focus run_unlock -- ./commands").exits(2).says("is stripped");
}

#[test]
fn a_diff_becomes_functions_and_the_summary_names_its_lines() {
    let scene = Scene::new();
    let source = std::fs::read_to_string(fixture("programs/commands.c")).unwrap();
    scene.write("src/commands.c", &source);
    scene.write("seeds/count", "c12\n");
    let run = |revision: &str| {
        scene.spandrel(&format!("run -o out -i seeds -j 1 -E 2 --changed-since {revision} -- ./commands"))
    };
    scene.shell("cc src/commands.c -o commands").exits(0);
    run("HEAD").exits(2).says("git repository");
    scene.shell(&format!("git init -q && git add src seeds && {GIT} commit -qm first")).exits(0);
    run("HEAD").exits(2).says("no tracked file has changed");
    run("nowhere").exits(2).says("no such revision");
    scene
        .shell(&format!("PATH=/nonexistent {SPANDREL} run -o out --changed-since HEAD -- ./commands"))
        .exits(2)
        .says("install it");

    scene.write("seeds/count", "c13\n");
    run("HEAD").exits(2).says("build it with -g");
    scene.shell("cc -g src/commands.c -o commands").exits(0);
    run("HEAD").exits(2).says("seeds/count touch no function");

    let changed = source.replace("weight = 1", "weight = 3").replace("weight = 2", "weight = 4");
    scene.write("src/commands.c", changed.replace("        return 1;\n    return 0;", "    return 0;"));
    scene.shell("cd src && cc -g -w commands.c -o ../commands").exits(0);
    run("HEAD").exits(0).says("  reached: src/commands.c:19").says("not reached: src/commands.c:21");
    assert_eq!(chosen(&scene.status("out")), ["check_code", "run_count"]);

    scene.shell("rm -rf .git").exits(0);
    scene.write("round", "c1000\n");
    scene.spandrel("add out round").exits(0);
    scene.spandrel("resume out -E 20").exits(0);
    let lines = json!({ "reached": ["src/commands.c:19", "src/commands.c:21"], "not_reached": [] });
    assert_eq!(scene.status("out")["focus"]["changed_lines"], lines);
}

/// A database that holds `name`, and the command that looks a name up in it.
fn scene_with_database(name: &str, column: &str) -> (Scene, String) {
    let scene = Scene::new();
    scene.write("seeds/name", "nobody\n");
    let sql = format!(
        "CREATE TABLE users (id INTEGER PRIMARY KEY, {column}); INSERT INTO users (id, name) VALUES (7, '{name}')"
    );
    scene.shell(&format!("sqlite3 users.db \"{sql}\"")).exits(0);
    (scene, format!("/usr/bin/python3 -S {} users.db", fixture("programs/look_up.py").display()))
}

#[test]
fn a_name_is_found_through_python_in_sqlite() {
    for (glob, name, column) in [
        ("sqlite3_bind*", "kq3x9vtr2mzp", "name TEXT UNIQUE"),
        ("sqlite3_bind*", "wz8", "name TEXT"),
        // The schema's rows take the first five calls.
        ("sqlite3_step", "kq3x9vtr2mzp", "name TEXT UNIQUE, mail UNIQUE, phone UNIQUE"),
    ] {
        let (scene, command) = scene_with_database(name, column);
        let options = format!("--focus {glob} --system none -j 1 -s 1 -E 150 --until-alarm");
        scene.spandrel(&format!("run -o out -i seeds {options} -- {command}")).exits(1);
        let lifts = scene.log("out", "lift");
        let lift = lifts.iter().find(|lift| lift["values"].to_string().contains(name)).unwrap();
        assert_eq!(lift["confirmed"], true);
        assert!(lift["function"].as_str().unwrap().starts_with(glob.trim_end_matches('*')), "{lift}");
        let alarm = &scene.status("out")["alarms"][0];
        assert_eq!(scene.read(&format!("out/{}/stdin", alarm["test"].as_str().unwrap())).trim(), name);
    }
}

#[test]
fn an_installed_library_that_is_loaded_later_is_covered_on_request() {
    let (scene, command) = scene_with_database("anyone", "name TEXT");
    let blocks = |folder: &str, options: &str| {
        scene.spandrel(&format!("run -o {folder} -i seeds -j 1 -E 1 -t 20s {options} -- {command}")).exits(0);
        let names_library = scene.log(folder, "modules")[0]["modules"].to_string().contains("libsqlite3");
        (names_library, number(&scene.status(folder)["blocks"]["seeds"]))
    };
    let (without, with) = (blocks("without", ""), blocks("with", "--cover sqlite3"));
    assert!(!without.0 && with.0 && with.1 > without.1 + 1000, "{without:?} {with:?}");
}
