//! Mutator 1. Its batches name no mix, because this one was built in.

use alloc::vec::Vec;

use crate::events::Mix;

/// Of the operators from 1 on.
#[rustfmt::skip]
const WEIGHTS: [u16; 42] = [
    10, 9, 8, 4, 5, 3, 5, 2, 1, 1, 2,
    3, 8, 8, 3, 3, 6, 4, 2, 1, 1, 1, 4, 4, 1,
    6, 6, 10, 4, 3, 2, 2, 4, 2, 1, 4, 2, 5, 5, 4, 2, 1,
];

/// In the order of `WordList`, with a blank between two words.
const WORDS: [&[u8]; 12] = [
    b"if if else for for while while do return break continue switch case end function def define var let auto void \
      print read length sqrt exit quit true false null and or not in",
    b"+ - * / % ^ = < > == != <= >= && || ++ -- += -= *= /= << >> ! , ; : . .. | & ~ ?",
    concat!(
        r". .* * ^ $ + ? \+ \? \| | \1 \2 & \w \W \s \S \b \B \< \> \` \' %s %d ",
        r"{2} {1,} {,2} {0} \{1,2\} \{2,\} \{0\} (a|b) (.*) () \(a\|b\) \(.\) \(.*\) \(\) ",
        r"[a-z] [^a] [0-9]* []a] [a-] [[:alpha:]] [[:space:]] [[:upper:]] [^[:digit:]] [[.a.]] [[=a=]]",
    )
    .as_bytes(),
    br"n n t r 0 \ a b f v x41 xff 101 377 u00e9 o101 d065 cA e U L E u l",
    br#"( ) ( ) ( ) [ ] [ ] { } { } " " ' ' / / < > \( \) /* */ ${ }"#,
    b"0 00 0.0 .5 .001 -0 +1 010 0x1F FF 1e3 1e-9 1e999 inf nan",
    b"k K M G b c s % KiB MB E Y",
    br#"[] {} "" 0 -1 null"#,
    b"- - - . new no/such /dev/null",
    b"  \n \r\n \n\n \\\n \0 ;",
    b", , - ;",
    b"\xc3\xa9 \xe4\xb8\xad \xf0\x9f\x98\x80 \xcc\x81 \xef\xbb\xbf \xc3 \xe4\xb8 \xed\xa0\x80 \xff",
];

pub(crate) fn mix() -> Mix {
    let words = |list: &[u8]| list.split(|&byte| byte == b' ').map(Vec::from).collect();
    Mix { operators: (1..).zip(WEIGHTS).collect(), words: WORDS.map(words).into() }
}
