//! Starts the program confined, but for a tracer other than ours.

use std::{io, os::fd::AsFd, path::Path};

use spandrel_core::system_test::SystemTest;

use crate::{
    confine::{self, readable::Readable},
    error::{During, StartError},
    executor::exec::explain,
    files::workdir,
    initial_stack,
    launch::Launch,
    setup::Setup,
    target,
};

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
            .then(|| confine::files::ruleset(&writable, Some(&Readable::new(setup)), false))
            .transpose()?;
        let home = folder.to_string_lossy();
        let (stdout, stderr) = (io::stdout(), io::stderr());
        let launch = Launch {
            program: &setup.program,
            name: setup.name.as_deref(),
            arguments: &test.args,
            environment: &initial_stack::environment(&target::plain_variables(setup, &home, &home), test),
            folder: &work,
            streams: [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()],
            ruleset: ruleset.as_ref().map(AsFd::as_fd),
            has_fixed_addresses: true,
        };
        let (step, error) = launch.replace_this_process();
        Ok(explain(&setup.program, step, error))
    };
    attempt().unwrap_or_else(|error| error)
}
