//! The ways in which an emulated run is held against a real one.

use std::collections::{BTreeMap, BTreeSet};

use spandrel_context::{Context, Edge, Gpr, PAGE_SIZE, Part};
use spandrel_core::{outcome::Ending, system_test::SystemTest};
use spandrel_emulator::{Machine, Stop, Watch, Word};
use spandrel_expr::Model;
use spandrel_ptrace_tracer::{Start, Survey};

use crate::subject::{PATIENCE, Subject, machine_with_input, run_on, spread};

pub(crate) fn survey(subject: &mut Subject) -> Survey {
    let survey = subject.tracer.survey(&subject.test, PATIENCE).unwrap();
    // So that carves need not stop at each of them again.
    subject.tracer.learn(&survey.edges);
    survey
}

/// Runs to the end, which must be the real run's, with the same output, and the same ways of jumps and choices as often.
#[track_caller]
fn assert_same_run(subject: &Subject, machine: &mut Machine, real: &Survey) {
    machine.watch(Watch { edges: true, ..Watch::default() });
    let Ending::Exited { code } = real.run.ending else { panic!("the real run ended so: {:?}", real.run) };
    assert_eq!(run_on(machine), Stop::Exited { code });
    assert_eq!(machine.output().escape_ascii().to_string(), real.stdout.escape_ascii().to_string());

    // The tracer leaves out code that it is not sure of, such as PLT stubs.
    let is_branch = |edge: &Edge| edge.bucket == 0 && !edge.is_block() && subject.tracer.can_see(*edge);
    let mut counts = BTreeMap::new();
    machine.take_edges(|edge, count| counts.extend(is_branch(&edge).then_some((edge, count))));
    let counted = real.edges.chunk_by(|one, next| next.bucket > one.bucket).filter(|buckets| buckets.len() > 1);
    for buckets in counted {
        assert_eq!(counts.get(&buckets[0]).map(|&count| buckets[0].taken(count)).as_ref(), buckets.last());
    }
    let mut ours: BTreeSet<Edge> = counts.into_keys().collect();
    let blocks: BTreeSet<Edge> = real.edges.iter().copied().filter(|edge| edge.is_block()).collect();
    let real: BTreeSet<Edge> = real.edges.iter().copied().filter(is_branch).collect();
    assert!(!real.is_empty());
    // Where a trap must sit on the jump itself, the tracer lifts it in a busy loop and then sees only the other block.
    let jumps: BTreeSet<_> = real.iter().map(|edge| edge.source()).collect();
    let is_hidden = |edge: &Edge| jumps.contains(&edge.source()) && blocks.contains(&Edge::block(edge.target()));
    let hidden: Vec<Edge> = ours.difference(&real).copied().filter(is_hidden).take(real.len() / 1000).collect();
    ours.retain(|edge| !hidden.contains(edge));
    let [invented, missed] = [&ours - &real, &real - &ours].map(|edges| edges.into_iter().take(5).collect::<Vec<_>>());
    assert!(invented.is_empty() && missed.is_empty(), "invented {invented:x?}\nmissed {missed:x?}");
}

/// All general registers, the low halves of the vector registers, and all writable memory.
fn assert_same_state(machine: &mut Machine, real: &Context, what: &str) {
    use Gpr::*;
    for register in [Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15] {
        // A system call leaves the flags in r11, and the emulator does not keep the auxiliary carry.
        let ignored = if register == R11 { 0x10 } else { 0 };
        assert_eq!(machine.register(register).bits | ignored, real.register(register) | ignored, "{register:?} {what}");
    }
    for (index, vector) in (0..).zip(&real.registers.vector) {
        assert_eq!(machine.float_register(index).bits.to_le_bytes(), vector[..8], "xmm{index} {what}");
    }
    let is_writable = |address: &u64| real.region(*address).is_some_and(|region| region.writable);
    let pages = real.pages.iter().map(|page| page.address).chain(machine.touched_pages());
    for page in pages.filter(is_writable).collect::<BTreeSet<u64>>() {
        let (mut ours, real) = ([0; PAGE_SIZE], real.page(page).unwrap());
        machine.read_bytes(page, &mut ours).unwrap();
        if ours != *real {
            let offset = (0..PAGE_SIZE).find(|&offset| ours[offset] != real[offset]).unwrap() / 8 * 8;
            let [ours, real] = [&ours, real].map(|bytes| &bytes[offset..][..8]);
            panic!("{:#x} holds {ours:x?}, not {real:x?}, {what}", page + offset as u64);
        }
    }
}

