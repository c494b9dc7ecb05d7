//! The memory outside the inputs that a call finds filled, and that it could find filled otherwise.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use spandrel_context::Context;
use spandrel_image::Image;
use spandrel_image::signature::{Type, TypeId};

use crate::paths::{Assumption, Placement, Plan, Role};

/// Reading these pointers decides nothing.
const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

pub(super) struct Global {
    pub(super) bytes: Range<u64>,
    /// What a read of it assumes.
    pub(super) assumption: Assumption,
    /// It may be the C library's own, and then counts only if the user's code reads it.
    pub(super) may_be_of_libc: bool,
}

pub(super) struct Globals {
    /// Sorted, not overlapping.
    pub(super) all: Vec<Global>,
    /// Those that no path has touched so far, with their names.
    pub(super) volatiles: Vec<(Range<u64>, String)>,
}

impl Globals {
    pub(super) fn find(plan: &Plan, image: &Image, placement: &Placement, context: &Context) -> Self {
        let (declarations, types) = (&plan.declarations, plan.types());
        let mut globals = Self { all: Vec::new(), volatiles: Vec::new() };
        let inputs = plan.objects.iter().filter(|object| object.role == Role::InputGlobal);
        let inputs: Vec<u64> = inputs.map(|object| placement.actual(object.address)).collect();
        let is_writable = |address: u64| context.region(address).is_some_and(|region| region.writable);
        let mut add_typed = |start: u64, name: &str, ty: TypeId, can_be_input: bool| {
            let bytes = start..start.saturating_add(types.size(ty));
            if types.is_volatile(ty) {
                let is_announced = can_be_input && plan.instrumentation.has_accesses && types.is_plainly_volatile(ty);
                globals.volatiles.extend((!is_announced).then(|| (bytes.clone(), name.into())));
            } else if types.is_const(ty) || !is_writable(start) {
                // clang describes a string literal as an array that is not const.
                return;
            }
            let value = number(types.get(ty), &context.read(start, (bytes.end - start).min(8) as usize));
            let can_be_input = can_be_input && !types.is_const(ty);
            globals.add(bytes, Assumption::Variable { name: name.into(), value, can_be_input }, false);
        };
        for variable in declarations.variables.iter().filter(|it| !inputs.contains(&(placement.bias + it.offset))) {
            add_typed(placement.bias + variable.offset, &variable.name, variable.ty, true);
        }
        for import in placement.imports.iter().filter(|import| !STREAMS.contains(&import.name.as_str())) {
            if let Some(external) = declarations.externals.iter().find(|external| external.name == import.name) {
                add_typed(import.address, &external.name, external.ty, false);
            }
        }
        // Those of files without debug information.
        let is_static = context.modules.len() == 1;
        let mut symbols: Vec<_> = image.symbols().collect();
        symbols.sort_by_key(|(name, _)| (name.starts_with('_'), *name));
        for (name, symbol) in symbols {
            let start = placement.bias + symbol.offset;
            if is_writable(start) && !STREAMS.contains(&name) && declarations.variable_at(symbol.offset).is_none() {
                let assumption = Assumption::Variable { name: name.into(), value: None, can_be_input: false };
                globals.add(start..start.saturating_add(symbol.size), assumption, is_static);
            }
        }
        for module in context.modules.iter().filter(|module| module.covered && module.id != placement.id) {
            for region in
                context.regions.iter().filter(|it| it.writable && (module.start..module.end).contains(&it.start))
            {
                globals.add_around(region.start..region.end, &Assumption::LibraryVariables, false);
            }
        }
        if let Some(start) = errno_address(placement, context) {
            globals.add(
                start..start + 4,
                Assumption::Variable { name: "errno".into(), value: None, can_be_input: false },
                true,
            );
        }
        // They lie just below the thread pointer.
        let thread = context.registers.fs_base;
        if let Some(region) = context.region(thread).filter(|_| image.has_thread_locals()) {
            globals.add_around(region.start..thread, &Assumption::ThreadLocals, true);
        }
        globals
    }

    /// The index of the one that holds `address`.
    pub(super) fn holding(&self, address: u64) -> Option<usize> {
        let index = self.all.partition_point(|global| global.bytes.end <= address);
        self.all.get(index).is_some_and(|global| global.bytes.contains(&address)).then_some(index)
    }

    /// Unless some of its bytes have a name already.
    fn add(&mut self, bytes: Range<u64>, assumption: Assumption, may_be_of_libc: bool) {
        let index = self.all.partition_point(|global| global.bytes.end <= bytes.start);
        if !bytes.is_empty() && self.all.get(index).is_none_or(|next| bytes.end <= next.bytes.start) {
            self.all.insert(index, Global { bytes, assumption, may_be_of_libc });
        }
    }

    /// Adds the parts of `bytes` that have no name yet.
    fn add_around(&mut self, mut bytes: Range<u64>, assumption: &Assumption, may_be_of_libc: bool) {
        let named = self.all.iter().map(|global| global.bytes.clone());
        for named in named.filter(|it| it.start < bytes.end && bytes.start < it.end).collect::<Vec<_>>() {
            self.add(bytes.start..named.start, assumption.clone(), may_be_of_libc);
            bytes.start = named.end;
        }
        self.add(bytes, assumption.clone(), may_be_of_libc);
    }
}

/// `__errno_location` loads its distance from the thread pointer.
fn errno_address(placement: &Placement, context: &Context) -> Option<u64> {
    const CODE_BYTES: usize = 32;
    let function = placement.imports.iter().find(|import| import.name == "__errno_location")?.address;
    let code = context.read(function, CODE_BYTES);
    let mut instructions = Decoder::with_ip(64, &code, function, DecoderOptions::NONE).into_iter();
    let slot = instructions.find(|it| it.is_ip_rel_memory_operand())?.ip_rel_memory_address();
    Some(context.registers.fs_base.wrapping_add(u64::from_le_bytes(context.read(slot, 8).try_into().ok()?)))
}

fn number(ty: &Type, bytes: &[u8]) -> Option<i128> {
    let is_signed = match *ty {
        Type::Bool => false,
        Type::Integer { size: ..=8, signed, .. } | Type::Enum { size: ..=8, signed, .. } => signed,
        _ => return None,
    };
    let (&highest, lower) = bytes.split_last()?;
    let highest = if is_signed { (highest as i8).into() } else { highest.into() };
    Some(lower.iter().rfold(highest, |value: i128, &byte| value << 8 | i128::from(byte)))
}
