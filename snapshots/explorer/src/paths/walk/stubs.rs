//! Answers stubs and reads of volatiles with fresh inputs, and records what they are given.

use std::ops::Range;

use spandrel_context::{Content, FaultKind, Gpr};
use spandrel_expr::{ExprId, Model, Op, VarId};
use spandrel_image::signature::{Passing, Register, Type};

use super::call::{MAPPED, RESULT_REGISTERS, fill};
use super::{Handled, Walker};
use crate::paths::plan::{MAX_INPUT_BYTES, Slot};
use crate::paths::{Access, Assumption, Data, MAX_BUFFER_BYTES, Stub, StubOut, arena};

/// Where a stub's answer is put together.
const ANSWER: u64 = arena::CELLS.end - MAX_INPUT_BYTES as u64 - 8;

pub(super) struct StubCall {
    pub(super) stub: usize,
    /// Those of the answer that are free, and the variable of the first.
    pub(super) slots: Vec<Slot>,
    pub(super) first: VarId,
    /// Of the answer.
    size: usize,
    /// The record, in pieces. For a write, the value follows the address.
    pub(super) given: Vec<ExprId>,
}

impl Walker<'_> {
    /// What the stubs have answered under `model`, and what they were given.
    pub(in crate::paths) fn stub_answers(&self, model: &Model) -> (Vec<Content>, Vec<Content>) {
        let exprs = self.machine.exprs();
        let answer = |call: &StubCall| {
            let (stub, mut answer) = (&self.plan.stubs[call.stub], vec![0; call.size]);
            fill(&call.slots, call.first, model, &mut answer);
            let bytes =
                |&it: &ExprId| exprs.eval(it, model).to_le_bytes().into_iter().take(exprs.width(it) as usize / 8);
            let mut record: Vec<u8> = call.given.iter().flat_map(bytes).collect();
            if stub.access == Some(Access::Write) {
                answer = record.split_off(8);
            }
            for argument in &stub.arguments {
                argument.pattern.normalise(&mut record[argument.bytes.clone()], |it| self.placement.portable(it));
            }
            let [answer, record] = [answer, record].map(|bytes| Content { index: call.stub as u32, bytes });
            (answer, record)
        };
        self.stub_calls.iter().map(answer).unzip()
    }

    fn begin_answer(&mut self, stub: usize, slots: Vec<Slot>, size: usize, given: Vec<ExprId>) {
        let first = VarId(self.machine.exprs().var_count() as u32);
        self.machine.write_bytes(ANSWER, &vec![0; size + 8]).expect(MAPPED);
        let is_same = |call: &&StubCall| (call.stub, call.slots.len(), &call.given) == (stub, slots.len(), &given);
        let last = self.repeats_answers.then(|| self.stub_calls.iter().rfind(is_same)).flatten().map(|call| call.first);
        for (slot, value) in slots.iter().zip(self.new_variables(&slots, last)) {
            self.write_slot(ANSWER, slot, value);
        }
        self.stub_calls.push(StubCall { stub, slots, first, size, given });
        self.state.stub_calls += 1;
    }

    pub(super) fn answer_stub(&mut self, index: usize) -> Handled {
        let stub = &self.plan.stubs[index];
        self.record_write();
        match stub.access {
            Some(_) if self.state.judging => return self.return_from_routine(None),
            Some(access) => return self.announce(index, access),
            None if self.state.judging => {
                return self.unsupported(&format!("the precondition or the oracle calls the stub `{}`", stub.name));
            }
            None => {}
        }
        let mut targets = Vec::new();
        for out in &stub.outs {
            let pointer = self.pointer_argument(out.register.into())?;
            targets.push((pointer, self.bytes_to_fill(stub, out, pointer)?));
        }
        self.doubt = None;
        if stub.result.is_none() {
            targets.push((self.pointer_argument(0)?, 0..stub.result_size));
        }
        let given = self.record_arguments(stub)?;
        self.assume_of_stub(index, targets.iter().map(|(pointer, _)| *pointer));
        let is_filled = |slot: &&Slot| {
            slot.bit_offset / 8 < stub.result_size || targets.iter().any(|it| it.1.contains(&(slot.bit_offset / 8)))
        };
        self.begin_answer(index, stub.slots.iter().filter(is_filled).cloned().collect(), stub.size, given);
        for (pointer, bytes) in targets.into_iter().filter(|(pointer, _)| *pointer != 0) {
            self.suspects.push(pointer);
            if self.room(pointer).is_some_and(|room| room < bytes.len() as u64) {
                return Err(self.crash(FaultKind::Bounds, self.machine.rip()));
            }
            self.copy(pointer, ANSWER + bytes.start as u64, bytes.len() as u64)?;
        }
        for (start, &register) in (0..stub.result_size).step_by(8).zip(stub.result.iter().flatten()) {
            let word = self.machine.read(ANSWER + start as u64, (stub.result_size - start).min(8) as u8).expect(MAPPED);
            self.set(register, &RESULT_REGISTERS, word);
        }
        let result_address = stub.result.is_none().then(|| self.machine.register(Gpr::Rdi));
        self.return_from_routine(result_address)
    }

    /// The argument at `position`, eight bytes at a time.
    fn argument_words(&mut self, stub: &Stub, position: usize) -> Vec<ExprId> {
        let argument = &stub.arguments[position];
        let word = |start: usize| {
            let size = (argument.bytes.len() - start).min(8) as u8;
            let word = match &argument.passing {
                Passing::Registers(registers) => match registers[start / 8] {
                    Register::Integer(index) => self.machine.register(Gpr::ARGUMENTS[usize::from(index)]),
                    Register::Vector(index) => self.machine.float_register(index),
                },
                Passing::Stack(offset) => {
                    let address = self.machine.stack_pointer() + 8 + offset + start as u64;
                    self.machine.unnoted(|machine| machine.read(address, size)).0.unwrap_or_default()
                }
            };
            self.machine.expr(word, 8 * size)
        };
        (0..argument.bytes.len()).step_by(8).map(word).collect()
    }

    /// An integer argument in 64 bits, or 0 if it is negative.
    fn count_argument(&mut self, stub: &Stub, position: usize) -> ExprId {
        let (count, types) = (self.argument_words(stub, position)[0], self.plan.types());
        let exprs = self.machine.exprs_mut();
        let zero = exprs.constant(0, exprs.width(count));
        let is_negative = match types.get(stub.arguments[position].ty) {
            Type::Integer { signed: true, .. } => exprs.slt(count, zero),
            _ => exprs.boolean(false),
        };
        let count = exprs.ite(is_negative, zero, count);
        exprs.zext(count, 64)
    }

    /// Their place in the answer.
    fn bytes_to_fill(&mut self, stub: &Stub, out: &StubOut, pointer: u64) -> Handled<Range<usize>> {
        let filler = || format!("{}.{}", stub.name, out.name);
        self.doubt = out.is_doubtful.then(filler);
        let (Some(position), &Type::Array { element, .. }) = (out.count, self.plan.types().get(out.ty)) else {
            if out.is_doubtful && self.room(pointer).is_some_and(|room| room < out.bytes.len() as u64) {
                return Err(self.crash(FaultKind::Bounds, self.machine.rip()));
            }
            return Ok(out.bytes.clone());
        };
        if pointer == 0 {
            return Ok(0..0);
        }
        let (count, size) = (self.count_argument(stub, position), self.plan.types().size(element));
        let at_most = |walker: &mut Self, bytes: u64| {
            walker.machine.exprs_mut().binary_const(Op::Ult, count, u128::from(bytes / size) + 1)
        };
        let argument = self.machine.register(Gpr::ARGUMENTS[usize::from(out.register)]);
        // A struct that begins with an array is filled as a whole by its size.
        let is_constant = !argument.is_symbolic() && self.machine.exprs().as_const(count).is_some();
        if let Some((room, is_unsure)) =
            self.room_in_member(argument).filter(|&(_, is_first)| !(is_first && is_constant))
            && (stub.is_guessed || !is_unsure)
        {
            self.doubt = (out.is_doubtful || is_unsure).then(filler);
            self.suspects.clear();
            let fits = at_most(self, room);
            self.require(fits, FaultKind::Bounds)?;
        }
        if let Some(room) = self.room(pointer) {
            self.suspects.push(pointer);
            let fits = at_most(self, room);
            self.require(fits, FaultKind::Bounds)?;
        }
        let is_modelled = at_most(self, out.bytes.len() as u64);
        if self.concretize(is_modelled)? == 0 {
            return self
                .unsupported(&format!("the stub `{}` is to fill more than {MAX_BUFFER_BYTES} bytes", stub.name));
        }
        Ok(out.bytes.start..out.bytes.start + (self.concretize(count)? * size) as usize)
    }

    fn record_arguments(&mut self, stub: &Stub) -> Handled<Vec<ExprId>> {
        let arguments = (0..stub.arguments.len()).map(|position| self.argument_words(stub, position));
        let arguments: Vec<Vec<ExprId>> = arguments.collect();
        let mut record = Vec::new();
        for (argument, words) in stub.arguments.iter().zip(&arguments) {
            let is_integer = matches!(self.plan.types().get(argument.ty), Type::Integer { .. });
            record.extend(words.iter().map(|&word| if is_integer { self.without_address(word) } else { word }));
        }
        for (argument, words) in stub.arguments.iter().zip(&arguments) {
            let (pointer, count) = match argument.data {
                None => continue,
                Some(Data::Text) => (words[0], None),
                Some(Data::CountedBy(position)) => (words[0], Some(self.count_argument(stub, position))),
                Some(Data::Leading(bytes)) => {
                    let exprs = self.machine.exprs_mut();
                    let is_local = exprs.as_const(words[0]).is_some_and(|it| arena::STACK.contains(&(it as u64)));
                    let (pointer, count) = (if is_local { words[0] } else { exprs.constant(0, 64) }, bytes as u128);
                    (pointer, Some(exprs.constant(count, 64)))
                }
            };
            record.extend(self.data(pointer, count)?);
        }
        for &word in arguments.iter().flatten() {
            let pointer = self.value(word);
            self.state.heap.hand_over(pointer);
        }
        Ok(record)
    }

    /// The length and the bytes of a buffer or a string, up to the first that is not initialised, is outside its object
    /// or is part of an address.
    /// All that may be within the count is recorded, so that no path is split for it.
    fn data(&mut self, pointer: ExprId, count: Option<ExprId>) -> Handled<Vec<ExprId>> {
        let start =
            self.machine.exprs().as_const(pointer).map_or_else(|| self.concretize(pointer), |it| Ok(it as u64))?;
        let most = count.map_or(u128::MAX, |count| self.machine.exprs().range(count).1);
        let most = most.min(self.room(start).unwrap_or(u64::MAX).min(MAX_BUFFER_BYTES as u64).into()) as u64;
        let mut bytes = Vec::new();
        for address in start..start.saturating_add(most) {
            let (Ok(byte), is_unwritten) = self.machine.unnoted(|machine| machine.read(address, 1)) else { break };
            if is_unwritten && self.is_uninitialised(address) || count.is_some() && self.holds_address(address) {
                break;
            }
            bytes.push(self.machine.expr(byte, 8));
            if count.is_none() && !byte.is_symbolic() && byte.bits == 0 {
                break;
            }
        }
        let length = self.machine.exprs_mut().constant(bytes.len() as u128, 16);
        Ok([length].into_iter().chain(bytes).collect())
    }

    /// Firmware gives a buffer to a DMA controller as a number of 32 bits. Any address is recorded as the same one.
    fn without_address(&mut self, number: ExprId) -> ExprId {
        let (width, module) = (self.machine.exprs().width(number), &self.placement.module);
        let Some(value) = self.machine.exprs().as_const(number).filter(|_| width >= 32) else { return number };
        let is_in_module =
            module.start > u32::MAX.into() && module.contains(&(module.start >> 32 << 32 | value as u64));
        if !is_in_module && !self.is_address(value as u64) {
            return number;
        }
        self.assume(Assumption::AddressAsNumber);
        self.machine.exprs_mut().constant(arena::OPAQUE.start.into(), width)
    }

    fn holds_address(&mut self, address: u64) -> bool {
        let word = address.is_multiple_of(8).then(|| self.machine.unnoted(|machine| machine.read(address, 8)).0.ok());
        let Some(word) = word.flatten().map(|word| self.machine.expr(word, 64)) else { return false };
        self.is_address(self.machine.exprs().range(word).1 as u64)
    }

    /// Something volatile is about to be accessed. A local variable or a constant is left as it is.
    fn announce(&mut self, index: usize, access: Access) -> Handled {
        let (size, argument) = (self.plan.stubs[index].size, self.argument(0));
        let is_device =
            [self.summands(argument).1, self.value(argument)].iter().any(|&it| self.placement.is_device(it));
        let address = if is_device { self.concretize(argument)? } else { self.pointer_argument(0)? };
        let bytes = address..address.saturating_add(size as u64);
        if self.placement.is_device(address) && self.machine.region(address).is_none() {
            self.machine.map(bytes.clone());
        }
        let pointer = self.placement.portable(address);
        let is_shared = pointer != arena::ELSEWHERE
            && self.machine.region(address).is_some_and(|region| region.writable && bytes.end <= region.end)
            && self.room(address).is_none_or(|room| room >= size as u64)
            && (self.placement.is_device(address) || self.plan.object_at(pointer).is_some());
        let slot = self.plan.volatile_slot(pointer, size).filter(|_| is_shared);
        if slot.is_none() && !arena::STACK.contains(&address) && self.machine.region(address).is_some() {
            let place = self.near(self.machine.rip());
            self.assume(Assumption::VolatileAt { place });
        }
        let pointer = self.machine.exprs_mut().constant(pointer.into(), 64);
        match (access, slot) {
            (Access::Read, None) => self.begin_answer(index, Vec::new(), 0, Vec::new()),
            (Access::Read, Some(slot)) => {
                self.begin_answer(index, vec![slot], size, vec![pointer]);
                let value = self.machine.read(ANSWER, size as u8).expect(MAPPED);
                self.machine.write(address, size as u8, value).expect("it is writable");
            }
            (Access::Write, None) => {}
            (Access::Write, Some(_)) => {
                self.machine.mark_unwritten(bytes);
                self.state.announced_write = Some((index, address));
            }
        }
        self.return_from_routine(None)
    }

    /// Records the write that was announced, once it is made.
    pub(super) fn record_write(&mut self) {
        let Some((index, address)) = self.state.announced_write else { return };
        let size = self.plan.stubs[index].size as u8;
        if !self.machine.is_untouched(address..address + 1) {
            let value = self.machine.unnoted(|machine| machine.read(address, size)).0.unwrap_or_default();
            let pointer = self.machine.exprs_mut().constant(self.placement.portable(address).into(), 64);
            let value = self.machine.expr(value, 8 * size);
            let given = vec![pointer, self.without_address(value)];
            self.begin_answer(index, Vec::new(), 0, given);
            self.state.announced_write = None;
        }
    }
}
