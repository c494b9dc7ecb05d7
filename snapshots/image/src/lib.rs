//! What an ELF file says about its code: functions, blocks, names, lines and how to unwind it.
//!
//! An *offset* is an ELF virtual address, the one that `objdump` shows.

mod calls;
mod code_map;
mod debug_file;
mod demangle;
mod eh_frame;
mod go;
mod image;
mod name_pattern;
mod pointers;
mod roles;
pub mod signature;
mod symbol_table;
mod symbols;
mod tokens;
mod unwind;

pub use calls::Callee;
pub use code_map::{Branch, CodeMap, Function};
pub use debug_file::{SourceCall, SourceLine};
pub use image::{Image, ImageError, Segment};
pub use name_pattern::NamePattern;
pub use roles::Roles;
pub use symbol_table::Symbol;
pub use symbols::Import;
pub use unwind::{Position, Unwinder};

type Elf<'a> = object::read::elf::ElfFile64<'a, object::LittleEndian>;
