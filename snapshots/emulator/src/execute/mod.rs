//! The interpreter's loop. It does what is common and concrete itself, and leaves the rest to `step`.

mod cpu;
mod float;
mod pure;
mod step;

#[cfg(test)]
pub(crate) use cpu::UNUSUAL_ROUNDING;
pub(crate) use cpu::{Cpu, DIRECTION_BIT, FIXED_FLAGS, Position};

use crate::{
    Comparison, Machine, Stop,
    code::NONE,
    ir::{Kind, Op, Slot, Transfer},
    word::mask,
};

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
        loop {
            let rest = if self.cpu.tainted || self.log.watches_bounds {
                self.race::<true>(next, limit)
            } else {
                self.race::<false>(next, limit)
            };
            next = self.step(rest, false, limit)?;
        }
    }

    /// Runs from operation `next`, and gives the first one that needs `step`.
    /// With `TAINTED` false no slot is symbolic, and none becomes so here.
    #[inline(never)]
    fn race<const TAINTED: bool>(&mut self, mut next: u32, limit: u64) -> u32 {
        // Held apart, so that the compiler knows that no store changes them.
        let ops = std::mem::take(&mut self.code.ops);
        while let Some(after) = self.quick::<TAINTED>(&ops[next as usize], next, limit) {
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
        let is_watched = TAINTED && self.log.watches_bounds && matches!(op.kind, Kind::Load | Kind::Store);
        if is_watched && !self.watch_access(index, pure::address(op, a, b), op.width / 8) {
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
                if self.watch.comparisons && op.detail == 1 {
                    self.record_comparison(op, index);
                }
                return Some(index + 1);
            }
            Kind::Test(_) | Kind::Branch(_) if TAINTED && cpu.flags_are_symbolic() => return None,
            Kind::Test(condition) => cpu.holds(condition).into(),
            Kind::Require => return (a == 1).then_some(index + 1),
            Kind::Enter => {
                if self.work >= limit || op.detail == 1 {
                    return None;
                }
                self.enter(op);
                return Some(index + 1);
            }
            Kind::Branch(condition) => {
                let taken = cpu.holds(condition);
                return self.quick_turn(op, index, taken);
            }
            Kind::LeaveIfZero if a != 0 => return Some(index + 1),
            Kind::BranchIfZero | Kind::LeaveIfZero => return self.quick_turn(op, index, a == 0),
            Kind::Goto(transfer) => {
                let target = Some(self.code.links[op.imm as usize].op).filter(|&target| target != NONE)?;
                if transfer == Transfer::Call {
                    self.enter_frame();
                }
                return Some(target);
            }
            Kind::GotoSlot(transfer) => {
                if cpu.bits[Slot::RSP.index()] > cpu.frame || self.log.computed_jumps && transfer != Transfer::Return {
                    return None;
                }
                let target = self.code.recent_block(a)?;
                self.transfer(transfer);
                return Some(target);
            }
            Kind::NativeIfRounding => return cpu.rounds_as_usual().then_some(index + 1),
            Kind::Syscall | Kind::Native | Kind::Refuse | Kind::Trap(_) => return None,
        };
        cpu.bits[op.dst.index()] = result;
        if TAINTED {
            cpu.exprs[op.dst.index()] = None;
        }
        Some(index + 1)
    }

    #[inline(always)]
    fn enter(&mut self, op: &Op) {
        self.work += u64::from(op.width);
        if self.watch.edges && op.imm != u64::from(NONE) {
            self.log.count(op.imm as u32);
        }
    }

    #[inline(always)]
    fn quick_turn(&mut self, op: &Op, index: u32, taken: bool) -> Option<u32> {
        let link = self.code.links[op.imm as usize + usize::from(taken)];
        if link.op == NONE {
            return None;
        }
        self.record_turn(index, link, taken, false);
        Some(link.op)
    }

    #[inline(always)]
    fn record_turn(&mut self, index: u32, link: crate::code::Link, taken: bool, symbolic: bool) {
        if self.watch.edges && link.counter != NONE {
            self.log.count(link.counter);
        }
        if self.watch.trail && link.counter != NONE {
            let (at, to) = (self.code.address_of(index), link.address);
            self.log.trail.push(crate::Turn { at, to, taken, symbolic, computed: false });
        }
    }

    #[inline(never)]
    fn record_comparison(&mut self, op: &Op, index: u32) {
        let origin = self.code.origins[index as usize];
        let [left, right, _] = Slot::FLAGS.map(|slot| self.cpu.bits[slot.index()] & mask(op.width));
        self.log.compare(origin.counter, Comparison { at: origin.address, size: op.width / 8, left, right });
    }

    /// Keeps track of frames, and says whether the outermost was left.
    #[inline(always)]
    fn transfer(&mut self, transfer: Transfer) -> bool {
        match transfer {
            Transfer::Call => {
                self.enter_frame();
                false
            }
            Transfer::Return => self.leave_frame(),
            // In a caller the frame's top is not known, and a tail call would look like a long jump.
            Transfer::Jump => !self.cpu.in_callers && self.left_outermost(),
        }
    }

    #[inline(always)]
    fn enter_frame(&mut self) {
        self.cpu.depth = self.cpu.depth.wrapping_add(1);
        // A caller may have dropped stack arguments since the unit returned to it.
        self.cpu.frame = self.cpu.frame.max(self.stack_pointer().wrapping_add(8));
    }

    #[inline(always)]
    pub(crate) fn leave_frame(&mut self) -> bool {
        self.cpu.depth = self.cpu.depth.wrapping_sub(1);
        self.objects.leave(self.stack_pointer());
        self.fences.leave(self.stack_pointer());
        self.left_outermost()
    }

    #[inline(always)]
    fn left_outermost(&mut self) -> bool {
        let left = self.stack_pointer() > self.cpu.frame;
        if left {
            (self.cpu.frame, self.cpu.in_callers) = (self.stack_pointer(), true);
        }
        left
    }
}
