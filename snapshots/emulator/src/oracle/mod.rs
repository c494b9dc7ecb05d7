//! Every form of instruction against the real processor: on concrete values, and on variables that are given other
//! values afterwards.

mod forms;

use std::sync::Arc;

use iced_x86::{Instruction, Mnemonic, OpKind, Register, RflagsBits};
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};
use spandrel_context::{Context, FaultKind, PAGE_SIZE, Page, Region, Registers};
use spandrel_expr::Model;

use crate::{
    Machine, Stop, Word,
    execute::{Cpu, DIRECTION_BIT},
    ir::{Condition, Slot},
    native::{Scratch, State, X87},
    word::mask,
};
use forms::below;

const INSTRUCTIONS_PER_FORM: usize = 24;
const CODE: u64 = 0x1000;
/// Memory operands point at the middle of the data page, and reach no further than this part of it.
const WINDOW: std::ops::Range<usize> = 1792..2560;
const MIDDLE: u64 = 2048;
const CMP_EAX_EBX: [u8; 2] = [0x39, 0xd8];
const UD2: [u8; 2] = [0x0f, 0x0b];

/// Mostly values at which something changes: small ones, the ends of each width, and special floats.
fn interesting(random: &mut TestRng) -> u64 {
    let floats = [0.0, -0.0, 1.0, -2.5, 0.1, 2147483648.0, -2147483649.0, 9.3e18, 1e-40, f64::INFINITY, f64::NAN];
    let float = |random: &mut TestRng| floats[below(random, floats.len() as u64) as usize];
    let bits = random.next_u64();
    match below(random, 10) {
        0 => below(random, 3).wrapping_sub(1),
        1 => below(random, 70),
        2 => (1u64 << ((8 << below(random, 4)) - 1)).wrapping_sub(below(random, 2)),
        3 => bits << (8 << below(random, 3)),
        4 => u64::from_le_bytes(bits.to_le_bytes().map(|byte| [0, 1, 0x7f, 0x80, 0xff][usize::from(byte % 5)])),
        5 => float(random).to_bits(),
        6 => u64::from((float(random) as f32).to_bits()) << 32 | u64::from((float(random) as f32).to_bits()),
        _ => bits,
    }
}

#[derive(Clone, PartialEq)]
struct World {
    state: State,
    window: Vec<u64>,
}

struct Case {
    instruction: Instruction,
    code: Vec<u8>,
    data: u64,
    /// The registers that must keep these values for the instruction to stay in the window.
    fixed: Vec<(usize, u64)>,
}

impl Case {
    fn new(instruction: Instruction, data: u64, random: &mut TestRng) -> Self {
        let number = |register: Register| register.full_register().number();
        let mut fixed = Vec::new();
        if instruction.is_string_instruction() {
            fixed = vec![(1, below(random, 5)), (6, data + MIDDLE + below(random, 70)), (7, data + MIDDLE + 128)];
        } else if instruction.op_kinds().any(|kind| kind == OpKind::Memory) && instruction.mnemonic() != Mnemonic::Lea {
            if instruction.mnemonic() >= Mnemonic::Bt
                && instruction.mnemonic() <= Mnemonic::Bts
                && instruction.op1_register().is_gpr()
            {
                fixed.push((number(instruction.op1_register()), below(random, 400).wrapping_sub(200)));
            }
            if instruction.memory_index() != Register::None {
                fixed.push((number(instruction.memory_index()), 32 * below(random, 2)));
            }
            fixed.push((number(instruction.memory_base()), data + MIDDLE));
        }
        let mut code = forms::encode(&instruction).unwrap();
        // With the flags replaced at once, the instruction is lifted without them.
        code.extend(if below(random, 4) == 0 { &CMP_EAX_EBX[..] } else { &[] });
        Self { instruction, code, data, fixed }
    }

    fn numbers_a_bit_by_its_address(&self) -> bool {
        self.fixed.len() > 1 && self.fixed[0].0 == self.fixed[self.fixed.len() - 1].0
    }

    fn world(&self, random: &mut TestRng) -> World {
        let mut general: [u64; 16] = std::array::from_fn(|_| interesting(random));
        if matches!(self.instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv) && below(random, 3) > 0 {
            general[2] = below(random, 2).wrapping_neg();
        }
        for &(register, value) in &self.fixed {
            general[register] = value;
        }
        let kept = if is_x86_feature_detected!("avx") { 4 } else { 2 };
        let vector = std::array::from_fn(|index| if index % 4 < kept { interesting(random) } else { 0 });
        let state = State { general, vector, rflags: random.next_u64() & 0x8c5, mxcsr: 0x1f80, x87: X87::empty(0x37f) };
        World { state, window: WINDOW.step_by(8).map(|_| interesting(random)).collect() }
    }

