//! Checked runs catch each misuse of the heap, and nothing else.

use spandrel_core::{
    heap_error::{Guard, Misuse},
    outcome::{Ending, Frame},
    system_test::{SystemTest, Variable},
};

use crate::support::{LIMIT, Program, with_args};

fn program() -> Program {
    Program::build("misuses_heap", &["-O0", "-fno-builtin"])
}

fn names(frames: &[Frame]) -> Vec<&str> {
    let own = frames.iter().filter(|frame| frame.module == "misuses_heap");
    own.filter_map(|frame| frame.function.as_deref()).take_while(|&name| name != "main").collect()
}

#[test]
fn each_misuse_is_caught_with_its_block() {
    use {Guard::*, Misuse::*};
    let program = program();
    let mut tracer = program.start();
    for size in [3, 16, 100, 4096, 70_001] {
        for (way, guard, misuse, offset) in [
            ("read after", After, ReadAfter, size),
            ("write after", After, WriteAfter, size),
            ("unterminated", After, ReadAfter, size),
            ("long read", After, WriteAfter, size),
            ("long write", After, ReadAfter, size),
            ("in child", After, WriteAfter, size),
            ("read before", Before, ReadBefore, -1),
            ("write before", Before, WriteBefore, -1),
            ("read freed", After, ReadFreed, 0),
            ("write freed", Before, WriteFreed, 0),
            ("free twice", After, DoubleFree, 0),
            ("free inside", After, InvalidFree, 1),
        ] {
            let test = SystemTest { stdin: vec![b'y'; 80_000], ..with_args(&[way, &size.to_string()]) };
            let error = tracer
                .run_checked(&test, LIMIT, guard, &|_| false)
                .unwrap()
                .error
                .unwrap_or_else(|| panic!("{way} {size}"));
            let block = error.allocation.unwrap();
            assert_eq!((error.misuse, block.size as i64, block.offset), (misuse, size, offset), "{way}");
            assert_eq!(
                (names(&error.frames), names(&block.allocated)),
                (vec!["misuse"], vec!["make", "misuse"]),
                "{way}"
            );
            let is_freed = matches!(misuse, ReadFreed | WriteFreed | DoubleFree);
            assert_eq!(names(&block.freed).starts_with(&["release"]), is_freed, "{way}");
        }
    }
    let error = tracer.run_checked(&with_args(&["free stack", "8"]), LIMIT, After, &|_| false).unwrap().error.unwrap();
    assert_eq!((error.misuse, error.allocation), (InvalidFree, None));
}

#[test]
fn string_functions_that_read_whole_vectors_raise_no_alarm() {
    let program = program();
    let mut tracer = program.start();
    for (size, guard) in (1..70).flat_map(|size| [(size, Guard::After), (size, Guard::Before)]) {
        let test = SystemTest { stdin: vec![b'y'; 2 * size], ..with_args(&["none", &size.to_string()]) };
        let checked = tracer.run_checked(&test, LIMIT, guard, &|_| false).unwrap();
        assert_eq!((checked.ending, checked.error), (Ending::Exited { code: 0 }, None), "{size} {guard:?}");
        assert_ne!(checked.guarded, 0);
    }
}

#[test]
fn a_rare_block_is_still_guarded_after_a_great_many() {
    let program = program();
    let checked = program
        .start()
        .run_checked(&with_args(&["write after", "24", "late"]), LIMIT, Guard::After, &|_| false)
        .unwrap();
    assert_eq!(checked.error.unwrap().misuse, Misuse::WriteAfter);
    assert!(checked.guarded < 2000 && checked.unguarded > 100_000);
}

#[test]
fn a_program_whose_allocator_cannot_be_replaced_is_named() {
    for (flag, checks_heap) in [("-O1", true), ("-static", false), ("-fsanitize=address", false)] {
        let tracer = Program::build("echoes", &[flag]).start();
        assert_eq!(tracer.checks_heap(), checks_heap);
        assert_eq!(tracer.shortfalls().iter().any(|(reason, _)| reason.contains("heap")), !checks_heap);
    }
}

#[test]
fn a_program_that_needs_aligned_blocks_gets_them() {
    let mut program = program();
    program.setup.env.push(Variable { name: "NEEDS_ALIGNMENT".into(), value: "1".into() });
    program.setup.dry_run = Some(with_args(&["nothing", "16"]));
    let checked =
        program.start().run_checked(&with_args(&["write after", "16"]), LIMIT, Guard::After, &|_| false).unwrap();
    assert_eq!(checked.error.unwrap().misuse, Misuse::WriteAfter);
}
