//! From names to offsets and back.

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, SymbolKind, elf};

use crate::{
    Elf, Image,
    demangle::readable,
    go,
    symbol_table::{Symbol, SymbolTable},
};

/// A symbol whose address the loader writes into the global offset table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    pub slot: u64,
}

impl Image {
    /// A function or variable that this file defines. Separate debug files are not consulted, so the answer
    /// is the same on every machine.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        self.own_symbols().by_name.get(name).copied()
    }

    /// Every symbol that `symbol` finds, in no order.
    pub fn symbols(&self) -> impl Iterator<Item = (&str, Symbol)> {
        self.own_symbols().by_name.iter().map(|(name, symbol)| (name.as_str(), *symbol))
    }

    /// The functions that other files can call.
    pub fn exports(&self) -> impl Iterator<Item = &str> {
        let file = self.elf();
        let defined = file.dynamic_symbols().filter(|one| one.section_index().is_some() && one.is_global());
        let functions = defined.filter(|one| one.kind() != SymbolKind::Data && one.kind() != SymbolKind::Tls);
        Vec::from_iter(functions.filter_map(|one| one.name().ok())).into_iter()
    }

    /// Sorted by slot.
    pub fn imports(&self) -> Vec<Import> {
        let file = self.elf();
        let (Some(relocations), Some(symbols)) = (file.dynamic_relocations(), file.dynamic_symbol_table()) else {
            return Vec::new();
        };
        let mut imports: Vec<_> = relocations
            .filter_map(|(slot, relocation)| match (relocation.flags(), relocation.target()) {
                (
                    RelocationFlags::Elf { r_type: elf::R_X86_64_JUMP_SLOT | elf::R_X86_64_GLOB_DAT },
                    RelocationTarget::Symbol(index),
                ) => Some(Import { name: symbols.symbol_by_index(index).ok()?.name().ok()?.into(), slot }),
                _ => None,
            })
            .collect();
        imports.sort_by_key(|import| import.slot);
        imports
    }

    /// The demangled name of the function that holds `offset`.
    pub fn function_name(&self, offset: u64) -> Option<String> {
        self.symbol_at(offset).map(readable)
    }

    /// Whether the code at `offset` is a copy of a function that gcc has fitted to some of its callers.
    pub(crate) fn is_specialised(&self, offset: u64) -> bool {
        let is_suffix = |word: &str| matches!(word, "constprop" | "isra" | "part");
        self.symbol_at(offset).is_some_and(|name| name.split('.').skip(1).any(is_suffix))
    }

    fn symbol_at(&self, offset: u64) -> Option<&str> {
        self.own_symbols().name_at(offset).or_else(|| self.debug_symbols().name_at(offset))
    }

    /// Where each function that has a symbol starts, and its demangled name.
    pub fn function_names(&self) -> impl Iterator<Item = (u64, String)> {
        let functions = self.own_symbols().functions.iter().chain(&self.debug_symbols().functions);
        functions.map(|code| (code.offset, readable(&code.name)))
    }

    pub(crate) fn own_symbols(&self) -> &SymbolTable {
        self.own_symbols.get_or_init(|| read_symbols(&self.elf()))
    }

    fn debug_symbols(&self) -> &SymbolTable {
        let read = || Some(read_symbols(&Elf::parse(&std::fs::read(self.separate_debug_file()?).ok()?[..]).ok()?));
        self.debug_symbols.get_or_init(|| read().unwrap_or_default())
    }
}

fn read_symbols(file: &Elf) -> SymbolTable {
    SymbolTable::read(file, go::functions(file))
}
