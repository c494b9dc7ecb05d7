use std::{fs, os::unix::fs::symlink, process::Command};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use spandrel_core::system_test::{FileKind, MAX_ARG_BYTES, SystemTest, TestFile};
use spandrel_core::text_file::BOM;
use tempfile::{TempDir, tempdir};

use super::write::write_file;
use super::*;

fn folder_of(parts: &[(&str, &[u8])]) -> TempDir {
    let folder = tempdir().unwrap();
    for &(path, bytes) in parts {
        write_file(folder.path(), &TestFile { path: path.into(), kind: FileKind::Plain, bytes: bytes.into() }).unwrap();
    }
    folder
}

#[test]
fn reads_arguments_as_people_save_them_and_content_as_it_is() {
    let content = b"\xef\xbb\xbfa\r\n\0";
    for args in [&b"-d\n\nx y\n"[..], b"-d\n\nx y", b"-d\r\rx y\r", b"\xef\xbb\xbf-d\r\n\r\nx y\r\n"] {
        let folder = folder_of(&[("args", args), ("stdin", content), ("files/a", content), ("files/.DS_Store", b"")]);
        let test = read(folder.path()).unwrap();
        assert_eq!(test.args, [&b"-d"[..], b"", b"x y"]);
        assert_eq!((&test.stdin[..], &test.files[0].bytes[..], test.files.len()), (&content[..], &content[..], 1));
    }
    assert_eq!(read(folder_of(&[("args", b"")]).path()).unwrap(), SystemTest::default());
}

#[test]
fn names_what_is_wrong_with_a_folder() {
    let check = |folder: TempDir, expected: &str| {
        let message = read(folder.path()).unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains(folder.path().to_str().unwrap()), "{message}");
    };
    check(folder_of(&[("stdin", b"")]), "not a test");
    check(folder_of(&[("args", b""), ("args0", b"")]), "both");
    check(folder_of(&[("args", b"\xff\xfe-\0d\0")]), "UTF-8");
    check(folder_of(&[("args", &[b'x'; MAX_ARG_BYTES + 1])]), "entry 1");
    check(folder_of(&[("args", &[b'\n'; 200_000])]), "stack");
    check(folder_of(&[("args", b""), ("env", b"A=1\n\nB\n")]), "line 3");
    check(folder_of(&[("args", b"a\n"), ("fixed", b"2\n")]), "from 0 to 1");

    let with = |make: &dyn Fn(&Path)| {
        let folder = folder_of(&[("args", b""), ("files/sub/a", b"")]);
        make(&folder.path().join("files/sub/odd"));
        folder
    };
    check(with(&|path| fs::File::create(path).unwrap().set_len(1 << 40).unwrap()), "limit of 16 MiB");
    check(with(&|path| nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap()), "odd is a pipe");
    check(with(&|path| symlink(".", path).unwrap()), "odd links to a folder that holds it");
    check(with(&|path| symlink("nowhere", path).unwrap()), "cannot read");
}

#[test]
fn writes_nothing_outside_the_folder_and_leaves_no_draft() {
    let parent = tempdir().unwrap();
    let file = TestFile { path: b"../../out".into(), kind: FileKind::Plain, bytes: Vec::new() };
    let test = SystemTest { files: vec![file], ..SystemTest::default() };
    assert!(write_with(&parent.path().join("test"), &test, &[]).is_err());
    assert!(entries(parent.path()).unwrap().is_empty());
}

fn awkward_string() -> impl Strategy<Value = Vec<u8>> {
    let pieces =
        [&b"a"[..], b"1", b" ", b"'", b"\"", b"\\", b"$A", b"*", b"~", b"=", b"\n", b"\r", b"\x1b", b"\xff", BOM];
    vec(prop::sample::select(pieces.to_vec()), 0..4).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_test_survives_the_disk_and_the_shell(
        strings in vec(awkward_string(), 1..4),
        value in awkward_string(),
        content in vec(any::<u8>(), 0..20),
        stdin_is_pipe: bool,
    ) {
        let script = br#"printf '%s\0' "$@" "$V"; cat - d/tool; rm d/tool; exit 7"#;
        let test = SystemTest {
            args: [&[b"-c".into(), script.into(), b"sh".into()], &strings[..]].concat(),
            fixed: 2,
            stdin: content.clone(),
            stdin_is_pipe,
            env: vec![Variable { name: b"V".into(), value: value.clone() }],
            files: vec![
                TestFile { path: b"d/tool".into(), kind: FileKind::Executable, bytes: content.clone() },
                TestFile { path: b"empty".into(), kind: FileKind::Folder, bytes: Vec::new() },
            ],
            request: content.clone(),
            breaks: (1..content.len() as u32).step_by(2).collect(),
        };
        let parent = tempdir().unwrap();
        let (folder, shell) = (parent.path().join("it's here"), parent.path().join("a=b"));
        symlink("/bin/sh", &shell).unwrap();
        let run = TestFile { path: b"run.sh".into(), kind: FileKind::Executable, bytes: run_script(&super::Invocation::Command(shell.clone()), &test, &[], &[], None) };
        write_with(&folder, &test, &[run]).unwrap();

        let terminated: Vec<u8> = strings.iter().flat_map(|string| [&string[..], b"\0"].concat()).collect();
        let output = Command::new("sh").arg(folder.join("run.sh")).output().unwrap();
        prop_assert_eq!(output.stdout, [&terminated[..], &value, b"\0", &content, &content].concat());
        prop_assert_eq!(output.status.code(), Some(7));
        prop_assert_eq!(read(&folder).unwrap(), test);

        let line = shell_command(Path::new("printf"), &[&[br"%s\0".into()], &strings[..]].concat());
        prop_assert!(line.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert_eq!(Command::new("bash").args(["-c", &line]).output().unwrap().stdout, terminated);
    }
}
