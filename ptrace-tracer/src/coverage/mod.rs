//! Edge coverage by traps that are only on what is not yet known, so that a run which finds nothing takes none.

mod arm;
mod flow;
mod hit;
mod loops;
mod place;
mod plan;
mod record;

use std::{io, ops::Range, rc::Rc, sync::Arc};

use spandrel_context::{Edge, ModuleId};
use spandrel_image::{CodeMap, Image};

use crate::hash::HashSet;
use crate::{Module, kernel::Tid};
use arm::{Armed, Known};
pub(crate) use hit::{Hit, Turns};
pub(crate) use place::{Placement, map_code_near};
use plan::{Method, Plan};

/// Which edges get a trap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traps {
    Unlearnt,
    UnlearntAnd(Edge),
    All,
    /// As few as possible, while trampolines record all the others. It cannot be changed for another choice.
    Recording,
}

/// A module's original code, addressed by offset.
struct Text<'a> {
    start: u32,
    bytes: &'a [u8],
}

impl<'a> Text<'a> {
    /// Linkers put all code in one segment. Of several, the largest is covered.
    fn of(image: &'a Image) -> Self {
        let code = image.segments().iter().filter(|segment| segment.executable && !segment.writable);
        let largest =
            code.filter(|segment| segment.offset + segment.size < 1 << 31).max_by_key(|segment| segment.file_size);
        let (start, length) = largest.map_or((0, 0), |segment| (segment.offset, segment.file_size));
        Self { start: start as u32, bytes: image.bytes_at(start, length as usize).unwrap_or_default() }
    }

    fn end(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    fn contains(&self, offset: u32) -> bool {
        (self.start..self.end()).contains(&offset)
    }

    fn byte(&self, offset: u32) -> u8 {
        self.bytes[(offset - self.start) as usize]
    }

    fn slice(&self, range: Range<u32>) -> &'a [u8] {
        self.bytes.get((range.start - self.start) as usize..(range.end - self.start) as usize).unwrap_or_default()
    }
}

struct Covered {
    image: Arc<Image>,
    code: Arc<CodeMap>,
    plan: Rc<Plan>,
    recording_plan: Option<Rc<Plan>>,
    learnt: Known,
    armed_unlearnt: Option<Rc<Armed>>,
    armed_all: Option<Rc<Armed>>,
    armed_recording: Option<Rc<Armed>>,
}

impl Covered {
    fn new(image: Arc<Image>, code: Arc<CodeMap>) -> Self {
        let (plan, learnt) = (Rc::new(Plan::new(&Text::of(&image), &code, false)), Known::nothing(&code));
        Self {
            image,
            code,
            plan,
            learnt,
            armed_unlearnt: None,
            armed_all: None,
            recording_plan: None,
            armed_recording: None,
        }
    }

    fn plan(&mut self, traps: Traps) -> Rc<Plan> {
        match traps {
            Traps::Recording => self
                .recording_plan
                .get_or_insert_with(|| Plan::new(&Text::of(&self.image), &self.code, true).into())
                .clone(),
            _ => self.plan.clone(),
        }
    }

    fn learn(&mut self, edge: Edge) {
        self.learnt.add(&self.code, edge);
        if let Some(mut armed) = self.armed_unlearnt.take() {
            Rc::make_mut(&mut armed).update(self, &self.learnt, edge);
            self.armed_unlearnt = Some(armed);
        }
    }

