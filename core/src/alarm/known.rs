//! Alarms that the user accepts. They go by kind and function names, so that a rebuild does not void them.

use alloc::{format, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::Alarm;
use crate::text_file;

const KINDS: [&str; 3] = ["signal", "memory", "hang"];
const SUGGESTED_NAMES: usize = 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "line {number} names no alarm; write a kind (signal, memory or hang) and then functions, innermost first, \
     as in `signal parse_header main`"
)]
pub struct BadKnownLine {
    pub number: usize,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    /// A kind, or the name that a summary starts with.
    pub what: String,
    /// Innermost first.
    pub functions: Vec<String>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Known {
    pub(crate) rules: Vec<Rule>,
}

impl Known {
    /// Each line is a kind and functions, or an alarm's summary. A line that starts with `#` is a comment.
    pub fn parse(text: &[u8]) -> Result<Known, BadKnownLine> {
        let lines = (1..).zip(text_file::lines(text).map(<[u8]>::trim_ascii));
        let wanted = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"));
        let rules =
            wanted.map(|(number, line)| Rule::parse(&String::from_utf8_lossy(line)).ok_or(BadKnownLine { number }));
        Ok(Known { rules: rules.collect::<Result<_, _>>()? })
    }

    pub fn accepts(&self, alarm: &Alarm) -> bool {
        self.rules.iter().any(|rule| rule.accepts(alarm))
    }

    /// The line that accepts this alarm.
    pub fn line_for(alarm: &Alarm) -> String {
        let mut names: Vec<String> = alarm.functions.iter().flatten().map(|name| bare_name(name)).collect();
        names.dedup();
        names.truncate(SUGGESTED_NAMES);
        let functions = if names.is_empty() { "?".into() } else { names.join(" ") };
        format!("{} {functions}", alarm.symptom.failure.kind())
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Rule> {
        let line = line.split_once(" #").map_or(line, |(rule, _comment)| rule);
        if let Some((what, function)) = line.split_once(" in ") {
            return Some(Rule { what: what.trim().into(), functions: [bare_name(function)].into() });
        }
        let words = without_brackets(line);
        let mut words = words.split_whitespace().map(String::from);
        let what = words.next().filter(|what| KINDS.contains(&what.as_str()) || what.starts_with("SIG"))?;
        let functions: Vec<String> = words.collect();
        (!functions.is_empty()).then_some(Rule { what, functions })
    }

    fn accepts(&self, alarm: &Alarm) -> bool {
        let symptom = &alarm.symptom;
        let Some((innermost, callers)) = self.functions.split_first() else { return false };
        let is_at = match &symptom.culprit {
            None => innermost == "?",
            Some(frame) => *innermost == format!("{}+{:#x}", frame.module, frame.offset),
        };
        // A build without debug information knows only the function that the others were inlined into.
        let names = alarm.functions.first().map_or(&[][..], Vec::as_slice);
        let is_in = names.first().into_iter().chain(names.last()).any(|name| bare_name(name) == *innermost);
        let mut rest = alarm.functions.iter().flatten().map(|name| bare_name(name));
        (self.what == symptom.failure.kind() || self.what == symptom.name)
            && (is_at || is_in)
            && callers.iter().all(|caller| rest.any(|name| name == *caller))
    }
}

/// One word: without the return type, template arguments and parameters of C++.
fn bare_name(function: &str) -> String {
    let words = without_brackets(function);
    words.split_whitespace().rfind(|word| *word != "const").unwrap_or("?").into()
}

fn without_brackets(text: &str) -> String {
    let mut depth = 0u32;
    let is_outside = |letter: &char| {
        let was_outside = depth == 0;
        match letter {
            '(' | '<' => depth += 1,
            ')' | '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    text.chars().filter(is_outside).collect()
}
