//! Programs of ours, in several languages and builds.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use spandrel_context::{Gpr, ModuleId, Site};
use spandrel_emulator::Stop;
use spandrel_ptrace_tracer::Start;
use tempfile::TempDir;

use crate::{
    checks::{check_off_the_record, check_run_and_calls, check_symbolic_stdin, survey},
    subject::{BUDGET, Subject, machine_with_input, test},
};

const NUMBERS: &str = "3.25 -1e-310 0x1.8p3 12345678901234567890.5 nan 7 1e4000\n";

/// `command` is a compiler's, with `SOURCE` for the file of `tests/programs`.
fn build(command: &str, source: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/programs").join(source).canonicalize().unwrap();
    let mut words = command.split(' ').map(|word| if word == "SOURCE" { source.as_os_str() } else { word.as_ref() });
    let built = Command::new(words.next().unwrap()).args(words).current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let program = folder.path().join("program");
    (folder, program)
}

fn check(command: &str, source: &str, stdin: &str) {
    let (_folder, program) = build(command, source);
    let mut subject = Subject::new(program, test(&[], stdin, &[]));
    check_run_and_calls(&mut subject, 15);
    check_off_the_record(&mut subject, &[test(&[], "-8 0.001 99", &[]), test(&[], "", &[])]);
}

fn first_call(subject: &Subject, name: &str) -> Start {
    let offset = subject.tracer.modules()[0].image.symbol(name).unwrap().offset as u32;
    Start::Call { function: Site { module: ModuleId(0), offset }, call: 0 }
}

#[test]
fn long_doubles_and_the_maths_library() {
    check("cc -O2 SOURCE -o program -lm", "arithmetic.c", NUMBERS);
}

#[test]
fn vector_code_for_this_processor() {
    // The emulator does not know AVX-512.
    check("cc -O3 -march=native -mno-avx512f -ffast-math SOURCE -o program -lm", "arithmetic.c", NUMBERS);
}

#[test]
fn a_static_program() {
    // Its memory holds what `cpuid` said, which names the core, so two real runs differ there.
    let (_folder, program) = build("cc -O1 -static SOURCE -o program -lm", "arithmetic.c");
    let tests = [test(&[], NUMBERS, &[]), test(&[], "-8 0.001 99", &[])];
    check_off_the_record(&mut Subject::new(program, tests[0].clone()), &tests);
}

#[test]
fn rust() {
    check("rustc -O SOURCE -o program", "word_sums.rs", NUMBERS);
}

#[test]
fn exceptions_and_long_jumps_leave_their_units() {
    let (_folder, program) = build("c++ -O2 SOURCE -o program", "escapes.cpp");
    let mut subject = Subject::new(program, test(&[], NUMBERS, &[]));
    check_run_and_calls(&mut subject, 15);
    for name in ["leave_by_throw", "leave_by_jump"] {
        let context = subject.carve(first_call(&subject, name));
        let mut machine = machine_with_input(&context, &subject.test);
        assert_eq!(machine.run(BUDGET), Stop::Returned, "{name}");
        assert!(machine.stack_pointer() > context.register(Gpr::Rsp));
    }
}

/// Go's runtime has threads, so only a call that does not wait for them can be compared.
#[test]
fn a_call_in_go_gives_the_real_result() {
    let (_folder, program) = build("go build -o program SOURCE", "word_sums.go");
    let mut subject = Subject::new(program, test(&[], NUMBERS, &[]));
    let (real, context) = (survey(&mut subject), subject.carve(first_call(&subject, "main.digest")));
    let mut machine = machine_with_input(&context, &subject.test);
    assert_eq!(machine.run(BUDGET), Stop::Returned);
    assert_eq!(format!("{}\n", machine.register(Gpr::Rax).bits).as_bytes(), real.stdout);
}

#[test]
fn comparisons_of_floats_stay_symbolic() {
    let bytes = |x: f64, y: f32| [&x.to_le_bytes()[..], &y.to_le_bytes()].concat();
    for flags in ["-O0", "-O2", "-O3 -march=native -mno-avx512f"] {
        let (_folder, program) = build(&format!("cc {flags} SOURCE -o program"), "float_window.c");
        let mut subject = Subject::new(program, test(&[], bytes(2.0, 1.0), &[]));
        let others = [(2.1, 0.75, true), (3.0, 1.0, false), (2.0, -1.0, false), (f64::NAN, 1.0, false)];
        let others = others.map(|(x, y, same_way)| (bytes(x, y), same_way));
        check_symbolic_stdin(&mut subject, &others.each_ref().map(|(bytes, same_way)| (&bytes[..], *same_way)));
    }
}
