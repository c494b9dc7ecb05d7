//! Loops that look a byte up in a table, as a decoder does in its alphabet.
//!
//! Left alone, such a loop holds the byte to one letter, and its index is a plain number. So the loop is gone through
//! with every letter refused, to see what each turn changes. The run then skips it, and gets those changes as values.

use spandrel_context::Gpr;
use spandrel_emulator::{Branch, Machine, Snapshot, Stop, Watch, Word};
use spandrel_expr::{ExprId, Op};

use crate::FastSet;

/// A shorter table is solved as well by its branches.
const LEAST_LETTERS: usize = 8;
const MAX_LETTERS: usize = 256;
const TURN_WORK: u64 = 48;
/// The variables that a turn may change, and where in the frame they may lie.
const MAX_WORDS: usize = 8;
const FRAME: std::ops::Range<i64> = -128..4096;
const WORD_BYTES: u8 = 4;

/// The branches, each with its letter, that have turned out to start no such loop. A table itself cannot be kept,
/// since one function may be given several.
#[derive(Default)]
pub(super) struct Lookups(FastSet<(u64, u8)>);

struct Table {
    letters: Vec<u8>,
    /// For each turn, how far a spot is from what it held in the first.
    changes: Vec<(Spot, Vec<u64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spot {
    Register(Gpr),
    /// From the stack pointer.
    Frame(i64),
}

struct Comparison {
    byte: ExprId,
    letter: u8,
    if_equal: u64,
    otherwise: u64,
}

impl Lookups {
    /// If the branch starts a lookup that will succeed, goes to its end. Gives the condition that it would fail.
    pub(super) fn skip(&mut self, machine: &mut Machine, branch: Branch, watch: Watch) -> Option<ExprId> {
        let first = comparison(machine, branch).filter(|first| !self.0.contains(&(branch.at, first.letter)))?;
        let start = machine.snapshot();
        machine.watch(Watch::default());
        let table = machine.without_backing_off(|machine| go_through(machine, branch.at, &first, start));
        machine.watch(watch);
        machine.restore(start);
        machine.release(start);
        let Some(table) = table else {
            self.0.insert((branch.at, first.letter));
            return None;
        };
        if !table.letters.contains(&(machine.word(first.byte).bits as u8)) {
            // The run goes through the loop itself, and each later turn comes here.
            self.0.extend(
                table.letters.iter().filter(|&&letter| letter != first.letter).map(|&letter| (branch.at, letter)),
            );
            return None;
        }
        for (spot, by_turn) in &table.changes {
            let by_letter =
                (0..=u8::MAX).map(|byte| memchr::memchr(byte, &table.letters).map_or(0, |turn| by_turn[turn]));
            let size = if by_turn.iter().all(|&change| change <= u8::MAX.into()) { 1 } else { 8 };
            let bytes: Vec<u8> = by_letter.flat_map(|change| change.to_le_bytes().into_iter().take(size)).collect();
            let old = spot.read(machine)?;
            let (old, exprs) = (machine.expr(old, 64), machine.exprs_mut());
            let changes = exprs.table(&bytes, size);
            let change = exprs.select(changes, first.byte);
            let change = exprs.resize(change, 64);
            let new = exprs.add(old, change);
            spot.write(machine, new)?;
        }
        machine.jump(first.if_equal);
        Some(machine.assume_member(first.byte, &table.letters))
    }
}

fn comparison(machine: &Machine, branch: Branch) -> Option<Comparison> {
    let exprs = machine.exprs();
    let negated = exprs.negated(branch.condition);
    let node =
        Some(exprs.node(negated.unwrap_or(branch.condition))).filter(|node| node.op == Op::Eq && branch.is_jump)?;
    let (byte, letter) = (node.args[0], exprs.as_const(node.args[1])?.try_into().ok()?);
    let (if_equal, otherwise) =
        if negated.is_some() { (branch.fallthrough, branch.target) } else { (branch.target, branch.fallthrough) };
    (exprs.range(byte).1 <= u8::MAX.into()).then_some(Comparison { byte, letter, if_equal, otherwise })
}

fn go_through(machine: &mut Machine, at: u64, first: &Comparison, start: Snapshot) -> Option<Table> {
    let stack = machine.stack_pointer();
    let next_letter = |machine: &mut Machine| {
        machine.jump(first.otherwise);
        let Stop::Branch(branch) = machine.run(TURN_WORK) else { return None };
        let next = comparison(machine, branch).filter(|next| branch.at == at && next.byte == first.byte)?;
        (machine.stack_pointer() == stack).then_some(next.letter)
    };
    let changed_words = |machine: &Machine| {
        let bytes = machine.changed_since(start).into_iter().flatten();
        let mut words: Vec<i64> =
            bytes.map(|address| address.wrapping_sub(stack) as i64 & -i64::from(WORD_BYTES)).collect();
        words.dedup();
        Some(words).filter(|words| words.len() <= MAX_WORDS && words.iter().all(|word| FRAME.contains(word)))
    };
    next_letter(machine)?;
    let words = changed_words(machine)?;
    machine.restore(start);
    let spots: Vec<Spot> = Gpr::ALL.map(Spot::Register).into_iter().chain(words.into_iter().map(Spot::Frame)).collect();
    let (mut letters, mut turns) = (vec![first.letter], Vec::new());
    loop {
        turns.push(spots.iter().map(|spot| spot.read(machine)).collect::<Option<Vec<Word>>>()?);
        let Some(letter) = next_letter(machine).filter(|_| letters.len() < MAX_LETTERS) else { break };
        changed_words(machine)?;
        letters.push(letter);
    }
    let changes = spots.into_iter().enumerate().map(|(index, spot)| {
        (spot, turns.iter().map(|turn| turn[index].bits.wrapping_sub(turns[0][index].bits)).collect::<Vec<_>>())
    });
    let changes = changes.filter(|(_, by_turn)| by_turn.iter().any(|&change| change != 0)).collect();
    let is_table = letters.len() >= LEAST_LETTERS && letters.iter().any(|&letter| letter != first.letter);
    is_table.then_some(Table { letters, changes })
}

impl Spot {
    fn read(self, machine: &mut Machine) -> Option<Word> {
        match self {
            Self::Register(name) => Some(machine.register(name)),
            Self::Frame(offset) => machine.read(machine.stack_pointer().wrapping_add_signed(offset), WORD_BYTES).ok(),
        }
    }

    fn write(self, machine: &mut Machine, value: ExprId) -> Option<()> {
        let word = machine.word(value);
        match self {
            Self::Register(name) => machine.set_register(name, word),
            Self::Frame(offset) => {
                machine.write(machine.stack_pointer().wrapping_add_signed(offset), WORD_BYTES, word).ok()?
            }
        }
        Some(())
    }
}
