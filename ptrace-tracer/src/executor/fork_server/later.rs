//! Later fork points: runs that are parked just before they first meet the parts in which tests differ.
//!
//! They are a cache. A run from one is the same as from the entry point, but spares it the loading of a locale,
//! the start of an interpreter or the compiling of a pattern.

use std::{hash::BuildHasher, io, ops::Range, time::Duration};

use rustc_hash::FxBuildHasher;
use spandrel_core::system_test::SystemTest;

use super::{
    arguments::ArgumentArea,
    point::{ForkPoint, holds_shared_things},
};
use crate::{
    coverage::Traps,
    hash::HashMap,
    heap::{Layout, Sought},
    kernel::{
        Registers, Tid,
        core_sharing::SharedCore,
        general_registers,
        procfs::{self, PageMap},
    },
    pause::{Hidden, Pause},
    purpose::{Purpose, RunSpec},
    quick::Patch,
    supervisor::Trace,
    target::Target,
    tracee::Tracee,
};

const MAX_POINTS: usize = 24;
const MAX_RESIDENT_BYTES: u64 = 48 << 20;
const MAX_COMPARED_BYTES: u64 = 8 << 30;
const MAX_DEMANDS: usize = 4096;
/// A point is made when tests that could share it have had this many runs, and this much time.
const RUNS_BEFORE_PARKING: u32 = 4;
const TIME_BEFORE_PARKING: Duration = Duration::from_millis(25);
/// Sizes of stdin that a program which asks for the size must treat alike.
const TRIAL_SIZES: [usize; 2] = [0, 1_234_567];

/// All that a run has seen when it is parked.
struct Seen {
    hidden: Hidden,
    test: SystemTest,
    circumstances: Circumstances,
    /// If it has looked into the working directory. Files that are made again are other files to it.
    workdir_generation: Option<u64>,
}

#[derive(PartialEq, Eq, Hash)]
struct Circumstances {
    clock_seconds: u64,
    heap: Option<Layout>,
}

impl Circumstances {
    fn of(target: &Target, spec: &RunSpec) -> Self {
        Self { clock_seconds: target.clock_seconds, heap: spec.purpose.heap_check().map(|check| check.layout) }
    }
}

impl Seen {
    fn matches(&self, target: &Target, spec: &RunSpec) -> bool {
        let (seen, test) = (&self.test, spec.test);
        seen.args.len() == test.args.len()
            && (self.hidden == Hidden::Everything || seen.args == test.args)
            && seen.env == test.env
            && self.circumstances == Circumstances::of(target, spec)
            && self.workdir_generation.is_none_or(|generation| generation == target.files.workdir.generation)
            && (self.hidden != Hidden::Stdin || seen.files == test.files)
    }
}

/// Tests that could share a point have the same one. Others may too, which only wastes a little work.
fn fingerprint(target: &Target, spec: &RunSpec, hidden: Hidden) -> u64 {
    let SystemTest { args, env, files, .. } = spec.test;
    let text = (hidden != Hidden::Everything).then_some(args);
    let values: Vec<_> = env.iter().map(|variable| &variable.value).collect();
    let contents: Vec<_> = files.iter().filter(|_| hidden == Hidden::Stdin).map(|file| &file.bytes).collect();
    let generation = (hidden == Hidden::Stdin).then_some(target.files.workdir.generation);
    FxBuildHasher.hash_one((hidden, args.len(), text, values, contents, generation, Circumstances::of(target, spec)))
}

#[derive(Default)]
struct Demand {
    runs: u32,
    time: Duration,
    attempts: u32,
}

#[derive(Default)]
pub(super) struct LaterPoints {
    /// The last used is last.
    points: Vec<(Seen, ForkPoint)>,
    demands: HashMap<u64, Demand>,
    /// By what they hide, the fingerprints that get a point when they next come.
    due: [Option<(Hidden, u64)>; 3],
}

impl LaterPoints {
    /// Whether the run looks at nothing that happens before a later point.
    pub(super) fn may_serve(spec: &RunSpec) -> bool {
        let is_blind = match spec.purpose {
            Purpose::Cover(traps) | Purpose::Survey(traps) => traps != Traps::All,
            Purpose::CheckHeap(check) => !matches!(check.sought, Sought::Leaks([_, ..])),
            _ => false,
        };
        is_blind && !spec.test.stdin_is_pipe
    }

