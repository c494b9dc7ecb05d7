//! One covered module: what is known of it, and its code with each choice of traps.

use std::{rc::Rc, sync::Arc};

use spandrel_context::{Edge, ModuleId};
use spandrel_image::{CodeMap, Image};

use super::{
    arm::Armed,
    known::Known,
    plan::{Detail, Plan},
    text::{Text, branch_index},
};

/// Which edges get a trap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traps {
    Unlearnt,
    UnlearntAnd(Edge),
    All,
    /// As few as possible, while trampolines record all the others. It cannot be changed for another choice.
    Flags,
}

pub(super) struct Covered {
    image: Arc<Image>,
    pub code: Arc<CodeMap>,
    pub plan: Rc<Plan>,
    plan_with_flags: Option<Rc<Plan>>,
    learnt: Known,
    armed_unlearnt: Option<Rc<Armed>>,
    armed_all: Option<Rc<Armed>>,
    armed_with_flags: Option<Rc<Armed>>,
}

impl Covered {
    pub(super) fn new(image: Arc<Image>, code: Arc<CodeMap>) -> Self {
        let (plan, learnt) =
            (Rc::new(Plan::new(&Text::of(&image), &code, Detail::TurnsOfLoops)), Known::nothing(&code));
        Self {
            image,
            code,
            plan,
            learnt,
            armed_unlearnt: None,
            armed_all: None,
            plan_with_flags: None,
            armed_with_flags: None,
        }
    }

    /// No process that was armed before may run again.
    pub(super) fn count_every_way(&mut self) {
        self.plan = Plan::new(&self.text(), &self.code, Detail::Counts).into();
        (self.armed_unlearnt, self.armed_all) = (None, None);
    }

    pub(super) fn can_see(&self, edge: Edge) -> bool {
        match edge.from {
            Edge::ANYWHERE => self.code.blocks.binary_search(&edge.to).is_ok(),
            at if edge.is_choice() => {
                self.code.choices.binary_search(&at).is_ok_and(|it| self.plan.choices[it].is_some())
            }
            at => branch_index(&self.code, at).is_some(),
        }
    }

    pub(super) fn plan(&mut self, traps: Traps) -> Rc<Plan> {
        match traps {
            Traps::Flags => self
                .plan_with_flags
                .get_or_insert_with(|| Plan::new(&Text::of(&self.image), &self.code, Detail::Flags).into())
                .clone(),
            _ => self.plan.clone(),
        }
    }

    pub(super) fn learn(&mut self, edge: Edge) {
        self.learnt.add(&self.code, edge);
        if let Some(mut armed) = self.armed_unlearnt.take() {
            Rc::make_mut(&mut armed).update(self.text(), &self.code, &self.learnt, edge);
            self.armed_unlearnt = Some(armed);
        }
    }

    pub(super) fn text(&self) -> Text<'_> {
        Text::of(&self.image)
    }

    pub(super) fn armed(&mut self, module: ModuleId, traps: Traps, distance: i64) -> Rc<Armed> {
        let fitting = |cached: &Option<Rc<Armed>>| cached.clone().filter(|armed| armed.distance == distance);
        let plan = self.plan(traps);
        let arm = |known: &Known| Rc::new(Armed::new(self.text(), &self.code, plan.clone(), known, distance));
        match traps {
            Traps::UnlearntAnd(goal) if goal.module == module => {
                let mut armed = self.armed(module, Traps::Unlearnt, distance);
                let mut known = self.learnt.clone();
                known.remove(&self.code, goal);
                Rc::make_mut(&mut armed).update(self.text(), &self.code, &known, goal);
                armed
            }
            Traps::Unlearnt | Traps::UnlearntAnd(_) => {
                let armed = fitting(&self.armed_unlearnt).unwrap_or_else(|| arm(&self.learnt));
                self.armed_unlearnt.insert(armed).clone()
            }
            Traps::Flags => {
                let armed = fitting(&self.armed_with_flags).unwrap_or_else(|| arm(&Known::told_by(&self.code, &plan)));
                self.armed_with_flags.insert(armed).clone()
            }
            Traps::All => {
                let armed = fitting(&self.armed_all).unwrap_or_else(|| arm(&Known::nothing(&self.code)));
                self.armed_all.insert(armed).clone()
            }
        }
    }
}