    fn context(&self, World { state, window }: &World) -> Context {
        let (mut code, mut data) = ([0; PAGE_SIZE], [0; PAGE_SIZE]);
        code[..self.code.len() + 2].copy_from_slice(&[&self.code[..], &UD2].concat());
        data[WINDOW].copy_from_slice(&bytes_of(window));
        let vector = std::array::from_fn(|register| bytes_of(&state.vector[4 * register..][..4]).try_into().unwrap());
        let region = |start, executable: bool| Region {
            start,
            end: start + 4096,
            readable: true,
            writable: !executable,
            executable,
        };
        let State { general, rflags, mxcsr, .. } = *state;
        Context {
            registers: Registers { general, rip: CODE, rflags, fs_base: 0, vector, mxcsr, x87_control: 0x37f },
            regions: vec![region(CODE, true), region(self.data, false)],
            pages: vec![
                Page { address: CODE, bytes: Arc::new(code) },
                Page { address: self.data, bytes: Arc::new(data) },
            ],
            ..Context::default()
        }
    }

    fn window_addresses(&self) -> impl Iterator<Item = u64> {
        WINDOW.step_by(8).map(|offset| self.data + offset as u64)
    }

    /// Makes random parts of the state variables, with their present values; changes `world` to their next values.
    fn vary(&self, machine: &mut Machine, world: &mut World, random: &mut TestRng) -> Model {
        let (other, mut next) = (self.world(random), Model::new());
        let mut variable = |machine: &mut Machine, value: &mut u64, other: u64| {
            let width = [0, 0, 8, 32, 64, 64][below(random, 6) as usize];
            if width == 0 {
                return Word::concrete(*value);
            }
            let var = machine.exprs_mut().new_var(width.into());
            machine.model_mut().set(var, *value & mask(width));
            next.set(var, other & mask(width));
            let (low, high) = (machine.exprs().var(var), *value & !mask(width));
            *value = high | other & mask(width);
            let exprs = machine.exprs_mut();
            let upper = (width < 64).then(|| exprs.constant((high >> width).into(), (64 - width).into()));
            let whole = upper.map_or(low, |upper| exprs.concat(upper, low));
            machine.word(whole)
        };
        for index in (0..16).filter(|&index| index != 4 && self.fixed.iter().all(|&(fixed, _)| fixed != index)) {
            let word = variable(machine, &mut world.state.general[index], other.state.general[index]);
            machine.cpu.set(Slot(index as u8), word);
        }
        for (index, value) in world.state.vector.iter_mut().enumerate() {
            let word = variable(machine, value, other.state.vector[index]);
            machine.cpu.set(Slot::vector(0, index as u8), word);
        }
        let flags = variable(machine, &mut world.state.rflags, other.state.rflags);
        machine.cpu.set(Slot::FLAGS[0], flags);
        for ((address, value), other) in self.window_addresses().zip(&mut world.window).zip(other.window) {
            let word = variable(machine, value, other);
            machine.write(address, 8, word).unwrap();
        }
        next
    }

    fn on_processor(&self, scratch: &mut Scratch, entry: usize, mut state: State, window: &[u64]) -> World {
        scratch.data()[WINDOW].copy_from_slice(&bytes_of(window));
        // SAFETY: the instruction exists here and leaves the stack alone, its memory operand is aimed at the data
        // page and aligned, and the emulator has found that it does not divide badly.
        unsafe { scratch.run(entry, &mut state) };
        World {
            state,
            window: scratch.data()[WINDOW].as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect(),
        }
    }

    fn defined_flags(&self) -> Vec<Condition> {
        let instruction = &self.instruction;
        let narrow = instruction.op0_register().size().max(instruction.memory_size().size()) < 4;
        let is_shift = matches!(instruction.mnemonic(), Mnemonic::Shl | Mnemonic::Sal | Mnemonic::Shr);
        // A count can exceed a narrow operand, and then the carry is undefined too.
        let undefined = instruction.rflags_undefined() | if narrow && is_shift { RflagsBits::CF } else { 0 };
        let (overflow, carry, zero, sign) = (RflagsBits::OF, RflagsBits::CF, RflagsBits::ZF, RflagsBits::SF);
        let needs =
            [overflow, carry, zero, carry | zero, sign, RflagsBits::PF, sign | overflow, sign | overflow | zero];
        (0..16).filter(|&condition| needs[usize::from(condition / 2)] & undefined == 0).map(Condition).collect()
    }

