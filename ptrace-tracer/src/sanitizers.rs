//! Programs that are sanitizer builds: how they are told to report, and whether one is doing so.

use memchr::memmem;
use spandrel_core::system_test::Variable;
use spandrel_image::Function;

use crate::setup::Module;

const ADDRESS_OPTIONS: &str = "ASAN_OPTIONS";
const OPTION_VARIABLES: [&str; 3] = [ADDRESS_OPTIONS, "UBSAN_OPTIONS", "MSAN_OPTIONS"];
/// Symbols take a tenth of a second and are left to us. So are signals. The leak check cannot run under ptrace.
const OPTIONS: &str = "abort_on_error=1:print_stacktrace=1:symbolize=0:color=never:log_path=stderr:detect_leaks=0:\
    allocator_may_return_null=1:handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
/// Only an alarm's last run needs to know where a block came from. Large blocks of shadow are cleared by mapping them
/// anew, which a quick run cannot undo.
const QUICK_OPTIONS: &str =
    ":malloc_context_size=1:clear_shadow_mmap_threshold=1048576:allocator_release_to_os_interval_ms=-1";
/// What the entry points that a recovering build calls end in.
const RECOVERING: &str = "_noabort";

/// The user's own options stay, unless they contradict ours.
pub(crate) fn add_options(variables: &mut Vec<Variable>) {
    for name in OPTION_VARIABLES {
        match variables.iter_mut().find(|variable| variable.name == name.as_bytes()) {
            Some(given) => given.value.extend([b":", OPTIONS.as_bytes()].concat()),
            None => variables.push(Variable { name: name.into(), value: OPTIONS.into() }),
        }
    }
}

/// Every runtime holds the name of its variable, whether it is linked in or loaded, stripped or not.
pub(crate) fn are_among(modules: &[Module]) -> bool {
    modules.iter().any(|module| memmem::find(module.image.data(), b"SAN_OPTIONS").is_some())
}

#[derive(Clone, Copy)]
pub enum Sanitizer {
    Address,
    Memory,
    Undefined,
}

impl Sanitizer {
    /// Whether the build that has these modules makes this sanitizer's checks.
    pub fn is_in(self, modules: &[Module]) -> bool {
        const UNDEFINED: &str = "__ubsan_handle_";
        let names = |entry: &str| modules.iter().any(|one| memmem::find(one.image.data(), entry.as_bytes()).is_some());
        match self {
            Self::Address => names("__asan_init"),
            Self::Memory => names("__msan_init"),
            // Clang's other runtimes hold this one, and call its handlers for control flow themselves.
            Self::Undefined if Self::Address.is_in(modules) || Self::Memory.is_in(modules) => {
                modules.iter().any(|one| calls(one, |name| name.starts_with(UNDEFINED) && !name.contains("cfi")))
            }
            Self::Undefined => names(UNDEFINED),
        }
    }
}

/// Whether AddressSanitizer was asked to recover at compile time, which it does only if it is asked again.
pub(crate) fn can_recover(module: &Module) -> bool {
    calls(module, |name| name.starts_with("__asan_report") && name.ends_with(RECOVERING))
}

/// Whether a covered module calls such a function, be it imported or linked in.
fn calls(module: &Module, is_wanted: impl Fn(&str) -> bool) -> bool {
    let (image, Some(code)) = (&module.image, &module.code) else { return false };
    let linked_in: Vec<u64> = image.symbols().filter(|(name, _)| is_wanted(name)).map(|(_, one)| one.offset).collect();
    let body =
        |function: &Function| image.instructions(function.start.into(), (function.end - function.start) as usize);
    image.imports().iter().any(|import| is_wanted(&import.name))
        || !linked_in.is_empty()
            && code.functions.iter().flat_map(body).any(|one| linked_in.contains(&one.near_branch_target()))
}

pub(crate) fn ask_to_recover(variables: &mut [Variable]) {
    for variable in variables.iter_mut().filter(|variable| variable.name == ADDRESS_OPTIONS.as_bytes()) {
        variable.value.splice(..0, *b"halt_on_error=0:");
    }
}

pub(crate) fn ask_for_speed(variables: &mut [Variable]) {
    for variable in variables.iter_mut().filter(|variable| variable.name == ADDRESS_OPTIONS.as_bytes()) {
        variable.value.extend(QUICK_OPTIONS.as_bytes());
    }
}

/// Also one after which the program has gone on.
pub(crate) fn may_hold_report(stderr: &[u8]) -> bool {
    !stderr.is_empty() && (has_begun_report(stderr) || memmem::find(stderr, b": runtime error: ").is_some())
}

pub(crate) fn has_begun_report(stderr: &[u8]) -> bool {
    memmem::find(stderr, b"Sanitizer: ").is_some_and(|at| memmem::find(&stderr[..at], b"==").is_some())
}
