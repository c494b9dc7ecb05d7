//! Options and keywords, guessed from a program's constant data. A wrong guess only wastes a mutation.

use std::collections::BTreeSet;

use crate::{Image, pointers::Pointers};

const MAX_OPTIONS: usize = 512;
const MAX_KEYWORDS: usize = 768;
const MAX_MESSAGE_WORDS: usize = 160;
const MAX_MESSAGE_BYTES: usize = 60;
const MAX_TOKEN_BYTES: usize = 32;
/// `struct option` of `getopt_long`: the name, whether it takes a value, a flag's address and a value.
const OPTION_ENTRY_BYTES: u64 = 32;
const DATA_SECTIONS: [&str; 3] = [".rodata", ".data.rel.ro", ".data"];

impl Image {
    /// Options (`-x`, `--name`, with a last `=` if they take a value), then keywords. Of too many, short words stay.
    pub fn tokens(&self) -> Vec<Vec<u8>> {
        let constants =
            self.section(".rodata").and_then(|range| self.bytes_at(range.start, (range.end - range.start) as usize));
        let strings: BTreeSet<&[u8]> = constants.unwrap_or_default().split(|&byte| byte == 0).collect();
        let pointers = Pointers::of(self);
        let mut options = self.long_option_tables(&pointers);
        for string in &strings {
            options.extend(short_options(string).into_iter().flatten());
            options.extend(mentioned_options(string));
        }
        let keywords = strings.iter().copied().chain(self.mentioned_strings(&pointers));
        let keywords = keywords.filter(|string| is_keyword(string)).map(Vec::from).collect();
        let words = strings.into_iter().flat_map(message_words).collect();
        [likeliest(options, MAX_OPTIONS), likeliest(keywords, MAX_KEYWORDS), likeliest(words, MAX_MESSAGE_WORDS)]
            .concat()
    }

    /// Those that a table or an instruction points to. The linker keeps no copy of a string that ends another, so a
    /// keyword often lies within the name of its token or its function.
    fn mentioned_strings(&self, pointers: &Pointers) -> impl Iterator<Item = &[u8]> {
        let constants = self.section(".rodata").unwrap_or_default();
        let slots = DATA_SECTIONS.into_iter().filter_map(|name| self.section(name));
        let slots = slots.flat_map(|section| (section.start.next_multiple_of(8)..section.end).step_by(8));
        let text = self.section(".text").unwrap_or_default();
        let code = self.bytes_at(text.start, (text.end - text.start) as usize).unwrap_or_default();
        let loaded = (text.start..).zip(code.array_windows()).filter_map(|(at, bytes)| loaded_address(at, *bytes));
        let targets = slots.filter_map(|slot| pointers.at(slot)).chain(loaded);
        let targets: BTreeSet<u64> = targets.filter(|target| constants.contains(target)).collect();
        targets.into_iter().filter_map(|target| self.short_string_at(target))
    }

    fn short_string_at(&self, address: u64) -> Option<&[u8]> {
        let bytes = self.bytes_from(address)?;
        Some(&bytes[..bytes.iter().take(MAX_TOKEN_BYTES).position(|&byte| byte == 0)?])
    }

    fn long_option_tables(&self, pointers: &Pointers) -> BTreeSet<Vec<u8>> {
        let entry = |at: u64| {
            let takes_value = pointers.at(at + 8).filter(|&kind| kind <= 2)? != 0;
            let name = self.short_string_at(pointers.at(at)?)?;
            pointers.at(at + 16).filter(|&flag| {
                flag == 0 || self.segments().iter().any(|segment| segment.offset <= flag && segment.writable)
            })?;
            pointers.at(at + 24).filter(|&value| value <= u32::MAX.into())?;
            (!name.is_empty() && name.iter().all(is_name_byte))
                .then(|| [&b"--"[..], name, if takes_value { b"=" } else { b"" }].concat())
        };
        let mut options = BTreeSet::new();
        for section in DATA_SECTIONS.into_iter().filter_map(|name| self.section(name)) {
            // A table ends in an entry of zeros, and is read backwards from there.
            let is_end =
                |at: &u64| self.bytes_at(*at, OPTION_ENTRY_BYTES as usize) == Some(&[0; OPTION_ENTRY_BYTES as usize]);
            for end in (section.start.next_multiple_of(8)..section.end).step_by(8).filter(is_end) {
                let entries = (1..).map_while(|back| entry(end.checked_sub(back * OPTION_ENTRY_BYTES)?));
                let table: Vec<_> = entries.take(MAX_OPTIONS).collect();
                if table.len() > 1 && pointers.at(end) == Some(0) {
                    options.extend(table);
                }
            }
        }
        options
    }
}

