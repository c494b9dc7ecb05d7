//! Making a test from another by a cut, or by new bytes for one of its slots.

use alloc::vec::Vec;
use spandrel_context::{Part, Piece};

use super::{limits::STRING_BYTES, random::Random};
use crate::rewrite::{Rewrite, Slot};
use crate::shrink::Cut;
use crate::system_test::{SystemTest, Vary};

/// With `STRING_BYTES` for the whole list, this keeps a command line well within what the kernel takes.
const MAX_ARGUMENTS: usize = 1024;

impl Cut {
    /// The test without what this cuts. A cut that is out of range removes nothing.
    pub fn applied_to(self, test: &SystemTest) -> SystemTest {
        let mut shorter = test.clone();
        match self {
            Cut::Argument(index) if (index as usize) < test.args.len() => drop(shorter.args.remove(index as usize)),
            Cut::File(index) if (index as usize) < test.files.len() => drop(shorter.files.remove(index as usize)),
            Cut::Argument(_) | Cut::File(_) => {}
            Cut::Bytes(Piece { part, offset, length }) => {
                if let Some(bytes) = shorter.part_mut(part) {
                    let end = bytes.len().min(offset as usize + length as usize);
                    bytes.drain(end.min(offset as usize)..end);
                }
            }
        }
        shorter
    }
}

impl Slot {
    /// What an outside mutator may change. Parts that are empty or `unread` are offered only if nothing else is.
    pub fn all(test: &SystemTest, vary: Vary, unread: &[Part]) -> Vec<Slot> {
        let parts = test.varying_parts(vary);
        let as_lines = vary.args && test.args.iter().skip(test.fixed as usize).all(|arg| !arg.contains(&b'\n'));
        let single = parts.into_iter().filter(|part| !(as_lines && matches!(part, Part::Arg(_))));
        let slots: Vec<Slot> = single.map(Slot::Part).chain(as_lines.then_some(Slot::Arguments)).collect();
        let is_read = |slot: &Slot| !matches!(slot, Slot::Part(part) if unread.contains(part));
        let has_bytes = |slot: &Slot| matches!(slot, Slot::Part(_)) || !slot.read(test).is_empty();
        preferring(preferring(slots, is_read), has_bytes)
    }

    /// Where a grammar's sentence goes: content that the program reads, else the arguments.
    pub(crate) fn for_sentence(test: &SystemTest, vary: Vary, unread: &[Part], random: &mut Random) -> Option<Slot> {
        let content = test.varying_parts(Vary { args: false, env: false, ..vary });
        let read: Vec<Slot> = content.into_iter().filter(|part| !unread.contains(part)).map(Slot::Part).collect();
        let slots = if read.is_empty() { Slot::all(test, vary, unread) } else { read };
        random.pick(&slots).copied()
    }

    pub fn read(self, test: &SystemTest) -> Vec<u8> {
        match self {
            Slot::Arguments => {
                test.args.iter().skip(test.fixed as usize).flat_map(|arg| arg.iter().chain(b"\n")).copied().collect()
            }
            Slot::Part(part) => test.part(part).unwrap_or_default().into(),
        }
    }
}

fn preferring(slots: Vec<Slot>, is_good: impl Fn(&Slot) -> bool) -> Vec<Slot> {
    let good: Vec<Slot> = slots.iter().copied().filter(is_good).collect();
    if good.is_empty() { slots } else { good }
}

/// As in C, a string ends at its first NUL.
fn c_string(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().copied().take_while(|byte| *byte != 0).take(STRING_BYTES / 2).collect()
}

impl Rewrite {
    pub fn applied_to(&self, parent: &SystemTest) -> SystemTest {
        let mut test = parent.clone();
        match self.slot {
            Slot::Arguments => {
                let text = &self.bytes[..self.bytes.len().min(STRING_BYTES)];
                let lines = text.split_inclusive(|byte| *byte == b'\n').take(MAX_ARGUMENTS);
                test.args.truncate(test.fixed as usize);
                test.args.extend(lines.map(|line| c_string(line.strip_suffix(b"\n").unwrap_or(line))));
            }
            Slot::Part(part) => {
                if let Some(bytes) = test.part_mut(part) {
                    let is_string = matches!(part, Part::Arg(_) | Part::Env(_));
                    *bytes = if is_string { c_string(&self.bytes) } else { self.bytes.clone() };
                }
            }
        }
        test
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARY: Vary = Vary { args: true, stdin: true, files: true, env: false, request: false };

    fn test(args: &[&str]) -> SystemTest {
        SystemTest { args: args.iter().map(|arg| Vec::from(*arg)).collect(), fixed: 1, ..SystemTest::default() }
    }

    #[test]
    fn a_slot_that_is_written_back_changes_nothing() {
        for args in [&["fixed"][..], &["fixed", "", "-a", ""], &["fixed", "two\nlines", "b"]] {
            let test = test(args);
            for slot in Slot::all(&test, VARY, &[]) {
                assert_eq!(Rewrite { slot, bytes: slot.read(&test) }.applied_to(&test), test);
            }
        }
    }

    #[test]
    fn any_bytes_make_a_command_line_that_can_run() {
        let rewritten = |bytes: &[u8]| Rewrite { slot: Slot::Arguments, bytes: bytes.into() }.applied_to(&test(&["x"]));
        assert_eq!(rewritten(b"a\0b\n\nc"), test(&["x", "a", "", "c"]));
        assert_eq!(rewritten(&b"\n".repeat(1 << 20)).args.len(), 1 + MAX_ARGUMENTS);
        assert!(rewritten(&b"a".repeat(1 << 20)).args[1].len() <= STRING_BYTES);
    }

    #[test]
    fn a_sentence_goes_where_the_program_looks() {
        let slot = |unread: &[Part]| Slot::for_sentence(&test(&["x", "1+2"]), VARY, unread, &mut Random::new(1, 1));
        assert_eq!(slot(&[]), Some(Slot::Part(Part::Stdin)));
        assert_eq!(slot(&[Part::Stdin]), Some(Slot::Arguments));
    }
}