    /// The place of the latest point that fits. It holds until a point is added or used.
    pub(super) fn find(&self, target: &Target, spec: &RunSpec) -> Option<usize> {
        let fitting = self.points.iter().enumerate().filter(|(_, (seen, _))| seen.matches(target, spec));
        fitting.max_by_key(|(_, (seen, _))| seen.hidden).map(|(place, _)| place)
    }

    pub(super) fn find_exactly(&self, target: &Target, spec: &RunSpec, hidden: Hidden) -> Option<usize> {
        self.points.iter().position(|(seen, _)| seen.hidden == hidden && seen.matches(target, spec))
    }

    pub(super) fn hidden(&self, place: usize) -> Hidden {
        self.points[place].0.hidden
    }

    pub(super) fn point(&mut self, place: usize) -> &mut ForkPoint {
        &mut self.points[place].1
    }

    pub(super) fn use_point(&mut self, place: usize) -> &mut ForkPoint {
        self.points[place..].rotate_left(1);
        self.point(self.points.len() - 1)
    }

    pub(super) fn discard_last_used(&mut self) {
        self.points.pop();
    }

    /// Counts runs from a point that hid `used` towards each point that would have been later.
    pub(super) fn note_runs(
        &mut self,
        target: &Target,
        spec: &RunSpec,
        used: Option<Hidden>,
        runs: u32,
        time: Duration,
    ) {
        if self.demands.len() > MAX_DEMANDS {
            self.demands.clear();
        }
        for hidden in [Hidden::Everything, Hidden::StdinAndFiles, Hidden::Stdin] {
            let is_unfit = match hidden {
                Hidden::Everything => false,
                Hidden::StdinAndFiles => spec.test.files.is_empty(),
                // A survey must see which files are read.
                Hidden::Stdin => !spec.test.files.is_empty() && spec.purpose.observes(),
            };
            if Some(hidden) <= used || is_unfit {
                continue;
            }
            let fingerprint = fingerprint(target, spec, hidden);
            let demand = self.demands.entry(fingerprint).or_default();
            (demand.runs, demand.time) = (demand.runs.saturating_add(runs), demand.time + time);
            let runs = RUNS_BEFORE_PARKING << demand.attempts.min(16);
            // A point for particular arguments is used less, and often lies hardly any later.
            let time =
                TIME_BEFORE_PARKING * ((if hidden == Hidden::Everything { 1 } else { 4 }) << demand.attempts.min(16));
            if demand.runs >= runs && demand.time >= time {
                *demand = Demand { attempts: demand.attempts + 1, ..Demand::default() };
                self.due[hidden as usize] = Some((hidden, fingerprint));
            }
        }
    }

    /// The point that is worth making for this test, if one is.
    pub(super) fn take_due(&mut self, target: &Target, spec: &RunSpec) -> Option<Hidden> {
        let is_for_this_test = |&mut (hidden, wanted): &mut _| fingerprint(target, spec, hidden) == wanted;
        self.due.iter_mut().find_map(|due| due.take_if(is_for_this_test)).map(|(hidden, _)| hidden)
    }

    pub(super) fn add(&mut self, parking: Parking) -> io::Result<()> {
        let Parking { spec, hidden, .. } = parking;
        let circumstances = Circumstances::of(parking.target, &spec);
        if let Some((point, workdir_generation)) = parking.park()? {
            let resident_bytes =
                |points: &[(Seen, ForkPoint)]| points.iter().map(|(_, point)| point.resident_bytes).sum::<u64>();
            while self.points.len() >= MAX_POINTS || resident_bytes(&self.points) > MAX_RESIDENT_BYTES {
                self.points.remove(0);
            }
            let files = if hidden == Hidden::Stdin { spec.test.files.clone() } else { Vec::new() };
            let test =
                SystemTest { args: spec.test.args.clone(), env: spec.test.env.clone(), files, ..SystemTest::default() };
            self.points.push((Seen { hidden, test, circumstances, workdir_generation }, point));
        }
        Ok(())
    }
}

/// The making of one later point.
pub(super) struct Parking<'a> {
    pub target: &'a mut Target,
    pub entry: &'a mut ForkPoint,
    pub area: &'a ArgumentArea,
    /// What the entry point's copy is given.
    pub patches: &'a [Patch],
    pub core: &'a SharedCore,
    pub spec: RunSpec<'a>,
    pub hidden: Hidden,
}

