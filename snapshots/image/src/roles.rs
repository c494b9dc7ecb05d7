//! What a function does for its callers, as far as its instructions show: whether a failure in it is theirs.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::{CodeMap, Image, Import};

/// A helper is small.
const MAX_STEPS: usize = 400;
const PROLOGUE_STEPS: usize = 24;
const STEPS_TO_USE: usize = 12;
const LONGEST_INSTRUCTION: usize = 15;
#[rustfmt::skip]
const NEVER_RETURN: &[&str] = &[
    "abort", "exit", "_exit", "_Exit", "quick_exit", "err", "errx", "verr", "verrx", "__assert_fail", "__stack_chk_fail",
    "__cxa_throw", "_Unwind_Resume", "longjmp", "siglongjmp", "__longjmp_chk",
];
#[rustfmt::skip]
const RETURN_THEIR_FIRST_ARGUMENT: &[&str] = &[
    "memset", "memcpy", "memmove", "strcpy", "strncpy", "strcat", "__memset_chk", "__memcpy_chk", "__strcpy_chk",
];
const KEPT_BY_CALLS: [Register; 6] =
    [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14, Register::R15];

/// A register, or a place on the stack at this distance from it.
type Holder = (Register, Option<u64>);

/// A place is an offset within an instruction, as a frame has it.
pub struct Roles<'a> {
    image: &'a Image,
    code: &'a CodeMap,
    imports: Vec<Import>,
}

impl<'a> Roles<'a> {
    pub fn new(image: &'a Image, code: &'a CodeMap) -> Self {
        Self { image, code, imports: image.imports() }
    }

    /// Where the function that holds `place` is entered. For a cold part, that may take the `call` which led there.
    pub fn entry(&self, place: u64, call: Option<u64>) -> Option<u64> {
        let function_at = |offset: u32| Some(self.code.functions[self.code.function_index(offset)?]);
        let function = function_at(place.try_into().ok()?)?;
        let holds = |offset: u32| (function.start..function.end).contains(&offset);
        let ways_in = self.code.branches.iter().filter(|branch| holds(branch.taken) && !holds(branch.at));
        // A cold part that begins without a frame looks like a function, but only one function branches to it.
        let mut owners = ways_in.filter_map(|branch| function_at(branch.at)).filter(|owner| !owner.is_fragment);
        if let Some(owner) = owners.next().filter(|first| owners.all(|other| other == *first))
            && call.and_then(|call| self.target_of(call)) != Some(function.start.into())
        {
            return Some(owner.start.into());
        }
        if !function.is_fragment {
            return Some(function.start.into());
        }
        self.target_of(call?)
    }

    fn target_of(&self, call: u64) -> Option<u64> {
        self.instruction_over(call).filter(Instruction::is_call_near).map(|call| call.near_branch_target())
    }

    /// Whether it either comes to `place`, or returns having only tested its arguments, as `die` and `check` do.
    pub fn only_reports(&self, entry: u64, place: u64) -> bool {
        self.returns_idly(entry, true, place, true)
    }

    /// Whether it returns only by way of `place`, if at all.
    pub fn always_reports(&self, entry: u64, place: u64) -> bool {
        self.returns_idly(entry, false, place, true)
    }

    /// Whether `place` calls a function of the C library that may abort, but is not called for that.
    pub fn is_ordinary_call(&self, place: u64) -> bool {
        let is_ordinary = |name: &str| {
            name.ends_with("_chk")
                || name.ends_with("alloc")
                || name == "free"
                || name.starts_with("_Zd")
                || name.starts_with("_Zn")
        };
        self.instruction_over(place).is_some_and(|call| self.callee(&call).is_some_and(is_ordinary))
    }

    /// Whether the call at `place` is all that it does.
    pub fn only_forwards(&self, entry: u64, place: u64) -> bool {
        self.returns_idly(entry, true, place, false)
    }

    /// Such a function begins by saving the vector registers, if `al` says that they hold arguments.
    pub fn is_variadic(&self, entry: u64) -> bool {
        let prologue: Vec<_> = self.straight_from(entry).take(PROLOGUE_STEPS).collect();
        let is_question = |step: &Instruction| (step.mnemonic(), step.op0_register()) == (Mnemonic::Test, Register::AL);
        let mut rest = prologue.iter().take_while(|step| !step.is_call_near()).skip_while(|step| !is_question(step));
        rest.any(|step| step.mnemonic() == Mnemonic::Movaps)
    }

