//! Which shape or range the options give to an input, and which of them name nothing.

use std::collections::BTreeSet;

use spandrel_context::{PathOptions, PointerOption, Shape, ValueRange};

use super::PlanError;

/// Remembers every name that it is asked about.
pub(super) struct Names<'a> {
    pub(super) options: &'a PathOptions,
    pointers: BTreeSet<String>,
    numbers: BTreeSet<String>,
    used_shapes: BTreeSet<usize>,
    used_options: BTreeSet<usize>,
    /// The first pointer that needs a shape and has none. It is best reported only if no option is misspelt.
    unshaped: Option<String>,
}

/// `items[2].next->key` as `items.next.key`, which stands for every element.
pub(super) fn without_indices(name: &str) -> String {
    let name = name.replace("->", ".");
    name.split('[').map(|piece| piece.split_once(']').map_or(piece, |(_, rest)| rest)).collect()
}

/// Whether an option's `name` is the pointer's own, or stands for all elements. `p[]` is those that `p` points to.
pub(super) fn is_named(name: &str, pointer: &str) -> bool {
    let is_for_all = !name.contains('[') || name.contains("[]") && pointer.contains('[');
    let is_element = pointer.ends_with(']') || !name.ends_with("[]");
    name.replace("->", ".") == pointer || is_for_all && is_element && without_indices(name) == without_indices(pointer)
}

pub(super) fn is_length_name(name: &str) -> bool {
    const WORDS: [&str; 7] = ["len", "size", "count", "cnt", "num", "bytes", "quantity"];
    let name = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    WORDS.iter().any(|word| name.contains(word)) || name.split('_').any(|word| ["n", "sz", "argc"].contains(&word))
}

impl<'a> Names<'a> {
    pub(super) fn new(options: &'a PathOptions) -> Self {
        let (pointers, numbers, used_shapes, used_options) = Default::default();
        Self { options, pointers, numbers, used_shapes, used_options, unshaped: None }
    }

    /// The shape with the pointer's own name, else one for all elements. Of `--array argv=2 --string argv=3` the first
    /// is for the pointer to pointers, and the second for those.
    pub(super) fn shape_of(&mut self, pointer: &str, holds_pointers: bool) -> Option<Shape> {
        let (pointer, general) = (pointer.replace("->", "."), without_indices(pointer));
        self.pointers.insert(general.clone());
        let rank = |(name, shape): &(String, Shape)| {
            let name = name.replace("->", ".");
            let suits = matches!(shape, Shape::String(_)) != holds_pointers;
            let is_own = name == pointer && name.contains('[');
            is_named(&name, &pointer).then_some((is_own, name.contains("[]"), suits))
        };
        let ranked =
            self.options.shapes.iter().enumerate().rev().filter_map(|(index, it)| Some((rank(it)?, index, it.1)));
        let (_, index, shape) = ranked.max_by_key(|(rank, ..)| *rank)?;
        self.used_shapes.insert(index);
        Some(shape)
    }

    pub(super) fn note_unshaped(&mut self, pointer: &str) {
        self.unshaped.get_or_insert(without_indices(pointer));
    }

    pub(super) fn option_of(&mut self, pointer: &str) -> Option<&'a PointerOption> {
        self.pointers.insert(without_indices(pointer));
        let fitting = self.options.pointers.iter().enumerate().filter(|(_, (name, _))| is_named(name, pointer));
        self.used_options.extend(fitting.clone().map(|(index, _)| index));
        fitting.max_by_key(|(_, (name, _))| name.len()).map(|(_, (_, option))| option)
    }

    /// The place among the options of the stub that a function pointer leads to.
    pub(super) fn stub_of(&self, pointer: &str) -> Option<usize> {
        self.options.stubs.iter().position(|stub| is_named(&stub.name, pointer))
    }

    pub(super) fn is_doubtful(&self, pointer: &str) -> bool {
        self.options.doubtful.iter().any(|name| is_named(name, pointer))
    }

    /// Whether one of the `flags` was guessed for this input.
    pub(super) fn is_guessed(&self, flags: &[&str], input: &str) -> bool {
        let mut guesses = self.options.guesses.iter().filter_map(|guess| guess.split_once(' '));
        guesses.any(|(flag, rest)| {
            let name = rest.trim_start_matches('\'').split(['=', '\'']).next().unwrap_or_default();
            flags.contains(&flag) && is_named(name.trim_end_matches(":out"), input)
        })
    }

    pub(super) fn unknown(&self, name: &str) -> PlanError {
        let known = self.pointers.iter().chain(self.numbers.iter().filter(|name| !name.contains('[')));
        PlanError::unknown("parameter or input", name, known.map(String::as_str))
    }

    /// The range with the longest name that is the leaf's own, or that of something which holds it.
    pub(super) fn range_of(&mut self, name: &str) -> Option<&'a ValueRange> {
        let general = without_indices(name);
        let holders = |name: &str| {
            let ends = name.match_indices(['.', '[']).map(|(at, _)| at).chain([name.len()]);
            ends.map(|end| name[..end].to_owned()).collect::<Vec<_>>()
        };
        let names = [holders(name), holders(&general)].concat();
        let fitting = self.options.ranges.iter().filter(|range| names.contains(&range.name.replace("->", ".")));
        let range = fitting.max_by_key(|range| range.name.len());
        self.numbers.extend(names);
        range
    }

    pub(super) fn refuse_misfits(self) -> Result<(), PlanError> {
        let unknown = |name: &str| self.unknown(name);
        if let Some((_, (name, _))) = (0..).zip(&self.options.pointers).find(|it| !self.used_options.contains(&it.0)) {
            return Err(unknown(name));
        }
        for (index, (name, _)) in self.options.shapes.iter().enumerate() {
            let general = without_indices(name);
            if !self.pointers.contains(&general) {
                let is_number = self.numbers.contains(&general);
                return Err(if is_number {
                    PlanError::misfit(name, "is not a pointer, so it needs no shape")
                } else {
                    unknown(name)
                });
            }
            if !self.used_shapes.contains(&index) && self.unshaped.is_none() {
                return Err(PlanError::misfit(name, "has another shape already, or is no element; leave this one out"));
            }
        }
        if let Some(name) = &self.unshaped {
            return Err(PlanError::NoShape(name.clone()));
        }
        match self.options.ranges.iter().find(|range| !self.numbers.contains(&range.name.replace("->", "."))) {
            Some(range) if self.pointers.contains(&range.name) => {
                Err(PlanError::misfit(&range.name, "holds no number that is an input, so it can have no --range"))
            }
            Some(range) => Err(unknown(&range.name)),
            None => Ok(()),
        }
    }
}
