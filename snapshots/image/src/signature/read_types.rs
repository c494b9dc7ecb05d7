//! From the DWARF entries of types to `Types`. Only those that something refers to are read.

use std::collections::HashMap;

use gimli::{AttributeValue, constants as dw};
use rustc_hash::FxBuildHasher;

use super::entry::{Entry, EntryId};
use super::{Member, Prototype, SignatureError, Type, TypeId, Types};

pub(super) struct TypeReader<'a> {
    types: Types,
    /// A type gets its id when it is first named.
    ids: HashMap<EntryId, TypeId, FxBuildHasher>,
    unread: Vec<(TypeId, Entry<'a>)>,
}

impl<'a> TypeReader<'a> {
    pub(super) fn new(types: Types) -> Self {
        Self { types, ids: HashMap::default(), unread: Vec::new() }
    }

    /// The type of a variable, a member or a result, or the one that a pointer or a typedef stands for.
    pub(super) fn type_of(&mut self, entry: &Entry<'a>) -> Result<TypeId, SignatureError> {
        let holder = entry.holder_of(dw::DW_AT_type)?;
        let Some(ty) = holder.map(|holder| holder.follow(dw::DW_AT_type)).transpose()?.flatten() else {
            return Ok(TypeId::VOID);
        };
        let ty = ty.follow(dw::DW_AT_signature)?.unwrap_or(ty);
        Ok(*self.ids.entry(ty.id()).or_insert_with(|| {
            let id = self.types.add(Type::Unsupported { name: "a type that C does not have".into(), size: 0 });
            self.unread.push((id, ty));
            id
        }))
    }

    pub(super) fn finish(mut self) -> Result<Types, SignatureError> {
        while let Some((id, entry)) = self.unread.pop() {
            if let Some(ty) = self.read(&entry)? {
                self.types.define(id, ty);
            }
        }
        self.types.refuse_cycles();
        Ok(self.types)
    }

    fn read(&mut self, entry: &Entry<'a>) -> Result<Option<Type>, SignatureError> {
        let (name, target, parts) = (entry.name()?, self.type_of(entry)?, entry.children()?);
        let size = entry.number(dw::DW_AT_byte_size).unwrap_or(0);
        let tagged = |tag| parts.iter().filter(move |part| part.tag() == tag);
        Ok(Some(match entry.tag() {
            dw::DW_TAG_base_type => base_type(entry, name, size),
            dw::DW_TAG_pointer_type => Type::Pointer(target),
            dw::DW_TAG_typedef => Type::Typedef { name, target },
            dw::DW_TAG_const_type => Type::Qualified { qualifier: "const", target },
            dw::DW_TAG_volatile_type => Type::Qualified { qualifier: "volatile", target },
            dw::DW_TAG_restrict_type => Type::Qualified { qualifier: "restrict", target },
            dw::DW_TAG_atomic_type => Type::Qualified { qualifier: "_Atomic", target },
            dw::DW_TAG_enumeration_type => {
                let value = |part: &Entry| match part.own(dw::DW_AT_const_value)? {
                    AttributeValue::Sdata(value) => Some((part.name().ok()?, i128::from(value))),
                    other => Some((part.name().ok()?, other.udata_value()?.into())),
                };
                let values: Vec<_> = parts.iter().filter_map(value).collect();
                Type::Enum { tag: name, size, signed: values.iter().any(|(_, value)| *value < 0), values }
            }
            dw::DW_TAG_array_type if entry.own(dw::DW_AT_GNU_vector).is_some() => {
                Type::Unsupported { name: "a vector".into(), size }
            }
            dw::DW_TAG_array_type => {
                let mut counts = tagged(dw::DW_TAG_subrange_type).map(|range| {
                    range.number(dw::DW_AT_count).or_else(|| range.number(dw::DW_AT_upper_bound)?.checked_add(1))
                });
                let count = counts.next().flatten();
                let element = counts.rfold(target, |element, count| self.types.add(Type::Array { element, count }));
                Type::Array { element, count }
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type => {
                let members = tagged(dw::DW_TAG_member).map(|part| self.member(part)).collect::<Result<_, _>>()?;
                Type::Record { is_union: entry.tag() == dw::DW_TAG_union_type, tag: name, size, members }
            }
            dw::DW_TAG_subroutine_type => {
                let parameters = tagged(dw::DW_TAG_formal_parameter).map(|part| self.type_of(part));
                Type::Function(Prototype {
                    returns: target,
                    parameters: parameters.collect::<Result<_, _>>()?,
                    variadic: tagged(dw::DW_TAG_unspecified_parameters).next().is_some(),
                })
            }
            _ => return Ok(None),
        }))
    }

    fn member(&mut self, entry: &Entry<'a>) -> Result<Member, SignatureError> {
        let bits = entry.number(dw::DW_AT_bit_size);
        let unit_start = entry.member_offset().wrapping_mul(8);
        // Before DWARF 4 a bit field was placed from the most significant bit of its storage unit.
        let in_unit = entry.number(dw::DW_AT_bit_offset).and_then(|from_top| {
            entry.number(dw::DW_AT_byte_size)?.checked_mul(8)?.checked_sub(from_top)?.checked_sub(bits?)
        });
        let bit_offset = entry.number(dw::DW_AT_data_bit_offset);
        Ok(Member {
            name: entry.name()?,
            ty: self.type_of(entry)?,
            bit_offset: bit_offset.unwrap_or(unit_start.wrapping_add(in_unit.unwrap_or(0))),
            bits: bits.map(|bits| bits.min(128) as u32),
        })
    }
}

fn base_type(entry: &Entry, name: String, size: u64) -> Type {
    let Some(AttributeValue::Encoding(encoding)) = entry.own(dw::DW_AT_encoding) else {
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
