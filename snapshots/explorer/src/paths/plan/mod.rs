//! The objects that a call is given, and which of their bits are free. The emulator, the real CPU and the writers of
//! tests all work from this one description.

pub mod arena;
mod call;
mod error;
mod guess;
mod guess_stubs;
mod inputs;
mod leaves;
mod lookup;
mod names;
mod prototypes;
mod slots;
mod stubs;
mod usage;
mod watched;

use std::ops::Range;

use spandrel_context::{Content, PathOptions, PathTest};
use spandrel_image::signature::{Declarations, Type, TypeId, Types};

use super::assumption::Assumption;
pub use call::{Call, Destination};
pub use error::PlanError;
pub use guess::complete_options;
pub use leaves::Pattern;
pub use lookup::find_function;
pub use prototypes::Prototypes;
use slots::Domain;
pub(super) use slots::Slot;
pub use stubs::{Access, Data, MAX_BUFFER_BYTES, Stub, StubOut, StubSignature};

/// For all input objects together, for the result, and for one answer of a stub.
pub(super) const MAX_INPUT_BYTES: usize = 256 << 10;

/// The input that says which allocation fails, from 1.
pub const FAILING_ALLOCATION: &str = "failing_allocation";

/// What the build adds to the user's code, and what it knows that debug information does not.
#[derive(Clone, Debug, Default)]
pub struct Instrumentation {
    /// Each access to something volatile is announced.
    pub has_accesses: bool,
    /// Where string literals lie in the module.
    pub literals: Vec<Range<u64>>,
    /// Those in the function's file.
    pub prototypes: Prototypes,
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
    /// Its shape is a guess, or that it is an input.
    pub is_guessed: bool,
    /// An access beyond it need be no bug.
    pub is_doubtful: bool,
}

impl Object {
    pub fn in_input<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        &input[self.start..][..self.size]
    }

    pub fn is_global(&self) -> bool {
        matches!(self.role, Role::Global | Role::InputGlobal)
    }
}

/// Bytes of an input that a guess holds fixed: the NUL of a string, or a pointer.
#[derive(Clone, Debug)]
pub(super) struct Edge {
    pub(super) bytes: Range<u64>,
    pub(super) name: String,
    pub(super) is_null: bool,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub options: PathOptions,
    pub declarations: Declarations,
    /// The parameters come first, in order.
    pub objects: Vec<Object>,
    /// Globals of the function's file that are too large to compare after each path.
    pub unwatched: Vec<String>,
    /// Those that hold whichever paths are taken.
    pub assumptions: Vec<Assumption>,
    pub call: Call,
    pub assume: Option<Call>,
    pub oracle: Option<Call>,
    pub stubs: Vec<Stub>,
    pub result_cell: u64,
    pub result_pattern: Pattern,
    pub(super) instrumentation: Instrumentation,
    /// Where an input holds the address of one of the module's functions.
    pub(super) bound: Vec<usize>,
    /// The slots of pointers whose NULL is only a guess, with their names.
    pub(super) doubtful_nulls: Vec<(usize, String)>,
    pub(super) edges: Vec<Edge>,
    /// An input in which all free bits are 0.
    pub(super) blank_input: Vec<u8>,
    /// One for each variable of the solver, in order.
    pub(super) slots: Vec<Slot>,
}

