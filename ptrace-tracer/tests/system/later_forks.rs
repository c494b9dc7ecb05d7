//! Runs come to start from later points, and are the same as from the entry point.

use std::{collections::BTreeSet, fs};

use spandrel_context::Part;
use spandrel_core::{
    random::Random,
    system_test::{SystemTest, Variable},
};
use spandrel_ptrace_tracer::{Setup, Tracer};

use crate::support::{LIMIT, Program, file, with_args};

const PATIENCE_RUNS: usize = 100_000;

fn starts_slowly() -> Program {
    let mut program = Program::build("starts_slowly", &[]);
    let settings = program.folder.path().join("settings");
    fs::write(&settings, "old").unwrap();
    program.setup.env.push(Variable { name: "SETTINGS".into(), value: settings.to_str().unwrap().into() });
    program.setup.allow_read.push(settings);
    program
}

fn test(argument: usize, stdin: &str) -> SystemTest {
    SystemTest { stdin: stdin.into(), ..with_args(&[&argument.to_string()]) }
}

fn stdout(tracer: &mut Tracer, test: &SystemTest) -> String {
    let (run, stdout) = tracer.run_captured(test, LIMIT).unwrap();
    tracer.learn(&run.new_edges);
    String::from_utf8(stdout).unwrap()
}

#[test]
fn a_start_up_is_not_repeated_and_later_runs_lose_nothing() {
    let program = starts_slowly();
    let mut tracer = program.start();
    assert_eq!(stdout(&mut tracer, &test(1, "")), "old 1  0 1");
    // A file outside the test is taken not to change, so changing one shows which runs still read it.
    let is_spared = (0..PATIENCE_RUNS).any(|run| {
        fs::write(program.folder.path().join("settings"), run.to_string()).unwrap();
        !stdout(&mut tracer, &test(1, &run.to_string())).starts_with(&format!("{run} "))
    });
    assert!(is_spared);
    assert!(stdout(&mut tracer, &test(2, "new")).ends_with(" 2 new 0 1"));

    // The start-up's five turns count towards the loop's buckets.
    let mut fresh = program.start();
    let mut learnt = fresh.run(&test(2, "new"), LIMIT).unwrap().new_edges;
    for turns in 3..40 {
        let mut expected = fresh.run(&test(turns, "new"), LIMIT).unwrap().new_edges;
        expected.retain(|edge| !learnt.contains(edge));
        assert_eq!(tracer.run(&test(turns, "new"), LIMIT).unwrap().new_edges, expected, "{turns}");
        tracer.learn(&expected);
        learnt.extend(expected);
    }
    assert!(learnt.iter().any(|edge| edge.bucket == 5));
}

#[test]
fn a_program_that_keeps_the_size_of_stdin_is_always_told_the_true_one() {
    let mut program = starts_slowly();
    program.setup.env.push(Variable { name: "KEEPS_SIZE".into(), value: "1".into() });
    let mut tracer = program.start();
    for run in 0..1500 {
        let stdin = "x".repeat(run % 7);
        assert_eq!(stdout(&mut tracer, &test(3, &stdin)), format!("old 3 {stdin} {} 1", stdin.len()));
    }
}

/// Surveys and runs find edges by different means, and a new tracer has no later point.
#[test]
fn an_installed_program_covers_the_same_from_wherever_it_starts() {
    let env = vec![Variable { name: "LANG".into(), value: "C.UTF-8".into() }];
    let setup = Setup { program: "/usr/bin/sed".into(), env, ..Setup::default() };
    let (mut tracer, mut unlearnt) = (Tracer::start(&setup).unwrap(), Tracer::start(&setup).unwrap());
    let scripts = ["s/a*b/é/g", "2d;$p", "y/ab/ba/", "/[[:alpha:]]/!b;G", "N;P;D", "s/(", "l 3"];
    let (mut random, mut learnt, mut unseen) = (Random::new(1, 0), Vec::new(), BTreeSet::new());
    for round in 0..1200 {
        let stdin = (0..random.below(12)).map(|_| *random.pick(b"ab \n\xc3\xa9").unwrap()).collect();
        let test = SystemTest { stdin, ..with_args(&[scripts[random.below(2 + round / 200)]]) };
        let (run, stdout) = tracer.run_captured(&test, LIMIT).unwrap();
        if round % 40 == 0 || !run.new_edges.is_empty() && round > 600 {
            let (mut whole, expected) = unlearnt.run_captured(&test, LIMIT).unwrap();
            let survey = tracer.survey(&test, LIMIT).unwrap();
            assert_eq!((&stdout, &survey.stdout), (&expected, &expected));
            let missed: Vec<_> =
                whole.new_edges.iter().filter(|edge| edge.bucket == 0 && !survey.edges.contains(edge)).collect();
            let invented: Vec<_> =
                survey.edges.iter().filter(|edge| edge.is_block() && !whole.new_edges.contains(edge)).collect();
            assert_eq!((missed, invented), (vec![], vec![]), "{test:?}");
            whole.new_edges.retain(|edge| !learnt.contains(edge));
            assert!(run.new_edges.iter().all(|edge| whole.new_edges.contains(edge)), "{test:?}");
            unseen.extend(whole.new_edges.into_iter().filter(|edge| !run.new_edges.contains(edge)));
        }
        tracer.learn(&run.new_edges);
        learnt.extend(run.new_edges);
    }
    let crowded =
        tracer.shortfalls().iter().find(|(reason, _)| reason.contains("no room")).map_or(0, |(_, count)| count);
    assert!(
        unseen.len() as u64 <= crowded && unseen.iter().all(|edge| !edge.is_block() && edge.bucket == 0),
        "{unseen:?}"
    );
}

#[test]
fn every_survey_tells_of_a_file_that_is_read_before_stdin() {
    let mut tracer = Tracer::start(&Setup { program: "/usr/bin/sed".into(), ..Setup::default() }).unwrap();
    for run in 0..300 {
        let (stdin, files) = (run.to_string().into(), vec![file("script", b"s/1/2/")]);
        let test = SystemTest { stdin, files, ..with_args(&["-f", "script"]) };
        let read = tracer.survey(&test, LIMIT).unwrap().read;
        assert!(read.contains(&Part::File(0)) && read.contains(&Part::Stdin), "survey {run}: {read:?}");
    }
}
