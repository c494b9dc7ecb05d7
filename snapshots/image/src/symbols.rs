//! From names to offsets and back.

use std::borrow::Cow;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf};

use crate::{
    Elf, Image, go,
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
        let name = self.own_symbols().name_at(offset).or_else(|| self.debug_symbols().name_at(offset))?;
        Some(readable(name))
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

fn readable(symbol: &str) -> String {
    addr2line::demangle_auto(Cow::Borrowed(without_clone_suffix(symbol)), None).into_owned()
}

/// Compilers name the pieces and copies of `parse` `parse.cold`, `parse.isra.0` and so on, differently in each build.
fn without_clone_suffix(name: &str) -> &str {
    const SUFFIXES: [&str; 6] = ["cold", "constprop", "isra", "llvm", "lto_priv", "part"];
    let is_suffix = |dot: &usize| name[dot + 1..].split('.').next().is_some_and(|word| SUFFIXES.contains(&word));
    name.match_indices('.').map(|(dot, _)| dot).find(is_suffix).map_or(name, |dot| &name[..dot])
}
