//! Showing a difference without Spandrel: a script for each program, and a `run.sh` that compares what they do.

use spandrel_core::alarm::{Aspect, Counterpart, Reference};
use spandrel_core::state::{Alarm, Campaign};
use spandrel_core::system_test::{FileKind, SystemTest, TestFile};

use super::run_script;
use crate::program::reference::{FED_FILE, Product, fed, input_of};
use crate::program::{path_of, replaced};
use crate::test_folder::{self, Invocation};

/// Stands for the name of the file that an inverse is fed, which is only known once the program has run.
const FED_NAME: &[u8] = b"@@fed-name@@";
const NAME_FED_FILE: &str = r#"[ -s program.stdout ] || for file in program.files/[!-]*; do
    [ ! -f "$file" ] || cmp -s "$file" "$here/files/${file##*/}" || FED_FILE=${file##*/}
done
"#;
const KEEP_FILES: &str = r#"status=$?
[ -z "${KEEP_FILES-}" ] || { cp -R "$scratch/work" "$KEEP_FILES" && cp -R "$scratch/home" "$KEEP_FILES/~"; }
exit $status
"#;
const PREAMBLE: &str = r#"#!/bin/sh
# Runs both programs without Spandrel, and so unconfined. It shows how they differ, and exits with 1 if they do.
here=$(CDPATH= cd -- "$(dirname -- "$0")" && pwd) || exit 2
out=$(mktemp -d) && cd "$out" || exit 2
trap 'rm -rf "$out"' EXIT
mkdir tmp || exit 2
run() {
    KEEP_FILES="$out/$1.files" sh "$2" TMPDIR="$out/tmp" >"$1.stdout" 2>"$1.stderr"
    echo $? >"$1.status"
    echo "$1: exit status $(cat "$1.status")"
    cat "$1.stderr" >&2
}
succeeds() { [ "$(cat "$1.status")" = 0 ]; }
product() {
    [ -s "$1.stdout" ] || for file in "$1.files"/*; do
        [ ! -f "$file" ] || cmp -s "$file" "$2/files/${file##*/}" || cat "$file"
    done
    cat "$1.stdout"
}
"#;
const DROP_LINES: &str = r#"perl -i -ne 'BEGIN { @rules = splice @ARGV, 0, shift } chomp($line = $_); print unless grep { $line =~ $_ } @rules' --"#;

/// `run.sh` comes first. Empty for another kind of alarm.
pub(crate) fn scripts(campaign: &Campaign, alarm: &Alarm, test: &SystemTest) -> Vec<TestFile> {
    let Some((reference, _)) = campaign.alarm_report(alarm.symptom.id).and_then(|report| report.reference.as_ref())
    else {
        return Vec::new();
    };
    let (names, comparison, mut second) = match reference.counterpart {
        Counterpart::Old => {
            let args = [&reference.args[..], &test.args].concat();
            (["new.sh", "old.sh"], against(reference), SystemTest { args, ..test.clone() })
        }
        Counterpart::Inverse => {
            let second = fed(reference, Product { path: Some(FED_NAME), bytes: &[] });
            (["program.sh", "inverse.sh"], round_trip(campaign, reference, alarm), second)
        }
    };
    second.env.extend(reference.variables.iter().cloned());
    let environment = campaign.environment();
    let second = test_folder::run_script(
        &Invocation::of(path_of(&reference.program), &reference.subject),
        &second,
        &environment.variables,
        &environment.passed_on,
        None,
    );
    let second = replaced(&second, FED_NAME, format!(r#""${{FED_FILE-{FED_FILE}}}""#).as_bytes());
    let both = [PREAMBLE.as_bytes(), &comparison].concat();
    let [both, second] = [both, second].map(|script| match campaign.denials().beside_alarms.get(&alarm.symptom.id) {
        Some(denied) => test_folder::guarded(&script, denied),
        None => script,
    });
    let sides = [run_script(campaign, alarm, test), second].map(|script| [&script, KEEP_FILES.as_bytes()].concat());
    let file = |(name, bytes): (&str, Vec<u8>)| TestFile { path: name.into(), kind: FileKind::Executable, bytes };
    [("run.sh", both)].into_iter().chain(names.into_iter().zip(sides)).map(file).collect()
}

/// Takes the lines that are ignored out of the files that `find` lists with these arguments.
fn drop_ignored(reference: &Reference, places: &str) -> Vec<u8> {
    if reference.ignored.is_empty() {
        return Vec::new();
    }
    let rules = Vec::from_iter(reference.ignored.iter().map(|rule| quoted(rule.as_bytes()))).join(&b' ');
    let start = format!("find {places} -type f ! -name '*.status' -exec {DROP_LINES} {} ", reference.ignored.len());
    [start.as_bytes(), &rules, b" {} +\n"].concat()
}

fn against(reference: &Reference) -> Vec<u8> {
    let compares = |aspect| reference.compared.contains(&aspect);
    let mut checks = String::from("differ=0\n");
    if compares(Aspect::Success) && !compares(Aspect::Status) && !compares(Aspect::Stderr) {
        checks += "succeeds old || succeeds new || exit 0\n";
    }
    for aspect in &reference.compared {
        checks += &match aspect {
            Aspect::Success => "if succeeds old; then succeeds new; else ! succeeds new; fi || differ=1\n".into(),
            aspect => format!("diff -aru old.{0} new.{0} || differ=1\n", aspect.name()),
        };
    }
    let runs = b"run old \"$here/old.sh\"\nrun new \"$here/new.sh\"\n";
    [runs, &drop_ignored(reference, ".")[..], checks.as_bytes(), b"exit $differ\n"].concat()
}

fn round_trip(campaign: &Campaign, inverse: &Reference, alarm: &Alarm) -> Vec<u8> {
    let seed = campaign.progress().tests().next();
    let input = match input_of(seed.as_ref().unwrap_or(&alarm.test), &alarm.test) {
        Some((Some(path), _)) => [b"files/", path].concat(),
        _ if alarm.test.stdin_is_pipe => b"stdin.pipe".into(),
        _ => b"stdin".into(),
    };
    let takes_file = !fed(inverse, Product::default()).files.is_empty();
    let fed_to = if takes_file { r#"files/"$FED_FILE""# } else { "stdin" };
    [
        &b"run program \"$here/program.sh\"\nsucceeds program || exit 0\n"[..],
        format!("export FED_FILE={FED_FILE}\n{NAME_FED_FILE}").as_bytes(),
        b"mkdir -p fed/files && cp \"$here/inverse.sh\" fed && : >fed/stdin && cat \"$here\"/",
        &quoted(&input),
        b" >input || exit 2\nproduct program \"$here\" >fed/",
        fed_to.as_bytes(),
        b"\nrun inverse fed/inverse.sh\nproduct inverse fed >returned\n",
        &drop_ignored(inverse, "input returned"),
        b"diff -au input returned && succeeds inverse\n",
    ]
    .concat()
}

fn quoted(word: &[u8]) -> Vec<u8> {
    shlex::bytes::Quoter::new().allow_nul(true).quote(word).expect("only a NUL is refused").into()
}
