//! Where a guess decides what a path does. A failure that it causes is no bug, and what it hides is not infeasible.

use spandrel_context::{FaultKind, Flaw, PathEnding};
use spandrel_expr::{ExprId, Model, Op, VarId};
use spandrel_image::signature::Type;

use super::access::POINTER_BITS;
use super::{Handled, PRINTED, Walker};
use crate::paths::plan::{Edge, Slot};
use crate::paths::{Access, Assumption, MAX_BUFFER_BYTES, Object, Role};

/// A lower address is a member or an element behind NULL.
const NEAR_NULL: u64 = 64 << 10;

fn variable_of(slot: usize) -> VarId {
    VarId(PRINTED.0 + 1 + slot as u32)
}

impl<'a> Walker<'a> {
    /// Once, when the inputs are in place.
    pub(super) fn watch_guesses(&mut self) {
        let plan = self.plan;
        for (slot, variable) in plan.slots.iter().zip((0..).map(variable_of)) {
            let is_usual = slot.is_usual(self.machine.exprs_mut(), variable);
            self.usual.extend(is_usual.map(|is_usual| (is_usual, slot)));
        }
        for Edge { bytes, name, .. } in plan.edges.iter().filter(|edge| edge.is_null || plan.options.has_goals()) {
            if plan.object_at(bytes.start).is_none() {
                self.meet_edge(name);
            }
            let start = self.placement.actual(bytes.start);
            self.machine.mark_unwritten(start..start + (bytes.end - bytes.start));
        }
    }

    /// With another shape for this input, the path might go on in another way.
    pub(super) fn meet_edge(&mut self, name: &str) {
        if self.plan.options.has_goals() {
            self.edges.push(format!("only the guessed shape of `{name}` was tried; give it another"));
        }
    }

    /// Notes a read of this address if a guess holds it fixed, and says whether one does.
    pub(super) fn reads_edge(&mut self, address: u64) -> bool {
        let (pointer, edges) = (self.placement.portable(address), &self.plan.edges);
        let Some(index) = edges.iter().position(|edge| edge.bytes.contains(&pointer)) else { return false };
        self.state.cut = edges[index].is_null.then_some(index).or(self.state.cut);
        self.meet_edge(&edges[index].name);
        true
    }

    /// The name of an input that `model` has outside its guessed range.
    pub(in crate::paths) fn unusual(&self, model: &Model) -> Option<String> {
        let (_, slot) = self.usual.iter().find(|(is_usual, _)| self.machine.exprs().eval(*is_usual, model) == 0)?;
        Some(self.plan.name_of(slot))
    }

    /// What the crash at which the walk has stopped counts as. `None` if it needs an input that is only guessed, which
    /// is then an assumption. `condition` holds besides the path.
    pub(in crate::paths) fn weigh(
        &mut self,
        ending: PathEnding,
        condition: ExprId,
        model: &Model,
    ) -> Option<PathEnding> {
        let Some(offset) = ending.offset().filter(|_| ending.is_failure()) else { return Some(ending) };
        let (plan, kind) = (self.plan, if let PathEnding::Crashed { kind, .. } = ending { Some(kind) } else { None });
        let is_suspect = |object: &&Object| {
            let is_near =
                |&address: &u64| self.input_or_block(address).is_some_and(|it| it.range.start == object.address);
            object.is_doubtful && self.suspects.iter().any(is_near)
        };
        let too_small = self.doubt.clone().or_else(|| Some(plan.objects.iter().find(is_suspect)?.name.clone()));
        let (uses_null, aborts) = (self.suspects.iter().any(|&it| it < NEAR_NULL), kind == Some(FaultKind::Abort));
        let is_null = |(slot, _): &&(usize, String)| model.get(variable_of(*slot)) == 0;
        let null = plan.doubtful_nulls.iter().find(is_null).filter(|_| uses_null || aborts);
        let cut = self.state.cut.filter(|_| uses_null || aborts).map(|edge| &plan.edges[edge].name);
        let is_wild = matches!(kind, Some(FaultKind::Access | FaultKind::Jump)) && !uses_null;
        let (unusual, place) = (self.unusual(model), |walker: &Self| walker.place(offset));
        let assumption = match (too_small.filter(|_| kind == Some(FaultKind::Bounds)), null, unusual) {
            (Some(name), ..) => {
                self.meet_edge(&name);
                Assumption::LargeEnough { name, place: place(self) }
            }
            (_, Some((_, name)), _) => Assumption::NullIsNoInput { name: name.clone(), place: place(self) },
            (_, _, Some(name)) => {
                if !aborts {
                    self.meet_edge(&name);
                }
                Assumption::HarmlessValue { name, flag: "--range", place: place(self) }
            }
            _ if let Some(name) = cut => {
                Assumption::HarmlessValue { name: name.clone(), flag: "--bind", place: place(self) }
            }
            _ if is_wild && plan.options.guesses.iter().any(|guess| guess.starts_with("--opaque")) => {
                let reason = format!("an invalid pointer is used{}, which may be made from an opaque one", place(self));
                self.edges.extend(plan.options.has_goals().then_some(reason));
                Assumption::ValidPointer { place: place(self) }
            }
            _ if uses_null && self.fails_allocation(model) && !plan.options.has_goals() => {
                Assumption::UncheckedAllocation { place: place(self) }
            }
            _ => match self.guessed_cause(ending, condition) {
                Some((name, flag)) => Assumption::HarmlessValue { name: name.into(), flag, place: place(self) },
                None => return Some(ending),
            },
        };
        self.assume(assumption);
        (aborts && plan.options.has_goals()).then_some(PathEnding::Halted { offset })
    }

