//! The machine and its controls. Registers and memory are in `access`, snapshots in `snapshot`.

use std::collections::VecDeque;

use spandrel_context::{Context, Gpr, Tally};
use spandrel_expr::{ExprId, Exprs, Model, Op};

use crate::{
    Stop, Watch, Word,
    alias::Table,
    code::Code,
    compile::Compiler,
    cpu::{Cpu, Position},
    dependence::Tracker,
    kernel::Kernel,
    memory::Memory,
    native::Native,
    objects::Objects,
    observe::Log,
    snapshot::Saved,
    sought::Sought,
    symbolic::Symbols,
};

/// The work of one comparison in a test of membership.
const MEMBER_WORK: u64 = 8;

/// One thread of a process. Keep a machine for many runs: it caches decoded code and the pages it has touched.
pub struct Machine<'a> {
    pub(crate) context: &'a Context,
    pub(crate) cpu: Box<Cpu>,
    pub(crate) memory: Memory<'a>,
    pub(crate) code: Code,
    pub(crate) compiler: Compiler,
    pub(crate) symbols: Symbols,
    pub(crate) kernel: Kernel,
    pub(crate) objects: Objects,
    pub(crate) redzones: Objects,
    pub(crate) tables: VecDeque<Table>,
    pub(crate) path: Vec<ExprId>,
    pub(crate) log: Log,
    pub(crate) watch: Watch,
    pub(crate) snapshots: Vec<Saved>,
    pub(crate) snapshots_taken: u64,
    pub(crate) native: Native,
    pub(crate) tracker: Option<Box<Tracker>>,
    pub(crate) sought: Vec<Sought>,
    pub(crate) tally: Tally,
    pub(crate) given_up: u64,
    pub(crate) work: u64,
}

