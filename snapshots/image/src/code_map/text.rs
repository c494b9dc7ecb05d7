//! The bytes that may hold instructions, and sets of offsets into them.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use object::{Object, ObjectSection, SectionKind};

use crate::Image;

pub(super) struct Text<'a> {
    regions: Vec<(Range<u32>, &'a [u8])>,
}

impl<'a> Text<'a> {
    pub(super) fn of(image: &'a Image) -> Self {
        let file = image.elf();
        let is_stubs = |name: &str| name.starts_with(".plt") || name == ".iplt";
        let mut spans: Vec<_> = file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text && !section.name().is_ok_and(is_stubs))
            .map(|section| (section.address(), section.size()))
            .collect();
        if spans.is_empty() {
            let executable = image.segments().iter().filter(|segment| segment.executable);
            spans.extend(executable.map(|segment| (segment.offset, segment.file_size)));
        }
        let region = |(start, size): (u64, u64)| {
            let bytes = image.bytes_at(start, size as usize)?;
            Some((u32::try_from(start).ok()?..u32::try_from(start + size).ok()?, bytes))
        };
        Self { regions: spans.into_iter().filter_map(region).collect() }
    }

    /// `offset` and the end of its region, if it lies in one.
    pub(super) fn rest_of_region(&self, offset: u64) -> Option<Range<u32>> {
        let offset = u32::try_from(offset).ok()?;
        self.regions.iter().find(|(range, _)| range.contains(&offset)).map(|(range, _)| offset..range.end)
    }

    /// Decodes from `span.start`, and no further than `span.end` or the end of the region.
    pub(super) fn decoder(&self, span: Range<u32>) -> Decoder<'a> {
        let region = self.regions.iter().find(|(range, _)| range.contains(&span.start));
        let bytes = region.map_or(&[][..], |(range, bytes)| {
            &bytes[(span.start - range.start) as usize..(span.end.min(range.end) - range.start) as usize]
        });
        Decoder::with_ip(64, bytes, span.start.into(), DecoderOptions::NONE)
    }

    pub(super) fn empty_set(&self) -> OffsetSet {
        let start = self.regions.iter().map(|(range, _)| range.start).min().unwrap_or(0);
        let end = self.regions.iter().map(|(range, _)| range.end).max().unwrap_or(0);
        OffsetSet { start, words: vec![0; (end - start) as usize / 64 + 1] }
    }
}

/// One bit for each byte of the text.
pub(super) struct OffsetSet {
    start: u32,
    words: Vec<u64>,
}

impl OffsetSet {
    pub(super) fn insert(&mut self, offset: u32) {
        let index = offset - self.start;
        self.words[index as usize / 64] |= 1 << (index % 64);
    }

    pub(super) fn contains(&self, offset: u32) -> bool {
        let index = offset.wrapping_sub(self.start);
        self.words.get(index as usize / 64).is_some_and(|word| word >> (index % 64) & 1 != 0)
    }
}
