//! Comparing texts that vary between runs of one program.

/// A line, as several runs print it.
enum Line<'a> {
    Fixed(&'a [u8]),
    /// Its words, with `None` for each that varies.
    Words(Vec<Option<&'a [u8]>>),
    Varying,
}

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// For each position, what each run has there. `None` unless all have as many.
fn columns<'a, Pieces: Iterator<Item = &'a [u8]>>(
    runs: &[&'a [u8]],
    split: impl Fn(&'a [u8]) -> Pieces,
) -> Option<Vec<Vec<&'a [u8]>>> {
    let rows: Vec<Vec<_>> = runs.iter().map(|run| split(run).collect()).collect();
    let count = rows.first()?.len();
    let column = |index| rows.iter().map(|row| row[index]).collect();
    rows.iter().all(|row| row.len() == count).then(|| (0..count).map(column).collect())
}

fn agreed<'a>(forms: &[&'a [u8]]) -> Option<&'a [u8]> {
    forms.first().copied().filter(|first| forms.iter().all(|form| form == first))
}

impl<'a> Line<'a> {
    fn of(forms: &[&'a [u8]]) -> Self {
        let by_words = |columns: Vec<Vec<_>>| Self::Words(columns.iter().map(|forms| agreed(forms)).collect());
        agreed(forms).map_or_else(|| columns(forms, words).map_or(Self::Varying, by_words), Self::Fixed)
    }

    fn words(&self) -> Option<Vec<Option<&'a [u8]>>> {
        match self {
            Self::Fixed(line) => Some(words(line).map(Some).collect()),
            Self::Words(words) => Some(words.clone()),
            Self::Varying => None,
        }
    }

    fn differs_from(&self, other: &Self) -> bool {
        if let (Self::Fixed(one), Self::Fixed(other)) = (self, other) {
            return one != other;
        }
        self.words().zip(other.words()).is_some_and(|(one, other)| {
            one.len() != other.len()
                || one.iter().zip(other).any(|(one, other)| one.zip(other).is_some_and(|(a, b)| a != b))
        })
    }
}

/// Whether two programs' texts differ in a word or a line that is the same in all the runs of each.
pub(super) fn differ_stably(one: &[&[u8]], other: &[&[u8]]) -> bool {
    if let (Some(one), Some(other)) = (agreed(one), agreed(other)) {
        return one != other;
    }
    let [one, other] = [one, other].map(|runs| columns(runs, |text| text.split_inclusive(|byte| *byte == b'\n')));
    one.zip(other).is_some_and(|(one, other)| {
        one.len() != other.len()
            || one.iter().zip(&other).any(|(one, other)| Line::of(one).differs_from(&Line::of(other)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_stays_the_same_in_each_program_counts() {
        for (one, other, differ) in [
            (["a\n", "a\n"], ["a", "a"], true),
            (["at 1f: 7\n", "at 2e: 7\n"], ["at  9: 7\n", "at  9: 7\n"], false),
            (["at 1f: 7\n", "at 2e: 7\n"], ["at 3: 8\n", "at 4: 8\n"], true),
            (["1\nsame\n", "2 2\nsame\n"], ["x\nsame\n", "x\nsame\n"], false),
            (["1\nsame\n", "2 2\nsame\n"], ["x\nother\n", "x\nother\n"], true),
            (["1\n", "2\n"], ["1\nmore\n", "2\nmore\n"], true),
            (["1\n", "1\n2\n"], ["3\n", "3\n"], false),
        ] {
            let (texts, others) = (one.map(str::as_bytes), other.map(str::as_bytes));
            assert_eq!(super::differ_stably(&texts, &others), differ, "{one:?} {other:?}");
            assert_eq!(super::differ_stably(&others, &texts), differ, "{other:?} {one:?}");
        }
    }
}
