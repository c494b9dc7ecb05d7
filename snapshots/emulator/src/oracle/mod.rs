//! Every form of instruction that the emulator accepts, against the real processor: interpreted and compiled on
//! concrete values, and on variables that are given other values afterwards.

mod case;
mod forms;
mod processor;
mod world;

use std::{collections::BTreeMap, sync::Arc};

use iced_x86::{Code, Instruction, Mnemonic, RflagsBits};
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use spandrel_context::{Context, FaultKind, PAGE_SIZE, Page, Region, Registers};

use crate::{
    Machine, Stop,
    cpu::{Cpu, DIRECTION_BIT, UNUSUAL_ROUNDING},
    ir::{Condition, Slot},
    native::{self, State},
};
use case::{Addresses, Case};
use forms::{Form, below, is_accepted};
use processor::Processor;
use world::{Cell, Variable, WINDOW, World, bytes_of};

const CASES_PER_FORM: usize = 12;
/// Enough draws for that many cases, though some draws cannot be made to run alone.
const MAX_DRAWS_PER_FORM: usize = 16 * CASES_PER_FORM;

fn context(case: &Case, World { state, window }: &World) -> Context {
    let Addresses { data, code, .. } = case.at;
    let (mut code_page, mut data_page) = ([0; PAGE_SIZE], [0; PAGE_SIZE]);
    code_page[code as usize % PAGE_SIZE..][..case.code.len()].copy_from_slice(&case.code);
    data_page[WINDOW].copy_from_slice(&bytes_of(window));
    let vector = std::array::from_fn(|register| bytes_of(&state.vector[4 * register..][..4]).try_into().unwrap());
    let State { general, rflags, mxcsr, .. } = *state;
    let fs_base = case::thread_base();
    let mut context = Context {
        registers: Registers { general, rip: code, rflags, fs_base, vector, mxcsr, x87_control: 0x37f },
        ..Context::default()
    };
    for (start, bytes, executable) in [(data, data_page, false), (data + PAGE_SIZE as u64, code_page, true)] {
        let end = start + PAGE_SIZE as u64;
        context.regions.push(Region { start, end, readable: true, writable: !executable, executable });
        context.pages.push(Page { address: start, bytes: Arc::new(bytes) });
    }
    context
}

fn defined_conditions(instruction: &Instruction) -> impl Iterator<Item = Condition> {
    let narrow = instruction.op0_register().size().max(instruction.memory_size().size()) < 4;
    // A count can exceed a narrow operand, and then more is undefined.
    let undefined = instruction.rflags_undefined()
        | match instruction.mnemonic() {
            Mnemonic::Shl | Mnemonic::Sal | Mnemonic::Shr if narrow => RflagsBits::CF,
            Mnemonic::Rcl | Mnemonic::Rcr if narrow => RflagsBits::OF,
            _ => 0,
        };
    let (overflow, carry, zero, sign) = (RflagsBits::OF, RflagsBits::CF, RflagsBits::ZF, RflagsBits::SF);
    let needs = [overflow, carry, zero, carry | zero, sign, RflagsBits::PF, sign | overflow, sign | overflow | zero];
    (0..16).filter(move |&condition| needs[usize::from(condition / 2)] & undefined == 0).map(Condition)
}

/// Compares the machine, which has run the case, with what the processor makes of `before`.
fn compare(case: &Case, machine: &mut Machine, processor: &mut Processor, before: &World) -> Result<(), String> {
    let (mut real, jumped) = processor.run(before);
    if jumped != (machine.rip() == case.at.landing) {
        return Err("it went the wrong way".into());
    }
    machine.refresh();
    let window = WINDOW.step_by(8).map(|offset| machine.read(case.at.data + offset as u64, 8).unwrap().bits).collect();
    let mut ours = World { state: State::of(&machine.cpu), window };
    let unpredictable = case.unpredictable();
    for cell in Cell::all().filter(|cell| *cell != Cell::Flags && !unpredictable.contains(cell)) {
        if ours.cell(cell) != real.cell(cell) {
            return Err(format!("{cell:?} is {:#x}, not {:#x}", ours.cell(cell), real.cell(cell)));
        }
    }
    let expected = Cpu::new(&Registers { rflags: real.state.rflags, ..Registers::default() });
    let inputs = Slot::FLAGS.map(|slot| machine.cpu.get(slot));
    for condition in defined_conditions(&case.instruction).filter(|_| !unpredictable.contains(&Cell::Flags)) {
        let expr = machine.symbols.condition(machine.cpu.flags, machine.cpu.flags_width, inputs, condition);
        if [machine.cpu.holds(condition), machine.symbols.value(expr) == 1] != [expected.holds(condition); 2] {
            return Err(format!("{condition:?} is wrong"));
        }
    }
    let backwards = machine.cpu.bits[Slot::DIRECTION.index()] != 1;
    let agree = ours.state.x87 == real.state.x87 && backwards == (real.state.rflags >> DIRECTION_BIT & 1 == 1);
    agree.then_some(()).ok_or("the x87 unit or the direction differs".into())
}

