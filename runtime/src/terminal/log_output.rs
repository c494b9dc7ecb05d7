//! The stdout of `spandrel log`, the same for campaigns and path searches.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};

pub(crate) struct LogOutput<'a> {
    kinds: &'a [String],
    stdout: BufWriter<StdoutLock<'static>>,
}

impl<'a> LogOutput<'a> {
    /// For the events of `kinds`, or all of them if it is empty.
    pub(crate) fn new(kinds: &'a [String], known: &[&str]) -> Result<Self> {
        if let Some(unknown) = kinds.iter().find(|kind| !known.contains(&kind.as_str())) {
            bail!("no event is of the kind `{unknown}`; the kinds are {}", known.join(", "));
        }
        Ok(Self { kinds, stdout: BufWriter::new(io::stdout().lock()) })
    }

    pub(crate) fn wants(&self, kind: &str) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|wanted| wanted == kind)
    }

    /// Breaks once the reader has seen enough, as `head` has.
    pub(crate) fn print(&mut self, entry: impl Display) -> Result<ControlFlow<()>> {
        flow_after(writeln!(self.stdout, "{entry}"))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        flow_after(self.stdout.flush()).map(drop)
    }
}

fn flow_after(written: io::Result<()>) -> Result<ControlFlow<()>> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        written => written.map(ControlFlow::Continue).context("cannot write the log"),
    }
}
