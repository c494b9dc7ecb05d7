//! What a server has answered: as words for the mutator, and as text for a report.

use spandrel_core::system_test::SystemTest;

use crate::program::Secrets;
use crate::terminal::excerpt;

const SHOWN_BYTES: usize = 300;
const SHOWN_MESSAGES: usize = 100;
const WORD_BYTES: std::ops::RangeInclusive<usize> = 4..=64;
const SEARCHED_BYTES: usize = 64 << 10;
const MAX_WORDS: usize = 256;

/// The words of the replies that the client has not said itself. Those with digits, as tickets have, come first.
pub(super) fn words(test: &SystemTest, replies: &[u8]) -> Vec<Vec<u8>> {
    let is_border = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-+/".contains(byte);
    let words = replies[..replies.len().min(SEARCHED_BYTES)].split(is_border);
    let said = &test.request[..test.request.len().min(SEARCHED_BYTES)];
    let is_news = |word: &&[u8]| WORD_BYTES.contains(&word.len()) && memchr::memmem::find(said, word).is_none();
    let mut words: Vec<_> = words.filter(is_news).take(MAX_WORDS).map(Vec::from).collect();
    words.sort_by_key(|word| !word.iter().any(u8::is_ascii_digit));
    words
}

/// A title and a text. `replies` begins with what came before the first message.
pub(super) fn dialogue(test: &SystemTest, replies: &[Vec<u8>], secrets: &Secrets) -> (String, String) {
    let line = |mark: &str, bytes: &[u8]| format!("{mark} {}", excerpt(&secrets.hide(bytes.to_vec()), SHOWN_BYTES));
    let reply = |index: usize| replies.get(index).filter(|reply| !reply.is_empty()).map(|reply| line("<", reply));
    let mut lines = Vec::from_iter(reply(0));
    for (number, message) in (1..=SHOWN_MESSAGES).zip(test.messages()) {
        lines.push(line(if number < replies.len() { ">" } else { "not sent:" }, message));
        lines.extend(reply(number));
    }
    lines.extend(test.messages().nth(SHOWN_MESSAGES).map(|_| "and more".into()));
    ("The dialogue (> to the server, < from it)".into(), lines.join("\n"))
}
