//! What a search for branches or MC/DC must cover, and which tests are enough for that.
//!
//! A test leaves *marks*: a side of a branch, a way through a decision, a fault. A goal needs one mark, or two that
//! may come from two tests. A side that is taken with a comparison at its boundary leaves a second mark. That is no
//! goal, but such a test is preferred, since it notices a comparison that is off by one. Two more marks say whether the
//! function went on to return 0 or another status: a path that fails later anyway hides much of what it did before.

mod decisions;
mod flow;
mod select;

use iced_x86::{Mnemonic, OpKind};
use spandrel_context::{Criterion, FaultKind, PathEnding, PathGoal, PathGoalKind};
use spandrel_image::Image;

use super::{Plan, Reach};
use crate::FastMap;
use decisions::Decision;
use flow::{Flow, Node};

/// Every test has it.
const CALLED: u32 = 0;

struct Goal {
    about: PathGoal,
    /// Each is a pair of marks that meets it.
    ways: Vec<[u32; 2]>,
    /// A path that comes to none of these does nothing for it.
    nodes: Vec<Node>,
}

/// The user's conditional jump, or one target of a `switch` table.
pub struct Branch {
    pub at: u64,
    pub to: u64,
    pub is_computed: bool,
}

pub struct Goals {
    flow: Flow,
    all: Vec<Goal>,
    marks: u32,
    /// The mark of each branch, by where it is from and to.
    branches: FastMap<(u64, u64), u32>,
    /// Each with the mark of its first vector.
    decisions: Vec<(Decision, u32)>,
    /// By the address of a condition: its node and the place of its decision.
    conditions: FastMap<u64, (Node, usize)>,
    /// The mark of each line that may divide by zero.
    divisions: FastMap<(String, u32), u32>,
}

impl Goals {
    pub fn find(plan: &Plan, image: &Image) -> Self {
        let reach = Reach::of(&plan.call.function, &plan.options, &plan.declarations, image);
        let (all, branches, decisions, conditions, divisions) = Default::default();
        let flow = Flow::new(&reach, image);
        let has_goals = |node: &Node| {
            let owner = flow.owners[*node];
            owner == 0 || !plan.options.skips_callees || reach.functions[owner].prototype.variadic
        };
        let nodes: Vec<Node> = (0..flow.code.len()).filter(has_goals).collect();
        let is_branch =
            |node: &Node| flow.sides(*node).is_some() && !flow.is_check(*node) && !flow.tests_for_nan(*node);
        let jumps: Vec<Node> = nodes.iter().copied().filter(is_branch).collect();
        let mut goals = Self { flow, all, marks: CALLED + 1, branches, decisions, conditions, divisions };
        for &node in &nodes {
            goals.add_branches(node, image);
            goals.add_division(node, image);
        }
        if plan.options.criterion == Criterion::Mcdc {
            decisions::find(&goals.flow, &jumps, image).into_iter().for_each(|it| goals.add_decision(it, image));
        }
        if let Some(entry) = goals.flow.node_at(plan.call.function.start).filter(|_| goals.branches.is_empty()) {
            goals.add(PathGoalKind::Entry, "the call".into(), vec![[CALLED; 2]], vec![entry], image);
        }
        goals
    }

    fn add(&mut self, kind: PathGoalKind, what: String, ways: Vec<[u32; 2]>, nodes: Vec<Node>, image: &Image) {
        let source = image.source_line(self.flow.code[nodes[0]].ip());
        let (file, line) = source.map_or_else(Default::default, |source| (source.file, source.line));
        self.all.push(Goal { about: PathGoal { kind, file, line, what }, ways, nodes });
    }

    fn new_marks(&mut self, count: usize) -> u32 {
        self.marks += count as u32;
        self.marks - count as u32
    }

    fn add_branches(&mut self, node: Node, image: &Image) {
        let sides = self.flow.sides(node).filter(|sides| sides[0] != sides[1] && !self.flow.is_check(node));
        let targets = sides.map(Vec::from).or_else(|| self.flow.tables.get(&node).cloned());
        let at = self.flow.code[node].ip();
        let line = |offset| image.source_line(offset).map(|source| (source.file, source.line));
        for target in targets.into_iter().flatten() {
            let on_line = |goal: &&Goal| Some((goal.about.file.clone(), goal.about.line)) == line(at);
            let own = self.all.iter().filter(|goal| goal.about.kind == PathGoalKind::Branch);
            let number = own.filter(on_line).count() + 1;
            let to = line(self.flow.code[self.flow.landing(target)].ip()).map_or(0, |(_, line)| line);
            let mark = self.new_marks(1);
            self.branches.insert((at, self.flow.code[target].ip()), mark);
            self.add(
                PathGoalKind::Branch,
                format!("branch {number}, to line {to}"),
                vec![[mark; 2]],
                vec![node],
                image,
            );
        }
    }

