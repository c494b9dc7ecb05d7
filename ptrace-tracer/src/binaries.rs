//! The program's code, as it lasts from one run to the next: its files, their coverage, and stacks within them.

use std::io;

use spandrel_core::outcome::{Frame, Stack};
use spandrel_image::Unwinder;

use crate::{
    coverage::{Coverage, Placement},
    kernel::{Registers, Tid, procfs},
    modules::{self, Images},
    setup::Module,
};

/// The module of an address that no file is mapped at. The address may be input, so it is left out.
const NOWHERE: &str = "?";

#[derive(Default)]
pub(crate) struct Binaries {
    pub modules: Vec<Module>,
    pub coverage: Coverage,
    /// Some covered module is not there at the fork point, so each `execve` and `dlopen` must be looked at.
    pub has_late_modules: bool,
    pub images: Images,
}

impl Binaries {
    /// That of a stopped task, by module and offset.
    pub(crate) fn stack(&mut self, tid: Tid, placements: &[Placement]) -> io::Result<Stack> {
        let mut registers = tid.registers()?;
        registers.rip = self.coverage.original_address(placements, registers.rip);
        Ok(Stack { frames: frames(tid, &registers, &mut self.images)?, fault_address: None })
    }
}

fn frames(tid: Tid, registers: &Registers, images: &mut Images) -> io::Result<Vec<Frame>> {
    let mappings = procfs::mappings(tid)?;
    let mut unwinder = Unwinder::new();
    let mut code = Vec::new();
    for mapping in modules::code_files(&mappings) {
        if let Ok(image) = images.open(&mapping.path)
            && let Some(bias) = modules::bias(&image, mapping)
        {
            unwinder.add(&image, bias);
            code.push((mapping, image, bias));
        }
    }
    let frame = |address: u64| match code.iter().find(|(mapping, ..)| mapping.range.contains(&address)) {
        Some((mapping, image, bias)) => {
            let offset = address.wrapping_sub(*bias);
            Frame { module: modules::file_name(&mapping.path), offset, function: image.function_name(offset) }
        }
        None => Frame { module: NOWHERE.into(), offset: 0, function: None },
    };
    let addresses = unwinder.stack(registers.rip, registers.rsp, registers.rbp, |address| tid.read_word(address));
    Ok(addresses.into_iter().map(frame).collect())
}
