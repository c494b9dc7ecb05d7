//! A quick run says what a fresh process would, or asks for one.

use std::time::Duration;

use spandrel_agent::protocol::{CODE, DATA, PROGRESS, SHARED};
use spandrel_core::{events::ForkReason, heap_error::Guard, outcome::Ending, random::Random, system_test::SystemTest};
use spandrel_ptrace_tracer::{Screened, Screening, Tracer};

use crate::support::{LIMIT, Program, file, screen, with_args};

/// Runs each test both ways, and returns how many a quick run has settled.
fn compare(mut program: Program, tests: &[SystemTest]) -> usize {
    let is_server = program.setup.port.is_some();
    (program.setup.keeps_stderr, program.setup.keeps_output) = (true, is_server);
    let (mut tracer, mut settled) = (program.start(), 0);
    for batch in tests.chunks(32) {
        let verdicts = screen(&mut tracer, Screening::Coverage, batch, LIMIT);
        let mut met = Vec::new();
        for (test, verdict) in batch.iter().zip(verdicts) {
            let fresh = tracer.run(test, LIMIT).unwrap();
            assert_ne!(verdict, Screened::NeedsFork(ForkReason::Disagreed), "{test:?}");
            if let Screened::Uneventful { code, stdout, stderr, .. } = verdict {
                let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
                if is_server {
                    assert_eq!(text(&stdout), text(&tracer.stdout().unwrap()), "{test:?}");
                }
                let quick = (Ending::Exited { code }, text(&stderr), &[][..]);
                assert_eq!(quick, (fresh.ending, text(&fresh.stderr), &fresh.new_edges[..]), "{test:?}");
                settled += 1;
            }
            met.extend(fresh.new_edges);
        }
        tracer.learn(&met);
    }
    settled
}

#[test]
fn files_memory_and_the_world_answer_as_in_a_fresh_process() {
    for (seed, flags) in [&[][..], &["-static", "-s"]].into_iter().enumerate() {
        let random = &mut Random::new(seed as u64, 0);
        let test = |number: usize| {
            let mut bytes = |most| Vec::from_iter((0..random.below(most)).map(|_| random.bits() as u8));
            let files = vec![file("input", &bytes(20))];
            SystemTest { stdin: bytes(14), files, ..with_args(&[&"x".repeat(number % 5)]) }
        };
        let tests = Vec::from_iter((0..2000).map(test));
        let settled = compare(Program::build("busies_itself", flags), &tests);
        assert!(settled > tests.len() / 2, "{settled} with {flags:?}");
    }
}

#[test]
fn stdin_is_ready_and_has_a_status_as_in_a_fresh_process() {
    const STATUS: u8 = 0xc6;
    const READINESS: u8 = 0xcf;
    for (orders, stdin_is_pipe) in [([STATUS; 2], false), ([READINESS; 2], false), ([READINESS; 2], true)] {
        let test = SystemTest { stdin: orders.into(), stdin_is_pipe, ..with_args(&[]) };
        let settled = compare(Program::build("busies_itself", &[]), &vec![test; 96]);
        assert!(settled > 0, "{orders:x?}, through a pipe: {stdin_is_pipe}");
    }
}

#[test]
fn a_survey_tells_a_call_that_needs_a_fresh_process_by_its_arguments() {
    let program = Program::build("busies_itself", &[]);
    let mut tracer = program.start();
    let mut needs_fork = |order: u8| {
        tracer.survey(&SystemTest { stdin: vec![order], ..with_args(&[]) }, LIMIT).unwrap().effort.needs_fork
    };
    // The two poll with no time limit, and with one.
    assert_eq!([0xcf, 0xef].map(&mut needs_fork), [false, true]);
}

/// Each batch begins with one message, and some of those are slow enough to get a snapshot.
#[test]
fn a_servers_sockets_events_and_threads_answer_as_in_a_fresh_process() {
    for (seed, port) in ["tcp:8000", "udp:8000", "unix:socket"].into_iter().enumerate() {
        let random = &mut Random::new(seed as u64, 0);
        let setting = with_args(&[port.split_once(':').unwrap().0]);
        let test = |number: usize| {
            let mut messages = vec![if number / 32 % 4 == 3 { vec![23, 255] } else { vec![12, 0] }];
            for _ in 0..random.below(8) {
                messages.push(Vec::from_iter((0..2 + 2 * random.below(3)).map(|_| random.bits() as u8)));
            }
            let mut test = setting.clone();
            test.set_messages(messages);
            test
        };
        let tests = Vec::from_iter((0..256).map(test));
        let mut program = Program::build("busy_server", &["-pthread"]);
        (program.setup.port, program.setup.dry_run) = (port.parse().ok(), Some(setting));
        let settled = compare(program, &tests);
        assert!(settled > tests.len() / 3, "{settled} with {port}");
    }
}

#[test]
fn no_quick_run_sees_what_an_earlier_one_did() {
    let random = &mut Random::new(1, 0);
    let test = |_| {
        let spoil = Vec::from_iter((0..random.below(3)).map(|_| *random.pick(b"mmssiikrrcfpudwx").unwrap()));
        SystemTest { stdin: "xyz".into(), args: vec![spoil], ..SystemTest::default() }
    };
    let tests = Vec::from_iter((0..400).map(test));
    let settled = compare(Program::build("spoils_itself", &[]), &tests);
    assert!(settled > tests.len() / 2, "{settled}");
}

fn order(bytes: &[u8]) -> SystemTest {
    SystemTest { stdin: bytes.into(), ..SystemTest::default() }
}

