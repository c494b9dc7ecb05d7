//! rkyv, without its bounds at every call.

use rkyv::{
    Archive, Deserialize, Serialize,
    api::high::{HighDeserializer, HighSerializer, HighValidator},
    bytecheck::CheckBytes,
    rancor,
    ser::allocator::ArenaHandle,
    util::AlignedVec,
};

pub trait Encode: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, rancor::Error>> {}

impl<T: for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, rancor::Error>>> Encode for T {}

pub trait Decode:
    Sized
    + Archive<
        Archived: for<'a> CheckBytes<HighValidator<'a, rancor::Error>>
                      + Deserialize<Self, HighDeserializer<rancor::Error>>,
    >
{
}

impl<T: Archive> Decode for T where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, rancor::Error>> + Deserialize<T, HighDeserializer<rancor::Error>>
{
}

#[derive(Debug, thiserror::Error)]
#[error("the bytes are not a valid {expected}")]
pub struct DecodeError {
    expected: &'static str,
}

impl DecodeError {
    fn of<T>(_cause: rancor::Error) -> Self {
        Self { expected: std::any::type_name::<T>() }
    }
}

pub fn encode<T: Encode>(value: &T) -> AlignedVec {
    rkyv::to_bytes(value).expect("only a value of 2 GiB or more fails to encode")
}

/// Validates `bytes` and reads them in place. They must be aligned to 16, as payloads are.
pub fn access<T: Decode>(bytes: &[u8]) -> Result<&T::Archived, DecodeError> {
    rkyv::access(bytes).map_err(DecodeError::of::<T>)
}

/// Takes bytes of any alignment.
pub fn decode<T: Decode>(bytes: &[u8]) -> Result<T, DecodeError> {
    if bytes.as_ptr().align_offset(<AlignedVec>::ALIGNMENT) == 0 {
        rkyv::from_bytes(bytes)
    } else {
        rkyv::from_bytes(&aligned_copy(bytes))
    }
    .map_err(DecodeError::of::<T>)
}

pub(crate) fn aligned_copy(bytes: &[u8]) -> AlignedVec {
    let mut copy = AlignedVec::with_capacity(bytes.len());
    copy.extend_from_slice(bytes);
    copy
}
