//! The control flow of the code that a search may come to, and what can follow what.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use spandrel_image::Image;

use crate::FastMap;
use crate::paths::reach::{Callee, Reach, instructions, named_address};

/// The starts of the names of functions that only the compiler's own checks call.
const CHECK_HANDLERS: [&str; 2] = ["__ubsan_handle_", "__stack_chk_fail"];
const NEVER_RETURN: [&str; 5] = ["abort", "exit", "_exit", "_Exit", "__assert_fail"];
/// How many instructions before its jump a `switch` names its table and tests its bound.
const DISPATCH_LENGTH: usize = 12;

/// An instruction, by its place in `Flow::code`.
pub(super) type Node = usize;

/// Each instruction is two vertices. From the first, a return leads to every caller. The second is inside a call whose
/// caller has gone on by an edge of its own, so a return leads nowhere.
pub(super) struct Flow {
    /// Sorted by address.
    pub(super) code: Vec<Instruction>,
    /// By node, the place of its function in the `Reach`.
    pub(super) owners: Vec<usize>,
    /// The targets of each jump through a table, sorted.
    pub(super) tables: FastMap<Node, Vec<Node>>,
    /// Where a check that the compiler has added ends the program.
    traps: Vec<bool>,
    successors: Vec<Vec<u32>>,
    predecessors: Vec<Vec<u32>>,
}

impl Flow {
    pub(super) fn new(reach: &Reach, image: &Image) -> Self {
        let functions = reach.functions.iter().enumerate();
        let mut all: Vec<_> = functions.flat_map(|(at, it)| instructions(it, image).map(move |it| (it, at))).collect();
        all.sort_by_key(|(instruction, _)| instruction.ip());
        let (code, owners): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        // One more for each function's return, one for calls through pointers and one for their returns.
        let edges = vec![Vec::new(); 2 * (code.len() + reach.functions.len() + 2)];
        let (traps, tables) = (vec![false; code.len()], FastMap::default());
        let mut flow = Self { code, owners, tables, traps, successors: edges.clone(), predecessors: edges };
        (0..flow.code.len()).for_each(|node| flow.connect(node, reach, image));
        let any = flow.code.len() + reach.functions.len();
        for entry in reach.taken.iter().filter_map(|&start| flow.node_at(start)).collect::<Vec<_>>() {
            flow.link(any, entry);
            flow.add_edge(2 * flow.exit_of(entry), 2 * (any + 1));
        }
        flow
    }

    pub(super) fn node_at(&self, offset: u64) -> Option<Node> {
        self.code.binary_search_by_key(&offset, Instruction::ip).ok()
    }

    fn exit_of(&self, node: Node) -> Node {
        self.code.len() + self.owners[node]
    }

    fn add_edge(&mut self, from: usize, to: usize) {
        self.successors[from].push(to as u32);
        self.predecessors[to].push(from as u32);
    }

    fn link(&mut self, from: Node, to: Node) {
        (0..2).for_each(|inside| self.add_edge(2 * from + inside, 2 * to + inside));
    }

    fn connect(&mut self, node: Node, reach: &Reach, image: &Image) {
        let (instruction, exit) = (self.code[node], self.exit_of(node));
        let (next, any) = (self.node_at(instruction.next_ip()), self.code.len() + reach.functions.len());
        let mut targets = Vec::new();
        let mut called = None;
        match (reach.callee(&instruction, reach.functions[self.owners[node]]), instruction.flow_control()) {
            (Some(Callee::Named(name)), _) if CHECK_HANDLERS.iter().any(|start| name.starts_with(start)) => {
                self.traps[node] = true;
            }
            (Some(Callee::Named(name)), _) if NEVER_RETURN.contains(&name) => {}
            (Some(Callee::Named(name)), _) if name.contains("longjmp") => targets.extend(0..self.code.len()),
            (Some(Callee::Own(callee)), _) => called = self.node_at(callee.start).map(|it| (it, self.exit_of(it))),
            (Some(_), _) => called = Some((any, any + 1)),
            (None, FlowControl::Return) => targets.push(exit),
            (None, FlowControl::Exception) => self.traps[node] = instruction.mnemonic() == Mnemonic::Ud1,
            (None, FlowControl::UnconditionalBranch) => targets.extend(self.node_at(instruction.near_branch_target())),
            (None, FlowControl::ConditionalBranch) => {
                targets.extend(next.into_iter().chain(self.node_at(instruction.near_branch_target())));
            }
            (None, FlowControl::IndirectBranch) => match self.table(node, image) {
                Some(table) => targets.clone_from(self.tables.entry(node).or_insert(table)),
                None => {
                    targets.extend((0..self.code.len()).filter(|&other| self.owners[other] == self.owners[node]));
                    called = Some((any, any + 1));
                }
            },
            (None, _) => targets.extend(next),
        }
        if let Some((entry, callees_exit)) = called {
            let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
            let after = next.filter(|_| is_call).unwrap_or(exit);
            (0..2).for_each(|inside| self.add_edge(2 * node + inside, 2 * entry + 1));
            self.add_edge(2 * callees_exit, 2 * after);
            targets.push(after);
        }
        targets.into_iter().for_each(|target| self.link(node, target));
    }

