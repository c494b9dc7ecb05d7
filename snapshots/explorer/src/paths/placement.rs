//! Where a plan's code and data lie in one process.

use std::ops::Range;

use spandrel_context::{Context, ModuleId, Routine};
use spandrel_image::Image;

use super::{Plan, PlanError, arena, find_function};

/// What code that is built with `-fsanitize=bounds` calls when an index leaves its array.
pub const BOUNDS_HANDLER: &str = "__ubsan_handle_out_of_bounds_abort";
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
    pub(super) bounds_handler: Option<u64>,
    /// What the module calls in other files.
    pub(super) imports: Vec<Routine>,
    /// The module's code that has debug information, sorted. The rest is the compiler's or the C library's.
    described: Vec<Range<u64>>,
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
            address_of(&stub.name).ok_or_else(|| PlanError::misfit(&stub.name, "is never called; leave out its --stub"))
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
            bounds_handler: address_of(BOUNDS_HANDLER),
            module,
            id,
            bias,
            imports,
            described,
        })
    }

    /// The address in this process of a pointer in a test.
    pub fn actual(&self, pointer: u64) -> u64 {
        u32::try_from(pointer.wrapping_sub(arena::IN_MODULE)).map_or(pointer, |offset| self.bias + u64::from(offset))
    }

    /// A pointer of this process as a test holds it.
    pub fn portable(&self, address: u64) -> u64 {
        // The heap follows the program, which lies below the arena unless it is position-independent.
        let lowest = self.module.end.min(arena::STACK.start);
        match address {
            _ if self.module.contains(&address) => arena::IN_MODULE + (address - self.bias),
            _ if (arena::OBJECTS.start..arena::OPAQUE.end).contains(&address) => address,
            _ if (lowest..USER_SPACE_END).contains(&address) => arena::ELSEWHERE,
            _ => address,
        }
    }

    pub(super) fn is_described(&self, address: u64) -> bool {
        let after = self.described.partition_point(|code| code.start <= address);
        self.described[..after].last().is_some_and(|code| address < code.end)
    }
}
