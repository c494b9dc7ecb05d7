//! Alarms that the user accepts. They go by kind and function names, so that a rebuild does not void them, and in the
//! build that raised them by id, so that another bug in the same function is not accepted too.

use alloc::{format, string::String, vec::Vec};
use serde::{Deserialize, Serialize};

use super::{Alarm, AlarmId, Difference, Failure};
use crate::text_file;

const KINDS: [&str; 6] = ["signal", "memory", "hang", "leak", "complaint", "difference"];
/// For an alarm that does not say how many of its names tell it from others.
const USUAL_NAMES: usize = 2;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "line {number} names no alarm; write a kind (signal, memory, hang, leak, complaint or difference) and then functions, \
     innermost first, as in `signal parse_header main`"
)]
pub struct BadKnownLine {
    pub number: usize,
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    /// A kind, or the name that a summary starts with.
    pub what: String,
    /// Innermost first. The last word may be a `Pin`.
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

    pub fn of(alarms: &[Alarm]) -> Known {
        Known { rules: alarms.iter().filter_map(|alarm| Rule::parse(&Known::line_for(alarm))).collect() }
    }

    pub fn accepts(&self, alarm: &Alarm) -> bool {
        self.rules.iter().any(|rule| rule.accepts(alarm))
    }

    /// Whether a line names the alarm with this id.
    pub fn pins(&self, id: AlarmId) -> bool {
        self.rules.iter().any(|rule| rule.pin().is_some_and(|pin| pin.id == id.0))
    }

    /// The line that accepts this alarm, and no other.
    pub fn line_for(alarm: &Alarm) -> String {
        let symptom = &alarm.symptom;
        let is_pinned = alarm.telling_names > 0;
        let is_signal = matches!(symptom.failure, Failure::Signal(_));
        let what = if is_pinned && is_signal { &symptom.name } else { symptom.failure.kind() };
        let count = if is_pinned { alarm.telling_names.into() } else { USUAL_NAMES };
        let mut names: Vec<String> = alarm.functions.iter().flatten().take(count).cloned().collect();
        let is_module = |name: &String| symptom.stack.frames.iter().any(|frame| frame.module == *name);
        if names.is_empty() || names.iter().any(is_module) {
            names = [place(alarm)].into();
        }
        let mut words: Vec<String> = names.iter().map(|name| bare_name(name)).collect();
        words.dedup();
        words.extend(is_pinned.then(|| format!("@{}/{:08x}", symptom.id, alarm.build)));
        format!("{what} {}", words.join(" "))
    }
}

/// `@ID/BUILD`: an alarm of one build.
struct Pin {
    id: u32,
    build: u32,
}

impl Pin {
    fn parse(word: &str) -> Option<Pin> {
        let (id, build) = word.strip_prefix('@')?.split_once('/')?;
        Some(Pin { id: u32::from_str_radix(id, 16).ok()?, build: u32::from_str_radix(build, 16).ok()? })
    }
}

fn place(alarm: &Alarm) -> String {
    alarm.symptom.culprit.as_ref().map_or("?".into(), |frame| format!("{}+{:#x}", frame.module, frame.offset))
}

impl Rule {
    fn parse(line: &str) -> Option<Rule> {
        let line = line.split_once(" #").map_or(line, |(rule, _comment)| rule);
        if Difference::OPENINGS.iter().any(|opening| line.starts_with(opening)) {
            return Some(Rule { what: line.trim().into(), functions: Vec::new() });
        }
        if let Some((what, function)) = line.split_once(" in ") {
            return Some(Rule { what: what.trim().into(), functions: [bare_name(function)].into() });
        }
        let words = without_brackets(line);
        let mut words = words.split_whitespace().map(String::from);
        let what = words.next().filter(|what| KINDS.contains(&what.as_str()) || what.starts_with("SIG"))?;
        let functions: Vec<String> = words.collect();
        let is_broken_pin = |word: &String| word.starts_with('@') && Pin::parse(word).is_none();
        (!functions.is_empty() && !functions.iter().any(is_broken_pin)).then_some(Rule { what, functions })
    }

    fn pin(&self) -> Option<Pin> {
        self.functions.last().and_then(|word| Pin::parse(word))
    }

    fn accepts(&self, alarm: &Alarm) -> bool {
        let symptom = &alarm.symptom;
        if let Some(difference) = symptom.failure.difference().filter(|_| self.functions.is_empty()) {
            return [symptom.summary(), difference.name()].contains(&self.what);
        }
        if self.what != symptom.failure.kind() && self.what != symptom.name {
            return false;
        }
        let pin = self.pin();
        match &pin {
            Some(pin) if [symptom.id.0, symptom.site.0].contains(&pin.id) => return true,
            Some(pin) if pin.build == alarm.build => return false,
            _ => {}
        }
        let names = &self.functions[..self.functions.len() - usize::from(pin.is_some())];
        let Some((innermost, callers)) = names.split_first() else { return false };
        // In another build than the pin's, a place means nothing.
        let is_at = pin.is_none() && *innermost == place(alarm);
        // A build without debug information knows only the function that the others were inlined into.
        let names = alarm.functions.first().map_or(&[][..], Vec::as_slice);
        let is_in = names.first().into_iter().chain(names.last()).any(|name| bare_name(name) == *innermost);
        let mut rest = alarm.functions.iter().flatten().map(|name| bare_name(name));
        (is_at || is_in) && callers.iter().all(|caller| rest.any(|name| name == *caller))
    }
}

/// One word: without the return type, template arguments and parameters of C++.
pub fn bare_name(function: &str) -> String {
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
