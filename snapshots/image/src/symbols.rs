//! From names to offsets and back.

use std::{borrow::Cow, collections::HashMap};

use object::{
    LittleEndian as LE, Object, ObjectSymbol, ObjectSymbolTable, RelocationFlags, RelocationTarget, elf,
    read::elf::ElfSymbol64,
};
use rustc_hash::FxBuildHasher;

use crate::{Image, go, image::Elf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub offset: u64,
    pub size: u64,
    /// The code at `offset` is a resolver, which returns the function to use on this CPU.
    pub is_ifunc: bool,
}

/// A symbol whose address the loader writes into the global offset table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub name: String,
    pub slot: u64,
}

pub(crate) struct NamedCode {
    pub(crate) offset: u64,
    pub(crate) size: u64,
    pub(crate) name: String,
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    by_name: HashMap<String, Symbol, FxBuildHasher>,
    /// Sorted by offset, with one name for each.
    pub(crate) functions: Vec<NamedCode>,
}

impl SymbolTable {
    fn read(file: &Elf) -> Self {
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
        table.finish_with(go::functions(file));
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

    fn name_at(&self, offset: u64) -> Option<&str> {
        let after = self.functions.partition_point(|code| code.offset <= offset);
        let code = self.functions[..after].last()?;
        (offset - code.offset < code.size.max(1)).then_some(&code.name)
    }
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
        self.own_symbols.get_or_init(|| SymbolTable::read(&self.elf()))
    }

    fn debug_symbols(&self) -> &SymbolTable {
        let read = || Some(SymbolTable::read(&Elf::parse(&std::fs::read(self.separate_debug_file()?).ok()?[..]).ok()?));
        self.debug_symbols.get_or_init(|| read().unwrap_or_default())
    }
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
