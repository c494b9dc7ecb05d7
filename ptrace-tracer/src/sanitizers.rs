//! Programs that are sanitizer builds: how they are told to report, and whether one is doing so.

use memchr::memmem;
use spandrel_core::system_test::Variable;
use spandrel_image::Callee;

use crate::setup::Module;

const ADDRESS_OPTIONS: &str = "ASAN_OPTIONS";
const OPTION_VARIABLES: [&str; 3] = [ADDRESS_OPTIONS, "UBSAN_OPTIONS", "MSAN_OPTIONS"];
/// Symbols take a tenth of a second and are left to us. So are signals. The leak check cannot run under ptrace.
const OPTIONS: &str = "abort_on_error=1:print_stacktrace=1:symbolize=0:color=never:log_path=stderr:detect_leaks=0:\
    allocator_may_return_null=1:handle_segv=0:handle_sigbus=0:handle_sigfpe=0";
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

/// Whether AddressSanitizer was asked to recover at compile time, which it does only if it is asked again.
pub(crate) fn can_recover(module: &Module) -> bool {
    let (image, Some(code)) = (&module.image, &module.code) else { return false };
    let is_report = |name: &str| name.starts_with("__asan_report") && name.ends_with(RECOVERING);
    let linked_in: Vec<u64> = image.symbols().filter(|(name, _)| is_report(name)).map(|(_, one)| one.offset).collect();
    let is_called =
        |(_, callee): &(u32, Callee)| matches!(callee, Callee::Own(start) if linked_in.contains(&(*start).into()));
    image.imports().iter().any(|import| is_report(&import.name))
        || !linked_in.is_empty() && image.calls(code).iter().any(is_called)
}

pub(crate) fn ask_to_recover(variables: &mut [Variable]) {
    for variable in variables.iter_mut().filter(|variable| variable.name == ADDRESS_OPTIONS.as_bytes()) {
        variable.value.splice(..0, *b"halt_on_error=0:");
    }
}

pub(crate) fn has_begun_report(stderr: &[u8]) -> bool {
    memmem::find(stderr, b"Sanitizer: ").is_some_and(|at| memmem::find(&stderr[..at], b"==").is_some())
}