    /// What differs between the machine and the processor, if anything.
    fn compare(&self, machine: &mut Machine, real: &World) -> Option<String> {
        machine.refresh();
        let ours = State::of(&machine.cpu);
        let window: Vec<u64> = self.window_addresses().map(|address| machine.read(address, 8).unwrap().bits).collect();
        let parts = [
            ("register", &ours.general[..], &real.state.general[..]),
            ("vector quarter", &ours.vector, &real.state.vector),
            ("memory word", &window, &real.window),
        ];
        for (name, ours, real) in parts {
            if let Some(index) = (0..ours.len()).find(|&index| ours[index] != real[index]) {
                return Some(format!("{name} {index} is {:#x}, not {:#x}", ours[index], real[index]));
            }
        }
        let expected = Cpu::new(&Registers { rflags: real.state.rflags, ..Registers::default() });
        let inputs = Slot::FLAGS.map(|slot| machine.cpu.get(slot));
        for condition in self.defined_flags() {
            let expr = machine.symbols.condition(machine.cpu.flags, machine.cpu.flags_width, inputs, condition);
            if [machine.cpu.holds(condition), machine.symbols.value(expr) == 1] != [expected.holds(condition); 2] {
                return Some(format!("{condition:?} is wrong"));
            }
        }
        let backwards = machine.cpu.bits[Slot::DIRECTION.index()] != 1;
        (ours.x87 != real.state.x87 || backwards != (real.state.rflags >> DIRECTION_BIT & 1 == 1))
            .then(|| "the x87 unit or the direction differs".into())
    }

    /// Gives the number of comparisons made.
    fn check(&self, scratch: &mut Scratch, random: &mut TestRng, symbolic: bool) -> Result<u32, String> {
        let entry = scratch.add(&self.code).unwrap();
        let first = self.world(random);
        let context = self.context(&first);
        let mut machine = Machine::new(&context);
        let mut second = first.clone();
        let next = symbolic.then(|| self.vary(&mut machine, &mut second, random));
        loop {
            match machine.run(1000) {
                Stop::Branch(_) => {}
                Stop::Fault { kind: FaultKind::Abort, .. } => break,
                Stop::Fault { kind: FaultKind::Division, .. } => return Ok(0),
                stop => return Err(format!("{stop:?}")),
            }
        }
        let real = self.on_processor(scratch, entry, first.state, &first.window);
        self.compare(&mut machine, &real).map_or(Ok(()), Err)?;
        let Some(next) = next.filter(|next| machine.path().iter().all(|&known| machine.exprs().eval(known, next) == 1))
        else {
            return Ok(1);
        };
        machine.set_model(&next);
        let real = self.on_processor(scratch, entry, second.state, &second.window);
        self.compare(&mut machine, &real)
            .map_or(Ok(2), |difference| Err(format!("under the second model, {difference}")))
    }
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn check_all_forms(seed: u8, symbolic: bool) {
    let mut random = TestRng::from_seed(RngAlgorithm::XorShift, &[seed; 16]);
    let forms = forms::instructions(&mut random, INSTRUCTIONS_PER_FORM);
    let (mut failures, mut compared) = (Vec::new(), 0);
    for instructions in forms.values() {
        let mut scratch = Scratch::new().unwrap();
        for &instruction in instructions.iter().cycle().take(INSTRUCTIONS_PER_FORM) {
            let case = Case::new(instruction, scratch.data().as_ptr() as u64, &mut random);
            if case.numbers_a_bit_by_its_address() {
                continue;
            }
            match case.check(&mut scratch, &mut random, symbolic) {
                Ok(comparisons) => compared += comparisons,
                Err(difference) => {
                    failures.push(format!("{instruction} ({:?}): {difference}", instruction.code()));
                    break;
                }
            }
        }
    }
    println!("{} forms, {compared} comparisons", forms.len());
    assert!(failures.is_empty(), "seed {seed}:\n{}", failures.join("\n"));
    assert!(forms.len() > 1000 && compared as usize > forms.len() * INSTRUCTIONS_PER_FORM / 2);
}

#[test]
fn concrete_instructions_agree_with_the_processor() {
    check_all_forms(1, false);
}

#[test]
fn symbolic_instructions_agree_with_the_processor_under_a_second_model() {
    check_all_forms(2, true);
}
