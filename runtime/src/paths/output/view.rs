//! What both writers need to know about a test's bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};

use spandrel_context::{Content, FaultKind, Flaw, PathEnding, PathTest};
use spandrel_core::paths::Search;
use spandrel_explorer::paths::{Access, Assumption, FAILING_ALLOCATION, Object, Plan, Role, Stub, StubOut, arena};
use spandrel_image::signature::{Function, Type, TypeId, Variable};
use spandrel_image::{Image, SourceLine};

/// The longest string constant that a pointer is shown as.
const MAX_TEXT_BYTES: usize = 1024;

/// A typed part of some bytes.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) ty: TypeId,
    bytes: &'a [u8],
    bit_offset: usize,
    /// The width of a bit field.
    bits: Option<u32>,
    /// Of an array, only so many bytes count.
    length: usize,
}

impl<'a> Field<'a> {
    pub(super) fn new(ty: TypeId, bytes: &'a [u8]) -> Self {
        Self { ty, bytes, bit_offset: 0, bits: None, length: usize::MAX }
    }
}

pub(super) enum Value<'a> {
    Signed(i128),
    Unsigned(u128),
    Float(f64),
    Pointer(Pointer<'a>),
    Array {
        element: TypeId,
        count: usize,
    },
    /// The members of anonymous structs and unions count as those of the one that holds them.
    Record(Vec<(&'a str, Field<'a>)>),
}

pub(super) enum Pointer<'a> {
    Null,
    Object {
        index: usize,
        offset: u64,
    },
    /// A string constant.
    Text(&'a [u8]),
    Variable {
        variable: &'a Variable,
        offset: u64,
    },
    Function(&'a Function),
    Stub(&'a Stub),
    Opaque,
    Elsewhere,
    /// A number that points to nothing.
    Plain(u64),
}

pub(super) struct StubCall<'a> {
    pub(super) stub: &'a Stub,
    answer: &'a [u8],
    record: &'a [u8],
}

/// A read or a write of something volatile.
pub(super) struct VolatileAccess<'a> {
    pub(super) is_write: bool,
    pub(super) place: Pointer<'a>,
    pub(super) size: usize,
    pub(super) value: u64,
}

pub(super) struct View<'a> {
    pub(super) plan: &'a Plan,
    image: &'a Image,
    baseline: &'a [Content],
    /// The objects whose content after the call is part of every test.
    pub(super) outputs: Vec<usize>,
    pub(super) has_fresh_objects: bool,
    /// The objects whose address the code looks at.
    pub(super) aligned: Vec<usize>,
    /// It makes a number of some address.
    pub(super) has_addresses: bool,
    lines: Mutex<BTreeMap<u32, Option<SourceLine>>>,
}

impl<'a> View<'a> {
    pub(super) fn new(plan: &'a Plan, image: &'a Image, search: &'a Search) -> Self {
        let baseline = search.baseline().map_or(&[][..], |baseline| &baseline.globals);
        let (changed, assumed) = (search.changed_objects(), search.assumed());
        let is_aligned = |&index: &usize| {
            let Object { name, address, .. } = &plan.objects[index];
            arena::OBJECTS.contains(address)
                && assumed.contains(&*Assumption::FixedAddress { name: name.clone() }.to_string())
        };
        let aligned = (0..plan.objects.len()).filter(is_aligned).collect();
        let has_addresses = assumed.contains(&*Assumption::AddressAsNumber.to_string());
        let is_output = |index: &usize| {
            let object = &plan.objects[*index];
            let is_volatile = plan.stubs.iter().any(|it| it.access.is_some()) && plan.types().is_volatile(object.ty);
            let is_ours = object.role == Role::InputGlobal && object.name == FAILING_ALLOCATION;
            changed.contains(&(*index as u32))
                || object.writable && !is_ours && (object.role != Role::Global || is_volatile)
        };
        let outputs = (0..plan.objects.len()).filter(is_output).collect();
        let has_fresh_objects = plan.objects.iter().any(|object| object.role == Role::Fresh);
        Self { plan, image, baseline, outputs, has_fresh_objects, aligned, has_addresses, lines: Mutex::default() }
    }

