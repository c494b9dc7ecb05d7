//! What a stub that nobody has asked for fills.

use spandrel_context::{PathOptions, StubOption, ValueRange};
use spandrel_image::signature::{Type, TypeId, Types};

use super::leaves::leaves;
use super::usage::Usage;
use super::{MAX_BUFFER_BYTES, StubSignature};

/// Many such functions take a buffer that is not declared `const`.
const SENDING_WORDS: [&str; 5] = ["write", "send", "transmit", "tx", "put"];
const RECEIVING_WORDS: [&str; 5] = ["read", "recv", "receive", "rx", "input"];
const MAX_SCALAR_BYTES: u64 = 64;

/// `callee` is the origin by which `usage` knows its calls.
pub(super) fn guess_stub(
    options: &mut PathOptions,
    name: &str,
    signature: &StubSignature,
    (usage, callee): (&Usage, Option<usize>),
    types: &Types,
) {
    let own = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    let [sends, receives] = [SENDING_WORDS, RECEIVING_WORDS].map(|words| words.iter().any(|word| own.contains(word)));
    let out = |position| {
        let counts = signature.count_of(types, position).is_some();
        out(signature, position, usage.local_given(callee, position), types).filter(|_| !(counts && sends) || receives)
    };
    let outs: Vec<String> = (0..signature.prototype.parameters.len().min(6)).filter_map(out).collect();
    options.guesses.push(match &outs[..] {
        [] => format!("--stub {name}"),
        _ => format!("--stub '{name}:out={}'", outs.join(",")),
    });
    options.stubs.push(StubOption { name: name.into(), outs });
    if ["rand", "random"].contains(&name) && options.ranges.iter().all(|range| range.name != name) {
        guess_range(options, name, 0, i32::MAX as u64);
    }
}

/// `local` is the variable that the parameter is seen to point to.
fn out(signature: &StubSignature, position: usize, local: Option<TypeId>, types: &Types) -> Option<String> {
    let &Type::Pointer(target) = types.get(signature.prototype.parameters[position]) else { return None };
    let is_plain = |ty: TypeId, most: u64| {
        let is_number = |ty| !matches!(types.get(ty), Type::Pointer(_) | Type::Unsupported { .. });
        (1..=most).contains(&types.size(ty)) && leaves(types, ty, "").iter().all(|leaf| is_number(leaf.ty))
    };
    let (own, element) = (signature.name(position), types.get(target));
    let count = signature.count_of(types, position).map(|count| signature.name(count));
    let local = local.filter(|&ty| is_plain(ty, MAX_BUFFER_BYTES as u64)).map(|ty| types.size(ty));
    match (count, local.map(|size| size / types.size(target).max(1)), element) {
        _ if types.is_const(target) => None,
        (Some(count), ..) => Some(format!("{own}[{}{count}]", if count.parse::<u32>().is_ok() { "#" } else { "" })),
        // A string that fills its buffer would have no end.
        (_, _, Type::Integer { name, .. }) if name == "char" => None,
        (_, Some(count), Type::Void) => Some(format!("{own}[{count}]")),
        (_, Some(count @ 1..), _) if is_plain(target, MAX_BUFFER_BYTES as u64) => {
            Some(if count == 1 { own } else { format!("{own}[{count}]") })
        }
        // Any other struct is more often a handle than a result, but for those of the clock.
        (_, _, Type::Record { tag, .. }) if !["timeval", "timespec"].contains(&&**tag) => None,
        _ => is_plain(target, MAX_SCALAR_BYTES).then_some(own),
    }
}

pub(super) fn guess_range(options: &mut PathOptions, name: &str, low: u64, high: u64) {
    let [low, high] = [low, high].map(|end| if low > 0 { format!("{end:#x}") } else { end.to_string() });
    options.guesses.push(format!("--range {name}={low}..{high}"));
    options.ranges.push(ValueRange { name: name.into(), low, high });
}
