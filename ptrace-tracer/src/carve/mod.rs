//! Turns a stopped thread into a context.

mod effects;
mod observer;
mod pages;
mod routines;

use std::io;

use spandrel_context::{Context, Region};

use crate::{
    NotCarved,
    initial_stack::InitialStack,
    kernel::{
        Registers, Tid,
        procfs::{self, Mapping},
    },
    modules,
    supervise::Supervisor,
};
pub(crate) use effects::read_buffers;
pub(crate) use observer::Observer;
use pages::PageCache;
use routines::RoutineCache;

/// Makes later carves quicker, and never changes what they hold.
#[derive(Default)]
pub(crate) struct CarveCache {
    pages: PageCache,
    routines: RoutineCache,
}

/// Indexed by `Gpr`.
pub(crate) fn general_registers(registers: &Registers) -> [u64; 16] {
    let Registers { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } = *registers;
    [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15]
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

impl Supervisor<'_> {
    /// Takes the thread's state as of `registers`, and starts to record its system calls.
    pub(crate) fn carve(&mut self, tid: Tid, registers: &Registers) -> Result<Context, NotCarved> {
        let context = self.capture(tid, registers).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => NotCarved::TooLarge,
            _ => NotCarved::Vanished,
        })?;
        self.findings.observer.iter_mut().for_each(|observer| observer.start_recording(tid));
        Ok(context)
    }

    fn capture(&mut self, tid: Tid, registers: &Registers) -> io::Result<Context> {
        let space = self.family.space(tid);
        let is_ours = |mapping: &Mapping| {
            space.placements.iter().any(|placement| procfs::overlap(&placement.annex(), &mapping.range))
                || mapping.range.contains(&space.own_code)
        };
        let mut mappings = procfs::mappings(tid)?;
        mappings.retain(|mapping| !mapping.is_kernels() && !is_ours(mapping));
        let region = |mapping: &Mapping| {
            let Mapping { readable, writable, executable, .. } = *mapping;
            Region { start: mapping.range.start, end: mapping.range.end, readable, writable, executable }
        };
        let host = &mut *self.host;
        let modules = modules::loaded(&host.modules, &mappings);
        let observer = self.findings.observer.as_ref();
        Ok(Context {
            registers: all_registers(tid, registers)?,
            regions: mappings.iter().map(region).collect(),
            pages: host.carve_cache.pages.read(tid, &mappings, &host.modules)?,
            program_break: tid.inject(libc::SYS_brk, &[0])?,
            routines: host.carve_cache.routines.locate(tid, &host.modules, &modules)?,
            modules,
            strings: InitialStack::read(tid, space.initial_stack)
                .map_or(Vec::new(), |stack| stack.locate(tid, self.order.test)),
            files: observer.map_or(Ok(Vec::new()), |observer| observer.open_files(tid))?,
            syscalls: Vec::new(),
        })
    }
}
