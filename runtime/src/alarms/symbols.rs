//! Frames as people read them: with function, file and line, and with inlined calls spelt out.

use spandrel_core::alarm::{Symptom, is_bystander};
use spandrel_core::outcome::Frame;
use spandrel_image::{SourceCall, SourceLine};
use spandrel_ptrace_tracer::Module;

const REPORTED_FRAMES: usize = 24;
const NAMED_FRAMES: usize = 8;

pub(crate) struct Symbols<'a> {
    modules: &'a [Module],
}

impl<'a> Symbols<'a> {
    pub(super) fn new(modules: &'a [Module]) -> Self {
        Self { modules }
    }

    pub(crate) fn lines(&self, frames: &[Frame]) -> Vec<String> {
        let mut lines = Vec::new();
        for frame in frames.iter().take(REPORTED_FRAMES) {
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
            self.calls(frame).into_iter().map(|call| call.function.unwrap_or_else(|| frame.module.clone())).collect()
        };
        frames.filter(|frame| !is_bystander(frame)).take(NAMED_FRAMES).map(names).collect()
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
