//! Where a plan's code and data lie in one process.

use std::borrow::Cow;
use std::ops::Range;

use spandrel_context::{Context, Flaw, ModuleId, Routine};
use spandrel_image::Image;

use super::{Object, Plan, PlanError, arena, find_function};

/// What code that is built with `-fsanitize` calls when a check fails.
pub const HANDLERS: [(&str, Flaw); 7] = [
    ("__ubsan_handle_out_of_bounds_abort", Flaw::Overrun),
    ("__ubsan_handle_add_overflow_abort", Flaw::Overflow),
    ("__ubsan_handle_sub_overflow_abort", Flaw::Overflow),
    ("__ubsan_handle_mul_overflow_abort", Flaw::Overflow),
    ("__ubsan_handle_negate_overflow_abort", Flaw::Overflow),
    ("__ubsan_handle_shift_out_of_bounds_abort", Flaw::Shift),
    ("__ubsan_handle_divrem_overflow_abort", Flaw::Division),
];
/// Each returns its first argument: a count of bytes or a string, which must fit in as many bytes as its second.
pub const FIT: &str = "__spandrel_fit";
pub const FIT_TEXT: &str = "__spandrel_fit_text";
/// Functions are padded to this.
const CODE_ALIGNMENT: u64 = 16;
const USER_SPACE_END: u64 = 1 << 47;

pub struct Placement {
    /// The file that holds the function.
    pub module: Range<u64>,
    /// One for each of the plan's stubs.
    pub stubs: Vec<u64>,
    pub(super) id: ModuleId,
    pub(super) bias: u64,
    pub(super) undefined: Vec<Routine>,
    pub(super) handlers: Vec<(u64, Flaw)>,
    /// Those of `FIT` and `FIT_TEXT`.
    pub(super) fits: [Option<u64>; 2],
    /// What the module calls in other files.
    pub(super) imports: Vec<Routine>,
    /// The module's code that has debug information, sorted. The rest is the compiler's or the C library's.
    described: Vec<Range<u64>>,
    has_devices: bool,
}

impl Placement {
    /// `context` is the program at `main`, and `undefined` are the functions that only have a placeholder there.
    pub fn new(
        plan: &Plan,
        image: &Image,
        context: &Context,
        id: ModuleId,
        undefined: &[String],
    ) -> Result<Self, PlanError> {
        let function = &plan.call.function;
        let loaded = context.modules.iter().find(|module| module.id == id);
        let loaded = loaded.ok_or_else(|| PlanError::misfit(&function.name, "is in a file that was not loaded"))?;
        let (bias, module) = (loaded.bias, loaded.start..loaded.end);
        let resolve = |import: spandrel_image::Import| {
            let address = u64::from_le_bytes(context.read(bias + import.slot, 8).try_into().ok()?);
            (address != 0 && !module.contains(&address)).then_some(Routine { name: import.name, address })
        };
        let imports: Vec<Routine> = image.imports().into_iter().filter_map(resolve).collect();
        let address_of = |name: &str| {
            let described = find_function(&plan.declarations, name, Some(&function.unit)).ok();
            let offset = described.map(|function| function.start).or_else(|| Some(image.symbol(name)?.offset));
            let imported = || imports.iter().find(|import| import.name == name).map(|import| import.address);
            offset.map(|offset| bias + offset).or_else(imported)
        };
        let stub = |stub: &super::Stub| {
            stub.address
                .or_else(|| address_of(&stub.name))
                .ok_or_else(|| PlanError::misfit(&stub.name, "is never called; leave out its --stub"))
        };
        let routine = |name: &String| Some(Routine { name: name.clone(), address: address_of(name)? });
        let mut described: Vec<Range<u64>> = Vec::new();
        for code in plan.declarations.functions.iter().flat_map(|function| &function.code) {
            described.push(bias + code.start..bias + code.end);
        }
        described.sort_by_key(|code| code.start);
        described.dedup_by(|next, code| {
            let adjoins = next.start < code.end + CODE_ALIGNMENT;
            if adjoins {
                code.end = code.end.max(next.end);
            }
            adjoins
        });
        Ok(Self {
            stubs: plan.stubs.iter().map(stub).collect::<Result<_, _>>()?,
            undefined: undefined.iter().filter_map(routine).collect(),
            handlers: HANDLERS.iter().filter_map(|&(name, flaw)| Some((address_of(name)?, flaw))).collect(),
            fits: [FIT, FIT_TEXT].map(address_of),
            module,
            id,
            bias,
            imports,
            described,
            has_devices: plan.instrumentation.has_accesses,
        })
    }

    /// The address in this process of a pointer in a test.
    pub fn actual(&self, pointer: u64) -> u64 {
        u32::try_from(pointer.wrapping_sub(arena::IN_MODULE)).map_or(pointer, |offset| self.bias + u64::from(offset))
    }

    /// What an object holds on entry, in this process.
    pub fn contents<'a>(&self, plan: &Plan, object: &Object, input: &'a [u8]) -> Cow<'a, [u8]> {
        let mut bytes = Cow::from(object.in_input(input));
        for at in plan.bound.iter().filter_map(|at| at.checked_sub(object.start)).filter(|&at| at < object.size) {
            if let Some(pointer) = bytes.to_mut()[at..].first_chunk_mut() {
                *pointer = self.actual(u64::from_le_bytes(*pointer)).to_le_bytes();
            }
        }
        bytes
    }

    /// A pointer of this process as a test holds it.
    pub fn portable(&self, address: u64) -> u64 {
        // The heap follows the program, which lies below the arena unless it is position-independent.
        let lowest = self.module.end.min(arena::STACK.start);
        match address {
            _ if self.module.contains(&address) => arena::IN_MODULE + (address - self.bias),
            _ if (arena::OBJECTS.start..arena::OPAQUE.end).contains(&address) => address,
            _ if self.is_device(address) => address,
            _ if (lowest..USER_SPACE_END).contains(&address) => arena::ELSEWHERE,
            _ => address,
        }
    }

    /// Whether the address is one at which a microcontroller may have a register, and this process has nothing.
    pub fn is_device(&self, address: u64) -> bool {
        const DEVICES: [Range<u64>; 2] = [0x1_0000..0x7000_0000, 0x8000_0000..1 << 32];
        // A program that is not position-independent has its heap behind it.
        let own = self.module.start..self.module.end + (256 << 20);
        self.has_devices && DEVICES.iter().any(|range| range.contains(&address)) && !own.contains(&address)
    }

    pub(super) fn is_described(&self, address: u64) -> bool {
        let after = self.described.partition_point(|code| code.start <= address);
        self.described[..after].last().is_some_and(|code| address < code.end)
    }
}
