//! The interpreter's loop. It does what is common and concrete itself, and leaves the rest to `step`.

mod back_off;
mod float;
mod flow;
pub(crate) mod pure;
mod step;

use crate::{
    Machine, Stop,
    cpu::Position,
    ir::{Kind, Op, Slot},
};

/// What seeking a text adds to the work of an instruction.
const SEEKING_WORK: u64 = 2;

impl Machine<'_> {
    pub(crate) fn execute(&mut self, limit: u64) -> Stop {
        let Err(stop) = self.execute_until_stopped(limit);
        stop
    }

    fn execute_until_stopped(&mut self, limit: u64) -> Result<std::convert::Infallible, Stop> {
        if std::mem::take(&mut self.cpu.returned) {
            return Err(Stop::Returned);
        }
        self.tidy_code();
        let mut next = match self.cpu.position {
            Position::Before(address) => self.block(address, address)?,
            Position::Hooked(address) => {
                let enter = self.block(address, address)?;
                self.enter(&{ self.code.ops[enter as usize] });
                enter + 1
            }
            Position::Deciding(op) => self.step(op, true, limit)?,
        };
        while self.tracker.is_some() || self.is_seeking() {
            next = self.step_watched(next, limit)?;
        }
        loop {
            let run = if self.cpu.tainted.is_empty() { Self::run_quickly::<false> } else { Self::run_quickly::<true> };
            let rest = run(self, next, limit);
            next = self.step(rest, false, limit)?;
        }
    }

    /// One operation, or compiled code if that meets no label and no write needs looking at.
    #[inline]
    fn step_watched(&mut self, index: u32, limit: u64) -> Result<u32, Stop> {
        let op = &{ self.code.ops[index as usize] };
        if op.kind == Kind::Enter && !self.stops_at(op, limit) {
            let heat = &mut self.code.heat[op.block()];
            heat.entries = heat.entries.saturating_add(1);
            let (is_hot, slots) = (heat.entries > self.compiler.hot_entries, heat.slots);
            let is_seeking = self.is_seeking();
            if self.may_run_unwatched(slots, is_hot && !is_seeking) {
                return Ok(self.run_hot_block(index, limit));
            }
            self.work += SEEKING_WORK * u64::from(op.width) * u64::from(is_seeking);
            self.enter(op);
            return Ok(index + 1);
        }
        let inputs = [op.a, op.b, op.c].map(|slot| self.cpu.bits[slot.index()]);
        let edges_before = self.log.distinct_edges();
        let next = self.quick::<true>(op, index, limit).map_or_else(|| self.step(index, false, limit), Ok)?;
        self.track(op, index, inputs, edges_before);
        if op.kind == Kind::Store {
            self.note_write(pure::address(op, inputs[0], inputs[1]), (op.width / 8).into());
        }
        Ok(next)
    }

    /// Runs from operation `next`, and gives the first one that needs `step`.
    /// With `TAINTED` false no slot is symbolic, and none becomes so here.
    #[inline(never)]
    fn run_quickly<const TAINTED: bool>(&mut self, mut next: u32, limit: u64) -> u32 {
        // Held apart, so that the compiler knows that no store changes them.
        let ops = std::mem::take(&mut self.code.ops);
        let watches_addresses = !self.log.watched_addresses.is_empty();
        loop {
            if watches_addresses && self.may_use_address(&ops[next as usize]) {
                self.note_address_use(&ops, next as usize);
            }
            let Some(after) = self.quick::<TAINTED>(&ops[next as usize], next, limit) else { break };
            next = after;
        }
        self.code.ops = ops;
        next
    }

    /// Carries out `op` and gives the next operation, or does nothing.
    #[inline(always)]
    fn quick<const TAINTED: bool>(&mut self, op: &Op, index: u32, limit: u64) -> Option<u32> {
        if TAINTED && (self.cpu.is_symbolic(op.a) | self.cpu.is_symbolic(op.b) | self.cpu.is_symbolic(op.c)) {
            return None;
        }
        let (a, b) = (self.cpu.bits[op.a.index()], self.cpu.bits[op.b.index()]);
        let is_watched = self.log.watches_bounds && matches!(op.kind, Kind::Load | Kind::Store);
        if is_watched && !self.may_access(index, pure::address(op, a, b), op.width / 8) {
            return None;
        }
        let cpu = &mut *self.cpu;
        macro_rules! compute {
            ($kind:expr) => {
                pure::apply($kind, op, a, b, cpu.bits[op.c.index()])
            };
        }
        let result = match op.kind {
            Kind::Move => compute!(Kind::Move),
            Kind::Add => compute!(Kind::Add),
            Kind::Sub => compute!(Kind::Sub),
            Kind::And => compute!(Kind::And),
            Kind::Or => compute!(Kind::Or),
            Kind::Xor => compute!(Kind::Xor),
            Kind::Mul => compute!(Kind::Mul),
            Kind::Shl => compute!(Kind::Shl),
            Kind::Shr => compute!(Kind::Shr),
            Kind::Sar => compute!(Kind::Sar),
            Kind::Address => compute!(Kind::Address),
            Kind::SignExtend => compute!(Kind::SignExtend),
            Kind::Field => compute!(Kind::Field),
            Kind::Insert => compute!(Kind::Insert),
            Kind::Select => compute!(Kind::Select),
            Kind::Rare(operation) => compute!(Kind::Rare(operation)),
            Kind::Lanes(operation) => compute!(Kind::Lanes(operation)),
            Kind::Float(operation) => compute!(Kind::Float(operation)),
            Kind::Load => {
                let address = pure::address(op, a, b);
                match op.width {
                    64 => self.memory.quick_read::<8>(address)?,
                    32 => self.memory.quick_read::<4>(address)?,
                    8 => self.memory.quick_read::<1>(address)?,
                    _ => self.memory.quick_read::<2>(address)?,
                }
            }
            Kind::Store => {
                let (address, bits) = (pure::address(op, a, b), cpu.bits[op.c.index()]);
                match op.width {
                    64 => self.memory.quick_write::<8>(address, bits)?,
                    32 => self.memory.quick_write::<4>(address, bits)?,
                    8 => self.memory.quick_write::<1>(address, bits)?,
                    _ => self.memory.quick_write::<2>(address, bits)?,
                }
                return Some(index + 1);
            }
            Kind::SetFlags(flags) => {
                let inputs = [a, b.wrapping_add(op.imm), cpu.bits[op.c.index()]];
                (cpu.flags, cpu.flags_width) = (flags, op.width);
                for (slot, bits) in Slot::FLAGS.into_iter().zip(inputs) {
                    cpu.bits[slot.index()] = bits;
                    if TAINTED {
                        cpu.exprs[slot.index()] = None;
                    }
                }
                if self.watch.comparisons && op.is_recorded() {
                    self.record_comparison(index);
                }
                return Some(index + 1);
            }
            Kind::Test(_) | Kind::Branch(_) if TAINTED && cpu.flags_are_symbolic() => return None,
            Kind::Test(condition) => {
                let holds = cpu.holds(condition);
                if op.is_choice() {
                    self.record_choice(index, holds, None);
                }
                holds.into()
            }
            Kind::Require => return (a == 1).then_some(index + 1),
            Kind::Enter => {
                let heat = &mut self.code.heat[op.block()];
                heat.entries = heat.entries.saturating_add(1);
                let is_hot = heat.entries > self.compiler.hot_entries && (!TAINTED || cpu.are_concrete(heat.slots));
                if is_hot || self.stops_at(op, limit) {
                    return None;
                }
                self.enter(op);
                return Some(index + 1);
            }
            Kind::Branch(condition) => {
                let taken = cpu.holds(condition);
                return self.quick_branch(op.imm, index, taken);
            }
            Kind::LeaveIfZero if a != 0 => return Some(index + 1),
            Kind::BranchIfZero | Kind::LeaveIfZero => return self.quick_branch(op.imm, index, a == 0),
            Kind::Goto(transfer) => return self.quick_goto(transfer, op.imm),
            Kind::GotoSlot(transfer) => return self.quick_goto_address(transfer, a),
            Kind::NativeIfRounding => return cpu.rounds_as_usual().then_some(index + 1),
            Kind::Syscall | Kind::Native | Kind::Refuse | Kind::Trap(_) => return None,
        };
        self.cpu.bits[op.dst.index()] = result;
        if TAINTED {
            self.cpu.exprs[op.dst.index()] = None;
        }
        Some(index + 1)
    }
}
