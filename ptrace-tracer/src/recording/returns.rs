//! Finds the function that returned through a smashed stack. The crash itself comes wherever that has led.

use std::io;

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl};
use spandrel_core::outcome::{Frame, Stack};
use spandrel_image::Unwinder;

use crate::{
    binaries::NOWHERE,
    kernel::{INT3, Registers, Tid, procfs},
    modules,
    setup::Module,
};

const LONGEST_CALL: usize = 8;
const ENTRY_STUB_BYTES: u64 = 64;
/// A program that goes on for longer has survived the odd return, as one with coroutines does.
const RETURNS_SURVIVED: u32 = 3;

/// Whether a crash's stack leaves open that a wrong return has led to it.
pub(crate) fn may_follow_wrong_return(stack: &Stack, modules: &[Module]) -> bool {
    let module = |frame: &Frame| modules.iter().find(|module| module.name == frame.module);
    let is_at_return = |frame: &Frame| {
        let first = module(frame).and_then(|module| module.image.instructions(frame.offset, 2).next());
        first.is_some_and(|instruction| instruction.code() == Code::Retnq)
    };
    let is_covered = |frame: &Frame| module(frame).is_some_and(|module| module.code.is_some());
    let is_entry = |frame: &Frame| {
        module(frame).is_some_and(|module| frame.offset.wrapping_sub(module.image.entry()) < ENTRY_STUB_BYTES)
    };
    match &stack.frames[..] {
        [innermost, ..] if innermost.module == NOWHERE => true,
        [innermost, ..] if is_at_return(innermost) => false,
        frames if frames.len() == Unwinder::MAX_FRAMES => false,
        // A thread starts with two frames of the C library.
        [inner @ .., next, outermost] if inner.iter().any(is_covered) => {
            !is_entry(outermost) && (is_covered(next) || is_covered(outermost))
        }
        _ => true,
    }
}

#[derive(Default)]
pub(crate) struct Returns {
    /// Sorted.
    traps: Vec<u64>,
    /// A return to where no call was made, and how many right ones have followed it.
    wrong: Option<(Frame, u32)>,
}

impl Returns {
    /// Puts a trap on each `ret` of the covered modules.
    pub(crate) fn arm(&mut self, tid: Tid, all: &[Module]) -> io::Result<()> {
        for loaded in modules::loaded(all, &procfs::mappings(tid)?) {
            let Module { image, code: Some(code), .. } = &all[loaded.id.0 as usize] else { continue };
            let bodies =
                code.functions.iter().map(|one| image.instructions(one.start.into(), (one.end - one.start) as usize));
            let returns = bodies.flatten().filter(|instruction| instruction.code() == Code::Retnq);
            let traps: Vec<u64> = returns.map(|instruction| loaded.bias.wrapping_add(instruction.ip())).collect();
            let (Some(&first), Some(&last)) = (traps.first(), traps.last()) else { continue };
            let Some(mut text) = tid.read_exact(first, (last - first) as usize + 1) else { continue };
            traps.iter().for_each(|trap| text[(trap - first) as usize] = INT3);
            tid.write_code(first, &text)?;
            self.traps.extend(traps);
        }
        self.traps.sort_unstable();
        Ok(())
    }

    pub(crate) fn has_trap(&self, address: u64) -> bool {
        self.traps.binary_search(&address).is_ok()
    }

    /// Makes the return for a task whose `registers` are at it.
    pub(crate) fn on_trap(
        &mut self,
        tid: Tid,
        registers: &Registers,
        frame: impl FnOnce() -> Option<Frame>,
    ) -> io::Result<()> {
        // The kernel refuses an address that no processor could go to.
        let target = tid.read_word(registers.rsp).filter(|target| target >> 47 == 0).unwrap_or(0);
        match &mut self.wrong {
            None if !follows_call(tid, target) => self.wrong = frame().map(|frame| (frame, 0)),
            Some((_, right_ones)) if follows_call(tid, target) => *right_ones += 1,
            _ => {}
        }
        self.wrong.take_if(|(_, right_ones)| *right_ones > RETURNS_SURVIVED);
        tid.set_registers(&Registers { rip: target, rsp: registers.rsp.wrapping_add(8), ..*registers })
    }

    /// The wrong return that came just before the run's end.
    pub(crate) fn last_wrong(self) -> Option<Frame> {
        self.wrong.map(|(frame, _)| frame)
    }
}

fn follows_call(tid: Tid, address: u64) -> bool {
    let before = tid.read_exact(address.wrapping_sub(LONGEST_CALL as u64), LONGEST_CALL).unwrap_or_default();
    (0..before.len()).any(|start| {
        let instruction = Decoder::new(64, &before[start..], DecoderOptions::NONE).decode();
        matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
            && start + instruction.len() == before.len()
    })
}
