//! The program under test, and all that lasts from one of its runs to the next, apart from processes.

use std::path::{self, PathBuf};

use spandrel_core::system_test::Variable;

use crate::{
    binaries::Binaries,
    carve::Carver,
    driver::Driver,
    error::{During, StartError},
    files::{
        Files,
        scratch::{HOME, SHOWN_ROOT, TEMPORARY},
    },
    kernel::ticker::Ticker,
    policy::Rules,
    sanitizers,
    setup::Setup,
};

/// Resolves every symbol at the start, so that no unit runs into the loader.
pub(crate) const BIND_NOW: &str = "LD_BIND_NOW";
/// Leaves the string functions only SSE2, which is the same on every machine and simpler to emulate.
const PLAIN_STRING_FUNCTIONS: &str = "glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD,\
    -AVX_Fast_Unaligned_Load,-BMI1,-BMI2,-ERMS,-FMA,-SSE4_1,-SSE4_2,-SSSE3,-XSAVEC";

pub(crate) struct Target {
    pub program: PathBuf,
    /// `argv[0]`, if it is not the program's path.
    pub name: Option<PathBuf>,
    pub leading_args: Vec<Vec<u8>>,
    pub clock_seconds: u64,
    /// Which world a run that begins with `execve` gets. 0 is the usual one.
    pub world: u32,
    /// See `Setup::keeps_stderr`.
    pub keeps_stderr: bool,
    pub keeps_output: bool,
    /// The environment of a plain run.
    pub plain_variables: Vec<Variable>,
    pub variables: Vec<Variable>,
    pub files: Files,
    pub rules: Rules,
    pub binaries: Binaries,
    pub carver: Carver,
    pub ticker: Ticker,
    /// The request of a server's last run, and how much of its stdout had come before each message.
    pub last_dialogue: (Vec<u8>, Vec<usize>),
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
    let mut variables = with_defaults(&setup.env, &[("HOME", home), ("TMPDIR", temporary), ("GOTRACEBACK", "crash")]);
    sanitizers::add_options(&mut variables);
    variables
}

impl Target {
    pub(crate) fn new(setup: &Setup) -> Result<Self, StartError> {
        let files = Files::new(&setup.support)?;
        let plain_variables =
            plain_variables(setup, &format!("{SHOWN_ROOT}/{HOME}"), &format!("{SHOWN_ROOT}/{TEMPORARY}"));
        Ok(Self {
            program: path::absolute(&setup.program)
                .map_err(|source| StartError::Exec { program: setup.program.clone(), source })?,
            name: setup.name.clone(),
            clock_seconds: setup.clock_seconds,
            leading_args: setup.leading_args.clone(),
            world: 0,
            keeps_stderr: setup.keeps_stderr,
            keeps_output: setup.keeps_output,
            variables: with_defaults(&plain_variables, &[(BIND_NOW, "1"), ("GLIBC_TUNABLES", PLAIN_STRING_FUNCTIONS)]),
            plain_variables,
            rules: Rules::new(setup, &files.workdir.scratch)?,
            files,
            binaries: Binaries { driver: Driver::of(setup)?, ..Binaries::default() },
            carver: Carver::default(),
            last_dialogue: Default::default(),
            ticker: Ticker::new().during("create a timer")?,
        })
    }

    pub(crate) fn binds_now(&self) -> bool {
        self.variables.iter().any(|variable| variable.name == BIND_NOW.as_bytes())
    }
}
