//! The build under test: its modules and their functions.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};
use spandrel_context::{Edge, Site, Tally};

use crate::focus::Focus;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionInfo {
    pub start: u32,
    pub end: u32,
    pub blocks: u32,
    /// Conditional jumps, each of which has two edges.
    pub branches: u32,
    /// False for a piece that the compiler split off, which is entered by a jump.
    pub callable: bool,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct ModuleInfo {
    pub name: String,
    pub path: Vec<u8>,
    pub hash: [u8; 32],
    /// Sorted. Empty unless the module is covered.
    pub functions: Vec<FunctionInfo>,
    /// The names that symbols give, by function start. Sorted.
    pub names: Vec<(u32, String)>,
}

/// The build under test. A later one voids everything that depends on addresses.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapped {
    /// Indexed by `ModuleId`.
    pub modules: Vec<ModuleInfo>,
    /// What cannot be measured or repeated with this program on this machine.
    pub shortfalls: Tally,
    /// The heap checker can replace its allocator.
    pub checks_heap: bool,
    pub focus: Focus,
}

impl ModuleInfo {
    /// The reference's modules are named like `old/cut`, as no file can be.
    pub fn is_of_reference(&self) -> bool {
        self.name.contains('/')
    }
}

impl Mapped {
    /// Those of the program itself. The reference's follow them.
    pub fn own_modules(&self) -> &[ModuleInfo] {
        &self.modules[..self.modules.partition_point(|module| !module.is_of_reference())]
    }

    /// The covered function that holds `site`, and where it starts.
    pub fn function_at(&self, site: Site) -> Option<(Site, &FunctionInfo)> {
        let functions = &self.modules.get(site.module.0 as usize)?.functions;
        let function = functions[..functions.partition_point(|function| function.start <= site.offset)].last()?;
        (site.offset < function.end).then_some((Site { offset: function.start, ..site }, function))
    }

    /// The function that a block or a branch belongs to, if calls enter it. More turns of a loop belong to none.
    pub(crate) fn callable_with(&self, edge: Edge) -> Option<(Site, &FunctionInfo)> {
        self.function_at(edge.source()).filter(|(_, function)| edge.bucket == 0 && function.callable)
    }

    pub fn blocks(&self) -> u64 {
        self.modules.iter().flat_map(|module| &module.functions).map(|function| u64::from(function.blocks)).sum()
    }

    /// Equal for two machines exactly when their edges mean the same.
    pub fn fingerprint(&self) -> [u8; 32] {
        let mut hasher = blake3::Hasher::new();
        for module in &self.modules {
            hasher.update(&module.hash).update(&(module.functions.len() as u64).to_le_bytes());
        }
        hasher.finalize().into()
    }
}
