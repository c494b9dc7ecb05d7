//! The program's code, as it lasts from one run to the next: its files, their coverage, and stacks within them.

use std::{fs, io, iter, sync::Arc};

use spandrel_core::outcome::{Frame, Stack};
use spandrel_core::subject::DRIVER;
use spandrel_image::{Image, Position, Unwinder};

use crate::{
    coverage::{Coverage, Placement},
    driver::Driver,
    kernel::{
        Registers, Tid,
        procfs::{self, Mapping},
    },
    modules::{self, Images},
    setup::Module,
};

/// The module of an address that no file is mapped at. The address may be input, so it is left out.
pub(crate) const NOWHERE: &str = "?";
const MAX_NESTED_HANDLERS: usize = 8;

#[derive(Default)]
pub(crate) struct Binaries {
    pub modules: Vec<Module>,
    pub coverage: Coverage,
    /// Some covered module is not there at the fork point, so each `execve` and `dlopen` must be looked at.
    pub has_late_modules: bool,
    pub is_sanitized: bool,
    pub images: Images,
    /// Present if the subject is a function.
    pub driver: Option<Driver>,
}

/// The code that a process has mapped.
struct LoadedCode {
    unwinder: Unwinder,
    /// Each with its bias.
    files: Vec<(Mapping, Arc<Image>, u64)>,
}

fn position(tid: Tid) -> io::Result<Position> {
    let Registers { rip, rsp, rbp, .. } = tid.registers()?;
    Ok(Position { rip, rsp, rbp })
}

impl Binaries {
    /// Whether the process runs the program under test, or the driver that stands for a library.
    pub(crate) fn is_run_by(&self, tid: Tid) -> bool {
        let program = self.modules.first().map(|program| &program.path);
        let mut paths = program.into_iter().chain(self.driver.iter().map(|driver| &driver.mapped_path));
        fs::read_link(tid.proc_path("exe")).is_ok_and(|running| paths.any(|path| *path == running))
    }

    /// That of a stopped task, by module and offset.
    pub(crate) fn stack(&mut self, tid: Tid, placements: &[Placement]) -> io::Result<Stack> {
        self.stack_from(tid, placements, position(tid)?)
    }

    pub(crate) fn stack_from(&mut self, tid: Tid, placements: &[Placement], from: Position) -> io::Result<Stack> {
        let LoadedCode { unwinder, files } = self.loaded_code(tid)?;
        let frame = |address: u64| match files.iter().find(|(mapping, ..)| mapping.range.contains(&address)) {
            Some((mapping, image, bias)) => {
                let offset = address.wrapping_sub(*bias);
                let is_driver = self.driver.as_ref().is_some_and(|driver| driver.mapped_path == mapping.path);
                let module = if is_driver { DRIVER.into() } else { modules::file_name(&mapping.path) };
                Frame { module, offset, function: image.function_name(offset) }
            }
            None => Frame { module: NOWHERE.into(), offset: 0, function: None },
        };
        let rip = self.coverage.original_address(placements, from.rip);
        let addresses = unwinder.stack(rip, from.rsp, from.rbp, |address| tid.read_word(address));
        Ok(Stack { frames: addresses.into_iter().map(frame).collect(), fault_address: None })
    }

    /// For each signal's handler that a stopped task is in, where the signal came. Innermost first.
    pub(crate) fn interruptions(&mut self, tid: Tid) -> io::Result<Vec<Position>> {
        let unwinder = self.loaded_code(tid)?.unwinder;
        let outer = |inner: &Position| unwinder.interrupted(*inner, |address| tid.read_word(address));
        Ok(iter::successors(Some(position(tid)?), outer).skip(1).take(MAX_NESTED_HANDLERS).collect())
    }

    fn loaded_code(&mut self, tid: Tid) -> io::Result<LoadedCode> {
        let mut code = LoadedCode { unwinder: Unwinder::new(), files: Vec::new() };
        for mapping in modules::code_files(&procfs::mappings(tid)?) {
            if let Ok(image) = self.images.open(&mapping.path)
                && let Some(bias) = modules::bias(&image, mapping)
            {
                code.unwinder.add(&image, bias);
                code.files.push((mapping.clone(), image, bias));
            }
        }
        Ok(code)
    }
}