/// Emulates the whole run. Then carves `count` calls, and emulates from each to the next.
pub(crate) fn check_run_and_calls(subject: &mut Subject, count: usize) {
    let (real, entry) = (survey(subject), subject.carve(Start::Entry));
    assert_same_run(subject, &mut Machine::new(&entry), &real);

    let calls = subject.calls(&entry);
    let (mut from, mut from_index) = (entry, 0);
    for index in spread(&calls, count) {
        let (function, call) = calls[index];
        let to = subject.carve(Start::Call { function, call });
        let mut machine = machine_with_input(&from, &subject.test);
        machine.hook(to.registers.rip);
        let what = format!("at call {call} of {function:x?}");
        for _ in calls[from_index..=index].iter().filter(|(called, _)| *called == function) {
            assert_eq!(run_on(&mut machine), Stop::Hook(to.registers.rip), "{what}");
        }
        assert_same_state(&mut machine, &to, &what);
        (from, from_index) = (to, index);
    }
    assert!(from_index > 0, "no call was carved");
}

/// Carves the subject's test, and emulates each of `others` from that, on one machine. Arguments keep their lengths.
pub(crate) fn check_off_the_record(subject: &mut Subject, others: &[SystemTest]) {
    let entry = subject.carve(Start::Entry);
    let mut machine = machine_with_input(&entry, &subject.test);
    let start = machine.snapshot();
    for other in others {
        machine.restore(start);
        for part in (0..other.files.len() as u32).map(Part::File).chain([Part::Stdin]) {
            machine.bind_bytes(part, other.part(part).unwrap());
        }
        for &(part, address) in entry.strings.iter().filter(|(part, _)| matches!(part, Part::Arg(_))) {
            assert_eq!(other.part(part).unwrap().len(), subject.test.part(part).unwrap().len());
            machine.write_bytes(address, other.part(part).unwrap()).unwrap();
        }
        subject.test = other.clone();
        let real = survey(subject);
        assert_same_run(subject, &mut machine, &real);
    }
}

/// Emulates with stdin as variables. The path must hold for that input, and for each of `others` just if it is
/// marked as going the same way.
pub(crate) fn check_symbolic_stdin(subject: &mut Subject, others: &[(&[u8], bool)]) {
    let (real, entry) = (survey(subject), subject.carve(Start::Entry));
    let mut machine = machine_with_input(&entry, &subject.test);
    let variables: Vec<_> = subject.test.stdin.iter().map(|_| machine.exprs_mut().new_var(8)).collect();
    let model_of = |bytes: &[u8]| {
        let mut model = Model::new();
        variables.iter().zip(bytes).for_each(|(&variable, &byte)| model.set(variable, byte.into()));
        model
    };
    machine.set_model(&model_of(&subject.test.stdin));
    let words: Vec<Word> = variables.iter().map(|&variable| machine.word(machine.exprs().var(variable))).collect();
    machine.bind_variables(Part::Stdin, words.into_iter().enumerate());
    assert_same_run(subject, &mut machine, &real);
    for &(other, same_way) in [(&subject.test.stdin[..], true)].iter().chain(others) {
        let model = model_of(other);
        let holds = machine.path().iter().all(|&condition| machine.exprs().eval(condition, &model) == 1);
        assert_eq!(holds, same_way, "{} with {:?}", other.escape_ascii(), machine.take_tally());
    }
}
