//! What a difference looks like from the two answers alone. That is cheap enough to tell for every quick run.

use std::borrow::Cow;

use spandrel_core::alarm::Difference;
use spandrel_core::edit::common_prefix;
use spandrel_core::outcome::Ending;
use spandrel_core::partition::Key;
use spandrel_core::system_test::{SystemTest, Vary};

use super::Answer;
use super::noise::words;
use super::rules::{NAME, Rules};
use crate::names::ending_name;
use crate::program::contains;

const MAX_REASON_WORDS: usize = 10;
const MESSAGE_BYTES: usize = 400;
/// Texts that differ in more words than this all look alike.
const COUNTED_WORDS: usize = 4;

/// A text as each side has it, if it has.
type Sides<'a> = [Option<Cow<'a, [u8]>>; 2];

impl Rules {
    /// The first message of the side that refuses, without what it quotes of the test.
    pub(super) fn reason(&self, test: &SystemTest, own: &Answer, other: &Answer) -> Vec<String> {
        let refusal = if own.is_success() { other } else { own };
        if let Ending::Signalled { .. } = refusal.ending {
            return vec![ending_name(refusal.ending)];
        }
        let stderr = self.without_ignored(&refusal.stderr);
        let mut lines = stderr.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
        let line = match stderr.starts_with(b"Traceback") {
            true => lines.next_back(),
            false => lines.min_by_key(|line| contains(&line.to_ascii_lowercase(), b"warning:")),
        };
        let line = line.unwrap_or_default();
        let message = self.without_names(line[..line.len().min(MESSAGE_BYTES)].into());
        let message = without_quotations(&String::from_utf8_lossy(&message), line.len() > MESSAGE_BYTES);
        let parts = test.varying_parts(Vary::ALL).into_iter().filter_map(|part| test.part(part));
        let parts = Vec::from_iter(parts.chain(self.values.iter().map(Vec::as_slice)));
        let is_own_word = |word: &&str| {
            word.len() > 1
                && word.bytes().all(|byte| byte.is_ascii_alphabetic())
                && word.as_bytes() != NAME
                && !parts.iter().any(|part| contains(part, word.as_bytes()))
        };
        let all = message.split(|letter: char| !letter.is_ascii_alphanumeric());
        all.filter(is_own_word).take(MAX_REASON_WORDS).map(String::from).collect()
    }

    /// The name of the first file or stream that differs, and what is expected and what is given there.
    pub(super) fn first_unequal<'a>(
        &self,
        difference: Difference,
        test: &'a SystemTest,
        own: &'a Answer,
        other: &'a Answer,
    ) -> Option<(Cow<'a, [u8]>, Sides<'a>)> {
        let Difference::In(aspect) = difference else {
            return Some((
                Cow::default(),
                [self.input(test)?, other.product().bytes].map(|text| Some(self.without_ignored(text))),
            ));
        };
        let (mut old, mut new) = (self.texts(aspect, other), self.texts(aspect, own));
        let name = old.keys().chain(new.keys()).find(|name| old.get(*name) != new.get(*name))?.clone();
        let sides = [old.remove(&name), new.remove(&name)];
        Some((name, sides))
    }

    pub(super) fn looks(&self, difference: Difference, test: &SystemTest, own: &Answer, other: &Answer) -> Key {
        if difference.is_refusal() {
            return Key::EMPTY.then_bytes(self.reason(test, own, other).join(" ").as_bytes());
        }
        let Some((_, [Some(old), Some(new)])) = self.first_unequal(difference, test, own, other) else {
            return Key::EMPTY;
        };
        let same = common_prefix(&old, &new);
        // Output that always varies must not look like a difference beside it.
        let has_as_many_words = words(&old[same..]).count() == words(&new[same..]).count();
        let unequal = words(&old[same..]).zip(words(&new[same..])).filter(|(one, other)| one != other);
        let count = if has_as_many_words { unequal.take(COUNTED_WORDS).count() } else { usize::MAX };
        [old.get(same), new.get(same)].into_iter().map(class).fold(Key::EMPTY.then(count as u64), Key::then)
    }
}

fn class(byte: Option<&u8>) -> u64 {
    match byte {
        None => 0,
        Some(byte) if byte.is_ascii_whitespace() => 1,
        Some(byte) if byte.is_ascii_digit() => 2,
        Some(byte) if byte.is_ascii_graphic() => 3,
        Some(_) => 4,
    }
}

/// A quotation may hold quotes itself, or go on in the next line. An apostrophe within a word opens none.
fn without_quotations(message: &str, is_cut: bool) -> String {
    const QUOTES: [char; 7] = ['\'', '"', '`', '‘', '’', '“', '”'];
    let is_in_word = |at: usize| message[..at].ends_with(|letter: char| letter.is_ascii_alphabetic());
    let Some((start, _)) = message.match_indices(QUOTES).find(|(at, _)| !is_in_word(*at)) else {
        return message.into();
    };
    let end = message.rfind(QUOTES).filter(|end| *end > start && !is_cut).unwrap_or(message.len());
    let (before, after) = (&message[..start], message[end..].trim_start_matches(QUOTES));
    // In `bad width: '0': out of range`, the second colon only leads to a detail.
    let is_detail = after.starts_with(':') && before.split_whitespace().count() > 1;
    format!("{before} {}", if is_detail { "" } else { after })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_message_loses_its_quotation_and_the_detail_after_it() {
        for (message, is_cut, left) in [
            ("x: range 'a'-'b' is reversed", false, "x: range is reversed"),
            ("x: bad width: '0': Out of range", false, "x: bad width:"),
            ("x: 'name': Is a directory", false, "x: : Is a directory"),
            ("x: can't use 'it", false, "x: can't use"),
            ("x: extra operand 'long`text", true, "x: extra operand"),
        ] {
            let words = super::without_quotations(message, is_cut);
            assert_eq!(Vec::from_iter(words.split_whitespace()).join(" "), left);
        }
    }
}
