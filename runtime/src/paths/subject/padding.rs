//! Puts unused bytes behind the variables of an object file, so that a pointer which leaves one meets no other.

use std::collections::BTreeSet;

use object::elf::{SHF_MERGE, SHF_TLS, SHT_NOBITS, STT_OBJECT, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf::FileHeader64};

pub(super) const PADDING_BYTES: u64 = 32;

/// Lengthens each section that `-fdata-sections` has made for one variable, and gives the names of those variables.
pub(super) fn pad_variables(file: &mut [u8]) -> Option<BTreeSet<String>> {
    let header = FileHeader64::<LE>::parse(&*file).ok()?;
    let (table, sections) = (header.e_shoff(LE) as usize, header.sections(LE, &*file).ok()?);
    let symbols = sections.symbols(LE, &*file, object::elf::SHT_SYMTAB).ok()?;
    let (mut names, mut padded) = (BTreeSet::new(), BTreeSet::new());
    for symbol in symbols.iter().filter(|symbol| symbol.st_type() == STT_OBJECT) {
        let index = usize::from(symbol.st_shndx(LE));
        let (Ok(section), Ok(name)) = (sections.section(object::SectionIndex(index)), symbols.symbol_name(LE, symbol))
        else {
            continue;
        };
        // A section that the user has named may be one row of a table that the linker puts together.
        let is_own =
            sections.section_name(LE, section).ok()?.strip_suffix(name).is_some_and(|rest| {
                [&b".data."[..], b".bss.", b".rodata."].iter().any(|start| rest.starts_with(start))
            });
        // The padding of an initialised variable is whatever follows it in the file.
        let end = section.sh_offset(LE) + section.sh_size(LE) + PADDING_BYTES;
        let has_room = section.sh_type(LE) == SHT_NOBITS || end <= file.len() as u64;
        let is_plain = section.sh_flags(LE) & u64::from(SHF_MERGE | SHF_TLS) == 0;
        if is_own && has_room && is_plain && section.sh_size(LE) == symbol.st_size(LE) {
            names.insert(String::from_utf8_lossy(name).into_owned());
            padded.insert(index);
        }
    }
    for index in padded {
        let bytes = file.get_mut(table + index * size_of::<SectionHeader64<LE>>()..)?;
        let (section, _) = object::pod::from_bytes_mut::<SectionHeader64<LE>>(bytes).ok()?;
        section.sh_size.set(LE, section.sh_size.get(LE) + PADDING_BYTES);
    }
    Some(names)
}
