//! The scalars that a type is made of.

use std::ops::Range;

use spandrel_image::signature::{Type, TypeId, Types};

use super::{PlanError, arena};

#[derive(Clone, Debug)]
pub(super) struct Leaf {
    /// As C would name it, but with `.` for `->` too.
    pub(super) name: String,
    pub(super) ty: TypeId,
    pub(super) bit_offset: usize,
    pub(super) bits: u32,
}

pub(super) fn leaves(types: &Types, ty: TypeId, name: &str) -> Vec<Leaf> {
    let mut found = Vec::new();
    let end = types.size(ty) as usize * 8;
    visit(types, Leaf { name: name.into(), ty, bit_offset: 0, bits: 0 }, &mut |leaf| {
        if leaf.bit_offset.saturating_add(leaf.bits as usize) <= end {
            found.push(leaf);
        }
    });
    found
}

/// `part.bits` is 0 unless it is a bit field.
fn visit(types: &Types, part: Leaf, found: &mut dyn FnMut(Leaf)) {
    let Leaf { name, ty, bit_offset, bits } = &part;
    match types.get(*ty) {
        _ if types.size(*ty) == 0 => {}
        Type::Array { element, count } => {
            for index in 0..count.unwrap_or(0) {
                let bit_offset = bit_offset + (index * types.size(*element) * 8) as usize;
                visit(types, Leaf { name: format!("{name}[{index}]"), ty: *element, bit_offset, bits: 0 }, found);
            }
        }
        Type::Record { .. } => {
            for member in types.value_members(*ty) {
                let name = if member.name.is_empty() { name.clone() } else { format!("{name}.{}", member.name) };
                let bit_offset = bit_offset.saturating_add(member.bit_offset as usize);
                visit(types, Leaf { name, ty: member.ty, bit_offset, bits: member.bits.unwrap_or(0) }, found);
            }
        }
        _ if *bits == 0 => found(Leaf { bits: types.size(*ty) as u32 * 8, ..part }),
        _ => found(part),
    }
}

/// The scalar that holds the byte at `offset`, and where it starts.
pub(super) fn leaf_at(types: &Types, ty: TypeId, offset: u64) -> Option<(TypeId, u64)> {
    let (part, start) = match types.get(ty) {
        &Type::Array { element, .. } => (element, offset - offset.checked_rem(types.size(element))?),
        Type::Record { .. } => {
            let mut members = types.value_members(ty).iter().filter(|member| member.bits.is_none());
            let member = members.rfind(|member| member.bit_offset / 8 <= offset)?;
            (member.ty, member.bit_offset / 8)
        }
        _ => return (offset < types.size(ty)).then_some((ty, 0)),
    };
    leaf_at(types, part, offset - start).map(|(leaf, within)| (leaf, start + within))
}

/// The array of numbers that holds the byte at `offset` and is a member, and whether it is the first of its struct. A
/// union shows its bytes in other ways too, and an array of one may be a flexible member in the old style.
pub(super) fn member_array(types: &Types, ty: TypeId, offset: u64) -> Option<(Range<u64>, bool)> {
    let (part, start) = match types.get(ty) {
        &Type::Array { element, .. } => (element, offset - offset.checked_rem(types.size(element))?),
        Type::Record { is_union: false, members, .. } => {
            let member = members.iter().rfind(|member| member.bit_offset / 8 <= offset)?;
            let bytes = member.bit_offset / 8..member.bit_offset / 8 + types.size(member.ty);
            if matches!(types.get(member.ty), &Type::Array { element, count: Some(2..) }
                if matches!(types.get(element), Type::Integer { .. }))
            {
                return bytes.contains(&offset).then(|| (bytes.clone(), bytes.start == 0));
            }
            (member.ty, bytes.start)
        }
        _ => return None,
    };
    member_array(types, part, offset - start)
        .map(|(bytes, is_first)| (start + bytes.start..start + bytes.end, is_first))
}

pub(super) fn refuse_unsupported(types: &Types, ty: TypeId, name: &str) -> Result<(), PlanError> {
    match types.get(ty) {
        Type::Unsupported { name: ty, .. } => Err(PlanError::Unsupported { name: name.into(), ty: ty.clone() }),
        Type::Array { element, .. } => refuse_unsupported(types, *element, name),
        Type::Record { members, .. } => {
            members.iter().try_for_each(|member| refuse_unsupported(types, member.ty, name))
        }
        _ => Ok(()),
    }
}

/// Which bits of a value mean something, and which of them are pointers.
#[derive(Clone, Debug, Default)]
pub struct Pattern {
    mask: Vec<u8>,
    pub pointers: Vec<usize>,
}

impl Pattern {
    pub(super) fn of(types: &Types, ty: TypeId) -> Self {
        let mut pattern = Self { mask: vec![0; types.size(ty) as usize], pointers: Vec::new() };
        for leaf in leaves(types, ty, "") {
            for bit in leaf.bit_offset..leaf.bit_offset + leaf.bits as usize {
                pattern.mask[bit / 8] |= 1 << (bit % 8);
            }
            if matches!(types.get(leaf.ty), Type::Pointer(_)) && leaf.bits == 64 {
                pattern.pointers.push(leaf.bit_offset / 8);
            }
        }
        pattern
    }

    /// How many bytes come before the first pointer or padding.
    pub(super) fn plain_start(&self) -> usize {
        let whole = self.mask.iter().take_while(|&&mask| mask == u8::MAX).count();
        whole.min(self.pointers.first().copied().unwrap_or(usize::MAX))
    }

    /// Every `size` bytes in a row that are no part of a pointer.
    pub(in crate::paths) fn numbers(&self, bytes: &[u8], size: usize) -> impl Iterator<Item = u64> {
        let is_apart = move |&(at, _): &(usize, _)| {
            self.pointers.get(self.pointers.partition_point(|&it| it + 8 <= at)).is_none_or(|&next| next >= at + size)
        };
        let number = |(_, word): (usize, &[u8])| word.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        bytes.windows(size).enumerate().filter(is_apart).map(number)
    }

    /// Clears padding, and passes each pointer through `convert`.
    pub fn normalise(&self, bytes: &mut [u8], mut convert: impl FnMut(u64) -> u64) {
        bytes.iter_mut().zip(&self.mask).for_each(|(byte, mask)| *byte &= mask);
        for &at in &self.pointers {
            if let Some(pointer) = bytes[at..].first_chunk_mut() {
                *pointer = convert(u64::from_le_bytes(*pointer)).to_le_bytes();
            }
        }
    }

    /// Whether two normalised values are the same. Any pointer but NULL can be one that points elsewhere.
    pub fn agrees(&self, expected: &[u8], actual: &mut [u8]) -> bool {
        for &at in &self.pointers {
            if expected[at..at + 8] == arena::ELSEWHERE.to_le_bytes() && actual[at..at + 8] != [0; 8] {
                actual[at..at + 8].copy_from_slice(&expected[at..at + 8]);
            }
        }
        expected == actual
    }
}
