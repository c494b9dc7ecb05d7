//! Shortening a test, one cut at a time, for as long as it keeps failing the same way.

use alloc::vec::Vec;
use core::ops::Range;
use serde::{Deserialize, Serialize};
use spandrel_context::{Part, Piece};

use crate::system_test::{SystemTest, Vary};

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Argument(u32),
    File(u32),
    Bytes(Piece),
}

/// Tries at most `trials` cuts, large ones first, and keeps those for which `still_fails` holds.
pub fn shrink<E>(
    test: SystemTest,
    vary: Vary,
    trials: u32,
    mut still_fails: impl FnMut(Cut, &SystemTest) -> Result<bool, E>,
) -> Result<SystemTest, E> {
    shrink_while(test, vary, trials, |cut, shorter| still_fails(cut, shorter).map(Some))
}

/// The same, but it also ends once `still_fails` gives no answer.
pub fn shrink_while<E>(
    mut test: SystemTest,
    vary: Vary,
    trials: u32,
    mut still_fails: impl FnMut(Cut, &SystemTest) -> Result<Option<bool>, E>,
) -> Result<SystemTest, E> {
    let mut trials_left = trials;
    let mut attempt = |test: &mut SystemTest, cut: Cut| {
        let Some(left) = trials_left.checked_sub(1) else { return Ok(None) };
        trials_left = left;
        let shorter = cut.made_in(test);
        let Some(kept) = still_fails(cut, &shorter)? else { return Ok(None) };
        if kept {
            *test = shorter;
        }
        Ok(Some(kept))
    };
    if vary.args {
        for index in (test.fixed..test.args.len() as u32).rev() {
            attempt(&mut test, Cut::Argument(index))?;
        }
    }
    if vary.files {
        for index in (0..test.files.len() as u32).rev().take(trials as usize / 4) {
            attempt(&mut test, Cut::File(index))?;
        }
    }
    if vary.request && !test.breaks.is_empty() {
        for Range { start, end } in Vec::from_iter(test.message_ranges()).into_iter().rev() {
            let message = Piece { part: Part::Request, offset: start as u32, length: (end - start) as u32 };
            attempt(&mut test, Cut::Bytes(message))?;
        }
    }
    let parts: Vec<Part> = test.varying_parts(vary);
    let length_of = |test: &SystemTest, part| test.part(part).map_or(0, <[u8]>::len) as u32;
    let longest = parts.iter().map(|part| length_of(&test, *part)).max().unwrap_or(0);
    for length in (0..=longest.next_power_of_two().ilog2()).rev().map(|power| 1 << power) {
        for &part in &parts {
            let mut offset = 0;
            // A part that is much shorter than the cut has been tried whole already.
            while offset < length_of(&test, part) && length < 2 * length_of(&test, part) {
                match attempt(&mut test, Cut::Bytes(Piece { part, offset, length }))? {
                    None => return Ok(test),
                    Some(true) => {}
                    Some(false) => offset += length,
                }
            }
        }
    }
    Ok(test)
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;
    use crate::system_test::{FileKind, TestFile};

    fn shrunk(trials: u32) -> (SystemTest, u32) {
        let stdin = [vec![b'.'; 3000], b"X".into(), vec![b'.'; 999], b"Y..".into()].concat();
        let args = ["fixed", "noise", "a-kb", "more"].map(|arg| arg.as_bytes().to_vec()).into();
        let file = |name: &str| TestFile { path: name.into(), kind: FileKind::Plain, bytes: b"..Z.".into() };
        let test = SystemTest { args, fixed: 1, stdin, files: vec![file("idle"), file("read")], ..Default::default() };
        let mut tried = 0;
        let vary = Vary { args: true, stdin: true, files: true, ..Default::default() };
        let result = shrink(test, vary, trials, |_, test| {
            tried += 1;
            let has_option = test.args.iter().any(|arg| arg.windows(2).any(|pair| pair == b"-k"));
            let has_file = test.files.iter().any(|file| file.path == b"read" && file.bytes.contains(&b'Z'));
            Ok::<_, ()>(has_option && has_file && test.stdin.contains(&b'X') && test.stdin.contains(&b'Y'))
        });
        (result.unwrap(), tried)
    }

    #[test]
    fn only_what_the_failure_needs_is_left() {
        let (test, _) = shrunk(200);
        assert_eq!(test.args, [&b"fixed"[..], b"-k"]);
        assert_eq!(test.stdin, b"XY");
        assert_eq!(test.files, [TestFile { path: "read".into(), kind: FileKind::Plain, bytes: "Z".into() }]);
    }

    #[test]
    fn the_budget_holds() {
        assert_eq!(shrunk(5).1, 5);
    }
}
