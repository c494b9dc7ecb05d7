//! The machine's controls, on a few instructions each.

use std::sync::Arc;

use spandrel_context::{Context, FaultKind, Gpr, LoadedModule, ModuleId, OpenFile, PAGE_SIZE, Page, Part, Region};

use crate::{Machine, Stop, Unsupported, Watch};

const CODE: u64 = 0x1000;
const DATA: u64 = 0x2000;
const END: u64 = 0x4000;
const BUDGET: u64 = 1 << 20;
/// `again: mov [rdi], al; inc rdi; dec ecx; jnz again; ret`
const FILL: &[u8] = &[0x88, 0x07, 0x48, 0xff, 0xc7, 0xff, 0xc9, 0x75, 0xf7, 0xc3];

fn context(code: &[u8], registers: &[(Gpr, u64)]) -> Context {
    let mut page = [0; PAGE_SIZE];
    page[..code.len()].copy_from_slice(code);
    let mut context = Context {
        regions: vec![Region { start: CODE, end: END, readable: true, writable: true, executable: true }],
        pages: vec![Page { address: CODE, bytes: Arc::new(page) }],
        modules: vec![LoadedModule { id: ModuleId(0), bias: 0, start: CODE, end: DATA, covered: true }],
        files: vec![OpenFile { descriptor: 0, part: Part::Stdin, position: 0, seekable: true }],
        ..Context::default()
    };
    context.registers.rip = CODE;
    for &(register, value) in registers.iter().chain(&[(Gpr::Rsp, END - 8)]) {
        context.registers.general[register as usize] = value;
    }
    context
}

#[test]
fn compiling_changes_no_stop_no_work_and_nothing_that_is_recorded() {
    let context = context(FILL, &[(Gpr::Rdi, DATA), (Gpr::Rcx, 5000), (Gpr::Rax, 7)]);
    let [interpreted, compiled] = [u32::MAX, 0].map(|hot_entries| {
        let mut machine = Machine::new(&context);
        machine.compiler.hot_entries = hot_entries;
        machine.watch(Watch { edges: true, jump_log: true, ..Watch::default() });
        let (start, mut edges) = (machine.snapshot(), Vec::new());
        let mut stops = vec![(machine.run(1001), machine.work())];
        machine.hook(CODE);
        stops.extend([(); 2].map(|()| (machine.run(BUDGET), machine.work())));
        let mut later = std::iter::repeat_with(|| (machine.run(BUDGET), machine.work()));
        stops.extend(later.find(|(stop, _)| *stop != Stop::Hook(CODE)));
        machine.take_edges(|edge, count| edges.push((edge, count)));
        (stops, edges, machine.jump_log().to_vec(), machine.changed_since(start))
    });
    let hook = Stop::Hook(CODE);
    assert_eq!(
        interpreted.0,
        [(Stop::OutOfBudget, 1004), (hook.clone(), 1004), (hook, 1008), (Stop::Returned, 20_001)]
    );
    assert_eq!(interpreted, compiled);
}

#[test]
fn a_hot_loop_sees_its_own_code_change() {
    // Fills downwards with `ret`, until it has overwritten its jump.
    let mut code = FILL.to_vec();
    code[4] = 0xcf;
    let context = context(&code, &[(Gpr::Rdi, DATA + 500), (Gpr::Rcx, 1 << 30), (Gpr::Rax, 0xc3)]);
    let mut machine = Machine::new(&context);
    let start = machine.snapshot();
    for _ in 0..2 {
        // The jump's new displacement leads before the code.
        assert!(matches!(machine.run(BUDGET), Stop::Fault { kind: FaultKind::Jump, .. }));
        assert!(machine.register(Gpr::Rdi).bits >= CODE + 6);
        machine.restore(start);
    }
}

#[test]
fn only_a_hook_inside_a_block_costs_a_translation() {
    let context = context(FILL, &[(Gpr::Rdi, DATA), (Gpr::Rcx, 1)]);
    let mut machine = Machine::new(&context);
    let start = machine.snapshot();
    machine.run(BUDGET);
    for (hook, translated) in [(CODE + 9, 5), (CODE + 2, 9)] {
        machine.restore(start);
        machine.hook(hook);
        assert_eq!((machine.run(BUDGET), machine.translated()), (Stop::Hook(hook), translated));
    }
}

#[test]
fn watched_accesses_give_their_margin_and_fault_at_the_end() {
    for (count, stop, margin) in
        [(290, Stop::Returned, 10), (301, Stop::Fault { kind: FaultKind::Bounds, at: CODE, address: DATA + 300 }, 0)]
    {
        let context = context(FILL, &[(Gpr::Rdi, DATA), (Gpr::Rcx, count)]);
        let mut machine = Machine::new(&context);
        machine.declare_object(DATA..DATA + 300);
        machine.watch_bounds(true);
        assert_eq!((machine.run(BUDGET), machine.take_margins()), (stop, vec![(CODE, margin)]));
    }
}

