//! One walk over the DWARF of a linked file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;

use gimli::{AttributeValue, DwAt, LittleEndian, Operation, constants as dw};
use object::{Object, ObjectSection};
use rustc_hash::FxBuildHasher;

use super::{
    Declarations, External, FrameBase, Function, Local, Member, Prototype, SignatureError, Type, TypeId, Variable,
};

/// Scopes nested deeper than this are not read.
const MAX_SCOPES: u32 = 128;
/// A definition may refer to an abstract instance, and that to a declaration.
const MAX_ORIGINS: u32 = 3;

type Bytes<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Entry<'u, 'a> = gimli::DebuggingInformationEntry<'u, 'u, Bytes<'a>>;
type Node<'u, 't, 'a> = gimli::EntriesTreeNode<'u, 'u, 't, Bytes<'a>>;

pub(super) fn into(declarations: &mut Declarations, elf: &[u8]) -> Result<(), SignatureError> {
    let file = object::File::parse(elf)?;
    let sections = gimli::DwarfSections::load(|id| match file.section_by_name(id.name()) {
        Some(section) => section.uncompressed_data(),
        None => Ok(Cow::Borrowed(&[][..])),
    })?;
    let dwarf = sections.borrow(|section| Bytes::new(section, LittleEndian));
    let mut type_ids = HashMap::default();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let text = |bytes: Option<Bytes>| bytes.map(|bytes| bytes.to_string_lossy().into_owned()).unwrap_or_default();
        let path = PathBuf::from(text(unit.comp_dir)).join(text(unit.name)).components().collect();
        let mut reader = UnitReader { dwarf: &dwarf, unit: &unit, path, type_ids: &mut type_ids, out: declarations };
        reader.scope(unit.entries_tree(None)?.root()?, None, 0)?;
    }
    declarations.types.refuse_cycles();
    declarations.functions.sort_by_key(|function| function.start);
    declarations.variables.sort_by_key(|variable| variable.offset);
    Ok(())
}

struct UnitReader<'u, 'a> {
    dwarf: &'u gimli::Dwarf<Bytes<'a>>,
    unit: &'u gimli::Unit<Bytes<'a>>,
    path: PathBuf,
    /// By offset in the section. A type gets its id when it is first named, which may be before its entry.
    type_ids: &'u mut HashMap<usize, TypeId, FxBuildHasher>,
    out: &'u mut Declarations,
}

impl<'u, 'a> UnitReader<'u, 'a> {
    fn attribute(&self, entry: &Entry<'u, 'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
        let mut entry = entry.clone();
        for _ in 0..MAX_ORIGINS {
            if let Some(value) = own(&entry, name) {
                return Some(value);
            }
            let origin = own(&entry, dw::DW_AT_abstract_origin).or_else(|| own(&entry, dw::DW_AT_specification));
            let AttributeValue::UnitRef(offset) = origin? else { return None };
            entry = self.unit.entry(offset).ok()?;
        }
        None
    }

    fn name(&self, entry: &Entry<'u, 'a>) -> String {
        let name = self.attribute(entry, dw::DW_AT_name).and_then(|name| self.dwarf.attr_string(self.unit, name).ok());
        name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
    }

    fn type_at(&mut self, offset: usize) -> TypeId {
        let unknown = || Type::Unsupported { name: "a type that C does not have".into(), size: 0 };
        *self.type_ids.entry(offset).or_insert_with(|| self.out.types.add(unknown()))
    }

    fn type_in_unit(&mut self, offset: gimli::UnitOffset) -> TypeId {
        self.type_at(offset.to_debug_info_offset(&self.unit.header).map_or(0, |offset| offset.0))
    }

    fn type_of(&mut self, entry: &Entry<'u, 'a>) -> TypeId {
        match self.attribute(entry, dw::DW_AT_type) {
            Some(AttributeValue::UnitRef(offset)) => self.type_in_unit(offset),
            Some(AttributeValue::DebugInfoRef(offset)) => self.type_at(offset.0),
            _ => TypeId::VOID,
        }
    }

