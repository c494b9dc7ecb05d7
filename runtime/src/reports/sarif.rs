//! Alarms as SARIF 2.1.0, for code scanning services and editors.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use spandrel_image::SourceLine;

use super::Account;
use super::alarms::Raised;
use crate::program::path_of;

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";

pub(crate) fn render(account: &Account) -> Result<String> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
    let mut alarms = account.alarms();
    alarms.retain(|raised| !raised.is_fixed);
    let kinds: BTreeSet<_> = alarms.iter().map(|raised| raised.kind).collect();
    let rule = |kind| {
        json!({
            "id": kind,
            "shortDescription": { "text": format!("Spandrel alarm: {kind}") },
            "fullDescription": { "text": "A real run of the program failed in this way on a generated input." },
            "help": { "text": "Run run.sh in the alarm's folder. `spandrel replay DIR ALARM` tells how it was found." },
        })
    };
    let log = json!({
        "$schema": SCHEMA,
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "Spandrel",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": Value::from_iter(kinds.iter().map(rule)),
            }},
            "originalUriBaseIds": { ROOT: { "uri": format!("file://{}", uri_path(&root.join(""))) } },
            "results": Value::from_iter(alarms.iter().map(|raised| result(raised, root))),
        }],
    });
    Ok(format!("{log:#}\n"))
}

fn result(raised: &Raised, root: &Path) -> Value {
    // GitHub refuses a result that has no file, so without line information the program stands in.
    let program = || json!({ "artifactLocation": artifact(path_of(&raised.campaign.created().program), root) });
    let frames = raised.frames.iter().map(|frame| {
        let mut location = json!({ "message": message(&frame.text) });
        if let Some(place) = &frame.place {
            location["physicalLocation"] = physical(place, root);
        }
        json!({ "location": location })
    });
    let suppressions = raised.is_known.then(|| json!({ "kind": "external", "justification": "listed in --known" }));
    json!({
        "ruleId": raised.kind,
        "level": if raised.alarm.flaky { "warning" } else { "error" },
        "message": message(&format!("{}\n{}", raised.summary, raised.details())),
        "locations": [{ "physicalLocation": raised.place().map_or_else(program, |place| physical(place, root)) }],
        "stacks": [{ "frames": Value::from_iter(frames) }],
        "partialFingerprints": { "spandrelAlarm/v1": raised.id },
        "suppressions": Value::from_iter(suppressions),
    })
}

/// In a message, square brackets would make a link and braces a placeholder.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', r"\[").replace(']', r"\]").replace('{', "{{").replace('}', "}}") })
}

fn physical(place: &SourceLine, root: &Path) -> Value {
    json!({ "artifactLocation": artifact(Path::new(&place.file), root), "region": { "startLine": place.line } })
}

/// A service can show a line only if its path starts at the repository's root.
fn artifact(path: &Path, root: &Path) -> Value {
    let path = path.canonicalize().unwrap_or_else(|_| without_dots(path));
    match path.strip_prefix(root).unwrap_or(&path) {
        relative if relative.is_relative() => json!({ "uri": uri_path(relative), "uriBaseId": ROOT }),
        absolute => json!({ "uri": format!("file://{}", uri_path(absolute)) }),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(component),
        }
    }
    plain
}

fn uri_path(path: &Path) -> String {
    let encode = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/-._~".contains(byte) {
        true => char::from(*byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(encode).collect()
}
