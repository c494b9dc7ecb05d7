//! Behind each habit, the check is covered and carved, and its magic value is a crash.

use std::{path::Path, process::Command, slice::from_ref};

use spandrel_context::{Edge, Gpr, Part};
use spandrel_core::{outcome::Ending, system_test::SystemTest};
use spandrel_ptrace_tracer::{Screened, Screening, Setup, Start, Tracer};

use crate::support::{LIMIT, Program, file, function, screen, succeed, with_args};

const INNOCENT: &[u8; 8] = b"innocent";
const MAGIC: [u8; 8] = 0x21c0_ffee_5ca1_ab1e_u64.to_le_bytes();

/// Those that quick runs need not serve.
const FORKED: &str = "forks daemonises shell_script env libtool threads sanitized go leaves_files fills_up \
                      handles_segv handles_trap sleeps";
/// A start-up that is static, in Rust or loads code is not quick, so those must first earn a later snapshot.
const PATIENCE_RUNS: usize = 10_000;

fn try_habit(habit: &str) {
    let folder = tempfile::tempdir().unwrap();
    let build = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs/habits/build");
    let command = succeed(Command::new(build).arg(habit).current_dir(folder.path()));
    let words: Vec<_> = command.split_whitespace().collect();
    let test = |bytes: &[u8; 8]| {
        let input = [bytes, "é-rest.".as_bytes()].concat();
        let input = if habit == "compares_floats" { [*bytes, 2f64.to_le_bytes()].concat() } else { input };
        let files = vec![file("input", &input)];
        SystemTest { stdin: input, stdin_is_pipe: habit == "needs_pipe", files, ..with_args(&words[1..]) }
    };
    let (innocent, magic) = (test(INNOCENT), test(&MAGIC));
    let mut tracer =
        Tracer::start(&Setup { program: words[0].into(), dry_run: Some(innocent.clone()), ..Setup::default() })
            .unwrap();
    let (name, argument) = if habit == "go" { ("main.check", Gpr::Rax) } else { ("check", Gpr::Rdi) };
    let check = function(&tracer, name);

    let survey = tracer.survey(&innocent, LIMIT).unwrap();
    assert_eq!(survey.run.ending, Ending::Exited { code: 0 }, "{}", survey.stderr.escape_ascii());
    assert!(survey.edges.contains(&Edge::block(check)));
    assert_eq!(survey.read, [if words.ends_with(&["input"]) { Part::File(0) } else { Part::Stdin }]);
    tracer.learn(&survey.edges);
    for _ in 0..8 {
        let again = tracer.run(&innocent, LIMIT).unwrap();
        assert_eq!((again.ending, again.new_edges), (Ending::Exited { code: 0 }, Vec::new()));
    }

    let may_be_quick = !FORKED.split_whitespace().any(|forked| forked == habit);
    let is_quick = |verdict: &Screened| matches!(verdict, Screened::Uneventful { code: 0, .. });
    for _ in 0..PATIENCE_RUNS {
        if !may_be_quick || is_quick(&screen(&mut tracer, Screening::Coverage, from_ref(&innocent), LIMIT)[0]) {
            break;
        }
        tracer.run(&innocent, LIMIT).unwrap();
    }
    let verdicts =
        screen(&mut tracer, Screening::Coverage, &[innocent.clone(), magic.clone(), innocent.clone()], LIMIT);
    assert!(matches!(verdicts[1], Screened::NeedsFork(_)), "{verdicts:?}");
    assert!(!may_be_quick || is_quick(&verdicts[0]) && is_quick(&verdicts[2]), "{verdicts:?}");

    let context = tracer.carve(&innocent, LIMIT, Start::Call { function: check, call: 0 }).unwrap().1.unwrap();
    assert_eq!(context.read(context.register(argument), 8), INNOCENT);

    for crash in [tracer.run(&magic, LIMIT).unwrap(), tracer.run_plain(&magic, LIMIT).unwrap().run] {
        assert_eq!(crash.ending, Ending::Signalled { signal: libc::SIGABRT as u8 });
        let frames = crash.stack.unwrap().frames;
        assert!(
            frames.iter().any(|frame| frame.function.as_ref().is_some_and(|found| found.starts_with(name))),
            "{frames:#?}"
        );
    }
}

#[test]
fn an_edge_that_flickers_among_threads_is_not_new() {
    let mut program = Program::build("flickers", &["-pthread"]);
    let turns = program.folder.path().join("turns");
    std::fs::write(&turns, "").unwrap();
    program.setup.allow_write.push(turns.clone());
    let mut tracer = program.start();
    let run = tracer.run(&with_args(&[turns.to_str().unwrap()]), LIMIT).unwrap();
    assert_eq!(run.ending, Ending::Exited { code: 1 });
    let is_new = |name| run.new_edges.contains(&Edge::block(function(&tracer, name)));
    assert_eq!(["steady", "odd", "even"].map(is_new), [true, false, false]);
}

include!("../../../tests/programs/habits/each.rs");
