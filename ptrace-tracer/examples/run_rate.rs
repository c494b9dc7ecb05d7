//! Prints how many system runs a second the tracer makes of one test, next to plain `fork` and `execve`.
//!
//!     taskset -c 0 cargo run --release -p spandrel-ptrace-tracer --example run_rate -- STDIN_FILE PROGRAM [ARG...]

use std::{
    env,
    error::Error,
    fs::{self, File},
    os::unix::ffi::OsStringExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use spandrel_core::{
    heap_error::Guard,
    system_test::{SystemTest, Variable},
};
use spandrel_ptrace_tracer::{Setup, Start, Tracer, Watch};

const LIMIT: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_millis(20);
const ROUNDS: usize = 25;

/// The best of many short rounds, which other work on the machine disturbs least.
fn rate(mut run: impl FnMut() -> Result<(), Box<dyn Error>>) -> Result<f64, Box<dyn Error>> {
    let mut best = 0f64;
    for _ in 0..ROUNDS {
        let (began, mut runs) = (Instant::now(), 0);
        while began.elapsed() < ROUND {
            run()?;
            runs += 1;
        }
        best = best.max(f64::from(runs) / began.elapsed().as_secs_f64());
    }
    Ok(best)
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<_> = env::args_os().skip(1).collect();
    let [stdin, program, args @ ..] = &words[..] else {
        return Err("usage: run_rate STDIN_FILE PROGRAM [ARG...]".into());
    };
    let test = SystemTest {
        args: args.iter().cloned().map(OsStringExt::into_vec).collect(),
        stdin: fs::read(stdin)?,
        ..SystemTest::default()
    };
    let env = env::var_os("LANG")
        .map(|value| Variable { name: "LANG".into(), value: value.into_vec() })
        .into_iter()
        .collect();
    let began = Instant::now();
    let mut tracer =
        Tracer::start(&Setup { program: program.into(), env, dry_run: Some(test.clone()), ..Setup::default() })?;
    println!("start-up: {:.0?}", began.elapsed());
    tracer.shortfalls().iter().for_each(|(reason, count)| println!("{reason}: {count}"));
    let survey = tracer.survey(&test, LIMIT)?;
    println!("{:?} with {} edges", survey.run.ending, survey.edges.len());
    let first = tracer.run(&test, LIMIT)?;
    tracer.learn(&[survey.edges.clone(), first.new_edges].concat());

    let plain = rate(|| {
        Command::new(program)
            .args(args)
            .stdin(File::open(stdin)?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        Ok(())
    })?;
    let show = |name: &str, rate: f64| println!("{name:>10}: {rate:6.0} a second, {:.2} times plain", rate / plain);
    show("plain", plain);
    show("run", rate(|| Ok(tracer.run(&test, LIMIT).map(drop)?))?);
    show("survey", rate(|| Ok(tracer.survey(&test, LIMIT).map(drop)?))?);
    let watch = Watch { start: Start::Entry, probes: Vec::new(), goal: survey.edges.first().copied() };
    show("watch", rate(|| Ok(tracer.watch(&test, LIMIT, &watch).map(drop)?))?);
    show("carve", rate(|| Ok(tracer.carve(&test, LIMIT, Start::Entry).map(drop)?))?);
    if tracer.checks_heap() {
        show("checked", rate(|| Ok(tracer.run_checked(&test, LIMIT, Guard::After, &|_| false).map(drop)?))?);
    }
    Ok(())
}
