//! The machine's own programs.

use spandrel_core::system_test::{SystemTest, Variable};

use crate::{
    checks::{check_off_the_record, check_run_and_calls, check_symbolic_stdin},
    subject::{Subject, test},
};

const TABLE: &[u8] = b"pear:3.5:green\napple:12:red\n\xc3\x84pfel:1e2:rot\n";

fn in_utf8(test: SystemTest) -> SystemTest {
    SystemTest { env: vec![Variable { name: "LC_ALL".into(), value: "C.UTF-8".into() }], ..test }
}

#[test]
fn cut() {
    check_run_and_calls(&mut Subject::new("cut", test(&["-d:", "-f2-3"], TABLE, &[])), 40);
}

#[test]
fn sed_in_a_utf8_locale() {
    let test = test(&["-E", r"s/([[:upper:]a]+)(p*)/\2\U\1/g;$!N;y/e/E/", "table"], "", &[("table", TABLE)]);
    check_run_and_calls(&mut Subject::new("sed", in_utf8(test)), 40);
}

#[test]
fn b2sum() {
    check_run_and_calls(&mut Subject::new("b2sum", test(&["-l", "128", "-", "table"], "x", &[("table", TABLE)])), 20);
}

#[test]
fn sort_by_long_doubles() {
    check_run_and_calls(&mut Subject::new("sort", test(&["-t:", "-k2,2g"], TABLE, &[])), 30);
}

#[test]
fn sqlite3() {
    let script = "create table t(a, b); insert into t values (1.5, 'x'), (2e9, 'yy'); create index i on t(b);
        select avg(a), printf('%.3f', sqrt(a)), upper(b), date('2001-02-03', '+1 day') from t group by b;";
    check_run_and_calls(&mut Subject::new("sqlite3", test(&[], script, &[])), 20);
}

#[test]
fn jq() {
    let test = test(&["-c", r#"[.a[] | sqrt], (.b | test("x+y"))"#], r#"{"a": [2, 1e-3], "b": "xxy"}"#, &[]);
    check_run_and_calls(&mut Subject::new("jq", test), 5);
}

#[test]
fn xmllint() {
    let document = "<?xml version='1.0'?><!DOCTYPE a [<!ENTITY e '2'>]><a><b n='1.5'>&e;</b><b n='4'/></a>";
    check_run_and_calls(&mut Subject::new("xmllint", test(&["--xpath", "sum(//@n) div 3", "-"], document, &[])), 20);
}

#[test]
fn readelf() {
    let file = std::fs::read("/usr/bin/true").unwrap();
    check_run_and_calls(&mut Subject::new("readelf", test(&["-a", "true"], "", &[("true", &file)])), 20);
}

#[test]
fn python3() {
    let script = "import math; print(sorted({w: len(w) / 3 for w in input().split()}.items()), 7**80, math.exp(1.5))";
    check_run_and_calls(&mut Subject::new("python3", test(&["-S", "-c", script], "one three\n", &[])), 5);
}

#[test]
fn other_files_are_opened_and_missed_as_in_a_real_run() {
    let with = |first, second, a: &[u8]| test(&[first, second], "in\n", &[("aa", a), ("d/b", b"1\n2\n")]);
    let long = b"line\n".repeat(9000);
    let others = [
        with("aa", "-s", &long),
        with("aa", "d/", b""),
        with("aa", "aa", b"x\ny"),
        with("zz", "aa", b"x\n"),
        with("-z", "-s", b""),
        with("..", "aa", b"x"),
    ];
    for program in ["paste", "wc", "nl"] {
        check_off_the_record(&mut Subject::new(program, with("aa", "-s", b"x\n")), &others);
    }
}

#[test]
fn longer_input_is_sought_in_and_grows_the_heap_as_in_a_real_run() {
    let with = |bytes: &[u8]| test(&["file"], "", &[("file", bytes)]);
    let others = [with(b""), with(&b"b\na\n".repeat(5000)), with(&b"x".repeat(400_000))];
    for program in ["tac", "uniq"] {
        check_off_the_record(&mut Subject::new(program, with(b"a\n")), &others);
    }
}

#[test]
fn the_path_of_cut_is_where_the_delimiters_are() {
    let mut subject = Subject::new("cut", test(&["-d:", "-f2"], "ab:cd:e\n", &[]));
    check_symbolic_stdin(&mut subject, &[(b"xy:z.:9\n", true), (b"a:bcd:e\n", false), (b"ab:cd:ef", false)]);
}
