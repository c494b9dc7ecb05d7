//! Reads and writes of concrete bytes outside redzones. Anything else is declined, as are a fault and a read of
//! unwritten bytes.

use spandrel_context::PAGE_SIZE;

use super::{LINE, Line, Memory, PAGE, RECENT_PAGES, Recent, byte_mask, pieces};

/// The recent page that holds `address`, if there is one, and the offset in it.
#[inline(always)]
fn in_recent(pages: &[Recent; RECENT_PAGES], address: u64) -> Option<(Recent, usize)> {
    let recent = pages[(address / PAGE) as usize % RECENT_PAGES];
    (recent.page == address / PAGE).then_some((recent, address as usize % PAGE_SIZE))
}

impl Memory<'_> {
    #[inline(always)]
    pub(crate) fn quick_read<const SIZE: usize>(&mut self, address: u64) -> Option<u64> {
        let fits = |&(recent, offset): &(Recent, usize)| {
            if recent.is_plain { offset <= PAGE_SIZE - SIZE } else { offset % LINE <= LINE - SIZE }
        };
        let Some((recent, offset)) = in_recent(&self.readable, address).filter(fits) else {
            return self.read_plain(address, SIZE);
        };
        let frame = self.frames.get(recent.frame as usize)?;
        let line = &frame.lines[offset / LINE];
        if !recent.is_plain && (line.symbolic | line.poisoned | line.unwritten) & byte_mask(offset, SIZE) != 0 {
            return None;
        }
        let mut bytes = [0; 8];
        bytes[..SIZE].copy_from_slice(frame.bytes.get(offset..offset + SIZE)?);
        Some(u64::from_le_bytes(bytes))
    }

    /// If it declines, some of the bytes may have been written.
    #[inline(always)]
    pub(crate) fn quick_write<const SIZE: usize>(&mut self, address: u64, bits: u64) -> Option<()> {
        if let Some((recent, offset)) = in_recent(&self.writable, address)
            && offset % LINE <= LINE - SIZE
        {
            let frame = self.frames.get_mut(recent.frame as usize)?;
            let line = &mut frame.lines[offset / LINE];
            if line.saved_in == self.log.epoch && line.poisoned == 0 {
                line.symbolic &= !byte_mask(offset, SIZE);
                line.unwritten &= !byte_mask(offset, SIZE);
                frame.bytes.get_mut(offset..offset + SIZE)?.copy_from_slice(&bits.to_le_bytes()[..SIZE]);
                return Some(());
            }
        }
        self.write_plain(address, SIZE, bits)
    }

    #[cold]
    fn read_plain(&mut self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        let is_plain = self.avoids(address, size, |line| line.poisoned | line.unwritten)
            && self.read_concrete(address, &mut bytes[..size]).ok()?;
        is_plain.then_some(u64::from_le_bytes(bytes))
    }

    #[cold]
    fn write_plain(&mut self, address: u64, size: usize, bits: u64) -> Option<()> {
        let is_written = self.avoids(address, size, |line| line.poisoned)
            && self.write_concrete(address, &bits.to_le_bytes()[..size]).is_ok();
        (is_written && !self.code_changed).then_some(())
    }

    /// False also if the bytes are not mapped.
    #[inline]
    fn avoids(&mut self, address: u64, size: usize, marks: impl Fn(&Line) -> u64) -> bool {
        pieces(address, size).all(|(start, piece)| {
            let offset = start as usize % PAGE_SIZE;
            let marked = self.frame_to_read(start).map(|frame| marks(&self.frames[frame].lines[offset / LINE]));
            marked.is_ok_and(|marked| marked & byte_mask(offset, piece.len()) == 0)
        })
    }
}
