use alloc::{collections::BTreeSet, format, string::ToString};

use super::*;

const BC: &[u8] = include_bytes!("../../../../../examples/bc.grammar");

fn sentences(grammar: &[u8], count: u64) -> BTreeSet<Vec<u8>> {
    let grammar = Grammar::parse(grammar).unwrap();
    (0..count).map(|stream| grammar.generate(&mut Random::new(1, stream))).collect()
}

#[test]
fn generates_exactly_a_finite_language() {
    let expected = ["a\n", "b\n", "-\n", "a#\n", "b#\n", "-#\n", "\n", "\"\0\n", "~\n"].map(Vec::from);
    let plain = "s = ([a-b-] '#'? | | t) \"\\n\" # note\nt = \"\\\"\\x00\"\n  | [^ -}]";
    let backus = "\u{feff}<s> ::= ([ab\\-] \"#\"? | \"\" | <t>) '\\n';\r\n<t> ::= '\"\\x00' | '~';\r\n";
    for grammar in [plain, backus, &plain.replace('\n', "\r")] {
        assert_eq!(sentences(grammar.as_bytes(), 500), expected.clone().into());
    }
}

#[test]
fn recursion_stays_in_the_language_and_within_bounds() {
    let all = sentences(b"s = s s s | '(' s+ ')' | s | ()*", 500);
    for sentence in &all {
        let step = |depth: usize, &byte| if byte == b'(' { Some(depth + 1) } else { depth.checked_sub(1) };
        assert_eq!(sentence.iter().try_fold(0, step), Some(0));
    }
    assert!(all.len() > 100);
    let wide = format!("s = s s s s | '{}'", "x".repeat(MAX_COST / 2));
    assert!(sentences(wide.as_bytes(), 50).iter().all(|sentence| sentence.len() <= MAX_COST));
}

#[test]
fn names_the_line_and_the_fault() {
    let name = |name: &str| name.to_string();
    let doubling: String = (0..80).map(|rule| format!("r{rule} = r{0} r{0};", rule + 1)).collect();
    for (text, line, fault) in [
        ("", 1, Fault::ExpectedRule),
        ("a = 'x';\n'y'", 2, Fault::ExpectedRule),
        ("a = 'x'\n | 1", 2, Fault::Unexpected(b'1')),
        ("a = 'x')", 1, Fault::Unexpected(b')')),
        ("a = 'x'**", 1, Fault::Unexpected(b'*')),
        ("a = 'x\n'", 1, Fault::Unclosed(b'\'')),
        ("a = ('x'\nb = 'y'", 1, Fault::Unclosed(b')')),
        ("a = '\\q'", 1, Fault::Escape),
        ("a = [z-a]", 1, Fault::Class),
        ("a = []", 1, Fault::Class),
        ("a = 'x'\na = 'y'", 2, Fault::Redefined(name("a"))),
        ("a = b\nb = c", 2, Fault::Undefined(name("c"))),
        ("a = b\nb = 'x' b", 2, Fault::Endless(name("b"))),
        (&format!("{doubling} r80 = 'x'"), 1, Fault::Endless(name("r9"))),
        (&format!("a = {}", "(".repeat(100_000)), 1, Fault::Nesting),
        (&format!("a = {}", "()".repeat(MAX_RULES)), 1, Fault::TooLarge),
        (&" ".repeat(MAX_GRAMMAR_BYTES + 1), 1, Fault::TooLarge),
    ] {
        assert_eq!(Grammar::parse(text.as_bytes()).unwrap_err(), GrammarError { line, fault });
    }
}

#[test]
fn a_damaged_grammar_gives_sentences_or_an_error_on_one_of_its_lines() {
    let lines = BC.split(|&byte| byte == b'\n').count();
    for stream in 0..1000 {
        let (mut random, mut text) = (Random::new(2, stream), BC.to_vec());
        text[random.below(BC.len())] = BC[random.below(BC.len())];
        match Grammar::parse(&text) {
            Ok(grammar) => assert!(grammar.generate(&mut random).len() <= MAX_COST),
            Err(error) => assert!(error.line <= lines + 1),
        }
    }
    assert!(sentences(BC, 200).len() > 150);
}
