//! Links the user's code into a program, and defines whatever it leaves undefined.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use object::{Object, ObjectSymbol};
use spandrel_context::Flaw;
use spandrel_explorer::paths::{FAILING_ALLOCATION, FIT, FIT_TEXT, HANDLERS, Stub};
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
    /// What the thread sanitizer calls for other accesses than volatile ones.
    pub(super) announcers: BTreeSet<String>,
    /// With their sizes. They are all zeros.
    pub(super) variables: Vec<(String, u64)>,
}

/// What is linked in beside the user's code.
#[derive(Default)]
pub(super) struct Glue<'a> {
    /// They get a definition unless the inputs have one.
    pub(super) stubs: &'a [&'a str],
    /// The allocators that can be made to fail.
    pub(super) allocators: Vec<&'static str>,
    pub(super) has_accesses: bool,
}

/// The names that an object file defines, and those that it needs.
pub(super) fn symbols(object: &Path) -> Result<(BTreeSet<String>, BTreeSet<String>)> {
    let bytes = fs::read(object)?;
    let file = object::File::parse(&bytes[..]).context("the compiler has made no object file")?;
    let names = |is_defined: bool| {
        let symbols = file.symbols().filter(|symbol| symbol.is_undefined() != is_defined);
        symbols.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
    };
    Ok((names(true), names(false)))
}

/// `library` is the one under test, if it is among the inputs.
pub(super) fn link(
    compiler: &Compiler,
    inputs: &[OsString],
    added: &Glue,
    library: Option<&Declarations>,
    folder: &Path,
) -> Result<Linked> {
    let mut linked = Linked { path: folder.join("linked"), ..Linked::default() };
    let glue = folder.join("glue.s");
    let wraps: Vec<OsString> = added.allocators.iter().map(|name| format!("-Wl,--wrap={name}").into()).collect();
    let inputs: Vec<&OsStr> = inputs.iter().chain(&wraps).map(OsString::as_os_str).chain([glue.as_os_str()]).collect();
    let attempt = |linked: &Linked| {
        fs::write(&glue, assembly(linked, added))?;
        compiler.link(&inputs, &linked.path)
    };
    let Err(words) = attempt(&linked)? else { return Ok(linked) };
    (linked.announcers, linked.functions) =
        undefined_names(&words).into_iter().partition(|name| name.starts_with("__tsan_"));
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

/// It is long enough to be patched, and so to be a stub.
fn define(text: &mut String, name: &str, code: &str) {
    let _ = writeln!(text, ".weak \"{name}\"\n.type \"{name}\", @function\n\"{name}\": {code}\n.fill 14, 1, 0xcc");
    let _ = writeln!(text, ".size \"{name}\", . - \"{name}\"");
}

fn assembly(linked: &Linked, Glue { stubs, allocators, has_accesses }: &Glue) -> String {
    let mut text = String::from(".section .note.GNU-stack, \"\", @progbits\n.text\n");
    let names: BTreeSet<&str> =
        linked.functions.iter().map(String::as_str).chain(stubs.iter().copied()).chain(["main"]).collect();
    for name in &names {
        // Hidden, so that a stub for `malloc` is not the C library's `malloc` too.
        if stubs.contains(name) {
            let _ = writeln!(text, ".hidden \"{name}\"");
        }
        define(&mut text, name, "ud2");
    }
    for (name, flaw) in HANDLERS {
        // A division fails as it would without the check.
        define(&mut text, name, if flaw == Flaw::Division { "xor %ecx, %ecx; div %ecx" } else { "ud2" });
    }
    [FIT, FIT_TEXT].into_iter().for_each(|name| define(&mut text, name, "mov %rdi, %rax; ret"));
    for stub in Stub::of_accesses().filter(|_| *has_accesses) {
        define(&mut text, &stub.name, "ret");
        define(&mut text, &stub.name.replace("_volatile", "_unaligned_volatile"), &format!("jmp {}", stub.name));
    }
    for name in &linked.announcers {
        define(&mut text, name, "ret");
    }
    for name in allocators {
        let fails = format!("incq .Lcount(%rip); movzbl {FAILING_ALLOCATION}(%rip), %eax; sub .Lcount(%rip), %rax");
        define(&mut text, &format!("__wrap_{name}"), &format!("{fails}; jz 1f; jmp __real_{name}@PLT; 1: ret"));
    }
    if !allocators.is_empty() {
        let _ = writeln!(
            text,
            ".bss\n.balign 8\n.Lcount: .zero 8\n.globl {FAILING_ALLOCATION}\n.hidden {FAILING_ALLOCATION}"
        );
        let _ = writeln!(
            text,
            ".type {FAILING_ALLOCATION}, @object\n.size {FAILING_ALLOCATION}, 1\n{FAILING_ALLOCATION}: .zero 1"
        );
    }
    for (name, size) in &linked.variables {
        let _ =
            writeln!(text, ".bss\n.balign 64\n.globl \"{name}\"\n.type \"{name}\", @object\n.size \"{name}\", {size}");
        let _ = writeln!(text, "\"{name}\": .zero {size}");
    }
    text
}
