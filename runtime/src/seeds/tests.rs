use std::{fs, os::unix::fs::symlink};

use insta::assert_snapshot;

use super::*;

/// Loads the seeds of `command` in ROOT/here, which holds `files` (each `path` or `path:content`) and some odd ones.
fn check(files: &[&str], command: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    let (here, root) = (root.path().join("here"), root.path().to_str().unwrap());
    fs::create_dir_all(here.join("odd/looped")).unwrap();
    symlink(".", here.join("odd/looped/again")).unwrap();
    File::create(here.join("odd/huge")).unwrap().set_len(MAX_TEST_BYTES as u64 + 1).unwrap();
    nix::unistd::mkfifo(&here.join("odd/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    for file in files {
        let (path, content) = file.split_once(':').unwrap_or((file, file));
        fs::create_dir_all(here.join(path).parent().unwrap()).unwrap();
        fs::write(here.join(path), content).unwrap();
    }
    let command = command.replace("ROOT", root);
    let (mut words, mut options) = (command.split(' '), SeedOptions::default());
    while let Some(option) = words.next().filter(|&word| word != "--") {
        let value = words.next().unwrap();
        match option {
            "-i" => options.inputs.push(here.join(value)),
            "--stdin" => options.stdin = Some(here.join(value)),
            "--with" => options.with.push(value.into()),
            _ => options.allow_write.push(value.into()),
        }
    }
    options.args = words.map(Vec::from).collect();
    let text = load_in(&here, &options).map_or_else(|error| error.to_string(), |seeds| describe(&seeds));
    text.replace(&format!("{root}/here/"), "").replace(root, "ROOT")
}

fn describe(seeds: &Seeds) -> String {
    let files = |files: &[TestFile]| -> String {
        files.iter().map(|file| format!(" {}:{}", file.path.escape_ascii(), file.bytes.escape_ascii())).collect()
    };
    let mut lines = seeds.notes.clone();
    for (name, test) in &seeds.tests {
        let (fixed, free) = test.args.split_at(test.fixed as usize);
        let [fixed, free, stdin] =
            [fixed.join(&b' '), free.join(&b' '), test.stdin.clone()].map(|bytes| bytes.escape_ascii().to_string());
        lines.push(format!("{name}: [{fixed}] [{free}] <{stdin}>{}", files(&test.files)));
    }
    let Vary { args, stdin, files: content, .. } = seeds.vary;
    let varying =
        [(args, " args"), (stdin, " stdin"), (content, " files")].map(|(varies, name)| if varies { name } else { "" });
    lines.push(format!("vary{}; support{}", varying.concat(), files(&seeds.support)));
    lines.join("\n")
}

#[test]
fn the_command_as_typed_takes_the_files_it_names() {
    assert_snapshot!(check(&["a", "d/b", "d/c", "s", "in"], "--stdin in --with s -- d/b --from=./a d/ s / /dev/null missing"), @"
        the command line: [] [d/b --from=./a d/ s / /dev/null missing] <in> a:a d/b:d/b d/c:d/c
        vary args stdin files; support s:s
    ");
    assert_snapshot!(check(&["a", "../a", "../b"], "-- ../a a --x=ROOT/b ../a ."), @"
        ../a is copied into each run as 2-a
        ROOT/b is copied into each run as b
        as a path, `.` is the run's own working directory; --with . fills it from this one
        the command line: [] [2-a a --x=b 2-a .] <> a:a 2-a:../a b:../b
        vary args stdin files; support
    ");
    assert_snapshot!(check(&["../out/log"], "--allow-write ROOT/out -- ROOT/out/log @@"), @"
        ROOT/out/log is used where it is, so a replay needs it too
        there is no -i, so the input file holds what --stdin gives, or nothing
        the command line: [] [ROOT/out/log input] <> input:
        vary args stdin files; support
    ");
}

#[test]
fn plain_seeds_go_to_the_placeholder_or_to_stdin() {
    let files = ["s/b:2", "s/a/deep:1", "s/.DS_Store", "s/.git/config", "input", "../rules"];
    assert_snapshot!(check(&files, "-i s -- -f ../rules ROOT/rules"), @"
        ../rules is copied into each run as rules
        ROOT/rules is used where it is, so a replay needs it too
        s/a/deep: [-f rules ROOT/rules] [] <1>
        s/b: [-f rules ROOT/rules] [] <2>
        vary stdin; support rules:../rules
    ");
    assert_snapshot!(check(&files, "-i s -- input --in=@@"), @"
        s/a/deep: [input --in=2-input] [] <> 2-input:1
        s/b: [input --in=2-input] [] <> 2-input:2
        vary files; support input:input
    ");
    assert_snapshot!(check(&[], "-i odd/looped --"), @"
        skipped odd/looped/again: that folder has been read already
        no seeds in odd/looped: starting from an empty input
        an empty input: [] [] <>
        vary stdin; support
    ");
}

#[test]
fn test_folders_follow_the_fixed_arguments() {
    let files = ["s/1/args:-x\n", "s/1/stdin:one", "s/2/args:old\n-y\n", "s/2/fixed:1", "s/2/files/input:two"];
    assert_snapshot!(check(&files, "-i s -- new @@"), @"
        s/1: [new input] [-x] <> input:one
        s/2: [new input] [-y] <> input:two
        vary args stdin files; support
    ");
    assert_snapshot!(check(&files, "-i s/2 --"), @"
        s/2: [old] [-y] <> input:two
        vary args stdin files; support
    ");
}

#[test]
fn the_placeholder_ends_as_its_seed_does() {
    let files =
        ["s/a.tar.gz:1", "s/b.c d:2", "s/.profile:4", "s/t/args:input.png", "s/t/fixed:1", "s/t/files/input.png:5"];
    assert_snapshot!(check(&files, "-i s -- -x @@"), @"
        s/.profile: [-x input] [] <> input:4
        s/a.tar.gz: [-x input.tar.gz] [] <> input.tar.gz:1
        s/b.c d: [-x input] [] <> input:2
        s/t: [-x input.png] [] <> input.png:5
        vary args stdin files; support
    ");
}

#[test]
fn a_folder_of_files_alone_is_a_working_directory() {
    let files = ["s/files/a:1", "s/files/b:2"];
    assert_snapshot!(check(&files, "-i s --"), @"
        s is one test, and its files/ the working directory; for one seed from each file, name files/ itself
        s: [] [] <> a:1 b:2
        vary args stdin files; support
    ");
    assert_snapshot!(check(&files, "-i s -- @@"), @"
        s/files/a: [input] [] <> input:1
        s/files/b: [input] [] <> input:2
        vary files; support
    ");
}

#[test]
fn support_files_take_their_names() {
    assert_snapshot!(check(&["d/a", "e/b", "../c", "k=v"], "--with d/a --with d --with e=. --with ../c --with ../c=x/y --with k=v --"), @"
        the command line: [] [] <>
        vary args stdin files; support b:e/b c:../c d/a:d/a k=v:k=v x/y:../c
    ");
}

#[test]
fn bad_seeds_are_refused_by_name() {
    let commands = [
        "-i missing --",
        "-i odd/huge --",
        "-i odd/pipe --",
        "-- odd/huge",
        "-- odd/looped",
        "--stdin /dev/zero --",
        "-i a --stdin a --",
        "--with a=../a --",
        "--with a --with b=a/b --",
    ];
    assert_snapshot!(commands.map(|command| check(&["a", "b"], command)).join("\n"), @"
        cannot read missing: No such file or directory (os error 2)
        odd/huge takes a seed over the limit of 16 MiB; use something smaller
        odd/pipe is a pipe, socket, device or folder where a regular file is needed; replace or remove it
        odd/huge takes a seed over the limit of 16 MiB; use something smaller
        odd/looped/again links to a folder that holds it; remove the link
        /dev/zero takes a seed over the limit of 16 MiB; use something smaller
        both --stdin and the plain seeds of -i would go to stdin; drop --stdin, or put @@ among the arguments
        --with a=../a: it needs a name inside the working directory; write --with PATH=NAME, without `..`
        --with gives two things the name a; rename one with PATH=NAME
    ");
}
