//! Edits along the seams of text: numbers, words, brackets and lines.

use alloc::{string::ToString, vec, vec::Vec};

use super::{
    bytes::repetitions,
    editor::Editor,
    invent,
    material::WordList,
    spans::{self, Class},
    statement::statement,
};

pub(in crate::format) fn change_number(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::number)?;
    let old = str::from_utf8(&editor.bytes[range.clone()]).ok().and_then(|digits| digits.parse::<u64>().ok());
    let new = match old.map(i128::from).filter(|_| editor.random.one_in(3)) {
        Some(old) => [old + 1, old - 1, old * 2, old / 2, old * 10, -old][editor.random.below(6)].to_string().into(),
        None => invent::number(editor.material, editor.random),
    };
    editor.replace(range, &new)
}

pub(in crate::format) fn replace_with_its_like(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::lexeme)?;
    let new = match spans::class(editor.bytes[range.start]) {
        Class::Letter if range.len() == 1 && !editor.random.one_in(4) => vec![invent::letter(editor.random)],
        Class::Letter | Class::Digit => invent::word(editor.material, editor.random),
        Class::Sign | Class::Space => invent::operator(editor.material, editor.random),
    };
    editor.replace(range, &new)
}

/// A place between two lexemes.
fn seam(editor: &mut Editor) -> usize {
    match editor.span(spans::lexeme).filter(|_| !editor.random.one_in(4)) {
        Some(lexeme) => [lexeme.start, lexeme.end][editor.random.below(2)],
        None => editor.gap(),
    }
}

fn insert_at_seam(editor: &mut Editor, text: &[u8]) -> Option<()> {
    let at = seam(editor);
    let space: &[u8] = if !editor.is_string && editor.random.one_in(3) { b" " } else { b"" };
    editor.insert(at, &[space, text, space].concat())
}

pub(in crate::format) fn insert_atom(editor: &mut Editor) -> Option<()> {
    let atom = invent::atom(editor.material, editor.random);
    insert_at_seam(editor, &atom)
}

fn expression(editor: &mut Editor) -> Vec<u8> {
    if editor.random.one_in(6) {
        return editor.material.listed(WordList::Literals, editor.random).into();
    }
    invent::expression(editor.material, editor.random.below(3), editor.random)
}

pub(in crate::format) fn replace_operand(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::operand)?;
    let new = if editor.random.one_in(2) { expression(editor) } else { invent::atom(editor.material, editor.random) };
    editor.replace(range, &new)
}

/// `a` becomes `a+b`, or `a,b`: one more item of an expression or a list.
pub(in crate::format) fn extend_operand(editor: &mut Editor) -> Option<()> {
    let end = editor.span(spans::operand)?.end;
    let joint = if editor.random.one_in(3) {
        editor.material.listed(WordList::Separators, editor.random).into()
    } else {
        invent::operator(editor.material, editor.random)
    };
    let operand = expression(editor);
    editor.insert(end, &[joint, operand].concat())
}

pub(in crate::format) fn wrap(editor: &mut Editor) -> Option<()> {
    let mut range = editor.span(spans::unit)?;
    range.end -= usize::from(editor.bytes[range.end - 1] == b'\n');
    let [opener, closer] = invent::brackets(editor.material, editor.random);
    let depth = if editor.random.one_in(16) { repetitions(editor, 2) } else { 1 };
    let name = if editor.random.one_in(3) { invent::word(editor.material, editor.random) } else { Vec::new() };
    let wrapped = [name, opener.repeat(depth), editor.bytes[range.clone()].into(), closer.repeat(depth)].concat();
    editor.replace(range, &wrapped)
}

pub(in crate::format) fn refill_group(editor: &mut Editor) -> Option<()> {
    let group = editor.span(spans::group)?;
    let new = match editor.random.below(6) {
        0 => Vec::new(),
        1 | 2 => expression(editor),
        3 => editor.borrow(spans::group).map(|other| other[1..other.len() - 1].into())?,
        _ => editor.borrow(spans::unit)?.into(),
    };
    editor.replace(group.start + 1..group.end - 1, &new)
}

