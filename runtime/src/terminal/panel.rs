//! Labelled rows of phrases, laid out to fit a screen.

use super::{Colour, Screen};

const LABEL_COLUMNS: usize = 10;
const GAP: &str = "   ";

/// Words that stay on one line.
pub(crate) type Phrase = (Colour, String);

impl Screen {
    /// Lines that do not fit are left out, and the last one is left to the cursor.
    pub(crate) fn panel<'a>(&self, rows: impl IntoIterator<Item = (&'a str, Vec<Phrase>)>) -> String {
        let lines = rows.into_iter().flat_map(|(label, phrases)| self.wrap(label, phrases));
        lines.take(self.rows.saturating_sub(1).max(1)).collect::<Vec<_>>().join("\n")
    }

    /// Breaks between phrases, and cuts one that is wider than a line.
    fn wrap(&self, label: &str, phrases: Vec<Phrase>) -> Vec<String> {
        let room = self.columns.saturating_sub(LABEL_COLUMNS).max(1);
        let (mut lines, mut used) = (Vec::new(), 0);
        let mut line = self.palette.paint(Colour::Dim, format!("{label:LABEL_COLUMNS$}"));
        for (colour, text) in phrases {
            let text: String = text.chars().take(room).collect();
            let width = text.chars().count();
            if used > 0 && used + GAP.len() + width > room {
                lines.push(std::mem::replace(&mut line, " ".repeat(LABEL_COLUMNS)));
                used = 0;
            }
            let gap = if used > 0 { GAP } else { "" };
            line += &format!("{gap}{}", self.palette.paint(colour, &text));
            used += gap.len() + width;
        }
        lines.push(line);
        lines
    }
}