    /// Whether the function may return what its call at `place` returns, as a wrapper of `malloc` does.
    pub fn returns_result_of(&self, place: u64) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![(place + 1, vec![(Register::RAX, None)])]);
        while let Some((offset, mut holders)) = pending.pop().filter(|_| seen.len() < MAX_STEPS) {
            let Some(step) = self.instruction_at(offset).filter(|_| seen.insert(offset)) else { continue };
            let passes_it_on = holders.contains(&(Register::RDI, None))
                && self.callee(&step).is_some_and(|name| RETURN_THEIR_FIRST_ARGUMENT.contains(&name));
            match step.flow_control() {
                FlowControl::Return if holders.contains(&(Register::RAX, None)) => return true,
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch if passes_it_on => return true,
                FlowControl::Call | FlowControl::IndirectCall => {
                    holders.retain(|(register, slot)| slot.is_some() || KEPT_BY_CALLS.contains(register));
                    holders.extend(passes_it_on.then_some((Register::RAX, None)));
                }
                _ => follow_move(&step, &mut holders),
            }
            pending.extend(self.successors(&step).into_iter().flatten().map(|next| (next, holders.clone())));
        }
        false
    }

    /// Whether the code after the call at `place` looks at its result, or hands it on.
    pub fn uses_result_of(&self, place: u64) -> bool {
        let mut factory = InstructionInfoFactory::new();
        for step in self.straight_from(place + 1).take(STEPS_TO_USE) {
            let used = factory.info(&step).used_registers();
            if used.iter().any(|used| used.register().full_register() == Register::RAX) {
                return used.iter().any(|used| used.register() == Register::RAX && used.access() != OpAccess::Write);
            }
            if step.flow_control() != FlowControl::Next {
                return step.flow_control() == FlowControl::Return;
            }
        }
        false
    }

    /// Whether every way to a return does no work. With `ends_there`, the ways through `place` do not count.
    fn returns_idly(&self, entry: u64, starts_idle: bool, place: u64, ends_there: bool) -> bool {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![(entry, starts_idle)]);
        while let Some((offset, was_idle)) = pending.pop() {
            let Some(step) = self.instruction_at(offset).filter(|_| seen.len() < MAX_STEPS) else { return false };
            let is_there = (step.ip()..step.next_ip()).contains(&place);
            if !seen.insert((offset, was_idle)) || is_there && ends_there {
                continue;
            }
            let is_idle = was_idle && (is_there || is_idle(&step));
            match self.successors(&step) {
                Some(successors) => pending.extend(successors.into_iter().map(|next| (next, is_idle))),
                None if is_idle && step.flow_control() == FlowControl::Return => {}
                None => return false,
            }
        }
        true
    }

    /// `None` if it returns, or jumps to where we cannot follow.
    fn successors(&self, step: &Instruction) -> Option<Vec<u64>> {
        let function = |offset: u64| self.code.function_index(offset.try_into().ok()?);
        let next = Some(step.next_ip()).filter(|&next| function(next) == function(step.ip()));
        let target = || Some(step.near_branch_target()).filter(|&target| function(target).is_some());
        Some(match step.flow_control() {
            _ if self.callee(step).is_some_and(|name| NEVER_RETURN.contains(&name)) => Vec::new(),
            FlowControl::Return | FlowControl::IndirectBranch => return None,
            FlowControl::Exception | FlowControl::Interrupt => Vec::new(),
            FlowControl::UnconditionalBranch => vec![target()?],
            FlowControl::ConditionalBranch => next.into_iter().chain([target()?]).collect(),
            _ => next.into_iter().collect(),
        })
    }

    /// The import that it calls or jumps to.
    fn callee(&self, step: &Instruction) -> Option<&str> {
        let slot = match step.flow_control() {
            FlowControl::IndirectCall | FlowControl::IndirectBranch => step.ip_rel_memory_address(),
            FlowControl::Call | FlowControl::UnconditionalBranch => {
                let target = step.near_branch_target();
                self.code.function_index(target as u32).is_none().then(|| self.image.slot_of_stub(target))??
            }
            _ => return None,
        };
        self.imports.iter().find(|import| import.slot == slot).map(|import| import.name.as_str())
    }

    fn instruction_at(&self, offset: u64) -> Option<Instruction> {
        let length = self.image.bytes_from(offset)?.len().min(LONGEST_INSTRUCTION);
        self.image.instructions(offset, length).next().filter(|step| !step.is_invalid())
    }

    fn straight_from(&self, offset: u64) -> impl Iterator<Item = Instruction> {
        std::iter::successors(self.instruction_at(offset), |step| self.instruction_at(step.next_ip()))
    }

    fn instruction_over(&self, place: u64) -> Option<Instruction> {
        let block = self.code.blocks[..self.code.blocks.partition_point(|&block| u64::from(block) <= place)].last()?;
        self.straight_from((*block).into()).find(|step| step.next_ip() > place)
    }
}

fn is_on_stack(step: &Instruction) -> bool {
    matches!(step.memory_base(), Register::RSP | Register::RBP) && step.memory_index() == Register::None
}

/// Whether it only keeps a frame, moves arguments about, or compares them with each other or with zero.
fn is_idle(step: &Instruction) -> bool {
    use Mnemonic::*;
    let is_canary = step.segment_prefix() == Register::FS;
    let reaches_out = step.op_kinds().any(|kind| kind == OpKind::Memory) && !is_on_stack(step);
    match step.mnemonic() {
        Nop | Endbr64 | Lea => true,
        _ if reaches_out => is_canary,
        Push | Pop | Leave | Ret | Jmp | Mov | Movzx | Movsx | Movsxd | Movaps | Movups => true,
        Add | Sub => step.op0_register() == Register::RSP,
        Cmp => step.try_immediate(1).unwrap_or(0) == 0,
        Test | And | Xor => step.try_immediate(1).map_or(step.op0_register() == step.op1_register(), |mask| mask == 1),
        _ => step.is_jcc_short_or_near(),
    }
}

/// Updates the places that hold a pointer, or one a fixed distance from it.
fn follow_move(step: &Instruction, holders: &mut Vec<Holder>) {
    let operand = |index: u32| match step.op_kind(index) {
        OpKind::Register => Some((step.op_register(index).full_register(), None)),
        OpKind::Memory if is_on_stack(step) => Some((step.memory_base(), Some(step.memory_displacement64()))),
        _ => None,
    };
    let source = match step.mnemonic() {
        Mnemonic::Mov => operand(1),
        Mnemonic::Lea => Some((step.memory_base(), None)),
        Mnemonic::Add | Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => return,
        _ => None,
    };
    let Some(target) = (step.op_count() > 0).then(|| operand(0)).flatten() else { return };
    let is_held = source.is_some_and(|source| holders.contains(&source));
    holders.retain(|holder| *holder != target);
    holders.extend(is_held.then_some(target));
}