fn run(machine: &mut Machine) -> Stop {
    loop {
        match machine.run(1 << 20) {
            Stop::Branch(_) | Stop::Returned => {}
            stop => return stop,
        }
    }
}

fn check(case: &Case, processor: &mut Processor, symbolic: bool, random: &mut TestRng) -> Result<(), String> {
    let mut world = World::random(&case.fixed, random);
    // Only the processor rounds in other ways than to nearest.
    if !symbolic && native::can_run(&case.instruction) && below(random, 4) == 0 {
        world.state.mxcsr |= (random.next_u64() & UNUSUAL_ROUNDING) as u32;
    }
    let context = context(case, &world);
    let mut machine = Machine::new(&context);
    let mut variables = Vec::new();
    for cell in Cell::all().filter(|&cell| symbolic && case.fixed.iter().all(|&(fixed, _)| fixed != cell)) {
        if let Some(&width) = [8, 32, 64, 64].get(below(random, 6) as usize) {
            variables.push(Variable::new(&mut machine, &mut world, case.at.data, cell, width));
        }
    }
    machine.hook(case.at.landing);
    machine.hook(case.at.code + case.code.len() as u64);
    let start = machine.snapshot();
    // The second run is compiled, unless it touches variables.
    for hot_entries in [u32::MAX, 0] {
        machine.restore(start);
        machine.compiler.hot_entries = hot_entries;
        match run(&mut machine) {
            Stop::Hook(_) => compare(case, &mut machine, processor, &world)?,
            Stop::Fault { kind, .. } => match (kind, processor.signal(&world)) {
                (FaultKind::Division, Some(libc::SIGFPE)) => variables.clear(),
                (FaultKind::Abort, Some(libc::SIGILL | libc::SIGTRAP | libc::SIGSEGV)) => variables.clear(),
                (_, signal) => return Err(format!("{kind:?} for signal {signal:?}")),
            },
            stop => return Err(format!("{stop:?}")),
        }
    }
    if variables.is_empty() {
        return Ok(());
    }
    let mut model = machine.model().clone();
    variables.iter().for_each(|variable| variable.change(&machine, &mut model, &mut world, random));
    machine.set_model(&model);
    compare(case, &mut machine, processor, &world).map_err(|difference| format!("under a second model, {difference}"))
}

/// Fails also if the form is accepted but too few cases of it could be run.
fn check_form(form: Form, symbolic: bool, random: &mut TestRng) -> Result<(), String> {
    let (mut accepted, mut checked) = (false, 0);
    for draws in 0..MAX_DRAWS_PER_FORM {
        if checked == CASES_PER_FORM || (draws == CASES_PER_FORM && !accepted) {
            return Ok(());
        }
        let Some(instruction) = form.draw(random).filter(is_accepted) else { continue };
        accepted = true;
        let mut processor = Processor::new();
        let Some(case) = Case::new(instruction, processor.at, random) else { continue };
        processor.load(&case);
        check(&case, &mut processor, symbolic, random).map_err(|what| format!("{}: {what}", case.instruction))?;
        checked += 1;
    }
    Err(format!("only {checked} cases could be run"))
}

fn check_all_forms(seed: u8, symbolic: bool) {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed; 16]);
    // What a system call does is the kernel's affair: whole runs test it.
    let forms =
        Form::all().filter(|form| form.is_decoded() && form.is_on_host() == Some(true) && form.code != Code::Syscall);
    let forms: Vec<Form> = forms.filter(|form| form.draw(&mut random).is_some()).collect();
    let failure = |&form: &Form| check_form(form, symbolic, &mut random).err().map(|what| format!("{form:?}: {what}"));
    let failures: Vec<String> = forms.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "seed {seed}:\n{}", failures.join("\n"));
}

#[test]
fn concrete_instructions_agree_with_the_processor() {
    check_all_forms(1, false);
}

#[test]
fn symbolic_instructions_agree_with_the_processor_under_a_second_model() {
    check_all_forms(2, true);
}

/// So no opcode can be accepted and still escape the two tests above, unless this processor lacks it.
#[test]
fn opcodes_that_cannot_be_tested_are_refused() {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[3; 16]);
    let mut samples = BTreeMap::new();
    for form in Form::all().filter(|form| form.is_decoded()) {
        samples.entry(form.code).or_insert_with(Vec::new).extend(form.draw(&mut random).map(|drawn| (form, drawn)));
    }
    let escapes = |&(&code, drawn): &(&Code, &Vec<(Form, Instruction)>)| {
        let mut bare = Instruction::default();
        bare.set_code(code);
        (drawn.is_empty() && is_accepted(&bare))
            || drawn.iter().any(|(form, instruction)| form.is_on_host().is_none() && is_accepted(instruction))
    };
    assert_eq!(samples.iter().filter(escapes).map(|(&code, _)| code).collect::<Vec<Code>>(), []);
}
