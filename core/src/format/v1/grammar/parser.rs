use alloc::{collections::BTreeMap, vec, vec::Vec};

use super::{
    Alternative, Fault, Grammar, GrammarError, MAX_COST, MAX_GRAMMAR_BYTES, MAX_NESTING, MAX_RULES, Symbol,
    lexer::{self, Token},
};

struct Parser<'a> {
    rest: &'a [(usize, Token)],
    /// Of the last token taken.
    line: usize,
    /// Empty for a name that has only been used so far.
    rules: Vec<Vec<Alternative>>,
    /// Each name's rule, and the line of its definition, or else of its first use.
    names: BTreeMap<&'a str, (usize, usize)>,
}

pub(super) fn parse(text: &[u8]) -> Result<Grammar, GrammarError> {
    if text.len() > MAX_GRAMMAR_BYTES {
        return Err(GrammarError { line: 1, fault: Fault::TooLarge });
    }
    let tokens = lexer::tokens(text)?;
    let mut parser = Parser { rest: &tokens, line: 1, rules: Vec::new(), names: BTreeMap::new() };
    while parser.rules.is_empty() || !parser.rest.is_empty() {
        parser.rule().map_err(|fault| GrammarError { line: parser.line, fault })?;
    }
    let named = || parser.names.iter().map(|(&name, &(rule, line))| (line, name, rule));
    if let Some((line, name, _)) = named().filter(|&(.., rule)| parser.rules[rule].is_empty()).min() {
        return Err(GrammarError { line, fault: Fault::Undefined(name.into()) });
    }
    let grammar = Grammar::new(parser.rules);
    // The rules that use an endless one are endless too, and mostly come before it.
    match named().filter(|&(.., rule)| grammar.costs[rule] > MAX_COST).max() {
        Some((line, name, _)) => Err(GrammarError { line, fault: Fault::Endless(name.into()) }),
        None => Ok(grammar),
    }
}

impl<'a> Parser<'a> {
    fn take(&mut self) -> Option<&'a Token> {
        let ((line, token), rest) = self.rest.split_first()?;
        (self.line, self.rest) = (*line, rest);
        Some(token)
    }

    fn take_sign(&mut self, sign: u8) -> bool {
        self.rest.first().is_some_and(|(_, token)| *token == Token::Sign(sign)) && self.take().is_some()
    }

    fn rule(&mut self) -> Result<(), Fault> {
        let name = match self.take() {
            Some(Token::Name(name)) if self.take_sign(b'=') => name,
            Some(Token::Sign(b')')) => return Err(Fault::Unexpected(b')')),
            _ => return Err(Fault::ExpectedRule),
        };
        let rule = self.rule_named(name)?;
        if !self.rules[rule].is_empty() {
            return Err(Fault::Redefined(name.clone()));
        }
        self.names.insert(name, (rule, self.line));
        self.rules[rule] = self.alternatives(0)?;
        self.take_sign(b';');
        Ok(())
    }

    fn alternatives(&mut self, nesting: usize) -> Result<Vec<Alternative>, Fault> {
        let mut alternatives = vec![self.sequence(nesting)?];
        while self.take_sign(b'|') {
            alternatives.push(self.sequence(nesting)?);
        }
        Ok(alternatives)
    }

    fn sequence(&mut self, nesting: usize) -> Result<Alternative, Fault> {
        let mut symbols = Vec::new();
        while let Some(symbol) = self.symbol(nesting)? {
            if self.take_sign(b'?') {
                symbols.push(Symbol::Rule(self.add_rule(vec![vec![], vec![symbol]])?));
            } else if self.take_sign(b'*') {
                symbols.push(Symbol::Many(self.add_rule(vec![vec![symbol]])?));
            } else if self.take_sign(b'+') {
                let rule = self.add_rule(vec![vec![symbol]])?;
                symbols.extend([Symbol::Rule(rule), Symbol::Many(rule)]);
            } else {
                symbols.push(symbol);
            }
        }
        Ok(symbols)
    }

    /// None where a sequence ends, as it does before the next rule's `name =`.
    fn symbol(&mut self, nesting: usize) -> Result<Option<Symbol>, Fault> {
        if let [(_, Token::Sign(b'|' | b')' | b';')), ..] | [(_, Token::Name(_)), (_, Token::Sign(b'=')), ..] =
            self.rest
        {
            return Ok(None);
        }
        let Some(token) = self.take() else { return Ok(None) };
        Ok(Some(match token {
            Token::Text(text) => Symbol::Text(text.clone()),
            Token::Class(bytes) => Symbol::OneOf(bytes.clone()),
            Token::Name(name) => Symbol::Rule(self.rule_named(name)?),
            Token::Sign(b'(') if nesting == MAX_NESTING => return Err(Fault::Nesting),
            Token::Sign(b'(') => {
                let alternatives = self.alternatives(nesting + 1)?;
                if !self.take_sign(b')') {
                    return Err(Fault::Unclosed(b')'));
                }
                Symbol::Rule(self.add_rule(alternatives)?)
            }
            Token::Sign(sign) => return Err(Fault::Unexpected(*sign)),
        }))
    }

    fn rule_named(&mut self, name: &'a str) -> Result<usize, Fault> {
        if !self.names.contains_key(name) {
            let rule = self.add_rule(Vec::new())?;
            self.names.insert(name, (rule, self.line));
        }
        Ok(self.names[name].0)
    }

    fn add_rule(&mut self, alternatives: Vec<Alternative>) -> Result<usize, Fault> {
        self.rules.push(alternatives);
        if self.rules.len() > MAX_RULES { Err(Fault::TooLarge) } else { Ok(self.rules.len() - 1) }
    }
}
