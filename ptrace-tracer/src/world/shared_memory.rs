//! System V shared memory. A run has keys and ids of its own, and reaches no other segment.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::rc::Rc;

use libc::*;
use spandrel_core::outcome::{Ending, Limit};

use crate::{
    confine::caps,
    kernel::segment::Segment,
    syscall::{Call, Reply, refuse},
};

const MAX_SEGMENTS: usize = 256;

#[derive(Clone)]
struct Entry {
    key: i32,
    bytes: u64,
    segment: Rc<Segment>,
}

/// Indexed by the id that the run is shown. `None` once it is removed.
#[derive(Clone, Default)]
pub(crate) struct SharedMemory(Vec<Option<Entry>>);

impl SharedMemory {
    /// For `shmget`, `shmat` and `shmctl`.
    pub(crate) fn serve(&mut self, call: &mut Call) -> Reply {
        if call.number == SYS_shmget {
            return self.get(call.int(0), call.arguments[1], call.int(2));
        }
        let Some(slot @ Some(_)) = self.0.get_mut(call.int(0) as usize) else { return refuse(EINVAL) };
        match (call.number, call.int(1)) {
            (SYS_shmat, _) | (_, IPC_STAT) => {
                slot.iter().for_each(|entry| call.passed[0] = entry.segment.id as u64);
                return Reply::Pass;
            }
            (_, IPC_RMID) => *slot = None,
            (_, IPC_SET | SHM_LOCK | SHM_UNLOCK) => {}
            _ => return refuse(EINVAL),
        }
        Reply::Answer(0)
    }

    fn get(&mut self, key: i32, bytes: u64, flags: i32) -> Reply {
        let entries = || (0..).zip(&self.0).filter_map(|(id, entry)| Some((id, entry.as_ref()?)));
        match entries().find(|(_, entry)| key != IPC_PRIVATE && entry.key == key) {
            Some(_) if flags & IPC_CREAT != 0 && flags & IPC_EXCL != 0 => refuse(EEXIST),
            Some((_, entry)) if bytes > entry.bytes => refuse(EINVAL),
            Some((id, _)) => Reply::Answer(id),
            None if key != IPC_PRIVATE && flags & IPC_CREAT == 0 => refuse(ENOENT),
            None if entries().count() >= MAX_SEGMENTS => refuse(ENOSPC),
            None if bytes > caps::MEMORY_BYTES - entries().map(|(_, entry)| entry.bytes).sum::<u64>() => {
                Reply::End(Ending::Capped(Limit::Memory))
            }
            None => match Segment::new(bytes as usize) {
                Ok(segment) => {
                    self.0.push(Some(Entry { key, bytes, segment: Rc::new(segment) }));
                    Reply::Answer(self.0.len() as i64 - 1)
                }
                Err(error) => refuse(error.raw_os_error().unwrap_or(ENOMEM)),
            },
        }
    }
}
