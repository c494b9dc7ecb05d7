//! The stack of a stopped task, by module and offset.

use std::io;

use spandrel_core::outcome::Frame;
use spandrel_image::Unwinder;

use crate::{
    kernel::{Registers, Tid, procfs},
    modules::{self, Images},
};

/// The module of an address that no file is mapped at. The address may be input, so it is left out.
const NOWHERE: &str = "?";

pub(crate) fn frames(tid: Tid, registers: &Registers, images: &mut Images) -> io::Result<Vec<Frame>> {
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
