//! Starts the program confined, but for a tracer other than ours.

use std::{
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use spandrel_core::{port::Port, system_test::SystemTest};

use crate::{
    confine::{self, readable::Readable},
    driver::Callee,
    error::{During, StartError},
    executor::exec::explain,
    files::workdir,
    initial_stack,
    launch::Launch,
    network::playback,
    setup::Setup,
    target,
};

/// The file to name to a debugger. For a library, that is a driver which is written into `folder`.
pub fn debugged_program(setup: &Setup, folder: &Path) -> Result<PathBuf, StartError> {
    program_in(folder, setup, &mut Vec::new())
}

fn program_in(folder: &Path, setup: &Setup, environment: &mut Vec<Vec<u8>>) -> Result<PathBuf, StartError> {
    Ok(match Callee::of(setup)? {
        Some(callee) => callee.store(folder, environment).during("store the driver")?,
        None => setup.program.clone(),
    })
}

/// Replaces this process by the program, for a debugger that has started it. `folder` is empty, and gets the
/// test's files. No tracer of ours answers the program's calls, so what it would have judged is refused.
/// `Setup::allow_read` must name the program's libraries.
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
        let writable = [vec![folder.into()], confine::files::devices(&[]), setup.allow_write.clone()].concat();
        let ruleset = (!setup.unconfined)
            .then(|| {
                confine::files::ruleset(
                    &writable,
                    Some(&Readable::new(setup)),
                    setup.port.as_ref().and_then(Port::number),
                )
            })
            .transpose()?;
        let home = folder.to_string_lossy();
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let mut environment = initial_stack::environment(&target::plain_variables(setup, &home, &home), test);
        let launch = Launch {
            program: &program_in(folder, setup, &mut environment)?,
            name: setup.name.as_ref().unwrap_or(&setup.program),
            passed: None,
            arguments: &test.args,
            environment: &environment,
            folder: &work,
            streams: [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
            ruleset: ruleset.as_ref().map(AsFd::as_fd),
            is_server: setup.port.is_some(),
            has_fixed_addresses: true,
        };
        if let Some(port) = &setup.port {
            playback::start(port, test, &work)
                .during("give the server a network of its own; use the alarm's run.sh")?;
        }
        let (step, error) = launch.replace_this_process();
        Ok(explain(&setup.program, step, error))
    };
    attempt().unwrap_or_else(|error| error)
}
