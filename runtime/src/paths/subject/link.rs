//! Links the user's code into a program, and defines whatever it leaves undefined.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use spandrel_explorer::paths::BOUNDS_HANDLER;
use spandrel_image::Image;
use spandrel_image::signature::Declarations;

use super::compiler::{Compiler, shorten};

/// For an `extern` array of unknown length.
const UNKNOWN_SIZE: u64 = 4096;
const MAX_VARIABLE_BYTES: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Linked {
    pub(super) path: PathBuf,
    pub(super) functions: BTreeSet<String>,
    /// With their sizes. They are all zeros.
    pub(super) variables: Vec<(String, u64)>,
}

/// `stubs` get a definition unless the inputs have one. `library` is the one under test, if it is among the inputs.
pub(super) fn link(
    compiler: &Compiler,
    inputs: &[OsString],
    stubs: &[&str],
    library: Option<&Declarations>,
    folder: &Path,
) -> Result<Linked> {
    let mut linked = Linked { path: folder.join("linked"), ..Linked::default() };
    let glue = folder.join("glue.s");
    let inputs: Vec<&OsStr> = inputs.iter().map(OsString::as_os_str).chain([glue.as_os_str()]).collect();
    let attempt = |linked: &Linked| {
        fs::write(&glue, assembly(linked, stubs))?;
        compiler.link(&inputs, &linked.path)
    };
    let Err(words) = attempt(&linked)? else { return Ok(linked) };
    linked.functions = undefined_names(&words);
    let require = |outcome: Result<(), String>| match outcome {
        Ok(()) => Ok(()),
        Err(words) => bail!("the files do not link:\n{}", shorten(&words)),
    };
    require(attempt(&linked)?)?;
    // Only the debug information of a linked file tells a variable from a function.
    let own = Declarations::read(&Image::open(&linked.path)?)?;
    let declarations = library.unwrap_or(&own);
    for external in &declarations.externals {
        if linked.functions.remove(&external.name) {
            let size = Some(declarations.types.size(external.ty)).filter(|size| *size > 0).unwrap_or(UNKNOWN_SIZE);
            linked.variables.push((external.name.clone(), size.min(MAX_VARIABLE_BYTES)));
        }
    }
    if !linked.variables.is_empty() {
        require(attempt(&linked)?)?;
    }
    Ok(linked)
}

pub(super) fn is_identifier(name: &str) -> bool {
    let is_part = |c: char| c.is_ascii_alphanumeric() || c == '_';
    name.chars().all(is_part) && name.starts_with(|c: char| !c.is_ascii_digit())
}

/// As GNU ld, gold, lld and mold word it.
fn undefined_names(words: &str) -> BTreeSet<String> {
    let name = |line: &str| {
        let (_, rest) = line.split_once("undefined reference to ").or_else(|| line.split_once("undefined symbol: "))?;
        let name = rest.split(['`', '\'', ' ']).find(|word| !word.is_empty())?;
        is_identifier(name).then(|| name.to_owned())
    };
    words.lines().filter_map(name).collect()
}

fn assembly(linked: &Linked, stubs: &[&str]) -> String {
    let mut text = String::from(".section .note.GNU-stack, \"\", @progbits\n.text\n");
    let names: BTreeSet<&str> = linked
        .functions
        .iter()
        .map(String::as_str)
        .chain(stubs.iter().copied())
        .chain(["main", BOUNDS_HANDLER])
        .collect();
    for name in &names {
        // Hidden, so that a stub for `malloc` is not the C library's `malloc` too.
        if stubs.contains(name) {
            let _ = writeln!(text, ".hidden \"{name}\"");
        }
        let _ = writeln!(text, ".weak \"{name}\"\n.type \"{name}\", @function\n\"{name}\": ud2\n.fill 14, 1, 0xcc");
        let _ = writeln!(text, ".size \"{name}\", 16");
    }
    for (name, size) in &linked.variables {
        let _ =
            writeln!(text, ".bss\n.balign 64\n.globl \"{name}\"\n.type \"{name}\", @object\n.size \"{name}\", {size}");
        let _ = writeln!(text, "\"{name}\": .zero {size}");
    }
    text
}
