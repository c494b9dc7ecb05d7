//! Go programs have no `.eh_frame`, but even stripped ones list their functions in `.gopclntab`.

use object::{Object, ObjectSection};

use crate::{Elf, symbol_table::NamedCode};

/// Go 1.18 and Go 1.20, which lay out alike what is read here (`runtime/symtab.go`).
const MAGICS: [usize; 2] = [0xffff_fff0, 0xffff_fff1];
const COUNT_FIELD: usize = 8;
const TEXT_START_FIELD: usize = 24;
const NAMES_FIELD: usize = 32;
const FUNCTIONS_FIELD: usize = 64;

/// Empty for other languages, and for older versions of Go.
pub(crate) fn functions(file: &Elf) -> Vec<NamedCode> {
    let table = [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| file.section_by_name(name));
    table.and_then(|table| parse(table.data().ok()?)).unwrap_or_default()
}

fn parse(table: &[u8]) -> Option<Vec<NamedCode>> {
    let word = |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    // Zero means that the field is relocated or unused. A wrong guess would put breakpoints inside instructions.
    let text_start = word(table, TEXT_START_FIELD).filter(|&start| start != 0)?;
    if !MAGICS.contains(&word(table, 0)?) {
        return None;
    }
    let names = table.get(word(table, NAMES_FIELD)?..)?;
    let entries = table.get(word(table, FUNCTIONS_FIELD)?..)?;
    let function = |index: usize| {
        let (start, end) = (word(entries, index * 8)?, word(entries, index * 8 + 8)?);
        let description = word(entries, index * 8 + 4)?;
        let name = names.get(word(entries, description + 4)?..)?.split(|&byte| byte == 0).next()?;
        Some(NamedCode {
            offset: (text_start + start) as u64,
            size: end.checked_sub(start)? as u64,
            name: String::from_utf8_lossy(name).into_owned(),
        })
    };
    (0..word(table, COUNT_FIELD)?).map(function).collect()
}
