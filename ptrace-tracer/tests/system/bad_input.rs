//! Programs that cannot be started, and what is said of them.

use std::{fs, path::Path, process::Command};

use spandrel_core::outcome::Ending;
use spandrel_ptrace_tracer::{Setup, Tracer};

use crate::support::{LIMIT, Program, source, succeed, with_args};

#[track_caller]
fn refuses(setup: &Setup, cause: &str) {
    let message = Tracer::start(setup).err().expect("it started").to_string();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn refuses_file(bytes: &[u8], mode: &str, cause: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (written, program) = (folder.path().join("written"), folder.path().join("program"));
    fs::write(&written, bytes).unwrap();
    succeed(Command::new("install").args(["-m", mode]).arg(written).arg(&program));
    refuses(&Setup { program, ..Setup::default() }, cause);
}

#[test]
fn what_is_no_program_for_this_machine_is_refused_with_its_cause() {
    refuses(&Setup { program: "/no/such/program".into(), ..Setup::default() }, "No such file");
    refuses(&Setup { program: "/usr".into(), ..Setup::default() }, "not a regular file");
    let mut real = fs::read("/usr/bin/cut").unwrap();
    refuses_file(&real, "644", "Permission denied");
    refuses_file(&real[..2000], "755", "damaged");
    refuses_file(b"some text that is long enough for a header", "755", "not an ELF file");
    refuses_file(b"#!/bin/sh\r\nexit\r\n", "755", r"needs /bin/sh\r");
    real[18] = 183;
    refuses_file(&real, "755", "AArch64");
}

#[test]
fn a_missing_loader_is_named() {
    refuses(&Program::build("echoes", &["-Wl,--dynamic-linker=/no/loader"]).setup, "needs /no/loader");
}

fn library(folder: &Path, flags: &[&str]) -> String {
    let path = folder.join("libextra.so");
    succeed(Command::new("cc").args(["-shared", "-fpic", "-w", "-o"]).arg(&path).arg(source("echoes")).args(flags));
    path.to_str().unwrap().into()
}

#[test]
fn a_missing_library_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let program = Program::build("echoes", &["-Wl,--no-as-needed", &library(folder.path(), &[])]);
    assert!(program.start().modules().iter().any(|module| module.name == "libextra.so" && module.code.is_some()));
    refuses(&Setup { cover: vec!["other".into()], ..program.setup.clone() }, "libextra.so");
    drop(folder);
    refuses(&program.setup, "libextra.so: cannot open shared object file");
}

#[test]
fn a_missing_symbol_that_is_never_called_is_no_obstacle() {
    let folder = tempfile::tempdir().unwrap();
    let library = library(folder.path(), &["-Dgetenv=absent", "-Wl,-z,lazy"]);
    let program = Program::build("echoes", &["-Wl,--no-as-needed,--allow-shlib-undefined", &library]);
    let mut tracer = program.start();
    assert_eq!(tracer.run(&with_args(&[]), LIMIT).unwrap().ending, Ending::Exited { code: 0 });
    assert!(tracer.shortfalls().iter().any(|(reason, _)| reason.contains("lazily")));
}
