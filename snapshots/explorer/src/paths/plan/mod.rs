//! The objects that a call is given, and which of their bits are free. The emulator, the real CPU and the writers of
//! tests all work from this one description.

mod error;
mod inputs;
mod leaves;
mod lookup;
mod slots;

use std::ops::Range;

use spandrel_context::{Content, PathOptions, PathTest};
use spandrel_image::signature::{
    CallLayout, Declarations, Function, Passing, Prototype, Register, Type, TypeId, Types,
};

pub use error::PlanError;
pub(super) use inputs::MAX_INPUT_BYTES;
pub use leaves::Pattern;
pub use lookup::find_function;
use slots::Domain;
pub(super) use slots::Slot;

/// Addresses that are the same in every process, and low enough for a 32-bit displacement.
pub mod arena {
    use std::ops::Range;

    pub const STACK: Range<u64> = 0x7a10_0000..0x7a90_0000;
    /// Parameters and the result.
    pub const CELLS: Range<u64> = 0x7aa0_0000..0x7ab0_0000;
    /// Each object ends at the end of a page, and nothing is mapped behind it.
    pub const OBJECTS: Range<u64> = 0x7b00_0000..0x7fe0_0000;
    /// Never mapped. A pointer to something unknown is either NULL or this.
    pub const OPAQUE: Range<u64> = 0x7ff0_0000..0x7ff1_0000;
    /// In tests, a pointer into the user's module is this plus its ELF address.
    pub const IN_MODULE: u64 = 0x5a5a << 48;
    /// In tests, a pointer to the heap, the stack or a library.
    pub const ELSEWHERE: u64 = 0x5a5b << 48;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Parameter,
    Array,
    String,
    Out,
    /// What a pointer of unknown shape may point to.
    Fresh,
    InputGlobal,
    /// A global that is only watched for changes.
    Global,
}

#[derive(Clone, Debug)]
pub struct Object {
    /// As C would name it, or the pointer to it.
    pub name: String,
    pub role: Role,
    pub ty: TypeId,
    pub size: usize,
    /// In the form that pointers have in tests.
    pub address: u64,
    /// Where it starts in a test's input. A `Global` is not there.
    pub start: usize,
    pub pattern: Pattern,
    /// The function's type lets it change the object.
    pub writable: bool,
}

impl Object {
    pub fn in_input<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        &input[self.start..][..self.size]
    }

    pub fn is_global(&self) -> bool {
        matches!(self.role, Role::Global | Role::InputGlobal)
    }
}

#[derive(Clone, Debug)]
pub struct StubSignature {
    pub prototype: Prototype,
    /// The positions of the parameters that the stub fills.
    pub outs: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct StubOut {
    pub name: String,
    pub position: usize,
    /// The integer argument register that holds the pointer.
    pub register: u8,
    pub ty: TypeId,
    pub bytes: Range<usize>,
}

/// One call of a stub is its result followed by all that it fills.
#[derive(Clone, Debug)]
pub struct Stub {
    pub name: String,
    pub prototype: Prototype,
    pub result: Option<Vec<Register>>,
    pub result_size: usize,
    pub outs: Vec<StubOut>,
    pub size: usize,
    pub(super) slots: Vec<Slot>,
}

/// Up to eight bytes on their way from a cell to where a callee expects them.
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    pub from: u64,
    pub size: u8,
    pub signed: bool,
    pub to: Destination,
}

#[derive(Clone, Copy, Debug)]
pub enum Destination {
    Register(Register),
    Memory(u64),
}

#[derive(Clone, Debug)]
pub struct Call {
    pub function: Function,
    pub arguments: Vec<Argument>,
    /// Before the call instruction.
    pub stack_pointer: u64,
    /// `None` if the callee is given the result's cell to write to.
    pub result: Option<Vec<Register>>,
    pub result_size: usize,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub options: PathOptions,
    pub declarations: Declarations,
    /// The parameters come first, in order.
    pub objects: Vec<Object>,
    pub call: Call,
    pub assume: Option<Call>,
    pub oracle: Option<Call>,
    pub stubs: Vec<Stub>,
    pub result_cell: u64,
    pub result_pattern: Pattern,
    /// An input in which all free bits are 0.
    pub(super) blank_input: Vec<u8>,
    /// One for each variable of the solver, in order.
    pub(super) slots: Vec<Slot>,
}

