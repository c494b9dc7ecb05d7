//! The emulator's speed on real programs, beside the processor's: `cargo bench --bench emulator`.

#[path = "../emulation/subject.rs"]
mod subject;

use std::time::Instant;

use nix::time::ClockId;
use spandrel_emulator::{Machine, Stop, Watch};
use spandrel_ptrace_tracer::Start;
use subject::{PATIENCE, Subject, machine_with_input, run_on, spread, test};

const ROUNDS: usize = 3;
const CARVED_CALLS: usize = 30;
const RUNS_PER_ROUND: u32 = 100;
/// A unit that needs more than this is cut short.
const UNIT_BUDGET: u64 = 1 << 16;

fn cpu_seconds(action: impl FnOnce()) -> f64 {
    let now = || std::time::Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let before = now();
    action();
    (now() - before).as_secs_f64()
}

fn least(round: impl FnMut() -> f64) -> f64 {
    std::iter::repeat_with(round).take(ROUNDS).fold(f64::INFINITY, f64::min)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The seconds that a system run takes when it finds nothing new.
fn system_run(subject: &mut Subject) -> f64 {
    let edges = subject.tracer.run(&subject.test, PATIENCE).unwrap().new_edges;
    subject.tracer.learn(&edges);
    least(|| {
        let began = Instant::now();
        subject.tracer.run(&subject.test, PATIENCE).unwrap();
        began.elapsed().as_secs_f64()
    })
}

fn counting_edges(mut machine: Machine) -> Machine {
    machine.watch(Watch { edges: true, ..Watch::default() });
    machine
}

/// Each round starts on a new machine, so translation counts too.
fn whole_run(program: &str, args: &[&str], stdin: &str) {
    let mut subject = Subject::new(program, test(args, stdin, &[]));
    let (native, entry, mut work) = (system_run(&mut subject), subject.carve(Start::Entry), 0);
    let emulated = least(|| {
        cpu_seconds(|| {
            let mut machine = counting_edges(machine_with_input(&entry, &subject.test));
            machine.snapshot();
            assert_eq!(run_on(&mut machine), Stop::Exited { code: 0 });
            work = machine.work();
        })
    });
    let millions = work as f64 / 1e6;
    let [emulated, native] = [emulated, native].map(|seconds| millions / seconds);
    println!("{program:10}{millions:14.1}{emulated:14.0}{native:14.0}{:14.0}", native / emulated);
}

fn units(program: &str, args: &[&str], stdin: &str) {
    let mut subject = Subject::new(program, test(args, stdin, &[]));
    let (system, entry) = (system_run(&mut subject), subject.carve(Start::Entry));
    let calls = subject.calls(&entry);
    let (mut first, mut again, mut work) = (Vec::new(), Vec::new(), Vec::new());
    for (function, call) in spread(&calls, CARVED_CALLS).into_iter().map(|index| calls[index]) {
        let context = subject.carve(Start::Call { function, call });
        let new_machine = || counting_edges(machine_with_input(&context, &subject.test));
        first.push(least(|| cpu_seconds(|| _ = new_machine().run(UNIT_BUDGET))));
        let mut machine = new_machine();
        let start = machine.snapshot();
        let mut rerun = |_| {
            machine.restore(start);
            machine.run(UNIT_BUDGET);
            machine.take_edges(|_, _| {});
        };
        again.push(least(|| cpu_seconds(|| (0..RUNS_PER_ROUND).for_each(&mut rerun))) / f64::from(RUNS_PER_ROUND));
        work.push(machine.work() as f64 / ROUNDS as f64 / f64::from(RUNS_PER_ROUND));
    }
    let [first, again, system] = [median(first), median(again), system].map(|seconds| seconds * 1e6);
    println!("{program:10}{:14.0}{first:14.1}{again:14.2}{system:14.0}{:14.0}", median(work), system / again);
}

fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n{:10}{}", "", columns.iter().map(|column| format!("{column:>14}")).collect::<String>());
}

fn main() {
    let table =
        |rows: u64| (0..rows).map(|row| format!("w{:x}:{}:text\n", row * 7919 % 1009, row * row % 977)).collect();
    let (long, short): (String, String) = (table(20_000), table(3));
    let query = |rows| format!("select count(distinct value * value % 977 || 'x') from generate_series(1, {rows});");

    heading("Whole runs, in millions of instructions", &["run", "emulated /s", "native /s", "times slower"]);
    whole_run("cut", &["-d:", "-f2"], &long);
    whole_run("sed", &["s/:[0-9]*/<&>/"], &long[..long.len() / 10]);
    whole_run("b2sum", &[], &long.repeat(4));
    whole_run("sort", &["-t:", "-k2n"], &long[..long.len() / 4]);
    whole_run("sqlite3", &[], &query(10_000));
    whole_run("python3", &["-S", "-c", "print(len({str(n * n % 977) for n in range(10000)}))"], "");

    let columns = ["instructions", "first run µs", "next run µs", "system run µs", "times quicker"];
    heading("The median carved call, to its return", &columns);
    units("cut", &["-d:", "-f2"], &short);
    units("sed", &["s/:[0-9]*/<&>/"], &short);
    units("sqlite3", &[], &query(3));
}
