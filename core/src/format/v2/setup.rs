//! The records that come from the user.

use alloc::{string::String, vec::Vec};

use super::alarms::{FailOn, Reference};
use crate::format::live;
use crate::format::stored::{IntoLive, stored};
use crate::format::v1::{Change, TestFile, Variable};

stored! {
    enum Subject { Command, Harness, Calls(text: String) }
    enum Port { Tcp(number: u16), Udp(number: u16), Unix(path: String) }
    struct Environment {
        variables: Vec<Variable>, support: Vec<TestFile>, cover: Vec<String>, skip: Vec<String>,
        allow_write: Vec<Vec<u8>>, unconfined: bool, focus: Vec<String>, change: Option<Change>, port: Option<Port>,
        passed_on: Vec<Vec<u8>>, fail_on: Vec<FailOn>, leaks: bool, allow_read: Vec<Vec<u8>>, allow_list: Vec<Vec<u8>>,
        reads_are_unlisted: bool, only_triages: bool, reference: Option<Reference>, subject: Subject, lifts_keep_http_lengths: bool,
    }
}

/// Format 1 knows only TCP.
impl IntoLive<live::Port> for u16 {
    fn into_live(self) -> live::Port {
        live::Port::Tcp(self)
    }
}
