//! A test as shell text, in which any bytes stay data.

use std::{os::unix::ffi::OsStrExt, path::Path};

use spandrel_core::system_test::{SystemTest, Variable};

use super::assignment;

const PREAMBLE: &str = r#"#!/bin/sh
# Runs this test without Spandrel, and so unconfined, on a copy of files/.
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd) || exit 2
scratch=$(mktemp -d) || exit 2
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work" "$scratch/home" && cd "$scratch/work" || exit 2
[ ! -d "$here/files" ] || cp -R "$here/files/." . || exit 2
"#;

/// A `run.sh` for the test's folder. It exits as the program does. The test's own variables override `env`.
pub(crate) fn run_script(program: &Path, test: &SystemTest, env: &[Variable]) -> Vec<u8> {
    let program = program.as_os_str().as_bytes();
    let mut words = vec![br#"env -i -- HOME="$scratch/home" TMPDIR="$scratch/home""#.to_vec()];
    words.extend(env.iter().chain(&test.env).map(|variable| script_word(&assignment(variable))));
    // `env` would take such a path for one more variable.
    if program.contains(&b'=') {
        words.push(br#"/bin/sh -c 'exec "$0" "$@"'"#.into());
    }
    words.push(script_word(program));
    words.extend(test.args.iter().map(|arg| script_word(arg)));
    let (before, after) =
        if test.stdin_is_pipe { (r#"cat "$here/stdin.pipe" | "#, "\n") } else { ("", " < \"$here/stdin\"\n") };
    [PREAMBLE.as_bytes(), before.as_bytes(), &words.join(&b' '), after.as_bytes()].concat()
}

/// One line of printable ASCII to show to a user, who may paste it into bash or zsh.
pub(crate) fn shell_command(program: &Path, args: &[Vec<u8>]) -> String {
    let words = std::iter::once(program.as_os_str().as_bytes()).chain(args.iter().map(Vec::as_slice));
    words.map(printable_word).collect::<Vec<_>>().join(" ")
}

fn script_word(bytes: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+,-./:=@_".contains(byte);
    if !bytes.is_empty() && bytes[0] != b'=' && bytes.iter().all(is_plain) {
        return bytes.into();
    }
    let pieces: Vec<&[u8]> = bytes.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

fn printable_word(bytes: &[u8]) -> String {
    if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        String::from_utf8_lossy(&script_word(bytes)).into_owned()
    } else {
        format!("$'{}'", bytes.escape_ascii())
    }
}