/// If the bytes at `at` are a `lea` from the instruction pointer, or a `mov` of a 32-bit constant. To decode all the
/// code would take far longer, and only spare a few wrong guesses.
fn loaded_address(at: u64, bytes: [u8; 7]) -> Option<u64> {
    match bytes {
        [0x48 | 0x4c, 0x8d, operands, distance @ ..] if operands & 0xc7 == 5 => {
            (at + 7).checked_add_signed(i32::from_le_bytes(distance).into())
        }
        [0xb8..=0xbf, address @ .., _, _] => Some(u32::from_le_bytes(address).into()),
        _ => None,
    }
}

fn likeliest(tokens: BTreeSet<Vec<u8>>, count: usize) -> Vec<Vec<u8>> {
    let mut tokens = Vec::from_iter(tokens);
    // Numeric tables are full of pairs of printable bytes.
    let is_word = |token: &[u8]| token.starts_with(b"-") || token.len() > 2 && token.iter().all(u8::is_ascii_lowercase);
    tokens.sort_by_key(|token| (!is_word(token), token.len()));
    tokens.truncate(count);
    tokens
}

fn is_name_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

/// The options of a string such as `getopt` takes: each letter once, and a colon after those with a value.
fn short_options(string: &[u8]) -> Option<Vec<Vec<u8>>> {
    let letters: Vec<u8> = string.iter().copied().filter(|byte| !b":+-".contains(byte)).collect();
    let is_optstring = string.contains(&b':')
        && letters.len() > 1
        && letters.iter().all(u8::is_ascii_alphanumeric)
        && letters.iter().collect::<BTreeSet<_>>().len() == letters.len();
    let option = |(at, &letter): (usize, &u8)| {
        let value: &[u8] = if string.get(at + 1) == Some(&b':') { b"=" } else { b"" };
        letters.contains(&letter).then(|| [&[b'-', letter], value].concat())
    };
    is_optstring.then(|| string.iter().enumerate().filter_map(option).collect())
}

/// The options that a help text lists, or that the program compares its arguments with.
fn mentioned_options(string: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let is_text = string.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    string.split(|byte| b" \t\n[|".contains(byte)).filter(move |_| is_text).filter_map(|word| {
        let dashes = word.iter().take_while(|&&byte| byte == b'-').count();
        let end = word.iter().take_while(|byte| is_name_byte(byte)).count();
        let is_option = matches!(dashes, 1 | 2) && word.get(dashes)?.is_ascii_alphabetic() && end <= MAX_TOKEN_BYTES;
        is_option.then(|| word[..end + usize::from(word.get(end) == Some(&b'='))].into())
    })
}

/// Error messages name the keywords that a lexer's tables hide.
fn message_words(string: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let is_text = string.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let is_message = is_text && string.len() <= MAX_MESSAGE_BYTES && string.contains(&b' ');
    let words = string.split(|byte| !byte.is_ascii_alphabetic()).filter(move |word| is_message && word.len() > 3);
    words.map(<[u8]>::to_ascii_lowercase)
}

/// A short string without blanks, which is neither a format, a path nor a piece of a table.
fn is_keyword(string: &[u8]) -> bool {
    (2..=MAX_TOKEN_BYTES).contains(&string.len())
        && string[0] != b'-'
        && string.iter().all(|byte| byte.is_ascii_graphic() && !b"%/".contains(byte))
        && string.iter().filter(|byte| is_name_byte(byte)).count() * 2 > string.len()
}
