//! Decisions with several conditions. `&&` and `||` compile to jumps that share a target, and the source tells those
//! from two statements that happen to do the same.

use std::collections::BTreeMap;

use spandrel_image::Image;

use super::flow::{Flow, Node};

/// A decision that can be evaluated in more ways than this is split.
const MAX_VECTORS: usize = 4096;
const STATEMENTS: [&[u8]; 5] = [b"if", b"while", b"for", b"do", b"else"];

/// One way through a decision: each condition that is evaluated with whether it jumps, and where that leads.
#[derive(Clone)]
pub(super) struct Vector {
    pub(super) steps: Vec<(Node, bool)>,
    outcome: Node,
}

pub(super) struct Decision {
    pub(super) conditions: Vec<Node>,
    pub(super) vectors: Vec<Vector>,
}

impl Decision {
    /// The pairs of vectors with different outcomes that differ, where both evaluate, in this condition alone.
    pub(super) fn pairs(&self, condition: Node) -> Vec<[usize; 2]> {
        let with =
            |jumps| self.vectors.iter().enumerate().filter(move |(_, it)| it.steps.contains(&(condition, jumps)));
        let shows = |one: &Vector, other: &Vector| {
            let agrees = |&(node, jumps): &(Node, bool)| node == condition || !other.steps.contains(&(node, !jumps));
            one.outcome != other.outcome && one.steps.iter().all(agrees)
        };
        let pairs = with(false).flat_map(|one| with(true).map(move |other| (one, other)));
        pairs.filter(|(one, other)| shows(one.1, other.1)).map(|(one, other)| [one.0, other.0]).collect()
    }

    fn leads_to(&self, outcome: Node) -> bool {
        self.vectors.iter().any(|vector| vector.outcome == outcome)
    }

    /// With `next` evaluated wherever this one leads to `outcome`.
    fn join(&self, outcome: Node, next: &Self) -> Self {
        let (continued, mut vectors): (Vec<_>, Vec<_>) =
            self.vectors.iter().cloned().partition(|it| it.outcome == outcome);
        for (start, rest) in continued.iter().flat_map(|start| next.vectors.iter().map(move |rest| (start, rest))) {
            vectors.push(Vector { steps: [&start.steps[..], &rest.steps].concat(), outcome: rest.outcome });
        }
        Self { conditions: [&self.conditions[..], &next.conditions].concat(), vectors }
    }
}

/// `branches` are the user's conditional jumps, sorted.
pub(super) fn find(flow: &Flow, branches: &[Node], image: &Image) -> Vec<Decision> {
    let alone = |&node: &Node| {
        let vector = |(side, jumps)| Vector { steps: vec![(node, jumps)], outcome: flow.landing(side) };
        let vectors = flow.sides(node).into_iter().flatten().zip([false, true]).map(vector).collect();
        Decision { conditions: vec![node], vectors }
    };
    let (mut sources, mut found) = (Sources { image, files: BTreeMap::new() }, Vec::<Decision>::new());
    // Conditions are laid out in the order of the source, so only neighbours can join.
    for mut next in branches.iter().map(alone) {
        while let Some(joined) = found.last().and_then(|last| join(last, &next, flow, &mut sources)) {
            found.pop();
            next = joined;
        }
        found.push(next);
    }
    found.retain(|decision| decision.conditions.len() > 1);
    found
}

fn join(first: &Decision, next: &Decision, flow: &Flow, sources: &mut Sources) -> Option<Decision> {
    let (last, head) = (*first.conditions.last()?, next.conditions[0]);
    let mut outcomes = first.vectors.iter().map(|vector| vector.outcome);
    let inward = outcomes.clone().find(|&it| it > last && flow.next_branch(it) == Some(head) && !next.leads_to(it))?;
    let outward = outcomes.find(|&outcome| outcome != inward)?;
    let joins = next.leads_to(outward)
        && first.vectors.len() * next.vectors.len() <= MAX_VECTORS
        && sources.is_one_expression([last, head].map(|node| flow.code[node].ip()));
    joins.then(|| first.join(inward, next))
}

struct Sources<'a> {
    image: &'a Image,
    files: BTreeMap<String, Vec<u8>>,
}

impl Sources<'_> {
    /// Whether no statement begins between two instructions. Without the source, none is taken to.
    fn is_one_expression(&mut self, offsets: [u64; 2]) -> bool {
        let [Some(one), Some(other)] = offsets.map(|offset| self.image.source_line(offset)) else { return true };
        if one.file != other.file {
            return false;
        }
        let read = |file: &String| std::path::Path::new(file).is_file().then(|| std::fs::read(file).ok()).flatten();
        let text = self.files.entry(one.file).or_insert_with_key(|file| read(file).unwrap_or_default());
        let mut ends = [(one.line, offsets[0]), (other.line, offsets[1])].map(|(line, offset)| {
            let before = text.split_inclusive(|&byte| byte == b'\n').take(line.saturating_sub(1) as usize);
            before.map(<[u8]>::len).sum::<usize>() + self.image.source_column(offset).unwrap_or(1) as usize
        });
        ends.sort_unstable();
        !starts_statement(text.get(ends[0]..ends[1].saturating_sub(1)).unwrap_or_default())
    }
}

fn starts_statement(mut text: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let past = |text: &[u8], end: &[u8]| memchr::memmem::find(text, end).map_or(text.len(), |at| at + end.len());
    while !text.is_empty() {
        let length = match text {
            [b';' | b'{' | b'}', ..] => return true,
            [b'/', b'/', ..] => past(text, b"\n"),
            [b'/', b'*', ..] => past(text, b"*/"),
            [b'\'', b'\\', _, rest @ ..] => 3 + past(rest, b"'"),
            [quote @ (b'\'' | b'"'), rest @ ..] => 1 + past(rest, &[*quote]),
            _ => text.iter().take_while(|byte| is_part(byte)).count().max(1),
        };
        if STATEMENTS.contains(&&text[..length]) {
            return true;
        }
        text = &text[length..];
    }
    false
}
