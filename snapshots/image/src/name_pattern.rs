//! Function names as people type them, with `*`, `?` and `[a-z]`.

use crate::Image;

#[derive(Clone, Debug)]
pub struct NamePattern(glob::Pattern);

impl NamePattern {
    /// Text that is no valid glob, such as `operator[]`, stands for itself.
    pub fn new(glob: &str) -> Self {
        let literal = |_| glob::Pattern::new(&glob::Pattern::escape(glob)).unwrap_or_default();
        Self(glob::Pattern::new(glob).unwrap_or_else(literal))
    }

    /// `parser::Lexer::next(char)` also goes by `parser::Lexer::next`, `Lexer::next` and `next`.
    pub fn matches(&self, name: &str) -> bool {
        let has_parameters = name.ends_with(')') || name.ends_with(") const");
        let bare = name.rsplit_once('(').filter(|_| has_parameters).map_or(name, |(bare, _)| bare);
        let mut inner = bare.match_indices("::").map(|(at, _)| &bare[at + 2..]);
        self.0.matches(name) || self.0.matches(bare) || inner.any(|inner| self.0.matches(inner))
    }
}

impl Image {
    /// Whether a symbol names a function that fits.
    pub fn defines(&self, pattern: &NamePattern) -> bool {
        self.function_names().any(|(_, name)| pattern.matches(&name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_leave_out_its_scope_and_parameters() {
        let fits = |glob| NamePattern::new(glob).matches("parser::Lexer::next(char) const");
        assert!(["next", "Lexer::n*", "parser::*", "n[a-e]x?", "*(char) const"].into_iter().all(fits));
        assert!(!["ext", "Lexer", "parser::next", "char"].into_iter().any(fits));
        assert!(NamePattern::new("operator[]").matches("Table::operator[](int)"));
    }

    #[test]
    fn brackets_in_a_scope_are_not_parameters() {
        for name in ["<(A, B) as core::fmt::Debug>::fmt", "(anonymous namespace)::fmt"] {
            assert!(NamePattern::new("fmt").matches(name), "{name}");
        }
    }
}
