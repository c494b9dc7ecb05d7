//! Frames as people read them: with function, file and line, and with inlined calls spelt out.

use spandrel_core::alarm::{Symptom, from_panic, is_bystander};
use spandrel_core::outcome::Frame;
use spandrel_image::{SourceCall, SourceLine};
use spandrel_ptrace_tracer::Module;

const REPORTED_FRAMES: usize = 24;
const NAMED_FRAMES: usize = 8;

/// Whether a source file is a standard library's or a system header. Rust's lie under `/rustc` unless they are
/// installed, and Clang reaches C++'s by way of `/usr/bin/..`.
pub(crate) fn is_toolchain_source(file: &str) -> bool {
    ["/rustc/", "/rust/deps/", "/usr/include/", "/usr/lib/"].iter().any(|folder| file.starts_with(folder))
        || ["/rustlib/src/", "/include/c++/"].iter().any(|folder| file.contains(folder))
}

pub(crate) struct Symbols<'a> {
    modules: &'a [Module],
}

impl<'a> Symbols<'a> {
    pub(crate) fn new(modules: &'a [Module]) -> Self {
        Self { modules }
    }

    pub(crate) fn lines(&self, frames: &[Frame]) -> Vec<String> {
        let mut lines = Vec::new();
        for frame in from_panic(frames).iter().take(REPORTED_FRAMES) {
            for SourceCall { function, line, .. } in self.calls(frame) {
                let function = function.map(|name| format!(" in {name}")).unwrap_or_default();
                let line = line.map(|line| format!(" at {}:{}", line.file, line.line)).unwrap_or_default();
                lines.push(format!("{}+{:#x}{function}{line}", frame.module, frame.offset));
            }
        }
        lines
    }

    /// The names that `--known` goes by.
    pub(crate) fn functions(&self, symptom: &Symptom) -> Vec<Vec<String>> {
        let names = |(frame, calls): (&Frame, Vec<SourceCall>)| -> Vec<String> {
            calls.into_iter().map(|call| call.function.unwrap_or_else(|| frame.module.clone())).collect()
        };
        self.own_frames(symptom).map(names).take(NAMED_FRAMES).collect()
    }

    /// The culprit, named after the innermost function of the program's own, which may have been inlined there.
    pub(crate) fn innermost_own(&self, symptom: &Symptom) -> Option<Frame> {
        let (frame, calls) = self.own_frames(symptom).next()?;
        Some(Frame { function: Some(calls.into_iter().next()?.function?), ..frame.clone() })
    }

    /// From the culprit outwards, each frame that has calls in the program's own source, with those calls.
    fn own_frames<'s>(&self, symptom: &'s Symptom) -> impl Iterator<Item = (&'s Frame, Vec<SourceCall>)> {
        let frames = symptom.stack.frames.iter().skip_while(move |frame| Some(*frame) != symptom.culprit.as_ref());
        let own = frames.filter(|frame| !is_bystander(frame)).map(move |frame| (frame, self.own_calls(frame)));
        own.filter(|(_, calls)| !calls.is_empty())
    }

    pub(super) fn own_calls(&self, frame: &Frame) -> Vec<SourceCall> {
        let mut calls = self.calls(frame);
        calls.retain(|call| !call.line.as_ref().is_some_and(|line| is_toolchain_source(&line.file)));
        calls
    }

    /// Names the innermost place in the program's own source, whichever folder it was built in.
    pub(super) fn own_statement(&self, frame: &Frame) -> Option<String> {
        let module = self.modules.iter().find(|module| module.name == frame.module)?;
        let is_own = |call: &SourceCall| call.line.as_ref().is_none_or(|line| !is_toolchain_source(&line.file));
        let SourceCall { function, line, column } = module.image.source_calls(frame.offset).into_iter().find(is_own)?;
        let SourceLine { file, line } = line.filter(|line| line.line > 0)?;
        Some(format!("{} {}:{line}:{}", function?, file.rsplit('/').next()?, column.unwrap_or(0)))
    }

    /// The line in the frame's own function, not in one that was inlined there.
    pub(super) fn line(&self, frame: &Frame) -> Option<SourceLine> {
        self.calls(frame).pop()?.line
    }

    /// Innermost first, and never none.
    fn calls(&self, frame: &Frame) -> Vec<SourceCall> {
        let module = self.modules.iter().find(|module| module.name == frame.module);
        let mut calls = module.map(|module| module.image.source_calls(frame.offset)).unwrap_or_default();
        let outermost = calls.pop().unwrap_or_default();
        calls.push(SourceCall { function: frame.function.clone().or(outermost.function), ..outermost });
        calls
    }
}
