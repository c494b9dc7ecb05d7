//! Runs that begin with `execve`.

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
    path::Path,
};

use spandrel_core::{
    outcome::Ending,
    system_test::{SystemTest, Variable},
};
use spandrel_image::{Image, ImageError};

use crate::{
    error::{During, RunError, StartError},
    files::{scratch::WORK, streams::StdinPipe},
    initial_stack,
    launch::{self, Launch, Step},
    purpose::{Purpose, RunSpec, START_UP_LIMIT},
    supervisor::{Origin, Trace, supervise},
    target::{BIND_NOW, Target},
    tracee::Tracee,
};

/// The kernel's own refusals say too little, and it would run a 32-bit program.
pub(crate) fn check_program(program: &Path) -> Result<(), StartError> {
    match Image::open(program) {
        Ok(image) => match image.interpreter().filter(|loader| !loader.exists()) {
            Some(loader) => Err(StartError::NoInterpreter { program: program.into(), interpreter: loader.into() }),
            None => Ok(()),
        },
        Err(ImageError::Script { .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn explain(program: &Path, step: Step, source: io::Error) -> StartError {
    match step {
        Step::Prepare => RunError::System { action: "prepare the program's process", source }.into(),
        Step::Confine => StartError::Confine { reason: source.to_string() },
        Step::Filter => RunError::System { action: "install a seccomp filter", source }.into(),
        Step::Exec => match script_interpreter(program).filter(|_| source.kind() == io::ErrorKind::NotFound) {
            Some(interpreter) => StartError::NoInterpreter { program: program.into(), interpreter: interpreter.into() },
            None => StartError::Exec { program: program.into(), source },
        },
    }
}

/// Escaped, because the usual fault is a carriage return after it.
fn script_interpreter(program: &Path) -> Option<String> {
    let script = std::fs::read(program).ok()?;
    let mut words = script.strip_prefix(b"#!")?.split(|byte| b" \t\n".contains(byte));
    Some(words.find(|word| !word.is_empty())?.escape_ascii().to_string())
}

/// The tracee is returned too, since it lives on if it is parked.
pub(crate) fn run(target: &mut Target, spec: RunSpec, variables: &[Variable]) -> Result<(Trace, Tracee), StartError> {
    let test = spec.test;
    target.files.prepare(test)?;
    let pipe = test.stdin_is_pipe.then(io::pipe).transpose().during("create a pipe")?.map(|(reader, _)| reader);
    let stdin_pipe =
        pipe.as_ref().map(|pipe| StdinPipe::open(format!("/proc/self/fd/{}", pipe.as_raw_fd()).as_ref(), &test.stdin));
    let stdin_pipe = stdin_pipe.transpose().during("fill a pipe")?;
    let mut environment = initial_stack::environment(variables, test);
    let (program, passed) = target.binaries.driver.as_ref().map(|driver| driver.launched(&mut environment)).unzip();
    let sink = matches!(spec.purpose, Purpose::Sample).then(|| std::fs::File::options().write(true).open("/dev/null"));
    let sink = sink.transpose().during("open /dev/null")?;
    let mut streams = target.files.streams.descriptors();
    streams[0] = pipe.as_ref().map_or(streams[0], AsFd::as_fd);
    if let Some(sink) = &sink {
        streams[1..].fill(sink.as_fd());
    }
    let launch = Launch {
        program: program.as_ref().unwrap_or(&target.program),
        name: target.name.as_ref().unwrap_or(&target.program),
        passed,
        arguments: &[&target.leading_args[..], &test.args].concat(),
        environment: &environment,
        folder: &target.files.workdir.scratch.root().join(WORK),
        streams,
        ruleset: target.rules.landlock.as_ref().map(AsFd::as_fd),
        is_server: target.rules.port.is_some(),
        has_fixed_addresses: target.world == 0,
    };
    let mut launched = launch.start().during("start a traced process")?;

    let mut tracee = Tracee::new(launched.tid);
    tracee.world.vary(target.world);
    let trace = supervise(target, &mut tracee, spec, Origin::Exec, stdin_pipe).during("follow the program")?;
    if trace.ending != Some(Ending::Exited { code: launch::FAILED }) {
        return Ok((trace, tracee));
    }
    tracee.tree.end();
    match launched.failure() {
        // Arguments that are too long are the test's doing, and a shell would give this status too.
        Some((step, error)) if error.raw_os_error() != Some(libc::E2BIG) => Err(explain(&target.program, step, error)),
        _ => Ok((trace, tracee)),
    }
}

/// Drops a variable of ours if need be: a symbol that is missing but never called is no fault, unless all are bound at once.
pub(crate) fn first_run_to_entry(target: &mut Target) -> Result<(Trace, Tracee), StartError> {
    match run_to_entry(target, &target.variables.clone()) {
        Err(StartError::Load { .. }) if target.binds_now() => {
            target.variables.retain(|variable| variable.name != BIND_NOW.as_bytes());
            first_run_to_entry(target)
        }
        result => result,
    }
}

/// Starts the program without input, and leaves it stopped before its first instruction.
pub(crate) fn run_to_entry(target: &mut Target, variables: &[Variable]) -> Result<(Trace, Tracee), StartError> {
    let test = SystemTest::default();
    let spec = RunSpec::new(&test, START_UP_LIMIT, Purpose::ParkAtEntry);
    let (trace, tracee) = run(target, spec, variables)?;
    let Some(ending) = trace.ending else { return Ok((trace, tracee)) };
    Err(StartError::Load { program: target.program.clone(), message: last_words(target, ending) })
}

/// The last line of stderr, or else how the run ended.
pub(crate) fn last_words(target: &Target, ending: Ending) -> String {
    let stderr = target.files.streams.stderr().unwrap_or_default();
    let last_line = String::from_utf8_lossy(&stderr).lines().last().map(|line| line.replace(char::is_control, "?"));
    last_line.unwrap_or_else(|| match ending {
        Ending::Exited { code } => format!("exit status {code}"),
        Ending::Signalled { signal } => format!("signal {signal}"),
        Ending::TimedOut => "it took too long".into(),
        Ending::Capped(_) => "it went past a limit on memory, files or processes".into(),
    })
}
