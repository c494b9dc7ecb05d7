//! Finds the fuzz harness in a program or library.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use memchr::memmem;
use spandrel_core::subject::{HARNESS, INITIALIZER};
use spandrel_image::Image;

/// Messages of libFuzzer and of AFL++'s driver, which stripping leaves.
const ENGINE_TEXTS: [&[u8]; 2] = [b"ERROR: libFuzzer: deadly signal", b"This binary is built for afl++."];
/// Enough for `_start`, and for a `main` that only hands the harness to its engine.
const SHORT_FUNCTION_BYTES: usize = 64;

/// Where a file has its harness. An offset is `None` if the loader finds that function by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Harness {
    pub(super) entry: Option<u64>,
    pub(super) initializer: Option<u64>,
}

impl Harness {
    pub fn of(image: &Image) -> Option<Self> {
        let offset = |name| image.symbol(name).map(|symbol| symbol.offset);
        let imports = |name| image.imports().iter().any(|import| import.name == name);
        if image.is_library() {
            return image.exports().any(|name| name == HARNESS).then_some(Self { entry: None, initializer: None });
        } else if image.is_static() {
            // No driver can be loaded into it.
            return None;
        } else if offset(HARNESS).is_some() || imports(HARNESS) {
            return Some(Self { entry: offset(HARNESS), initializer: offset(INITIALIZER) });
        }
        // The engine refers weakly to the initializer. If that is no import, it is hidden among the unnamed functions.
        (imports(INITIALIZER) && Self::has_engine(image)).then_some(())?;
        let entry = passed_in(image, main_function(image)?, Register::RDX)?;
        Some(Self { entry: Some(entry), initializer: None })
    }

    /// Whether the program's `main` is a fuzzer's.
    pub fn has_engine(image: &Image) -> bool {
        let holds = |text: &[u8]| memmem::find(image.data(), text).is_some();
        let counts_edges = || holds(b"__sancov_cntrs") || holds(b"__sancov_guards");
        image.symbol("LLVMFuzzerRunDriver").is_some() || ENGINE_TEXTS.into_iter().any(holds) && counts_edges()
    }
}

pub(super) fn main_function(image: &Image) -> Option<u64> {
    image.symbol("main").map(|main| main.offset).or_else(|| passed_in(image, image.entry(), Register::RDI))
}

/// The address that a short function puts into this register before its first call.
fn passed_in(image: &Image, function: u64, register: Register) -> Option<u64> {
    let leaves = |one: &Instruction| matches!(one.mnemonic(), Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret);
    let before_call = image.instructions(function, SHORT_FUNCTION_BYTES).take_while(|one| !leaves(one));
    let last = before_call.filter(|one| one.op0_register().full_register() == register).last()?;
    match (last.mnemonic(), last.op1_kind()) {
        (Mnemonic::Lea, _) if last.is_ip_rel_memory_operand() => Some(last.ip_rel_memory_address()),
        (Mnemonic::Mov, OpKind::Immediate32 | OpKind::Immediate32to64) => Some(last.immediate(1)),
        _ => None,
    }
}
