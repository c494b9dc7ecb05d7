//! Makes values concrete in long loops. Big numbers, hashes and automata build expressions that nothing can solve.

use super::pure;
use crate::{
    Machine, Word,
    ir::{Kind, Op},
    word::mask,
};

/// How often in one run an operation may mix several variables, and how often it may work on one.
const MIXING_TURNS: u32 = 80;
const PLAIN_TURNS: u32 = 1024;
/// The same for an address that mixes several, as when each lookup gives the index of the next.
const CHAINED_TURNS: u32 = 2;
/// How far a few choices may move a cursor.
const CURSOR_SLACK: u64 = 2;

impl Machine<'_> {
    /// Starts the counts anew. While this is on, `path` is no longer the exact condition for coming here.
    pub fn back_off_in_loops(&mut self, on: bool) {
        self.log.symbolic_turns = on.then(Default::default);
    }

    /// A driver that backs off in loops has given up on finding every path, so other shortcuts are open to it too.
    pub(crate) fn may_miss_paths(&self) -> bool {
        self.log.symbolic_turns.is_some()
    }

    /// Leaves the counts alone for the time of `look`, which must undo what it runs.
    pub fn without_backing_off<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let turns = self.log.symbolic_turns.take();
        let seen = look(self);
        self.log.symbolic_turns = turns;
        seen
    }

    /// From now on, a comparison that finds one of these values to be right puts no condition on the path. The driver
    /// will repair the checksum for whatever the variables become.
    pub fn skip_checksums(&mut self, values: Vec<u64>) {
        self.log.checksums = values.into_iter().filter(|&value| value != 0).collect();
    }

    pub(super) fn compares_checksum(&self, operands: [Word; 2], width: u8) -> bool {
        let [left, right] = operands.map(|word| word.bits & mask(width));
        let is_sum = |word: &Word| word.expr.is_some_and(|expr| self.symbols.exprs.only_var(expr).is_none());
        let is_known = |value: &u64| [left, !left & mask(width)].contains(value);
        // Every test of a value is a comparison with zero.
        left == right && left != 0 && self.log.checksums.iter().any(is_known) && operands.iter().any(is_sum)
    }

    /// Compilers skip a sign or a separator with no branch. Every byte after it would then be a choice among its
    /// neighbours, so the cursor is held to its place, as a branch would hold it.
    pub(super) fn hold_cursor(&mut self, load: &Op) {
        let [base, index] = [load.a, load.b].map(|slot| self.cpu.get(slot));
        let may_hold = self.may_miss_paths() && (base.is_symbolic() || index.is_symbolic());
        if !may_hold || !self.read(pure::address(load, base.bits, index.bits), 1).is_ok_and(|byte| byte.is_symbolic()) {
            return;
        }
        for (slot, word) in [(load.a, base), (load.b, index)].into_iter().filter(|(_, word)| word.is_symbolic()) {
            let (least, most) = self.interval(word);
            if most - least <= CURSOR_SLACK {
                let place = self.pin(word, "pinned cursor in the input");
                self.cpu.set(slot, Word::concrete(place));
            }
        }
    }

    /// Whether a write of `word` puts an end to a piece of the input. If it could be anywhere, no letter of that piece
    /// would be a plain variable any more, for a word or a number to replace.
    pub(crate) fn ends_text(&mut self, address: u64, word: Word) -> bool {
        self.may_miss_paths()
            && word == Word::concrete(0)
            && self.read(address.wrapping_sub(1), 1).is_ok_and(|byte| byte.is_symbolic())
    }

    #[inline]
    pub(super) fn back_off(&mut self, op: &Op, index: u32) {
        let Some(turns) = &mut self.log.symbolic_turns else { return };
        let slots = [op.a, op.b, op.c];
        // A copy builds nothing, so the value that is stored stays as it is.
        let (operands, mixing_turns) = match op.kind {
            Kind::Move | Kind::Enter | Kind::Syscall => return,
            Kind::Load | Kind::Store => (&slots[..2], CHAINED_TURNS),
            _ => (&slots[..], MIXING_TURNS),
        };
        let spans = operands.iter().filter_map(|&slot| self.symbols.exprs.var_span(self.cpu.get(slot).expr?));
        let Some((first, last)) = spans.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1))) else { return };
        let turns = turns.entry(index).or_default();
        *turns += 1;
        if *turns > if first == last { PLAIN_TURNS } else { mixing_turns } {
            for &slot in operands {
                self.cpu.set(slot, Word::concrete(self.cpu.get(slot).bits));
            }
            self.give_up("value made concrete in a long loop");
        }
    }
}
