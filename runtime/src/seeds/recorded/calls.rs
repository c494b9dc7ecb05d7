//! Which functions of a `--call` get the input, and in which arguments.

use anyhow::{Result, ensure};
use spandrel_core::subject::{Calls, Step};
use spandrel_ptrace_tracer::{Argument, BufferCall, Passing};

pub(crate) fn buffer_calls(text: &str) -> Result<Vec<BufferCall>> {
    let Calls { steps, .. } = Calls::parse(text)?;
    let with_input = |step: &Step| {
        let Step::Call { function, arguments } = step else { return None };
        let find = |wanted: Step| {
            arguments.iter().enumerate().find_map(|(index, &argument)| {
                let is_indirect = matches!(steps[argument], Step::Cell(inner) if steps[inner] == wanted);
                (is_indirect || steps[argument] == wanted).then_some(Argument { index, is_indirect })
            })
        };
        let passing = match find(Step::Data).or(find(Step::String)).zip(find(Step::Size)) {
            Some((data, size)) => Passing::Sized { data, size },
            None => find(Step::String).map(Passing::String).or(find(Step::File).map(Passing::File))?,
        };
        Some(BufferCall { function: function.clone(), passing })
    };
    let calls: Vec<_> = steps.iter().filter_map(with_input).collect();
    ensure!(!calls.is_empty(), "nothing tells how long the input is; give `size` to the function that gets `data`");
    Ok(calls)
}
