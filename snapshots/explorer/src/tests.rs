//! Explores a function that is assembled here: it compares each byte of its buffer with a constant, and has a branch for each.

use std::sync::Arc;

use spandrel_context::{Encoding, Goal, Gpr, LoadedModule, Location, ModuleId, Page, Parameter, Part, Piece, Region};
use spandrel_core::mutate::Sources;
use spandrel_core::partition::Shard;
use spandrel_core::system_test::{SystemTest, Vary};

use super::*;

const CODE: u64 = 0x1000;
const BUFFER: u64 = 0x2000;
const INPUT: &[u8] = b"........................";

fn context() -> Context {
    // cmp byte [rdi + index], 'A' + index; jne past the nop; nop
    let branches = (0..INPUT.len() as u8).flat_map(|index| [0x80, 0x7f, index, b'A' + index, 0x75, 0x01, 0x90]);
    // mov eax, SYS_exit; syscall
    let code: Vec<u8> = branches.chain([0xb8, 60, 0, 0, 0, 0x0f, 0x05]).collect();
    let page = |address, bytes: &[u8]| Page {
        address,
        bytes: Arc::new(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))),
    };
    let region =
        |start, writable| Region { start, end: start + 0x1000, readable: true, writable, executable: !writable };
    let mut context = Context {
        regions: vec![region(CODE, false), region(BUFFER, true)],
        pages: vec![page(CODE, &code), page(BUFFER, INPUT)],
        modules: vec![LoadedModule { id: ModuleId(0), bias: 0, start: CODE, end: BUFFER, covered: true }],
        ..Context::default()
    };
    context.registers.rip = CODE;
    context.registers.general[Gpr::Rdi as usize] = BUFFER;
    context.registers.general[Gpr::Rsp as usize] = BUFFER + 0xf00;
    context
}

/// Wants the branches only, and not the blocks that they lead to.
fn explore_with(change: impl FnOnce(&mut Request)) -> Exploration {
    let piece = Piece { part: Part::Stdin, offset: 0, length: INPUT.len() as u32 };
    let mut request = Request {
        test: &SystemTest { stdin: INPUT.into(), ..SystemTest::default() },
        sources: Sources {
            donors: &[],
            tokens: &[],
            vary: Vary { stdin: true, ..Vary::default() },
            unread: &[],
            longest: u32::MAX,
        },
        mapping: Mapping::Match(&[Parameter { location: Location::Memory(BUFFER), piece, encoding: Encoding::Bytes }]),
        anatomy: None,
        solve: true,
        fuzz: false,
        is_wanted: &|goal| matches!(goal, Goal::Edge(edge) if !edge.is_block()),
        is_due: &|_| true,
        is_handed_over: &|_| false,
        staleness: &|_| None,
        heartbeat: &|| (),
        effort: 0,
        patience: 1_000_000,
        share: Shard::ALONE,
        seed: 1,
    };
    change(&mut request);
    explore(&context(), &request)
}

fn goals(exploration: &Exploration) -> Vec<Goal> {
    let mut goals: Vec<Goal> = exploration.candidates.iter().map(|candidate| candidate.goal).collect();
    goals.sort_unstable();
    goals
}

#[test]
fn shares_are_disjoint_and_together_give_what_one_job_gives() {
    let whole = goals(&explore_with(|_| {}));
    assert_eq!(whole.len(), INPUT.len());
    let shares = [0, 1, 2].map(|index| goals(&explore_with(|request| request.share = Shard { index, count: 3 })));
    assert!(shares.iter().all(|share| !share.is_empty()));
    let mut together = shares.concat();
    together.sort_unstable();
    assert_eq!(together, whole);
}

#[test]
fn an_attempt_that_is_not_due_is_left_for_later() {
    let exploration = explore_with(|request| request.is_due = &|_| false);
    assert!(exploration.queries.is_empty() && exploration.cut_short);
}

#[test]
fn the_fuzzer_needs_no_query_and_repeats_from_its_seed() {
    let fuzz = || explore_with(|request| (request.solve, request.fuzz) = (false, true));
    let (first, second) = (fuzz(), fuzz());
    assert!(first.queries.is_empty() && first.candidates.len() > INPUT.len() / 2);
    assert_eq!(first.candidates, second.candidates);
}
