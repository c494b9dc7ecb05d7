//! What is noted of a run besides its edges and its ending.

mod growth;
mod large_mappings;
mod observer;
mod opened;
pub(crate) mod panic;
pub(crate) mod returns;
mod samples;

use std::io;

use spandrel_context::{Context, Location, ModuleId, Site};
use spandrel_core::outcome::Stack;

use crate::{
    carve::{Carver, StoppedThread},
    error::NotCarved,
    kernel::general_registers,
    modules::Executed,
    report::Located,
};
use growth::Growth;
pub(crate) use observer::Observer;
use opened::OpenedFiles;
use returns::Returns;
use samples::Samples;

/// Stops a watch from copying a whole address space.
const MAX_PROBE_BYTES: u32 = 16 << 20;

/// The moment of a run at which a unit starts.
#[derive(Clone, Copy)]
pub(crate) struct Unit {
    pub site: Site,
    /// How many arrivals at `site` to let pass.
    pub skip: u32,
}

impl Unit {
    /// Stands for a server's first read of its connection, in whichever task.
    pub(crate) const FIRST_READ: Site = Site { module: ModuleId(u32::MAX), offset: 1 };
}

#[derive(Default)]
pub(crate) struct Recording {
    pub observer: Option<Observer>,
    /// The unit that is still to come.
    pub awaited_unit: Option<Unit>,
    pub values: Option<Vec<Vec<u8>>>,
    pub context: Option<Result<Context, NotCarved>>,
    pub executed: Vec<Executed>,
    pub opened: OpenedFiles,
    /// That of the first panic.
    pub panic_stack: Option<Stack>,
    pub located: Located,
    pub samples: Samples,
    pub growth: Growth,
    pub by_own_timer: bool,
    pub returns: Returns,
}

impl Recording {
    /// Counts an arrival at the unit's site, and says whether the unit starts now.
    pub(crate) fn count_arrival(&mut self) -> bool {
        let starts = self.awaited_unit.take_if(|unit| unit.skip == 0).is_some();
        self.awaited_unit.iter_mut().for_each(|unit| unit.skip -= 1);
        starts
    }

    pub(crate) fn read_probes(&mut self, thread: &StoppedThread, probes: &[(Location, u32)]) {
        let read = |&(location, length): &(Location, u32)| match location {
            Location::Register(register) => {
                general_registers(thread.registers)[register as usize].to_le_bytes()[..length.min(8) as usize].to_vec()
            }
            Location::Memory(address) => thread.tid.read(address, length.min(MAX_PROBE_BYTES) as usize),
            Location::Input => Vec::new(),
        };
        self.values = Some(probes.iter().map(read).collect());
    }

    /// Takes the thread's state, and starts to record its system calls.
    pub(crate) fn carve(&mut self, carver: &mut Carver, thread: &StoppedThread) {
        let files = self.observer.as_ref().map_or(Ok(Vec::new()), |observer| observer.open_files(thread.tid));
        let context = files.and_then(|files| carver.carve(thread, files)).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => NotCarved::TooLarge,
            _ => NotCarved::Vanished,
        });
        if let (Ok(_), Some(observer)) = (&context, &mut self.observer) {
            observer.start_recording(thread.tid);
        }
        self.context = Some(context);
    }
}