impl<'a> Machine<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self {
            context,
            cpu: Cpu::new(&context.registers),
            memory: Memory::new(context),
            code: Code::new(),
            compiler: Compiler::new(),
            symbols: Symbols::default(),
            kernel: Kernel::new(context),
            objects: Objects::default(),
            redzones: Objects::default(),
            tables: VecDeque::new(),
            path: Vec::new(),
            log: Log::default(),
            watch: Watch::default(),
            snapshots: Vec::new(),
            snapshots_taken: 0,
            native: Native::default(),
            tracker: None,
            sought: Vec::new(),
            tally: Tally::default(),
            given_up: 0,
            work: 0,
        }
    }

    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// Runs until something needs a decision, or `budget` more work is done (see `work`), give or take a block.
    pub fn run(&mut self, budget: u64) -> Stop {
        self.refresh();
        let stop = self.execute(self.work.saturating_add(budget));
        if let Stop::Unsupported { what, .. } = &stop {
            self.tally.add(&what.to_string(), 1);
        }
        stop
    }

    /// Work done over all runs: 1 for an instruction, and more for building expressions and for system calls.
    pub fn work(&self) -> u64 {
        self.work
    }

    /// Instructions translated so far, each of which takes as long as about 20 units of work. They are not part of
    /// `work`, since that would make a run's budget depend on the runs before it.
    pub fn translated(&self) -> u64 {
        self.code.translated
    }

    pub fn exprs(&self) -> &Exprs {
        &self.symbols.exprs
    }

    /// Roll back only nodes that the machine has never seen; `rewind` drops the others.
    pub fn exprs_mut(&mut self) -> &mut Exprs {
        &mut self.symbols.exprs
    }

    pub fn model(&self) -> &Model {
        self.symbols.model()
    }

    /// Changes the values of the variables. The model must satisfy `path`. Memory is re-evaluated only when read.
    pub fn set_model(&mut self, model: &Model) {
        self.model_mut().clone_from(model);
    }

    /// As `set_model`, for changing or adding a few variables.
    pub fn model_mut(&mut self) -> &mut Model {
        self.cpu.stale = true;
        self.symbols.model_mut()
    }

    /// One-bit expressions that hold on the way here, in order: branches, jumps, checks, pins and assumptions.
    pub fn path(&self) -> &[ExprId] {
        &self.path
    }

    /// The arena, the path and the model at once, as a solver takes them.
    pub fn query(&mut self) -> (&mut Exprs, &[ExprId], &Model) {
        let (exprs, model) = self.symbols.split();
        (exprs, &self.path, model)
    }

    /// Adds a one-bit expression, which the model must satisfy, to the path.
    pub fn assume(&mut self, condition: ExprId) {
        if self.symbols.constant_of(condition).is_none() {
            self.path.push(condition);
        }
    }

    /// Holds a byte to a set, which the model must have it in. Gives the condition that it is outside.
    pub fn assume_member(&mut self, byte: ExprId, set: &[u8]) -> ExprId {
        let exprs = &mut self.symbols.exprs;
        let tests: Vec<ExprId> = set.iter().map(|&member| exprs.binary_const(Op::Eq, byte, member.into())).collect();
        let any = exprs.any(&tests);
        self.work += MEMBER_WORK * set.len() as u64;
        self.assume(any);
        self.symbols.exprs.not(any)
    }

    /// The word's bits. If it is symbolic, the path now holds it to them, and the tally counts that under `reason`.
    pub(crate) fn pin(&mut self, word: Word, reason: &str) -> u64 {
        if word.is_symbolic() {
            let same = self.symbols.equals_its_bits(word);
            self.assume(same);
            self.give_up(reason);
        }
        word.bits
    }

    pub(crate) fn give_up(&mut self, reason: &str) {
        self.tally.add(reason, 1);
        self.given_up += 1;
    }

    /// Values pinned and instructions refused since the last call, by reason.
    pub fn take_tally(&mut self) -> Tally {
        std::mem::take(&mut self.tally)
    }

    /// How often a value was pinned on the way here. If never, `path` is exactly the condition for coming here.
    pub fn pins(&self) -> u64 {
        self.given_up
    }

    /// The start of what has been written to standard output on the way here.
    pub fn output(&self) -> &[u8] {
        &self.kernel.output
    }

    /// Stops before the instruction at `address` from now on. Snapshots do not hold hooks.
    pub fn hook(&mut self, address: u64) {
        self.code.hook(address);
    }

    /// The instruction that runs next, or in which the machine stopped.
    pub fn rip(&self) -> u64 {
        match self.cpu.position {
            Position::Before(address) | Position::Hooked(address) => address,
            Position::Deciding(op) => self.code.address_of(op),
        }
    }

    /// Continues at `address`, dropping any decision that is pending.
    pub fn jump(&mut self, address: u64) {
        self.cpu.position = Position::Before(address);
    }

    /// Makes the current frame the outermost, as at the first instruction of a call: `Stop::Returned` is its return.
    pub fn begin_unit(&mut self) {
        self.cpu.frame = self.stack_pointer();
        self.cpu.in_callers = false;
        self.cpu.depth = 0;
    }

    /// At the first instruction of a routine: sets `rax` to `result`, if any, and returns as the routine would.
    /// If that leaves the outermost frame, the next run stops at once with `Stop::Returned`.
    pub fn return_to_caller(&mut self, result: Option<Word>) -> Result<(), crate::AccessError> {
        let stack = self.stack_pointer();
        let target = self.read(stack, 8)?;
        let target = self.pin(target, "pinned return address");
        if let Some(result) = result {
            self.set_register(Gpr::Rax, result);
        }
        self.set_register(Gpr::Rsp, stack.wrapping_add(8).into());
        self.cpu.returned = self.leave_frame();
        self.jump(target);
        Ok(())
    }

    pub fn stack_pointer(&self) -> u64 {
        self.cpu.bits[Gpr::Rsp as usize]
    }

    /// Calls less returns since the unit began: negative in its callers. A long jump leaves it too high.
    pub fn depth(&self) -> i32 {
        self.cpu.depth
    }
}
