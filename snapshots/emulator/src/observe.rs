//! What a machine records as it runs. Only code of covered modules is recorded.

use spandrel_context::{Edge, Site};
use spandrel_expr::ExprId;

use crate::{Machine, Reliance, code::Origin, ir::Slot, objects::Reach, word::mask};

/// The most comparisons kept until they are taken.
const MAX_COMPARISONS: usize = 1 << 14;
/// The most comparisons kept of one instruction, so that a loop does not crowd out the rest.
const MAX_REPEATS: u32 = 32;

/// What to record and where to stop, besides symbolic branches and jumps. All is off at first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Watch {
    /// For `take_edges` and `take_choices`.
    pub edges: bool,
    /// For `take_comparisons`.
    pub comparisons: bool,
    /// For `jump_log`.
    pub jump_log: bool,
    /// Stop with `Stop::Check`. Without it, the outcome under the model joins the path unasked.
    pub checks: bool,
}

/// The operands of a `cmp` instruction, which differed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub at: u64,
    /// In bytes.
    pub size: u8,
    pub left: u64,
    pub right: u64,
}

/// A conditional jump that was executed, whether it depended on variables or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Jump {
    pub at: u64,
    pub to: u64,
    pub taken: bool,
    pub symbolic: bool,
    /// It is an indirect jump or call instead: see `log_computed_jumps`.
    pub computed: bool,
}

/// A conditional move or a set-on-condition that depended on variables. It puts no condition on the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    pub at: u64,
    /// One bit, and its value under the model.
    pub condition: ExprId,
    pub holds: bool,
    /// How much of the path, and of the jump log, came before.
    pub path: usize,
    pub jumps: usize,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) choices: Vec<Choice>,
    pub(crate) jump_log: Vec<Jump>,
    pub(crate) computed_jumps: bool,
    pub(crate) watches_bounds: bool,
    pub(crate) stops_at_syscalls: bool,
    pub(crate) watched_addresses: std::ops::Range<u64>,
    pub(crate) reliances: Vec<Reliance>,
    /// How often each operation has had symbolic operands, while the machine backs off in loops.
    pub(crate) symbolic_turns: Option<hashbrown::HashMap<u32, u32, rustc_hash::FxBuildHasher>>,
    pub(crate) checksums: Vec<u64>,
    /// Each instruction with each value that it has read from constant data, while those are counted.
    table_values: Option<hashbrown::HashSet<(u64, u64), rustc_hash::FxBuildHasher>>,
    comparisons: Vec<Comparison>,
    /// By instruction.
    margins: hashbrown::HashMap<u64, u64, rustc_hash::FxBuildHasher>,
    /// Every counter of `counts` that is not zero, in order of first use.
    counted: Vec<u32>,
    compared: Vec<u32>,
    counts: Vec<u32>,
    /// The edge that each counter counts; none for a comparison's.
    edges: Vec<Option<Edge>>,
    counters: hashbrown::HashMap<Edge, u32, rustc_hash::FxBuildHasher>,
}

impl Log {
    /// Blocks may overlap, so one edge may ask more than once.
    pub(crate) fn edge_counter(&mut self, from: Option<Site>, to: Site) -> u32 {
        self.counter(Edge::branch(to.module, from.map_or(Edge::ANYWHERE, |site| site.offset), to.offset))
    }

    /// The first of two in a row.
    pub(crate) fn choice_counters(&mut self, site: Site) -> u32 {
        [false, true].map(|holds| self.counter(Edge::choice(site, holds)))[0]
    }

    fn counter(&mut self, edge: Edge) -> u32 {
        *self.counters.entry(edge).or_insert_with(|| {
            self.edges.push(Some(edge));
            self.counts.push(0);
            self.counts.len() as u32 - 1
        })
    }

    pub(crate) fn comparison_counter(&mut self) -> u32 {
        self.edges.push(None);
        self.counts.push(0);
        self.counts.len() as u32 - 1
    }

    #[inline(always)]
    pub(crate) fn count(&mut self, counter: u32) {
        let count = &mut self.counts[counter as usize];
        *count = count.saturating_add(1);
        if *count == 1 {
            self.note_first_count(counter);
        }
    }

    /// How many `take_edges` would give now.
    #[inline]
    pub(crate) fn distinct_edges(&self) -> u32 {
        self.counted.len() as u32
    }

    #[cold]
    fn note_first_count(&mut self, counter: u32) {
        self.counted.push(counter);
    }

    pub(crate) fn compare(&mut self, counter: u32, comparison: Comparison) {
        let count = &mut self.counts[counter as usize];
        if *count < MAX_REPEATS && comparison.left != comparison.right && self.comparisons.len() < MAX_COMPARISONS {
            if *count == 0 {
                self.compared.push(counter);
            }
            *count += 1;
            self.comparisons.push(comparison);
        }
    }
}

