//! Why the options do not fit the function.

#[derive(Clone, Debug, thiserror::Error)]
pub enum PlanError {
    #[error("there is no {what} `{name}`{}", suggest(near))]
    Unknown { what: &'static str, name: String, near: Vec<String> },
    #[error(
        "`{0}` was inlined and has no code of its own; give its source file, or build it with -O0 -fno-inline and \
         without always_inline"
    )]
    Inlined(String),
    #[error(
        "the optimiser has fitted `{0}` to its callers, so its prototype no longer tells how to call it; give its \
         source file, or build it with -O0"
    )]
    Cloned(String),
    #[error("`{name}` is defined in {}; choose one as FILE:{name}", files.join(" and "))]
    Ambiguous { name: String, files: Vec<String> },
    #[error("`{0}` takes a variable number of arguments; test a function that calls it with a fixed number")]
    Variadic(String),
    #[error("{name} holds {ty}, which is not supported; test a function that converts it from a supported type")]
    Unsupported { name: String, ty: String },
    #[error(
        "the pointer `{0}` has no shape; give it one with --array {0}=N, --string {0}=N or --out {0}, or let \
         --depth D choose among NULL, fresh objects and aliases"
    )]
    NoShape(String),
    #[error("`{name}` {problem}")]
    Misfit { name: String, problem: String },
    #[error("`{name}` must take ({expected}) and return an integer, but it is declared as {found}")]
    Judge { name: String, expected: String, found: String },
    #[error("no input satisfies the precondition `{name}`{}", match cause {
        Some(cause) => format!(" as far as it could be followed: {cause}"),
        None => "; check it against the --range, --array and --string options, or leave out --assume".into(),
    })]
    Unsatisfiable { name: String, cause: Option<String> },
    #[error("the inputs need more than {limit} {unit}; use smaller sizes or a smaller --depth")]
    TooLarge { limit: usize, unit: &'static str },
}

impl PlanError {
    pub fn unknown<'a>(what: &'static str, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        const SUGGESTIONS: usize = 5;
        let mut ranked: Vec<_> = known.map(|known| (strsim::jaro_winkler(name, known), known)).collect();
        ranked.sort_by(|one, other| other.0.total_cmp(&one.0).then(one.1.cmp(other.1)));
        ranked.dedup();
        let near = ranked.iter().take(SUGGESTIONS).map(|(_, known)| known.to_string()).collect();
        Self::Unknown { what, name: name.into(), near }
    }

    pub(in crate::paths) fn misfit(name: &str, problem: impl Into<String>) -> Self {
        Self::Misfit { name: name.into(), problem: problem.into() }
    }
}

fn suggest(near: &[String]) -> String {
    if near.is_empty() { String::new() } else { format!("; the nearest names are {}", near.join(", ")) }
}