    /// A table holds addresses, or distances from its own.
    fn table(&self, jump: Node, image: &Image) -> Option<Vec<Node>> {
        let before = &self.code[jump.saturating_sub(DISPATCH_LENGTH)..=jump];
        let names_table = |it: &&Instruction| it.mnemonic() == Mnemonic::Lea || it.memory_index() != Register::None;
        let (namer, table) = before.iter().rev().filter(names_table).find_map(|it| Some((it, named_address(it)?)))?;
        let is_bound = |it: &&Instruction| {
            matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Sub)
                && !matches!(it.op1_kind(), OpKind::Register | OpKind::Memory)
        };
        let guard = before.iter().rposition(|it| it.mnemonic() == Mnemonic::Ja);
        let last = guard.and_then(|guard| before[..guard].iter().rfind(is_bound)?.try_immediate(1).ok());
        let entry = |index: u64| {
            let target = match namer.mnemonic() {
                Mnemonic::Lea => {
                    let distance = i32::from_le_bytes(image.bytes_at(table + 4 * index, 4)?.try_into().ok()?);
                    table.wrapping_add_signed(distance.into())
                }
                _ => u64::from_le_bytes(image.bytes_at(table + 8 * index, 8)?.try_into().ok()?),
            };
            self.node_at(target).filter(|&target| self.owners[target] == self.owners[jump])
        };
        let mut targets: Vec<Node> = (0..=last.unwrap_or(u64::MAX)).map_while(entry).collect();
        targets.sort_unstable();
        targets.dedup();
        (!targets.is_empty()).then_some(targets)
    }

    /// Where a conditional jump leads if it is not taken, and if it is.
    pub(super) fn sides(&self, node: Node) -> Option<[Node; 2]> {
        let jump = Some(&self.code[node]).filter(|it| it.is_jcc_short_or_near())?;
        Some([self.node_at(jump.next_ip())?, self.node_at(jump.near_branch_target())?])
    }

    /// The first instruction from `node` on that does something.
    pub(super) fn landing(&self, mut node: Node) -> Node {
        const MAX_HOPS: usize = 16;
        for _ in 0..MAX_HOPS {
            let next = match &self.code[node] {
                it if it.is_jmp_short_or_near() => it.near_branch_target(),
                it if it.mnemonic() == Mnemonic::Nop => it.next_ip(),
                _ => break,
            };
            node = self.node_at(next).unwrap_or(node);
        }
        node
    }

    fn traps_from(&self, node: Node) -> bool {
        let end = (self.landing(node)..self.code.len()).find(|&it| self.code[it].flow_control() != FlowControl::Next);
        end.is_some_and(|end| self.traps[end])
    }

    /// Whether the conditional jump is the compiler's own.
    pub(super) fn is_check(&self, jump: Node) -> bool {
        self.sides(jump).is_some_and(|sides| sides.into_iter().any(|side| self.traps_from(side)))
    }

    /// A comparison of two floats for equality is one condition, with a jump of its own for NaN before the other.
    pub(super) fn tests_for_nan(&self, jump: Node) -> bool {
        let after = self.code[jump + 1..].iter().find(|it| it.flow_control() != FlowControl::Next);
        let is_compared = |next: &Instruction| {
            let between = self.code[jump + 1..].iter().take_while(|it| it.ip() < next.ip());
            let last = between.last().map(Instruction::mnemonic);
            matches!(next.mnemonic(), Mnemonic::Je | Mnemonic::Jne)
                && matches!(last, None | Some(Mnemonic::Ucomiss | Mnemonic::Ucomisd))
        };
        self.code[jump].mnemonic() == Mnemonic::Jp && after.is_some_and(is_compared)
    }

    /// The next conditional jump of the user's, if the code goes straight there from `node`.
    pub(super) fn next_branch(&self, mut node: Node) -> Option<Node> {
        for _ in 0..self.code.len() {
            node = self.landing(node);
            node = match (self.sides(node), self.code[node].flow_control()) {
                (Some(sides), _) if self.is_check(node) => sides.into_iter().find(|&side| !self.traps_from(side))?,
                (Some([ordered, _]), _) if self.tests_for_nan(node) => ordered,
                (Some(_), _) => return Some(node),
                (None, FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall) => {
                    self.node_at(self.code[node].next_ip())?
                }
                _ => return None,
            };
        }
        None
    }

    /// By node, whether it can follow any of `nodes`, or is one.
    pub(super) fn after(&self, nodes: impl Iterator<Item = Node>) -> Vec<bool> {
        let reached = spread(&self.successors, nodes.map(|node| 2 * node));
        reached.chunks(2).map(|both| both[0] || both[1]).collect()
    }

    /// By node, whether any of `nodes` can follow it.
    pub(super) fn before(&self, nodes: impl Iterator<Item = Node>) -> Vec<bool> {
        spread(&self.predecessors, nodes.flat_map(|node| [2 * node, 2 * node + 1])).into_iter().step_by(2).collect()
    }
}

fn spread(edges: &[Vec<u32>], starts: impl Iterator<Item = usize>) -> Vec<bool> {
    let (mut reached, mut pending) = (vec![false; edges.len()], starts.collect::<Vec<_>>());
    while let Some(vertex) = pending.pop() {
        if !std::mem::replace(&mut reached[vertex], true) {
            pending.extend(edges[vertex].iter().map(|&next| next as usize));
        }
    }
    reached
}
