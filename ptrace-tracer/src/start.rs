//! Runs that begin with `execve`.

use std::{
    io,
    os::fd::{AsFd, AsRawFd},
    path::Path,
    time::Duration,
};

use spandrel_core::{
    outcome::Ending,
    system_test::{SystemTest, Variable},
};
use spandrel_image::{Image, ImageError};

use crate::{
    RunError, Setup, StartError, confine,
    error::During,
    host::{self, BIND_NOW, Host},
    initial_stack,
    launch::{self, Launch, Step},
    streams::Feed,
    supervise::{Family, Findings, Order, Space, Supervisor},
    syscalls::World,
    workdir,
};

/// For the loader and the libraries' constructors, or for a server to listen.
pub(crate) const START_UP_LIMIT: Duration = Duration::from_secs(20);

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

fn explain(program: &Path, step: Step, source: io::Error) -> StartError {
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

impl Host {
    /// The family is returned too, since it lives on if the order ends at the entry point.
    pub(crate) fn run_anew(&mut self, order: Order, variables: &[Variable]) -> Result<(Findings, Family), StartError> {
        let test = order.test;
        self.prepare(test)?;
        let pipe = test.stdin_is_pipe.then(io::pipe).transpose().during("create a pipe")?.map(|(reader, _)| reader);
        let feed =
            pipe.as_ref().map(|pipe| Feed::open(format!("/proc/self/fd/{}", pipe.as_raw_fd()).as_ref(), &test.stdin));
        let feed = feed.transpose().during("fill a pipe")?;
        let environment = initial_stack::environment(variables, test);
        let sink = order.patient.then(|| std::fs::File::options().write(true).open("/dev/null"));
        let sink = sink.transpose().during("open /dev/null")?;
        let mut launched = self
            .launch(&test.args, &environment, pipe.as_ref().map(AsFd::as_fd), sink.as_ref().map(AsFd::as_fd))
            .during("start a traced process")?;

        let mut family = Family::new(launched.tid, launched.tid, Space::default(), &World::new());
        let findings = Supervisor::new(self, &mut family, order, feed).follow().during("follow the program")?;
        if findings.ending != Some(Ending::Exited { code: launch::FAILED }) {
            return Ok((findings, family));
        }
        family.end();
        match launched.failure() {
            // Arguments that are too long are the test's doing, and a shell would give this status too.
            Some((step, error)) if error.raw_os_error() != Some(libc::E2BIG) => {
                Err(explain(&self.program, step, error))
            }
            _ => Ok((findings, family)),
        }
    }

    /// Drops a variable of ours if need be: a symbol that is missing but never called is no fault, unless all are bound at once.
    pub(crate) fn first_run_to_entry(&mut self) -> Result<(Findings, Family), StartError> {
        match self.run_to_entry(&self.variables.clone()) {
            Err(StartError::Load { .. }) if self.binds_now() => {
                self.variables.retain(|variable| variable.name != BIND_NOW.as_bytes());
                self.first_run_to_entry()
            }
            result => result,
        }
    }

    /// Starts the program without input, and leaves it stopped before its first instruction.
    pub(crate) fn run_to_entry(&mut self, variables: &[Variable]) -> Result<(Findings, Family), StartError> {
        let test = SystemTest::default();
        let order = Order { until_entry: true, scout: true, observe: true, ..Order::new(&test, START_UP_LIMIT, None) };
        let (findings, family) = self.run_anew(order, variables)?;
        let Some(ending) = findings.ending else { return Ok((findings, family)) };
        Err(StartError::Load { program: self.program.clone(), message: self.last_words(ending) })
    }

    /// The last line of stderr, or else how the run ended.
    pub(crate) fn last_words(&self, ending: Ending) -> String {
        let stderr = self.streams.stderr().unwrap_or_default();
        let last_line = String::from_utf8_lossy(&stderr).lines().last().map(|line| line.replace(char::is_control, "?"));
        last_line.unwrap_or_else(|| match ending {
            Ending::Exited { code } => format!("exit status {code}"),
            Ending::Signalled { signal } => format!("signal {signal}"),
            Ending::TimedOut => "it took too long".into(),
            Ending::Capped(_) => "it went past a limit on memory, files or processes".into(),
        })
    }
}

/// Replaces this process by the program, for a debugger that has started it. `folder` is empty, and gets the
/// test's files. No tracer of ours answers the program's calls, so what it would have judged is refused.
pub fn exec_confined(setup: &Setup, test: &SystemTest, folder: &Path) -> StartError {
    let attempt = || -> Result<StartError, StartError> {
        let work = folder.join("work");
        let stdin = folder.join("stdin");
        std::fs::create_dir(&work).during("create the working directory")?;
        for file in test.files.iter().chain(&setup.support) {
            workdir::create(&work, file).during("lay out the test's files")?;
        }
        let stdin =
            std::fs::write(&stdin, &test.stdin).and_then(|()| std::fs::File::open(stdin)).during("store stdin")?;
        let writable = [&[folder.into(), "/dev/null".into()], &setup.allow_write[..]].concat();
        let ruleset = (!setup.unconfined).then(|| confine::files::ruleset(&writable, false)).transpose()?;
        let home = folder.to_string_lossy();
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let launch = Launch {
            program: &setup.program,
            name: setup.name.as_deref(),
            arguments: &test.args,
            environment: &initial_stack::environment(&host::plain_variables(setup, &home, &home), test),
            folder: &work,
            streams: [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
            ruleset: ruleset.as_ref().map(AsFd::as_fd),
        };
        let (step, error) = launch.replace_this_process();
        Ok(explain(&setup.program, step, error))
    };
    attempt().unwrap_or_else(|error| error)
}
