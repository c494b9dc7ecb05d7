//! Which files tests need beyond what every run may read.

use std::{path::PathBuf, time::Duration};

use spandrel_core::{outcome::Ending, system_test::SystemTest};

use crate::{
    error::{During, StartError},
    executor::exec,
    modules::Executed,
    purpose::{DRY_RUN_LIMIT, Purpose, RunSpec},
    setup::Setup,
    supervisor::Trace,
    target::Target,
};

/// Paths have their links resolved, and are sorted.
#[derive(Clone, Debug)]
pub struct FileUse {
    pub ending: Ending,
    /// It may hold private data.
    pub stdout: Vec<u8>,
    /// Programs, scripts and libraries, with what was installed beside them. A tracer finds these for itself in its dry run.
    pub code: Vec<PathBuf>,
    /// The other files that were read.
    pub read: Vec<PathBuf>,
    pub listed: Vec<PathBuf>,
    /// What was looked for in the working directory, and is not there.
    pub missing: Vec<PathBuf>,
}

/// Makes lenient runs that change nothing outside, whatever the setup allows.
pub struct FileFinder(Target);

impl FileFinder {
    pub fn start(setup: &Setup) -> Result<Self, StartError> {
        exec::check_program(&setup.program)?;
        // Otherwise a run's orphans go to init, which in a container may never reap them.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let allow_read = setup
            .allow_read
            .iter()
            .cloned()
            .chain(setup.allow_write.iter().flat_map(|path| path.canonicalize()))
            .collect();
        let setup = Setup { allow_read, allow_write: Vec::new(), unconfined: false, lenient: true, ..setup.clone() };
        Target::new(&setup).map(Self)
    }

    pub fn find(&mut self, test: &SystemTest, timeout: Duration) -> Result<FileUse, StartError> {
        let spec = RunSpec::new(test, timeout.max(DRY_RUN_LIMIT), Purpose::ListFiles);
        let variables = self.0.plain_variables.clone();
        let Trace { ending, recording, .. } = exec::run(&mut self.0, spec, &variables)?.0;
        let ending = ending.expect("the run is not parked");
        let stdout = self.0.files.streams.stdout().during("read the program's stdout")?;
        let mut readable = self.0.rules.readable.clone();
        let usual = readable.trees.len();
        readable.add_code(recording.executed.iter().flat_map(Executed::files));
        let private = recording.opened.found.into_iter().filter(|path| path.is_absolute() && !readable.holds(path));
        // A device could be the user's terminal.
        let (listed, read) = private.filter(|path| path.is_dir() || path.is_file()).partition(|path| path.is_dir());
        let mut code = readable.trees.split_off(usual);
        code.sort();
        Ok(FileUse { ending, stdout, code, read, listed, missing: recording.opened.missing.into_iter().collect() })
    }
}
