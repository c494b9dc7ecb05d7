//! A unit that is several calls on one object of a library, such as binding a value to a statement and then running it.

use spandrel_context::{Context, Gpr};
use spandrel_emulator::Machine;

use crate::mapping::word_at;

/// How many later calls join the carved one.
const MAX_CALLS: u32 = 12;

/// Follows one run from the return of the carved call.
pub(super) struct Sequence {
    object: u64,
    calls: u32,
    /// The depth when the machine last stopped.
    depth: i32,
    /// The depth of the later call that is under way.
    inside: Option<i32>,
}

impl Sequence {
    /// `None` unless the carved call enters a library from outside, with a pointer to changeable memory first.
    pub(super) fn of(context: &Context) -> Option<Self> {
        let module = |address| context.module_at(address).map(|module| module.id);
        let caller = word_at(&context.read(context.register(Gpr::Rsp), 8));
        let library = module(context.registers.rip).filter(|id| id.0 != 0)?;
        let object = context.register(Gpr::Rdi);
        let is_object = context.region(object)?.writable && module(caller) != Some(library);
        is_object.then_some(Self { object, calls: 0, depth: 0, inside: None })
    }

    pub(super) fn is_in_call(&self) -> bool {
        self.inside.is_some()
    }

    /// Between calls the machine must stop after every block, so that no call goes unseen.
    pub(super) fn awaits_call(&self) -> bool {
        self.calls < MAX_CALLS || self.is_in_call()
    }

    /// Call it at every stop. Says whether a call on the object has just begun or ended.
    pub(super) fn follow(&mut self, machine: &mut Machine) -> bool {
        let (before, depth) = (std::mem::replace(&mut self.depth, machine.depth()), machine.depth());
        if self.is_in_call() {
            return self.inside.take_if(|inside| depth < *inside).is_some();
        }
        if depth > before && machine.register(Gpr::Rdi).bits == self.object && self.calls < MAX_CALLS {
            self.calls += 1;
            self.inside = Some(depth);
        }
        self.is_in_call()
    }
}
