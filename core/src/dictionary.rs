//! AFL++'s dictionary files: lines of `[name][@level][=]"value"`.

use alloc::vec::Vec;

use crate::text_file::{self, hex_byte};

/// AFL++'s limit too.
pub const MAX_TOKEN_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it is not of the form name=\"value\"")]
    Form,
    #[error(r#"a backslash must start \\, \" or \xNN"#)]
    Escape,
    #[error("its value is empty")]
    Empty,
    #[error("its value is over {MAX_TOKEN_BYTES} bytes")]
    Long,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is skipped: {fault}")]
pub struct BadLine {
    pub line: usize,
    pub fault: Fault,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dictionary {
    pub tokens: Vec<Vec<u8>>,
    /// As in AFL++, these are worth a warning and no more.
    pub bad_lines: Vec<BadLine>,
}

/// Leaves out entries above `level`. AFL++ takes it from `-x FILE@LEVEL`, and 0 by default.
pub fn parse(text: &[u8], level: u32) -> Dictionary {
    let lines = (1..).zip(text_file::lines(text).map(<[u8]>::trim_ascii));
    let mut dictionary = Dictionary::default();
    for (line, text) in lines.filter(|(_, text)| !text.is_empty() && !text.starts_with(b"#")) {
        match entry(text) {
            Ok((its_level, token)) => dictionary.tokens.extend((its_level <= level).then_some(token)),
            Err(fault) => dictionary.bad_lines.push(BadLine { line, fault }),
        }
    }
    dictionary
}

fn entry(line: &[u8]) -> Result<(u32, Vec<u8>), Fault> {
    let (head, quoted) = line.split_at(line.iter().position(|&byte| byte == b'"').ok_or(Fault::Form)?);
    let head = str::from_utf8(head).map_err(|_| Fault::Form)?.trim_end_matches([' ', '\t', '=']);
    let (name, level) = head.split_once('@').unwrap_or((head, "0"));
    if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)) {
        return Err(Fault::Form);
    }
    let token = unescape(quoted[1..].strip_suffix(b"\"").ok_or(Fault::Form)?).ok_or(Fault::Escape)?;
    match token.len() {
        0 => Err(Fault::Empty),
        1..=MAX_TOKEN_BYTES => Ok((level.parse().map_err(|_| Fault::Form)?, token)),
        _ => Err(Fault::Long),
    }
}

fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match text {
            [] => return Some(bytes),
            [b'\\', byte @ (b'\\' | b'"'), rest @ ..] => (*byte, rest),
            [b'\\', b'x', high, low, rest @ ..] => (hex_byte(*high, *low)?, rest),
            [b'\\', ..] => return None,
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_entry() {
        let text = b"\xef\xbb\xbf# note\r\n\r\n\"if\"\r\n  tag_1 = \"<a b=\"#\">\"\rraw=\"\\x00\\xFF\\\\\\\"\"\nrare@2=\"deep\"";
        let tokens = [&b"if"[..], b"<a b=\"#\">", b"\0\xff\\\"", b"deep"].map(Vec::from);
        assert_eq!(parse(text, 2), Dictionary { tokens: tokens.to_vec(), bad_lines: Vec::new() });
        assert_eq!(parse(text, 1).tokens, tokens[..3]);
    }

    #[test]
    fn names_a_bad_line_and_goes_on() {
        let long = alloc::format!("\"{}\"", "x".repeat(MAX_TOKEN_BYTES + 1));
        let forms = ["word", "\"", "a=\"b", "a b=\"c\"", "a@x=\"b\"", "\"a\" # note"].map(|line| (line, Fault::Form));
        let escapes = [r#""\n""#, r#""\x4""#, r#""\xg0""#, r#""\""#].map(|line| (line, Fault::Escape));
        for (line, fault) in [&forms[..], &escapes, &[("\"\"", Fault::Empty), (&long, Fault::Long)]].concat() {
            let parsed = parse(["", line, "\"next\""].join("\n").as_bytes(), 0);
            assert_eq!(parsed.bad_lines, [BadLine { line: 2, fault }], "{line}");
            assert_eq!(parsed.tokens, [b"next"]);
        }
    }
}
