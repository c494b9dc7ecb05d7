//! Takes a process that has come to its `exit_group` back to the fork point, which costs far less than a new one.
//!
//! That is only done if each call that it made is known to be undone here. The result is the same as a fork's.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    ops::Range,
};

use libc::*;

use super::stub::{self, Step};
use crate::{
    confine::filters::{self, MARK, UNWATCHED_SIGNALS},
    kernel::{
        PAGE, Registers, Tid,
        procfs::{self, Mapping, PageMap},
        word_bytes,
    },
    launch::{FILTER_FLAGS, spare_streams},
    tracee::Tracee,
};

/// Looking through more for written pages takes longer than a fork.
const MAX_WRITABLE_BYTES: u64 = 256 << 20;
/// Writable mappings that are closer than this are looked through in one call.
const NEAR_BYTES: u64 = 64 * PAGE;
const END_OF_ADDRESSES: u64 = (1 << 47) - PAGE;

/// Offsets in our code's mapping.
const ACTIONS: u64 = 128;
const ACTION_BYTES: u64 = 32;
const SIGNAL_STACK: u64 = ACTIONS + SIGNALS * ACTION_BYTES;
const SIGNAL_MASK: u64 = SIGNAL_STACK + size_of::<stack_t>() as u64;
const TABLE: u64 = SIGNAL_MASK + 8;
const SIGNALS: u64 = 64;
/// The table begins with room to reset each signal's action, of which only the end is used.
const FIXED_STEPS: u64 = TABLE + SIGNALS * size_of::<Step>() as u64;

pub(super) struct Snapshot {
    mappings: Vec<Range<u64>>,
    writable: Vec<Range<u64>>,
    code: u64,
    registers: Registers,
    vector_state: Vec<u8>,
}

pub(super) struct Finished {
    pub tracee: Tracee,
    pub memory: Option<Memory>,
    /// The signals whose action the run has set.
    pub signal_actions: u64,
}

/// What is known of one process's memory.
pub(super) struct Memory {
    page_map: PageMap,
    /// The first contents of each page that any of its runs has written. Such a page stays the process's own, so
    /// later writes cost no fault.
    written: BTreeMap<u64, Vec<u8>>,
    /// The signals that its table resets.
    signal_actions: u64,
}

impl Memory {
    pub(super) fn patches(&self) -> Vec<(u64, &[u8])> {
        self.written.iter().map(|(&address, bytes)| (address, &bytes[..])).collect()
    }
}

fn step(number: i64, arguments: &[u64]) -> Step {
    std::array::from_fn(|index| if index == 0 { number as u64 } else { arguments.get(index - 1).copied().unwrap_or(0) })
}

/// The gap in which the kernel puts new mappings.
fn free_range(tid: Tid, gaps: &[Range<u64>]) -> io::Result<Range<u64>> {
    const PROBE_BYTES: u64 = 64 << 20;
    let probe = tid.inject(SYS_mmap, &[0, PROBE_BYTES, 0, (MAP_PRIVATE | MAP_ANONYMOUS) as u64, u64::MAX])?;
    tid.inject(SYS_munmap, &[probe, PROBE_BYTES])?;
    Ok(gaps.iter().find(|gap| gap.contains(&probe)).cloned().unwrap_or_default())
}

fn signals_in(mask: u64) -> impl Iterator<Item = u64> {
    (1..=SIGNALS).filter(move |signal| mask >> (signal - 1) & 1 == 1)
}

fn with_unwatched(mask: u64) -> u64 {
    UNWATCHED_SIGNALS.iter().fold(mask, |mask, signal| mask | 1 << (signal - 1))
}

fn action_offset(signal: u64) -> u64 {
    ACTIONS + (signal - 1) * ACTION_BYTES
}

/// Stores in our code's mapping how the process now takes signals. Only the actions in `changed` are not the default.
fn keep_signal_state(tid: Tid, code: u64, changed: u64) -> io::Result<()> {
    for signal in signals_in(changed) {
        let action = tid.inject_for(SYS_rt_sigaction, ACTION_BYTES as usize, |action| vec![signal, 0, action, 8])?;
        tid.write_code(code + action_offset(signal), &action)?;
    }
    let stack = tid.inject_for(SYS_sigaltstack, size_of::<stack_t>(), |stack| vec![0, stack])?;
    tid.write_code(code + SIGNAL_STACK, &[stack, word_bytes(&[tid.signal_mask()?])].concat())
}

