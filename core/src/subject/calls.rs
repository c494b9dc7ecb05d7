//! The language of `--call`: `doc = parse(data, size); print(doc); release(doc)`.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

pub const MAX_TEXT_BYTES: usize = 4096;
pub const MAX_STEPS: usize = 256;
pub const MAX_ARGUMENTS: usize = 16;
const MAX_NESTING: usize = 16;
const USUAL_BUFFER_BYTES: u64 = 64 << 10;
const MAX_BUFFER_BYTES: u64 = 256 << 20;
const WORDS: [&str; 7] = ["data", "size", "string", "file", "null", "NULL", "buffer"];

/// Each gives one word, which later steps name by its index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Data,
    Size,
    /// The input with a NUL after it.
    String,
    /// The path of a file that holds the input.
    File,
    Number(i64),
    Literal(Vec<u8>),
    /// A heap block of so many zeros.
    Buffer(u64),
    /// A heap block that holds an earlier word.
    Cell(usize),
    /// The word that an earlier one points to.
    Load(usize),
    Call {
        function: String,
        arguments: Vec<usize>,
    },
}

impl Step {
    pub fn operands(&self) -> &[usize] {
        match self {
            Self::Cell(operand) | Self::Load(operand) => core::slice::from_ref(operand),
            Self::Call { arguments, .. } => arguments,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    pub steps: Vec<Step>,
    /// The names that were given, each with its step.
    pub names: Vec<(String, usize)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallsError {
    #[error("expected {wanted} {place}")]
    Expected { wanted: &'static str, place: String },
    #[error(
        "`{0}` is no argument; write data, size, string, file, null, a whole number, \"text\", buffer(BYTES), \
         &ARGUMENT, *POINTER, or the name of an earlier result"
    )]
    UnknownName(String),
    #[error("`{0}` already means something; give the result another name")]
    NameTaken(String),
    #[error("no function gets the input; pass data and size, string or file, as in 'parse(data, size)'")]
    NoInput,
    #[error("it is past the limit of {0} {1}")]
    Limit(usize, &'static str),
}

impl Calls {
    pub fn parse(text: &str) -> Result<Self, CallsError> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(CallsError::Limit(MAX_TEXT_BYTES, "bytes"));
        }
        let mut parser = Parser { rest: text, calls: Self::default() };
        while !parser.is_at_end() {
            parser.statement()?;
        }
        let calls = parser.calls;
        if let Some((name, _)) = calls.names.iter().find(|(name, _)| calls.functions().any(|(one, _)| one == name)) {
            return Err(CallsError::NameTaken(name.clone()));
        }
        let has_input = [Step::Data, Step::String, Step::File].iter().any(|step| calls.steps.contains(step));
        if has_input && calls.functions().next().is_some() { Ok(calls) } else { Err(CallsError::NoInput) }
    }

    /// Each call's function, with its number of arguments.
    pub fn functions(&self) -> impl Iterator<Item = (&str, usize)> {
        self.steps.iter().filter_map(|step| match step {
            Step::Call { function, arguments } => Some((function.as_str(), arguments.len())),
            _ => None,
        })
    }
}

struct Parser<'a> {
    rest: &'a str,
    calls: Calls,
}

impl<'a> Parser<'a> {
    fn is_at_end(&mut self) -> bool {
        while self.eat(';') {}
        self.rest.is_empty()
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, wanted: &'static str) -> CallsError {
        let next: String = self.rest.trim().chars().take(20).collect();
        let place = if next.is_empty() { "at the end".into() } else { format!("at `{next}`") };
        CallsError::Expected { wanted, place }
    }

