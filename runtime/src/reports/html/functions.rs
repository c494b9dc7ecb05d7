//! The functions: the program's before its libraries', and of each those with the most uncovered code first.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use spandrel_context::{Edge, ModuleId, Site};
use spandrel_core::events::{FunctionInfo, ModuleInfo};

use super::listing::{Listing, OpenBranch};
use super::sources::Sources;
use crate::reports::behind::{MOST_COUNTED, Unentered};
use crate::reports::code::{Code, function_name};
use crate::reports::obstacles::Obstacle;
use crate::reports::{Account, markup_text};
use crate::terminal::percent;

/// These keep the page of a large program quick to open. Every open branch is shown whatever they leave out.
const MAX_LISTED_ROWS: usize = 80_000;
const MAX_UNENTERED_FUNCTIONS: usize = 3000;
const GATES: usize = 20;
/// More than a message and a return.
const LEAST_BEHIND_A_GATE: u32 = 4;

pub(super) struct Functions {
    pub shown: Vec<Function>,
    pub left_out: usize,
    /// The open branches with the most code behind them.
    pub gates: Vec<Gate>,
    /// Each with its covered blocks and all its blocks.
    pub modules: Vec<(String, u64, u64)>,
    /// Why a module's code cannot be shown.
    pub warnings: Vec<String>,
}

pub(super) struct Gate {
    pub blocks: u32,
    pub function: String,
    pub place: String,
    pub obstacle: Obstacle,
    pub detail: &'static str,
}

impl Gate {
    fn new(code: &Code, entry: &Entry, branch: &OpenBranch, blocks: u32) -> Self {
        let place = match code.line(branch.edge.from.into()) {
            Some(place) => format!("{}:{}", place.file.rsplit('/').next().unwrap_or_default(), place.line),
            None => format!("{}+{:#x}", entry.module.name, branch.edge.from),
        };
        let function = markup_text(function_name(entry.module, entry.info.start));
        Self { blocks, function, place: markup_text(place), obstacle: branch.obstacle, detail: branch.detail }
    }

    pub(super) fn is_capped(&self) -> bool {
        self.blocks >= MOST_COUNTED
    }
}

pub(super) struct Function {
    id: ModuleId,
    pub name: String,
    pub module: String,
    pub blocks: u32,
    pub covered: u32,
    pub listing: Listing,
    pub obstacles: Vec<Obstacle>,
}

struct Entry<'a> {
    id: ModuleId,
    module: &'a ModuleInfo,
    info: &'a FunctionInfo,
    covered: u32,
}

impl Functions {
    pub(super) fn of(account: &Account, sources: &mut Sources) -> Self {
        let mut covered_blocks = BTreeMap::<Site, u32>::new();
        for block in account.edges.iter().copied().filter(|edge| edge.is_block()).map(Edge::target) {
            if let Some((start, _)) = account.build().function_at(block) {
                *covered_blocks.entry(start).or_default() += 1;
            }
        }
        let (mut entries, mut codes, mut warnings) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (id, module) in account.covered_modules() {
            match account.code(id) {
                Ok(code) => drop(codes.insert(id, code)),
                Err(error) => warnings.push(markup_text(error.to_string())),
            }
            entries.extend(module.functions.iter().map(|info| {
                let covered = covered_blocks.get(&Site { module: id, offset: info.start }).copied().unwrap_or(0);
                Entry { id, module, info, covered: covered.min(info.blocks) }
            }));
        }
        // Those that were entered have the first claim on room.
        entries.sort_by_key(|entry| (entry.covered == 0, entry.id, Reverse(entry.info.blocks - entry.covered)));
        let kept = entries.partition_point(|entry| entry.covered > 0) + MAX_UNENTERED_FUNCTIONS;
        let (mut shown, mut room) = (Vec::new(), MAX_LISTED_ROWS);
        let (mut gates, mut unentered) = (Vec::new(), BTreeMap::new());
        for entry in entries.iter().take(kept) {
            let code = codes.get(&entry.id);
            let open = code.map(|code| open_branches(account, code, entry.info)).unwrap_or_default();
            let obstacles = open.iter().map(|branch| branch.obstacle).collect();
            for (code, branch) in code.into_iter().flat_map(|code| open.iter().map(move |branch| (code, branch))) {
                let unentered = unentered.entry(entry.id).or_insert_with(|| Unentered::of(code, entry.module));
                gates.push((unentered.behind(branch.edge.to), code, entry, *branch));
            }
            // Most of a library is code that this program has no use for.
            let code = code.filter(|_| entry.id.0 == 0 || entry.covered > 0);
            let listing = code.map(|code| Listing::of(code, entry.module, entry.info, open, sources, &mut room));
            shown.push(Function {
                id: entry.id,
                name: markup_text(function_name(entry.module, entry.info.start))
                    + if entry.info.callable { "" } else { " (cold part)" },
                module: markup_text(&entry.module.name),
                blocks: entry.info.blocks,
                covered: entry.covered,
                listing: listing.unwrap_or_default(),
                obstacles,
            });
        }
        shown.sort_by_key(|function| (function.id, Reverse(function.blocks - function.covered)));
        gates.sort_by_key(|(blocks, ..)| Reverse(*blocks));
        let gates = gates.iter().take_while(|(blocks, ..)| *blocks >= LEAST_BEHIND_A_GATE).take(GATES);
        let gates = gates.map(|(blocks, code, entry, branch)| Gate::new(code, entry, branch, *blocks)).collect();
        let sum =
            |id, of: fn(&Entry) -> u32| entries.iter().filter(|one| one.id == id).map(|one| u64::from(of(one))).sum();
        let totals = |(id, module): (_, &ModuleInfo)| {
            (markup_text(&module.name), sum(id, |one| one.covered), sum(id, |one| one.info.blocks))
        };
        Self {
            left_out: entries.len() - shown.len(),
            modules: account.covered_modules().map(totals).collect(),
            shown,
            gates,
            warnings,
        }
    }

    pub(super) fn count(&self, obstacle: &Obstacle) -> usize {
        self.shown.iter().flat_map(|function| &function.obstacles).filter(|met| *met == obstacle).count()
    }
}

impl Function {
    pub(super) fn share(&self) -> String {
        percent(self.covered.into(), self.blocks.into())
    }

    /// The classes by which the page filters.
    pub(super) fn traits(&self) -> String {
        let met = Obstacle::ALL.iter().filter(|obstacle| self.obstacles.contains(obstacle));
        let entered = if self.covered > 0 { "entered" } else { "unentered" };
        met.fold(entered.into(), |traits, obstacle| format!("{traits} {obstacle:?}"))
    }
}

fn open_branches(account: &Account, code: &Code, function: &FunctionInfo) -> Vec<OpenBranch> {
    let half_covered = code.branches(function).filter(|[taken, fallen]| taken.is_covered != fallen.is_covered);
    let open = half_covered.map(|[taken, fallen]| {
        let open = if taken.is_covered { fallen } else { taken };
        let (obstacle, detail) = account.obstacles.before(open.edge, account.build());
        OpenBranch { edge: open.edge, is_jump: !taken.is_covered, obstacle, detail }
    });
    open.collect()
}
