//! Coverage as an lcov tracefile. A count is 1 or 0, since a campaign notes only that code was reached.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Result, bail};
use spandrel_core::events::ModuleInfo;

use super::Account;
use super::code::{Code, function_name};
use crate::terminal::{note, printable};

#[derive(Default)]
struct SourceFile {
    functions: BTreeMap<String, (u32, bool)>,
    lines: BTreeMap<u32, bool>,
    /// By line: whether each jump was taken, and whether it was fallen through.
    branches: BTreeMap<u32, Vec<[bool; 2]>>,
}

pub(crate) fn render(account: &Account) -> Result<String> {
    let mut files = BTreeMap::new();
    for (id, module) in account.covered_modules() {
        match account.code(id) {
            Ok(code) => add_module(&code, module, &mut files),
            Err(error) if id.0 == 0 => return Err(error),
            Err(error) => note(format!("note: a library is left out: {}", printable(error.to_string()))),
        }
    }
    // The format has no way to quote a line break.
    files.retain(|path: &String, _| !path.contains(['\n', '\r']));
    if files.is_empty() {
        bail!(
            "{} has no line information, which lcov needs; build it with -g or install its debug symbols, or use \
             --format html",
            account.program_name()
        );
    }
    // genhtml stops at the first source that it cannot read, such as a standard library's.
    let absent = files.keys().filter(|path| !Path::new(path).is_file()).count();
    if absent == files.len() {
        note("note: none of the source files is on this machine, and genhtml will need them");
    } else if absent > 0 {
        note(format!("note: {absent} source files are not on this machine, and are left out"));
        files.retain(|path, _| Path::new(path).is_file());
    }
    Ok(files.iter().map(|(path, file)| record(path, file)).collect())
}

fn add_module(code: &Code, module: &ModuleInfo, files: &mut BTreeMap<String, SourceFile>) {
    for function in &module.functions {
        for step in code.steps(function) {
            if let Some(place) = code.line(step.instruction.ip()) {
                *files.entry(place.file).or_default().lines.entry(place.line).or_default() |= step.is_covered;
            }
        }
        for ways in code.branches(function) {
            if let Some(place) = code.line(ways[0].edge.from.into()) {
                let branches = files.entry(place.file).or_default().branches.entry(place.line).or_default();
                branches.push(ways.map(|way| way.is_covered));
            }
        }
        if let Some(place) = code.line(function.start.into()).filter(|_| function.callable) {
            // lcov 1 ends a name at a comma.
            let name = printable(function_name(module, function.start)).replace(',', ";");
            let functions = &mut files.entry(place.file).or_default().functions;
            functions.entry(name).or_insert((place.line, false)).1 |= code.is_entered(function.start);
        }
    }
}

fn record(path: &str, SourceFile { functions, lines, branches }: &SourceFile) -> String {
    let mut text = format!("TN:\nSF:{path}\n");
    for (name, (line, _)) in functions {
        let _ = writeln!(text, "FN:{line},{name}");
    }
    for (name, (_, is_entered)) in functions {
        let _ = writeln!(text, "FNDA:{},{name}", u8::from(*is_entered));
    }
    let entered = functions.values().filter(|(_, is_entered)| *is_entered).count();
    let _ = writeln!(text, "FNF:{}\nFNH:{entered}", functions.len());
    for (line, jumps) in branches {
        for (jump, ways) in jumps.iter().enumerate() {
            for (way, is_covered) in ways.iter().enumerate() {
                let count = if *is_covered {
                    "1"
                } else if ways.contains(&true) {
                    "0"
                } else {
                    "-"
                };
                let _ = writeln!(text, "BRDA:{line},{jump},{way},{count}");
            }
        }
    }
    let ways = || branches.values().flatten().flatten();
    let _ = writeln!(text, "BRF:{}\nBRH:{}", ways().count(), ways().filter(|is_covered| **is_covered).count());
    for (line, is_covered) in lines {
        let _ = writeln!(text, "DA:{line},{}", u8::from(*is_covered));
    }
    let covered = lines.values().filter(|is_covered| **is_covered).count();
    text + &format!("LF:{}\nLH:{covered}\nend_of_record\n", lines.len())
}
