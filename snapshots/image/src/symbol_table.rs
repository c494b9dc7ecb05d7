//! The symbols of one ELF file, by name and by offset.

use std::collections::HashMap;

use object::{LittleEndian as LE, Object, ObjectSymbol, elf, read::elf::ElfSymbol64};
use rustc_hash::FxBuildHasher;

use crate::Elf;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub offset: u64,
    pub size: u64,
    /// The code at `offset` is a resolver, which returns the function to use on this CPU.
    pub is_ifunc: bool,
}

pub(crate) struct NamedCode {
    pub(crate) offset: u64,
    pub(crate) size: u64,
    pub(crate) name: String,
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    pub(crate) by_name: HashMap<String, Symbol, FxBuildHasher>,
    /// Sorted by offset, with one name for each.
    pub(crate) functions: Vec<NamedCode>,
}

impl SymbolTable {
    /// `unlisted` are functions that the file names elsewhere than in its symbol tables.
    pub(crate) fn read(file: &Elf, unlisted: Vec<NamedCode>) -> Self {
        let section_table = file.elf_section_table();
        let versions = section_table.versions(LE, file.data()).ok().flatten();
        let is_old_version = |symbol: &ElfSymbol64<LE>| {
            versions.as_ref().is_some_and(|versions| versions.version_index(LE, symbol.index()).is_hidden())
        };
        // The first definition of a name wins: what the loader would bind, then globals, then statics.
        let (old, current): (Vec<_>, Vec<_>) = file.dynamic_symbols().partition(is_old_version);
        let (global, local): (Vec<_>, Vec<_>) = file.symbols().partition(ObjectSymbol::is_global);
        let mut table = Self::default();
        for symbol in [current, old, global, local].iter().flatten() {
            table.add(symbol);
        }
        table.finish_with(unlisted);
        table
    }

    fn add(&mut self, symbol: &ElfSymbol64<LE>) {
        let kind = symbol.elf_symbol().st_type();
        let is_code = matches!(kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
        let has_address = is_code || matches!(kind, elf::STT_OBJECT | elf::STT_NOTYPE);
        let Ok(name) = symbol.name() else { return };
        if !has_address || symbol.section_index().is_none() || name.is_empty() {
            return;
        }
        let name = name.split_once('@').map_or(name, |(name, _version)| name);
        let (offset, size) = (symbol.address(), symbol.size());
        self.by_name.entry(name.into()).or_insert(Symbol { offset, size, is_ifunc: kind == elf::STT_GNU_IFUNC });
        if is_code {
            self.functions.push(NamedCode { offset, size, name: name.into() });
        }
    }

    /// Adds `functions` and keeps, of each set of aliases, the name that people know: `abort`, not `__GI_abort`.
    fn finish_with(&mut self, functions: Vec<NamedCode>) {
        self.functions.extend(functions);
        let underscores = |name: &str| name.bytes().take_while(|&byte| byte == b'_').count();
        self.functions.sort_by_key(|code| (code.offset, code.size == 0, underscores(&code.name), code.name.len()));
        self.functions.dedup_by_key(|code| code.offset);
    }

    pub(crate) fn name_at(&self, offset: u64) -> Option<&str> {
        let after = self.functions.partition_point(|code| code.offset <= offset);
        let code = self.functions[..after].last()?;
        (offset - code.offset < code.size.max(1)).then_some(&code.name)
    }
}
