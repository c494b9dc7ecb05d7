use alloc::{format, string::ToString, vec, vec::Vec};

use super::{Calls, Step};
use crate::random::Random;

fn call(function: &str, arguments: &[usize]) -> Step {
    Step::Call { function: function.into(), arguments: arguments.into() }
}

#[test]
fn calls_become_steps_in_the_order_in_which_they_run() {
    let text = "db = &null\r\n open(\"a\\\"\", db, -0x10) ; n = run(*db, wrap(string), buffer(010), string);; end(n);";
    let calls = Calls::parse(text).unwrap();
    #[rustfmt::skip]
    assert_eq!(calls.steps, [
        Step::Number(0), Step::Cell(0), Step::Literal(b"a\"".into()), Step::Number(-16), call("open", &[2, 1, 3]),
        Step::Load(1), Step::String, call("wrap", &[6]), Step::Buffer(8), call("run", &[5, 7, 8, 6]), call("end", &[9]),
    ]);
    assert_eq!(calls.names, [("db".into(), 1), ("n".into(), 9)]);
}

#[test]
fn mistakes_are_named() {
    let (deep, wide) = (format!("f({}data)", "&".repeat(20)), format!("f({})", vec!["data"; 17].join(",")));
    for (text, message) in [
        ("", "no function gets the input"),
        ("f(1, size)", "no function gets the input"),
        ("parse", "expected `(` and the function's arguments at the end"),
        ("f(data size)", "expected `,` or `)` at `size)`"),
        ("f(data,", "expected an argument at the end"),
        ("f(data) g()", "expected `;` at `g()`"),
        ("f(data, len)", "`len` is no argument"),
        ("g(doc); doc = f(data)", "`doc` is no argument"),
        ("f(data, 1.5)", "expected a whole number at `1.5)`"),
        ("f(data, *4)", "expected a pointer at `4)`"),
        ("f(data, \"r)", "expected a closing `\"`"),
        ("size = f(data)", "`size` already means something"),
        ("f = f(data)", "`f` already means something"),
        ("f(data, buffer(-1))", "bytes in a buffer"),
        (&deep, "16 levels of nesting"),
        (&wide, "16 arguments"),
    ] {
        let error = Calls::parse(text).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn whatever_is_accepted_uses_only_earlier_steps() {
    let pieces = ["f(", "data", ")", ")", ",", ";", "x=", "x", "&", "*", "\"", "\\", "é", "-1", "buffer", " "];
    let mut accepted = 0;
    for seed in 0..50_000 {
        let mut random = Random::new(seed, 0);
        let chosen: Vec<_> = (0..seed % 6).map(|_| pieces[random.bits() as usize % pieces.len()]).collect();
        let Ok(calls) = Calls::parse(&format!("x=f(data);g({})", chosen.concat())) else { continue };
        accepted += 1;
        assert!((0..).zip(&calls.steps).all(|(index, step)| step.operands().iter().all(|&operand| operand < index)));
    }
    assert!(accepted > 1000);
}
