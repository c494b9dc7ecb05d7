//! Everyday things go as they do outside, which is the oracle.

use std::{fs, process::Command};

use spandrel_core::outcome::Ending;
use spandrel_ptrace_tracer::{Setup, Tracer};

use crate::support::{LIMIT, Program, again, is_again, old_landlock, succeed, with_args};

#[track_caller]
fn succeeds_in_each_kind_of_run(tracer: &mut Tracer, thing: &str) {
    let test = with_args(&[thing]);
    for survey in [tracer.run_plain(&test, LIMIT).unwrap(), tracer.survey(&test, LIMIT).unwrap()] {
        let outcome = (survey.run.ending, survey.denied);
        assert_eq!(outcome, (Ending::Exited { code: 0 }, Vec::new()), "{thing}: {}", survey.stderr.escape_ascii());
        tracer.learn(&survey.edges);
    }
    for _ in 0..3 {
        assert_eq!(tracer.run(&test, LIMIT).unwrap().ending, Ending::Exited { code: 0 }, "{thing}");
    }
}

#[test]
fn everyday_things_go_as_they_do_outside() {
    let program = Program::build("ordinary", &["-pthread"]);
    let mut tracer = program.start();
    for thing in
        "posix_memory system_v_memory terminals timers priority_locks privileges own_threads messages moves".split(' ')
    {
        succeed(Command::new(&program.setup.program).arg(thing).current_dir(program.folder.path()));
        succeeds_in_each_kind_of_run(&mut tracer, thing);
    }
}

#[test]
fn files_move_between_folders_on_the_first_landlock() {
    if let Some(folder) = is_again() {
        let mut tracer = Tracer::start(&Setup { program: folder.join("ordinary"), ..Setup::default() }).unwrap();
        return succeeds_in_each_kind_of_run(&mut tracer, "moves");
    }
    let program = Program::build("ordinary", &["-pthread"]);
    let folder = program.folder.path();
    let mut command = again("ordinary::files_move_between_folders_on_the_first_landlock", folder);
    assert!(succeed(command.env("LD_PRELOAD", old_landlock(folder, 1))).contains("1 passed"));
}

#[test]
fn a_low_limit_on_descriptors_is_no_obstacle() {
    if let Some(folder) = is_again() {
        nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE, 64, 64).unwrap();
        let mut tracer = Tracer::start(&Setup { program: folder.join("ordinary"), ..Setup::default() }).unwrap();
        return succeeds_in_each_kind_of_run(&mut tracer, "messages");
    }
    let program = Program::build("ordinary", &["-pthread"]);
    let mut command = again("ordinary::a_low_limit_on_descriptors_is_no_obstacle", program.folder.path());
    assert!(succeed(&mut command).contains("1 passed"));
}

#[test]
fn a_program_is_covered_whatever_its_path_holds() {
    let mut program = Program::build("echoes", &[]);
    for name in ["new\nline", r"back\012slash"] {
        let path = program.folder.path().join(name);
        fs::rename(std::mem::replace(&mut program.setup.program, path.clone()), path).unwrap();
        assert_ne!(program.start().run(&with_args(&[]), LIMIT).unwrap().new_edges, [], "{name}");
    }
}