    pub(super) fn before(&self, object: &Object, test: &'a PathTest) -> Field<'a> {
        Field::new(object.ty, object.in_input(&test.input))
    }

    pub(super) fn after(&self, index: usize, test: &'a PathTest) -> Field<'a> {
        Field::new(self.plan.objects[index].ty, self.plan.after(index, test, self.baseline))
    }

    pub(super) fn element(&self, array: Field<'a>, element: TypeId, index: usize) -> Field<'a> {
        let bit_offset = array.bit_offset + index * 8 * self.plan.types().size(element) as usize;
        Field { ty: element, bit_offset, length: usize::MAX, ..array }
    }

    pub(super) fn bytes(&self, field: Field<'a>) -> &'a [u8] {
        let rest = field.bytes.get(field.bit_offset / 8..).unwrap_or_default();
        &rest[..rest.len().min(self.plan.types().size(field.ty) as usize).min(field.length)]
    }

    fn records(&self, test: &'a PathTest) -> impl Iterator<Item = StubCall<'a>> + use<'a> {
        let stubs = &self.plan.stubs;
        test.stub_calls.iter().enumerate().map(|(turn, call)| {
            let record = test.arguments.get(turn).map_or(&[][..], |record| &record.bytes);
            StubCall { stub: &stubs[call.index as usize], answer: &call.bytes, record }
        })
    }

    /// In their order.
    pub(super) fn stub_calls(&self, test: &'a PathTest) -> Vec<StubCall<'a>> {
        self.records(test).filter(|call| call.stub.access.is_none()).collect()
    }

    pub(super) fn accesses(&self, test: &'a PathTest) -> Vec<VolatileAccess<'a>> {
        let access = |StubCall { stub, answer, record }| {
            let is_write = stub.access? == Access::Write;
            let place = self.pointer(u64::from_le_bytes(*record.first_chunk()?), TypeId::VOID);
            let value = answer.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            Some(VolatileAccess { is_write, place, size: stub.size, value })
        };
        self.records(test).filter_map(access).collect()
    }

    pub(super) fn result_of(&self, call: &StubCall<'a>) -> Option<Field<'a>> {
        (call.stub.result_size > 0).then(|| Field::new(call.stub.prototype.returns, call.answer))
    }

    pub(super) fn filled(&self, call: &StubCall<'a>, out: &StubOut) -> Field<'a> {
        let length = call.stub.filled(self.plan.types(), out, call.record);
        Field { length, ..Field::new(out.ty, &call.answer[out.bytes.clone()]) }
    }

    /// Each with its name, and the bytes that it points to if those are recorded.
    pub(super) fn arguments(&self, call: &StubCall<'a>) -> Vec<(&'a str, Field<'a>, &'a [u8])> {
        let given = call.stub.arguments.iter().zip(call.stub.given(self.plan.types(), call.record));
        let recorded = given.filter(|(argument, _)| !argument.bytes.is_empty());
        recorded
            .map(|(argument, (bytes, data))| (argument.name.as_str(), Field::new(argument.ty, bytes), data))
            .collect()
    }

    /// The characters of an array of `char`, up to the last that is not NUL.
    pub(super) fn characters(&self, field: Field<'a>) -> Option<&'a [u8]> {
        let types = self.plan.types();
        let &Type::Array { element, .. } = types.get(field.ty) else { return None };
        let bytes = self.bytes(field);
        let text = &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)];
        matches!(types.get(element), Type::Integer { name, .. } if name == "char").then_some(text)
    }

    pub(super) fn value(&self, field: Field<'a>) -> Value<'a> {
        let types = self.plan.types();
        let raw = |size: u64| {
            let bits = field.bits.unwrap_or(size as u32 * 8).clamp(1, 128);
            let length = (field.bit_offset % 8 + bits as usize).div_ceil(8).min(16);
            let bytes = field.bytes.iter().skip(field.bit_offset / 8).take(length);
            let raw = bytes.rfold(0u128, |raw, &byte| raw << 8 | u128::from(byte)) >> (field.bit_offset % 8);
            (raw << (128 - bits), 128 - bits)
        };
        let unsigned = |size| {
            let (top, unused) = raw(size);
            top >> unused
        };
        match *types.get(field.ty) {
            Type::Integer { signed: true, size, .. } | Type::Enum { signed: true, size, .. } => {
                let (top, unused) = raw(size);
                Value::Signed(top as i128 >> unused)
            }
            Type::Float { size: 4 } => Value::Float(f32::from_bits(unsigned(4) as u32).into()),
            Type::Float { .. } => Value::Float(f64::from_bits(unsigned(8) as u64)),
            Type::Pointer(pointee) => Value::Pointer(self.pointer(unsigned(8) as u64, pointee)),
            Type::Array { element, count } => {
                let most = field.length / types.size(element).max(1) as usize;
                Value::Array { element, count: most.min(count.unwrap_or(0) as usize) }
            }
            Type::Record { .. } => Value::Record(self.members(field)),
            _ => Value::Unsigned(unsigned(types.size(field.ty))),
        }
    }

    fn members(&self, record: Field<'a>) -> Vec<(&'a str, Field<'a>)> {
        let types = self.plan.types();
        let mut found = Vec::new();
        for member in types.value_members(record.ty).iter().filter(|member| types.size(member.ty) > 0) {
            let bit_offset = record.bit_offset + member.bit_offset as usize;
            let field = Field { ty: member.ty, bytes: record.bytes, bit_offset, bits: member.bits, length: usize::MAX };
            match member.name.as_str() {
                "" => found.extend(self.members(field)),
                name => found.push((name, field)),
            }
        }
        found
    }

    fn pointer(&self, address: u64, pointee: TypeId) -> Pointer<'a> {
        let offset = address.wrapping_sub(arena::IN_MODULE);
        let declarations = &self.plan.declarations;
        if address == 0 {
            return Pointer::Null;
        }
        if offset <= u32::MAX.into() {
            let is_char = matches!(self.plan.types().get(pointee), Type::Integer { size: 1, .. });
            return match (declarations.variable_at(offset), declarations.function_at(offset)) {
                (Some(variable), _) => Pointer::Variable { variable, offset: offset - variable.offset },
                (_, Some(function)) => Pointer::Function(function),
                _ => self.text_at(offset).filter(|_| is_char).map_or(Pointer::Elsewhere, Pointer::Text),
            };
        }
        match self.plan.object_at(address) {
            Some(index) => Pointer::Object { index, offset: address - self.plan.objects[index].address },
            None if let Some(stub) = self.plan.stubs.iter().find(|it| it.address == Some(address)) => {
                Pointer::Stub(stub)
            }
            None if arena::OPAQUE.contains(&address) => Pointer::Opaque,
            None if address == arena::ELSEWHERE || arena::OBJECTS.contains(&address) => Pointer::Elsewhere,
            None => Pointer::Plain(address),
        }
    }

    fn text_at(&self, offset: u64) -> Option<&'a [u8]> {
        let length = (0..MAX_TEXT_BYTES).position(|at| self.image.bytes_at(offset + at as u64, 1) == Some(&[0]))?;
        self.image.bytes_at(offset, length)
    }

    /// The fresh objects that the test's pointers lead to, in order.
    pub(super) fn fresh_objects(&self, test: &PathTest) -> Vec<usize> {
        if !self.has_fresh_objects {
            return Vec::new();
        }
        let mut pointers: BTreeSet<&[u8; 8]> = BTreeSet::new();
        for object in self.plan.inputs() {
            let bytes = object.in_input(&test.input);
            pointers.extend(object.pattern.pointers.iter().filter_map(|&at| bytes[at..].first_chunk::<8>()));
        }
        let is_used = |object: &Object| object.role == Role::Fresh && pointers.contains(&object.address.to_le_bytes());
        (0..self.plan.objects.len()).filter(|&index| is_used(&self.plan.objects[index])).collect()
    }

    pub(super) fn line(&self, offset: u32) -> Option<SourceLine> {
        let mut lines = self.lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.entry(offset).or_insert_with(|| self.image.source_line(offset.into())).clone()
    }
}

/// Why a test fails or halts. Empty if it does neither.
pub(super) fn cause(ending: PathEnding) -> &'static str {
    match ending {
        PathEnding::Returned | PathEnding::Exited { .. } => "",
        PathEnding::Halted { .. } => "an assertion, or a function that never returns",
        PathEnding::Rejected => "the oracle rejects the result",
        PathEnding::Crashed { kind, .. } => match kind {
            FaultKind::Abort => "failed assertion or abort",
            FaultKind::Division => "division by zero or overflow",
            FaultKind::Access => "NULL or invalid pointer",
            FaultKind::Bounds => "access outside its object",
            FaultKind::Jump => "call through an invalid pointer",
        },
        PathEnding::Flawed { flaw, .. } => match flaw {
            Flaw::Overflow => "signed overflow",
            Flaw::Shift => "bad shift",
            Flaw::Division => "division by zero or overflow",
            Flaw::Uninitialised => "read of uninitialised memory",
            Flaw::Overrun => "access outside its object",
            Flaw::Leak => "leak of the block allocated",
        },
    }
}
