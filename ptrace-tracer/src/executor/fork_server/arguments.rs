//! Where a forked run finds its arguments and environment.
//!
//! They lie a fixed way below the server's own, so that their length moves no stack frame. Short arguments get a
//! slot each, so that one's length does not move the others either. The slots have a mapping of their own: to protect
//! them on the stack would split it, and runtimes look up how large it is.

use std::{io, ops::Range};

use spandrel_core::system_test::{MAX_ARG_BYTES, SystemTest, Variable};

use crate::{
    coverage::map_code_near,
    initial_stack::{self, InitialStack},
    kernel::{Tid, page_start, procfs::Mapping, word_bytes},
    modules,
    quick::Patch,
    target::Target,
};

const TABLE_BYTES: usize = 32 << 10;
const SLOT_BYTES: usize = 256;
const SLOTS: usize = 128;
/// Variables that the loader or a runtime has read before the entry point.
const EARLY_VARIABLES: [&str; 6] = ["LD_", "GLIBC_", "MALLOC_", "ASAN_", "UBSAN_", "LSAN_"];

pub(super) struct ArgumentArea {
    /// The program's name, after its interpreter's if it is a script.
    leading: Vec<Vec<u8>>,
    variables: Vec<Variable>,
    auxiliary: Vec<[u64; 2]>,
    /// Where the C library keeps its pointer to the environment.
    environ: Vec<u64>,
    stack_pointer: u64,
    /// Whole pages.
    pub slots: Range<u64>,
}

impl ArgumentArea {
    pub(super) fn new(target: &mut Target, tid: Tid, mappings: &[Mapping], variables: &[Variable]) -> io::Result<Self> {
        let stack = InitialStack::read(tid, tid.registers()?.rsp)?;
        let mut environ = Vec::new();
        for mapping in modules::code_files(mappings) {
            let slot = target.binaries.images.open(&mapping.path).ok().and_then(|image| {
                let symbol = image.symbol("__environ").or_else(|| image.symbol("environ"))?;
                Some(modules::bias(&image, mapping)?.wrapping_add(symbol.offset))
            });
            environ.extend(slot.filter(|&slot| tid.read_word(slot) == Some(stack.environment_address())));
        }
        let (stack_pointer, slot_bytes) = (page_start(stack.address) - TABLE_BYTES as u64, (SLOTS * SLOT_BYTES) as u64);
        let start = map_code_near(tid, stack.address, slot_bytes)?;
        tid.inject(libc::SYS_mprotect, &[start, slot_bytes, (libc::PROT_READ | libc::PROT_WRITE) as u64])?;
        let slots = start..start + slot_bytes;
        // The loader's frames were here.
        let cleared = stack_pointer - TABLE_BYTES as u64..stack.address;
        tid.write(cleared.start, &vec![0; (cleared.end - cleared.start) as usize]);
        let leading = stack.arguments.iter().filter_map(|&address| tid.read_string(address, MAX_ARG_BYTES)).collect();
        Ok(Self { leading, variables: variables.to_vec(), auxiliary: stack.auxiliary, environ, stack_pointer, slots })
    }

    pub(super) fn stack_pointer(&self) -> u64 {
        self.stack_pointer
    }

    pub(super) fn fits_slots(&self, test: &SystemTest) -> bool {
        test.args.len() <= SLOTS && test.args.iter().all(|argument| argument.len() < SLOT_BYTES)
    }

    /// The arguments' text, if each fits a slot.
    pub(super) fn in_slots(&self, test: &SystemTest) -> Option<Patch> {
        if !self.fits_slots(test) {
            return None;
        }
        let mut bytes = vec![0; test.args.len() * SLOT_BYTES];
        for (slot, argument) in bytes.chunks_mut(SLOT_BYTES).zip(&test.args) {
            slot[..argument.len()].copy_from_slice(argument);
        }
        Some((self.slots.start, bytes))
    }

    /// All but the text in the slots. `None` if the test needs an `execve` of its own.
    pub(super) fn tables(&self, test: &SystemTest) -> Option<Vec<Patch>> {
        let is_early = |name: &[u8]| EARLY_VARIABLES.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        if test.env.iter().any(|variable| is_early(&variable.name)) {
            return None;
        }
        let (inline, slotted) = if self.fits_slots(test) { (&[][..], test.args.len()) } else { (&test.args[..], 0) };
        let arguments: Vec<_> = self.leading.iter().chain(inline).map(Vec::as_slice).collect();
        let slots: Vec<_> = self.slots.clone().step_by(SLOT_BYTES).take(slotted).collect();
        let environment = initial_stack::environment(&self.variables, test);
        let built = initial_stack::build(self.stack_pointer(), &arguments, &slots, &environment, &self.auxiliary);
        let pointers = self.environ.iter().map(|&slot| (slot, word_bytes(&[built.environment_address])));
        (built.bytes.len() <= TABLE_BYTES).then(|| pointers.chain([(self.stack_pointer(), built.bytes)]).collect())
    }
}