impl Snapshot {
    /// Prepares the server so that its copies can be reset to `registers`, if they can.
    pub(super) fn take(tid: Tid, code: u64, registers: Registers, signal_actions: u64) -> io::Result<Option<Self>> {
        let mut all = procfs::mappings(tid)?;
        all.retain(|mapping| mapping.range.end <= END_OF_ADDRESSES);
        let writable = || all.iter().filter(|mapping| mapping.writable);
        let mappings: Vec<_> = all.iter().map(|mapping| mapping.range.clone()).collect();
        let ends = [0].into_iter().chain(mappings.iter().map(|range| range.end));
        let starts = mappings.iter().map(|range| range.start).chain([END_OF_ADDRESSES]);
        let gaps: Vec<_> = ends.zip(starts).map(|(end, start)| end..start).filter(|gap| !gap.is_empty()).collect();

        let program_break = tid.inject(SYS_brk, &[0])?;
        let mut steps = vec![
            step(SYS_brk, &[program_break]),
            step(SYS_close_range, &[3, (spare_streams()[0] - 1).into()]),
            step(SYS_sigaltstack, &[code + SIGNAL_STACK]),
            step(SYS_rt_sigprocmask, &[SIG_SETMASK as u64, code + SIGNAL_MASK, 0, 8]),
        ];
        steps.extend((0..).zip(spare_streams()).map(|(stream, spare)| step(SYS_dup2, &[spare.into(), stream])));
        // This also takes back what the stack has grown by.
        steps.extend(gaps.iter().map(|gap| step(SYS_munmap, &[gap.start, gap.end - gap.start])));
        let table = stub::table(&steps, &registers);
        if writable().map(Mapping::length).sum::<u64>() > MAX_WRITABLE_BYTES
            || FIXED_STEPS + table.len() as u64 > stub::BYTES
            || !PageMap::open(tid).is_ok_and(|map| map.shows_writes(registers.rsp, tid))
        {
            return Ok(None);
        }
        tid.write_code(code + stub::RESET_OFFSET, &[stub::RESET, &registers.rip.to_le_bytes()].concat())?;
        keep_signal_state(tid, code, with_unwatched(signal_actions))?;
        tid.write_code(code + FIXED_STEPS, &table)?;
        tid.add_filter(&filters::for_snapshot(&free_range(tid, &gaps)?, program_break), FILTER_FLAGS)?;
        let writable = writable().map(|mapping| mapping.range.clone()).collect();
        Ok(Some(Self { mappings, writable, code, registers, vector_state: tid.vector_state()? }))
    }

    pub(super) fn mappings(&self) -> &[Range<u64>] {
        &self.mappings
    }

    /// The process is ready once the memory's patches are written. It undoes the rest itself when it is resumed.
    pub(super) fn restore(&self, server: Tid, used: Finished) -> io::Result<(Tracee, Memory)> {
        let tid = used.tracee.root();
        let mut memory = match used.memory {
            Some(memory) => memory,
            None => Memory { page_map: PageMap::open(tid)?, written: BTreeMap::new(), signal_actions: 0 },
        };
        for near in self.writable.chunk_by(|left, right| right.start - left.end < NEAR_BYTES) {
            let span = near[0].start..near[near.len() - 1].end;
            for (entry, address) in memory.page_map.entries(&span)?.zip(span.step_by(PAGE as usize)) {
                if entry.may_be_written()
                    && near.iter().any(|range| range.contains(&address))
                    && let Entry::Vacant(page) = memory.written.entry(address)
                {
                    page.insert(server.read_exact(address, PAGE as usize).ok_or(io::ErrorKind::UnexpectedEof)?);
                }
            }
        }

        let signals = with_unwatched(memory.signal_actions | used.signal_actions);
        let first_step = self.code + FIXED_STEPS - u64::from(signals.count_ones()) * size_of::<Step>() as u64;
        if std::mem::replace(&mut memory.signal_actions, signals) != signals {
            let steps = signals_in(signals)
                .flat_map(|signal| step(SYS_rt_sigaction, &[signal, self.code + action_offset(signal), 0, 8]));
            tid.write_code(first_step, &word_bytes(&steps.collect::<Vec<_>>()))?;
        }
        tid.set_vector_state(&self.vector_state)?;
        tid.set_registers(&Registers {
            rip: self.code + stub::RESET_OFFSET,
            rsp: first_step,
            r9: MARK.into(),
            ..self.registers
        })?;
        Ok((used.tracee, memory))
    }
}