    /// A guessed global or stub, with its flag, if such alone decide whether an index or a number is too large. Other
    /// code usually keeps those in bounds.
    fn guessed_cause(&self, ending: PathEnding, condition: ExprId) -> Option<(&'a str, &'static str)> {
        let (PathEnding::Crashed { kind: FaultKind::Bounds, .. }
        | PathEnding::Flawed { flaw: Flaw::Overflow | Flaw::Shift, .. }) = ending
        else {
            return None;
        };
        let exprs = self.machine.exprs();
        // One of the compiler's checks is a branch.
        let is_checked = self.has_failed_check && self.machine.jump_log().last().is_some_and(|jump| jump.symbolic);
        let cause = if is_checked { *self.machine.path().last()? } else { condition };
        let sources = exprs.vars(&[cause]).into_iter().map(|variable| self.guessed_source(variable));
        sources.collect::<Option<Vec<_>>>()?.pop()
    }

    fn guessed_source(&self, variable: VarId) -> Option<(&'a str, &'static str)> {
        let plan = self.plan;
        let global = |object: &'a Object| {
            (object.is_guessed && object.role == Role::InputGlobal).then_some((object.name.as_str(), "--global"))
        };
        let Some(call) = self.stub_calls.iter().rfind(|call| call.first <= variable) else {
            return global(self.object_of(variable)?);
        };
        let (stub, slot) = (&plan.stubs[call.stub], call.slots.get(variable.index() - call.first.index())?);
        if stub.access == Some(Access::Read) {
            let pointer = self.machine.exprs().as_const(*call.given.first()?)?;
            return global(&plan.objects[plan.object_at(pointer as u64)?]);
        }
        (stub.is_guessed && slot.bit_offset / 8 < stub.result_size).then_some((&stub.name, "--stub"))
    }

    fn object_of(&self, variable: VarId) -> Option<&'a Object> {
        let slot: &Slot = self.plan.slots.get(variable.index().checked_sub(variable_of(0).index())?)?;
        self.plan.holder_of(slot)
    }

    /// Leaves the path open if `address` is read from numbers in a guessed object, such as its bytes or a union.
    pub(super) fn refuse_pointer_in_numbers(&mut self, address: ExprId) -> Handled {
        let exprs = self.machine.exprs();
        if !self.plan.objects.iter().any(|object| object.is_guessed) || exprs.node(address).op == Op::Ite {
            return Ok(());
        }
        let held = |it: VarId| Some((self.object_of(it).filter(|object| object.is_guessed)?, exprs.var_width(it)));
        let parts: Vec<_> = exprs.vars(&[address]).into_iter().filter_map(held).collect();
        let is_choice = |&part: &ExprId| matches!(exprs.node(part).op, Op::Ite | Op::Select);
        if parts.iter().map(|part| part.1).sum::<u32>() < POINTER_BITS
            || exprs.post_order(&[address]).iter().any(is_choice)
        {
            return Ok(());
        }
        self.unsupported(&format!("a pointer that lies among the guessed numbers of `{}` is used", parts[0].0.name))
    }

    /// Why a read of this uninitialised byte is no bug: a stub was given it, and the real function might have filled it.
    pub(super) fn left_by_stub(&self, address: u64) -> Option<String> {
        let (exprs, types) = (self.machine.exprs(), self.plan.types());
        for call in self.stub_calls.iter().rev() {
            let (stub, mut word) = (&self.plan.stubs[call.stub], 0);
            for (position, argument) in stub.arguments.iter().enumerate() {
                let first = word;
                word += argument.bytes.len().div_ceil(8);
                let &Type::Pointer(target) = types.get(argument.ty) else { continue };
                let start = exprs.eval(call.given[first], self.machine.model()) as u64;
                let size = self.room(start).or(Some(types.size(target)).filter(|&size| size > 0));
                let is_counted = stub.outs.iter().any(|out| out.position == position && out.count.is_some());
                if !types.is_const(target)
                    && !is_counted
                    && address.wrapping_sub(start) < size.unwrap_or(MAX_BUFFER_BYTES as u64)
                {
                    let (stub, name) = (&stub.name, &argument.name);
                    return Some(format!("what `{stub}` leaves unfilled without --stub {stub}:out={name} is read"));
                }
            }
        }
        None
    }
}
