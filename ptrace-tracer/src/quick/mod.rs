//! Quick runs: many tests in one process, which the agent puts back to its snapshot after each.
//!
//! They only screen. All that one can say is that a test takes no unlearnt edge and exits with some status.

mod process;
mod request;
mod screen;
mod server;
mod sites;
mod snapshot;
mod written;

pub(crate) use process::{QuickEnd, QuickProcess};
pub(crate) use request::{MAX_REQUEST_BYTES, Patch, QuickRun, obstacle};
pub(crate) use screen::Screen;
pub(crate) use server::{HeldConnection, HeldServer};
pub(crate) use sites::Sites;
