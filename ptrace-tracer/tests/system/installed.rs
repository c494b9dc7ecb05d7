//! Every way to run a test, on the machine's own `cut`.

use spandrel_context::{Gpr, Location, Part, Site};
use spandrel_core::{outcome::Ending, system_test::SystemTest};
use spandrel_ptrace_tracer::{Setup, Start, Tracer, Watch};

use crate::support::LIMIT;

fn cut() -> Tracer {
    Tracer::start(&Setup { program: "/usr/bin/cut".into(), ..Setup::default() }).unwrap()
}

fn fields(list: &str) -> SystemTest {
    SystemTest { args: vec!["-d:".into(), list.into()], stdin: "a:b:c:d\n".into(), ..SystemTest::default() }
}

#[test]
fn a_learnt_test_has_no_new_edges_and_another_has() {
    let mut tracer = cut();
    tracer.count_every_edge().unwrap();
    let (first, stdout) = tracer.run_captured(&fields("-f2-3"), LIMIT).unwrap();
    assert_eq!((first.ending, &stdout[..]), (Ending::Exited { code: 0 }, &b"b:c\n"[..]));
    assert!(first.new_edges.len() > 100);
    assert_eq!(tracer.run(&fields("-f2-3"), LIMIT).unwrap(), first);
    tracer.learn(&first.new_edges);
    assert_eq!(tracer.run(&fields("-f2-3"), LIMIT).unwrap().new_edges, []);
    let other = tracer.run(&fields("-f3-2"), LIMIT).unwrap();
    assert_eq!(other.ending, Ending::Exited { code: 1 });
    assert_ne!(other.new_edges, []);

    let survey = tracer.survey(&fields("-f2-3"), LIMIT).unwrap();
    assert_eq!((survey.edges, survey.read), (first.new_edges, vec![Part::Stdin]));
    assert_eq!(tracer.run_plain(&fields("-f2-3"), LIMIT).unwrap().stdout, b"b:c\n");
}

#[test]
fn a_watch_sees_what_a_carve_of_the_same_call_holds() {
    let (mut tracer, test) = (cut(), fields("-f2-3"));
    let edges = tracer.survey(&test, LIMIT).unwrap().edges;
    let entry = tracer.carve(&test, LIMIT, Start::Entry).unwrap().1.unwrap();
    assert_eq!(entry.read(entry.strings[1].1, 6), b"-f2-3\0");
    assert!(entry.syscalls.iter().flat_map(|call| &call.writes).any(|write| write.source.is_some()));
    assert!(entry.routines.iter().any(|routine| routine.name == "strlen"));

    let code = tracer.modules()[0].code.clone().unwrap();
    let is_called = |site: &Site| code.functions.iter().any(|function| function.start == site.offset);
    let called: Vec<_> =
        edges.iter().filter(|edge| edge.is_block()).map(|edge| edge.target()).filter(is_called).collect();
    assert!(called.len() > 5, "{called:?}");
    for function in called {
        let start = Start::Call { function, call: 0 };
        let context = tracer.carve(&test, LIMIT, start).unwrap().1.unwrap();
        assert_eq!(context.site(context.registers.rip), Some(function));
        let top = context.register(Gpr::Rsp);
        let probes = vec![(Location::Register(Gpr::Rdi), 8), (Location::Memory(top), 64)];
        let watched = tracer.watch(&test, LIMIT, &Watch { start, probes, goal: edges.last().copied() }).unwrap();
        assert_eq!(
            watched.values,
            Some(vec![context.register(Gpr::Rdi).to_le_bytes().to_vec(), context.read(top, 64)])
        );
        assert!(watched.goal_reached);
    }
}