#[test]
fn a_read_uses_the_input_until_it_is_undone() {
    let context = context(&[0x0f, 0x05, 0xc3], &[(Gpr::Rsi, DATA), (Gpr::Rdx, 100)]);
    let mut machine = Machine::new(&context);
    let start = machine.snapshot();
    assert_eq!(machine.run(BUDGET), Stop::OffRecord { at: CODE, number: 0 });
    machine.restore(start);
    machine.bind_bytes(Part::Stdin, b"abc");
    assert_eq!((machine.run(BUDGET), machine.register(Gpr::Rax).bits), (Stop::Returned, 3));
    assert!(machine.has_used_input());
    machine.restore(start);
    assert!(!machine.has_used_input());
}

#[test]
fn a_restore_takes_back_a_protection() {
    // `syscall; mov [rdi], al; ret`, where the call is `mprotect`.
    let arguments = [(Gpr::Rax, libc::SYS_mprotect as u64), (Gpr::Rdi, DATA), (Gpr::Rsi, 1), (Gpr::Rdx, 3)];
    let mut context = context(&[0x0f, 0x05, 0x88, 0x07, 0xc3], &arguments);
    context.regions[0].writable = false;
    let mut machine = Machine::new(&context);
    let start = machine.snapshot();
    assert_eq!(machine.run(BUDGET), Stop::Returned);
    machine.restore(start);
    machine.jump(CODE + 2);
    assert_eq!(machine.run(BUDGET), Stop::Fault { kind: FaultKind::Access, at: CODE + 2, address: DATA });
}

#[test]
fn avx_512_is_refused_by_name() {
    let context = context(&[0x62, 0xf1, 0x7d, 0x48, 0xfe, 0xc0], &[]);
    let mut machine = Machine::new(&context);
    assert!(matches!(machine.run(BUDGET), Stop::Unsupported { at: CODE, what: Unsupported::Instruction(_) }));
    assert_eq!(machine.take_tally().iter().collect::<Vec<_>>(), [("unknown instruction vpaddd", 1)]);
}

#[test]
fn a_run_that_touches_page_after_page_ends_at_the_limit_on_memory() {
    const IMAGE: u64 = 1 << 30;
    // again: mov [rdi], al; add rdi, 4096; dec ecx; jnz again; ret
    let code = [0x88, 0x07, 0x48, 0x81, 0xc7, 0x00, 0x10, 0x00, 0x00, 0xff, 0xc9, 0x75, 0xf3, 0xc3];
    let stop_after = |rows: u64, is_symbolic: bool| {
        let mut context = context(&code, &[(Gpr::Rdi, IMAGE), (Gpr::Rcx, rows)]);
        context.regions.push(Region {
            start: IMAGE,
            end: 2 * IMAGE,
            readable: true,
            writable: true,
            executable: false,
        });
        let mut machine = Machine::new(&context);
        machine.limit_memory(100 * PAGE_SIZE);
        if is_symbolic {
            let variable = machine.exprs_mut().new_var(8);
            let colour = machine.exprs().var(variable);
            let colour = machine.word(colour);
            machine.set_register(Gpr::Rax, colour);
        }
        machine.run(BUDGET)
    };
    let too_much = Stop::Unsupported { at: CODE, what: Unsupported::TooMuch("memory") };
    assert_eq!([stop_after(90, false), stop_after(110, false)], [Stop::Returned, too_much.clone()]);
    assert_eq!([stop_after(10, true), stop_after(30, true)], [Stop::Returned, too_much]);
}

#[test]
fn a_request_that_would_end_a_real_run_ends_this_one_and_only_an_impossible_one_fails() {
    /// `syscall; ret`
    const CALL: &[u8] = &[0x0f, 0x05, 0xc3];
    let map = |length: u64, protection: i32| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let registers = [Gpr::Rax, Gpr::Rsi, Gpr::Rdx, Gpr::R10];
        let values = [libc::SYS_mmap as u64, length, protection as u64, flags as u64];
        let context = context(CALL, &Vec::from_iter(registers.into_iter().zip(values)));
        let mut machine = Machine::new(&context);
        (machine.run(BUDGET) == Stop::Returned).then(|| (machine.register(Gpr::Rax).bits as i64).min(0))
    };
    let outcomes = [1 << 29, 1 << 30, 1 << 45, 1 << 46].map(|length| map(length, libc::PROT_WRITE));
    assert_eq!(outcomes, [Some(0), None, None, Some(-i64::from(libc::ENOMEM))]);
    assert_eq!(map(1 << 40, libc::PROT_NONE), Some(0), "to reserve addresses takes no memory");
}
