//! The code that a fuzzer's build adds to a program: its engine, its sanitizers, and the hooks that report to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use spandrel_image::{Callee, CodeMap, Function, Image};

use super::harness::{Harness, main_function};
use crate::hash::HashMap;

/// How the symbols of libFuzzer, AFL++ and the sanitizers begin, less leading underscores.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sanitizer_", "interceptor_", "asan", "lsan", "msan", "tsan", "ubsan", "sancov", "afl_", "cmplog_", "libfuzzer_",
    "early_forkserver",
    "LLVMFuzzerRunDriver", "LLVMFuzzerMutate", "LLVMFuzzerCustom",
];
/// Their C++ namespaces as they are mangled, which also shows in the templates that are made for their types.
const NAMESPACES: &[&str] = &[
    "6fuzzer",
    "11__sanitizer",
    "14__interception",
    "6__asan",
    "6__lsan",
    "6__msan",
    "6__tsan",
    "7__ubsan",
    "8__sancov",
];
/// How the names of their source files begin, after which their constructors are named.
const FILES: [&str; 4] = ["Fuzzer", "sanitizer_", "asan_", "ubsan_"];
/// Instrumented code calls these at every comparison. They only fill the engine's tables. The last two look for
/// AFL++, and keep a descriptor open, past which no snapshot could lie.
const HOOKS: [&str; 5] =
    ["__sanitizer_cov_trace_", "__sanitizer_weak_hook_", "__cmplog_", "__afl_auto_early", "__afl_auto_init"];
/// Instrumented code counts its edges here.
const COUNTERS: [&str; 2] = ["__sancov_cntrs", "__sancov_guards"];

/// The offsets of the hooks, each of which can return at once.
pub(super) fn hooks(image: &Image) -> Vec<u64> {
    let is_hook = |name: &str| HOOKS.iter().any(|prefix| name.starts_with(prefix)) && !name.ends_with("guard_init");
    let offsets = image.symbols().filter(|(name, _)| is_hook(name)).map(|(_, symbol)| symbol.offset);
    Vec::from_iter(offsets.filter(|offset| image.is_code(*offset)).collect::<BTreeSet<_>>())
}

fn is_engines_name(name: &str) -> bool {
    let is_prefixed = |prefix: &&str| {
        let is_reserved = name.starts_with("__") || name.contains('.') || prefix.starts_with("LLVM");
        is_reserved && name.trim_start_matches('_').starts_with(prefix)
    };
    let file = name.strip_prefix("_GLOBAL__sub_I_").unwrap_or_default();
    FILES.iter().any(|prefix| file.starts_with(prefix))
        || PREFIXES.iter().any(is_prefixed)
        || name.starts_with("_Z") && NAMESPACES.iter().any(|space| name.contains(space))
}

/// The starts of the engine's functions: those that have its names, and those that only they and `main` lead to.
pub(super) fn functions(image: &Image, code: &CodeMap, harness: Harness) -> BTreeSet<u32> {
    let start = |offset: u64| Some(code.functions[code.function_index(offset.try_into().ok()?)?].start);
    let counters: Vec<_> = COUNTERS.iter().filter_map(|name| image.section(name)).collect();
    let calls = image.calls(code);
    let is_constructor = |name: &str| name.contains(".module_");
    let constructors: BTreeSet<_> =
        image.symbols().filter(|(name, _)| is_constructor(name)).filter_map(|(_, one)| start(one.offset)).collect();

    let instrumented = code.functions.iter().filter(|function| refers_to(image, function, &counters));
    let mut own: BTreeSet<_> = instrumented.map(|function| function.start).collect();
    own.retain(|function| !constructors.contains(function));
    own.extend([harness.entry, harness.initializer].into_iter().flatten().filter_map(start));
    let named = image.symbols().filter(|(name, _)| is_engines_name(name)).map(|(_, symbol)| symbol.offset);
    let named: BTreeSet<_> =
        named.chain(main_function(image)).filter_map(start).filter(|one| !own.contains(one)).collect();

    let mut callees = HashMap::<u32, Vec<u32>>::default();
    for (caller, callee) in calls {
        if let Callee::Own(callee) = callee {
            callees.entry(caller).or_default().push(callee);
        }
    }
    let needed = reached(&own, &named, &callees);
    let mut engine = reached(&named, &needed, &callees);
    // A default that another definition has replaced has neither a name nor a caller.
    let is_leftover = |three: &&[Function]| {
        [0, 2].iter().all(|&side| engine.contains(&three[side].start))
            && !needed.contains(&three[1].start)
            && image.function_name(three[1].start.into()).is_none()
    };
    engine.extend(Vec::from_iter(code.functions.windows(3).filter(is_leftover).map(|three| three[1].start)));
    engine
}

/// The stretches of constant data that are not of the functions in `own`. A constant that no instruction names goes
/// with the one before it, since a linker keeps those of one object file together.
pub(super) fn constants(image: &Image, all: &[Function], own: &CodeMap) -> Vec<Range<u64>> {
    let section = image.section(".rodata").unwrap_or_default();
    let mut is_own = BTreeMap::from([(section.start, false), (section.end, true)]);
    for function in all {
        for address in addresses_in(image, function).filter(|address| section.contains(address)) {
            *is_own.entry(address).or_default() |= own.function_index(function.start).is_some();
        }
    }
    let stretches = is_own.iter().zip(is_own.keys().skip(1));
    stretches.filter(|((_, is_own), _)| !**is_own).map(|((&start, _), &end)| start..end).collect()
}

/// With other numbers.
fn addresses_in(image: &Image, function: &Function) -> impl Iterator<Item = u64> {
    let body = image.instructions(function.start.into(), (function.end - function.start) as usize);
    body.flat_map(|one| [one.memory_displacement64(), one.try_immediate(1).unwrap_or(0)])
}

fn refers_to(image: &Image, function: &Function, ranges: &[Range<u64>]) -> bool {
    addresses_in(image, function).any(|address| ranges.iter().any(|range| range.contains(&address)))
}

fn reached(roots: &BTreeSet<u32>, barred: &BTreeSet<u32>, callees: &HashMap<u32, Vec<u32>>) -> BTreeSet<u32> {
    let (mut reached, mut waiting) = (roots.clone(), Vec::from_iter(roots.iter().copied()));
    while let Some(caller) = waiting.pop() {
        let next = callees.get(&caller).into_iter().flatten().copied();
        waiting.extend(next.filter(|callee| !barred.contains(callee) && reached.insert(*callee)));
    }
    reached
}
