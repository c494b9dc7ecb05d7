//! Priority-inheriting mutexes. A lock's word holds its owner's id as the run knows it, so the kernel cannot serve them.
//!
//! The C library takes a lock only if its word is 0, and frees it only if the word is its id. Once the bit for waiters
//! is set, it does neither without a call, and we can change the word in peace. Waiting is left to plain futexes.

use libc::*;

use super::{clock::Clock, ids::Ids};
use crate::{
    confine::filters::PRIORITY_LOCK_OPERATIONS,
    process_tree::ProcessTree,
    syscall::{Call, Reply, refuse},
};

pub(crate) fn is_operation(call: &Call) -> bool {
    call.number == SYS_futex && PRIORITY_LOCK_OPERATIONS.contains(&(call.int(1) & FUTEX_CMD_MASK))
}

pub(crate) fn operate(call: &mut Call, ids: &Ids, clock: &mut Clock, tree: &ProcessTree) -> Reply {
    let (address, operation, own_id) = (call.arguments[0], call.int(1) & FUTEX_CMD_MASK, ids.shown_id(call.tid) as u32);
    let Ok(word) = call.tid.read(address, 4).try_into().map(u32::from_le_bytes) else { return refuse(EFAULT) };
    let (owner, flags) = (word & FUTEX_TID_MASK, call.int(1) & !FUTEX_CMD_MASK);
    let plain = |operation: i32| (operation | flags & FUTEX_PRIVATE_FLAG) as u64;
    match operation {
        FUTEX_UNLOCK_PI if owner != own_id => return refuse(EPERM),
        FUTEX_UNLOCK_PI => {
            call.tid.write(address, &[0; 4]);
            call.passed = [address, plain(FUTEX_WAKE), i32::MAX as u64, 0, 0, 0];
        }
        _ if owner == own_id => return refuse(EDEADLK),
        FUTEX_TRYLOCK_PI if owner != 0 => return refuse(EAGAIN),
        _ if word & FUTEX_WAITERS == 0 => {
            // Only the kernel can set the bit atomically.
            let set_bit =
                FUTEX_OP(FUTEX_OP_OR | FUTEX_OP_OPARG_SHIFT, FUTEX_WAITERS.ilog2() as i32, FUTEX_OP_CMP_EQ, 0);
            call.passed = [address, plain(FUTEX_WAKE_OP), 0, 0, address, set_bit as u32 as u64];
        }
        _ if owner == 0 => return call.answer_with(0, &(word | own_id).to_le_bytes(), 0),
        _ => {
            let own_clock = if operation == FUTEX_LOCK_PI { FUTEX_CLOCK_REALTIME } else { flags };
            let any = FUTEX_BITSET_MATCH_ANY as u32 as u64;
            call.passed = [address, plain(FUTEX_WAIT_BITSET | own_clock), word.into(), call.arguments[3], 0, any];
            clock.wait_until(call, tree);
        }
    }
    Reply::Amend
}

/// What the program gets, after the plain futex call gave `result`. `None` if it must try for the lock again.
pub(crate) fn outcome(call: &Call, result: i64) -> Option<i64> {
    match call.int(1) & FUTEX_CMD_MASK {
        FUTEX_UNLOCK_PI => Some(0),
        _ => [ETIMEDOUT, EINVAL, EFAULT].contains(&(-result as i32)).then_some(result),
    }
}
