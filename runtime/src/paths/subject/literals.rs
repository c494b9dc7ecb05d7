//! Where string literals lie. gcc describes none, so they are told by the code and the data that name their starts.

use std::collections::BTreeSet;
use std::ops::Range;

use object::{Object, ObjectSection};
use spandrel_explorer::paths::{data_words, instructions, named_address};
use spandrel_image::Image;
use spandrel_image::signature::Declarations;

pub(super) fn find(image: &Image, declarations: &Declarations) -> Vec<Range<u64>> {
    let file = object::File::parse(image.data()).ok();
    let section = file.as_ref().and_then(|file| file.section_by_name(".rodata"));
    // clang describes its literals, and what else it has there is none.
    let Some(section) = section.filter(|_| !is_by_clang(image)) else { return Vec::new() };
    let all = section.address()..section.address() + section.size();
    let code = declarations.functions.iter().flat_map(|function| instructions(function, image));
    let named = code.filter_map(|instruction| named_address(&instruction)).chain(data_words(image));
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let is_within_text = |address: u64| image.bytes_at(address - 1, 1).is_some_and(|before| before.iter().all(is_text));
    let mut starts: BTreeSet<u64> = named.filter(|&it| all.contains(&it) && !is_within_text(it)).collect();
    starts.extend(declarations.variables.iter().map(|it| it.offset).filter(|it| all.contains(it)).chain([all.end]));
    let literal = |(&start, &next): (&u64, &u64)| {
        let bytes =
            image.bytes_at(start, (next - start) as usize).filter(|_| declarations.variable_at(start).is_none())?;
        let (text, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0)?);
        // Whatever else lies before the next start may be a part of it, behind a NUL of its own.
        let length = if rest.iter().all(|&byte| byte == 0) { text.len() + 1 } else { bytes.len() };
        (!text.is_empty() && text.iter().all(is_text)).then_some(start..start + length as u64)
    };
    starts.iter().zip(starts.iter().skip(1)).filter_map(literal).collect()
}

pub(super) fn is_by_clang(image: &Image) -> bool {
    let file = object::File::parse(image.data()).ok();
    let comment = file.as_ref().and_then(|file| file.section_by_name(".comment")?.data().ok());
    String::from_utf8_lossy(comment.unwrap_or_default()).contains("clang version")
}
