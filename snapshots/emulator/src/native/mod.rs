//! Rare instructions that only compute run on the real processor. Their symbolic inputs are pinned.

mod scratch;

use hashbrown::HashMap;
use iced_x86::{
    CpuidFeature, Encoder, EncodingKind, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use rustc_hash::FxBuildHasher;
use spandrel_context::Gpr;

use crate::{
    Machine, Stop, Unsupported, Word,
    cpu::Cpu,
    ir::{Slot, SlotSet},
    live_flags::{KEPT_FLAGS, replaces_flags},
};
pub(crate) use scratch::{Scratch, State};

const NATIVE_WORK: u64 = 32;
const CODE_BYTES: usize = 64 << 10;

/// `None` unless the feature's instructions just compute.
pub(crate) fn host_has(feature: CpuidFeature) -> Option<bool> {
    use CpuidFeature::*;
    Some(match feature {
        FPU | FPU287 | FPU387 | CMOV | SSE | SSE2 => true,
        SSE3 => is_x86_feature_detected!("sse3"),
        SSSE3 => is_x86_feature_detected!("ssse3"),
        SSE4_1 => is_x86_feature_detected!("sse4.1"),
        SSE4_2 => is_x86_feature_detected!("sse4.2"),
        AVX => is_x86_feature_detected!("avx"),
        AVX2 => is_x86_feature_detected!("avx2"),
        FMA => is_x86_feature_detected!("fma"),
        F16C => is_x86_feature_detected!("f16c"),
        BMI1 => is_x86_feature_detected!("bmi1"),
        BMI2 => is_x86_feature_detected!("bmi2"),
        ADX => is_x86_feature_detected!("adx"),
        AES => is_x86_feature_detected!("aes"),
        SHA => is_x86_feature_detected!("sha"),
        PCLMULQDQ => is_x86_feature_detected!("pclmulqdq"),
        VAES => is_x86_feature_detected!("vaes"),
        VPCLMULQDQ => is_x86_feature_detected!("vpclmulqdq"),
        GFNI => is_x86_feature_detected!("gfni"),
        AVX_VNNI => is_x86_feature_detected!("avxvnni"),
        AVX_VNNI_INT8 => is_x86_feature_detected!("avxvnniint8"),
        AVX_VNNI_INT16 => is_x86_feature_detected!("avxvnniint16"),
        AVX_IFMA => is_x86_feature_detected!("avxifma"),
        AVX_NE_CONVERT => is_x86_feature_detected!("avxneconvert"),
        SHA512 => is_x86_feature_detected!("sha512"),
        SM3 => is_x86_feature_detected!("sm3"),
        SM4 => is_x86_feature_detected!("sm4"),
        _ => return None,
    })
}

/// Whether the instruction exists here, cannot fault, and touches nothing but registers and its one memory operand.
pub(crate) fn can_run(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let computes = match instruction.mnemonic() {
        Rcl | Rcr | Shld | Shrd | Lahf | Sahf | Cpuid | Cmpxchg8b => true,
        Cmpxchg16b => is_x86_feature_detected!("cmpxchg16b"),
        Xgetbv => is_x86_feature_detected!("xsave"),
        Ldmxcsr | Vldmxcsr | Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq => false,
        _ => instruction.cpuid_features().iter().all(|&feature| host_has(feature) == Some(true)),
    };
    let plain = |operand| match (instruction.op_kind(operand), instruction.op_register(operand)) {
        (OpKind::Register, register) if register.is_gpr() => register.full_register() != Register::RSP,
        (OpKind::Register, register) => register.is_xmm() || register.is_ymm() || register.is_st(),
        (kind, _) => matches!(kind, OpKind::Memory | OpKind::Immediate8),
    };
    computes
        && (0..instruction.op_count()).all(plain)
        && matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
        && instruction.flow_control() == FlowControl::Next
        && instruction.segment_prefix() != Register::GS
        && !instruction.is_vsib()
}

#[derive(Default)]
pub(crate) struct Native {
    scratch: Option<Scratch>,
    prepared: HashMap<Instruction, Prepared, FxBuildHasher>,
}

/// An instruction in the scratch page, and what it reads and writes.
#[derive(Clone, Copy, Default)]
struct Prepared {
    entry: usize,
    reads: SlotSet,
    writes: SlotSet,
    reads_memory: bool,
    writes_memory: bool,
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

impl Native {
    fn prepare(&mut self, instruction: &Instruction) -> Option<(Prepared, &mut Scratch)> {
        if self.scratch.as_ref().is_none_or(Scratch::is_nearly_full) {
            *self = Self { scratch: Some(Scratch::new(CODE_BYTES).ok()?), ..Self::default() };
        }
        let scratch = self.scratch.as_mut()?;
        if let Some(&prepared) = self.prepared.get(instruction) {
            return Some((prepared, scratch));
        }
        let mut moved = *instruction;
        moved.set_segment_prefix(Register::None);
        if moved.op_kinds().any(|kind| kind == OpKind::Memory) {
            moved.set_memory_base(Register::RIP);
            moved.set_memory_index(Register::None);
            moved.set_memory_index_scale(1);
            moved.set_memory_displ_size(8);
            moved.set_memory_displacement64(0);
        }
        let mut encoder = Encoder::new(64);
        encoder.encode(&moved, scratch.next_entry() as u64).ok()?;
        let mut prepared = Prepared { entry: scratch.add(&encoder.take_buffer()).ok()?, ..Prepared::default() };

        let mut factory = InstructionInfoFactory::new();
        let info = factory.info(&moved);
        for used in info.used_registers() {
            let register = used.register();
            let (first, count) = match register.full_register().number() as u8 {
                number if register.is_gpr() => (Slot(number), 1),
                number if register.is_vector_register() => {
                    (Slot::vector(number, 0), if register.is_xmm() { 2 } else { 4 })
                }
                _ => continue,
            };
            let slots = (first.0..first.0 + count).map(Slot);
            // A write of part of a slot keeps the rest, and so depends on it.
            if used.access() != OpAccess::Write || register.size() < 4 {
                prepared.reads = slots.clone().fold(prepared.reads, SlotSet::with);
            }
            if writes(used.access()) {
                prepared.writes = slots.fold(prepared.writes, SlotSet::with);
            }
        }
        let modified = moved.rflags_modified() & KEPT_FLAGS;
        if moved.rflags_read() & KEPT_FLAGS != 0 || (modified != 0 && !replaces_flags(&moved)) {
            prepared.reads = Slot::FLAGS.into_iter().fold(prepared.reads, SlotSet::with);
        }
        for used in info.used_memory() {
            prepared.reads_memory |= used.access() != OpAccess::Write;
            prepared.writes_memory |= writes(used.access());
        }
        self.prepared.insert(*instruction, prepared);
        Some((prepared, scratch))
    }
}

impl State {
    pub(crate) fn of(cpu: &Cpu) -> Self {
        Self {
            general: std::array::from_fn(|index| cpu.bits[index]),
            vector: std::array::from_fn(|index| cpu.bits[Slot::vector(0, 0).index() + index]),
            rflags: cpu.rflags(),
            mxcsr: cpu.bits[Slot::MXCSR.index()] as u32,
            x87: cpu.x87,
        }
    }

    /// Keeps the answer of `cpuid` from telling which core we are on.
    fn hide_core(&mut self, leaf: u32) {
        // These leaves hold the APIC id.
        match leaf {
            1 => self.general[Gpr::Rbx as usize] &= 0x00ff_ffff,
            0xb | 0x1f | 0x8000_0026 => self.general[Slot::RDX.index()] = 0,
            0x8000_001e => self.general[..4].fill(0),
            _ => {}
        }
    }
}

impl Machine<'_> {
    /// Whether running a kept instruction natively would pin anything.
    pub(crate) fn reads_variables(&mut self, kept: usize, address: Word) -> bool {
        let instruction = &self.code.kept[kept];
        let operand = address.bits..address.bits.saturating_add(instruction.memory_size().size() as u64);
        self.native.prepare(instruction).is_some_and(|(prepared, _)| {
            prepared.reads.iter().any(|slot| self.cpu.is_symbolic(slot))
                || (prepared.reads_memory && (address.is_symbolic() || self.memory.is_symbolic(operand)))
        })
    }

    pub(crate) fn run_natively(&mut self, kept: usize, address: Word) -> Result<(), Stop> {
        let mut native = std::mem::take(&mut self.native);
        let instruction = self.code.kept[kept];
        let (at, mnemonic) = (instruction.ip(), instruction.mnemonic());
        let result = match native.prepare(&instruction) {
            Some((prepared, scratch)) => self
                .run_prepared(&instruction, prepared, scratch, address)
                .map_err(|error| self.access_fault(at, error)),
            None => Err(Stop::Unsupported { at, what: Unsupported::Instruction(mnemonic) }),
        };
        self.native = native;
        self.work += NATIVE_WORK;
        result
    }

    fn run_prepared(
        &mut self,
        instruction: &Instruction,
        prepared: Prepared,
        scratch: &mut Scratch,
        address: Word,
    ) -> Result<(), crate::AccessError> {
        let size = instruction.memory_size().size();
        let mut inputs: smallvec::SmallVec<[Word; 16]> = prepared.reads.iter().map(|slot| self.cpu.get(slot)).collect();
        inputs.push(address);
        if prepared.reads_memory {
            for (offset, bytes) in (0..).step_by(8).zip(scratch.data()[..size].chunks_mut(8)) {
                let word = self.read(address.bits.wrapping_add(offset), bytes.len() as u8)?;
                bytes.copy_from_slice(&word.bits.to_le_bytes()[..bytes.len()]);
                inputs.push(word);
            }
        }
        for word in inputs.into_iter().filter(|word| word.is_symbolic()) {
            self.pin(word, &format!("pinned operand of {:?}", instruction.mnemonic()).to_lowercase());
        }

        let mut state = State::of(&self.cpu);
        if instruction.mnemonic() == Mnemonic::Xgetbv {
            state.general[Slot::RCX.index()] = 0;
        }
        // SAFETY: `can_run` admits only instructions that this processor has and that just compute. Their memory
        // operand is now the aligned data page, and `xgetbv` asks for the one register that always exists.
        unsafe { scratch.run(prepared.entry, &mut state) };
        if instruction.mnemonic() == Mnemonic::Cpuid {
            state.hide_core(self.cpu.bits[Slot::RAX.index()] as u32);
        }

        if prepared.writes_memory {
            self.write_bytes(address.bits, &scratch.data()[..size])?;
        }
        for slot in prepared.writes.iter() {
            let quarter = slot.index().checked_sub(Slot::vector(0, 0).index());
            self.cpu.set(slot, quarter.map_or_else(|| state.general[slot.index()], |index| state.vector[index]).into());
        }
        if instruction.rflags_modified() & KEPT_FLAGS != 0 {
            self.cpu.set_rflags(state.rflags);
        }
        self.cpu.x87 = state.x87;
        if let Some(tracker) = &mut self.tracker {
            tracker.mix(prepared.reads, (address.bits, if prepared.reads_memory { size } else { 0 }), prepared.writes);
        }
        Ok(())
    }
}
