//! Adds the harness to a copy of an executable, as a segment of its own that the C runtime takes for `main`.

use anyhow::{Context, Result};
use object::elf::{FileHeader64, PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE, ProgramHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, U32, U64};
use spandrel_image::Image;

use crate::paths::harness::HARNESS;

/// `lea rdi, [rip + …]`, `mov rdi, …` and `mov rdi, [rip + …]`: the ways in which `_start` names `main`.
const LOADS_OF_MAIN: [[u8; 3]; 3] = [[0x48, 0x8d, 0x3d], [0x48, 0xc7, 0xc7], [0x48, 0x8b, 0x3d]];
const LOAD_BYTES: u64 = 7;
const PAGE_BYTES: usize = 4096;
/// How far into `_start` the load is looked for.
const START_BYTES: usize = 40;

/// The address of the instruction that passes `main` to the C library.
pub(super) fn load_of_main(image: &Image) -> Option<u64> {
    let code = image.bytes_at(image.entry(), START_BYTES).filter(|_| image.entry() != 0)?;
    // `xor ebp, ebp; mov r9, rdx` tells `_start` from whatever a library's entry happens to be.
    code.windows(5).take(5).position(|bytes| bytes == [0x31, 0xed, 0x49, 0x89, 0xd1])?;
    Some(image.entry() + code.windows(3).position(|bytes| LOADS_OF_MAIN.iter().any(|load| load == bytes))? as u64)
}

/// The new file, and the harness's address in it.
pub(super) fn add_harness(image: &Image) -> Result<(Vec<u8>, u32)> {
    patch(image).context("the executable does not start the way that glibc's do; give the function's source file")
}

fn patch(image: &Image) -> Option<(Vec<u8>, u32)> {
    let mut file = image.data().to_vec();
    let end = image.segments().iter().map(|segment| segment.offset.saturating_add(segment.size)).max()?;
    let address = u32::try_from(end).ok()?.checked_next_multiple_of(PAGE_BYTES as u32)?;
    let position = file.len().next_multiple_of(PAGE_BYTES);

    let load = load_of_main(image)?;
    let segment = image.segments().iter().rfind(|segment| segment.offset <= load)?;
    let distance = i32::try_from(u64::from(address).checked_sub(load + LOAD_BYTES)?).ok()?;
    let instruction = [&LOADS_OF_MAIN[0][..], &distance.to_le_bytes()].concat();
    file.get_mut((load - segment.offset + segment.file_offset) as usize..)?
        .get_mut(..instruction.len())?
        .copy_from_slice(&instruction);

    let header = FileHeader64::<LE>::parse(image.data()).ok()?;
    let mut headers = header.program_headers(LE, image.data()).ok()?.to_vec();
    // The loader needs no note, and wants segments in the order of their addresses.
    headers.remove(headers.iter().rposition(|header| header.p_type.get(LE) == PT_NOTE)?);
    let wide = |value: usize| U64::new(LE, value as u64);
    headers.insert(
        headers.iter().rposition(|header| header.p_type.get(LE) == PT_LOAD)? + 1,
        ProgramHeader64 {
            p_type: U32::new(LE, PT_LOAD),
            // The tracer takes the largest read-only code for the program's own, and that may be smaller than this.
            p_flags: U32::new(LE, PF_R | PF_W | PF_X),
            p_offset: wide(position),
            p_vaddr: wide(address as usize),
            p_paddr: wide(address as usize),
            p_filesz: wide(HARNESS.len()),
            p_memsz: wide(HARNESS.len()),
            p_align: wide(PAGE_BYTES),
        },
    );
    let table = object::pod::bytes_of_slice(&headers);
    file.get_mut(header.e_phoff(LE) as usize..)?.get_mut(..table.len())?.copy_from_slice(table);
    file.resize(position, 0);
    file.extend(HARNESS);
    Some((file, address))
}
