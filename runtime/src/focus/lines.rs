//! From changed lines to code, through the line table.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use spandrel_context::Site;
use spandrel_core::focus::{Change, ChangedLine};

use super::Covered;
use crate::terminal::{printable, printable_path};

/// A place where the code of a line starts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    function: Site,
    block: Site,
}

type Lines = BTreeMap<u32, BTreeSet<Place>>;

/// The functions that the change touches, and those of its lines that have code.
pub(super) fn locate(change: &Change, covered: &[Covered]) -> Result<(BTreeSet<Site>, Vec<ChangedLine>)> {
    let option = format!("--changed-since {}", printable(&change.revision));
    let table = line_table(covered);
    if let Some(program) = covered.first().filter(|_| table.is_empty()) {
        bail!("{option}: {} has no debug information; build it with -g", printable_path(program.image.path()));
    }
    let (mut functions, mut changed) = (BTreeSet::new(), Vec::new());
    for file in &change.files {
        let lines = lines_of(&table, Path::new(&change.root), Path::new(&file.path));
        let without_code = file.lines.iter().filter(|line| !lines.contains_key(line));
        functions.extend(without_code.chain(&file.cuts).flat_map(|&line| functions_around(&lines, line)));
        for (&line, places) in file.lines.iter().filter_map(|line| lines.get_key_value(line)) {
            functions.extend(places.iter().map(|place| place.function));
            let blocks = places.iter().map(|place| place.block).collect();
            changed.push(ChangedLine { file: file.path.clone(), line, blocks });
        }
    }
    if functions.is_empty() {
        let paths: Vec<_> = change.files.iter().take(3).map(|file| printable(&file.path)).collect();
        let more = if change.files.len() > paths.len() { " and others" } else { "" };
        bail!(
            "{option}: the changes to {}{more} touch no function of the program; build it again with -g, or use --focus",
            paths.join(", ")
        );
    }
    Ok((functions, changed))
}

/// By the file's name as the compiler gave it.
fn line_table(covered: &[Covered]) -> BTreeMap<String, Lines> {
    let mut table = BTreeMap::<String, Lines>::new();
    for module in covered {
        for (offset, source) in module.image.line_starts() {
            let blocks = &module.code.blocks;
            let block = blocks[..blocks.partition_point(|&block| u64::from(block) <= offset)].last();
            if let (Some(function), Some(&block)) = (module.function_at(offset), block) {
                let place = Place { function, block: Site { offset: block, ..function } };
                table.entry(source.file).or_default().entry(source.line).or_default().insert(place);
            }
        }
    }
    table
}

/// A program that was built elsewhere names its sources by other paths, which end as ours do.
fn lines_of(table: &BTreeMap<String, Lines>, root: &Path, path: &Path) -> Lines {
    let same_name = table.iter().map(|(file, lines)| (Path::new(file), lines));
    let same_name = same_name.filter(|(file, _)| file.file_name() == path.file_name());
    let is_same = |file: &Path| match file.canonicalize().ok().filter(|real| real.starts_with(root)) {
        Some(real) => real == root.join(path),
        None => file.ends_with(path),
    };
    let mut all = Lines::new();
    for (line, places) in same_name.filter(|(file, _)| is_same(file)).flat_map(|(_, lines)| lines) {
        all.entry(*line).or_default().extend(places);
    }
    all
}

/// The functions that have code both up to `line` and after it.
fn functions_around(lines: &Lines, line: u32) -> Vec<Site> {
    let functions = |entry: Option<(&u32, &BTreeSet<Place>)>| -> BTreeSet<Site> {
        entry.into_iter().flat_map(|(_, places)| places).map(|place| place.function).collect()
    };
    let (before, after) = (lines.range(..=line).next_back(), lines.range(line.saturating_add(1)..).next());
    functions(before).intersection(&functions(after)).copied().collect()
}
