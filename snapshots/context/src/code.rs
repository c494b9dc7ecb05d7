//! Names for code that hold in every run of one build.

use serde::{Deserialize, Serialize};

/// An index into the campaign's list of modules. The program itself is 0.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub u32);

/// An instruction, by module and ELF virtual address (the address that `objdump` shows).
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub module: ModuleId,
    pub offset: u32,
}

/// The unit of coverage and of goals: a block was entered, or a branch or a choice went one way.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    pub module: ModuleId,
    /// The first instruction of the block that is entered.
    pub to: u32,
    /// The conditional jump that was taken or fallen through, or `ANYWHERE` for the block alone.
    pub from: u32,
    /// Taken at least 2^`bucket` times in one run.
    pub bucket: u8,
}

impl Edge {
    /// No jump can sit at address 0, where the ELF header is.
    pub const ANYWHERE: u32 = 0;
    /// 128 times or more count alike.
    pub const LAST_BUCKET: u8 = 7;

    pub fn block(site: Site) -> Self {
        Self::branch(site.module, Self::ANYWHERE, site.offset)
    }

    pub fn branch(module: ModuleId, from: u32, to: u32) -> Self {
        Self { module, to, from, bucket: 0 }
    }

    /// A way of a conditional move or a set-on-condition. It leads to the instruction's own first or second byte.
    pub fn choice(site: Site, holds: bool) -> Self {
        Self::branch(site.module, site.offset, site.offset + u32::from(holds))
    }

    pub fn is_choice(self) -> bool {
        self.from != Self::ANYWHERE && self.to.wrapping_sub(self.from) < 2
    }

    pub fn is_block(self) -> bool {
        self.from == Self::ANYWHERE && self.bucket == 0
    }

    pub fn target(self) -> Site {
        Site { module: self.module, offset: self.to }
    }

    /// The jump, or the block's first instruction when any way in counts.
    pub fn source(self) -> Site {
        let offset = if self.from == Self::ANYWHERE { self.to } else { self.from };
        Site { module: self.module, offset }
    }

    /// The same edge, taken `times` times (at least once).
    pub fn taken(self, times: u32) -> Self {
        let bucket = times.max(1).ilog2().min(Self::LAST_BUCKET.into()) as u8;
        Self { bucket, ..self }
    }
}