    /// A location that is a single operation.
    fn location(&self, entry: &Entry<'u, 'a>, name: DwAt) -> Option<Operation<Bytes<'a>>> {
        let mut operations = own(entry, name)?.exprloc_value()?.operations(self.unit.encoding());
        let first = operations.next().ok()??;
        operations.next().ok()?.is_none().then_some(first)
    }

    fn scope(&mut self, node: Node<'u, '_, 'a>, mut function: Option<&mut Function>, depth: u32) -> gimli::Result<()> {
        let is_function = node.entry().tag() == dw::DW_TAG_subprogram;
        let mut children = node.children();
        while let Some(child) = children.next()? {
            let entry = child.entry().clone();
            match (entry.tag(), function.as_deref_mut()) {
                _ if depth > MAX_SCOPES => break,
                (dw::DW_TAG_subprogram, _) => self.function(child, depth + 1)?,
                (dw::DW_TAG_lexical_block | dw::DW_TAG_namespace, function) => {
                    self.scope(child, function, depth + 1)?
                }
                (dw::DW_TAG_variable, function) => self.variable(&entry, function),
                (dw::DW_TAG_formal_parameter, Some(function)) if is_function => {
                    function.prototype.parameters.push(self.type_of(&entry));
                    function.parameter_names.push(self.name(&entry));
                    self.variable(&entry, Some(function));
                }
                (dw::DW_TAG_unspecified_parameters, Some(function)) => function.prototype.variadic = true,
                _ => {
                    if let Some(ty) = self.read_type(child)? {
                        let id = self.type_in_unit(entry.offset());
                        self.out.types.define(id, ty);
                    }
                }
            }
        }
        Ok(())
    }

    fn function(&mut self, node: Node<'u, '_, 'a>, depth: u32) -> gimli::Result<()> {
        let entry = node.entry().clone();
        // The first range holds the entry; any other is a cold part.
        let (mut ranges, mut code) = (self.dwarf.die_ranges(self.unit, &entry)?, Vec::new());
        while let Some(range) = ranges.next()?.filter(|range| range.begin != 0) {
            code.push(range.begin..range.end);
        }
        let mut function = Function {
            name: self.name(&entry),
            start: code.first().map_or(0, |range| range.start),
            end: code.first().map_or(0, |range| range.end),
            code,
            unit: self.path.clone(),
            prototype: Prototype { returns: self.type_of(&entry), parameters: Vec::new(), variadic: false },
            parameter_names: Vec::new(),
            frame_base: match self.location(&entry, dw::DW_AT_frame_base) {
                Some(Operation::CallFrameCFA) => Some(FrameBase::CallFrame),
                Some(Operation::Register { register: gimli::X86_64::RBP }) => Some(FrameBase::Rbp),
                _ => None,
            },
            locals: Vec::new(),
        };
        self.scope(node, Some(&mut function), depth)?;
        if !function.code.is_empty() {
            self.out.functions.push(function);
        } else if own(&entry, dw::DW_AT_declaration).is_none() {
            self.out.inlined.push(function.name);
        }
        Ok(())
    }

    fn variable(&mut self, entry: &Entry<'u, 'a>, function: Option<&mut Function>) {
        let ty = self.type_of(entry);
        let offset = match self.location(entry, dw::DW_AT_location) {
            Some(Operation::Address { address }) => address,
            Some(Operation::AddressIndex { index }) => self.dwarf.address(self.unit, index).unwrap_or(0),
            Some(Operation::FrameOffset { offset }) => {
                return function.into_iter().for_each(|function| function.locals.push(Local { offset, ty }));
            }
            None if own(entry, dw::DW_AT_declaration).is_some() => {
                return self.out.externals.push(External { name: self.name(entry), ty, unit: self.path.clone() });
            }
            _ => 0,
        };
        // The linker leaves 0 for what it has discarded.
        if offset != 0 {
            let owner = function.map(|function| function.name.clone());
            let (name, is_static) = (self.name(entry), self.attribute(entry, dw::DW_AT_external).is_none());
            self.out.variables.push(Variable {
                name,
                offset,
                ty,
                unit: self.path.clone(),
                owner,
                is_static,
                padding: 0,
            });
        }
    }

    fn read_type(&mut self, node: Node<'u, '_, 'a>) -> gimli::Result<Option<Type>> {
        let entry = node.entry().clone();
        let (name, target) = (self.name(&entry), self.type_of(&entry));
        let size = number(&entry, dw::DW_AT_byte_size).unwrap_or(0);
        let mut parts = Vec::new();
        let mut children = node.children();
        while let Some(child) = children.next()? {
            parts.push(child.entry().clone());
        }
        let tagged = |tag| parts.iter().filter(move |part| part.tag() == tag);
        Ok(Some(match entry.tag() {
            dw::DW_TAG_base_type => base_type(&entry, name, size),
            dw::DW_TAG_pointer_type => Type::Pointer(target),
            dw::DW_TAG_typedef => Type::Typedef { name, target },
            dw::DW_TAG_const_type => Type::Qualified { qualifier: "const", target },
            dw::DW_TAG_volatile_type => Type::Qualified { qualifier: "volatile", target },
            dw::DW_TAG_restrict_type => Type::Qualified { qualifier: "restrict", target },
            dw::DW_TAG_atomic_type => Type::Qualified { qualifier: "_Atomic", target },
            dw::DW_TAG_enumeration_type => {
                let value = |part: &Entry<'u, 'a>| match own(part, dw::DW_AT_const_value)? {
                    AttributeValue::Sdata(value) => Some((self.name(part), i128::from(value))),
                    other => Some((self.name(part), other.udata_value()?.into())),
                };
                let values: Vec<_> = parts.iter().filter_map(value).collect();
                Type::Enum { tag: name, size, signed: values.iter().any(|(_, value)| *value < 0), values }
            }
            dw::DW_TAG_array_type if own(&entry, dw::DW_AT_GNU_vector).is_some() => {
                Type::Unsupported { name: "a vector".into(), size }
            }
            dw::DW_TAG_array_type => {
                let mut counts = tagged(dw::DW_TAG_subrange_type).map(|range| {
                    number(range, dw::DW_AT_count).or_else(|| number(range, dw::DW_AT_upper_bound)?.checked_add(1))
                });
                let count = counts.next().flatten();
                let element = counts.rfold(target, |element, count| self.out.types.add(Type::Array { element, count }));
                Type::Array { element, count }
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type => {
                let members = tagged(dw::DW_TAG_member).map(|part| self.member(part)).collect();
                Type::Record { is_union: entry.tag() == dw::DW_TAG_union_type, tag: name, size, members }
            }
            dw::DW_TAG_subroutine_type => Type::Function(Prototype {
                returns: target,
                parameters: tagged(dw::DW_TAG_formal_parameter).map(|part| self.type_of(part)).collect(),
                variadic: tagged(dw::DW_TAG_unspecified_parameters).next().is_some(),
            }),
            _ => return Ok(None),
        }))
    }

    fn member(&mut self, entry: &Entry<'u, 'a>) -> Member {
        let bits = number(entry, dw::DW_AT_bit_size);
        let unit_start = number(entry, dw::DW_AT_data_member_location).unwrap_or(0).wrapping_mul(8);
        // Before DWARF 4 a bit field was placed from the most significant bit of its storage unit.
        let in_unit = number(entry, dw::DW_AT_bit_offset).and_then(|from_top| {
            number(entry, dw::DW_AT_byte_size)?.checked_mul(8)?.checked_sub(from_top)?.checked_sub(bits?)
        });
        let bit_offset = number(entry, dw::DW_AT_data_bit_offset);
        Member {
            name: self.name(entry),
            ty: self.type_of(entry),
            bit_offset: bit_offset.unwrap_or(unit_start.wrapping_add(in_unit.unwrap_or(0))),
            bits: bits.map(|bits| bits.min(128) as u32),
        }
    }
}

fn own<'a>(entry: &Entry<'_, 'a>, name: DwAt) -> Option<AttributeValue<Bytes<'a>>> {
    entry.attr_value(name).ok().flatten()
}

fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    own(entry, name)?.udata_value()
}

fn base_type(entry: &Entry, name: String, size: u64) -> Type {
    let Some(AttributeValue::Encoding(encoding)) = own(entry, dw::DW_AT_encoding) else {
        return Type::Unsupported { name, size };
    };
    match (encoding, size) {
        (dw::DW_ATE_boolean, 1) => Type::Bool,
        (dw::DW_ATE_float, 4 | 8) => Type::Float { size },
        (dw::DW_ATE_signed | dw::DW_ATE_signed_char, 1 | 2 | 4 | 8 | 16) => Type::Integer { name, size, signed: true },
        (dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF, 1 | 2 | 4 | 8 | 16) => {
            Type::Integer { name, size, signed: false }
        }
        _ => Type::Unsupported { name, size },
    }
}