impl Plan {
    /// `stubs` has one entry for each stub in `options`.
    pub fn new(
        mut declarations: Declarations,
        options: &PathOptions,
        stubs: &[StubSignature],
    ) -> Result<Self, PlanError> {
        let function = find_function(&declarations, &options.function, None)?.clone();
        if function.prototype.variadic {
            return Err(PlanError::Variadic(function.name));
        }
        let returns = function.prototype.returns;
        leaves::refuse_unsupported(&declarations.types, returns, "the result")?;
        let inputs = inputs::collect(&mut declarations, options, &function, stubs)?;
        let types = &declarations.types;
        let parameters = &inputs.objects[..function.prototype.parameters.len()];
        let mut cells: Vec<_> = parameters.iter().map(|object| (object.address, object.ty)).collect();
        let judge = |name: &String, cells: &[(u64, TypeId)]| {
            let judge = find_function(&declarations, name, Some(&function.unit))?;
            lookup::check_judge(types, judge, cells.iter().map(|cell| cell.1))?;
            Ok::<_, PlanError>(Call::new(types, judge, cells))
        };
        let call = Call::new(types, &function, &cells);
        let assume = options.assume.as_ref().map(|name| judge(name, &cells)).transpose()?;
        if call.result_size > 0 {
            cells.push((inputs.result_cell, returns));
        }
        let oracle = options.oracle.as_ref().map(|name| judge(name, &cells)).transpose()?;
        Ok(Self {
            options: options.clone(),
            call,
            assume,
            oracle,
            result_pattern: Pattern::of(types, returns),
            objects: inputs.objects,
            stubs: inputs.stubs,
            result_cell: inputs.result_cell,
            blank_input: inputs.blank,
            slots: inputs.slots,
            declarations,
        })
    }

    pub fn types(&self) -> &Types {
        &self.declarations.types
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| object.role != Role::Global)
    }

    /// What object `index` holds after a test's call. `baseline` is what the watched globals hold before any.
    pub fn after<'a>(&self, index: usize, test: &'a PathTest, baseline: &'a [Content]) -> &'a [u8] {
        let find = |contents: &'a [Content]| {
            let position = contents.binary_search_by_key(&(index as u32), |content| content.index).ok()?;
            Some(contents[position].bytes.as_slice())
        };
        find(&test.changes).or_else(|| find(baseline)).unwrap_or_else(|| self.objects[index].in_input(&test.input))
    }

    /// The objects that are put back as they were on entry before the oracle is asked. A function with no result
    /// and no output parameter can be judged only by what it leaves, so then there are none.
    pub fn restored_for_oracle(&self) -> impl Iterator<Item = &Object> {
        let has_output = self.call.result_size > 0 || self.objects.iter().any(|object| object.role == Role::Out);
        let given = |object: &&Object| matches!(object.role, Role::Array | Role::String | Role::Fresh);
        self.objects.iter().filter(given).filter(move |_| has_output)
    }

    /// The mappings that a call needs, in order.
    pub fn mappings(&self) -> Vec<Range<u64>> {
        let apart = self.objects.iter().filter(|object| arena::OBJECTS.contains(&object.address));
        let pages = apart.map(|object| (object.address - 1) & !0xfff..object.address + object.size as u64);
        [arena::STACK, arena::CELLS].into_iter().chain(pages).collect()
    }

    /// Whether following the pointers of this input can go on for ever.
    pub(super) fn has_cycle(&self, input: &[u8]) -> bool {
        let mut left: Vec<&Object> = self.objects.iter().filter(|object| object.role == Role::Fresh).collect();
        let points_to = |from: &Object, to: &Object| {
            from.pattern.pointers.iter().any(|&at| from.in_input(input)[at..].starts_with(&to.address.to_le_bytes()))
        };
        while let Some(last) = left.iter().rposition(|from| !left.iter().any(|to| points_to(from, to))) {
            left.remove(last);
        }
        !left.is_empty()
    }

    /// The index of the object that a pointer of a test points into or just behind.
    pub fn object_at(&self, pointer: u64) -> Option<usize> {
        let within = |slack: u64| {
            let holds = |object: &Object| pointer.wrapping_sub(object.address) < object.size as u64 + slack;
            self.objects.iter().position(|object| object.role != Role::Parameter && holds(object))
        };
        within(0).or_else(|| within(1))
    }
}

impl Call {
    fn new(types: &Types, function: &Function, cells: &[(u64, TypeId)]) -> Self {
        let layout = CallLayout::of(types, &function.prototype);
        let stack_pointer = (arena::STACK.end - 64 - layout.stack_size) & !63;
        let mut arguments = Vec::new();
        for (passing, &(cell, ty)) in layout.parameters.iter().zip(cells) {
            let size = types.size(ty);
            let signed = matches!(types.get(ty), Type::Integer { signed: true, .. } | Type::Enum { signed: true, .. });
            arguments.extend((0..size.div_ceil(8)).map(|word| Argument {
                from: cell + word * 8,
                size: (size - word * 8).min(8) as u8,
                signed: signed && size < 4,
                to: match passing {
                    Passing::Registers(registers) => Destination::Register(registers[word as usize]),
                    Passing::Stack(offset) => Destination::Memory(stack_pointer + offset + word * 8),
                },
            }));
        }
        let result_size = types.size(function.prototype.returns) as usize;
        Self { function: function.clone(), arguments, stack_pointer, result: layout.result, result_size }
    }
}
