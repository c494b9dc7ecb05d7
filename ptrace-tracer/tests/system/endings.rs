//! Exits, signals, timeouts and caps are told apart.

use std::time::Duration;

use spandrel_core::outcome::{Ending, Limit};
use spandrel_ptrace_tracer::Run;

use crate::support::{LIMIT, Program, with_args};

const SHORT_LIMIT: Duration = Duration::from_millis(40);
/// A plain run is charged for loading the program too, and must not time out there.
const LIMIT_PAST_START_UP: Duration = Duration::from_millis(500);

#[test]
fn each_way_to_end_has_its_own_outcome() {
    let signalled = |signal: i32| Ending::Signalled { signal: signal as u8 };
    let program = Program::build("ends", &[]);
    let mut tracer = program.start();
    for (way, ending) in [
        ("fault", signalled(libc::SIGSEGV)),
        ("recurse", signalled(libc::SIGSEGV)),
        ("abort", signalled(libc::SIGABRT)),
        ("terminate", signalled(libc::SIGTERM)),
        ("realtime", signalled(libc::SIGRTMIN() + 1)),
        ("stop", Ending::Exited { code: 7 }),
        ("spin", Ending::TimedOut),
        ("block", Ending::TimedOut),
        ("ask", Ending::TimedOut),
        ("lock", Ending::TimedOut),
        ("doze", Ending::Exited { code: 0 }),
        ("idle", Ending::Exited { code: 0 }),
        ("poll", Ending::Exited { code: 0 }),
        ("join", Ending::Exited { code: 0 }),
        ("wake", Ending::Exited { code: 7 }),
        ("nap", signalled(libc::SIGSEGV)),
        ("survive", Ending::Exited { code: 7 }),
        ("allocate", Ending::Capped(Limit::Memory)),
        ("print", Ending::Capped(Limit::Output)),
        ("write", Ending::Capped(Limit::FileSize)),
        ("fork", Ending::Capped(Limit::Processes)),
    ] {
        let limit = if ending == Ending::TimedOut { SHORT_LIMIT } else { LIMIT };
        assert_eq!(tracer.run(&with_args(&[way]), limit).unwrap().ending, ending, "{way}");
        assert_eq!(tracer.run(&with_args(&["exit"]), LIMIT).unwrap().ending, Ending::Exited { code: 7 }, "after {way}");
    }
}

#[test]
fn a_crash_and_a_hang_have_their_stack() {
    let program = Program::build("ends", &[]);
    let mut tracer = program.start();
    for (way, limit, fault_address) in [("fault", LIMIT, Some(16)), ("spin", LIMIT_PAST_START_UP, None)] {
        let test = with_args(&[way]);
        for run in [tracer.run(&test, limit).unwrap(), tracer.run_plain(&test, limit).unwrap().run] {
            let stack = run.stack.unwrap();
            let names: Vec<_> = stack.frames.iter().take(2).map(|frame| frame.function.as_deref()).collect();
            assert_eq!((names, stack.fault_address), (vec![Some(way), Some("main")], fault_address));
        }
    }
}

#[test]
fn a_handler_that_ends_the_process_hides_neither_a_fault_nor_a_hang() {
    let program = Program::build("ends", &[]);
    let mut tracer = program.start();
    let fault = (Ending::Signalled { signal: libc::SIGSEGV as u8 }, "fault");
    for (way, (ending, function)) in [
        ("handle", fault),
        ("handle aside", fault),
        ("handle by kill", fault),
        ("handle by waiting", fault),
        ("watchdog", (Ending::TimedOut, "spin")),
        ("watching thread", (Ending::TimedOut, "spin")),
        ("alarm", (Ending::TimedOut, "spin")),
    ] {
        // On a loaded machine the timer may fire before the loop has begun.
        let is_there = |run: &Run| {
            let frames = &run.stack.as_ref().unwrap().frames;
            frames[0].function.as_deref() == Some(function) || run.by_own_timer && frames.len() > 1
        };
        let run = tracer.run(&with_args(&[way]), LIMIT).unwrap();
        assert_eq!((run.ending, run.by_own_timer), (ending, function == "spin"), "{way}");
        assert!(is_there(&run), "{way}: {run:?}");
    }
}
