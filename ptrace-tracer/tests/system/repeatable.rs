//! A run depends on its test alone: not on the tracer, the moment or the runs before it.

use std::{collections::BTreeMap, os::unix::process::CommandExt};

use spandrel_core::{
    outcome::Ending,
    random::Random,
    system_test::{SystemTest, Variable},
};
use spandrel_ptrace_tracer::{Setup, Start, Tracer};

use crate::support::{LIMIT, Program, again, file, function, is_again, succeed, with_args};

fn stdout(tracer: &mut Tracer, test: &SystemTest) -> String {
    let (run, stdout) = tracer.run_captured(test, LIMIT).unwrap();
    assert_eq!(run.ending, Ending::Exited { code: 0 });
    tracer.learn(&run.new_edges);
    String::from_utf8(stdout).unwrap()
}

#[test]
fn time_randomness_ids_and_addresses_are_fixed() {
    let program = Program::build("tells_all", &[]);
    let test = SystemTest { files: vec![file("one", b"1"), file("folder/two", b"2")], ..SystemTest::default() };
    let (mut tracer, mut other) = (program.start(), program.start());
    let first = stdout(&mut tracer, &test);
    assert!(first.starts_with("1700000000 "), "{first}");
    for _ in 0..20 {
        assert_eq!(stdout(&mut tracer, &test), first);
    }
    stdout(&mut other, &with_args(&["another", "test"]));
    assert_eq!(stdout(&mut other, &test), first);

    let start = Start::Call { function: function(&tracer, "main"), call: 0 };
    let [one, other] = [tracer, other].map(|mut tracer| tracer.carve(&test, LIMIT, start).unwrap().1.unwrap());
    one.syscalls.iter().zip(&other.syscalls).for_each(|(one, other)| assert_eq!(one, other));
    one.pages.iter().zip(&other.pages).for_each(|(one, other)| assert!(one == other, "page {:#x}", one.address));
    assert!(one == other, "two tracers carved different contexts");
}

#[test]
fn no_run_sees_what_an_earlier_one_did() {
    let program = Program::build("spoils_itself", &[]);
    let test = |spoil: &str| SystemTest { stdin: "xyz".into(), ..with_args(&[spoil]) };
    let fresh = stdout(&mut program.start(), &test(""));
    let (mut tracer, mut random) = (program.start(), Random::new(1, 0));
    for _ in 0..300 {
        let spoil: Vec<u8> = (0..random.below(3)).map(|_| *random.pick(b"mmssiikrrcfpudwx").unwrap()).collect();
        assert_eq!(stdout(&mut tracer, &test(str::from_utf8(&spoil).unwrap())), fresh);
    }
}

#[test]
fn every_part_of_a_test_arrives_whatever_its_size() {
    let program = Program::build("echoes", &[]);
    let mut tracer = program.start();
    let mut seen = BTreeMap::new();
    for round in 0..3 * 24 {
        let (length, stdin_is_pipe, greeting) =
            ([0, 1, 255, 256, 5000, 100_000][round % 6], round / 6 % 2 == 1, ["", "hi"][round / 12 % 2]);
        let long = "x".repeat(length);
        let env = (!greeting.is_empty()).then(|| Variable { name: "GREETING".into(), value: greeting.into() });
        let test = SystemTest {
            stdin: long.clone().into(),
            stdin_is_pipe,
            env: env.into_iter().collect(),
            ..with_args(&["", &long, "a b"])
        };
        assert!(stdout(&mut tracer, &test) == format!("|{long}|a b|{greeting}|{long}"), "round {round}");
        let edges = tracer.survey(&SystemTest { stdin: Vec::new(), ..test }, LIMIT).unwrap().edges;
        assert_eq!(seen.entry(greeting).or_insert(edges.clone()), &edges);
    }
}

/// Refuses what a default Docker container refuses.
fn refuse_fixed_addresses_and_namespaces() -> std::io::Result<()> {
    use libc::*;
    let step = |code: u32, k: u32, jt| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, SYS_personality as u32, 2),
        step(BPF_JMP | BPF_JEQ, SYS_unshare as u32, 1),
        step(BPF_RET, SECCOMP_RET_ALLOW, 0),
        step(BPF_RET, SECCOMP_RET_ERRNO | EPERM as u32, 0),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: `filter` describes `steps`, and both outlive the calls.
    let failed = unsafe {
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0
            || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const filter) != 0
    };
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

#[test]
fn where_addresses_are_random_that_is_said_and_runs_go_on() {
    if let Some(folder) = is_again() {
        let mut tracer = Tracer::start(&Setup { program: folder.join("spoils_itself"), ..Setup::default() }).unwrap();
        let is_said = tracer.shortfalls().iter().any(|(reason, _)| reason.contains("random"));
        assert_eq!(is_said, std::fs::read("/proc/sys/kernel/randomize_va_space").unwrap() != b"0\n");
        let first = stdout(&mut tracer, &with_args(&["ms"]));
        (0..20).for_each(|_| assert_eq!(stdout(&mut tracer, &with_args(&["ms"])), first));
        let start = Start::Call { function: function(&tracer, "main"), call: 0 };
        return assert!(tracer.carve(&with_args(&[]), LIMIT, start).unwrap().1.is_ok());
    }
    let program = Program::build("spoils_itself", &[]);
    let mut command =
        again("repeatable::where_addresses_are_random_that_is_said_and_runs_go_on", program.folder.path());
    // SAFETY: the function only makes system calls.
    unsafe { command.pre_exec(refuse_fixed_addresses_and_namespaces) };
    assert!(succeed(&mut command).contains("1 passed"));
}
