//! Unwind tables survive `strip`, and they give the bounds of nearly every function.

use std::ops::Range;

use gimli::{BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use object::{LittleEndian as LE, elf, read::elf::ProgramHeader};

use crate::Image;

/// What one frame description entry says about its code.
pub(crate) struct Described {
    pub(crate) range: Range<u64>,
    /// It starts with a frame already built: the cold part of another function.
    pub(crate) is_fragment: bool,
    pub(crate) has_landing_pads: bool,
}

impl Image {
    pub(crate) fn eh_frame_header(&self) -> Option<Range<u64>> {
        let file = self.elf();
        let header = file.elf_program_headers().iter().find(|header| header.p_type(LE) == elf::PT_GNU_EH_FRAME)?;
        let (start, size) = (header.p_vaddr(LE), header.p_filesz(LE));
        self.bytes_at(start, size as usize).map(|_| start..start + size)
    }

    /// Without section headers the end is unknown, but the table ends in a terminator.
    pub(crate) fn eh_frame(&self) -> Option<Range<u64>> {
        self.section(".eh_frame").or_else(|| {
            let header = self.eh_frame_header()?.start;
            let bases = BaseAddresses::default().set_eh_frame_hdr(header);
            let parsed = EhFrameHdr::new(self.bytes_from(header)?, LittleEndian).parse(&bases, 8).ok()?;
            let start = parsed.eh_frame_ptr().direct().ok()?;
            Some(start..start + self.bytes_from(start)?.len() as u64)
        })
    }

    pub(crate) fn described_code(&self) -> Vec<Described> {
        let mut described = Vec::new();
        let Some(range) = self.eh_frame() else { return described };
        let bytes = self.bytes_at(range.start, (range.end - range.start) as usize).unwrap_or_default();
        let table = EhFrame::new(bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(range.start);
        let mut entries = table.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let Ok(entry) = partial.parse(EhFrame::cie_from_offset) else { continue };
            // glibc starts the entry of its signal trampoline one byte early, inside another instruction.
            if entry.is_signal_trampoline() {
                continue;
            }
            let is_fragment = matches!(
                entry.instructions(&table, &bases).next(),
                Ok(Some(
                    CallFrameInstruction::DefCfa { .. }
                        | CallFrameInstruction::DefCfaOffset { .. }
                        | CallFrameInstruction::DefCfaExpression { .. }
                ))
            );
            let range = entry.initial_address()..entry.end_address();
            described.push(Described { range, is_fragment, has_landing_pads: entry.lsda().is_some() });
        }
        described
    }
}
