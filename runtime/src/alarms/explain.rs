//! What happened, in sentences.

use std::time::Duration;

use spandrel_core::alarm::Symptom;
use spandrel_core::heap_error::{HeapError, Misuse};
use spandrel_core::outcome::{Frame, Stack};
use spandrel_ptrace_tracer::Run;

use super::Symbols;

const PANIC_CHARACTERS: usize = 300;
const PAGE_BYTES: u64 = 4096;

pub(crate) fn crash(symptom: &Symptom, stderr: &[u8]) -> Vec<String> {
    if let Some((_, panic)) = String::from_utf8_lossy(stderr).rsplit_once(" panicked at ")
        && symptom.name == "SIGABRT"
    {
        let place_and_message: String =
            panic.lines().take(2).collect::<Vec<_>>().join(" ").chars().take(PANIC_CHARACTERS).collect();
        return vec![
            format!("The program panicked at {place_and_message}"),
            "Spandrel counts a panic as SIGABRT, whatever the exit status.".into(),
        ];
    }
    let meaning = match symptom.name.as_str() {
        _ if symptom.exhausts_stack() => "its recursion used up the stack",
        _ if symptom.stack.frames.iter().any(|frame| frame.function.as_deref() == Some("__stack_chk_fail")) => {
            "the function found its stack overwritten as it returned"
        }
        "SIGSEGV" if symptom.stack.frames.len() == 1 && symptom.stack.fault_address.is_none() => {
            "the function's return address had been overwritten"
        }
        "SIGABRT" => "it called abort, as a failed assertion does",
        "SIGFPE" => "it divided by zero, or the least integer by -1",
        "SIGILL" | "SIGTRAP" => "it ran into a trap or an invalid instruction",
        _ => "it made an invalid memory access",
    };
    let address = symptom.stack.fault_address.map(|address| {
        let hint = if address < PAGE_BYTES { ", which suggests a null pointer" } else { "" };
        format!("The address was {address:#x}{hint}.")
    });
    [format!("The program was ended by {}, or by its handler for that: {meaning}.", symptom.name)]
        .into_iter()
        .chain(address)
        .collect()
}

pub(super) fn heap_error(error: &HeapError) -> Vec<String> {
    let Some(block) = &error.allocation else {
        return vec!["The program freed an address that no allocation had returned.".into()];
    };
    let (offset, which) = (block.offset, format!("a {}-byte heap block", block.size));
    let is_read = matches!(error.misuse, Misuse::ReadAfter | Misuse::ReadBefore | Misuse::ReadFreed);
    let verb = if is_read { "read" } else { "wrote" };
    let deed = match error.misuse {
        Misuse::ReadAfter | Misuse::WriteAfter => format!("{verb} past the end of {which}, at offset {offset}"),
        Misuse::ReadBefore | Misuse::WriteBefore => format!("{verb} before the start of {which}, at offset {offset}"),
        // A vector instruction rounds the address that it is given down.
        Misuse::ReadFreed if offset < 0 => format!("read {which} that it had freed"),
        Misuse::ReadFreed | Misuse::WriteFreed => format!("{verb} at offset {offset} of {which} that it had freed"),
        Misuse::DoubleFree => format!("freed {which} that it had freed before"),
        Misuse::InvalidFree => format!("freed an address at offset {offset} of {which}, not its start"),
    };
    vec![format!("The program {deed}."), "An ordinary run may show no sign of this.".into()]
}

pub(super) fn leak(size: u64) -> Vec<String> {
    vec![
        format!("When the program exited, nothing pointed to a {size}-byte heap block that it had not freed."),
        "The stack is that of the block's allocation.".into(),
    ]
}

/// By the name that AddressSanitizer gives an error.
pub(crate) fn is_about_the_heap(name: &str) -> bool {
    name.starts_with("heap-") || name.ends_with("-free")
}

/// `run` is the long one, which was given `limit`.
pub(crate) fn hang(symptom: &Symptom, run: &Run, samples: &[Stack], limit: Duration, symbols: &Symbols) -> Vec<String> {
    let limit = humantime::format_duration(limit);
    let mut sentences = vec![match run {
        Run { has_grown: true, .. } => {
            "The program kept allocating, and was stopped when it had 1 GiB of memory.".into()
        }
        Run { by_own_timer: true, .. } => "The program was still at work when its own timer ended it.".into(),
        _ => format!("The program had not ended after {limit}, with its output thrown away."),
    }];
    let frames = &symptom.stack.frames;
    let Some(index) = frames.iter().position(|frame| Some(frame) == symptom.culprit.as_ref()) else { return sentences };
    let (culprit, callers) = (&frames[index], &frames[index + 1..]);
    let in_loop = |sample: &'_ Stack| sample.frames.strip_suffix(callers)?.last().cloned();
    let places: Vec<Frame> = samples.iter().filter_map(in_loop).filter(|seen| seen.module == culprit.module).collect();
    let offsets = || places.iter().map(|frame| frame.offset);
    let Some((first, last)) = offsets().min().zip(offsets().max()) else { return sentences };
    let mut place = format!("{}+{first:#x} to {last:#x}", culprit.module);
    let lines = || places.iter().filter_map(|frame| symbols.line(frame));
    if let Some((first, last)) = lines().min().zip(lines().max()) {
        place = format!("{}:{} to {}, {place}", first.file, first.line, last.line);
    }
    let function = culprit.function.as_deref().unwrap_or("the function");
    sentences.push(format!("It loops or waits in {function} ({place}), which was never seen to return."));
    sentences
}
