//! Finding functions and globals by the names that the user typed.

use std::path::Path;

use spandrel_image::signature::{Declarations, Function, Type, TypeId, Types, Variable};

use super::PlanError;

/// `name` may be written `FILE:NAME`. Among several static functions, the one in the unit `beside` is meant.
pub fn find_function<'a>(
    declarations: &'a Declarations,
    name: &str,
    beside: Option<&Path>,
) -> Result<&'a Function, PlanError> {
    let callable = declarations.functions.iter().filter(|function| !function.is_clone);
    let found = choose(callable, name, beside, |function| (&function.name, &function.unit))?;
    found.ok_or_else(|| {
        if declarations.functions.iter().any(|function| function.is_clone && function.name == name) {
            return PlanError::Cloned(name.into());
        }
        if declarations.inlined.iter().any(|inlined| inlined == name) {
            return PlanError::Inlined(name.into());
        }
        PlanError::unknown("function", name, declarations.functions.iter().map(|function| function.name.as_str()))
    })
}

/// `FUNCTION::NAME` is a static variable of that function.
pub(super) fn find_global<'a>(
    declarations: &'a Declarations,
    name: &str,
    beside: &Path,
) -> Result<&'a Variable, PlanError> {
    let (owner, own_name) = name.split_once("::").map_or((None, name), |(owner, name)| (Some(owner), name));
    let mut variables: Vec<_> =
        declarations.variables.iter().filter(|it| owner.is_none() || it.owner.as_deref() == owner).collect();
    variables.sort_by_key(|variable| variable.owner.is_some());
    let found = choose(variables.into_iter(), own_name, Some(beside), |variable| (&variable.name, &variable.unit))?;
    found.ok_or_else(|| {
        PlanError::unknown("global", name, declarations.variables.iter().map(|variable| variable.name.as_str()))
    })
}

fn choose<'a, T>(
    all: impl Iterator<Item = &'a T>,
    name: &str,
    beside: Option<&Path>,
    describe: impl Fn(&T) -> (&str, &Path),
) -> Result<Option<&'a T>, PlanError> {
    let (file, name) = name.rsplit_once(':').unwrap_or(("", name));
    let mut found: Vec<&T> = all.filter(|item| describe(item).0 == name && describe(item).1.ends_with(file)).collect();
    if found.iter().any(|item| Some(describe(item).1) == beside) {
        found.retain(|item| Some(describe(item).1) == beside);
    }
    let mut files: Vec<String> = found.iter().map(|item| describe(item).1.display().to_string()).collect();
    files.dedup();
    if files.len() > 1 {
        return Err(PlanError::Ambiguous { name: name.into(), files });
    }
    Ok(found.first().copied())
}

/// A precondition or an oracle must find its arguments where the function under test does.
pub(super) fn check_judge(
    types: &Types,
    judge: &Function,
    expected: impl ExactSizeIterator<Item = TypeId> + Clone,
) -> Result<(), PlanError> {
    let kind = |ty| {
        let kind = match types.get(ty) {
            Type::Bool | Type::Integer { .. } | Type::Enum { .. } => None,
            other => Some(std::mem::discriminant(other)),
        };
        (kind, types.size(ty))
    };
    let prototype = &judge.prototype;
    let same_parameters = prototype.parameters.iter().map(|&ty| kind(ty)).eq(expected.clone().map(kind));
    if same_parameters && matches!(kind(prototype.returns), (None, 1..=8)) {
        return Ok(());
    }
    let list =
        |list: &mut dyn Iterator<Item = TypeId>| list.map(|ty| types.declare(ty, "")).collect::<Vec<_>>().join(", ");
    let declarator = format!("{}({})", judge.name, list(&mut prototype.parameters.iter().copied()));
    Err(PlanError::Judge {
        name: judge.name.clone(),
        expected: list(&mut expected.clone()),
        found: types.declare(prototype.returns, &declarator),
    })
}