/// With a tracer that knows every edge of the `known` orders.
fn misbehaves(known: &[&[u8]]) -> (Program, Tracer) {
    let places = [("AGENT", CODE.start), ("DATA", DATA.start), ("SHARED", SHARED + PROGRESS)];
    let flags = places.map(|(name, address)| format!("-D{name}={address}"));
    let program = Program::build("misbehaves", &[&flags[0], &flags[1], &flags[2], "-pthread"]);
    let mut tracer = program.start();
    for bytes in known {
        let run = tracer.run(&order(bytes), SHORT_LIMIT).unwrap();
        tracer.learn(&run.new_edges);
    }
    (program, tracer)
}

const SHORT_LIMIT: Duration = Duration::from_millis(200);

fn verdict(tracer: &mut Tracer, bytes: &[u8]) -> Result<u8, ForkReason> {
    match screen(tracer, Screening::Coverage, &[order(bytes)], SHORT_LIMIT).remove(0) {
        Screened::Uneventful { code, .. } => Ok(code),
        Screened::NeedsFork(reason) => Err(reason),
    }
}

#[test]
fn what_cannot_be_undone_asks_for_a_fresh_process_and_spoils_no_later_run() {
    let (_program, mut tracer) = misbehaves(&[b"-", b"l", b"t", b"f"]);
    for (bytes, reason) in [(b"l", ForkReason::Slow), (b"f", ForkReason::Tasks), (b"w", ForkReason::NewCoverage)] {
        assert_eq!(verdict(&mut tracer, bytes), Err(reason));
        assert_eq!(verdict(&mut tracer, b"-\x07"), Ok(7));
    }
    assert!(verdict(&mut tracer, b"t").is_err());
    assert_eq!(verdict(&mut tracer, b"-\x08"), Ok(8));
}

#[test]
fn a_program_that_overwrites_the_agent_costs_only_its_snapshot() {
    let (_program, mut tracer) = misbehaves(&[b"-", b"d"]);
    for page in [0, 1, 2, 31, 64, 100] {
        let tests = [order(b"-\x03"), order(&[b'd', page]), order(b"-\x04")];
        let verdicts = screen(&mut tracer, Screening::Coverage, &tests, SHORT_LIMIT);
        for (verdict, expected) in verdicts.into_iter().zip([Some(3), None, Some(4)]) {
            if let Screened::Uneventful { code, .. } = verdict {
                assert_eq!(Some(code), expected, "page {page}");
            }
        }
        assert_eq!(verdict(&mut tracer, b"-\x05"), Ok(5), "page {page}");
    }
}

#[test]
fn a_snapshot_at_a_call_that_is_already_rewritten_meets_no_trap() {
    let (_program, mut tracer) = misbehaves(&[b"-"]);
    // So many earn a later fork point, at the program's `read`.
    for run in 0..10_000 {
        assert_ne!(verdict(&mut tracer, b"-\x05"), Err(ForkReason::NewCoverage), "run {run}");
    }
}

#[test]
fn results_that_the_program_has_overwritten_are_not_believed() {
    let (_program, mut tracer) = misbehaves(&[b"-", b"s"]);
    assert_eq!(verdict(&mut tracer, b"-\x01"), Ok(1));
    let verdicts = screen(&mut tracer, Screening::Coverage, &[order(b"-\x03"), order(b"s\0")], LIMIT);
    assert!(matches!(verdicts[0], Screened::NeedsFork(_) | Screened::Uneventful { code: 3, .. }), "{verdicts:?}");
}

#[test]
fn a_snapshot_that_a_fresh_process_contradicts_is_given_up() {
    let (_program, mut tracer) = misbehaves(&[b"-", b"a"]);
    // The crash comes before the last edge, which a quick run goes on to.
    let edges = tracer.survey(&order(b"-"), LIMIT).unwrap().edges;
    tracer.learn(&edges);
    assert_eq!(verdict(&mut tracer, b"a"), Err(ForkReason::Disagreed));
    assert_eq!(verdict(&mut tracer, b"-"), Err(ForkReason::Disagreed));
}

#[test]
fn canaries_tell_a_write_outside_a_block_from_one_inside() {
    let (_program, mut tracer) = misbehaves(&[]);
    // The first block from a place ends at a fence, and a later one only at a canary.
    for kind in *b"wc" {
        let tests = Vec::from_iter((-8..32i8).map(|index| order(&[kind, index as u8])));
        let verdicts = screen(&mut tracer, Screening::Canaries, &tests, LIMIT);
        for ((index, test), verdict) in (-8..).zip(&tests).zip(verdicts) {
            let guard = (!(0..24).contains(&index)).then_some(if index < 0 { Guard::Before } else { Guard::After });
            assert_eq!(matches!(verdict, Screened::NeedsFork(_)), guard.is_some(), "{index}: {verdict:?}");
            assert_eq!(tracer.run_with_canaries(test, LIMIT).unwrap().1, guard, "{index}");
        }
    }
}

#[test]
fn a_fence_tells_a_read_past_a_block_from_one_inside() {
    let (_program, mut tracer) = misbehaves(&[]);
    let tests = Vec::from_iter((0..40).map(|index| order(&[b'r', index])));
    let verdicts = screen(&mut tracer, Screening::Canaries, &tests, LIMIT);
    for ((index, test), verdict) in tests.iter().enumerate().zip(verdicts) {
        assert_eq!(matches!(verdict, Screened::NeedsFork(_)), index >= 21, "{index}: {verdict:?}");
        assert_eq!(tracer.run_with_canaries(test, LIMIT).unwrap().1, (index >= 21).then_some(Guard::After));
    }
}
