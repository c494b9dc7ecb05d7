//! Edges, their buckets, and the calls and goals that can be asked for.

use spandrel_context::{Edge, Gpr};
use spandrel_core::{outcome::Ending, system_test::SystemTest};
use spandrel_ptrace_tracer::{NotCarved, Start, Tracer, Watch};

use crate::support::{LIMIT, Program, function};

fn input(skips: u8, turns: u8) -> SystemTest {
    SystemTest { stdin: vec![skips, turns], ..SystemTest::default() }
}

fn learn(tracer: &mut Tracer, test: &SystemTest) -> Vec<Edge> {
    let edges = tracer.run(test, LIMIT).unwrap().new_edges;
    tracer.learn(&edges);
    assert_eq!(tracer.run(test, LIMIT).unwrap().new_edges, []);
    edges
}

#[test]
fn a_branch_whose_ends_are_both_covered_is_new() {
    for flags in [&["-O0"][..], &["-O2", "-s"], &["-Os", "-no-pie", "-s"], &["-O2", "-static", "-s"]] {
        let program = Program::build("branches", flags);
        let mut tracer = program.start();
        learn(&mut tracer, &input(0, 0));
        let new = learn(&mut tracer, &input(1, 0));
        assert!(matches!(new[..], [edge] if !edge.is_block()), "{flags:?}: {new:?}");
    }
}

#[test]
fn a_loop_is_new_each_time_its_turns_double() {
    let program = Program::build("branches", &[]);
    let mut tracer = program.start();
    learn(&mut tracer, &input(0, 1));
    let buckets = |turns| learn(&mut tracer, &input(0, turns)).iter().map(|edge| edge.bucket).collect::<Vec<_>>();
    assert_eq!([2, 3, 4, 31, 32, 255, 200].map(buckets), [&[1][..], &[], &[2], &[3, 4], &[5], &[6, 7], &[]]);
}

#[test]
fn a_watch_counts_its_goal_whether_or_not_that_is_learnt() {
    let program = Program::build("branches", &[]);
    let mut tracer = program.start();
    learn(&mut tracer, &input(0, 4));
    let goal = learn(&mut tracer, &input(0, 8))[0];
    for (bucket, turns, is_reached) in [(3, 7, false), (3, 8, true), (0, 0, false), (0, 1, true), (5, 32, true)] {
        let watch = Watch { start: Start::Entry, probes: Vec::new(), goal: Some(Edge { bucket, ..goal }) };
        assert_eq!(tracer.watch(&input(0, turns), LIMIT, &watch).unwrap().goal_reached, is_reached, "{bucket} {turns}");
    }
}

#[test]
fn the_chosen_call_is_carved_without_our_traps() {
    let program = Program::build("branches", &[]);
    let mut tracer = program.start();
    let function = function(&tracer, "turn");
    let mut carve = |call| tracer.carve(&input(0, 9), LIMIT, Start::Call { function, call }).unwrap().1;
    let (first, last, beyond) = (carve(0).unwrap(), carve(5).unwrap(), carve(6));
    assert_eq!([first.register(Gpr::Rdi) as u32, last.register(Gpr::Rdi) as u32], [9, 0]);
    assert_eq!(beyond.err(), Some(NotCarved::NotReached));
    let original = tracer.modules()[0].image.bytes_at(function.offset.into(), 24).unwrap();
    assert_eq!(first.read(first.registers.rip, 24), original);
}

fn text(stdin: &str) -> SystemTest {
    SystemTest { stdin: stdin.into(), ..SystemTest::default() }
}

#[test]
fn each_way_of_a_conditional_move_or_set_is_an_edge() {
    for flags in [&["-O0"][..], &["-O2"], &["-Os", "-no-pie"], &["-O2", "-static"]] {
        let program = Program::build("choices", flags);
        let mut tracer = program.start();
        learn(&mut tracer, &text("a"));
        for (stdin, name, code) in [("m", "moved", 2), ("t", "set", 5)] {
            let survey = tracer.survey(&text(stdin), LIMIT).unwrap();
            assert_eq!(tracer.run(&text(stdin), LIMIT).unwrap().ending, Ending::Exited { code });
            let [edge] = learn(&mut tracer, &text(stdin))[..] else { panic!("{flags:?} {name}") };
            assert_eq!(edge, Edge::choice(edge.source(), true));
            assert!((0..48).contains(&(edge.from - function(&tracer, name).offset)), "{flags:?} {name}");
            assert!(survey.edges.contains(&edge) && !survey.edges.contains(&Edge::choice(edge.source(), false)));
        }
    }
}

#[test]
fn the_count_of_any_edge_is_new_once_all_are_counted() {
    let program = Program::build("choices", &["-O2"]);
    let mut tracer = program.start();
    let survey = tracer.survey(&text("jmaaaaaaaaaa"), LIMIT).unwrap();
    tracer.learn(&survey.edges);
    let texts = ["jjjjmaaaaaaa", "jmmaaaaaaaaa"].map(text);
    let buckets = |tracer: &mut Tracer| {
        texts.each_ref().map(|test| learn(tracer, test).iter().map(|edge| edge.bucket).collect::<Vec<_>>())
    };
    assert_eq!(buckets(&mut tracer), [[], []]);
    tracer.count_every_edge().unwrap();
    assert_eq!(buckets(&mut tracer), [&[1, 2][..], &[1]]);
}
