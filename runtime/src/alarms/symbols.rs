//! Frames as people read them: with function, file and line, and with inlined calls spelt out.

use spandrel_core::alarm::{Symptom, is_bystander};
use spandrel_core::outcome::Frame;
use spandrel_image::{SourceCall, SourceLine};
use spandrel_ptrace_tracer::Module;

const REPORTED_FRAMES: usize = 24;
const NAMED_FRAMES: usize = 8;

/// Where the sources of Rust's and C++'s standard libraries, and the C library's inline checks, are said to be.
const TOOLCHAIN_FOLDERS: [&str; 3] = ["/rustc/", "/usr/include/c++/", "/usr/include/x86_64-linux-gnu/bits/"];

fn is_toolchain_code(call: &SourceCall) -> bool {
    call.line.as_ref().is_some_and(|line| TOOLCHAIN_FOLDERS.iter().any(|folder| line.file.starts_with(folder)))
}

pub(crate) struct Symbols<'a> {
    modules: &'a [Module],
}

impl<'a> Symbols<'a> {
    pub(super) fn new(modules: &'a [Module]) -> Self {
        Self { modules }
    }

    pub(crate) fn lines(&self, frames: &[Frame]) -> Vec<String> {
        let mut lines = Vec::new();
        // A Rust panic is caught as it writes its message, far below its cause.
        let is_panic =
            |frame: &Frame| frame.function.as_deref().is_some_and(|name| name.starts_with("core::panicking::"));
        let first = frames.iter().rposition(is_panic).unwrap_or(0);
        for frame in frames[first..].iter().take(REPORTED_FRAMES) {
            for SourceCall { function, line } in self.calls(frame) {
                let function = function.map(|name| format!(" in {name}")).unwrap_or_default();
                let line = line.map(|line| format!(" at {}:{}", line.file, line.line)).unwrap_or_default();
                lines.push(format!("{}+{:#x}{function}{line}", frame.module, frame.offset));
            }
        }
        lines
    }

    /// The names that `--known` goes by.
    pub(crate) fn functions(&self, symptom: &Symptom) -> Vec<Vec<String>> {
        let frames = symptom.stack.frames.iter().skip_while(|frame| Some(*frame) != symptom.culprit.as_ref());
        let names = |frame: &Frame| {
            let own = self.calls(frame).into_iter().filter(|call| !is_toolchain_code(call));
            own.map(|call| call.function.unwrap_or_else(|| frame.module.clone())).collect::<Vec<_>>()
        };
        let named = frames.filter(|frame| !is_bystander(frame)).map(names).filter(|names| !names.is_empty());
        named.take(NAMED_FRAMES).collect()
    }

    /// The line in the frame's own function, not in one that was inlined there.
    pub(super) fn line(&self, frame: &Frame) -> Option<SourceLine> {
        self.calls(frame).pop()?.line
    }

    /// Innermost first, and never none.
    fn calls(&self, frame: &Frame) -> Vec<SourceCall> {
        let module = self.modules.iter().find(|module| module.name == frame.module);
        let mut calls = module.map(|module| module.image.source_calls(frame.offset)).unwrap_or_default();
        let SourceCall { function, line } = calls.pop().unwrap_or_default();
        calls.push(SourceCall { function: frame.function.clone().or(function), line });
        calls
    }
}
