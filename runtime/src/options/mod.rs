//! The options that several commands share.

mod campaign;
mod confinement;
mod parallelism;
pub(crate) mod values;
mod variables;

pub(crate) use campaign::{CampaignOptions, default_stretch};
pub(crate) use confinement::{Confinement, GrantOptions, compiler};
pub(crate) use parallelism::{MAX_WORKERS, Parallelism};
pub(crate) use variables::GivenVariables;
