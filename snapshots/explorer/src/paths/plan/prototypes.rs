//! What only the source tells of a function that is declared and not defined, or of a pointer to one.

use spandrel_image::signature::{Prototype, TypeId, Types};

use super::StubSignature;

/// Preprocessed C.
#[derive(Clone, Debug, Default)]
pub struct Prototypes(String);

fn is_part(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_part(character)).filter(|word| !word.is_empty())
}

/// Those of each parameter. `list` begins behind the opening parenthesis.
fn parameter_words(list: &str) -> Vec<Vec<String>> {
    let (mut parameters, mut depth, mut start) = (Vec::new(), 0, 0);
    for (at, character) in list.char_indices() {
        if depth == 0 && matches!(character, ',' | ')') {
            parameters.push(words(&list[start..at]).map(String::from).collect());
            start = at + 1;
        }
        match character {
            '(' => depth += 1,
            ')' if depth == 0 => break,
            ')' => depth -= 1,
            _ => {}
        }
    }
    parameters
}

impl Prototypes {
    pub fn new(preprocessed: &str) -> Self {
        Self(preprocessed.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect())
    }

    /// Each place of a word, with what follows it.
    fn after(&self, name: &str) -> impl Iterator<Item = (usize, &str)> {
        let places = self.0.match_indices(name).filter(|(at, _)| !self.0[..*at].ends_with(is_part));
        places.map(move |(at, _)| (at, self.0[at + name.len()..].trim_start()))
    }

    /// The first `name(` must be its declaration.
    fn declaration(&self, name: &str) -> Option<(usize, &str)> {
        self.after(name).find_map(|(at, rest)| Some((at, rest.strip_prefix('(')?)))
    }

    pub fn of_function(&self, name: &str, prototype: &Prototype) -> StubSignature {
        let words = self.declaration(name).map_or_else(Vec::new, |(_, list)| parameter_words(list));
        StubSignature { prototype: prototype.clone(), words }
    }

    pub fn never_returns(&self, name: &str) -> bool {
        self.declaration(name).is_some_and(|(at, rest)| {
            let around = [self.0[..at].rsplit([';', '{', '}']).next(), rest.split([';', '{', '}']).next()];
            around
                .into_iter()
                .flatten()
                .flat_map(words)
                .any(|word| word.trim_matches('_').eq_ignore_ascii_case("noreturn"))
        })
    }

    /// `pointer` is an input of type `ty`. Its parameters are named where it is declared, or where its type is.
    pub(super) fn of_pointer(&self, pointer: &str, ty: TypeId, prototype: &Prototype, types: &Types) -> StubSignature {
        let spelled = types.declare_unqualified(ty, "");
        let (is_alias, own) = (!spelled.contains('('), super::names::without_indices(pointer));
        let name = if is_alias { words(&spelled).next() } else { words(&own).last() }.unwrap_or_default();
        let lists = self.after(name).filter_map(|(_, rest)| {
            let rest = if rest.starts_with('[') { rest.split_once(']')?.1.trim_start() } else { rest };
            rest.strip_prefix(')').or(is_alias.then_some(rest))?.trim_start().strip_prefix('(')
        });
        let count = prototype.parameters.len() + usize::from(prototype.variadic);
        let words = lists.map(parameter_words).find(|words| words.len() == count).unwrap_or_default();
        StubSignature { prototype: prototype.clone(), words }
    }
}
