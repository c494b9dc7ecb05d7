//! Edits that know nothing of syntax.

use alloc::{vec, vec::Vec};

use super::{editor::Editor, invent, spans};

fn any_byte(editor: &mut Editor) -> u8 {
    if editor.is_text != editor.random.one_in(6) {
        invent::character(editor.random)
    } else {
        editor.random.bits() as u8
    }
}

pub(in crate::format) fn flip_bit(editor: &mut Editor) -> Option<()> {
    let at = editor.span(spans::byte)?.start;
    editor.bytes[at] ^= 1 << editor.random.below(8);
    Some(())
}

pub(in crate::format) fn set_byte(editor: &mut Editor) -> Option<()> {
    let at = editor.span(spans::byte)?.start;
    editor.bytes[at] = any_byte(editor);
    Some(())
}

pub(in crate::format) fn insert_bytes(editor: &mut Editor) -> Option<()> {
    let count = [1, 1, 1, 1, 2, 2, 3, 8][editor.random.below(8)];
    let bytes: Vec<u8> = (0..count).map(|_| any_byte(editor)).collect();
    let at = editor.gap();
    editor.insert(at, &bytes)
}

/// Rewrites a field of 1, 2, 4 or 8 bytes in either byte order. `change` gets its value and its width in bits.
fn change_integer(editor: &mut Editor, change: impl FnOnce(u64, usize) -> u64) -> Option<()> {
    let width = if editor.is_text { 1 } else { [1, 1, 2, 2, 4, 4, 4, 8][editor.random.below(8)] };
    let at = editor.random.below(editor.bytes.len().checked_sub(width)? + 1);
    let at = if editor.random.one_in(2) { at - at % width } else { at };
    let (field, is_big_endian) = (&mut editor.bytes[at..at + width], editor.random.one_in(3));
    if is_big_endian {
        field.reverse();
    }
    let value = field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    field.copy_from_slice(&change(value, width * 8).to_le_bytes()[..width]);
    if is_big_endian {
        field.reverse();
    }
    Some(())
}

pub(in crate::format) fn add_to_integer(editor: &mut Editor) -> Option<()> {
    let reach = [1, 4, 35][editor.random.below(3)];
    let step = (1 + editor.random.below(reach) as i64) * if editor.random.one_in(2) { 1 } else { -1 };
    change_integer(editor, |value, _| value.wrapping_add_signed(step))
}

pub(in crate::format) fn set_integer(editor: &mut Editor) -> Option<()> {
    let (choice, bit, nudge) = (editor.random.below(5), editor.random.below(64), editor.random.below(3) as i64 - 1);
    let length = editor.bytes.len() as u64;
    change_integer(editor, |_, bits| {
        [0, 1 << (bits - 1), 1 << (bit % bits), bit as u64, length][choice].wrapping_add_signed(nudge)
    })
}

pub(in crate::format) fn delete(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::chunk)?;
    editor.replace(range, &[])
}

pub(in crate::format) fn copy(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::chunk)?;
    let chunk = editor.bytes[range].to_vec();
    editor.put(&chunk)
}

/// Mostly a few; now and then enough bytes to outgrow a program's buffers.
pub(super) fn repetitions(editor: &mut Editor, length: usize) -> usize {
    let bytes = match editor.random.below(64) {
        0 => 70_000,
        1..4 => 9_000,
        4..20 => 300,
        _ => 4 * length,
    };
    1 + editor.random.below(bytes / length.max(1))
}

pub(in crate::format) fn repeat(editor: &mut Editor) -> Option<()> {
    let range = editor.span(spans::chunk)?;
    let times = repetitions(editor, range.len());
    editor.insert(range.end, &editor.bytes[range].repeat(times))
}

pub(in crate::format) fn fill(editor: &mut Editor) -> Option<()> {
    let byte = [0, 0xff, any_byte(editor), any_byte(editor)][editor.random.below(4)];
    let run = vec![byte; repetitions(editor, 1)];
    editor.put(&run)
}

pub(in crate::format) fn swap(editor: &mut Editor) -> Option<()> {
    let (first, second) = (editor.span(spans::byte)?, editor.span(spans::byte)?);
    editor.bytes.swap(first.start, second.start);
    Some(())
}

pub(in crate::format) fn truncate(editor: &mut Editor) -> Option<()> {
    let at = editor.span(spans::byte)?.start;
    let range = if editor.random.one_in(4) { 0..at + 1 } else { at..editor.bytes.len() };
    editor.replace(range, &[])
}

pub(in crate::format) fn put_token(editor: &mut Editor) -> Option<()> {
    let token = editor.material.keyword(editor.random)?;
    editor.put(token)
}

pub(in crate::format) fn splice(editor: &mut Editor) -> Option<()> {
    let chunk = editor.borrow(spans::chunk)?;
    editor.put(chunk)
}

/// Our head and another part's tail. Cut at one offset, two relatives keep their fields in place.
pub(in crate::format) fn cross_over(editor: &mut Editor) -> Option<()> {
    let other = editor.material.part(editor.is_string, editor.random);
    let at = editor.gap();
    let from = if editor.random.one_in(2) { at } else { editor.random.below(other.len()) };
    editor.replace(at..editor.bytes.len(), other.get(from..)?)
}
