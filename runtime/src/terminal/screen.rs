//! What the terminal can show: its size, colours and characters.

use std::env;
use std::io::{self, IsTerminal};

/// For a terminal that does not tell its size.
const USUAL_SIZE: (u16, u16) = (80, 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Colour {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

#[derive(Clone, Copy)]
pub(crate) struct Palette {
    has_colour: bool,
}

impl Palette {
    pub(crate) fn of(stream: &impl IsTerminal) -> Self {
        Self { has_colour: is_screen(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) }
    }

    pub(crate) fn paint(self, colour: Colour, text: impl AsRef<str>) -> String {
        let text = text.as_ref();
        if self.has_colour && colour != Colour::Plain {
            format!("\x1b[{}m{text}\x1b[0m", colour as u8)
        } else {
            text.into()
        }
    }
}

/// Whether the stream is a terminal whose cursor can be moved.
pub(super) fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub(crate) struct Screen {
    pub(super) columns: usize,
    pub(super) rows: usize,
    pub(super) palette: Palette,
    pub has_unicode: bool,
}

impl Screen {
    /// The one that stderr goes to, at its present size.
    pub(crate) fn of_stderr() -> Option<Self> {
        is_screen(&io::stderr()).then(|| {
            let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
            // SAFETY: this request writes one `winsize`, or nothing if it fails.
            unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) };
            let (columns, rows) =
                if size.ws_col == 0 || size.ws_row == 0 { USUAL_SIZE } else { (size.ws_col, size.ws_row) };
            let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().flat_map(env::var).find(|name| !name.is_empty());
            let has_unicode = locale.is_some_and(|name| name.to_lowercase().replace('-', "").contains("utf8"));
            Self { columns: columns.into(), rows: rows.into(), palette: Palette::of(&io::stderr()), has_unicode }
        })
    }
}
