//! What the preprocessed source says of volatiles. Where the compiler cannot announce their accesses, neither machine
//! code nor debug information shows one that only a cast or a pointer makes volatile.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use spandrel_explorer::paths::instructions;
use spandrel_image::Image;
use spandrel_image::signature::Function;

/// A file's name without its folder, and a line in it.
pub(super) type Lines = BTreeSet<(OsString, u32)>;

/// One for each of the `lines` at which `functions` have code.
pub(super) fn assumptions(lines: &Lines, functions: &[&Function], image: &Image) -> BTreeSet<String> {
    let code = functions.iter().flat_map(|function| instructions(function, image));
    code.filter_map(|instruction| image.source_line(instruction.ip()))
        .filter(|place| lines.contains(&(file_name(&place.file), place.line)))
        .map(|place| {
            format!("what is reached as volatile at {}:{} changes only when the code writes it", place.file, place.line)
        })
        .collect()
}

fn file_name(path: &str) -> OsString {
    Path::new(path).file_name().unwrap_or_default().into()
}

/// Whether a preprocessed file or one of the user's headers has anything volatile, and the lines that spell a pointer
/// to such.
pub(super) fn pointer_lines(text: &str) -> (bool, Lines) {
    let (mut is_mentioned, mut is_system) = (false, false);
    let (mut found, mut file, mut number) = (Lines::new(), OsString::new(), 0);
    let mut volatile_names = BTreeSet::from(["volatile", "__volatile", "__volatile__"]);
    for line in text.lines() {
        let marker = line.strip_prefix("# ").and_then(|rest| rest.split_once(" \""));
        if let Some((Ok(next), rest)) = marker.map(|(next, rest)| (next.parse::<u32>(), rest)) {
            (file, number) = (file_name(rest.rsplit_once('"').map_or(rest, |(path, _)| path)), next);
            is_system = rest.rsplit('"').next().is_some_and(|flags| flags.contains('3'));
            continue;
        }
        for clause in line.split([';', '=', '{', '}']) {
            let is_asm = words(clause).any(|word| word.trim_matches('_') == "asm");
            let is_volatile = |text| words(text).any(|word| volatile_names.contains(word));
            let is_pointer = clause.rsplit_once('*').is_some_and(|(target, _)| is_volatile(target));
            is_mentioned |= is_volatile(clause) && !is_asm && !is_system;
            if is_volatile(clause) && words(clause).any(|word| word == "typedef") {
                volatile_names.extend(words(clause).last());
            } else if is_pointer && !is_asm {
                found.insert((file.clone(), number));
            }
        }
        number = number.saturating_add(1);
    }
    (is_mentioned, found)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}
