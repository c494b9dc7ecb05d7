//! Calls that a stub would not see, because the compiler has put the callee's code in their place.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol};
use spandrel_context::PathOptions;
use spandrel_explorer::paths::Reach;
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function};

use super::caveats::Caveats;
use super::compiler::{Compiler, Unit};

/// `object` is what `unit` has compiled to. If that lost calls of a stub that is a built-in function, it is compiled
/// again with a flag that keeps them.
pub(super) fn keep_calls(
    stubs: &[&str],
    compiler: &Compiler,
    unit: &mut Unit,
    object: &Path,
    caveats: &mut Caveats,
) -> Result<()> {
    if stubs.is_empty() || unit.is_assembly() {
        return Ok(());
    }
    let ask = |name: &&str| {
        format!("#ifdef {name}\n\"macro {name}\"\n#elif __has_builtin({name})\n\"built-in {name}\"\n#endif\n")
    };
    let (probe, questions) = (object.with_extension("c"), stubs.iter().map(ask).collect::<String>());
    fs::write(&probe, format!("#ifndef __has_builtin\n#define __has_builtin(name) 1\n#endif\n{questions}"))?;
    let arguments = ["-E", "-P", "-w", "-imacros"].map(OsStr::new);
    let answers = compiler.compile(unit, &probe, &[&arguments[..], &[unit.source.as_os_str()]].concat())?;
    let answers = String::from_utf8_lossy(&answers);
    let of_kind = |kind: &'static str| {
        let answers = &answers;
        stubs.iter().filter(move |name| answers.contains(&format!("\"{kind} {name}\"")))
    };
    let plain = code_and_names(object)?;
    for name in of_kind("macro").filter(|name| !plain.1.contains(**name)) {
        let source = unit.source.display();
        caveats.errors.push(format!("`{name}` is a macro in {source}, so no stub can replace it; stub what it calls"));
    }
    let mut careful = unit.clone();
    careful.flags.extend(of_kind("built-in").map(|name| format!("-fno-builtin-{name}")));
    if careful.flags != unit.flags {
        let other = object.with_extension("calls.o");
        compiler.compile_object(&careful, &other)?;
        // The flags are part of the debug information, and so of the identity of searches that are under way.
        if code_and_names(&other)? != plain {
            fs::rename(other, object)?;
            *unit = careful;
        }
    }
    Ok(())
}

fn code_and_names(object: &Path) -> Result<(Vec<u8>, BTreeSet<String>)> {
    let bytes = fs::read(object)?;
    let file = object::File::parse(&bytes[..])?;
    let code = file.sections().filter(|section| section.kind() == object::SectionKind::Text);
    let code = code.flat_map(|section| section.data().unwrap_or_default()).copied().collect();
    Ok((code, file.symbols().filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()))
}

/// A function that `start` may reach, and that is or holds a copy of the stubbed function `name`.
pub(super) fn holder_of_copy<'a>(
    name: &str,
    options: &PathOptions,
    start: &'a Function,
    declarations: &'a Declarations,
    image: &'a Image,
) -> Option<&'a Function> {
    let holds_copy = |function: &&Function| {
        (function.is_clone && function.name == name) || function.inlined_calls.iter().any(|callee| callee == name)
    };
    declarations.functions.iter().find(holds_copy)?;
    Reach::of(start, options, declarations, image).functions.into_iter().find(holds_copy)
}
