//! Finds the C library's functions that the unit level has summaries for.

use std::io;

use spandrel_context::{LoadedModule, ModuleId, Routine};

use crate::{kernel::Tid, setup::Module};

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "strlen", "strnlen", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "strcoll", "memcmp", "bcmp", "__memcmpeq",
    "strchr", "strchrnul", "strrchr", "memchr", "memrchr", "rawmemchr", "strstr", "memmem", "strspn", "strcspn",
    "strpbrk", "memcpy", "memmove", "mempcpy", "memset", "strcpy", "stpcpy", "strncpy", "stpncpy", "strcat", "strncat",
    "mbrtowc", "strtol", "strtoul", "strtoll", "strtoull", "__strtol_internal", "__strtoul_internal",
    "__isoc23_strtol", "__isoc23_strtoul", "strtod", "__strtod_internal", "strtof", "__strtof_internal", "atoi",
    "atol", "getopt", "getopt_long", "getopt_long_only", "__posix_getopt", "dcgettext", "error", "read", "fread",
    "fgets", "malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc",
    "abort", "__assert_fail", "__stack_chk_fail", "__chk_fail", "exit", "_exit", "__libc_start_main",
];

/// Each routine's name, module and offset. A choice of variant depends only on the machine and our tunables.
#[derive(Default)]
pub(super) struct RoutineCache(Option<(ModuleId, Vec<(&'static str, u64)>)>);

impl RoutineCache {
    pub(super) fn locate(&mut self, tid: Tid, modules: &[Module], loaded: &[LoadedModule]) -> io::Result<Vec<Routine>> {
        let module = |loaded: &LoadedModule| &modules[loaded.id.0 as usize];
        let is_c_library = |loaded: &&LoadedModule| {
            ["libc.so", "libc-", "ld-musl"].iter().any(|name| module(loaded).name.starts_with(name))
        };
        let is_static = |loaded: &&LoadedModule| loaded.id == ModuleId(0) && module(loaded).image.is_static();
        let Some(library) = loaded.iter().find(is_c_library).or(loaded.iter().find(is_static)) else {
            return Ok(Vec::new());
        };

        if self.0.as_ref().is_none_or(|(id, _)| *id != library.id) {
            let image = &module(library).image;
            let mut offsets = Vec::new();
            for (&name, symbol) in NAMES.iter().filter_map(|name| Some((name, image.symbol(name)?))) {
                let offset = match symbol.is_ifunc {
                    false => Some(symbol.offset),
                    // Its resolver holds traps, and in a static program may not be ready. The tunables make it choose these.
                    true if library.covered => ["sse2", "sse2_unaligned"]
                        .iter()
                        .rev()
                        .find_map(|variant| Some(image.symbol(&format!("__{name}_{variant}"))?.offset)),
                    true => Some(tid.call(library.bias.wrapping_add(symbol.offset))?.wrapping_sub(library.bias)),
                };
                offsets.extend(offset.map(|offset| (name, offset)));
            }
            self.0 = Some((library.id, offsets));
        }
        let offsets = self.0.iter().flat_map(|(_, offsets)| offsets);
        Ok(offsets
            .map(|&(name, offset)| Routine { name: name.into(), address: library.bias.wrapping_add(offset) })
            .collect())
    }
}