    /// A name or a number, or nothing.
    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = rest.find(|next: char| !next.is_ascii_alphanumeric() && next != '_').unwrap_or(rest.len());
        self.rest = &rest[end..];
        &rest[..end]
    }

    fn statement(&mut self) -> Result<(), CallsError> {
        let start = self.rest;
        let name = self.word();
        if !name.starts_with(|first: char| !first.is_ascii_digit()) {
            self.rest = start;
            return Err(self.expected("a call, such as parse(data, size),"));
        } else if self.eat('=') {
            if WORDS.contains(&name) || self.named(name).is_some() {
                return Err(CallsError::NameTaken(name.into()));
            }
            let step = self.value(0)?;
            self.calls.names.push((name.into(), step));
        } else if self.eat('(') {
            self.call(name, 0)?;
        } else {
            return Err(self.expected("`(` and the function's arguments"));
        }
        let ends_line = self.rest.trim_start_matches([' ', '\t', '\r']).starts_with('\n');
        if ends_line || self.eat(';') || self.rest.is_empty() { Ok(()) } else { Err(self.expected("`;`")) }
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.calls.names.iter().find(|(given, _)| given == name).map(|(_, step)| *step)
    }

    fn add(&mut self, step: Step) -> Result<usize, CallsError> {
        let steps = &mut self.calls.steps;
        let is_input = matches!(step, Step::Data | Step::Size | Step::String | Step::File);
        if let Some(index) = steps.iter().position(|earlier| is_input && *earlier == step) {
            return Ok(index);
        } else if steps.len() == MAX_STEPS {
            return Err(CallsError::Limit(MAX_STEPS, "calls and arguments"));
        }
        steps.push(step);
        Ok(steps.len() - 1)
    }

    fn value(&mut self, depth: usize) -> Result<usize, CallsError> {
        let step = if depth > MAX_NESTING {
            return Err(CallsError::Limit(MAX_NESTING, "levels of nesting"));
        } else if self.eat('&') {
            Step::Cell(self.value(depth + 1)?)
        } else if self.eat('*') {
            let start = self.rest;
            let pointer = self.value(depth + 1)?;
            if matches!(self.calls.steps[pointer], Step::Number(_) | Step::Size) {
                self.rest = start;
                return Err(self.expected("a pointer"));
            }
            Step::Load(pointer)
        } else if self.eat('"') {
            Step::Literal(self.literal()?)
        } else if self.rest.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            Step::Number(self.number()?)
        } else {
            match self.word() {
                "" => return Err(self.expected("an argument")),
                "buffer" => Step::Buffer(self.buffer_size()?),
                function if self.rest.trim_start().starts_with('(') && self.eat('(') => {
                    return self.call(function, depth);
                }
                "data" => Step::Data,
                "size" => Step::Size,
                "string" => Step::String,
                "file" => Step::File,
                "null" | "NULL" => Step::Number(0),
                name => return self.named(name).ok_or_else(|| CallsError::UnknownName(name.to_string())),
            }
        };
        self.add(step)
    }

    /// From after its `(`.
    fn call(&mut self, function: &str, depth: usize) -> Result<usize, CallsError> {
        let mut arguments = Vec::new();
        while !self.eat(')') {
            if !arguments.is_empty() && !self.eat(',') {
                return Err(self.expected("`,` or `)`"));
            } else if arguments.len() == MAX_ARGUMENTS {
                return Err(CallsError::Limit(MAX_ARGUMENTS, "arguments"));
            }
            arguments.push(self.value(depth + 1)?);
        }
        self.add(Step::Call { function: function.into(), arguments })
    }

    fn number(&mut self) -> Result<i64, CallsError> {
        let start = self.rest;
        let (is_negative, word) = (self.eat('-'), self.word());
        let magnitude = match (word.strip_prefix("0x"), word.strip_prefix('0')) {
            (Some(digits), _) => u64::from_str_radix(digits, 16),
            (_, Some(digits)) if !digits.is_empty() => u64::from_str_radix(digits, 8),
            _ => word.parse(),
        };
        match magnitude.ok().filter(|_| !self.rest.starts_with('.')) {
            Some(magnitude) => Ok(if is_negative { magnitude.wrapping_neg() } else { magnitude } as i64),
            None => {
                self.rest = start;
                Err(self.expected("a whole number"))
            }
        }
    }

    fn buffer_size(&mut self) -> Result<u64, CallsError> {
        if !self.rest.trim_start().starts_with('(') || !self.eat('(') {
            return Ok(USUAL_BUFFER_BYTES);
        }
        match self.number()? as u64 {
            _ if !self.eat(')') => Err(self.expected("`)`")),
            bytes if bytes > MAX_BUFFER_BYTES => Err(CallsError::Limit(MAX_BUFFER_BYTES as usize, "bytes in a buffer")),
            bytes => Ok(bytes),
        }
    }

    /// From after its `"`.
    fn literal(&mut self) -> Result<Vec<u8>, CallsError> {
        let mut text = String::new();
        loop {
            let mut characters = self.rest.chars();
            let next = match characters.next() {
                None => return Err(self.expected("a closing `\"`")),
                Some('"') => None,
                Some('\\') => Some(match characters.next() {
                    Some('n') => '\n',
                    Some('t') => '\t',
                    Some(same @ ('"' | '\\')) => same,
                    _ => return Err(self.expected(r#"one of \n, \t, \" and \\"#)),
                }),
                other => other,
            };
            self.rest = characters.as_str();
            match next {
                Some(character) => text.push(character),
                None => return Ok(text.into()),
            }
        }
    }
}
