//! The C library of the test process is the oracle. Exact results must agree with it for every value of the variables.

use std::ffi::{c_int, c_void};

use spandrel_context::{Context, Gpr, Region, Routine};
use spandrel_expr::{Model, VarId};

use super::{Effect, Note, Precision, Summaries};
use crate::{Machine, Word};

const ROUTINE: u64 = 0x1000;
const LEFT: u64 = 0x2000;
const RIGHT: u64 = LEFT + SIZE as u64;
const STACK: u64 = 0x2800;
const SIZE: usize = 8;
/// The first bytes of `LEFT` are variables that take each of these values.
const FREE: usize = 3;
const ALPHABET: [u8; 5] = [0, b'a', b'A', b'b', 0xfe];

type Memory = [u8; 2 * SIZE];

fn context_with(name: &str) -> Context {
    let regions = vec![Region { start: ROUTINE, end: 0x3000, readable: true, writable: true, executable: true }];
    let mut context =
        Context { regions, routines: vec![Routine { name: name.into(), address: ROUTINE }], ..Context::default() };
    context.registers.general[Gpr::Rsp as usize] = STACK;
    context.registers.rip = ROUTINE;
    context
}

/// Summarises one call with `free` variables at `LEFT`.
fn call<'a>(
    context: &'a Context,
    precision: Precision,
    memory: &[u8],
    free: usize,
    arguments: [u64; 3],
) -> (Machine<'a>, Vec<Note>) {
    let mut machine = Machine::new(context);
    let mut summaries = Summaries::install(&mut machine, precision);
    machine.write_bytes(LEFT, memory).unwrap();
    for (address, &byte) in (LEFT..).zip(&memory[..free]) {
        let variable = machine.exprs_mut().new_var(8);
        machine.model_mut().set(variable, byte.into());
        let word = machine.word(machine.exprs().var(variable));
        machine.write(address, 1, word).unwrap();
    }
    for (register, argument) in Gpr::ARGUMENTS.into_iter().zip(arguments) {
        machine.set_register(register, Word::concrete(argument));
    }
    assert_eq!(summaries.apply(&mut machine, ROUTINE), Effect::RunOn);
    assert_eq!(machine.stack_pointer(), STACK + 8, "the summary was refused");
    (machine, summaries.notes().collect())
}

fn memories() -> impl Iterator<Item = Memory> {
    (0..ALPHABET.len().pow(FREE as u32)).map(|number| {
        let mut memory = *b"...b\0xy\0ab\0zzzz\0";
        for (index, byte) in memory[..FREE].iter_mut().enumerate() {
            *byte = ALPHABET[number / ALPHABET.len().pow(index as u32) % ALPHABET.len()];
        }
        memory
    })
}

/// The real routine's result, with a pointer as the machine would have it, and the memory afterwards.
fn real(name: &str, mut memory: Memory, arguments: [u64; 3]) -> (u64, Memory) {
    let base = memory.as_mut_ptr() as u64;
    let inside = |value: u64, start: u64| (start..=start + 2 * SIZE as u64).contains(&value);
    let [a, b, c] = arguments.map(|value| if inside(value, LEFT) { value - LEFT + base } else { value });
    let name = std::ffi::CString::new(name).unwrap();
    // SAFETY: the name ends in a NUL.
    let routine = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    assert!(!routine.is_null(), "the C library has no {name:?}");
    // SAFETY: each routine named below takes at most three integers or pointers and returns one. The pointers lead
    // into `memory`, whose halves end in a NUL, and no length exceeds a half.
    let result = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(u64, u64, u64) -> u64>(routine)(a, b, c) };
    (if inside(result, base) { result - base + LEFT } else { result }, std::hint::black_box(memory))
}

fn check(name: &str, arguments: [u64; 3]) {
    let context = context_with(name);
    let outcome = |machine: &mut Machine| {
        let mut memory = Memory::default();
        machine.read_bytes(LEFT, &mut memory).unwrap();
        (machine.register(Gpr::Rax).bits, memory)
    };
    // Only the sign of a comparison is specified.
    let specified = |(result, memory): (u64, Memory)| match name.ends_with("cmp") {
        true => (i64::from((result as c_int).signum()), memory),
        false => (result as i64, memory),
    };
    let (mut exact, _) = call(&context, Precision::Exact, &memories().last().unwrap(), FREE, arguments);
    assert!(exact.path().is_empty() && exact.take_tally().is_empty(), "{name} assumed something");
    for memory in memories() {
        let expected = specified(real(name, memory, arguments));
        exact.set_model(&Model::from(memory[..FREE].iter().map(|&byte| u64::from(byte)).collect::<Vec<_>>()));
        assert_eq!(specified(outcome(&mut exact)), expected, "exact {name} on {memory:?}");
        for free in [0, FREE] {
            let (mut guided, _) = call(&context, Precision::Guided, &memory, free, arguments);
            assert_eq!(specified(outcome(&mut guided)), expected, "guided {name} on {memory:?}");
        }
    }
}

#[test]
fn measuring_and_comparing_agree_with_the_c_library() {
    check("strlen", [LEFT, 0, 0]);
    check("strnlen", [LEFT, 2, 0]);
    for name in ["strcmp", "strncmp", "strcasecmp", "strncasecmp", "memcmp"] {
        for length in [0, 2, 4] {
            check(name, [LEFT, RIGHT, length]);
            check(name, [RIGHT, LEFT, length]);
        }
    }
}

#[test]
fn searching_agrees_with_the_c_library() {
    for name in ["strchr", "strchrnul", "strrchr", "memchr", "memrchr"] {
        for needle in [0, b'a', b'b'] {
            check(name, [LEFT, needle.into(), 4]);
        }
    }
    check("rawmemchr", [LEFT, b'b'.into(), 0]);
    for name in ["strspn", "strcspn", "strpbrk", "strstr"] {
        check(name, [LEFT, RIGHT, 0]);
    }
}

#[test]
fn copying_agrees_with_the_c_library() {
    for name in ["memcpy", "mempcpy", "strcpy", "stpcpy", "strncpy", "stpncpy"] {
        for length in [2, 7] {
            check(name, [RIGHT, LEFT, length]);
        }
    }
    check("memmove", [LEFT + 1, LEFT, 5]);
    check("memset", [LEFT + 1, b'q'.into(), 4]);
}

#[test]
fn a_comparison_names_the_whole_word() {
    let context = context_with("strncmp");
    let (_, notes) = call(&context, Precision::Guided, b"x\0......verbose\0", 2, [LEFT, RIGHT, 1]);
    assert_eq!(notes, [Note::Word { first: Some(VarId(0)), had: b"x".into(), word: b"verbose".into() }]);
}

#[test]
fn numbers_agree_with_the_c_library() {
    let context = context_with("strtol");
    for (text, base, digits) in
        [("42x", 10, "42"), (" -17", 0, "-17"), ("0x1F,", 0, "1F"), ("017", 0, "17"), ("zz", 36, "zz")]
    {
        let mut memory = Memory::default();
        memory[..text.len()].copy_from_slice(text.as_bytes());
        let (mut machine, notes) = call(&context, Precision::Guided, &memory, text.len(), [LEFT, 0, base]);
        assert_eq!(machine.register(Gpr::Rax).bits, real("strtol", memory, [LEFT, 0, base]).0, "{text}");
        assert!(
            matches!(notes.last(), Some(Note::Number { had, .. }) if had == digits.as_bytes()),
            "{text}: {notes:?}"
        );
    }
}