impl Machine<'_> {
    pub fn watch(&mut self, watch: Watch) {
        self.watch = watch;
    }

    /// Gives each edge taken since the last call, with its count, in order of first use: both ways of conditional
    /// jumps and choices, and a block for each place that control was passed to. A block that is only fallen into is left out.
    pub fn take_edges(&mut self, mut each: impl FnMut(Edge, u32)) {
        let log = &mut self.log;
        for counter in log.counted.drain(..) {
            let count = std::mem::take(&mut log.counts[counter as usize]);
            if let Some(edge) = log.edges[counter as usize] {
                each(edge, count);
            }
        }
    }

    /// Those since the last call or `restore`, in order.
    pub fn take_choices(&mut self) -> Vec<Choice> {
        std::mem::take(&mut self.log.choices)
    }

    /// Operation `index` is a choice's test.
    #[inline]
    pub(crate) fn record_choice(&mut self, index: u32, holds: bool, condition: Option<ExprId>) {
        if self.watch.edges {
            let Origin { address: at, counter, .. } = self.code.origins[index as usize];
            self.log.count(counter + u32::from(holds));
            let (path, jumps) = (self.path.len(), self.log.jump_log.len());
            self.log.choices.extend(condition.map(|condition| Choice { at, condition, holds, path, jumps }));
        }
    }

    /// The comparisons since the last call, in order; only the first few of each instruction.
    pub fn take_comparisons(&mut self) -> Vec<Comparison> {
        for counter in self.log.compared.drain(..) {
            self.log.counts[counter as usize] = 0;
        }
        std::mem::take(&mut self.log.comparisons)
    }

    /// From now on the jump log holds indirect jumps and calls too, such as those of a `switch`.
    pub fn log_computed_jumps(&mut self) {
        self.log.computed_jumps = true;
    }

    /// From now on the machine stops with `Stop::Syscall`.
    pub fn stop_at_syscalls(&mut self) {
        self.log.stops_at_syscalls = true;
    }

    /// For `take_margins`. While it is on, an access at a concrete address that overlaps an end of a declared object,
    /// or the 8 bytes beside one, is a `Bounds` fault. An allocator does just that, so its code must not be covered.
    pub fn watch_bounds(&mut self, on: bool) {
        self.log.watches_bounds = on;
    }

    /// For each instruction that accessed a declared object since the last call, in order of address: the fewest
    /// bytes that were left between the access and the object's end.
    pub fn take_margins(&mut self) -> Vec<(u64, u64)> {
        let mut margins: Vec<(u64, u64)> = self.log.margins.drain().collect();
        margins.sort_unstable();
        margins
    }

    /// Notes the margin of the access that operation `index` makes, and says whether it keeps clear of all ends.
    #[inline(always)]
    pub(crate) fn may_access(&mut self, index: u32, address: u64, size: u8) -> bool {
        !self.log.watches_bounds || self.watch_access(index, address, size)
    }

    #[cold]
    fn watch_access(&mut self, index: u32, address: u64, size: u8) -> bool {
        let origin = self.code.origins[index as usize];
        match origin.covered.then(|| self.objects.reach(address, size)) {
            Some(Reach::Inside { margin }) => {
                let least = self.log.margins.entry(origin.address).or_insert(margin);
                *least = margin.min(*least);
                true
            }
            Some(Reach::Astray) => false,
            Some(Reach::Elsewhere) => {
                self.note_table_value(origin.address, address, size);
                true
            }
            None => true,
        }
    }

    /// Starts or ends the count of `table_values`. It grows only while bounds are watched.
    pub fn count_table_values(&mut self, on: bool) {
        self.log.table_values = on.then(Default::default);
    }

    /// How many distinct values the instructions have read from the constant data of covered modules, over all runs.
    pub fn table_values(&self) -> usize {
        self.log.table_values.as_ref().map_or(0, |values| values.len())
    }

    fn note_table_value(&mut self, at: u64, address: u64, size: u8) {
        if self.log.table_values.is_some()
            && self.context.module_at(address).is_some_and(|module| module.covered)
            && self.context.region(address).is_some_and(|region| !region.writable)
            && let (Ok(value), Some(values)) = (self.read(address, size), &mut self.log.table_values)
        {
            values.insert((at, value.bits));
        }
    }

    /// Operation `index` has just set the flags.
    #[inline(never)]
    pub(crate) fn record_comparison(&mut self, index: u32) {
        let (origin, width) = (self.code.origins[index as usize], self.cpu.flags_width);
        let [left, right, _] = Slot::FLAGS.map(|slot| self.cpu.bits[slot.index()] & mask(width));
        self.log.compare(origin.counter, Comparison { at: origin.address, size: width / 8, left, right });
    }

    /// Every conditional jump on the way here.
    pub fn jump_log(&self) -> &[Jump] {
        &self.log.jump_log
    }
}
