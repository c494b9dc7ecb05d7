//! Writing for people: results to stdout, progress to stderr, and other programs' text made harmless.

mod figures;
mod screen;

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::time::{Duration, Instant};

use serde_json::Value;

pub(crate) use figures::{grouped, percent, short_duration};
use screen::is_screen;
pub(crate) use screen::{Colour, Palette, Screen};

/// Prints a line of results. Unlike `println!`, it does not panic when the reader has gone away.
pub(crate) fn result(line: impl Display) {
    let _ = writeln!(io::stdout().lock(), "{line}");
}

/// Prints a remark on stderr, over any progress line.
pub(crate) fn note(line: impl Display) {
    let _ = writeln!(io::stderr().lock(), "{}{line}", erase_progress());
}

/// The cursor rests where the progress begins, so this erases all of it. It steps aside first, because tmux moves a
/// screen that is erased from its top left corner into the scrollback.
fn erase_progress() -> &'static str {
    if is_screen(&io::stderr()) { "\r\x1b[K\x1b[C\x1b[J\r" } else { "" }
}

/// Bytes as one line of text, with everything that a terminal would act on spelled out.
pub(crate) fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            match character {
                '\n' | '\r' | '\t' => text.extend(character.escape_default()),
                _ if character.is_ascii_control() => drop(write!(text, "\\x{:02x}", character as u32)),
                _ if character.is_control() || reorders_text => text.extend(character.escape_unicode()),
                _ => text.push(character),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

pub(crate) fn printable_path(path: &std::path::Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Like `printable`, but line breaks stay.
pub(crate) fn printable_lines(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().split(|byte| *byte == b'\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// The start of `bytes` in quotes, and their number if there are more than `limit`.
pub(crate) fn excerpt(bytes: &[u8], limit: usize) -> String {
    match bytes.get(..limit).filter(|_| bytes.len() > limit) {
        Some(start) => format!("\"{}\"... ({} bytes)", printable(start), bytes.len()),
        None => format!("\"{}\"", printable(bytes)),
    }
}

/// Many JSON readers keep numbers as doubles, so one beyond 2^53 goes as a string.
pub(crate) fn json_integer(number: impl Into<i128>) -> Value {
    let number = number.into();
    if number.unsigned_abs() <= 1 << 53 { Value::from(number as i64) } else { Value::from(number.to_string()) }
}

/// Progress that is redrawn in a terminal, and repeated now and then in a log.
pub(crate) struct ProgressLine {
    in_terminal: bool,
    shown: Instant,
}

impl ProgressLine {
    const TERMINAL_INTERVAL: Duration = Duration::from_millis(250);
    const LOG_INTERVAL: Duration = Duration::from_secs(5);

    pub(crate) fn new() -> Self {
        let in_terminal = is_screen(&io::stderr());
        let now = Instant::now();
        // A log gets its first line after a second, so that a short run shows one too.
        let shown = now.checked_sub(Self::LOG_INTERVAL - Duration::from_secs(1)).unwrap_or(now);
        Self { in_terminal, shown }
    }

    /// Shows `line` if one is due. In a terminal it may be several, as long as they fit the screen.
    pub(crate) fn update(&mut self, line: impl FnOnce() -> String) {
        let interval = if self.in_terminal { Self::TERMINAL_INTERVAL } else { Self::LOG_INTERVAL };
        if self.shown.elapsed() < interval {
            return;
        }
        self.shown = Instant::now();
        if self.in_terminal {
            // Wrapping is off while it is drawn: a wrapped line could not be erased.
            let text = line();
            let (back, lines) = ("\x1b[A".repeat(text.matches('\n').count()), text.replace('\n', "\n\x1b[K"));
            let _ = io::stderr().write_all(format!("\r\x1b[?7l\x1b[K{lines}\n\x1b[J\x1b[?7h\x1b[A{back}").as_bytes());
        } else {
            note(line());
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        let _ = write!(io::stderr().lock(), "{}", erase_progress());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_sequences_and_bad_bytes_become_text() {
        assert_eq!(printable(b"a\x1b[2J\r\n\xff\xc2\x9b\xe2\x80\xae\xc3\xa9"), r"a\x1b[2J\r\n\xff\u{9b}\u{202e}é");
    }

    #[test]
    fn integers_that_a_double_would_round_are_strings() {
        assert_eq!(json_integer(1u64 << 53), Value::from(1u64 << 53));
        assert_eq!(json_integer(-(1i64 << 53) - 1), Value::from("-9007199254740993"));
    }
}
