//! Prints how many system runs a second the tracer makes of one test, next to plain `fork` and `execve`.
//!
//!     taskset -c 0 cargo run --release -p spandrel-ptrace-tracer --example run_rate -- INPUT PROGRAM [ARG...]
//!
//! The input is the program's stdin, and the file that `@@` stands for.

use std::{
    env,
    error::Error,
    ffi::OsStr,
    fs::{self, File},
    os::unix::ffi::OsStringExt,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use spandrel_core::{
    heap_error::Guard,
    system_test::{FileKind, SystemTest, TestFile, Variable},
};
use spandrel_ptrace_tracer::{Screened, Screening, Setup, Start, Tracer, Watch};

const LIMIT: Duration = Duration::from_secs(5);
const ROUND: Duration = Duration::from_millis(20);
const ROUNDS: usize = 25;
const BATCH: usize = 256;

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

/// As a campaign does it: those that a quick run cannot settle get a fresh process.
fn screen_all(tracer: &mut Tracer, tests: &[SystemTest]) -> Result<(), Box<dyn Error>> {
    let mut verdicts = vec![None; tests.len()];
    for (index, test) in tests.iter().enumerate() {
        if verdicts[index].is_none() {
            tracer.screen(Screening::Coverage, &tests[index..], &mut verdicts[index..], LIMIT)?;
        }
        if let Some(Screened::NeedsFork(_)) = verdicts[index] {
            let run = tracer.run(test, LIMIT)?;
            tracer.learn(&run.new_edges);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let words: Vec<_> = env::args_os().skip(1).collect();
    let [stdin, program, args @ ..] = &words[..] else {
        return Err("usage: run_rate INPUT PROGRAM [ARG...]".into());
    };
    let with_input =
        |path: &OsStr| Vec::from_iter(args.iter().map(|arg| if arg == "@@" { path } else { arg }.to_owned()));
    let bytes = fs::read(stdin)?;
    let file = TestFile { path: "input".into(), kind: FileKind::Plain, bytes: bytes.clone() };
    let test = SystemTest {
        args: with_input("input".as_ref()).into_iter().map(OsStringExt::into_vec).collect(),
        files: Vec::from_iter(args.contains(&"@@".into()).then(|| file.clone())),
        stdin: bytes,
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
            .args(with_input(stdin))
            .stdin(File::open(stdin)?)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()?;
        Ok(())
    })?;
    let show = |name: &str, rate: f64| println!("{name:>10}: {rate:6.0} a second, {:.2} times plain", rate / plain);
    show("plain", plain);
    // Tests that all had the same files would get a snapshot past the reading of those.
    let (mut tests, mut serial) = (vec![test.clone(); BATCH], 0u64);
    tests.iter_mut().for_each(|test| test.files.push(TestFile { path: "unread".into(), ..file.clone() }));
    let mut quick = || {
        for unread in tests.iter_mut().filter_map(|test| test.files.last_mut()) {
            serial += 1;
            unread.bytes.splice(.., serial.to_le_bytes());
        }
        screen_all(&mut tracer, &tests)
    };
    show("quick", BATCH as f64 * rate(&mut quick)?);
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
