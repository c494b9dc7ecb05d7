//! From a symbol to the name that people know its function by.

pub(crate) fn readable(symbol: &str) -> String {
    let name = without_clone_suffix(symbol);
    // The C++ demangler also reads bare types, and would take the C function `f` for `float`.
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    if is_mangled { addr2line::demangle_auto(name.into(), None).into_owned() } else { name.into() }
}

/// Compilers name the pieces and copies of `parse` `parse.cold`, `parse.isra.0` and so on, differently in each build.
fn without_clone_suffix(name: &str) -> &str {
    const SUFFIXES: [&str; 6] = ["cold", "constprop", "isra", "llvm", "lto_priv", "part"];
    let is_suffix = |dot: &usize| name[dot + 1..].split('.').next().is_some_and(|word| SUFFIXES.contains(&word));
    name.match_indices('.').map(|(dot, _)| dot).find(is_suffix).map_or(name, |dot| &name[..dot])
}
