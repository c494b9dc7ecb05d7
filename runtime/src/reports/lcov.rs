//! Coverage as an lcov tracefile. A count is 1 or 0, since a campaign notes only that code was reached.
//!
//! lcov 2 refuses a file whose counts for functions, lines and branches contradict each other, and lcov 1 one that says
//! where a function ends. What is written here suits both.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Result, bail};
use spandrel_core::events::ModuleInfo;

use super::Account;
use super::code::{Code, Step, function_name};
use crate::terminal::{note, printable};

#[derive(Default)]
struct SourceFile {
    functions: BTreeMap<String, Function>,
    lines: BTreeMap<u32, bool>,
    /// By line: whether each jump was taken, and whether it was fallen through.
    branches: BTreeMap<u32, Vec<[bool; 2]>>,
}

struct Function {
    first_line: u32,
    is_hit: bool,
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
    files.values_mut().for_each(SourceFile::reconcile);
    Ok(files.iter().map(|(path, file)| record(path, file)).collect())
}

fn add_module(code: &Code, module: &ModuleInfo, files: &mut BTreeMap<String, SourceFile>) {
    for function in &module.functions {
        let mut previous = None;
        for Step { instruction, is_covered } in code.steps(function) {
            let Some(place) = code.line(instruction.ip()) else { continue };
            if previous.replace((place.clone(), is_covered)) == Some((place.clone(), is_covered)) {
                continue;
            }
            let file = files.entry(place.file).or_default();
            *file.lines.entry(place.line).or_default() |= is_covered;
            let own = || function.callable.then(|| function_name(module, function.start));
            if let Some(name) = code.inlined_function(instruction.ip()).or_else(own) {
                // lcov 1 ends a name at a comma.
                let known = file.functions.entry(printable(name).replace(',', ";"));
                let known = known.or_insert(Function { first_line: place.line, is_hit: false });
                *known = Function { first_line: known.first_line.min(place.line), is_hit: known.is_hit || is_covered };
            }
        }
        for ways in code.branches(function) {
            if let Some(place) = code.line(ways[0].edge.from.into()) {
                let file = files.entry(place.file).or_default();
                *file.lines.entry(place.line).or_default() |= ways.iter().any(|way| way.is_covered);
                file.branches.entry(place.line).or_default().push(ways.map(|way| way.is_covered));
            }
        }
    }
}

impl SourceFile {
    /// lcov 2 refuses a line that is hit while no way of its jumps is, so those jumps are left out.
    ///
    /// It takes a function to last until the next one starts, and to be hit exactly if one of those lines is.
    /// That needs help only where one is written inside another, as a lambda is. One that would take hit lines from
    /// the function around it is left out.
    fn reconcile(&mut self) {
        self.branches.retain(|line, jumps| !self.lines[line] || jumps.as_flattened().contains(&true));
        let mut starts: BTreeMap<u32, bool> = BTreeMap::new();
        for function in self.functions.values() {
            *starts.entry(function.first_line).or_default() |= function.is_hit;
        }
        let mut end = u32::MAX;
        for (start, is_hit) in starts.into_iter().rev() {
            let has_hit_line = self.lines.range(start..end).any(|(_, is_hit)| *is_hit);
            if has_hit_line && !is_hit {
                self.functions.retain(|_, function| function.first_line != start);
                continue;
            }
            *self.lines.entry(start).or_default() |= is_hit && !has_hit_line;
            end = start;
        }
    }
}

fn record(path: &str, SourceFile { functions, lines, branches }: &SourceFile) -> String {
    let mut text = format!("TN:\nSF:{path}\n");
    for (name, Function { first_line, .. }) in functions {
        let _ = writeln!(text, "FN:{first_line},{name}");
    }
    for (name, Function { is_hit, .. }) in functions {
        let _ = writeln!(text, "FNDA:{},{name}", u8::from(*is_hit));
    }
    let entered = functions.values().filter(|function| function.is_hit).count();
    let _ = writeln!(text, "FNF:{}\nFNH:{entered}", functions.len());
    for (line, jumps) in branches {
        for (jump, ways) in jumps.iter().enumerate() {
            for (way, is_covered) in ways.iter().enumerate() {
                // `-` is for a line that was not reached.
                let count = if lines[line] { u8::from(*is_covered).to_string() } else { "-".into() };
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
