//! A denial in words, such as `write /var/log/x`, and the option that would allow it.

use std::{os::unix::ffi::OsStrExt, path::Path};

pub(super) fn of_path(verb: &str, place: &Path) -> String {
    format!("{verb} {}", place.as_os_str().as_bytes().escape_ascii())
}

/// The option that lets a run do what it was denied, and the path to give it, if it takes one.
pub fn remedy(denial: &str) -> (&'static str, Option<&str>) {
    let Some((verb, path)) = denial.find(" /").map(|space| (&denial[..space], &denial[space + 1..])) else {
        return ("--unconfined", None);
    };
    match verb {
        "read" => ("--allow-read", Some(path)),
        "connect" => ("--unconfined", None),
        "write" | "change the metadata of" if Path::new(path).exists() => ("--allow-write", Some(path)),
        // A file's name belongs to its folder.
        _ => ("--allow-write", Path::new(path).parent().and_then(Path::to_str)),
    }
}
