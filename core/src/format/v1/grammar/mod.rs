//! Inputs from a context-free grammar. `docs/generators.md` describes the file.

mod lexer;
mod parser;
#[cfg(test)]
mod tests;

use alloc::{string::String, vec, vec::Vec};
use serde::{Deserialize, Serialize};

use super::random::Random;

pub const MAX_GRAMMAR_BYTES: usize = 256 << 10;
/// Bytes of output and expansions of rules count alike, so this bounds both an input's size and the work.
pub const MAX_COST: usize = 64 << 10;
const MAX_RULES: usize = 4096;
const MAX_NESTING: usize = 32;
/// Below this depth of rules only the cheapest alternatives are taken.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct GrammarError {
    pub line: usize,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the grammar is over {} KiB or {MAX_RULES} rules and groups; use a smaller one", MAX_GRAMMAR_BYTES >> 10)]
    TooLarge,
    #[error("a rule must start here, as in: name = \"text\" | other")]
    ExpectedRule,
    #[error("`{}` cannot stand here; put it in quotes if it is text", .0.escape_ascii())]
    Unexpected(u8),
    #[error("the closing `{}` is missing", char::from(*.0))]
    Unclosed(u8),
    #[error(r"a backslash must start \n, \r, \t or \xNN, or precede a sign")]
    Escape,
    #[error("a class needs at least one byte, and ranges that run upwards as in [a-z]")]
    Class,
    #[error("groups are nested over {MAX_NESTING} deep; give the inner ones names")]
    Nesting,
    #[error("`{0}` has a rule already; join the two with |")]
    Redefined(String),
    #[error("`{0}` has no rule; add one, or put it in quotes if it is text")]
    Undefined(String),
    #[error("`{0}` never ends, or not within {MAX_COST} bytes; give it an alternative that does")]
    Endless(String),
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
enum Symbol {
    Text(Vec<u8>),
    OneOf(Vec<u8>),
    Rule(usize),
    /// Any number of the rule, none included.
    Many(usize),
}

type Alternative = Vec<Symbol>;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct Grammar {
    /// The first is the start. Groups and repeated symbols are rules too.
    rules: Vec<Vec<Alternative>>,
    /// Of the cheapest derivation of each rule; over `MAX_COST` if there is none within that.
    costs: Vec<usize>,
}

impl Grammar {
    pub fn parse(text: &[u8]) -> Result<Self, GrammarError> {
        parser::parse(text)
    }

    fn new(rules: Vec<Vec<Alternative>>) -> Self {
        let mut grammar = Self { costs: vec![MAX_COST + 1; rules.len()], rules };
        // Each pass settles at least one more rule. Rules mostly use later ones, so it goes backwards.
        let mut has_changed = true;
        while core::mem::take(&mut has_changed) {
            for rule in (0..grammar.rules.len()).rev() {
                let cheapest = grammar.rules[rule].iter().map(|alternative| grammar.cost(alternative)).min();
                if let Some(cost) = cheapest.filter(|&cost| cost < grammar.costs[rule]) {
                    (grammar.costs[rule], has_changed) = (cost, true);
                }
            }
        }
        grammar
    }

    fn cost(&self, alternative: &Alternative) -> usize {
        let cost = |symbol: &Symbol| match symbol {
            Symbol::Text(text) => text.len().max(1),
            Symbol::OneOf(_) | Symbol::Many(_) => 1,
            Symbol::Rule(rule) => self.costs[*rule],
        };
        1 + alternative.iter().map(cost).sum::<usize>()
    }

    /// A sentence of the grammar, of at most `MAX_COST` bytes.
    pub fn generate(&self, random: &mut Random) -> Vec<u8> {
        // What may be spent beyond the cheapest way to finish. It varies, so that sizes do.
        let mut slack = (32 << random.below(8)).min(MAX_COST - self.costs[0]);
        let (start, mut sentence) = (Symbol::Rule(0), Vec::new());
        let mut pending = vec![(&start, 0)];
        while let Some((symbol, depth)) = pending.pop() {
            // No one branch may spend it all, or the end of each sentence would be as plain as can be.
            let allowed = if depth < MAX_DEPTH { slack / (1 + depth / 4) } else { 0 };
            let (rule, paid) = match *symbol {
                Symbol::Text(ref text) => {
                    sentence.extend(text);
                    continue;
                }
                Symbol::OneOf(ref bytes) => {
                    sentence.extend(random.pick(bytes));
                    continue;
                }
                Symbol::Rule(rule) => (rule, self.costs[rule]),
                Symbol::Many(rule) if self.costs[rule] > allowed || random.one_in(if depth <= 2 { 8 } else { 2 }) => {
                    continue;
                }
                Symbol::Many(rule) => {
                    pending.push((symbol, depth));
                    (rule, 0)
                }
            };
            let affordable = || self.rules[rule].iter().filter(|alternative| self.cost(alternative) - paid <= allowed);
            let chosen = affordable().nth(random.below(affordable().count())).expect("the cheapest is affordable");
            slack -= self.cost(chosen) - paid;
            pending.extend(chosen.iter().rev().map(|symbol| (symbol, depth + 1)));
        }
        sentence
    }
}
