//! A journaled query's conditions in a form short enough for a story.

use std::collections::HashMap;

/// A longer term keeps its name, or the text could double with each line.
const INLINED_BYTES: usize = 100;

/// The conditions that the query asserts, in order, with their short terms written out.
pub(super) fn of(smtlib: &str) -> Vec<String> {
    let mut terms: HashMap<&str, String> = HashMap::new();
    let bindings = smtlib.lines().filter_map(|line| line.strip_prefix("(let ((")?.strip_suffix("))")?.split_once(' '));
    for (name, term) in bindings {
        let test = term.strip_prefix("(ite ").and_then(|rest| rest.strip_suffix(" #b1 #b0)"));
        let expand = |token: &str| {
            let word = token.trim_end_matches([' ', ')']);
            let short = terms.get(word).filter(|term| term.len() <= INLINED_BYTES);
            format!("{}{}", short.map_or(word, String::as_str), &token[word.len()..])
        };
        let expanded = with_plain_numbers(test.unwrap_or(term)).split_inclusive(' ').map(expand).collect();
        terms.insert(name, expanded);
    }
    let assertion = smtlib.lines().find_map(|line| line.strip_prefix("(and true")).unwrap_or_default();
    let condition = |text: &str| {
        let (name, value) = text.split_once(" #b")?;
        let term = terms.get(name).map_or(name, String::as_str);
        Some(if value.starts_with('1') { term.to_owned() } else { format!("(not {term})") })
    };
    assertion.split(" (= ").filter_map(condition).collect()
}

/// `(_ bv98 8)` becomes `98`.
fn with_plain_numbers(term: &str) -> String {
    let mut pieces = term.split("(_ bv");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let (literal, rest) = piece.split_once(')').unwrap_or((piece, ""));
        text + literal.split(' ').next().unwrap_or_default() + rest
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn bindings_are_written_out() {
        let query = "(declare-const v0 (_ BitVec 8))\n(assert\n\
                     (let ((t0 (bvadd v0 (_ bv1 8))))\n\
                     (let ((t1 (ite (= t0 (_ bv98 8)) #b1 #b0)))\n\
                     (let ((t2 (ite (bvult v0 t0) #b1 #b0)))\n\
                     (and true (= t1 #b1) (= t2 #b0))))))\n(check-sat)\n";
        assert_eq!(super::of(query), ["(= (bvadd v0 1) 98)", "(not (bvult v0 (bvadd v0 1)))"]);
    }
}
