//! Declaring a stored type, together with its conversions from and to the live type of the same name.

use alloc::{boxed::Box, string::String, vec::Vec};
use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::{Archive, Deserialize, Serialize, bytecheck::CheckBytes, rancor::Error};
use rkyv::{ser::allocator::ArenaHandle, util::AlignedVec};

pub(super) trait IntoLive<Live> {
    fn into_live(self) -> Live;
}

pub(super) trait FromLive<Live> {
    fn from_live(live: &Live) -> Self;
}

pub(super) fn to_bytes<Stored, Live>(live: &Live) -> AlignedVec
where
    Stored: FromLive<Live> + for<'a> Serialize<HighSerializer<AlignedVec, ArenaHandle<'a>, Error>>,
{
    rkyv::to_bytes(&Stored::from_live(live)).expect("the limits on tests and contexts keep a record far below 2 GiB")
}

pub(super) fn from_bytes<Stored, Live>(bytes: &[u8]) -> Option<Live>
where
    Stored: Archive + IntoLive<Live>,
    Stored::Archived: for<'a> CheckBytes<HighValidator<'a, Error>> + Deserialize<Stored, HighDeserializer<Error>>,
{
    let read = |aligned: &[u8]| rkyv::from_bytes::<Stored, Error>(aligned).ok().map(Stored::into_live);
    if bytes.as_ptr().align_offset(<AlignedVec>::ALIGNMENT) == 0 {
        return read(bytes);
    }
    let mut copy = <AlignedVec>::with_capacity(bytes.len());
    copy.extend_from_slice(bytes);
    read(&copy)
}

/// Types that are read and written. The caller has the live ones in scope as `live::*`.
/// The fields of a tuple variant are given names, which are not stored.
macro_rules! stored {
    ($($(#[$attribute:meta])* $keyword:ident $name:ident $body:tt)*) => {$(
        $crate::format::stored::declare!($(#[$attribute])* $keyword $name $body);
        $crate::format::stored::into_live!($keyword $name $body);
        $crate::format::stored::from_live!($keyword $name $body);
    )*};
}

/// Types that are only read. `+ { field: value }` after a struct fills in what its live type has gained.
macro_rules! superseded {
    ($($keyword:ident $name:ident $body:tt $(+ $gained:tt)?)*) => {$(
        $crate::format::stored::declare!($keyword $name $body);
        $crate::format::stored::into_live!($keyword $name $body $($gained)?);
    )*};
}

macro_rules! declare {
    ($(#[$attribute:meta])* struct $name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
        $(#[$attribute])*
        pub(in crate::format) struct $name { $($field: $type),* }
    };
    ($(#[$attribute:meta])* enum $name:ident {
        $($variant:ident $(($($_item:ident: $item_type:ty),*))? $({ $($field:ident: $type:ty),* })?),* $(,)?
    }) => {
        #[derive(rkyv::Archive, rkyv::Serialize, rkyv::Deserialize)]
        $(#[$attribute])*
        pub(in crate::format) enum $name { $($variant $(($($item_type),*))? $({ $($field: $type),* })?),* }
    };
}

macro_rules! into_live {
    (struct $name:ident { $($field:ident: $_type:ty),* $(,)? } $({ $($gained:tt)* })?) => {
        impl $crate::format::stored::IntoLive<live::$name> for $name {
            fn into_live(self) -> live::$name {
                live::$name { $($field: $crate::format::stored::IntoLive::into_live(self.$field),)* $($($gained)*)? }
            }
        }
    };
    (enum $name:ident {
        $($variant:ident $(($($item:ident: $_item_type:ty),*))? $({ $($field:ident: $_type:ty),* })?),* $(,)?
    }) => {
        impl $crate::format::stored::IntoLive<live::$name> for $name {
            fn into_live(self) -> live::$name {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => live::$name::$variant
                        $(($($crate::format::stored::IntoLive::into_live($item)),*))?
                        $({ $($field: $crate::format::stored::IntoLive::into_live($field)),* })?,
                )*}
            }
        }
    };
}

/// Every live field and variant is named, so that none can be left unstored.
macro_rules! from_live {
    (struct $name:ident { $($field:ident: $_type:ty),* $(,)? }) => {
        impl $crate::format::stored::FromLive<live::$name> for $name {
            fn from_live(live::$name { $($field),* }: &live::$name) -> Self {
                Self { $($field: $crate::format::stored::FromLive::from_live($field)),* }
            }
        }
    };
    (enum $name:ident {
        $($variant:ident $(($($item:ident: $_item_type:ty),*))? $({ $($field:ident: $_type:ty),* })?),* $(,)?
    }) => {
        impl $crate::format::stored::FromLive<live::$name> for $name {
            fn from_live(value: &live::$name) -> Self {
                match value {$(
                    live::$name::$variant $(($($item),*))? $({ $($field),* })? => Self::$variant
                        $(($($crate::format::stored::FromLive::from_live($item)),*))?
                        $({ $($field: $crate::format::stored::FromLive::from_live($field)),* })?,
                )*}
            }
        }
    };
}

pub(super) use {declare, from_live, into_live, stored, superseded};

/// Types that are stored as they are.
macro_rules! plain {
    ($($type:ty),*) => {$(
        impl IntoLive<$type> for $type {
            fn into_live(self) -> $type {
                self
            }
        }

        impl FromLive<$type> for $type {
            fn from_live(live: &$type) -> Self {
                live.clone()
            }
        }
    )*};
}

plain!(bool, u8, u16, u32, u64, i32, i64, String, [u8; 16], [u8; 32], [u64; 2], [u64; 6], [u64; 16], [[u8; 32]; 16]);

impl<Stored: IntoLive<Live>, Live> IntoLive<Vec<Live>> for Vec<Stored> {
    fn into_live(self) -> Vec<Live> {
        self.into_iter().map(Stored::into_live).collect()
    }
}

impl<Stored: FromLive<Live>, Live> FromLive<Vec<Live>> for Vec<Stored> {
    fn from_live(live: &Vec<Live>) -> Self {
        live.iter().map(Stored::from_live).collect()
    }
}

impl<Stored: IntoLive<Live>, Live> IntoLive<Option<Live>> for Option<Stored> {
    fn into_live(self) -> Option<Live> {
        self.map(Stored::into_live)
    }
}

impl<Stored: FromLive<Live>, Live> FromLive<Option<Live>> for Option<Stored> {
    fn from_live(live: &Option<Live>) -> Self {
        live.as_ref().map(Stored::from_live)
    }
}

impl<Stored: IntoLive<Live>, Live> IntoLive<Box<Live>> for Box<Stored> {
    fn into_live(self) -> Box<Live> {
        Box::new(Stored::into_live(*self))
    }
}

impl<Stored: FromLive<Live>, Live> FromLive<Box<Live>> for Box<Stored> {
    fn from_live(live: &Box<Live>) -> Self {
        Box::new(Stored::from_live(live))
    }
}

impl<A: IntoLive<LiveA>, B: IntoLive<LiveB>, LiveA, LiveB> IntoLive<(LiveA, LiveB)> for (A, B) {
    fn into_live(self) -> (LiveA, LiveB) {
        (self.0.into_live(), self.1.into_live())
    }
}

impl<A: FromLive<LiveA>, B: FromLive<LiveB>, LiveA, LiveB> FromLive<(LiveA, LiveB)> for (A, B) {
    fn from_live((a, b): &(LiveA, LiveB)) -> Self {
        (A::from_live(a), B::from_live(b))
    }
}