impl Plan {
    /// `stubs` has one entry for each stub in `options`. A function pointer's is `None`.
    pub fn new(
        mut declarations: Declarations,
        options: &PathOptions,
        stubs: &[Option<StubSignature>],
        instrumentation: Instrumentation,
    ) -> Result<Self, PlanError> {
        let function = find_function(&declarations, &options.function, None)?.clone();
        if function.prototype.variadic {
            return Err(PlanError::Variadic(function.name));
        }
        let returns = function.prototype.returns;
        leaves::refuse_unsupported(&declarations.types, returns, "the result")?;
        let mut inputs = inputs::collect(&mut declarations, options, &function, stubs, &instrumentation.prototypes)?;
        inputs.stubs.extend(Stub::of_accesses().filter(|_| instrumentation.has_accesses));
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
        let volatiles = inputs.objects.iter().filter(|it| it.role != Role::Global && types.is_volatile(it.ty));
        let volatiles = volatiles.filter(|it| !instrumentation.has_accesses || !types.is_plainly_volatile(it.ty));
        let volatiles = volatiles.map(|object| Assumption::Volatile { name: object.name.clone() });
        let depth = options.depth.filter(|_| inputs.reaches_depth).map(Assumption::Depth);
        Ok(Self {
            assumptions: volatiles.chain(depth).collect(),
            options: options.clone(),
            call,
            assume,
            oracle,
            result_pattern: Pattern::of(types, returns),
            objects: inputs.objects,
            unwatched: inputs.unwatched,
            stubs: inputs.stubs,
            result_cell: inputs.result_cell,
            instrumentation,
            bound: inputs.bound,
            doubtful_nulls: inputs.doubtful_nulls,
            edges: inputs.edges,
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

    /// The stubs of functions, each with its index.
    pub fn called_stubs(&self) -> impl Iterator<Item = (u32, &Stub)> {
        (0..).zip(&self.stubs).filter(|(_, stub)| stub.access.is_none())
    }

    /// Whether the pointer to it can be NULL.
    pub(super) fn may_be_absent(&self, object: &Object) -> bool {
        let slots = self.slots.iter().chain(self.stubs.iter().flat_map(|stub| &stub.slots));
        slots.into_iter().any(
            |slot| matches!(&slot.domain, Domain::Pointer(all) if all.iter().any(|it| it.address == object.address)),
        )
    }

    /// Whether it is the same in every test.
    pub fn is_fixed(&self, object: &Object) -> bool {
        self.slots_of(object).is_empty()
    }

    pub fn failing_allocation(&self) -> Option<&Object> {
        self.inputs().find(|object| object.role == Role::InputGlobal && object.name == FAILING_ALLOCATION)
    }

    /// The values that a volatile of `size` bytes can have at a test's `pointer`. None if it is itself a pointer.
    pub(super) fn volatile_slot(&self, pointer: u64, size: usize) -> Option<Slot> {
        let bits = 8 * size as u32;
        let any = Slot { bit_offset: 0, bits, domain: Domain::Between(0, (1 << bits) - 1), usual: None };
        let Some(object) = self.object_at(pointer).map(|index| &self.objects[index]) else { return Some(any) };
        let offset = pointer - object.address;
        let Some((ty, start)) = leaves::leaf_at(self.types(), object.ty, offset) else { return Some(any) };
        let own = self.slots.binary_search_by_key(&(8 * (object.start + offset as usize)), |slot| slot.bit_offset);
        match (self.types().get(ty), own) {
            (Type::Pointer(_), _) => None,
            _ if start != offset || self.types().size(ty) != size as u64 => Some(any),
            (_, Ok(own)) if object.role != Role::Global => Some(Slot { bit_offset: 0, ..self.slots[own].clone() }),
            _ => {
                let leaf = leaves::Leaf { name: String::new(), ty, bit_offset: 0, bits };
                Slot::of_number(self.types(), &leaf, None).ok()?.pop()
            }
        }
    }

    pub(super) fn holder_of(&self, slot: &Slot) -> Option<&Object> {
        self.inputs().find(|object| (object.start..object.start + object.size).contains(&(slot.bit_offset / 8)))
    }

    /// As an option would name it.
    pub(super) fn name_of(&self, slot: &Slot) -> String {
        let leaf = self.holder_of(slot).and_then(|object| {
            let mut leaves = leaves::leaves(self.types(), object.ty, &object.name).into_iter();
            leaves.find(|leaf| 8 * object.start + leaf.bit_offset == slot.bit_offset)
        });
        leaf.map_or_else(String::new, |leaf| names::without_indices(&leaf.name))
    }

    /// The array of numbers at a test's `pointer` that is a member, and whether a struct begins with it.
    pub(super) fn member_array(&self, pointer: u64) -> Option<(Range<u64>, bool)> {
        let object = &self.objects[self.object_at(pointer)?];
        let (bytes, is_first) = leaves::member_array(self.types(), object.ty, pointer - object.address)?;
        Some((object.address + bytes.start..object.address + bytes.end, is_first))
    }

    pub(super) fn slots_of(&self, object: &Object) -> Range<usize> {
        let from = |byte: usize| self.slots.partition_point(|slot| slot.bit_offset < 8 * byte);
        from(object.start)..from(object.start + object.size)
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
        [arena::STACK, arena::CELLS].into_iter().chain(self.pointees().map(|bytes| arena::pages(&bytes))).collect()
    }

    /// The bytes of each object that an input pointer can lead to.
    pub(super) fn pointees(&self) -> impl Iterator<Item = Range<u64>> {
        let apart = self.objects.iter().filter(|object| arena::OBJECTS.contains(&object.address));
        apart.map(|object| object.address..object.address + object.size as u64)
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
