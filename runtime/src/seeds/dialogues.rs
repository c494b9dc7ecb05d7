//! A server's seeds: plain files cut into messages, and captures of real traffic.

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use spandrel_core::dialogue::MAX_MESSAGES;
use spandrel_core::port::Port;
use spandrel_core::system_test::{SystemTest, Vary};

use super::{Seeds, capture};
use crate::terminal::printable;

/// Where a plain seed's messages end.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum MessageEnd {
    /// After each line
    Lines,
    /// After each blank line
    Paragraphs,
}

fn split(bytes: &[u8], end: Option<MessageEnd>) -> Vec<Vec<u8>> {
    let Some(end) = end else { return vec![bytes.into()] };
    let lines: Vec<_> = bytes.split_inclusive(|byte| *byte == b'\n').collect();
    let is_last = |line: &&[u8]| matches!(end, MessageEnd::Lines) || matches!(*line, b"\n" | b"\r\n");
    lines.split_inclusive(is_last).map(<[_]>::concat).collect()
}

impl Seeds {
    /// For a server: what would have gone to stdin is sent to it, unless the test has messages. Only those vary.
    pub(crate) fn make_dialogues(&mut self, port: &Port, end: Option<MessageEnd>) -> Result<()> {
        self.vary = Vary { request: true, ..Vary::default() };
        for (name, mut test) in std::mem::take(&mut self.tests) {
            if !test.request.is_empty() {
                self.tests.push((name, test));
                continue;
            }
            let plain = std::mem::take(&mut test.stdin);
            let with = |messages: &[Vec<u8>]| {
                let mut test: SystemTest = test.clone();
                test.set_messages(messages);
                test
            };
            let Some(capture) = capture::unpacked(&plain).with_context(|| printable(&name))? else {
                let messages = split(&plain, end);
                ensure!(
                    messages.len() <= MAX_MESSAGES,
                    "the seed {} has over {MAX_MESSAGES} messages; use a shorter one",
                    printable(&name)
                );
                self.tests.push((name, with(&messages)));
                continue;
            };
            let mut notes = Vec::new();
            let found = capture::dialogues(&capture, port, &mut notes).with_context(|| printable(&name))?;
            self.notes.extend(notes.iter().map(|note| format!("{name}: {note}")));
            self.tests.extend((1..).zip(&found).map(|(number, one)| (format!("{name}#{number}"), with(one))));
        }
        Ok(())
    }
}
