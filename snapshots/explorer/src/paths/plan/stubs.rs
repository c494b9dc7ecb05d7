//! What each call of a stubbed function answers, which is more inputs, and what is recorded of its arguments.

use std::ops::Range;

use spandrel_context::StubOption;
use spandrel_image::signature::{CallLayout, Passing, Prototype, Register, Type, TypeId, Types};

use super::leaves::{leaves, refuse_unsupported};
use super::names::{Names, is_length_name};
use super::slots::Target;
use super::{MAX_INPUT_BYTES, Pattern, PlanError, Slot, arena};

/// The most that a stub fills by a count that is a parameter, and the most that is recorded of a buffer it is given.
pub const MAX_BUFFER_BYTES: usize = 512;
const KEYWORDS: [&str; 12] =
    ["void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "const", "_Bool", "restrict"];

#[derive(Clone, Debug)]
pub struct StubSignature {
    pub prototype: Prototype,
    /// The words in the declaration of each parameter, as far as they are known.
    pub words: Vec<Vec<String>>,
}

impl StubSignature {
    pub fn unnamed(prototype: &Prototype) -> Self {
        Self { prototype: prototype.clone(), words: Vec::new() }
    }

    /// A parameter's name, or else its number from 1.
    pub(super) fn name(&self, position: usize) -> String {
        let named = |words: &Vec<String>| {
            let word = words
                .get(1..)?
                .iter()
                .rfind(|word| !word.starts_with(|c: char| c.is_ascii_digit() || c.is_uppercase()))?;
            let is_tag = matches!(&words[..], [.., keyword, tag] if tag == word && ["struct", "union", "enum"].contains(&&**keyword));
            // The C library's headers put two underscores before each name.
            (!is_tag && !KEYWORDS.contains(&word.as_str()) && !word.ends_with("_t"))
                .then(|| word.trim_start_matches("__").to_owned())
        };
        let name = self.words.get(position).and_then(named);
        let is_own = |name: &String| !self.words[..position].iter().any(|other| named(other).as_ref() == Some(name));
        name.filter(is_own).unwrap_or_else(|| (position + 1).to_string())
    }

    fn position(&self, stub: &str, name: &str) -> Result<usize, PlanError> {
        let count = self.prototype.parameters.len();
        let numbered = name.parse::<usize>().ok().filter(|number| (1..=count).contains(number));
        let is_named =
            |words: &Vec<String>| words.iter().any(|word| word.trim_start_matches("__") == name || word == name);
        let named = || self.words.iter().take(count).rposition(is_named);
        numbered.map(|number| number - 1).or_else(named).ok_or_else(|| {
            let known = (0..count).map(|position| self.name(position)).collect::<Vec<_>>().join(", ");
            PlanError::misfit(
                stub,
                format!("has no parameter `{name}`; name one of ({known}), or give its position from 1"),
            )
        })
    }

    /// The parameter beside a pointer to numbers that counts them, by its name. Without names it is the one behind a
    /// pointer to bytes.
    pub(super) fn count_of(&self, types: &Types, position: usize) -> Option<usize> {
        let &Type::Pointer(target) = types.get(self.prototype.parameters[position]) else { return None };
        let is_bytes = matches!(types.get(target), Type::Void | Type::Integer { size: 1, .. });
        let is_count = |&other: &usize| {
            let ty = self.prototype.parameters.get(other).map(|&ty| types.get(ty));
            let name =
                matches!(ty, Some(Type::Integer { name, size: ..=8, .. }) if name != "char").then(|| self.name(other));
            name.is_some_and(|name| match name.parse::<u32>() {
                Ok(_) => is_bytes && other > position,
                // A `void *` at the end is more often a context.
                Err(_) => is_length_name(&name) && (other > position || !matches!(types.get(target), Type::Void)),
            })
        };
        let is_numbers = is_bytes || matches!(types.get(target), Type::Integer { .. });
        [position + 1, position.wrapping_sub(1)].into_iter().find(is_count).filter(|_| is_numbers)
    }
}

#[derive(Clone, Debug)]
pub struct StubOut {
    pub name: String,
    pub position: usize,
    /// The integer argument register that holds the pointer.
    pub register: u8,
    pub ty: TypeId,
    pub bytes: Range<usize>,
    /// The parameter that says how many elements of `ty` are filled. Without one, all of it is.
    pub count: Option<usize>,
    /// How much it fills is only a guess, so a buffer that is too small for that need be no bug.
    pub(in crate::paths) is_doubtful: bool,
}

#[derive(Clone, Debug)]
pub struct StubArgument {
    pub name: String,
    pub ty: TypeId,
    /// Within a call's record.
    pub bytes: Range<usize>,
    /// It points to bytes that the stub does not fill, which are recorded too.
    pub data: Option<Data>,
    pub(in crate::paths) passing: Passing,
    pub(in crate::paths) pattern: Pattern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data {
    /// With its NUL.
    Text,
    CountedBy(usize),
    /// So many bytes at the start of a local struct.
    Leading(usize),
}

/// What stands before an access to something volatile, in code that is built for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// One answer of a stub is its result followed by all that it fills.
///
/// The record of a call is its arguments, followed by the length in two bytes and the content of each one's data. For
/// an access, the answer is the value and the record is the address; both are empty if it needs no answer.
#[derive(Clone, Debug)]
pub struct Stub {
    pub name: String,
    pub prototype: Prototype,
    pub result: Option<Vec<Register>>,
    pub result_size: usize,
    pub outs: Vec<StubOut>,
    pub size: usize,
    /// Empty for a search of version 0.1.0.
    pub arguments: Vec<StubArgument>,
    /// Where it lies, if it stands for a function pointer.
    pub address: Option<u64>,
    pub access: Option<Access>,
    pub(in crate::paths) is_guessed: bool,
    pub(in crate::paths) slots: Vec<Slot>,
}

impl Stub {
    /// `returned` is the object that a result which is a pointer may lead to.
    pub(super) fn new(
        types: &mut Types,
        names: &mut Names,
        option: &StubOption,
        signature: &StubSignature,
        returned: Option<u64>,
    ) -> Result<Self, PlanError> {
        let prototype = signature.prototype.clone();
        let layout = CallLayout::of(types, &prototype);
        let result_size = types.size(prototype.returns) as usize;
        let is_guessed = names.is_guessed(&["--stub"], &option.name);
        let mut parts = vec![(option.name.clone(), prototype.returns, 0)];
        let (mut size, mut outs) = (result_size, Vec::new());
        for text in &option.outs {
            let mut out = StubOut::new(types, &option.name, text, signature, &layout, size)?;
            let is_counted =
                out.count.is_some_and(|count| count == out.position + 1 && is_length_name(&signature.name(count)));
            out.is_doubtful = is_guessed && !is_counted;
            parts.push((format!("{}.{}", option.name, out.name), out.ty, size));
            size = out.bytes.end;
            outs.push(out);
        }
        if size > MAX_INPUT_BYTES {
            return Err(PlanError::TooLarge { limit: MAX_INPUT_BYTES, unit: "bytes" });
        }
        let mut slots = Vec::new();
        for (name, ty, start) in parts {
            refuse_unsupported(types, ty, &format!("`{name}`"))?;
            for mut leaf in leaves(types, ty, &name) {
                leaf.bit_offset += start * 8;
                if matches!(types.get(leaf.ty), Type::Pointer(_)) {
                    let object = returned.filter(|_| leaf.name == option.name).unwrap_or(arena::OPAQUE.start);
                    slots.push(Slot::of_pointer(leaf.bit_offset, [0, object].map(Target::at).into()));
                } else {
                    // The stub's own name stands for its result, not for what it fills.
                    let range = names.range_of(&leaf.name).filter(|range| range.name.len() >= name.len());
                    slots.extend(Slot::of_number(types, &leaf, range)?);
                }
            }
        }
        let is_recorded = !names.options.is_of_first_release;
        let arguments = if is_recorded { arguments(types, signature, &layout, &outs) } else { Vec::new() };
        let (name, result) = (option.name.clone(), layout.result);
        Ok(Self {
            name,
            prototype,
            result,
            result_size,
            outs,
            size,
            arguments,
            address: None,
            access: None,
            is_guessed,
            slots,
        })
    }

    /// The names are those that the compiler's thread sanitizer calls.
    pub fn of_accesses() -> impl Iterator<Item = Self> {
        let kinds = [(Access::Read, "read"), (Access::Write, "write")].into_iter();
        kinds.flat_map(|kind| [1, 2, 4, 8].map(|size| (kind, size))).map(|((access, verb), size)| Self {
            name: format!("__tsan_volatile_{verb}{size}"),
            prototype: Prototype { returns: TypeId::VOID, parameters: Vec::new(), variadic: false },
            result: Some(Vec::new()),
            result_size: 0,
            outs: Vec::new(),
            size,
            arguments: Vec::new(),
            address: None,
            access: Some(access),
            is_guessed: false,
            slots: Vec::new(),
        })
    }

    /// Each argument in a call's record, with its data if that is known.
    pub fn given<'a>(&self, types: &Types, record: &'a [u8]) -> Vec<(&'a [u8], &'a [u8])> {
        let mut rest = record.get(self.arguments.last().map_or(0, |last| last.bytes.end)..).unwrap_or_default();
        let split = |argument: &StubArgument| {
            let length = argument.data.and_then(|_| Some(u16::from_le_bytes(rest.split_off(..2)?.try_into().ok()?)));
            let data = rest.split_off(..length.unwrap_or(0).into())?;
            let used = match argument.data {
                Some(Data::CountedBy(count)) => self.count(types, count, record),
                Some(Data::Leading(_)) => usize::MAX,
                _ => data.iter().position(|&byte| byte == 0).map_or(usize::MAX, |end| end + 1),
            };
            Some((record.get(argument.bytes.clone())?, &data[..used.min(data.len())]))
        };
        self.arguments.iter().map_while(split).collect()
    }

    /// How many bytes a call with this record fills through `out`.
    pub fn filled(&self, types: &Types, out: &StubOut, record: &[u8]) -> usize {
        let Some((count, &Type::Array { element, .. })) = out.count.zip(Some(types.get(out.ty))) else {
            return out.bytes.len();
        };
        self.count(types, count, record).saturating_mul(types.size(element) as usize).min(out.bytes.len())
    }

    /// The integer argument at `position`, or 0 if it is negative.
    fn count(&self, types: &Types, position: usize, record: &[u8]) -> usize {
        let StubArgument { ty, bytes, .. } = &self.arguments[position];
        let bytes = record.get(bytes.clone()).unwrap_or_default();
        let is_negative = matches!(types.get(*ty), Type::Integer { signed: true, .. }) && bytes.last() >= Some(&128);
        if is_negative { 0 } else { bytes.iter().rfold(0, |count, &byte| count << 8 | usize::from(byte)) }
    }
}

impl StubOut {
    /// `text` is a parameter, perhaps with a number or another parameter in brackets.
    fn new(
        types: &mut Types,
        stub: &str,
        text: &str,
        signature: &StubSignature,
        layout: &CallLayout,
        start: usize,
    ) -> Result<Self, PlanError> {
        let (name, count) = text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or((text, ""));
        let (position, parameters) = (signature.position(stub, name)?, &signature.prototype.parameters);
        let misfit =
            |problem: &str| PlanError::misfit(&format!("{stub}.{name}"), format!("cannot be filled: {problem}"));
        let (&Type::Pointer(target), Passing::Registers(registers)) =
            (types.get(parameters[position]), &layout.parameters[position])
        else {
            return Err(misfit("it must be a pointer among the first six parameters"));
        };
        let element = if matches!(types.get(target), Type::Void) && !count.is_empty() { TypeId::BYTE } else { target };
        let (&[Register::Integer(register)], 1..) = (&registers[..], types.size(element)) else {
            return Err(misfit(&format!("what it points to has no size; give a `void *` one as out={name}[COUNT]")));
        };
        // Where parameters have no names, `#2` is the second.
        let counter = match count.parse::<u64>() {
            Err(_) if !count.is_empty() => Some(signature.position(stub, count.trim_start_matches('#'))?),
            _ => None,
        };
        if counter.is_some_and(|counter| !matches!(types.get(parameters[counter]), Type::Integer { size: ..=8, .. })) {
            return Err(misfit(&format!("its count `{count}` is no integer")));
        }
        let capacity = counter.map(|_| (MAX_BUFFER_BYTES as u64 / types.size(element)).max(1));
        let ty = match capacity.or(count.parse().ok()) {
            Some(0) => return Err(misfit("its count is 0")),
            Some(count) => types.add(Type::Array { element, count: Some(count) }),
            None => element,
        };
        let bytes = start..start.saturating_add(types.size(ty) as usize);
        Ok(Self { name: name.into(), position, register, ty, bytes, count: counter, is_doubtful: false })
    }
}

fn arguments(types: &Types, signature: &StubSignature, layout: &CallLayout, outs: &[StubOut]) -> Vec<StubArgument> {
    let mut end = 0;
    let argument = |(position, (&ty, passing)): (usize, (&TypeId, &Passing))| {
        let is_recorded = refuse_unsupported(types, ty, "").is_ok() && types.size(ty) <= MAX_BUFFER_BYTES as u64;
        let ty = if is_recorded { ty } else { TypeId::VOID };
        let data = match (types.get(ty), signature.count_of(types, position)) {
            _ if outs.iter().any(|out| out.position == position) => None,
            (&Type::Pointer(target), Some(count)) if types.size(target) <= 1 => Some(Data::CountedBy(count)),
            (&Type::Pointer(target), _) => match types.get(target) {
                Type::Integer { name, .. } if name == "char" && types.is_const(target) => Some(Data::Text),
                Type::Record { is_union: false, .. } if types.size(target) <= MAX_BUFFER_BYTES as u64 => {
                    Some(Pattern::of(types, target).plain_start()).filter(|&bytes| bytes > 0).map(Data::Leading)
                }
                _ => None,
            },
            _ => None,
        };
        let bytes = end..end + types.size(ty) as usize;
        end = bytes.end;
        let (name, passing, pattern) = (signature.name(position), passing.clone(), Pattern::of(types, ty));
        StubArgument { name, ty, bytes, data, passing, pattern }
    };
    signature.prototype.parameters.iter().zip(&layout.parameters).enumerate().map(argument).collect()
}
