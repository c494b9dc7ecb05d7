//! What confinement denied a run, for people.

use spandrel_ptrace_tracer::remedy;

use crate::terminal::printable;
use crate::test_folder::printable_word;

const SHOWN: usize = 4;

/// With the option that allows it.
pub(crate) fn with_remedy(operation: &str) -> String {
    let (option, path) = remedy(operation);
    let path = path.map(|path| format!(" {}", printable_word(path.as_bytes()))).unwrap_or_default();
    format!("{}; {option}{path} allows that", printable(operation))
}

/// A line for each of the first few operations. Each begins with a newline.
pub(crate) fn with_remedies<'a>(operations: impl IntoIterator<Item = &'a String>) -> String {
    let mut lines = Vec::new();
    for operation in operations {
        let line = format!("\n  {}", with_remedy(operation));
        if lines.len() < SHOWN && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines.concat()
}
