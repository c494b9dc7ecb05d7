//! From the command line to a campaign's first tests.

mod capture;
mod dialogues;
mod find;
mod left_out;
mod named;
mod opened;
mod recorded;
#[cfg(test)]
mod tests;

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use spandrel_core::events::{Arrival, Arrived};
use spandrel_core::subject;
use spandrel_core::system_test::{FileKind, MAX_TEST_BYTES, SystemTest, TestFile, Vary};

use crate::terminal::{note, printable};
use crate::test_folder::{Allowance, FolderError};
pub(crate) use dialogues::MessageEnd;
use find::Found;
use named::Copies;
pub(crate) use opened::provide_files;
pub(crate) use recorded::{Recording, Tested, buffer_calls};

/// In an argument, it stands for the file that holds a plain seed, as in AFL++.
pub(crate) const PLACEHOLDER: &[u8] = b"@@";
const PLACEHOLDER_FILE: &[u8] = b"input";
const TYPED_SEED: &str = "the command line";
/// What varies in a test that is more than one plain file.
const WHOLE_TEST: Vary = Vary { args: true, stdin: true, files: true, env: false, request: false };

#[derive(Clone, Debug, Default)]
pub(crate) struct SeedOptions {
    pub(crate) inputs: Vec<PathBuf>,
    /// `-` is our own stdin.
    pub(crate) stdin: Option<PathBuf>,
    pub(crate) args: Vec<Vec<u8>>,
    /// Each is `PATH` or `PATH=NAME`.
    pub(crate) with: Vec<OsString>,
    /// An absolute argument below one of these is meant to be used where it is, and is not copied.
    pub(crate) allow_write: Vec<PathBuf>,
    /// The inputs are what another fuzzer has left.
    pub(crate) are_crashes: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Seeds {
    /// Each with a name to show. There is at least one, unless they are crashes.
    pub(crate) tests: Vec<(String, SystemTest)>,
    pub(crate) support: Vec<TestFile>,
    /// What varies unless the user says otherwise.
    pub(crate) vary: Vary,
    /// What the user should be told.
    pub(crate) notes: Vec<String>,
}

impl Seeds {
    pub(crate) fn show_notes(&self) {
        self.notes.iter().for_each(|remark| note(format!("note: {}", printable(remark))));
    }

    /// For a function: only its one input varies.
    pub(crate) fn make_inputs(&mut self) {
        let is_in_file = |(_, test): &(String, SystemTest)| subject::input_argument(test).is_some();
        let (files, stdin) = (self.tests.iter().any(is_in_file), !self.tests.iter().all(is_in_file));
        self.vary = Vary { files, stdin, ..Vary::default() };
    }
}

pub(crate) fn as_events(tests: impl IntoIterator<Item = (String, SystemTest)>) -> Vec<Arrived> {
    tests.into_iter().map(|(name, test)| Arrived { from: Arrival::Seed { name }, test }).collect()
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SeedError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("--with {given}: it needs a name inside the working directory; write --with PATH=NAME, without `..`")]
    SupportName { given: String },
    #[error("--with gives two things the name {name}; rename one with PATH=NAME")]
    SupportClash { name: String },
    #[error("both --stdin and the plain seeds of -i would go to stdin; drop --stdin, or put @@ among the arguments")]
    TwoStdins,
    #[error("the seed {name} is over the limit of {} MiB with its arguments; use a smaller one", MAX_TEST_BYTES >> 20)]
    TooLarge { name: String },
    #[error("with {path} the seeds pass {} MiB or {} files in all; use fewer", find::MAX_BYTES >> 20, find::MAX_ENTRIES)]
    TooMany { path: PathBuf },
}

pub(crate) fn load(options: &SeedOptions) -> Result<Seeds, SeedError> {
    load_in(Path::new(""), options)
}

/// More seeds for a campaign that was started with `args`, and whose first seed was `first`.
pub(crate) fn load_more(inputs: Vec<PathBuf>, args: &[Vec<u8>], first: &SystemTest) -> Result<Seeds, SeedError> {
    if first.fixed > 0 || args.iter().any(|arg| has_placeholder(arg)) {
        return load(&SeedOptions { inputs, args: args.to_vec(), ..SeedOptions::default() });
    }
    // The typed arguments were the first seed's own: a test folder brings its own too, and a plain file borrows them.
    let mut seeds = Seeds::default();
    for (name, found) in find::all(&inputs, false, &mut seeds.notes)? {
        let test = match found {
            Found::Plain(stdin) => SystemTest { stdin, ..first.clone() },
            Found::Test(test) => test,
        };
        seeds.tests.push((name, test));
    }
    Ok(seeds)
}

/// The program's arguments name paths from `base` on.
fn load_in(base: &Path, options: &SeedOptions) -> Result<Seeds, SeedError> {
    let mut support = Copies::new(Allowance::for_support());
    options.with.iter().try_for_each(|given| support.add_support(base, given))?;
    let seeds =
        if options.inputs.is_empty() { as_typed(base, options, support) } else { from_inputs(base, options, support) }?;
    match seeds.tests.iter().find(|(_, test)| test.size() > MAX_TEST_BYTES) {
        Some((name, _)) => Err(SeedError::TooLarge { name: name.clone() }),
        None => Ok(seeds),
    }
}