pub(in crate::format) fn delete_unit(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::unit)?;
    editor.replace(range, &[])
}

pub(in crate::format) fn repeat_unit(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::unit)?;
    let times = repetitions(editor, range.len());
    editor.insert(range.end, &editor.bytes[range].repeat(times))
}

pub(in crate::format) fn swap_units(editor: &mut Editor) -> Option<()> {
    let finder = [spans::line, spans::operand, spans::unit][editor.random.below(3)];
    let (one, other) = (editor.span(finder)?, editor.span(finder)?);
    let (first, second) = if one.start < other.start { (one, other) } else { (other, one) };
    let between = editor.bytes.get(first.end..second.start)?;
    let swapped = [&editor.bytes[second.clone()], between, &editor.bytes[first.clone()]].concat();
    editor.replace(first.start..second.end, &swapped)
}

pub(in crate::format) fn insert_borrowed_unit(editor: &mut Editor) -> Option<()> {
    let unit = editor.borrow(spans::unit)?;
    insert_at_seam(editor, unit)
}

pub(in crate::format) fn replace_with_borrowed_unit(editor: &mut Editor) -> Option<()> {
    let finder = [spans::line, spans::group, spans::phrase, spans::operand][editor.random.below(4)];
    let (range, new) = (editor.span(finder)?, editor.borrow(finder)?);
    editor.replace(range, new)
}

/// Before or after a line. In an argument, statements are often parted by `;` instead.
fn insert_line(editor: &mut Editor, line: &[u8]) -> Option<()> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let separator: &[u8] = if editor.random.one_in(if editor.is_string { 2 } else { 12 }) { b";" } else { b"\n" };
    let beside = editor.span(spans::line).unwrap_or(0..0);
    let at = [beside.start, beside.end][editor.random.below(2)];
    let starts_a_line = at == 0 || editor.bytes[at - 1] == b'\n';
    editor.insert(at, &if starts_a_line { [line, separator] } else { [separator, line] }.concat())
}

pub(in crate::format) fn insert_borrowed_line(editor: &mut Editor) -> Option<()> {
    let line = editor.borrow(spans::line)?;
    insert_line(editor, line)
}

pub(in crate::format) fn insert_new_line(editor: &mut Editor) -> Option<()> {
    let line = match editor.random.below(4) {
        0 => (0..editor.random.below(4)).flat_map(|_| invent::atom(editor.material, editor.random)).collect(),
        1 => (0..1 + editor.random.below(2)).map(|_| invent::character(editor.random)).collect(),
        _ => invent::expression(editor.material, 1 + editor.random.below(2), editor.random),
    };
    insert_line(editor, &line)
}

/// Only in a text with signs of such a language, or now and then.
pub(in crate::format) fn insert_statement(editor: &mut Editor) -> Option<()> {
    let is_code = !editor.is_string && editor.bytes.iter().take(spans::REACH).any(|byte| b"=(".contains(byte));
    if !is_code && !editor.random.one_in(8) {
        return insert_new_line(editor);
    }
    let statement = statement(editor.bytes, editor.material, 1 + editor.random.below(2), editor.random);
    insert_line(editor, &statement)
}

/// Makes two operands equal, as a use and its definition are, or both sides of a comparison.
pub(in crate::format) fn echo_operand(editor: &mut Editor) -> Option<()> {
    let (from, to) = (editor.span(spans::operand)?, editor.span(spans::operand)?);
    let operand = editor.bytes[from].to_vec();
    editor.replace(to, &operand)
}

pub(in crate::format) fn change_line_end(editor: &mut Editor) -> Option<()> {
    let end = if editor.random.one_in(3) { editor.bytes.len() } else { editor.span(spans::line)?.end };
    let start = end - usize::from(editor.bytes[..end].ends_with(b"\n"));
    let new = editor.material.listed(WordList::LineEnds, editor.random);
    editor.replace(start..end, new)
}
