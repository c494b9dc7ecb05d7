//! How the code uses the values that it is given. Registers are followed in the order of the instructions, and memory
//! without regard to order. That fits unoptimised code, and what comes of it is only a guess.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use smallvec::{SmallVec, smallvec};
use spandrel_image::Image;
use spandrel_image::signature::{self, CallLayout, Declarations, FrameBase, Function, Passing, TypeId};

use crate::FastMap;
use crate::paths::reach::{Callee, Reach, instructions, named_address};

const PASSES: usize = 8;
/// Of pointers that are reached through one another.
const MAX_DEPTH: u8 = 6;
const MAX_VALUES: usize = 24;
const ARGUMENTS: [Register; 6] =
    [Register::RDI, Register::RSI, Register::RDX, Register::RCX, Register::R8, Register::R9];
/// Keeps what is addressed from the stack pointer apart from what is addressed from the frame pointer.
const STACK_POINTER: i64 = -1 << 30;
/// The length of a string counts as lying at this offset in it.
pub(super) const LENGTH: i64 = i64::MIN;
const TEXT_FUNCTIONS: [&str; 8] = ["str", "ato", "__isoc", "sscanf", "puts", "fputs", "printf", "getenv"];
/// What they are given is only checked.
const BUILD_FUNCTIONS: [&str; 3] = ["__tsan_", "__ubsan_", "__stack_chk"];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    Constant,
    /// The memory that holds the parameter with this index.
    Parameter(usize),
    Variable(u64),
    Frame(u64),
    /// What the function at this place in `Reach::called` returns.
    Result(usize),
    /// What lay at this offset from another origin when the call began.
    Loaded(usize, i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Value {
    origin: usize,
    offset: i64,
    /// Something else has been added.
    varies: bool,
}

type Values = SmallVec<[Value; 2]>;

/// What is done with a value, as a pointer or as a number.
#[derive(Clone, Default)]
pub(super) struct Use {
    /// The end of the bytes that are accessed at fixed offsets.
    pub(super) extent: u64,
    pub(super) is_read: bool,
    pub(super) is_written: bool,
    pub(super) is_indexed: bool,
    pub(super) is_text: bool,
    pub(super) is_called: bool,
    pub(super) is_freed: bool,
    /// It is given to a stub, or to a function whose use of it is not seen.
    pub(super) escapes: bool,
    pub(super) meets_zero: bool,
    /// It is compared with a counter, counts down, or is the size that a library function is given.
    pub(super) is_count: bool,
    /// It is a pointer to one register, with nothing but constants added.
    pub(super) is_base: bool,
    /// Its bits are tested, or it is compared with something else than a constant.
    pub(super) is_examined: bool,
    /// The origins of what it is compared with or taken from.
    pub(super) rivals: BTreeSet<usize>,
    /// The greatest constant that it is compared with.
    pub(super) greatest: i64,
    /// How many pointers lead to it.
    pub(super) depth: u8,
}

pub(super) struct Usage<'r, 'a> {
    reach: &'r Reach<'a>,
    declarations: &'a Declarations,
    origins: FastMap<Origin, usize>,
    uses: Vec<Use>,
    /// By origin, whether what it points to is there before the call.
    is_given: Vec<bool>,
    memory: FastMap<(usize, i64), Values>,
    /// By a function's start: its argument registers, and then its result.
    calls: BTreeMap<u64, [Values; 7]>,
    /// By the origin of a function pointer or of a result: what the calls are given.
    passed: FastMap<usize, [Values; 6]>,
    /// The places in frames that are read.
    read: BTreeSet<(usize, i64)>,
    registers: [Values; 16],
    has_changed: bool,
}

const CONSTANT: usize = 0;

fn constant(value: i64) -> Values {
    smallvec![Value { origin: CONSTANT, offset: value, varies: false }]
}

fn as_constant(values: &Values) -> Option<i64> {
    matches!(values[..], [Value { origin: CONSTANT, varies: false, .. }]).then(|| values[0].offset)
}

/// Two offsets from one origin make one that varies.
fn join(values: &mut Values, others: &[Value]) -> bool {
    let before = values.clone();
    for &other in others {
        match values.iter().position(|value| value.origin == other.origin) {
            Some(known) => values[known].varies |= other.varies || other.offset != values[known].offset,
            None if values.len() < MAX_VALUES => values.push(other),
            None => {}
        }
    }
    *values != before
}

fn sum(one: &Values, other: &Values) -> Values {
    let moved = |values: &Values, by: i64| {
        values.iter().map(|it| Value { offset: it.offset.wrapping_add(by), ..*it }).collect()
    };
    match (as_constant(one), as_constant(other)) {
        (_, Some(by)) => moved(one, by),
        (Some(by), _) => moved(other, by),
        _ => mixed(one, other),
    }
}

fn mixed(one: &Values, other: &Values) -> Values {
    let mut all = one.clone();
    join(&mut all, other);
    all.iter().map(|value| Value { varies: true, ..*value }).collect()
}

impl<'r, 'a> Usage<'r, 'a> {
    pub(super) fn of(reach: &'r Reach<'a>, declarations: &'a Declarations, image: &Image) -> Self {
        let (origins, uses, is_given, memory, calls, passed, read, registers) = Default::default();
        let mut usage = Self {
            reach,
            declarations,
            origins,
            uses,
            is_given,
            memory,
            calls,
            passed,
            read,
            registers,
            has_changed: true,
        };
        usage.origin(Origin::Constant);
        let Some(function) = reach.functions.first() else { return usage };
        usage.pass_parameters(function);
        let mut factory = InstructionInfoFactory::new();
        for _ in 0..PASSES {
            if !std::mem::take(&mut usage.has_changed) {
                break;
            }
            for function in &reach.functions {
                usage.registers = Default::default();
                for (register, values) in
                    ARGUMENTS.into_iter().zip(usage.calls.entry(function.start).or_default().clone())
                {
                    usage.registers[register.number()] = values;
                }
                instructions(function, image).for_each(|instruction| usage.step(&instruction, function, &mut factory));
            }
        }
        usage
    }

    pub(super) fn find(&self, origin: Origin) -> Option<usize> {
        self.origins.get(&origin).copied()
    }

    pub(super) fn use_of(&self, origin: Option<usize>) -> Use {
        origin.map(|origin| self.uses[origin].clone()).unwrap_or_default()
    }

    /// The origin of what the function with this name returns, and by which its calls are known.
    pub(super) fn result_of(&self, name: &str) -> Option<usize> {
        self.find(Origin::Result(self.reach.called.iter().position(|called| called == name)?))
    }

    /// The type of the smallest local variable that `callee` is given at `position`, if it is given nothing else and
    /// the code reads one of those.
    pub(super) fn local_given(&self, callee: Option<usize>, position: usize) -> Option<TypeId> {
        let types = &self.declarations.types;
        let local = |value: &Value| {
            let is_owner = |it: &&&Function| self.find(Origin::Frame(it.start)) == Some(value.origin);
            let function = self.reach.functions.iter().find(is_owner).filter(|_| !value.varies)?;
            let base = if function.frame_base? == FrameBase::Rbp { 0 } else { 16 };
            let ty = function.locals.iter().find(|local| local.offset + base == value.offset)?.ty;
            let bytes = (value.origin, value.offset)..(value.origin, value.offset + types.size(ty) as i64);
            Some((ty, self.read.range(bytes).next().is_some()))
        };
        let locals: Vec<_> = self.passed.get(&callee?)?[position].iter().map(local).collect::<Option<_>>()?;
        let smallest = locals.iter().map(|local| local.0).min_by_key(|&ty| types.size(ty));
        smallest.filter(|_| locals.iter().any(|local| local.1))
    }

    fn origin(&mut self, origin: Origin) -> usize {
        *self.origins.entry(origin).or_insert_with(|| {
            let depth = if let Origin::Loaded(holder, _) = origin { self.uses[holder].depth + 1 } else { 0 };
            self.uses.push(Use { depth, ..Use::default() });
            self.is_given.push(!matches!(origin, Origin::Constant | Origin::Frame(_)) && depth < MAX_DEPTH);
            self.uses.len() - 1
        })
    }

    fn at(&mut self, origin: Origin, offset: i64) -> Values {
        smallvec![Value { origin: self.origin(origin), offset, varies: false }]
    }

    fn pass_parameters(&mut self, function: &Function) {
        let layout = CallLayout::of(&self.declarations.types, &function.prototype);
        for (index, passing) in layout.parameters.iter().enumerate() {
            let (cell, size) = (
                self.origin(Origin::Parameter(index)),
                self.declarations.types.size(function.prototype.parameters[index]),
            );
            for word in 0..size.div_ceil(8).min(64) as i64 {
                let values = self.at(Origin::Loaded(cell, 8 * word), 0);
                match passing {
                    Passing::Registers(registers) => {
                        if let signature::Register::Integer(register) = registers[word as usize] {
                            self.calls.entry(function.start).or_default()[usize::from(register)] = values;
                        }
                    }
                    Passing::Stack(offset) => {
                        let frame = self.origin(Origin::Frame(function.start));
                        self.memory.insert((frame, 16 + *offset as i64 + 8 * word), values);
                    }
                }
            }
        }
    }

    fn note(&mut self, values: &[Value], note: impl Fn(&mut Use, &Value)) {
        values.iter().for_each(|value| note(&mut self.uses[value.origin], value));
    }

    fn register(&mut self, register: Register, function: &Function) -> Values {
        match register.full_register() {
            Register::RBP => self.at(Origin::Frame(function.start), 0),
            Register::RSP => self.at(Origin::Frame(function.start), STACK_POINTER),
            register if register.is_gpr64() => self.registers[register.number()].clone(),
            _ => Values::new(),
        }
    }

    fn variable(&mut self, instruction: &Instruction) -> Option<Values> {
        let address = named_address(instruction)?;
        let start = self.reach.variable_named_by(address)?.offset;
        Some(self.at(Origin::Variable(start), address.saturating_sub(start) as i64))
    }

    fn address(&mut self, instruction: &Instruction, function: &Function) -> Values {
        let displacement =
            self.variable(instruction).unwrap_or_else(|| constant(instruction.memory_displacement64() as i64));
        let mut address = displacement;
        if instruction.memory_base().is_gpr() {
            address = sum(&self.register(instruction.memory_base(), function), &address);
        }
        if instruction.memory_index().is_gpr() {
            address = mixed(&address, &self.register(instruction.memory_index(), function));
        }
        address
    }

    fn access(&mut self, address: &Values, size: usize, is_write: bool) {
        self.read.extend(address.iter().filter(|_| !is_write).map(|value| (value.origin, value.offset)));
        self.note(address, |used, value| {
            used.extent = used.extent.max(value.offset.max(0) as u64 + size as u64);
            used.is_indexed |= value.varies;
            used.is_base |= address.len() == 1 && !value.varies;
            *(if is_write { &mut used.is_written } else { &mut used.is_read }) = true;
        });
    }

    fn operand(&mut self, instruction: &Instruction, index: u32, function: &Function) -> Values {
        match instruction.op_kind(index) {
            _ if index >= instruction.op_count() => Values::new(),
            OpKind::Register => self.register(instruction.op_register(index), function),
            OpKind::Memory => {
                let (address, mut loaded) = (self.address(instruction, function), Values::new());
                // A library finds its own variables through a table.
                if named_address(instruction).is_some_and(|slot| self.reach.is_slot(slot)) {
                    return address;
                }
                self.access(&address, instruction.memory_size().size(), false);
                for Value { origin, offset, .. } in address {
                    if self.is_given[origin] {
                        join(&mut loaded, &self.at(Origin::Loaded(origin, offset), 0));
                    }
                    join(&mut loaded, self.memory.get(&(origin, offset)).map_or(&[][..], |stored| stored));
                }
                loaded
            }
            _ => {
                let number = instruction.try_immediate(index).map(|number| constant(number as i64));
                let is_address = instruction.op0_kind() == OpKind::Register;
                is_address.then(|| self.variable(instruction)).flatten().unwrap_or(number.unwrap_or_default())
            }
        }
    }

    fn assign(&mut self, instruction: &Instruction, values: Values, function: &Function) {
        let register = instruction.op0_register().full_register();
        if register.is_gpr64() {
            self.registers[register.number()] = values;
        } else if instruction.op0_kind() == OpKind::Memory {
            let address = self.address(instruction, function);
            self.access(&address, instruction.memory_size().size(), true);
            for place in address.iter().filter(|place| place.origin != CONSTANT) {
                self.has_changed |= join(self.memory.entry((place.origin, place.offset)).or_default(), &values);
            }
        }
    }

    fn compare(&mut self, one: &Values, other: &Values) {
        let counts = other.iter().any(|value| value.origin == CONSTANT && value.varies);
        let number = as_constant(other);
        self.note(one, |used, value| {
            used.meets_zero |= number == Some(0) && value.offset == 0;
            used.greatest = used.greatest.max(number.unwrap_or(0));
            used.is_examined |= number.is_none();
            used.rivals.extend(other.iter().map(|rival| rival.origin));
            used.is_count |= counts && !value.varies || number == Some(0) && value.varies;
        });
    }

    fn step(&mut self, instruction: &Instruction, function: &Function, factory: &mut InstructionInfoFactory) {
        if let Some(callee) = self.reach.callee(instruction, function) {
            return self.call(instruction, callee, function);
        }
        if instruction.flow_control() == FlowControl::Return {
            let result = &mut self.calls.entry(function.start).or_default()[6];
            self.has_changed |= join(result, &self.registers[Register::RAX.number()]);
            return;
        }
        let first = factory.info(instruction).op0_access();
        let result = match instruction.mnemonic() {
            Mnemonic::Lea => self.address(instruction, function),
            Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx | Mnemonic::Movsxd => {
                self.operand(instruction, 1, function)
            }
            Mnemonic::Nop => return,
            mnemonic => {
                let is_read = !matches!(first, OpAccess::Write | OpAccess::None);
                let one = if is_read { self.operand(instruction, 0, function) } else { Values::new() };
                let other = self.operand(instruction, 1, function);
                let is_twice =
                    instruction.op0_register().is_gpr() && instruction.op0_register() == instruction.op1_register();
                match (mnemonic, as_constant(&other)) {
                    (Mnemonic::Test, _) if is_twice => return self.compare(&one, &constant(0)),
                    (Mnemonic::Cmp, _) => {
                        self.compare(&one, &other);
                        return self.compare(&other, &one);
                    }
                    (Mnemonic::Push, _) => return self.note(&one, |used, _| used.escapes = true),
                    (Mnemonic::Xor, _) if is_twice => constant(0),
                    (Mnemonic::Add, _) => sum(&one, &other),
                    (Mnemonic::Sub, Some(number)) => sum(&one, &constant(number.wrapping_neg())),
                    (Mnemonic::Sub | Mnemonic::And | Mnemonic::Test, _) => {
                        for (own, rivals) in [(&one, &other), (&other, &one)] {
                            self.note(own, |used, _| {
                                used.is_examined = true;
                                used.rivals.extend(rivals.iter().map(|rival| rival.origin));
                            });
                        }
                        mixed(&one, &other)
                    }
                    _ => mixed(&one, &other),
                }
            }
        };
        if matches!(first, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite) {
            self.assign(instruction, result, function);
        }
    }

    fn call(&mut self, instruction: &Instruction, callee: Callee, function: &Function) {
        let given = ARGUMENTS.map(|register| self.registers[register.number()].clone());
        let mut result = Values::new();
        match callee {
            Callee::Own(callee) => {
                let known = self.calls.entry(callee.start).or_default();
                known.iter_mut().zip(&given).for_each(|(known, given)| self.has_changed |= join(known, given));
                result = known[6].clone();
                let unnamed =
                    given.iter().skip(callee.prototype.parameters.len()).filter(|_| callee.prototype.variadic);
                unnamed.for_each(|values| self.note(values, |used, _| used.escapes = true));
            }
            Callee::Named(name) if BUILD_FUNCTIONS.iter().any(|start| name.starts_with(start)) => {}
            Callee::Named(name) if name.starts_with("__spandrel_") => result = given[0].clone(),
            Callee::Named("free" | "realloc" | "__wrap_realloc") => {
                self.note(&given[0], |used, _| used.is_freed = true)
            }
            Callee::Named(name)
                if name.starts_with("mem") || TEXT_FUNCTIONS.iter().any(|start| name.starts_with(start)) =>
            {
                let (is_text, pointers) =
                    (!name.starts_with("mem"), if name.contains("chr") || name == "memset" { 1 } else { 2 });
                let writes = ["cpy", "move", "set"].iter().any(|verb| name.contains(verb));
                let size = as_constant(&given[2]).filter(|_| !is_text).and_then(|size| usize::try_from(size).ok());
                for (index, pointer) in given[..pointers].iter().enumerate() {
                    let is_write = writes && index == 0;
                    self.access(
                        &if size.is_some() { pointer.clone() } else { mixed(pointer, pointer) },
                        size.unwrap_or(1),
                        is_write,
                    );
                    self.note(pointer, |used, _| used.is_text |= is_text && !is_write);
                }
                self.note(&given[2], |used, _| used.is_count = true);
                result = if name.contains("chr") || name == "strstr" { mixed(&given[0], &given[0]) } else { result };
                for text in given[0].iter().filter(|_| name == "strlen") {
                    result.extend(self.at(Origin::Loaded(text.origin, LENGTH), 0));
                }
            }
            Callee::Named(_) | Callee::Pointer => {
                let named = |name: &String| matches!(callee, Callee::Named(own) if own == name);
                if let Some(place) = self.reach.called.iter().position(named) {
                    result = self.at(Origin::Result(place), 0);
                }
                let target = self.operand(instruction, 0, function);
                for callee in target.iter().chain(&result) {
                    let known = self.passed.entry(callee.origin).or_default();
                    known.iter_mut().zip(&given).for_each(|(known, given)| self.has_changed |= join(known, given));
                }
                self.note(&target, |used, _| used.is_called = true);
                given.iter().for_each(|values| self.note(values, |used, _| used.escapes = true));
            }
        }
        for register in ARGUMENTS.into_iter().chain([Register::R10, Register::R11]) {
            self.registers[register.number()].clear();
        }
        self.registers[Register::RAX.number()] = result;
    }
}
