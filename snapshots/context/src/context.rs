//! The state of one thread at the first instruction of a call, and what the kernel told it afterwards.

use alloc::{string::String, sync::Arc, vec::Vec};
use core::ops::Range;

use crate::{Gpr, ModuleId, Part, Piece, Registers, Site};

pub const PAGE_SIZE: usize = 4096;
/// A request for this much memory ends a run. The kernel refuses more on any machine, and programs must cope with that.
pub const CAPPED_ALLOCATIONS: Range<u64> = 1 << 30..1 << 46;

/// Whether a mapping with these arguments of `mmap` counts as a request for memory. Reserving addresses uses none,
/// and sanitizers and Go reserve terabytes.
pub fn allocates(protection: u64, flags: u64) -> bool {
    const PROT_WRITE: u64 = 2;
    const MAP_NORESERVE: u64 = 0x4000;
    protection & PROT_WRITE != 0 && flags & MAP_NORESERVE == 0
}

/// A mapped range. Where it has no `Page`, it holds zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
}

/// Shared, because most pages are the same in every context of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    pub address: u64,
    pub bytes: Arc<[u8; PAGE_SIZE]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoadedModule {
    pub id: ModuleId,
    /// Run-time address minus ELF virtual address.
    pub bias: u64,
    pub start: u64,
    pub end: u64,
    pub covered: bool,
}

/// Where a named function of the C library starts, after any IFUNC has chosen its variant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routine {
    pub name: String,
    pub address: u64,
}

/// A descriptor that reads a part of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenFile {
    pub descriptor: i32,
    pub part: Part,
    pub position: u64,
    pub seekable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemoryWrite {
    pub address: u64,
    pub bytes: Vec<u8>,
    /// The input that these bytes are, if they are input.
    pub source: Option<Piece>,
}

/// One system call of the recorded run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Syscall {
    pub number: u32,
    pub arguments: [u64; 6],
    pub result: i64,
    /// The path that the call named, without its NUL.
    pub path: Option<Vec<u8>>,
    /// What the kernel wrote, and the contents of a file that it mapped.
    pub writes: Vec<MemoryWrite>,
    /// The part of the input that the returned descriptor reads.
    pub opened: Option<Part>,
}

/// Everything needed to run a call again without the process. It holds the original code, never our traps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub registers: Registers,
    /// Sorted by address, not overlapping.
    pub regions: Vec<Region>,
    /// Sorted by address.
    pub pages: Vec<Page>,
    pub program_break: u64,
    pub modules: Vec<LoadedModule>,
    pub routines: Vec<Routine>,
    /// Where the process was given each argument and variable, without the NUL. It may have changed them since.
    pub strings: Vec<(Part, u64)>,
    pub files: Vec<OpenFile>,
    pub syscalls: Vec<Syscall>,
}

impl Context {
    pub fn register(&self, register: Gpr) -> u64 {
        self.registers.general[register as usize]
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        let after = self.regions.partition_point(|region| region.start <= address);
        self.regions[..after].last().filter(|region| address < region.end)
    }

    /// The page that holds `address`, or `None` if it is not mapped.
    pub fn page(&self, address: u64) -> Option<&[u8; PAGE_SIZE]> {
        static ZEROS: [u8; PAGE_SIZE] = [0; PAGE_SIZE];
        let start = address & !(PAGE_SIZE as u64 - 1);
        match self.pages.binary_search_by_key(&start, |page| page.address) {
            Ok(index) => Some(&self.pages[index].bytes),
            Err(_) => self.region(address).map(|_| &ZEROS),
        }
    }

    /// Up to `length` bytes: fewer if the mapping ends first.
    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            let next = address.wrapping_add(bytes.len() as u64);
            let Some(page) = self.page(next) else { break };
            let rest = &page[next as usize % PAGE_SIZE..];
            bytes.extend_from_slice(&rest[..rest.len().min(length - bytes.len())]);
        }
        bytes
    }

    pub fn module_at(&self, address: u64) -> Option<&LoadedModule> {
        self.modules.iter().find(|module| (module.start..module.end).contains(&address))
    }

    pub fn site(&self, address: u64) -> Option<Site> {
        let module = self.module_at(address)?;
        Some(Site { module: module.id, offset: address.wrapping_sub(module.bias).try_into().ok()? })
    }

    pub fn address(&self, site: Site) -> Option<u64> {
        let module = self.modules.iter().find(|module| module.id == site.module)?;
        Some(module.bias.wrapping_add(site.offset.into()))
    }
}
