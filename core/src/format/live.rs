//! The live types, under the names of the stored types that stand for them.

pub(super) use spandrel_context::*;

pub(super) use crate::alarm::*;
pub(super) use crate::anatomy::*;
pub(super) use crate::events::*;
pub(super) use crate::focus::*;
pub(super) use crate::heap_error::*;
pub(super) use crate::outcome::*;
pub(super) use crate::partition::*;
pub(super) use crate::port::Port;
pub(super) use crate::rewrite::*;
pub(super) use crate::shrink::*;
pub(super) use crate::subject::Subject;
pub(super) use crate::system_test::*;

pub(super) mod paths {
    pub(in crate::format) use spandrel_context::*;

    pub(in crate::format) use crate::paths::*;
}
