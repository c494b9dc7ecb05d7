//! The addresses at which a walk steps in: stubs, undefined functions, the C library, and frames that hold variables.

use spandrel_context::{Context, FaultKind, Flaw, PathEnding};
use spandrel_emulator::summaries::Effect;
use spandrel_image::Image;

use super::code::{self, Frame, StackGrowth};
use super::library::Routine;
use super::{End, Event, Handled, Walker, open};
use crate::FastMap;
use crate::paths::{Outside, Placement, Plan};

#[derive(Clone, Copy)]
pub(super) enum Hook {
    Stub(usize),
    Undefined(usize),
    FailedCheck(Flaw),
    Fit {
        is_text: bool,
    },
    Library(Routine),
    /// The entry of the function with this frame.
    Frame(usize),
    StackGrowth(StackGrowth),
    /// An instruction of the user's that reads it.
    Outside(Outside),
}

/// Of two hooks at one address the later one wins, so a stub replaces whatever else is there.
pub(super) fn find(
    frames: &[Frame],
    plan: &Plan,
    image: &Image,
    placement: &Placement,
    context: &Context,
) -> FastMap<u64, Hook> {
    let mut hooks = FastMap::default();
    hooks.extend(StackGrowth::find(plan, image).map(|(at, growth)| (placement.bias + at, Hook::StackGrowth(growth))));
    hooks.extend(frames.iter().enumerate().map(|(index, frame)| (placement.bias + frame.entry, Hook::Frame(index))));
    hooks.extend(code::outside_reads(plan, image).map(|(at, source)| (placement.bias + at, Hook::Outside(source))));
    // A static program imports nothing.
    let linked_in = image.symbols().filter(|(_, symbol)| !symbol.is_ifunc && context.modules.len() == 1);
    for (name, symbol) in linked_in.filter(|(_, symbol)| !placement.is_described(placement.bias + symbol.offset)) {
        let routine = Routine::named(name)
            .filter(|it| matches!(it, Routine::Seed | Routine::Random | Routine::Outside(_) | Routine::Stateful(_)));
        hooks.extend(routine.map(|known| (placement.bias + symbol.offset, Hook::Library(known))));
    }
    for routine in context.routines.iter().chain(&placement.imports) {
        hooks.extend(Routine::named(&routine.name).map(|known| (routine.address, Hook::Library(known))));
    }
    hooks.extend(placement.undefined.iter().enumerate().map(|(index, it)| (it.address, Hook::Undefined(index))));
    hooks.extend(placement.handlers.iter().map(|&(address, flaw)| (address, Hook::FailedCheck(flaw))));
    hooks.extend(
        placement.fits.iter().zip([false, true]).filter_map(|(at, is_text)| Some(((*at)?, Hook::Fit { is_text }))),
    );
    hooks.extend(placement.stubs.iter().enumerate().map(|(index, &address)| (address, Hook::Stub(index))));
    hooks
}

impl Walker<'_> {
    pub(super) fn hooked(&mut self, address: u64) -> Handled {
        if !self.state.judging && self.loops.pass(address, &self.machine, &mut self.state.turns) {
            let bound = self.plan.options.loop_bound.unwrap_or(0);
            return open(format!("--loop-bound {bound} cut a path{}", self.near(address)));
        }
        match self.hooks.get(&address).copied() {
            Some(Hook::Stub(index)) => return self.answer_stub(index),
            Some(Hook::Undefined(index)) => {
                let (name, place) = (&self.placement.undefined[index].name, self.near(address));
                if self.plan.options.has_goals() && self.plan.instrumentation.prototypes.never_returns(name) {
                    let offset = self.user_offset(address);
                    let is_failure = name.to_lowercase().contains("assert");
                    let abort = PathEnding::Crashed { kind: FaultKind::Abort, offset };
                    return Err(Event::End(End::Crashed(if is_failure {
                        abort
                    } else {
                        PathEnding::Halted { offset }
                    })));
                }
                return open(format!(
                    "the undefined function `{name}` is called{place}; add its file, or --stub {name}"
                ));
            }
            Some(Hook::FailedCheck(flaw)) => return Err(self.failed_check(flaw, address)),
            Some(Hook::Fit { is_text }) => self.check_fit(is_text)?,
            Some(Hook::Outside(source)) => self.read_outside(source),
            Some(Hook::Frame(index)) => self.frames[index].declare(&mut self.machine),
            Some(Hook::StackGrowth(growth)) => growth.declare(&mut self.machine),
            Some(Hook::Library(routine)) if self.library_call(routine)? => return Ok(()),
            Some(Hook::Library(_)) | None => {}
        }
        match self.summaries.apply(&mut self.machine, address) {
            Effect::RunOn => Ok(()),
            Effect::Fault { kind, at } => Err(self.crash(kind, at)),
            Effect::Exited { .. } => Err(Event::End(End::Exited)),
        }
    }
}
