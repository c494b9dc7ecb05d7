//! The program's instructions and source lines, with what covers them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use spandrel_context::{Edge, ModuleId, Site};
use spandrel_core::events::{FunctionInfo, ModuleInfo};
use spandrel_image::{Branch, CodeMap, Image, Import, SourceLine};

use super::Account;
use crate::program::path_of;

/// An `endbr64` and a jump through the global offset table, with its prefix.
const STUB_BYTES: usize = 11;

/// A covered module whose file is still the one that the campaign ran.
pub(super) struct Code<'a> {
    id: ModuleId,
    image: Image,
    imports: Vec<Import>,
    map: CodeMap,
    edges: &'a BTreeSet<Edge>,
    has_lines: bool,
}

pub(super) struct Step {
    pub instruction: Instruction,
    /// Its block was entered.
    pub is_covered: bool,
}

/// One way that a conditional jump can go.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub edge: Edge,
    pub is_covered: bool,
}

impl Account {
    pub(super) fn covered_modules(&self) -> impl Iterator<Item = (ModuleId, &ModuleInfo)> {
        (0..).map(ModuleId).zip(self.build().own_modules()).filter(|(_, module)| !module.functions.is_empty())
    }

    pub(super) fn code(&self, id: ModuleId) -> Result<Code<'_>> {
        let module = &self.build().modules[id.0 as usize];
        let image = Image::open(path_of(&module.path))?;
        ensure!(
            image.hash() == module.hash,
            "{} has changed since the campaign ran; `spandrel resume` measures the new build",
            image.path().display()
        );
        let (map, imports, has_lines) = (image.code_map(), image.imports(), image.debug_file().is_some());
        Ok(Code { id, image, imports, map, has_lines, edges: &self.edges })
    }
}

/// By its symbol, or else by its place.
pub(super) fn function_name(module: &ModuleInfo, start: u32) -> String {
    match module.names.binary_search_by_key(&start, |(start, _)| *start) {
        Ok(index) => module.names[index].1.clone(),
        Err(_) => format!("{}+{start:#x}", module.name),
    }
}

impl Code<'_> {
    pub(super) fn blocks(&self) -> &[u32] {
        &self.map.blocks
    }

    pub(super) fn is_entered(&self, block: u32) -> bool {
        self.edges.contains(&Edge::block(Site { module: self.id, offset: block }))
    }

    pub(super) fn line(&self, offset: u64) -> Option<SourceLine> {
        self.has_lines.then(|| self.image.source_line(offset)).flatten().filter(|place| place.line > 0)
    }

    /// The function whose line that is, if the compiler has copied it into another.
    pub(super) fn inlined_function(&self, offset: u64) -> Option<String> {
        let mut calls = self.image.source_calls(offset);
        calls.pop();
        calls.into_iter().next()?.function
    }

    /// Whether a source file was saved after the module was built, so that its lines may have moved.
    pub(super) fn is_older_than(&self, source: &str) -> bool {
        let saved = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        saved(self.image.path()).is_some_and(|built| saved(Path::new(source)) > Some(built))
    }

    /// The name of the function at `offset`, or of the import that a stub there jumps to.
    pub(super) fn callee_name(&self, offset: u64) -> Option<String> {
        self.image.function_name(offset).or_else(|| {
            let stub = Decoder::with_ip(64, self.image.bytes_at(offset, STUB_BYTES)?, offset, DecoderOptions::NONE);
            let jump = stub.into_iter().find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
            let slot = jump.is_jmp_near_indirect().then(|| jump.ip_rel_memory_address())?;
            let index = self.imports.binary_search_by_key(&slot, |import| import.slot).ok()?;
            Some(self.imports[index].name.clone())
        })
    }

    /// The instructions of a function's blocks, without the padding between them.
    pub(super) fn steps(&self, function: &FunctionInfo) -> Vec<Step> {
        let before = |offset| self.map.blocks.partition_point(|block| *block < offset);
        let blocks = &self.map.blocks[before(function.start)..before(function.end)];
        let mut steps = Vec::new();
        for (&start, &end) in blocks.iter().zip(blocks.iter().skip(1).chain([&function.end])) {
            let bytes = self.image.bytes_at(start.into(), (end - start) as usize).unwrap_or_default();
            let is_covered = self.is_entered(start);
            for instruction in Decoder::with_ip(64, bytes, start.into(), DecoderOptions::NONE) {
                if instruction.mnemonic() != Mnemonic::Nop && !instruction.is_invalid() {
                    steps.push(Step { instruction, is_covered });
                }
                if !matches!(
                    instruction.flow_control(),
                    FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall
                ) {
                    break;
                }
            }
        }
        steps
    }

    /// For each of a function's conditional jumps: taken, and fallen through.
    pub(super) fn branches(&self, function: &FunctionInfo) -> impl Iterator<Item = [Way; 2]> {
        let before = |offset| self.map.branches.partition_point(|branch| branch.at < offset);
        self.map.branches[before(function.start)..before(function.end)].iter().map(|branch: &Branch| {
            let edges = [branch.taken, branch.fallthrough].map(|to| Edge::branch(self.id, branch.at, to));
            edges.map(|edge| Way { edge, is_covered: self.edges.contains(&edge) })
        })
    }
}