    fn text(&self) -> Text<'_> {
        Text::of(&self.image)
    }

    fn armed(&mut self, module: ModuleId, traps: Traps, distance: i64) -> Rc<Armed> {
        let fitting = |cached: &Option<Rc<Armed>>| cached.clone().filter(|armed| armed.distance == distance);
        let plan = self.plan(traps);
        let arm = |known: &Known| Rc::new(Armed::new(self, plan.clone(), known, distance));
        match traps {
            Traps::UnlearntAnd(goal) if goal.module == module => {
                let mut armed = self.armed(module, Traps::Unlearnt, distance);
                let mut known = self.learnt.clone();
                known.remove(&self.code, goal);
                Rc::make_mut(&mut armed).update(self, &known, goal);
                armed
            }
            Traps::Unlearnt | Traps::UnlearntAnd(_) => {
                let armed = fitting(&self.armed_unlearnt).unwrap_or_else(|| arm(&self.learnt));
                self.armed_unlearnt.insert(armed).clone()
            }
            Traps::Recording => {
                let armed = fitting(&self.armed_recording).unwrap_or_else(|| arm(&Known::told_by(&self.code, &plan)));
                self.armed_recording.insert(armed).clone()
            }
            Traps::All => {
                let armed = fitting(&self.armed_all).unwrap_or_else(|| arm(&Known::nothing(&self.code)));
                self.armed_all.insert(armed).clone()
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Coverage {
    /// Indexed by `ModuleId`.
    modules: Vec<Option<Covered>>,
    learnt: HashSet<Edge>,
}

impl Coverage {
    pub(crate) fn new(modules: &[Module]) -> Self {
        let cover = |module: &Module| Some(Covered::new(module.image.clone(), module.code.clone()?));
        Self { modules: modules.iter().map(cover).collect(), learnt: HashSet::default() }
    }

    fn covered(&self, module: ModuleId) -> Option<&Covered> {
        self.modules.get(module.0 as usize)?.as_ref()
    }

    fn covered_mut(&mut self, module: ModuleId) -> Option<&mut Covered> {
        self.modules.get_mut(module.0 as usize)?.as_mut()
    }

    /// Branches whose second way only a survey or a watch can see, unless it leads to a block of its own.
    pub(crate) fn crowded_branches(&self) -> usize {
        let methods = self.modules.iter().flatten().flat_map(|covered| &covered.plan.methods);
        methods.filter(|&&method| method == Method::Trap).count()
    }

    pub(crate) fn learn(&mut self, edge: Edge) {
        if self.learnt.insert(edge)
            && let Some(covered) = self.covered_mut(edge.module)
        {
            covered.learn(edge);
        }
    }

    pub(crate) fn is_learnt(&self, edge: Edge) -> bool {
        self.learnt.contains(&edge)
    }

    pub(crate) fn hit(&self, placements: &[Placement], address: u64, flags: u64) -> Option<Hit> {
        placements.iter().find_map(|placement| self.covered(placement.module)?.hit(placement, address, flags))
    }

    pub(crate) fn turns(&self, placements: &[Placement], address: u64) -> Option<Turns> {
        placements.iter().find_map(|placement| self.covered(placement.module)?.turns(placement, address))
    }

    /// Threads would race for the counters. From zero, one takes billions of turns to run out.
    pub(crate) fn stop_counting(&self, tid: Tid, placements: &[Placement]) {
        for data in placements.iter().map(Placement::data) {
            tid.write(data.start, &vec![0; (data.end - data.start) as usize]);
        }
    }

    /// Completes the edges of a run with `Traps::Recording`, and says whether its process could still be read.
    pub(crate) fn read_record(&self, tid: Tid, placements: &[Placement], edges: &mut Vec<Edge>) -> bool {
        placements.iter().all(|placement| {
            let Range { start, end } = placement.data();
            let found = self.covered(placement.module).zip(tid.read_exact(start, (end - start) as usize));
            found
                .map(|(covered, data)| {
                    record::complete(placement.module, &covered.code, &placement.armed.plan, &data, edges)
                })
                .is_some()
        })
    }

    /// Maps an address in a trampoline back to the program's code, and leaves any other as it is.
    pub(crate) fn original_address(&self, placements: &[Placement], address: u64) -> u64 {
        let original = |placement: &Placement| self.covered(placement.module)?.original_address(placement, address);
        placements.iter().find_map(original).unwrap_or(address)
    }

    /// Takes away any detour that has overwritten the instruction at `address`, so that it can run in place.
    pub(crate) fn uncover(&self, tid: Tid, placements: &[Placement], address: u64) -> io::Result<()> {
        let window = |placement: &Placement| self.covered(placement.module)?.window_over(placement, address);
        placements.iter().find_map(window).map_or(Ok(()), |(start, bytes)| tid.write_code(start, bytes))
    }
}
