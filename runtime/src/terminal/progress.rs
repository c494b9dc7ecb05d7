//! Progress on stderr, which notes can be written over.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use super::note;
use super::screen::is_screen;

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

/// The cursor rests where the progress begins, so this erases all of it. It steps aside first, because tmux moves a
/// screen that is erased from its top left corner into the scrollback.
pub(super) fn erase_progress() -> &'static str {
    if is_screen(&io::stderr()) { "\r\x1b[K\x1b[C\x1b[J\r" } else { "" }
}
