use alloc::string::ToString;

use super::*;
use crate::origin::TestIndex;

/// From words such as `libc.so.6:1`, or `f:10` for offset 10 of a module whose function there is `f`.
fn stack(words: &str) -> Stack {
    let frame = |word: &str| {
        let (name, offset) = word.split_once(':').unwrap();
        let (module, function) = if name.contains(['.', '?']) { (name, None) } else { ("app", Some(name.into())) };
        Frame { module: module.into(), offset: offset.parse().unwrap(), function }
    };
    Stack { frames: words.split_whitespace().map(frame).collect(), fault_address: None }
}

fn signalled(signal: u8, stack: &Stack) -> Symptom {
    let helpers = |frames: &[&Frame]| frames.iter().take_while(|one| one.function.as_deref() == Some("die")).count();
    let build = &Mapped::default();
    Symptom::of(Ending::Signalled { signal }, Some(stack), build).unwrap().grouped(build, &helpers)
}

fn same_bug(signal: u8, one: &str, other: &str) -> bool {
    signalled(signal, &stack(one)).is_same_bug(&signalled(signal, &stack(other)))
}

#[test]
fn code_that_only_reports_does_not_tell_bugs_apart() {
    assert!(same_bug(SIGSEGV, "libc.so.6:1 f:10 main:90", "?:0 libc.so.6:7 f:10 main:90"));
    assert!(same_bug(SIGABRT, "raise:1 abort:2 f:10 main:90", "raise:1 abort:2 __assert_fail:3 f:10 main:90"));
    assert!(!same_bug(SIGABRT, "libc.so.6:1 f:10 main:90", "libc.so.6:1 f:18 main:90"));
}

#[test]
fn only_the_caller_of_a_helper_tells_bugs_apart() {
    assert!(same_bug(SIGSEGV, "f:10 g:20 main:90", "f:10 main:94"));
    assert!(!same_bug(SIGABRT, "libc.so.6:1 die:5 f:10 main:90", "libc.so.6:1 die:5 g:20 main:90"));
    assert!(same_bug(SIGABRT, "libc.so.6:1 die:5 f:10 main:90", "libc.so.6:1 die:5 f:10 g:20 main:94"));
}

#[test]
fn aborts_of_a_static_program_without_symbols_stay_apart() {
    let assertion = |at: u32| format!("a.out:1 a.out:2 a.out:3 a.out:4 a.out:5 a.out:{at} a.out:90");
    assert!(!same_bug(SIGABRT, &assertion(10), &assertion(20)));
}

#[test]
fn the_depth_of_a_recursion_does_not_matter() {
    let shallow = "f:10 g:20 main:90";
    assert!(same_bug(SIGSEGV, shallow, "f:10 f:14 f:14 g:20 main:90"));
    assert!(same_bug(SIGSEGV, shallow, "f:10 g:20 f:18 g:20 main:90"));
    assert!(same_bug(SIGSEGV, shallow, &format!("f:10 {}", "f:14 ".repeat(63))));
    assert!(!same_bug(SIGSEGV, shallow, &format!("f:12 {}", "f:14 ".repeat(63))));
}

#[test]
fn an_exhausted_stack_is_one_bug_wherever_the_cycle_faults() {
    let exhausted = |top: &str| {
        let frames = stack(&format!("{top} {}", "f:10 g:20 ".repeat(30))).frames;
        signalled(SIGSEGV, &Stack { frames, fault_address: Some(0x7fff_ff7f_eff8) }).id
    };
    assert_eq!(exhausted("leaf:99"), exhausted("g:22"));
}

#[test]
fn a_hang_is_named_after_the_innermost_call_that_never_returns() {
    let named = |samples: &[&str]| {
        let samples: Vec<_> = samples.iter().map(|words| stack(&format!("{words} main:90"))).collect();
        Symptom::of_samples(&samples, &Mapped::default()).unwrap().summary()
    };
    assert_eq!(named(&["leaf:1 f:50", "leaf:2 f:50", "f:58"]), "hang in f");
    assert_eq!(named(&["one:1 f:50", "other:7 f:50"]), "hang in f");
    assert_eq!(named(&["leaf:1 f:50", "leaf:2 f:50"]), "hang in leaf");
    assert_eq!(named(&["libc.so.6:1 f:50"]), "hang in f");
}

#[test]
fn only_faults_and_endless_runs_are_failures() {
    assert_eq!(Failure::of(Ending::Signalled { signal: 13 }), None);
    assert_eq!(Failure::of(Ending::Capped(Limit::Memory)), None);
    assert_eq!(Failure::of(Ending::Capped(Limit::FileSize)), None);
    assert_eq!(Failure::of(Ending::Capped(Limit::Output)), Some(Failure::Hang));
}

#[test]
fn a_crash_is_put_down_only_to_an_error_that_can_cause_it() {
    let error = |misuse| {
        let error = HeapError { misuse, frames: stack("fill:30 main:80").frames, allocation: None };
        Symptom::of_heap_error(&error, Guard::After, &Mapped::default())
    };
    let [abort, fault] = [SIGABRT, SIGSEGV].map(|signal| signalled(signal, &stack("libc.so.6:1 f:10 main:90")));
    assert!(abort.follows_from(&error(Misuse::WriteAfter), b"malloc(): corrupted top size\n"));
    assert!(!abort.follows_from(&error(Misuse::WriteAfter), b"app: a.c:3: f: Assertion `x' failed.\n"));
    assert!(fault.follows_from(&error(Misuse::ReadFreed), b""));
    assert!(!fault.follows_from(&error(Misuse::ReadAfter), b""));
}

#[test]
fn known_alarms_go_by_kind_and_names() {
    let functions = [&["int ns::at<int, char>(char const*) const", "check", "parse"][..], &["load"], &["main"]];
    let alarm = Alarm {
        symptom: signalled(SIGABRT, &stack("parse:16 load:40 main:90")),
        functions: functions.map(|frame| frame.iter().map(ToString::to_string).collect()).into(),
        telling_names: 2,
        build: 0xb1,
        test: Default::default(),
        origin: Origin::Seed(TestIndex(0)),
        flaky: false,
    };
    let line = Known::line_for(&alarm);
    assert_eq!(line, format!("SIGABRT ns::at check @{}/000000b1", alarm.symptom.id));
    let pinned = Known::parse(line.as_bytes()).unwrap();
    let elsewhere = Alarm { symptom: signalled(SIGABRT, &stack("parse:32 main:90")), ..alarm.clone() };
    assert!(
        pinned.accepts(&alarm) && !pinned.accepts(&elsewhere) && pinned.accepts(&Alarm { build: 0xb2, ..elsewhere })
    );
    let accepts = |line: &str| Known::parse(format!("# why\r{line}\r\n\n").as_bytes()).unwrap().accepts(&alarm);
    for line in ["signal ns::at parse", "signal parse main # why", "SIGABRT in parse", "SIGABRT in app+0x10"] {
        assert!(accepts(line), "{line}");
    }
    for line in
        ["hang parse", "signal check parse", "SIGSEGV in parse", "signal main", "signal parse main load", "signal pars"]
    {
        assert!(!accepts(line), "{line}");
    }
    assert_eq!(Known::parse(b"signal f\ncrash f"), Err(BadKnownLine { number: 2 }));
    assert_eq!(Known::parse(b"signal f @3fa9"), Err(BadKnownLine { number: 1 }));
    assert_eq!(Known::parse(b"signal"), Err(BadKnownLine { number: 1 }));
}
