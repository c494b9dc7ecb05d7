//! What compiled code calls. `index` is the operation that it is at.

use crate::{
    Machine,
    execute::pure,
    ir::{Condition, Transfer},
};

/// Comes back in rax and rdx.
#[repr(C)]
pub(super) struct Pair(u64, u64);

/// The value, and 0 if the interpreter must do it.
pub(super) extern "sysv64" fn load<const SIZE: usize>(machine: &mut Machine, address: u64, index: u32) -> Pair {
    let loaded = machine.may_access(index, address, SIZE as u8).then(|| machine.memory.quick_read::<SIZE>(address));
    loaded.flatten().map_or(Pair(0, 0), |bits| Pair(bits, 1))
}

pub(super) extern "sysv64" fn store<const SIZE: usize>(
    machine: &mut Machine,
    address: u64,
    index: u32,
    bits: u64,
) -> bool {
    machine.may_access(index, address, SIZE as u8) && machine.memory.quick_write::<SIZE>(address, bits).is_some()
}

pub(super) extern "sysv64" fn compute(machine: &mut Machine, index: u32) -> u64 {
    let op = &machine.code.ops[index as usize];
    let [a, b, c] = [op.a, op.b, op.c].map(|slot| machine.cpu.bits[slot.index()]);
    pure::apply(op.kind, op, a, b, c)
}

pub(super) extern "sysv64" fn holds(machine: &mut Machine, condition: u32) -> bool {
    machine.cpu.holds(Condition(condition as u8))
}

pub(super) extern "sysv64" fn record_comparison(machine: &mut Machine, index: u32) {
    machine.record_comparison(index);
}

pub(super) extern "sysv64" fn record_choice(machine: &mut Machine, index: u32, holds: u64) {
    machine.record_choice(index, holds == 1, None);
}

/// Where to jump to, and the operation there. `block` is `None` if the interpreter must leave the block at `index`.
#[inline(always)]
fn onward(machine: &mut Machine, index: u32, block: Option<u32>) -> Pair {
    let Some(enter) = block else { return Pair(machine.compiler.exit, index.into()) };
    let op = &{ machine.code.ops[enter as usize] };
    let heat = &machine.code.heat[op.block()];
    let code = heat.code;
    if code == 0 || machine.stops_at(op, machine.compiler.limit) || heat.slots.meets(machine.cpu.tainted) {
        return Pair(machine.compiler.exit, enter.into());
    }
    machine.enter(op);
    Pair(code, enter.into())
}

pub(super) extern "sysv64" fn turn<const TAKEN: bool>(machine: &mut Machine, index: u32, links: u64) -> Pair {
    let block = machine.quick_branch(links, index, TAKEN);
    onward(machine, index, block)
}

const TRANSFERS: [Transfer; 3] = [Transfer::Jump, Transfer::Call, Transfer::Return];

/// A call that has no label to pass may still go on to consume input.
#[inline(always)]
fn note_call<const TRANSFER: usize>(machine: &mut Machine, index: u32, block: Option<u32>, address: u64) {
    if TRANSFERS[TRANSFER] == Transfer::Call && machine.tracker.is_some() && block.is_some() {
        machine.track(&{ machine.code.ops[index as usize] }, index, [address, 0, 0], machine.log.distinct_edges());
    }
}

extern "sysv64" fn follow<const TRANSFER: usize>(machine: &mut Machine, index: u32, link: u64) -> Pair {
    let block = machine.quick_goto(TRANSFERS[TRANSFER], link);
    note_call::<TRANSFER>(machine, index, block, 0);
    onward(machine, index, block)
}

extern "sysv64" fn go_to<const TRANSFER: usize>(machine: &mut Machine, index: u32, address: u64) -> Pair {
    let block = machine.quick_goto_address(TRANSFERS[TRANSFER], address);
    note_call::<TRANSFER>(machine, index, block, address);
    onward(machine, index, block)
}

/// The function that goes by a link, and the one that goes to an address.
pub(super) fn transfers(transfer: Transfer) -> [*const (); 2] {
    match transfer {
        Transfer::Jump => [follow::<0> as _, go_to::<0> as _],
        Transfer::Call => [follow::<1> as _, go_to::<1> as _],
        Transfer::Return => [follow::<2> as _, go_to::<2> as _],
    }
}
