//! Copies a process's memory, sharing the pages that earlier contexts hold already.

use std::{
    io,
    ops::Range,
    sync::{Arc, LazyLock},
};

use spandrel_context::{PAGE_SIZE, Page};

use crate::{
    hash::HashMap,
    kernel::{
        PAGE, Tid, page_start,
        procfs::{self, Mapping, PageEntry, PageMap},
    },
    setup::Module,
};

/// The most memory that is copied for one context.
const MAX_COPIED_BYTES: u64 = 256 << 20;
/// Finding the used pages of a larger mapping takes too long.
const MAX_MAPPING_BYTES: u64 = 16 << 30;
/// AddressSanitizer keeps a byte here for each eight of the address space.
const SHADOW: Range<u64> = 0x7fff_8000..0x1000_7fff_8000;

/// `None` is a page of zeros.
type Contents = Option<Arc<[u8; PAGE_SIZE]>>;

#[derive(Default)]
pub(super) struct PageCache {
    /// By the module's index and the offset in its file.
    of_modules: HashMap<(usize, u64), Contents>,
    /// The last context's other pages, by address.
    previous: HashMap<u64, Arc<[u8; PAGE_SIZE]>>,
}

fn contents(bytes: &[u8]) -> Contents {
    let mut page = [0; PAGE_SIZE];
    page[..bytes.len()].copy_from_slice(bytes);
    (page != [0; PAGE_SIZE]).then(|| Arc::new(page))
}

/// The C library keeps what `cpuid` told it, which includes the number of the core that it happened to start on.
fn forget_core(memory: &mut [u8]) {
    static LEAF: LazyLock<[u8; 8]> = LazyLock::new(|| {
        #[allow(unused_unsafe, reason = "the oldest Rust that we support asks for it")]
        // SAFETY: every x86-64 processor has this leaf.
        let leaf = unsafe { std::arch::x86_64::__cpuid(1) };
        (u64::from(leaf.eax) | u64::from(leaf.ebx) << 32).to_le_bytes()
    });
    let leaf = *LEAF;
    for start in (0..memory.len().saturating_sub(7)).step_by(4) {
        if memory[start..start + 7] == leaf[..7] {
            memory[start + 7] = 0;
        }
    }
}

fn addresses(range: &Range<u64>) -> impl Iterator<Item = u64> + use<> {
    range.clone().step_by(PAGE_SIZE)
}

/// The mappings, but of a sanitizer's shadow only the parts that stand for the others.
fn parts_in_use(mappings: &[Mapping]) -> Vec<Mapping> {
    let readable = || mappings.iter().filter(|mapping| mapping.readable);
    let is_sanitized = readable().any(|mapping| mapping.range.end == SHADOW.end);
    let is_shadow = |mapping: &&Mapping| is_sanitized && SHADOW.contains(&mapping.range.start);
    let shadow_of = |address: u64| SHADOW.start + address / 8;
    let mut parts: Vec<Mapping> = Vec::new();
    for mapping in readable() {
        if !is_shadow(&mapping) {
            parts.push(mapping.clone());
            continue;
        }
        for other in readable().filter(|other| !is_shadow(other)) {
            let floor = parts.last().map_or(0, |last| last.range.end).max(mapping.range.start);
            let end = shadow_of(other.range.end).next_multiple_of(PAGE).min(mapping.range.end);
            let range = page_start(shadow_of(other.range.start)).max(floor)..end;
            parts.extend((!range.is_empty()).then(|| Mapping { range, ..mapping.clone() }));
        }
    }
    parts
}

impl PageCache {
    /// Fails with `FileTooLarge` past the limits above.
    pub(super) fn read(&mut self, tid: Tid, mappings: &[Mapping], modules: &[Module]) -> io::Result<Vec<Page>> {
        let page_map = PageMap::open(tid)?;
        let previous = std::mem::take(&mut self.previous);
        let mut pages = Vec::new();
        let mut copied = 0;
        for mapping in &parts_in_use(mappings) {
            if mapping.length() > MAX_MAPPING_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let module = modules.iter().position(|module| module.path == mapping.path);
            // Code comes from the file, where it has no traps.
            let own_pages = if module.is_some() && mapping.executable && !mapping.writable {
                vec![false; (mapping.length() / PAGE) as usize]
            } else {
                page_map.entries(&mapping.range)?.map(PageEntry::is_own).collect()
            };
            for (range, is_own) in procfs::page_runs(mapping.range.start, &own_pages) {
                match module {
                    Some(index) if !is_own => pages.extend(addresses(&range).filter_map(|address| {
                        let offset = mapping.offset + (address - mapping.range.start);
                        Some(Page { address, bytes: self.module_page(index, &modules[index], offset)? })
                    })),
                    None if !is_own && !mapping.is_file() => {}
                    _ => {
                        copied += range.end - range.start;
                        if copied > MAX_COPIED_BYTES {
                            return Err(io::ErrorKind::FileTooLarge.into());
                        }
                        let mut memory = tid.read(range.start, (range.end - range.start) as usize);
                        if module.is_some() {
                            forget_core(&mut memory);
                        }
                        self.store(&range, &memory, &previous, &mut pages);
                    }
                }
            }
        }
        Ok(pages)
    }

    fn module_page(&mut self, index: usize, module: &Module, offset: u64) -> Contents {
        let load = || contents(module.image.data().get(offset as usize..)?.chunks(PAGE_SIZE).next()?);
        self.of_modules.entry((index, offset)).or_insert_with(load).clone()
    }

    fn store(
        &mut self,
        range: &Range<u64>,
        memory: &[u8],
        previous: &HashMap<u64, Arc<[u8; PAGE_SIZE]>>,
        pages: &mut Vec<Page>,
    ) {
        for (address, bytes) in addresses(range).zip(memory.chunks(PAGE_SIZE)) {
            let unchanged = previous.get(&address).filter(|page| page[..] == *bytes).cloned();
            if let Some(bytes) = unchanged.or_else(|| contents(bytes)) {
                self.previous.insert(address, bytes.clone());
                pages.push(Page { address, bytes });
            }
        }
    }
}
