//! The functions that a search may come to, as far as their code shows.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function};

pub(super) fn instructions<'a>(function: &'a Function, image: &'a Image) -> impl Iterator<Item = Instruction> {
    function.code.iter().flat_map(|code| image.instructions(code.start, code.end.saturating_sub(code.start) as usize))
}

/// All of them, if one calls through a pointer.
pub(super) fn reachable<'a>(
    start: &'a Function,
    stubs: &[&str],
    declarations: &'a Declarations,
    image: &Image,
) -> Vec<&'a Function> {
    // A library calls its own exported functions as if it imported them.
    let imports: BTreeSet<String> = image.imports().into_iter().map(|import| import.name).collect();
    let exported = declarations.functions.iter().filter(|function| imports.contains(&function.name));
    let (mut pending, mut seen) = (exported.chain([start]).collect::<Vec<_>>(), BTreeSet::new());
    let mut found = Vec::new();
    while let Some(function) = pending.pop() {
        if !seen.insert(function.start) || (!function.is_clone && stubs.contains(&function.name.as_str())) {
            continue;
        }
        found.push(function);
        for instruction in instructions(function, image) {
            if instruction.flow_control() == FlowControl::IndirectCall {
                return declarations.functions.iter().collect();
            }
            // The C library may call a function whose address is taken.
            let taken = instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address());
            pending.extend(declarations.function_at(taken.unwrap_or(instruction.near_branch_target())));
        }
    }
    found
}
