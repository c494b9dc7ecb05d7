//! Rewrites the `syscall` instructions that runs use into jumps to the agent. The others reach it through a signal,
//! which takes a hundred times as long.

use std::{fs::File, io, os::unix::fs::FileExt};

use iced_x86::{Decoder, DecoderOptions, Encoder, FlowControl};
use spandrel_agent::protocol::HOOK;

use crate::{
    coverage::map_code_near,
    kernel::{INT3, Registers, SYSCALL, Tid, procfs},
};

const AREA_BYTES: u64 = 128 << 10;
const SLOT_BYTES: usize = 64;
/// Code this near to other code can share its area.
const NEAR_BYTES: u64 = 256 << 20;
const JUMP_BYTES: u64 = 5;
/// A site's `syscall`, and room for a `mov eax, number` and a prefix before it.
const BEFORE: usize = 8;
const MAX_SITES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Site {
    /// Past the instruction.
    end: u64,
    call: u32,
    /// Something jumps to the instruction after it.
    has_other_way_in: bool,
}

/// Those of one program. The agent tells of them, so they may be false, which harms only quick processes.
#[derive(Default)]
pub(crate) struct Sites(Vec<Site>);

impl Sites {
    pub(super) fn add(&mut self, end: u64, call: u64) {
        if self.0.len() < MAX_SITES && self.0.iter().all(|site| site.end != end) {
            self.0.push(Site { end, call: call as u32, has_other_way_in: false });
        }
    }

    /// Says whether the trap is one that a rewritten site has put there. That site is rewritten no more.
    pub(super) fn note_trap(&mut self, address: u64) -> bool {
        let site = self.0.iter_mut().find(|site| site.end == address && !site.has_other_way_in);
        site.map(|site| site.has_other_way_in = true).is_some()
    }
}

/// The rewritten sites of one process.
pub(super) struct Hooks {
    /// Each with the code that it is for.
    areas: Vec<(u64, u64)>,
    /// The address of each jump, what it has replaced, and its trampoline.
    jumps: Vec<(u64, [u8; JUMP_BYTES as usize], u64)>,
    sites_seen: usize,
}

fn jump(from: u64, to: u64) -> [u8; JUMP_BYTES as usize] {
    let [a, b, c, d] = (to.wrapping_sub(from + JUMP_BYTES) as u32).to_le_bytes();
    [0xe9, a, b, c, d]
}

/// Goes on after itself, and changes only the registers that `syscall` does.
fn call_to_agent() -> Vec<u8> {
    // lea rcx, [rip + 13]; movabs r11, HOOK; jmp r11
    [&[0x48, 0x8d, 0x0d, 13, 0, 0, 0, 0x49, 0xbb][..], &HOOK.to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

/// The `mov eax, call` of a site, if that comes just before its `syscall`.
fn number_load(before: &[u8], call: u32) -> Option<&[u8]> {
    let [prefix, load @ ..] = before.strip_suffix(&SYSCALL)? else { return None };
    let is_prefix = prefix & 0xf0 == 0x40;
    (load.strip_prefix(&[0xb8])? == call.to_le_bytes() && !is_prefix).then_some(load)
}

/// Where the runs from a snapshot begin. One that lies past a site's `mov` would miss the jump there. At other sites it
/// must not return from the agent by itself, since their jumps cover the next instruction.
pub(super) fn through_hook(tid: Tid, registers: Registers) -> Registers {
    let end = registers.rip + SYSCALL.len() as u64;
    match number_load(&tid.read(end - BEFORE as u64, BEFORE), registers.rax as u32) {
        Some(_) => Registers { rcx: end, rip: HOOK, ..registers },
        None => registers,
    }
}

impl Hooks {
    /// The task must be stopped.
    pub(super) fn new(tid: Tid) -> io::Result<Self> {
        let mut areas: Vec<(u64, u64)> = Vec::new();
        for code in procfs::mappings(tid)?.iter().filter(|mapping| mapping.executable && mapping.is_file()) {
            if areas.iter().all(|(near, _)| near.abs_diff(code.range.start) > NEAR_BYTES) {
                areas.push((code.range.start, map_code_near(tid, code.range.start, AREA_BYTES)?));
            }
        }
        Ok(Self { areas, jumps: Vec::new(), sites_seen: 0 })
    }

    pub(super) fn lag_behind(&self, sites: &Sites) -> bool {
        self.sites_seen < sites.0.len()
    }

    /// Makes the next `add` start afresh.
    pub(super) fn mark_stale(&mut self) {
        self.sites_seen = 0;
    }

    /// Puts back the code that coverage believes to be there.
    pub(super) fn remove(&mut self, memory: &File) -> io::Result<()> {
        self.jumps.drain(..).rev().try_for_each(|(address, old, _)| memory.write_all_at(&old, address))
    }

    /// Must follow `remove`.
    pub(super) fn add(&mut self, memory: &File, sites: &Sites) {
        for site in &sites.0 {
            self.rewrite(memory, site);
        }
        self.sites_seen = sites.0.len();
    }

    fn free_slot(&self, site: &Site, suits: impl Fn(u64) -> bool) -> Option<u64> {
        let (_, area) = self.areas.iter().find(|(near, _)| near.abs_diff(site.end) <= NEAR_BYTES)?;
        let mut slots = (*area..area + AREA_BYTES).step_by(SLOT_BYTES);
        slots.find(|&slot| suits(slot) && self.jumps.iter().all(|&(.., taken)| taken != slot))
    }

    /// `None` leaves the site to the signal.
    fn rewrite(&mut self, memory: &File, site: &Site) -> Option<()> {
        let mut code = [0; BEFORE + 16];
        memory.read_exact_at(&mut code, site.end.checked_sub(BEFORE as u64)?).ok()?;
        let (before, after) = code.split_at(BEFORE);
        before.ends_with(&SYSCALL).then_some(())?;
        let start = site.end - SYSCALL.len() as u64;
        let (from, old, slot, mut trampoline, goes_on_at);
        if let Some(load) = number_load(before, site.call) {
            // The jump replaces `mov eax, number`, and any other way to the `syscall` still finds it.
            (from, old, slot) = (start - JUMP_BYTES, load, self.free_slot(site, |_| true)?);
            (trampoline, goes_on_at) = ([load, &call_to_agent()].concat(), site.end);
        } else {
            let next = Decoder::with_ip(64, after, site.end, DecoderOptions::NONE).decode();
            let can_move = matches!(next.flow_control(), FlowControl::Next | FlowControl::UnconditionalBranch);
            if !can_move || next.len() < 3 || site.has_other_way_in {
                return None;
            }
            // The jump covers the start of the next instruction too. It is aimed so that its byte there is a trap.
            (from, old) = (start, &code[BEFORE - SYSCALL.len()..][..JUMP_BYTES as usize]);
            slot = self.free_slot(site, |slot| jump(start, slot)[SYSCALL.len()] == INT3)?;
            (trampoline, goes_on_at) = (call_to_agent(), next.next_ip());
            let mut encoder = Encoder::new(64);
            encoder.encode(&next, slot + trampoline.len() as u64).ok()?;
            trampoline.extend(encoder.take_buffer());
        }
        trampoline.extend(jump(slot + trampoline.len() as u64, goes_on_at));
        memory.write_all_at(&trampoline, slot).and_then(|()| memory.write_all_at(&jump(from, slot), from)).ok()?;
        self.jumps.push((from, old.try_into().ok()?, slot));
        Some(())
    }
}
