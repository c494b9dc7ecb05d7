//! The signatures of stubbed functions. Compilers describe only the functions that they compile, so the type of an
//! undefined one comes from a probe that includes a file which declares it.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use spandrel_explorer::paths::{PlanError, Prototypes, StubSignature, find_function};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Prototype, Type};

use super::caveats::Caveats;
use super::compiler::{Compiler, Unit};
use crate::paths::harness::STUB_PATCH;

const PROBE: &str = "spandrel_probe";

/// `units` are tried in order; the first is the function's own. `known` are names to suggest.
pub(super) fn signature(
    name: &str,
    declarations: &mut Declarations,
    compiler: &Compiler,
    units: &[Unit],
    known: &[String],
    folder: &Path,
    caveats: &mut Caveats,
) -> Result<StubSignature> {
    let beside = units.first().map(|unit| unit.source.as_path());
    match find_function(declarations, name, beside) {
        Ok(function) => {
            let next = declarations.functions.iter().find(|next| next.start > function.start);
            if next.is_some_and(|next| next.start - function.start < STUB_PATCH.len() as u64) {
                bail!("`{}` is too short to be replaced by a stub; build it with -O0", name);
            }
            let words = function.parameter_names.iter().map(|name| vec![String::new(), name.clone()]).collect();
            Ok(StubSignature { words, ..StubSignature::unnamed(&function.prototype) })
        }
        Err(PlanError::Unknown { .. }) => {
            let found = units.iter().find_map(|unit| probe(name, declarations, compiler, unit, folder));
            let implicit = || {
                units.iter().find(|unit| calls_undeclared(name, compiler, unit))?;
                caveats.assumed.push(format!("`{}`, which is called without a declaration, returns int", name));
                let returns = declarations.types.add(Type::Integer { name: "int".into(), size: 4, signed: true });
                Some(StubSignature::unnamed(&Prototype { returns, parameters: Vec::new(), variadic: false }))
            };
            found.or_else(implicit).ok_or_else(|| {
                let defined = declarations.functions.iter().map(|function| &function.name);
                PlanError::unknown("declaration of a function", name, defined.chain(known).map(String::as_str)).into()
            })
        }
        Err(error) => Err(error.into()),
    }
}

/// A declaration inside a block escapes the probe too, but then the compiler has nothing to complain of.
fn calls_undeclared(name: &str, compiler: &Compiler, unit: &Unit) -> bool {
    const WARNING: &str = "implicit-function-declaration";
    let arguments = ["-fsyntax-only".into(), format!("-Werror={WARNING}")];
    let Ok(Err(words)) = compiler.try_compile(unit, &unit.source, &arguments.each_ref().map(OsStr::new)) else {
        return false;
    };
    let quoted = |line: &str| Some(line.split(['\'', '‘', '’']).nth(1)?.to_owned());
    words.lines().filter(|line| line.contains(WARNING)).filter_map(quoted).any(|called| called == name)
}

fn probe(
    name: &str,
    declarations: &mut Declarations,
    compiler: &Compiler,
    unit: &Unit,
    folder: &Path,
) -> Option<StubSignature> {
    let (source, library) = (folder.join("probe.c"), folder.join("probe.so"));
    fs::write(&source, format!("__typeof__({name}) *{PROBE} = 0;\n")).ok()?;
    let included = ["-w".as_ref(), "-include".as_ref(), unit.source.as_os_str()];
    let shared = ["-shared", "-fPIC", "-nostdlib", "-o"].map(OsStr::new);
    compiler.compile(unit, &source, &[&included[..], &shared, &[library.as_os_str()]].concat()).ok()?;
    let variables = declarations.read_foreign_variables(&Image::open(&library).ok()?).ok()?;
    let types = &declarations.types;
    let Type::Pointer(target) = types.get(variables.iter().find(|variable| variable.name == PROBE)?.ty) else {
        return None;
    };
    let Type::Function(prototype) = types.get(*target) else { return None };
    let text = if unit.text.is_empty() { compiler.preprocess(unit).ok()?.into() } else { unit.text.clone() };
    Some(Prototypes::new(&text).of_function(name, prototype))
}
