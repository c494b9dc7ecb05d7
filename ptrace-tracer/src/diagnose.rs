//! What this machine allows, found by trying it.

use std::time::Duration;

use spandrel_core::{heap_error::Guard, outcome::Ending, system_test::SystemTest};

use crate::{
    confine,
    files::scratch,
    report::Start,
    setup::Setup,
    tracer::{RANDOM_ADDRESSES, Tracer},
};

/// Every Linux system has it.
const PROBE: &str = "/bin/sh";
const PROBE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Works,
    /// Campaigns run, but lose something.
    Limited,
    Broken,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub name: &'static str,
    pub verdict: Verdict,
    /// What was found and, unless it works, what is lost and how to fix it.
    pub detail: String,
}

fn check(name: &'static str, outcome: Result<String, String>, otherwise: Verdict) -> Check {
    match outcome {
        Ok(detail) => Check { name, verdict: Verdict::Works, detail },
        Err(detail) => Check { name, verdict: otherwise, detail },
    }
}

fn probe_test() -> SystemTest {
    SystemTest { args: vec!["-c".into(), "read line".into()], stdin: "line\n".into(), ..SystemTest::default() }
}

fn start_and_run(unconfined: bool) -> Result<Tracer, String> {
    let without_pointer =
        |error: &dyn ToString| error.to_string().split(". See `").next().unwrap_or_default().to_owned();
    let mut tracer = Tracer::start(&Setup { program: PROBE.into(), unconfined, ..Setup::default() })
        .map_err(|error| without_pointer(&error))?;
    match tracer.run(&probe_test(), PROBE_LIMIT).map_err(|error| without_pointer(&error))?.ending {
        Ending::Exited { code: 0 } => Ok(tracer),
        ending => Err(format!("{PROBE} ended with {ending:?}")),
    }
}

fn tracing_fault(cause: String) -> String {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").ok();
    let remedy = match scope.and_then(|scope| scope.trim().parse().ok()) {
        Some(2..) => "set the sysctl kernel.yama.ptrace_scope to 1",
        Some(0..2u8) | None => {
            "Spandrel needs Linux 5.11, /proc, ptrace and seccomp, and cannot run under strace -f or an emulator"
        }
    };
    format!("{cause}; {remedy}")
}

fn confinement() -> Result<String, String> {
    const REMEDY: &str = "use Linux 5.13 or later with landlock in the boot option lsm=, or pass --unconfined";
    let abi = confine::files::abi().ok_or_else(|| format!("the kernel does not offer Landlock; {REMEDY}"))?;
    start_and_run(false)
        .map(|_| format!("Landlock ABI {abi} and seccomp"))
        .map_err(|cause| format!("{cause}; {REMEDY}"))
}

fn carving(tracer: &mut Tracer) -> Result<String, String> {
    let carved = tracer.carve(&probe_test(), PROBE_LIMIT, Start::Entry).map_err(|error| error.to_string());
    carved
        .and_then(|(_, context)| {
            context.map(|_| "a process's memory can be read".into()).map_err(|error| error.to_string())
        })
        .map_err(|cause| format!("{cause}; only mutation will work until /proc/PID/pagemap can be read"))
}

fn addresses(tracer: &Tracer) -> Result<String, String> {
    if tracer.shortfalls().iter().all(|(reason, _)| reason != RANDOM_ADDRESSES) {
        return Ok("the same in every run".into());
    }
    Err("they stay random, so a resumed campaign may take another course; in Docker, allow personality(ADDR_NO_RANDOMIZE) \
         in the seccomp profile"
        .into())
}

fn heap_checks(tracer: &mut Tracer) -> Result<String, String> {
    match tracer.run_checked(&probe_test(), PROBE_LIMIT, Guard::After, &|_| false) {
        Ok(checked) if checked.guarded > 0 => Ok("blocks get guard pages".into()),
        Ok(_) => {
            Err("no block was guarded, so silent heap errors go unseen; set TMPDIR to a folder that is not noexec"
                .into())
        }
        Err(error) => Err(format!("{error}; lift any limit on address space (ulimit -v)")),
    }
}

fn scratch_folder() -> Result<String, String> {
    let folder = scratch::parent_folder(false);
    match folder == std::path::Path::new(scratch::IN_MEMORY) {
        true => Ok(format!("in memory, under {}", folder.display())),
        false => Err(format!("under {}, which may be slow; make {} writable", folder.display(), scratch::IN_MEMORY)),
    }
}

pub fn diagnose() -> Vec<Check> {
    let mut tracer = match start_and_run(true) {
        Ok(tracer) => tracer,
        Err(cause) => return vec![check("tracing", Err(tracing_fault(cause)), Verdict::Broken)],
    };
    let mut checks = vec![
        check("tracing", Ok("programs run under ptrace".into()), Verdict::Broken),
        check("confinement", confinement(), Verdict::Broken),
        check("carving", carving(&mut tracer), Verdict::Limited),
        check("addresses", addresses(&tracer), Verdict::Limited),
        check("working directories", scratch_folder(), Verdict::Limited),
    ];
    if tracer.checks_heap() {
        checks.push(check("heap checks", heap_checks(&mut tracer), Verdict::Limited));
    }
    checks
}
