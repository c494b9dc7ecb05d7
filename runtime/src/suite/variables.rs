//! The variables under which a build is checked: what the tests need, and the caller's own way to find code.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};
use spandrel_core::system_test::Variable;

use super::case::Case;
use crate::options::GivenVariables;
use crate::program::{LIBRARY_PATH, bytes_of, chooses_libraries, inherited_variables, path_of};
use crate::terminal::{note, printable};
use crate::test_folder::Conditions;

/// Gives each case all its variables. `usual` is for a test that records none.
pub(super) fn complete(cases: &mut [Case], usual: Option<&Conditions>, given: &GivenVariables) -> Result<()> {
    let (ours, mut ignored) = (inherited_variables(), BTreeSet::new());
    for Case { conditions, test, recorded, .. } in cases {
        if let (None, Some(usual)) = (&conditions.variables, usual) {
            conditions.variables.clone_from(&usual.variables);
            conditions.passed_on.clone_from(&usual.passed_on);
        }
        let all = conditions.variables.iter().flatten().chain(&test.env);
        ignored.extend(all.filter(|one| chooses_libraries(&one.name)).map(|one| one.name.clone()));
        test.env.retain(|own| !chooses_libraries(&own.name) && !has(&given.variables, &own.name));
        let is_recorded = conditions.variables.is_some();
        conditions.keep_needed(recorded.as_ref().map_or(&[][..], |recorded| &recorded.expected.stdout));

        let mut variables = given.variables.clone();
        conditions.passed_on.retain(|name| !has(&variables, name));
        for name in &conditions.passed_on {
            variables.push(passed_on(name)?);
        }
        conditions.passed_on.extend(given.passed_on.iter().cloned());
        // A locale that the campaign did not have would change the output.
        let inherited = ours.iter().filter(|one| !is_recorded || one.name != b"LANG").cloned();
        for variable in conditions.variables.take().into_iter().flatten().chain(inherited) {
            if !has(&variables, &variable.name) {
                variables.push(variable);
            }
        }
        variables.iter_mut().filter(|one| one.name == LIBRARY_PATH.as_bytes()).for_each(anchor);
        variables.sort();
        conditions.variables = Some(variables);
    }
    for name in ignored.iter().filter(|name| !has(&ours, name) && !has(&given.variables, name)).map(printable) {
        note(format!(
            "note: the recorded {name} would load the old build's libraries; if this one needs it, add --env"
        ));
    }
    Ok(())
}

fn has(variables: &[Variable], name: &[u8]) -> bool {
    variables.iter().any(|one| one.name == name)
}

fn passed_on(name: &[u8]) -> Result<Variable> {
    let value = std::env::var_os(path_of(name)).with_context(|| {
        format!(
            "the tests need {0}, whose value a suite does not hold; set it, or add --env {0}=VALUE",
            printable(name)
        )
    })?;
    Ok(Variable { name: name.into(), value: bytes_of(value) })
}

/// A run has another working directory, from which a relative folder would miss the build's libraries.
fn anchor(search_path: &mut Variable) {
    let anchored = |folder: PathBuf| std::path::absolute(&folder).ok().filter(|path| path.is_dir()).unwrap_or(folder);
    if let Ok(joined) = std::env::join_paths(std::env::split_paths(path_of(&search_path.value)).map(anchored)) {
        search_path.value = bytes_of(joined);
    }
}
