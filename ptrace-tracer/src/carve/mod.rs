//! Turns a stopped thread into a context.

mod pages;
mod routines;

use std::io;

use spandrel_context::{Context, OpenFile, Region};
use spandrel_core::system_test::SystemTest;

use crate::{
    initial_stack::InitialStack,
    kernel::{
        Registers, Tid, general_registers,
        procfs::{self, Mapping},
    },
    modules,
    process_tree::AddressSpace,
    setup::Module,
};
use pages::PageCache;
use routines::RoutineCache;

/// Its caches make later carves quicker, and never change what they hold.
#[derive(Default)]
pub(crate) struct Carver {
    pages: PageCache,
    routines: RoutineCache,
}

fn all_registers(tid: Tid, registers: &Registers) -> io::Result<spandrel_context::Registers> {
    // Offsets in the XSAVE area.
    const MXCSR: usize = 24;
    const LOWER_HALVES: usize = 160;
    const UPPER_HALVES: usize = 576;
    /// Set for one instruction after a fault, and never visible to the program.
    const RESUME_FLAG: u64 = 1 << 16;
    let mut state = tid.vector_state()?;
    state.resize(UPPER_HALVES + 16 * 16, 0);
    let vector = |index: usize| {
        let half = |start: usize| &state[start + 16 * index..][..16];
        [half(LOWER_HALVES), half(UPPER_HALVES)].concat().try_into().expect("two halves of 16 bytes")
    };
    Ok(spandrel_context::Registers {
        general: general_registers(registers),
        rip: registers.rip,
        rflags: registers.eflags & !RESUME_FLAG,
        fs_base: registers.fs_base,
        vector: std::array::from_fn(vector),
        mxcsr: crate::kernel::word(&state, MXCSR) as u32,
        x87_control: u16::from_le_bytes([state[0], state[1]]),
    })
}

/// A thread that is stopped at the start of a unit.
pub(crate) struct StoppedThread<'a> {
    pub tid: Tid,
    /// As they were before our trap.
    pub registers: &'a Registers,
    pub space: &'a AddressSpace,
    pub modules: &'a [Module],
    pub test: &'a SystemTest,
}

impl Carver {
    /// Fails with `FileTooLarge` if the process has too much memory in use.
    pub(crate) fn carve(&mut self, thread: &StoppedThread, files: Vec<OpenFile>) -> io::Result<Context> {
        let StoppedThread { tid, registers, space, modules: all_modules, test } = *thread;
        let is_ours = |mapping: &Mapping| {
            space.placements.iter().any(|placement| procfs::overlap(&placement.trampoline_area(), &mapping.range))
                || mapping.range.contains(&space.stub_address)
        };
        let mut mappings = procfs::mappings(tid)?;
        mappings.retain(|mapping| !mapping.is_kernels() && !is_ours(mapping));
        let region = |mapping: &Mapping| {
            let Mapping { readable, writable, executable, .. } = *mapping;
            Region { start: mapping.range.start, end: mapping.range.end, readable, writable, executable }
        };
        let modules = modules::loaded(all_modules, &mappings);
        // A module's code is taken from its file, but the driver's from memory, where it has the unit's trap.
        let is_in_module = |address| modules.iter().any(|module| (module.start..module.end).contains(&address));
        if let Some(start) = space.unit_start.filter(|start| !is_in_module(start.address)) {
            tid.patch(start.address, start.beneath)?;
        }
        Ok(Context {
            registers: all_registers(tid, registers)?,
            regions: mappings.iter().map(region).collect(),
            pages: self.pages.read(tid, &mappings, all_modules)?,
            program_break: tid.inject(libc::SYS_brk, &[0])?,
            routines: self.routines.locate(tid, all_modules, &modules)?,
            modules,
            strings: InitialStack::read(tid, space.initial_stack).map_or(Vec::new(), |stack| stack.locate(tid, test)),
            files,
            syscalls: Vec::new(),
        })
    }
}
