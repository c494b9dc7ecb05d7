//! Counts the turns of loops, for `--loop-bound`. A loop is the code from the target of a backward jump to that jump.

use iced_x86::{FlowControl, Instruction, Mnemonic};
use spandrel_emulator::Machine;
use spandrel_image::Image;

use super::code;
use crate::FastMap;
use crate::paths::Plan;

#[derive(Clone, Copy)]
struct Loop {
    head: u64,
    last_jump: u64,
    /// Its first turn begins without a backward jump, as that of `do … while` does.
    starts_with_body: bool,
}

/// What an address is to the loops.
#[derive(Clone, Copy, Default)]
struct Point {
    is_entry: bool,
    head_of: Option<Loop>,
    /// The instruction jumps back unconditionally, which leaves nothing in the jump log.
    repeats: Option<Loop>,
}

#[derive(Default)]
pub(super) struct Loops {
    bound: u32,
    points: FastMap<u64, Point>,
}

#[derive(Clone, Default)]
pub(super) struct Turns {
    /// The depth of the call, the loop's last jump, and how often the loop has jumped back.
    counts: Vec<(i32, u64, u32)>,
    /// The length of the jump log when a conditional jump was last counted.
    counted: usize,
}

impl Loops {
    pub(super) fn find(plan: &Plan, image: &Image, bias: u64) -> Self {
        let Some(bound) = plan.options.loop_bound else { return Self::default() };
        let mut points: FastMap<u64, Point> = FastMap::default();
        for function in &plan.declarations.functions {
            let code = code::instructions(image, function.start..function.end);
            let is_jump = |it: &&Instruction| it.is_jcc_short_or_near() || it.is_jmp_short_or_near();
            let jumps: Vec<&Instruction> = code.iter().filter(is_jump).collect();
            for jump in jumps.iter().filter(|jump| (function.start..=jump.ip()).contains(&jump.near_branch_target())) {
                let head = jump.near_branch_target();
                let last = jumps.iter().rfind(|other| other.near_branch_target() == head).unwrap_or(jump);
                let starts_with_body = starts_with_body(&code, &jumps, head, last.ip());
                let found = Loop { head: bias + head, last_jump: bias + last.ip(), starts_with_body };
                match jump.flow_control() {
                    FlowControl::ConditionalBranch => points.entry(found.head).or_default().head_of = Some(found),
                    _ => points.entry(bias + jump.ip()).or_default().repeats = Some(found),
                }
                points.entry(bias + function.start).or_default().is_entry = true;
            }
        }
        Self { bound, points }
    }

    pub(super) fn addresses(&self) -> impl Iterator<Item = u64> {
        self.points.keys().copied()
    }

    /// Takes note that the machine is at `address`, and says whether a loop now takes one turn too many.
    pub(super) fn pass(&self, address: u64, machine: &Machine, turns: &mut Turns) -> bool {
        let Some(point) = self.points.get(&address) else { return false };
        let (depth, jump_log) = (machine.depth(), machine.jump_log());
        turns.counts.retain(|count| count.0 < depth || count.0 == depth && !point.is_entry);
        let came_back = jump_log[turns.counted..].last().is_some_and(|jump| jump.to == address && jump.at >= address);
        turns.counted = jump_log.len();
        let mut turning = point.head_of.filter(|_| came_back).into_iter().chain(point.repeats);
        turning.any(|found| turns.count(found, depth) + u32::from(found.starts_with_body) > self.bound)
    }
}

impl Turns {
    fn count(&mut self, found: Loop, depth: i32) -> u32 {
        self.counts.retain(|&(at_depth, jump, _)| at_depth != depth || !(found.head..found.last_jump).contains(&jump));
        let known = self.counts.iter().position(|count| (count.0, count.1) == (depth, found.last_jump));
        let index = known.unwrap_or_else(|| {
            self.counts.push((depth, found.last_jump, 0));
            self.counts.len() - 1
        });
        self.counts[index].2 += 1;
        self.counts[index].2
    }
}

/// gcc enters a `while` or `for` loop by a jump to the test at its end. If the body is empty, a `nop` is left of that.
fn starts_with_body(code: &[Instruction], jumps: &[&Instruction], head: u64, last_jump: u64) -> bool {
    let enters = |jump: &&Instruction| {
        !(head..=last_jump).contains(&jump.ip()) && (head + 1..=last_jump).contains(&jump.near_branch_target())
    };
    let follows_nop = code.iter().any(|it| it.next_ip() == head && it.mnemonic() == Mnemonic::Nop && it.len() == 1);
    !follows_nop && !jumps.iter().any(enters)
}
