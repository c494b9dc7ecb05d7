//! A module's original code.

use std::ops::Range;

use iced_x86::{ConditionCode, Decoder, DecoderOptions};
use spandrel_image::{Branch, CodeMap, Image};

const NEAR_CONDITIONAL_JUMP_BYTES: u8 = 6;

/// Addressed by offset.
pub(super) struct Text<'a> {
    pub start: u32,
    pub bytes: &'a [u8],
}

impl<'a> Text<'a> {
    /// Linkers put all code in one segment. Of several, the largest is covered.
    pub(super) fn of(image: &'a Image) -> Self {
        let code = image.segments().iter().filter(|segment| segment.executable && !segment.writable);
        let largest =
            code.filter(|segment| segment.offset + segment.size < 1 << 31).max_by_key(|segment| segment.file_size);
        let (start, length) = largest.map_or((0, 0), |segment| (segment.offset, segment.file_size));
        Self { start: start as u32, bytes: image.bytes_at(start, length as usize).unwrap_or_default() }
    }

    pub(super) fn end(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    pub(super) fn contains(&self, offset: u32) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    pub(super) fn byte(&self, offset: u32) -> u8 {
        self.bytes[(offset - self.start) as usize]
    }

    pub(super) fn slice(&self, range: Range<u32>) -> &'a [u8] {
        self.bytes.get((range.start - self.start) as usize..(range.end - self.start) as usize).unwrap_or_default()
    }

    /// The low half of its opcode.
    pub(super) fn condition_of_jump(&self, branch: Branch) -> u8 {
        let operand_bytes = if branch.length < NEAR_CONDITIONAL_JUMP_BYTES { 1 } else { 4 };
        self.byte(branch.fallthrough - operand_bytes - 1) & 0xf
    }

    pub(super) fn condition_of_choice(&self, at: u32) -> u8 {
        self.decoder(at..self.end()).decode().condition_code() as u8 - ConditionCode::o as u8
    }

    pub(super) fn decoder(&self, range: Range<u32>) -> Decoder<'_> {
        Decoder::with_ip(64, self.slice(range.clone()), range.start.into(), DecoderOptions::NONE)
    }
}

/// Indexed by way.
pub(super) fn ends(branch: Branch) -> [u32; 2] {
    [branch.fallthrough, branch.taken]
}

pub(super) fn branch_index(code: &CodeMap, at: u32) -> Option<usize> {
    code.branches.binary_search_by_key(&at, |branch| branch.at).ok()
}

pub(super) fn block_index(code: &CodeMap, offset: u64) -> Option<usize> {
    code.blocks.binary_search(&offset.try_into().ok()?).ok()
}
