//! Shortening a mutant before it is kept. Unlike an alarm's test it will be a parent, so it keeps some context around
//! what is new in it, and gets only a few runs.

use alloc::vec::Vec;

use spandrel_context::{Part, Piece};

use crate::shrink::Cut;
use crate::system_test::{SystemTest, Vary};

/// A part of this size is left alone, and so is a dialogue with this much for each message.
const SHORT_BYTES: usize = 16;
const SHORT_MESSAGE_BYTES: usize = 64;
const LONG_BYTES: usize = 256;
const FEW_ARGUMENTS: usize = 6;
const FEW_MESSAGES: usize = 4;
const MAX_TRIALS: u32 = 20;
/// The smallest cut is this fraction of its part.
const FINEST_FRACTION: usize = 8;

/// Tries at most `trials` cuts, and keeps those for which `still_finds` holds.
pub fn trim<E>(
    mut test: SystemTest,
    vary: Vary,
    trials: u32,
    mut still_finds: impl FnMut(Cut, &SystemTest) -> Result<bool, E>,
) -> Result<SystemTest, E> {
    let mut trials_left = trials.min(MAX_TRIALS);
    let mut attempt = |test: &mut SystemTest, cut: Cut| {
        let Some(left) = trials_left.checked_sub(1) else { return Ok(false) };
        trials_left = left;
        let shorter = cut.made_in(test);
        let is_kept = still_finds(cut, &shorter)?;
        if is_kept {
            *test = shorter;
        }
        Ok(is_kept)
    };
    if vary.request && !test.breaks.is_empty() {
        // Cuts across messages would only garble them.
        for message in Vec::from_iter(test.message_ranges()).into_iter().rev() {
            if test.breaks.len() >= FEW_MESSAGES {
                attempt(&mut test, bytes(Part::Request, message.start, message.len()))?;
            }
        }
        if test.request.len() <= SHORT_MESSAGE_BYTES * (1 + test.breaks.len()) {
            return Ok(test);
        }
    }
    let length_of = |test: &SystemTest, part: Part| test.part(part).map_or(0, <[u8]>::len);
    let mut parts = test.varying_parts(vary);
    parts.sort_by_key(|part| core::cmp::Reverse(length_of(&test, *part)));
    for part in parts {
        // Most growth is one run of repeats, which the first cut removes at a stroke if it does not matter.
        let (whole, rim) = (length_of(&test, part), SHORT_BYTES / 2);
        if whole > LONG_BYTES {
            attempt(&mut test, bytes(part, rim, whole - 2 * rim))?;
        }
        let mut length = length_of(&test, part) / 2;
        while length_of(&test, part) > SHORT_BYTES && length >= length_of(&test, part) / FINEST_FRACTION {
            let mut end = length_of(&test, part);
            while end >= length && length_of(&test, part) >= length + rim {
                end -= length;
                attempt(&mut test, bytes(part, end, length))?;
            }
            length /= 2;
        }
    }
    for index in (test.fixed..test.args.len() as u32).rev() {
        if vary.args && test.args.len() - test.fixed as usize > FEW_ARGUMENTS {
            attempt(&mut test, Cut::Argument(index))?;
        }
    }
    Ok(test)
}

fn bytes(part: Part, offset: usize, length: usize) -> Cut {
    Cut::Bytes(Piece { part, offset: offset as u32, length: length as u32 })
}

#[cfg(test)]
mod tests {
    use alloc::vec;

    use super::*;

    fn trimmed(stdin: Vec<u8>, trials: u32) -> (Vec<u8>, u32) {
        let (test, mut tried) = (SystemTest { stdin, ..SystemTest::default() }, 0);
        let result = trim(test, Vary { stdin: true, ..Vary::default() }, trials, |_, test| {
            tried += 1;
            Ok::<_, ()>(test.stdin.contains(&b'X'))
        });
        (result.unwrap().stdin, tried)
    }

    #[test]
    fn a_long_part_becomes_short_wherever_its_news_is() {
        for at in (0..4000).step_by(97) {
            let mut stdin = vec![b'.'; 4000];
            stdin[at] = b'X';
            let (short, _) = trimmed(stdin, MAX_TRIALS);
            assert!(short.contains(&b'X') && short.len() <= 2 * SHORT_BYTES, "{at}: {} bytes", short.len());
        }
    }

    #[test]
    fn a_short_part_costs_no_run_and_the_budget_holds() {
        assert_eq!(trimmed(vec![b'X'; SHORT_BYTES], 9).1, 0);
        assert_eq!(trimmed(vec![b'.'; 4000], 9).1, 9);
    }
}
