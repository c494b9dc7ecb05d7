//! Places in code, and the state of a carved call.

use alloc::{string::String, vec::Vec};

use super::inputs::{Part, Piece};
use crate::format::live;
use crate::format::stored::{FromLive, IntoLive, stored, superseded};

stored! {
    struct Site { module: u32, offset: u32 }
    struct Edge { module: u32, to: u32, from: u32, bucket: u8 }
    enum FaultKind { Abort, Division, Access, Bounds, Jump }
    enum Gpr { Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14, R15 }
    struct Registers {
        general: [u64; 16], rip: u64, rflags: u64, fs_base: u64, vector: [[u8; 32]; 16], mxcsr: u32, x87_control: u16,
    }
    struct Region { start: u64, end: u64, readable: bool, writable: bool, executable: bool }
    struct LoadedModule { id: u32, bias: u64, start: u64, end: u64, covered: bool }
    struct Routine { name: String, address: u64 }
    struct OpenFile { descriptor: i32, part: Part, position: u64, seekable: bool }
    struct MemoryWrite { address: u64, bytes: Vec<u8>, source: Option<Piece> }
    struct Syscall {
        number: u32, arguments: [u64; 6], result: i64, path: Option<Vec<u8>>, writes: Vec<MemoryWrite>,
        opened: Option<Part>,
    }
    enum Location { Register(register: Gpr), Memory(address: u64), Input }
    enum Encoding { Bytes, Decimal { size: u8 }, Reversed }
    struct Parameter { location: Location, piece: Piece, encoding: Encoding }
    enum Value { Bytes(bytes: Vec<u8>), Signed(number: i64), Unsigned(number: u64), Absent }
    struct Assignment { parameter: Parameter, value: Value }
}

superseded! {
    enum Goal { Edge(edge: Edge), Fault { kind: FaultKind, site: Site } }
}

/// A typed index is stored as its number.
macro_rules! numbers {
    ($($name:ident: $number:ty),*) => {$(
        impl IntoLive<live::$name> for $number {
            fn into_live(self) -> live::$name {
                live::$name(self)
            }
        }

        impl FromLive<live::$name> for $number {
            fn from_live(live: &live::$name) -> Self {
                live.0
            }
        }
    )*};
}

numbers!(ModuleId: u32, TestIndex: u32, AlarmId: u32, MixIndex: u32, JobId: u64);

#[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
pub(in crate::format) struct Tally(Vec<(String, u64)>);

impl IntoLive<live::Tally> for Tally {
    fn into_live(self) -> live::Tally {
        let mut tally = live::Tally::default();
        self.0.iter().for_each(|(reason, count)| tally.add(reason, *count));
        tally
    }
}

impl FromLive<live::Tally> for Tally {
    fn from_live(live: &live::Tally) -> Self {
        Self(live.iter().map(|(reason, count)| (reason.into(), count)).collect())
    }
}
