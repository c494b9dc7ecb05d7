//! One operation in full: symbolic operands, pages not yet touched, blocks not yet lifted, and stops.

use spandrel_context::FaultKind;
use spandrel_expr::ExprId;

use super::pure;
use crate::{
    AccessError, Branch, Check, Hazard, Jump, Machine, Stop, Unsupported, Word,
    code::{NONE, Origin},
    cpu::Position,
    ir::{Condition, Kind, Op, Slot, Transfer},
    lift,
    word::mask,
};

/// The work of an operation that builds expressions, in concrete instructions.
const SYMBOLIC_WORK: u64 = 16;
/// How far back in the path to look for a check that has been made already.
const RECENT_CONSTRAINTS: usize = 64;

impl Machine<'_> {
    /// Gives the next operation. If `reported`, the driver has had its say on this one.
    pub(super) fn step(&mut self, index: u32, reported: bool, limit: u64) -> Result<u32, Stop> {
        self.cpu.position = Position::Deciding(index);
        let op = &{ self.code.ops[index as usize] };
        let at = self.code.address_of(index);
        if !reported {
            self.back_off(op, index);
        }
        let [a, b, c] = [op.a, op.b, op.c].map(|slot| self.cpu.get(slot));
        match op.kind {
            Kind::Load | Kind::Store => self.access(op, index, reported)?,
            Kind::SetFlags(flags) => {
                let second = self.symbols.offset(b, op.imm, op.width);
                (self.cpu.flags, self.cpu.flags_width) = (flags, op.width);
                let is_skipped = self.compares_checksum([a, second], op.width);
                let inputs = [a, second, c].map(|word| if is_skipped { Word::concrete(word.bits) } else { word });
                for (slot, word) in Slot::FLAGS.into_iter().zip(inputs) {
                    self.cpu.set(slot, word);
                }
                if self.watch.comparisons && op.is_recorded() {
                    self.record_comparison(index);
                }
            }
            Kind::Test(condition) => {
                let holds = self.cpu.holds(condition).into();
                let expr = self.condition(condition);
                let word = expr.map_or(Word::concrete(holds), |expr| self.symbols.word(expr, holds));
                self.cpu.set(op.dst, word);
                if op.is_choice() {
                    self.record_choice(index, holds == 1, expr.filter(|_| word.is_symbolic()));
                }
            }
            Kind::Require => {
                if a.is_symbolic() || b.is_symbolic() && self.may_miss_paths() {
                    let (safe, hazard) = (self.symbols.expr(a, 1), Hazard::Division { operands: [b.expr, c.expr] });
                    let check = Check { at, hazard, safe, holds: a.bits == 1 };
                    // It may be safe only because the numbers in the input are short.
                    if !a.is_symbolic() && self.watch.checks && !reported {
                        return Err(Stop::Check(check));
                    }
                    self.check(check, reported)?;
                }
                if a.bits != 1 {
                    return Err(Stop::Fault { kind: FaultKind::Division, at, address: 0 });
                }
            }
            Kind::Enter if self.work >= limit => {
                self.cpu.position = Position::Before(at);
                return Err(Stop::OutOfBudget);
            }
            Kind::Enter if op.is_hooked() => {
                self.cpu.position = Position::Hooked(at);
                return Err(Stop::Hook(at));
            }
            Kind::Enter => return Ok(self.run_hot_block(index, limit)),
            Kind::Branch(condition) => {
                let expr = self.condition(condition);
                return self.branch(op, index, expr, self.cpu.holds(condition), reported);
            }
            Kind::BranchIfZero | Kind::LeaveIfZero => {
                let expr = a.expr.map(|expr| self.symbols.is_zero(expr));
                return self.branch(op, index, expr, a.bits == 0, reported);
            }
            Kind::Goto(transfer) => {
                if transfer == Transfer::Call {
                    self.enter_frame();
                }
                return self.follow(op.imm as usize, at);
            }
            Kind::GotoSlot(transfer) => {
                if a.is_symbolic() {
                    if !reported {
                        return Err(Stop::Jump { at, target: self.symbols.expr(a, 64), to: a.bits });
                    }
                    let same = self.symbols.equals_its_bits(a);
                    self.assume(same);
                }
                if self.log.computed_jumps && transfer != Transfer::Return {
                    self.record_computed_jump(index, a);
                }
                self.cpu.position = Position::Before(a.bits);
                return if self.transfer(transfer) { Err(Stop::Returned) } else { self.block(a.bits, at) };
            }
            Kind::Syscall if self.log.stops_at_syscalls && !reported => {
                return Err(Stop::Syscall { number: self.cpu.bits[Slot::RAX.index()] as u32 });
            }
            Kind::Syscall => self.syscall(at)?,
            Kind::Native => self.run_natively(op.imm as usize, a)?,
            Kind::NativeIfRounding if self.cpu.rounds_as_usual() => {}
            Kind::NativeIfRounding if self.reads_variables(op.imm as usize, a) => self.give_up("rounding mode ignored"),
            Kind::NativeIfRounding => {
                self.run_natively(op.imm as usize, a)?;
                return Ok(index + 1 + u32::from(op.detail));
            }
            Kind::Refuse => {
                let what = Unsupported::Instruction(self.code.kept[op.imm as usize].mnemonic());
                return Err(Stop::Unsupported { at, what });
            }
            Kind::Trap(kind) => return Err(Stop::Fault { kind, at, address: 0 }),
            kind => {
                let bits = pure::apply(kind, op, a.bits, b.bits, c.bits);
                let word = self.symbols.apply(op, [a, b, c], bits);
                self.cpu.set(op.dst, word);
                self.work += SYMBOLIC_WORK;
            }
        }
        if std::mem::take(&mut self.memory.code_changed) {
            self.code.forget_blocks();
        }
        Ok(index + 1)
    }

    fn record_computed_jump(&mut self, index: u32, target: Word) {
        let Origin { address: at, covered, .. } = self.code.origins[index as usize];
        let (to, symbolic) = (target.bits, target.is_symbolic());
        if covered && self.memory.region(to).is_some_and(|region| region.executable) {
            self.log.jump_log.push(Jump { at, to, taken: true, symbolic, computed: true });
        }
    }

    fn condition(&mut self, condition: Condition) -> Option<ExprId> {
        self.cpu.flags_are_symbolic().then(|| {
            self.work += SYMBOLIC_WORK;
            let inputs = Slot::FLAGS.map(|slot| self.cpu.get(slot));
            self.symbols.condition(self.cpu.flags, self.cpu.flags_width, inputs, condition)
        })
    }

    fn branch(&mut self, op: &Op, index: u32, expr: Option<ExprId>, taken: bool, reported: bool) -> Result<u32, Stop> {
        let at = self.code.address_of(index);
        let links = op.imm as usize;
        let expr = expr.filter(|&expr| self.symbols.constant_of(expr).is_none());
        if let Some(condition) = expr {
            if !reported {
                let [fallthrough, target] = [links, links + 1].map(|link| self.code.links[link].address);
                let is_jump = op.detail == lift::IS_JUMP;
                return Err(Stop::Branch(Branch { at, condition, taken, target, fallthrough, is_jump }));
            }
            self.decide(condition, taken);
        }
        if op.kind == Kind::LeaveIfZero && !taken {
            return Ok(index + 1);
        }
        let link = links + usize::from(taken);
        self.record_jump(index, self.code.links[link], taken, expr.is_some());
        self.follow(link, at)
    }

    fn follow(&mut self, link: usize, from: u64) -> Result<u32, Stop> {
        if self.code.links[link].op == NONE {
            let address = self.code.links[link].address;
            self.cpu.position = Position::Before(address);
            self.code.links[link].op = self.block(address, from)?;
        }
        Ok(self.code.links[link].op)
    }

    fn decide(&mut self, condition: ExprId, holds: bool) {
        let outcome = if holds { condition } else { self.symbols.exprs.not(condition) };
        self.assume(outcome);
    }

    /// Stops if the driver wants to know of the check and does not yet; else adds its outcome to the path.
    pub(crate) fn check(&mut self, check: Check, reported: bool) -> Result<(), Stop> {
        let made = self.path.iter().rev().take(RECENT_CONSTRAINTS).any(|&known| known == check.safe);
        if made || self.symbols.constant_of(check.safe) == Some(1) {
            return Ok(());
        }
        if self.watch.checks && !reported {
            return Err(Stop::Check(check));
        }
        self.decide(check.safe, check.holds);
        Ok(())
    }

    fn access(&mut self, op: &Op, op_index: u32, reported: bool) -> Result<(), Stop> {
        if op.kind == Kind::Load {
            self.hold_cursor(op);
        }
        let at = self.code.address_of(op_index);
        let [base, index, value] = [op.a, op.b, op.c].map(|slot| self.cpu.get(slot));
        let (size, write) = (op.width / 8, op.kind == Kind::Store);
        let mut address = Word::concrete(pure::address(op, base.bits, index.bits));
        if base.is_symbolic() || index.is_symbolic() {
            address =
                self.symbols.apply(&Op { kind: Kind::Address, width: 64, ..*op }, [base, index, value], address.bits);
        }
        let bounds = if address.is_symbolic() { self.check_access(at, address, size, reported)? } else { None };
        // An index that has left its object may lead to no object at all, and is then held only to its mapping.
        let is_astray = !self.may_access(op_index, address.bits, size) && !bounds.is_some_and(|bounds| bounds.declared);
        if is_astray || self.crosses_redzone(op, op_index, address.bits) {
            return Err(Stop::Fault { kind: FaultKind::Bounds, at, address: address.bits });
        }
        let done = if write {
            self.store_within(bounds, address, size, Word { bits: value.bits & mask(op.width), ..value })
        } else {
            self.load_within(bounds, address, size).map(|word| self.cpu.set(op.dst, word))
        };
        self.note_unwritten_access(at, address.bits..address.bits.saturating_add(size.into()));
        done.map_err(|error| self.access_fault(at, error))
    }

    fn crosses_redzone(&self, op: &Op, index: u32, address: u64) -> bool {
        // The compiler's own slots in a frame are not reached through a pointer.
        let is_slot = [Slot::RSP, Slot::RBP].contains(&op.a) && op.b == Slot::ZERO;
        let end = address.saturating_add((op.width / 8).into());
        !is_slot
            && self.redzones.at_or_after(address).is_some_and(|redzone| redzone.start < end)
            && self.code.origins[index as usize].covered
    }

    pub(crate) fn access_fault(&self, at: u64, error: AccessError) -> Stop {
        if self.memory.exhausted {
            Stop::Unsupported { at, what: Unsupported::TooMuch("memory") }
        } else {
            Stop::Fault { kind: FaultKind::Access, at, address: error.address }
        }
    }
}