impl Parking<'_> {
    /// Runs up to the hidden parts, but at most up to the system call with the index `last_call`.
    fn pause(&mut self, last_call: usize, stdin_size: usize) -> io::Result<Option<(Trace, Tracee)>> {
        self.target.files.streams.reset(&vec![0; stdin_size])?;
        let slots = (self.hidden == Hidden::Everything).then_some((self.area.slots.start, self.area.slots.end));
        let pause = Pause { hidden: self.hidden, slots, last_call };
        let spec = RunSpec { purpose: Purpose::ParkAtInput(pause, &self.spec.purpose), ..self.spec };
        let (trace, tracee) = self.entry.run(self.target, spec, self.patches, self.core)?;
        Ok(trace.ending.is_none().then_some((trace, tracee)))
    }

    /// With its `Seen::workdir_generation`.
    fn park(mut self) -> io::Result<Option<(ForkPoint, Option<u64>)>> {
        let [size, other_size] = TRIAL_SIZES;
        let Some(mut paused) = self.pause(usize::MAX, size)? else { return Ok(None) };
        let prefix = std::mem::take(&mut paused.0.prefix);
        let (mut wanted, mut reached) = (prefix.last_fork_point(usize::MAX), None);
        if let Some(first_look) = prefix.first_look_at_size().filter(|&look| wanted.is_none_or(|call| look < call)) {
            let last_call = wanted.unwrap_or(usize::MAX);
            match (self.pause(last_call, size)?, self.pause(last_call, other_size)?) {
                (Some(one), Some(other)) if are_alike(one.1.root(), other.1.root()).unwrap_or(false) => {
                    (paused, reached) = (one, wanted)
                }
                _ => wanted = prefix.last_fork_point(first_look),
            }
        }
        if let Some(last_call) = wanted.filter(|_| wanted != reached) {
            let Some(earlier) = self.pause(last_call, size)? else { return Ok(None) };
            paused = earlier;
        }

        let (trace, tracee) = paused;
        // Each copy would have to report these as new until they are learnt, and lacks their traps.
        let has_met_traps = self.spec.purpose.traps() == Some(Traps::Unlearnt) && !trace.coverage.edges.is_empty();
        if has_met_traps || holds_shared_things(tracee.root())? {
            return Ok(None);
        }
        let registers = tracee.root().registers()?;
        let mut point = ForkPoint::park(tracee, registers)?;
        (point.edges, point.denied) = (trace.coverage.edges, trace.denied);
        Ok(Some((point, prefix.has_seen_workdir.then_some(self.target.files.workdir.generation))))
    }
}

/// Whether two stopped processes have the same registers and memory, apart from the dead part of the stack.
fn are_alike(one: Tid, other: Tid) -> io::Result<bool> {
    let words = |registers: Registers| (general_registers(&registers), registers.rip);
    let writable = |tid| -> io::Result<Vec<_>> {
        Ok(procfs::mappings(tid)?.into_iter().filter(|mapping| mapping.writable).map(|mapping| mapping.range).collect())
    };
    let (registers, ranges) = (one.registers()?, writable(one)?);
    if words(registers) != words(other.registers()?)
        || ranges != writable(other)?
        || ranges.iter().map(|range| range.end - range.start).sum::<u64>() > MAX_COMPARED_BYTES
    {
        return Ok(false);
    }
    let (pages, other_pages) = (PageMap::open(one)?, PageMap::open(other)?);
    for range in ranges {
        let entries = pages.entries(&range)?.zip(other_pages.entries(&range)?);
        let are_used = Vec::from_iter(entries.map(|(one, other)| one.is_own() || other.is_own()));
        let live = if range.contains(&registers.rsp) { registers.rsp } else { range.start };
        let differs = |(pages, is_used): (Range<u64>, bool)| {
            let (start, length) = (pages.start.max(live), pages.end.saturating_sub(pages.start.max(live)) as usize);
            is_used && one.read(start, length) != other.read(start, length)
        };
        if procfs::page_runs(range.start, &are_used).any(differs) {
            return Ok(false);
        }
    }
    Ok(true)
}
