//! A test as shell text, in which any bytes stay data.

use std::{os::unix::ffi::OsStrExt, path::Path};

use spandrel_core::port::Port;
use spandrel_core::subject::input_argument;
use spandrel_core::system_test::{SystemTest, Variable};

use super::assignment;
use super::invocation::{C_FILE, Invocation, Link};
use crate::terminal::printable;

const PREAMBLE: &str = r#"#!/bin/sh
# Runs this test without Spandrel, and so unconfined, on a copy of files/.
# Arguments go before the program, as in `sh run.sh valgrind`.
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd) || exit 2
scratch=$(mktemp -d) || exit 2
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/work" "$scratch/home" && cd "$scratch/work" || exit 2
[ ! -d "$here/files" ] || cp -R "$here/files/." . || exit 2
"#;

const IS_PORT_FREE: &str = r#"perl -MIO::Socket::INET -e 'exit !IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ARGV[1]", Proto => $ARGV[0], ReuseAddr => $ARGV[0] eq "tcp")' "$kind" "$port" ||
    { echo "port $port is in use, or perl is missing" >&2; exit 2; }
"#;
const IS_PATH_FREE: &str = r#"perl -MIO::Socket::UNIX -e 'exit grep { IO::Socket::UNIX->new(Peer => $ARGV[0] =~ s/^@/\0/r, Type => $_) } SOCK_STREAM, SOCK_DGRAM' -- "$port" ||
    { echo "the socket $port is in use, or perl is missing" >&2; exit 2; }
"#;
const CLIENT: &str = include_str!("client.txt");

/// The lines before a server's start.
fn port_lines(port: &Port) -> String {
    match port {
        Port::Tcp(number) => format!("kind=tcp port={number}\n{IS_PORT_FREE}"),
        Port::Udp(number) => format!("kind=udp port={number}\n{IS_PORT_FREE}"),
        Port::Unix(path) => {
            format!("kind=unix port={}\n{IS_PATH_FREE}", String::from_utf8_lossy(&script_word(path.as_bytes())))
        }
    }
}

/// A `run.sh` for the test's folder. It exits as the program does. The test's own variables override `env`.
/// Those that are `passed_on` take their values from the script's caller.
pub(crate) fn run_script(
    invocation: &Invocation,
    test: &SystemTest,
    env: &[Variable],
    passed_on: &[Vec<u8>],
    port: Option<&Port>,
) -> Vec<u8> {
    let mut words = vec![br#"env -i -- HOME="$scratch/home" TMPDIR="$scratch/home""#.to_vec()];
    let mut requirements = Vec::new();
    for name in passed_on.iter().map(|name| script_word(name)) {
        let lookup = [b"printenv -- ", &name[..]].concat();
        requirements.extend([&lookup[..], b" >/dev/null || { echo set ", &name, b" first >&2; exit 2; }\n"].concat());
        words.push([&name[..], b"=\"$(", &lookup, b")\""].concat());
    }
    let recorded = env.iter().filter(|variable| !passed_on.contains(&variable.name));
    words.extend(recorded.chain(&test.env).map(|variable| script_word(&assignment(variable))));
    words.push(br#""$@""#.into());
    match invocation {
        Invocation::Command(program) | Invocation::Harness(program) => {
            let program = program.as_os_str().as_bytes();
            // `env` would take such a path for one more variable.
            if program.contains(&b'=') {
                words.push(br#"/bin/sh -c 'exec "$0" "$@"'"#.into());
            }
            words.push(script_word(program));
        }
        Invocation::Library(link) => {
            requirements.extend(compilation(link));
            words.push(br#""$scratch/repro""#.into());
        }
    }
    if matches!(invocation, Invocation::Harness(_)) && input_argument(test).is_none() {
        words.push(if test.stdin_is_pipe { r#""$here/stdin.pipe""# } else { r#""$here/stdin""# }.into());
    }
    words.extend(test.args.iter().map(|arg| script_word(arg)));
    let (before, after) =
        if test.stdin_is_pipe { (r#"cat "$here/stdin.pipe" | "#, "") } else { ("", r#" < "$here/stdin""#) };
    let (before, after) = match port {
        None => (before.into(), format!("{after}\n")),
        Some(port) => (port_lines(port) + before, format!("{after} >&2 &\n{CLIENT}")),
    };
    [PREAMBLE.as_bytes(), &requirements, before.as_bytes(), &words.join(&b' '), after.as_bytes()].concat()
}

/// The lines that make `$scratch/repro`.
fn compilation(link: &Link) -> Vec<u8> {
    let mut lines = Vec::new();
    let mut words =
        vec![link.compiler.join(" ").into_bytes(), format!(r#""$here/{C_FILE}" -o "$scratch/repro""#).into()];
    if let Some(name) = &link.missing_name {
        let library = script_word(link.library.as_os_str().as_bytes());
        lines.extend([b"ln -s ", &library[..], br#" "$scratch"/"#, &script_word(name), b"\n"].concat());
        words.push(br#"-Wl,-rpath,"$scratch""#.into());
    }
    words.extend(link.arguments().iter().map(|word| script_word(word)));
    [lines, words.join(&b' '), b" || exit 2\n".into()].concat()
}

/// The variable that tells a guarded script to start.
pub(crate) const CONSENT: &str = "ALLOW_DENIED";

/// The script, made to name what confinement denied its run, and to stop there unless it is told to go on.
pub(crate) fn guarded(script: &[u8], denied: &[String]) -> Vec<u8> {
    let (first_line, rest) = script.split_at(script.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let words: Vec<_> = denied.iter().map(|operation| script_word(printable(operation).as_bytes())).collect();
    let before = format!(
        "if [ \"${{{CONSENT}-}}\" != 1 ]; then\n    echo 'Confinement denied this run the following, which it will now really do:' >&2\n    printf '  %s\\n' "
    );
    let after = format!(" >&2\n    echo 'If that can do no harm, start it with {CONSENT}=1.' >&2\n    exit 2\nfi\n");
    [first_line, before.as_bytes(), &words.join(&b' '), after.as_bytes(), rest].concat()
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

pub(crate) fn printable_word(bytes: &[u8]) -> String {
    if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        String::from_utf8_lossy(&script_word(bytes)).into_owned()
    } else {
        format!("$'{}'", bytes.escape_ascii())
    }
}