fn as_typed(base: &Path, options: &SeedOptions, support: Copies) -> Result<Seeds, SeedError> {
    let (mut copies, mut notes) = (Copies::new(Allowance::for_test(Path::new(""))), Vec::new());
    let stdin = read_stdin(options, &mut copies.allowance)?;
    let in_place = |path: &Path| options.allow_write.iter().any(|allowed| named::lies_in(path, allowed));
    let args = copies.add_named(base, &options.args, &support.files, &in_place, &mut notes)?;
    notes.extend([&support, &copies].into_iter().filter_map(|one| one.left_out.note()));
    let mut test = SystemTest { args, stdin, files: copies.files, ..SystemTest::default() };
    if test.args.iter().any(|arg| has_placeholder(arg)) {
        let name = named::free_name(PLACEHOLDER_FILE, &[&test.files, &support.files]);
        test.args = fill_placeholders(&test.args, &name);
        move_stdin_to_file(&mut test, &name);
        notes.push("there is no -i, so the input file holds what --stdin gives, or nothing".into());
    }
    Ok(Seeds { tests: vec![(TYPED_SEED.into(), test)], support: support.files, vary: WHOLE_TEST, notes })
}

fn from_inputs(base: &Path, options: &SeedOptions, mut support: Copies) -> Result<Seeds, SeedError> {
    let mut seeds = Seeds::default();
    // Nothing is gained by moving what never varies, and a script may need the files beside it.
    let args = support.add_named(base, &options.args, &[], &|_| true, &mut seeds.notes)?;
    seeds.notes.extend(support.left_out.note());
    let takes_file = args.iter().any(|arg| has_placeholder(arg));
    let stdin = read_stdin(options, &mut Allowance::for_test(Path::new("")))?;
    let find = if options.are_crashes { find::crashes } else { find::all };
    for (name, found) in find(&options.inputs, takes_file, &mut seeds.notes)? {
        let file = takes_file.then(|| placeholder_file(&name, &found, &support.files));
        let mut test = match found {
            Found::Plain(_) if file.is_none() && options.stdin.is_some() => return Err(SeedError::TwoStdins),
            Found::Plain(stdin) => {
                *(if file.is_some() { &mut seeds.vary.files } else { &mut seeds.vary.stdin }) = true;
                SystemTest { stdin, ..SystemTest::default() }
            }
            Found::Test(test) => {
                seeds.vary = WHOLE_TEST;
                test
            }
        };
        replace_fixed_arguments(&mut test, &fill_placeholders(&args, file.as_deref().unwrap_or_default()));
        if let Some(file) = file.as_ref().filter(|&file| test.files.iter().all(|other| other.path != *file)) {
            move_stdin_to_file(&mut test, file);
        }
        if test.stdin.is_empty() {
            test.stdin.clone_from(&stdin);
        }
        seeds.tests.push((name, test));
    }
    Ok(Seeds { support: support.files, ..seeds })
}

/// What `@@` stands for in one seed. It ends as a plain seed's own name does, since many programs go by that.
fn placeholder_file(seed: &str, found: &Found, support: &[TestFile]) -> Vec<u8> {
    let free = |wanted: &[u8]| named::free_name(wanted, &[support]);
    let Found::Test(test) = found else { return free(&[PLACEHOLDER_FILE, extension(seed).as_bytes()].concat()) };
    let was_placeholder = |path: &&Vec<u8>| {
        let ending = extension(str::from_utf8(path).unwrap_or_default());
        let is_named = |arg: &Vec<u8>| arg.windows(path.len()).any(|bytes| bytes == *path);
        **path == free(&[PLACEHOLDER_FILE, ending.as_bytes()].concat())
            && test.args[..test.fixed as usize].iter().any(is_named)
    };
    test.files.iter().map(|file| &file.path).find(was_placeholder).cloned().unwrap_or_else(|| free(PLACEHOLDER_FILE))
}

/// Such as `.png` or `.tar.gz`, or nothing.
fn extension(path: &str) -> &str {
    const MAX_LETTERS: usize = 16;
    let name = path.rsplit('/').next().unwrap_or(path).trim_start_matches('.');
    let is_ending = |part: &&str| {
        (1..=MAX_LETTERS).contains(&part.len())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-_".contains(&byte))
    };
    let endings = name.split_once('.').into_iter().flat_map(|(_, rest)| rest.rsplit('.')).take(2).take_while(is_ending);
    &name[name.len() - endings.map(|part| part.len() + 1).sum::<usize>()..]
}

/// A command line without arguments replaces nothing, so an output test runs as it did.
fn replace_fixed_arguments(test: &mut SystemTest, args: &[Vec<u8>]) {
    if !args.is_empty() {
        test.args.splice(..test.fixed as usize, args.iter().cloned());
        test.fixed = args.len() as u32;
    }
}

/// Here alone a pipe is read, since the user named it for that: `--stdin <(make-input)`.
fn read_stdin(options: &SeedOptions, allowance: &mut Allowance) -> Result<Vec<u8>, FolderError> {
    match &options.stdin {
        None => Ok(Vec::new()),
        Some(path) if path == Path::new("-") => allowance.read_stream(io::stdin(), Path::new("stdin")),
        Some(path) => allowance.read_stream(File::open(path).map_err(FolderError::read(path))?, path),
    }
}

fn placeholder_at(arg: &[u8]) -> Option<usize> {
    arg.windows(PLACEHOLDER.len()).position(|bytes| bytes == PLACEHOLDER)
}

fn has_placeholder(arg: &[u8]) -> bool {
    placeholder_at(arg).is_some()
}

fn fill_placeholders(args: &[Vec<u8>], name: &[u8]) -> Vec<Vec<u8>> {
    let fill = |arg: &Vec<u8>| match placeholder_at(arg) {
        Some(at) => [&arg[..at], name, &arg[at + PLACEHOLDER.len()..]].concat(),
        None => arg.clone(),
    };
    args.iter().map(fill).collect()
}

fn move_stdin_to_file(test: &mut SystemTest, name: &[u8]) {
    test.files.push(TestFile { path: name.into(), kind: FileKind::Plain, bytes: std::mem::take(&mut test.stdin) });
}
