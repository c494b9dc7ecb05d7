//! Traps at the start of some functions, in whichever files a process loads.

use std::{
    collections::BTreeSet,
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    rc::Rc,
};

use iced_x86::{BlockEncoder, BlockEncoderOptions, Code, Instruction, InstructionBlock};
use spandrel_image::Image;

use crate::{
    hash::HashMap,
    kernel::{INT3, Tid, page_start, procfs},
    modules,
};

/// The loader calls it for debuggers whenever it has mapped or unmapped libraries, before their code runs.
const LOADER_HOOK: &str = "_dl_debug_state";

#[derive(Clone, Copy)]
pub(super) enum Hook {
    Loader,
    /// By its place among the wanted ones.
    Function(usize),
}

#[derive(Clone)]
pub(super) struct Trap {
    pub hook: Hook,
    pub beneath: u8,
    /// Where a task can go on while the trap stays in place for the others.
    pub detour: Option<u64>,
    pub file: Rc<Path>,
}

/// Those of one process.
#[derive(Clone, Default)]
pub(super) struct Traps {
    by_address: HashMap<u64, Trap>,
    loader_code: Range<u64>,
}

impl Traps {
    pub(super) fn at(&self, address: u64) -> Option<&Trap> {
        self.by_address.get(&address)
    }

    pub(super) fn is_in_loader(&self, address: u64) -> bool {
        self.loader_code.contains(&address)
    }
}

/// A hook in a file.
struct Site {
    hook: Hook,
    position: u64,
    /// The function's first instruction and a jump to its second, with their distance from the function. They go into
    /// what is left of the last page of code, which in rare files is too little.
    detour: Option<(u64, Vec<u8>)>,
}

/// A suite may build a file again, and the new one may get the old one's inode.
type Version = (PathBuf, u64, i64, i64);

pub(super) struct Hooks {
    functions: Vec<String>,
    sites: HashMap<Version, Vec<Site>>,
}

impl Hooks {
    pub(super) fn new(functions: Vec<String>) -> Self {
        Self { functions, sites: HashMap::default() }
    }

    pub(super) fn defined(&self) -> Vec<String> {
        let name = |site: &Site| match site.hook {
            Hook::Function(index) => Some(self.functions[index].clone()),
            Hook::Loader => None,
        };
        self.sites.values().flatten().filter_map(name).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Brings the traps of a stopped task's process in line with the code that it has mapped.
    pub(super) fn place(&mut self, tid: Tid, traps: &mut Traps) -> io::Result<()> {
        let (mappings, mut addresses) = (procfs::mappings(tid)?, BTreeSet::new());
        let program = tid.proc_path("exe").read_link()?;
        for mapping in modules::code_files(&mappings).filter(|mapping| !mapping.shared) {
            for &Site { hook, position, ref detour } in self.sites_in(&mapping.path) {
                let address = mapping.range.start.wrapping_add(position).wrapping_sub(mapping.offset);
                if !mapping.range.contains(&address) {
                    continue;
                }
                if matches!(hook, Hook::Loader) && mapping.path != program {
                    traps.loader_code = mapping.range.clone();
                }
                addresses.insert(address);
                if traps.at(address).is_none() {
                    detour.iter().try_for_each(|(distance, code)| tid.write_code(address + distance, code))?;
                    let (detour, file) =
                        (detour.as_ref().map(|(distance, _)| address + distance), mapping.path.as_path());
                    let trap = Trap { hook, beneath: tid.patch(address, INT3)?, detour, file: file.into() };
                    traps.by_address.insert(address, trap);
                }
            }
        }
        traps.by_address.retain(|address, _| addresses.contains(address));
        Ok(())
    }

    fn sites_in(&mut self, path: &Path) -> &[Site] {
        let Ok(file) = path.metadata() else { return &[] };
        self.sites.entry((path.into(), file.ino(), file.ctime(), file.ctime_nsec())).or_insert_with(|| {
            let Ok(image) = Image::open(path) else { return Vec::new() };
            let functions = self.functions.iter().enumerate().map(|(index, name)| (Hook::Function(index), &name[..]));
            let (hooks, mut spent) = (functions.chain([(Hook::Loader, LOADER_HOOK)]), 0);
            hooks.filter_map(|(hook, name)| Site::of(&image, hook, name, &mut spent)).collect()
        })
    }
}

impl Site {
    /// `spent` counts the bytes after the file's code that other detours have taken.
    fn of(image: &Image, hook: Hook, function: &str, spent: &mut u64) -> Option<Self> {
        const LONGEST_INSTRUCTION: u64 = 15;
        let offset = image.symbol(function).filter(|symbol| !symbol.is_ifunc)?.offset;
        let mut code = image.segments().iter().filter(|segment| segment.executable);
        let segment = code.find(|segment| offset.wrapping_sub(segment.offset) < segment.file_size)?;
        let end = segment.offset + segment.size;
        let first = image.instructions(offset, LONGEST_INSTRUCTION.min(end - offset) as usize).next()?;
        let (start, back) = (end + *spent, Instruction::with_branch(Code::Jmp_rel32_64, first.next_ip()).ok()?);
        let moved = BlockEncoder::encode(64, InstructionBlock::new(&[first, back], start), BlockEncoderOptions::NONE);
        let has_room = |code: &Vec<u8>| page_start(start + code.len() as u64 - 1) == page_start(end - 1);
        let detour = moved.ok().map(|moved| moved.code_buffer).filter(has_room);
        *spent += detour.as_ref().map_or(0, |code| code.len() as u64);
        let position = offset - segment.offset + segment.file_offset;
        Some(Self { hook, position, detour: detour.map(|code| (start - offset, code)) })
    }
}
