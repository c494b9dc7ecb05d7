//! What lasts from one run to the next, apart from processes.

use std::{
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::{self, PathBuf},
};

use spandrel_core::system_test::{FileKind, SystemTest, Variable};

use crate::{
    Module, RunError, Setup, StartError,
    carve::CarveCache,
    confine,
    coverage::Coverage,
    error::During,
    kernel::ticker::Ticker,
    launch::{Launch, Launched},
    modules::Images,
    scratch::{self, HOME, SHOWN_ROOT, Scratch, TEMPORARY, WORK},
    streams::Streams,
    workdir::Workdir,
};

/// Resolves every symbol at the start, so that no unit runs into the loader.
pub(crate) const BIND_NOW: &str = "LD_BIND_NOW";
/// Leaves the string functions only SSE2, which is the same on every machine and simpler to emulate.
const PLAIN_STRING_FUNCTIONS: &str = "glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,\
    -AVX_Fast_Unaligned_Load,-BMI1,-BMI2,-ERMS,-FMA,-SSE4_1,-SSE4_2,-SSSE3,-XSAVEC";

pub(crate) struct Host {
    pub program: PathBuf,
    name: Option<PathBuf>,
    pub clock_seconds: u64,
    /// The port that a server asks for.
    pub port: Option<u16>,
    /// The environment of a plain run.
    pub plain_variables: Vec<Variable>,
    pub variables: Vec<Variable>,
    pub workdir: Workdir,
    pub streams: Streams,
    /// What the program may change, with links resolved.
    pub writable: Vec<PathBuf>,
    ruleset: Option<OwnedFd>,
    pub fresh_files: FreshFiles,
    pub ticker: Ticker,
    pub modules: Vec<Module>,
    pub coverage: Coverage,
    /// Some covered module is not there at the fork point, so each `execve` and `dlopen` must be looked at.
    pub has_late_modules: bool,
    pub images: Images,
    pub carve_cache: CarveCache,
}

/// Tells the files that are made for or by a run, whose numbers and times differ each time, from all others.
pub(crate) struct FreshFiles {
    devices: Vec<u64>,
    /// None of them has changed before this second.
    pub since: i64,
}

impl FreshFiles {
    fn new(scratch: &Scratch, streams: &Streams) -> io::Result<Self> {
        let root = scratch.root().metadata()?;
        let pipe = std::fs::File::from(OwnedFd::from(io::pipe()?.0)).metadata()?;
        // File systems round times down, and not all to the same step.
        Ok(Self { devices: vec![root.dev(), streams.ids[0].0, pipe.dev()], since: root.ctime().min(pipe.ctime()) - 2 })
    }

    pub(crate) fn contains(&self, device: u64, changed_seconds: i64) -> bool {
        changed_seconds >= self.since && self.devices.contains(&device)
    }
}

fn with_defaults(given: &[Variable], defaults: &[(&str, &str)]) -> Vec<Variable> {
    let missing = defaults.iter().filter(|(name, _)| given.iter().all(|variable| variable.name != name.as_bytes()));
    given
        .iter()
        .cloned()
        .chain(missing.map(|&(name, value)| Variable { name: name.into(), value: value.into() }))
        .collect()
}

pub(crate) fn plain_variables(setup: &Setup, home: &str, temporary: &str) -> Vec<Variable> {
    let defaults = [
        ("HOME", home),
        ("TMPDIR", temporary),
        // A finding would otherwise be a plain exit, and the leak check cannot run under ptrace.
        ("ASAN_OPTIONS", "detect_leaks=0:abort_on_error=1"),
        ("GOTRACEBACK", "crash"),
    ];
    with_defaults(&setup.env, &defaults)
}

impl Host {
    pub(crate) fn new(setup: &Setup) -> Result<Self, StartError> {
        let must_execute = setup.support.iter().any(|file| file.kind == FileKind::Executable);
        let scratch = Scratch::create(&scratch::parent_folder(must_execute)).during("create a scratch folder")?;
        let streams = Streams::new().during("create the program's stdin and stdout")?;

        let mut writable = scratch.folders().to_vec();
        for path in &setup.allow_write {
            writable.push(path.canonicalize().map_err(|source| StartError::AllowWrite { path: path.clone(), source })?);
        }
        let with_devices = [&writable[..], &["/dev/null".into()]].concat();
        let ruleset =
            (!setup.unconfined).then(|| confine::files::ruleset(&with_devices, setup.port.is_some())).transpose()?;

        let plain_variables =
            plain_variables(setup, &format!("{SHOWN_ROOT}/{HOME}"), &format!("{SHOWN_ROOT}/{TEMPORARY}"));
        Ok(Self {
            program: path::absolute(&setup.program)
                .map_err(|source| StartError::Exec { program: setup.program.clone(), source })?,
            name: setup.name.clone(),
            clock_seconds: setup.clock_seconds,
            port: setup.port,
            variables: with_defaults(&plain_variables, &[(BIND_NOW, "1"), ("GLIBC_TUNABLES", PLAIN_STRING_FUNCTIONS)]),
            plain_variables,
            fresh_files: FreshFiles::new(&scratch, &streams).during("look at the scratch folder")?,
            workdir: Workdir::new(scratch, setup.support.clone()),
            streams,
            writable,
            ruleset,
            ticker: Ticker::new().during("create a timer")?,
            modules: Vec::new(),
            coverage: Coverage::default(),
            has_late_modules: false,
            images: Images::default(),
            carve_cache: CarveCache::default(),
        })
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.ruleset.is_some()
    }

    pub(crate) fn binds_now(&self) -> bool {
        self.variables.iter().any(|variable| variable.name == BIND_NOW.as_bytes())
    }

    pub(crate) fn prepare(&mut self, test: &SystemTest) -> Result<(), RunError> {
        self.workdir.lay_out(&test.files).during("lay out the test's files")?;
        self.streams.reset(&test.stdin).during("store the test's stdin")
    }

    pub(crate) fn launch(
        &self,
        arguments: &[Vec<u8>],
        environment: &[Vec<u8>],
        pipe: Option<BorrowedFd>,
        sink: Option<BorrowedFd>,
    ) -> io::Result<Launched> {
        let mut streams = self.streams.descriptors();
        streams[0] = pipe.unwrap_or(streams[0]);
        if let Some(sink) = sink {
            streams[1..].fill(sink);
        }
        let folder = &self.workdir.scratch.root().join(WORK);
        let ruleset = self.ruleset.as_ref().map(AsFd::as_fd);
        let (program, name) = (&self.program, self.name.as_deref());
        Launch { program, name, arguments, environment, folder, streams, ruleset }.start()
    }
}
