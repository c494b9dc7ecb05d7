//! Sees what a path relies on that is no input.

use spandrel_context::{Flaw, PAGE_SIZE, PathEnding, Source};
use spandrel_emulator::Reliance;
use spandrel_image::signature::Type;

use super::globals::Globals;
use super::{End, Walker, code, heap};
use crate::FastSet;
use crate::paths::{Assumption, Object, Outside, Role, arena};

/// A microcontroller's registers lie here. A lower address is more likely a member behind NULL.
const DEVICES: std::ops::Range<u64> = PAGE_SIZE as u64..1 << 32;

/// Stands for an assumption, and is cheaper to make than its words.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Global(usize),
    Uninitialised { offset: u32 },
    Out { object: u64 },
    Unbounded { at: u64 },
    Address(Reliance),
    Stub(usize),
}

pub(super) struct Assumptions {
    globals: Globals,
    keys: FastSet<Key>,
    all: Vec<Assumption>,
    /// How many of them have been taken.
    taken: usize,
}

impl Assumptions {
    pub(super) fn new(globals: Globals, of_plan: &[Assumption]) -> Self {
        Self { globals, keys: FastSet::default(), all: of_plan.to_vec(), taken: 0 }
    }
}

impl Walker<'_> {
    /// Once, when the inputs are in place and before any checkpoint.
    pub(in crate::paths) fn watch_for_assumptions(&mut self) {
        let globals = self.assumptions.globals.all.iter().map(|global| global.bytes.clone());
        self.machine.watch_unwritten(globals.chain([heap::ADDRESSES]).collect());
        self.machine.watch_addresses(arena::OBJECTS);
        self.machine.stop_at_syscalls();
        self.watch_guesses();
        for object in self.plan.objects.iter().filter(|object| object.role == Role::Out) {
            self.machine.mark_unwritten(object.address..object.address + object.size as u64);
        }
    }

    /// Those that this walker has not given before.
    pub(in crate::paths) fn take_assumptions(&mut self) -> Vec<Assumption> {
        let Assumptions { all, taken, .. } = &mut self.assumptions;
        all[std::mem::replace(taken, all.len())..].to_vec()
    }

    pub(in crate::paths) fn assume(&mut self, assumption: Assumption) {
        if !self.assumptions.all.contains(&assumption) {
            self.assumptions.all.push(assumption);
        }
    }

    /// The path goes on with one value, but its test may fail when it is run again.
    pub(super) fn read_outside(&mut self, source: Outside) {
        let reason = source.reason(&self.near(self.machine.rip()));
        self.statistics.open.add(&reason, 1);
        self.assume(Assumption::Outside(source));
    }

    #[expect(non_upper_case_globals, reason = "libc's names for system calls")]
    pub(super) fn before_syscall(&mut self, number: u32) {
        use libc::*;
        match number.into() {
            SYS_exit | SYS_exit_group | SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigprocmask | SYS_rt_sigaction => {}
            SYS_munmap | SYS_mprotect | SYS_madvise | SYS_close | SYS_futex => {}
            SYS_sched_yield | SYS_nanosleep | SYS_clock_nanosleep => {}
            SYS_brk | SYS_mmap | SYS_mremap => self.assume(Assumption::AllocationSucceeds),
            SYS_write | SYS_writev | SYS_pwrite64 => self.assume(Assumption::OutputSucceeds),
            SYS_getpid | SYS_gettid => self.assume(Assumption::ProcessId),
            SYS_time | SYS_gettimeofday | SYS_clock_gettime => self.read_outside(Outside::Clock),
            SYS_getrandom => self.read_outside(Outside::Randomness),
            _ => self.read_outside(Outside::Syscall(number)),
        }
    }

    /// The instruction at `at` has found nothing mapped at `address`.
    pub(super) fn assume_no_device(&mut self, at: u64, address: u64) {
        if DEVICES.contains(&address) && self.machine.region(address).is_none() {
            let place = self.near(at);
            self.assume(Assumption::NoDevice { place });
        }
    }

    /// `pointers` are those that this call of the stub fills, in the order of its outs.
    pub(super) fn assume_of_stub(&mut self, index: usize, pointers: impl Iterator<Item = u64>) {
        let (stub, types) = (&self.plan.stubs[index], self.plan.types());
        for (out, pointer) in
            stub.outs.iter().zip(pointers).filter(|(out, _)| !matches!(types.get(out.ty), Type::Array { .. }))
        {
            if self.room(pointer).is_some_and(|room| room >= 2 * out.bytes.len() as u64) {
                self.assume(Assumption::StubFillsOne { stub: stub.name.clone(), out: out.name.clone() });
            }
        }
        if !self.assumptions.keys.insert(Key::Stub(index)) {
            return;
        }
        for (position, &ty) in stub.prototype.parameters.iter().enumerate() {
            let &Type::Pointer(target) = types.get(ty) else { continue };
            let is_writable =
                !types.is_const(target) && (types.size(target) > 0 || matches!(types.get(target), Type::Void));
            if is_writable && stub.outs.iter().all(|out| out.position != position) {
                self.assume(Assumption::StubFillsNothing { stub: stub.name.clone(), position });
            }
        }
    }

    /// A volatile may change after a write too, so any use of one counts.
    pub(super) fn assume_of_volatiles(&mut self) {
        let volatiles = &mut self.assumptions.globals.volatiles;
        let touched = volatiles.extract_if(.., |(bytes, _)| !self.machine.is_untouched(bytes.clone()));
        self.assumptions.all.extend(touched.map(|(_, name)| Assumption::Volatile { name }));
    }

    /// Goes through what the machine has noted.
    pub(super) fn assume_of_machine(&mut self) {
        for reliance in self.machine.take_reliances() {
            // At an index that depends on the input, all that it could be is read, but only one place is now touched.
            if let Reliance::Unwritten { at, address, size: 1.. } = reliance
                && self.plan.options.checks(Flaw::Uninitialised)
                && !self.state.judging
                && self.placement.is_described(at)
                && self.is_uninitialised(address)
                && !self.machine.is_untouched(address..address + 1)
                && self.uses_what_it_loads(at)
            {
                let offset = (at - self.placement.bias) as u32;
                let end = match self.left_by_stub(address) {
                    Some(reason) => {
                        // The run has gone on from there with one value.
                        let reason = format!("{reason}{}", self.place(offset));
                        self.edges.extend(self.plan.options.has_goals().then(|| reason.clone()));
                        End::Open(reason)
                    }
                    None => End::Crashed(PathEnding::Flawed { flaw: Flaw::Uninitialised, offset }),
                };
                self.flaw.get_or_insert(end);
                continue;
            }
            if let Reliance::Unwritten { address, .. } = reliance
                && self.reads_edge(address)
            {
                continue;
            }
            let Some(key) = self.key(reliance) else { continue };
            let is_new = self.assumptions.keys.insert(key);
            let may_be_edge = self.plan.options.has_goals() && matches!(key, Key::Global(_) | Key::Address(_));
            if let Some(assumption) = (is_new || may_be_edge).then(|| self.assumption(key)).flatten() {
                self.note_edge(&assumption);
                self.assume(assumption);
            }
        }
    }

    /// If it is made by a guess, and not by the user's options.
    fn note_edge(&mut self, assumption: &Assumption) {
        let plan = self.plan;
        let names = match assumption {
            Assumption::Variable { name, can_be_input: true, .. } if plan.options.has_goals() => {
                let reason = format!("only the first value of `{name}` was tried; see --global");
                return self.edges.extend(plan.options.varies(Source::Statics).then_some(reason));
            }
            Assumption::NotNull { name } | Assumption::FixedAddress { name } => std::slice::from_ref(name),
            Assumption::Apart { names } => names,
            _ => return,
        };
        let guessed = plan.objects.iter().filter(|object| object.is_guessed && names.contains(&object.name));
        guessed.for_each(|object| self.meet_edge(&object.name));
    }

    fn key(&mut self, reliance: Reliance) -> Option<Key> {
        match reliance {
            Reliance::Unwritten { at, address, size } => match self.assumptions.globals.holding(address) {
                Some(index) => {
                    let counts = !self.assumptions.globals.all[index].may_be_of_libc || self.placement.is_described(at);
                    counts.then_some(Key::Global(index))
                }
                None if arena::OBJECTS.contains(&address) => {
                    let object = self.machine.object_at(address).filter(|_| !self.state.judging)?.start;
                    Some(Key::Out { object })
                }
                None if self.state.heap.is_zeroed(address) || self.is_read_ahead(at, address, size) => None,
                None => Some(Key::Uninitialised { offset: self.user_offset(at) }),
            },
            Reliance::Unbounded { at, address } => {
                let is_users = self.placement.module.contains(&address) || arena::STACK.contains(&address);
                (is_users && self.placement.is_described(at)).then_some(Key::Unbounded { at })
            }
            _ => Some(Key::Address(reliance)),
        }
    }

    /// Whether a string function has only looked at a byte that cannot change its result.
    fn is_read_ahead(&mut self, at: u64, address: u64, size: u8) -> bool {
        if size > 0 {
            // The C library's own code reads whole words.
            return size >= 8 && !self.placement.is_described(at);
        }
        // A summary merges what it copies with what was there, and scans on past a NUL that is an input.
        let before = self.machine.unnoted(|machine| machine.read(address.wrapping_sub(1), 1)).0;
        let is_nul = before.ok().filter(|byte| byte.is_symbolic()).map(|byte| {
            let byte = self.machine.expr(byte, 8);
            self.machine.exprs_mut().is_zero(byte)
        });
        !self.machine.is_untouched(address..address + 1) || is_nul.is_some_and(|it| self.machine.path().contains(&it))
    }

    fn assumption(&mut self, key: Key) -> Option<Assumption> {
        let plan = self.plan;
        let input = |address: u64| plan.objects.iter().find(|object| object.address == address);
        // Any other pointer is tried as NULL and as an alias.
        let has_shape = |object: &Object| object.role != Role::Fresh;
        Some(match key {
            Key::Global(index) => self.assumptions.globals.all[index].assumption.clone(),
            Key::Uninitialised { offset } => Assumption::Uninitialised { place: self.place(offset) },
            Key::Out { object } => Assumption::OutIsZeros { name: input(object)?.name.clone() },
            Key::Unbounded { at } if code::reads_jump_table(self.image, at - self.placement.bias) => return None,
            Key::Unbounded { at } => Assumption::InBounds { place: self.near(at) },
            Key::Address(Reliance::FixedAddress { object }) => {
                Assumption::FixedAddress { name: input(object)?.name.clone() }
            }
            Key::Address(Reliance::NotNull { object }) => Assumption::NotNull {
                name: input(object).filter(|it| has_shape(it) && !plan.may_be_absent(it))?.name.clone(),
            },
            Key::Address(Reliance::Apart { objects: [one, other] }) => {
                let objects = [input(one)?, input(other)?];
                let names = objects.map(|object| object.name.clone());
                objects.into_iter().any(has_shape).then_some(Assumption::Apart { names })?
            }
            Key::Address(_) | Key::Stub(_) => return None,
        })
    }
}
