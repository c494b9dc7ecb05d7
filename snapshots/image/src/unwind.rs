//! Call stacks of a stopped process.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use framehop::{
    ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder as _,
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};

use crate::Image;

/// The start of `mov $15, %rax; syscall`, to which a signal's handler returns.
const SIGNAL_RETURN: u64 = 0x0f00_0000_0fc0_c748;
/// The offsets of `rbp`, `rsp` and `rip` in the `ucontext_t` that lies above that return address.
const SAVED_REGISTERS: [u64; 3] = [120, 160, 168];

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub rip: u64,
    pub rsp: u64,
    pub rbp: u64,
}

#[derive(Clone)]
struct Section {
    file: Arc<Vec<u8>>,
    range: Range<usize>,
}

impl Deref for Section {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.file[self.range.clone()]
    }
}

/// Follows `.eh_frame`, and frame pointers where there is none.
#[derive(Default)]
pub struct Unwinder {
    tables: UnwinderX86_64<Section>,
    code: Vec<Range<u64>>,
}

impl Unwinder {
    /// Endless recursion gives stacks of any depth, and their top tells them apart.
    pub const MAX_FRAMES: usize = 64;

    pub fn new() -> Self {
        Self::default()
    }

    /// `bias` is what the loader added to the image's offsets.
    pub fn add(&mut self, image: &Image, bias: u64) {
        let executable = || image.segments().iter().filter(|segment| segment.executable);
        let start = executable().map(|segment| segment.offset).min();
        let end = executable().map(|segment| segment.offset + segment.size).max();
        let (Some(start), Some(end)) = (start, end) else { return };
        let section = |loaded: &Option<Range<u64>>| {
            let loaded = loaded.as_ref()?;
            let start = image.file_range_from(loaded.start)?.start;
            Some(Section { file: image.data.clone(), range: start..start + (loaded.end - loaded.start) as usize })
        };
        let (eh_frame_svma, eh_frame_hdr_svma) = (image.eh_frame(), image.eh_frame_header());
        let sections = ExplicitModuleSectionInfo {
            base_svma: 0,
            text_svma: Some(start..end),
            text: None,
            stubs_svma: None,
            stub_helper_svma: None,
            got_svma: None,
            unwind_info: None,
            eh_frame: section(&eh_frame_svma),
            eh_frame_svma,
            eh_frame_hdr: section(&eh_frame_hdr_svma),
            eh_frame_hdr_svma,
            debug_frame: None,
            text_segment_svma: None,
            text_segment: None,
        };
        let code = bias.wrapping_add(start)..bias.wrapping_add(end);
        self.tables.add_module(Module::new(image.path().display().to_string(), code.clone(), bias, sections));
        self.code.push(code);
    }

    /// Addresses, innermost first: `rip`, then for each caller the last byte of its call instruction.
    pub fn stack(&self, rip: u64, rsp: u64, rbp: u64, read_u64: impl FnMut(u64) -> Option<u64>) -> Vec<u64> {
        let callers = self.callers(Position { rip, rsp, rbp }, read_u64);
        [rip].into_iter().chain(callers.iter().map(|caller| caller.rip - 1)).collect()
    }

    /// Where the task was when a signal came, if it is now in that signal's handler.
    pub fn interrupted(&self, now: Position, mut read_u64: impl FnMut(u64) -> Option<u64>) -> Option<Position> {
        let callers = self.callers(now, &mut read_u64);
        let context = callers.iter().find(|caller| read_u64(caller.rip) == Some(SIGNAL_RETURN))?.rsp;
        let [rbp, rsp, rip] = SAVED_REGISTERS.map(|offset| read_u64(context.wrapping_add(offset)));
        Some(Position { rip: rip?, rsp: rsp?, rbp: rbp? })
    }

    /// Where each caller goes on.
    fn callers(&self, start: Position, mut read_u64: impl FnMut(u64) -> Option<u64>) -> Vec<Position> {
        let Position { rip, rsp, rbp } = start;
        let mut callers = Vec::new();
        let mut frame = FrameAddress::from_instruction_pointer(rip);
        let mut registers = UnwindRegsX86_64::new(rip, rsp, rbp);
        // After a call through a bad pointer, the return address is still on top of the stack.
        if !self.is_code(rip)
            && let Some(caller) = read_u64(rsp).and_then(|address| self.caller(address))
        {
            frame = caller;
            registers = UnwindRegsX86_64::new(caller.address(), rsp.wrapping_add(8), rbp);
            callers.push(Position { rip: caller.address(), rsp: registers.sp(), rbp });
        }
        let mut cache = CacheX86_64::new();
        let mut read = |address| read_u64(address).ok_or(());
        while callers.len() + 1 < Self::MAX_FRAMES
            && let Ok(Some(address)) = self.tables.unwind_frame(frame, &mut registers, &mut cache, &mut read)
            && let Some(caller) = self.caller(address)
        {
            frame = caller;
            callers.push(Position { rip: address, rsp: registers.sp(), rbp: registers.bp() });
        }
        callers
    }

    /// A smashed stack holds input where return addresses were; that must not tell one crash from another.
    fn caller(&self, return_address: u64) -> Option<FrameAddress> {
        FrameAddress::from_return_address(return_address).filter(|frame| self.is_code(frame.address_for_lookup()))
    }

    fn is_code(&self, address: u64) -> bool {
        self.code.iter().any(|code| code.contains(&address))
    }
}
