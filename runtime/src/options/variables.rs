//! `--env`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail};
use spandrel_core::events::Environment;
use spandrel_core::system_test::Variable;

use crate::program::bytes_of;

#[derive(Default)]
pub(crate) struct GivenVariables {
    pub variables: Vec<Variable>,
    /// The names of those that came without a value, and have ours.
    pub passed_on: Vec<Vec<u8>>,
}

impl GivenVariables {
    pub(crate) fn parse(options: &[OsString]) -> Result<Self> {
        let mut given = Self::default();
        for option in options {
            let mut halves = option.as_bytes().splitn(2, |byte| *byte == b'=');
            let (name, typed) = (halves.next().unwrap_or_default().to_vec(), halves.next());
            if name.is_empty() {
                bail!("--env {}: the name is empty; write NAME or NAME=VALUE", option.display());
            }
            let value = typed.map(<[u8]>::to_vec).or_else(|| std::env::var_os(option).map(bytes_of));
            let value =
                value.with_context(|| format!("--env {0}: it is not set here; write {0}=VALUE", option.display()))?;
            given.variables.retain(|earlier| earlier.name != name);
            given.passed_on.retain(|earlier| *earlier != name);
            given.passed_on.extend(typed.is_none().then(|| name.clone()));
            given.variables.push(Variable { name, value });
        }
        Ok(given)
    }

    /// Those whose value was typed.
    pub(crate) fn typed(&self) -> impl Iterator<Item = &Variable> {
        self.variables.iter().filter(|variable| !self.passed_on.contains(&variable.name))
    }

    pub(crate) fn add_to(self, environment: &mut Environment) {
        let is_replaced = |name: &Vec<u8>| self.variables.iter().any(|variable| variable.name == *name);
        environment.variables.retain(|earlier| !is_replaced(&earlier.name));
        environment.passed_on.retain(|name| !is_replaced(name));
        environment.variables.extend(self.variables);
        environment.passed_on.extend(self.passed_on);
        environment.variables.sort();
        environment.passed_on.sort();
    }
}