    fn add_division(&mut self, node: Node, image: &Image) {
        let code = &self.flow.code;
        if !matches!(code[node].mnemonic(), Mnemonic::Div | Mnemonic::Idiv) {
            return;
        }
        let divisor = code[node].op0_register().full_register();
        let last_set = code[..node].iter().rev().take(4).find(|it| it.op0_register().full_register() == divisor);
        let is_constant = last_set.is_some_and(|it| {
            it.mnemonic() == Mnemonic::Mov && !matches!(it.op1_kind(), OpKind::Register | OpKind::Memory)
        });
        let Some(source) = image.source_line(code[node].ip()).filter(|_| !is_constant) else { return };
        if let Some(&mark) = self.divisions.get(&(source.file.clone(), source.line)) {
            return self.all.iter_mut().filter(|goal| goal.ways == [[mark; 2]]).for_each(|goal| goal.nodes.push(node));
        }
        let mark = self.new_marks(1);
        self.divisions.insert((source.file, source.line), mark);
        self.add(PathGoalKind::Fault, "a division by zero".into(), vec![[mark; 2]], vec![node], image);
    }

    fn add_decision(&mut self, decision: Decision, image: &Image) {
        let (first, count) = (self.new_marks(decision.vectors.len()), decision.conditions.len());
        for (number, &node) in (1..).zip(&decision.conditions) {
            let ways = decision.pairs(node).into_iter().map(|pair| pair.map(|vector| first + vector as u32)).collect();
            let what = format!("condition {number} of {count} decides alone");
            self.add(PathGoalKind::Condition, what, ways, decision.conditions.clone(), image);
            self.conditions.insert(self.flow.code[node].ip(), (node, self.decisions.len()));
        }
        self.decisions.push((decision, first));
    }

    pub fn list(&self) -> Vec<PathGoal> {
        self.all.iter().map(|goal| goal.about.clone()).collect()
    }

    /// Sorted.
    pub fn branches(&self) -> Vec<Branch> {
        let is_computed = |at| self.flow.node_at(at).is_some_and(|node| self.flow.tables.contains_key(&node));
        let mut branches: Vec<_> =
            self.branches.keys().map(|&(at, to)| Branch { at, to, is_computed: is_computed(at) }).collect();
        branches.sort_by_key(|branch| (branch.at, branch.to));
        branches
    }

    pub(super) fn mark_count(&self) -> usize {
        4 * self.marks as usize
    }

    /// That of taking one side of the conditional jump at `offset` with its comparison at the boundary.
    pub(super) fn boundary_mark(&self, offset: u64, is_taken: bool) -> Option<u32> {
        let side = self.flow.sides(self.flow.node_at(offset)?)?[usize::from(is_taken)];
        Some(self.marks + self.branches.get(&(offset, self.flow.code[side].ip()))?)
    }

    /// Those for a path with these marks that returns a status.
    pub(super) fn status_marks(&self, marks: &[u32], is_zero: bool) -> Vec<u32> {
        marks.iter().map(|mark| (2 + u32::from(is_zero)) * self.marks + mark).collect()
    }

    /// `jumps` are those of a path: from where, to where, and whether a conditional one was taken.
    pub(super) fn marks(&self, jumps: impl Iterator<Item = (u64, u64, bool)>) -> Vec<u32> {
        let mut marks = vec![CALLED];
        // A condition may call a function, and so a decision may lie within another.
        let mut begun: Vec<(usize, Vec<(Node, bool)>)> = Vec::new();
        for (at, to, taken) in jumps {
            marks.extend(self.branches.get(&(at, to)));
            let Some(&(node, index)) = self.conditions.get(&at) else { continue };
            let (decision, first) = &self.decisions[index];
            if node == decision.conditions[0] {
                begun.push((index, Vec::new()));
            }
            let Some((_, steps)) = begun.last_mut().filter(|(last, _)| *last == index) else { continue };
            steps.push((node, taken));
            if let Some(vector) = decision.vectors.iter().position(|vector| vector.steps == *steps) {
                marks.push(first + vector as u32);
                begun.pop();
            }
        }
        marks.sort_unstable();
        marks.dedup();
        marks
    }

    pub(super) fn mark_of_ending(&self, ending: PathEnding, image: &Image) -> Option<u32> {
        let PathEnding::Crashed { kind: FaultKind::Division, offset } = ending else { return None };
        let source = image.source_line(offset.into())?;
        self.divisions.get(&(source.file, source.line)).copied()
    }

    /// By goal, whether these marks meet it.
    pub(super) fn met(&self, has: impl Fn(u32) -> bool) -> Vec<bool> {
        self.all.iter().map(|goal| goal.ways.iter().any(|way| way.iter().all(|&mark| has(mark)))).collect()
    }

    /// The goals that any of these sorted marks counts towards.
    pub(super) fn touched_by(&self, marks: &[u32]) -> impl Iterator<Item = usize> {
        let counts = |mark: &u32| marks.binary_search(mark).is_ok();
        (0..self.all.len()).filter(move |&goal| self.all[goal].ways.as_flattened().iter().any(counts))
    }

    pub(super) fn node_at(&self, offset: u64) -> Option<usize> {
        self.flow.node_at(offset)
    }

    /// By goal, whether a path may still do something for it from one of these nodes.
    pub(super) fn after(&self, nodes: impl Iterator<Item = usize>) -> Vec<bool> {
        let reached = self.flow.after(nodes);
        self.all.iter().map(|goal| goal.nodes.iter().any(|&node| reached[node])).collect()
    }

    /// By node, whether a path may go on from it to one of these goals.
    pub(super) fn before(&self, goals: impl Iterator<Item = usize>) -> Vec<bool> {
        self.flow.before(goals.flat_map(|goal| self.all[goal].nodes.iter().copied()))
    }
}
