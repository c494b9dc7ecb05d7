//! Where a start's files go in its test, whose working directory is all that it has.
//!
//! What lies below the start's own working directory keeps its place. Each other folder that an argument or a variable
//! leads into becomes a folder of the test, with the files that were used in it, and the text is changed to match.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Component, Path, PathBuf};

use spandrel_core::system_test::{FileKind, SystemTest, TestFile, Variable};
use spandrel_ptrace_tracer::{Content, Entry, ProgramStart, TouchedFile};

use crate::program::{bytes_of, path_of, replaced};
use crate::test_folder::plain_relative_path;

const SYSTEM: [&str; 9] = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/snap", "/run"];
/// What may stand on either side of a path within a longer text.
const SEPARATORS: &[u8] = b"=:,;@<>()\"' \t\n";
const MOVED: &str = "outside";

pub(super) fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|folder| path.starts_with(folder))
}

fn is_folder(file: &TouchedFile) -> bool {
    matches!(file.entry, Entry::Folder)
}

pub(super) struct Places<'a> {
    start: &'a ProgramStart,
    /// The spellings that would not work in a test, and their leading parts, each with the path that it stands for.
    foreign: BTreeMap<&'a [u8], PathBuf>,
    /// Those that a text names in full.
    named: BTreeSet<PathBuf>,
    /// Each folder with its place in the test. The working directory is the first.
    roots: Vec<(PathBuf, PathBuf)>,
}

impl<'a> Places<'a> {
    pub(super) fn of(start: &'a ProgramStart, variables: &[Variable]) -> Self {
        let roots = vec![(start.folder.clone(), PathBuf::new())];
        let mut places = Self { start, foreign: foreign_spellings(start), named: BTreeSet::new(), roots };
        let mut folders = Vec::new();
        for text in start.args.iter().chain(variables.iter().map(|variable| &variable.value)) {
            for (range, path) in mentions(&places.foreign, text) {
                let is_file = start.files.get(path).is_some_and(|file| !is_folder(file));
                folders.push(path.parent().filter(|_| is_file).unwrap_or(path).to_owned());
                let next = text[range.end..].iter().find(|byte| **byte != b'/');
                places.named.extend(next.is_none_or(|byte| SEPARATORS.contains(byte)).then(|| path.clone()));
            }
        }
        for folder in &folders {
            let outermost = folders.iter().filter(|other| folder.starts_with(other)).min().unwrap_or(folder);
            if places.place_of(folder).is_none() {
                places.roots.push((outermost.clone(), places.free_name()));
            }
        }
        places
    }

    fn free_name(&self) -> PathBuf {
        let is_free = |name: &PathBuf| {
            let beside = self.start.folder.join(name);
            self.roots.iter().all(|(_, place)| place != name)
                && !self.start.files.keys().any(|path| path.starts_with(&beside))
        };
        let names = (1..).map(|number| if number == 1 { MOVED.into() } else { format!("{MOVED}{number}").into() });
        names.into_iter().find(is_free).expect("the names never end")
    }

    fn place_of(&self, path: &Path) -> Option<PathBuf> {
        let within =
            |(root, place): &(PathBuf, PathBuf)| Some(place.iter().chain(path.strip_prefix(root).ok()?).collect());
        self.roots.iter().find_map(within)
    }

    /// An argument or a value, with each path that has moved in its new form.
    pub(super) fn rewrite(&self, text: &[u8]) -> Vec<u8> {
        let mut rewritten = text.to_vec();
        for (range, path) in mentions(&self.foreign, text).into_iter().rev() {
            let Some(place) = self.place_of(path).map(bytes_of) else { continue };
            let guard: &[u8] = match place.first() {
                None => b".",
                Some(b'-') => b"./",
                Some(_) => b"",
            };
            rewritten.splice(range, [guard, &place].concat());
        }
        rewritten
    }

    /// A file that the program finds by itself, by an absolute path, may be the system's or hold the user's secrets.
    fn holds(&self, path: &Path, place: &Path, file: &TouchedFile) -> bool {
        let is_hidden = place.iter().any(|name| name.as_bytes().starts_with(b"."));
        let is_named = path.ancestors().any(|above| self.named.contains(above));
        let is_found_alone = !is_named && file.names.iter().any(|name| name.has_root());
        let is_private = || path.metadata().is_ok_and(|found| found.is_file() && found.mode() & libc::S_IROTH == 0);
        !is_found_alone || !is_hidden && !is_system(path) && !is_private()
    }

    /// The test's files, and those that it lacks though they were read. An error says why there is no test.
    pub(super) fn files(&self) -> Result<(Vec<TestFile>, Vec<PathBuf>), &'static str> {
        let (mut placed, mut lacking) = (BTreeMap::new(), Vec::new());
        for (path, file) in self.start.files.iter().filter(|(path, _)| **path != self.start.program) {
            let Some(place) = self.place_of(path).filter(|place| self.holds(path, place, file)) else {
                let is_read = matches!(file.entry, Entry::File { content: Content::Read(_) | Content::Missed(_), .. });
                lacking.extend((is_read && !is_system(path)).then(|| path.clone()));
                continue;
            };
            let (kind, bytes) = match &file.entry {
                Entry::Nothing | Entry::Other => continue,
                Entry::Folder => (FileKind::Folder, Vec::new()),
                Entry::File { content: Content::Missed(reason), .. } => return Err(reason),
                Entry::File { is_executable, content } => (
                    if *is_executable { FileKind::Executable } else { FileKind::Plain },
                    if let Content::Read(bytes) = content { bytes.clone() } else { Vec::new() },
                ),
            };
            placed.insert(place, (kind, bytes));
        }
        // What holds something is a folder, and is implied.
        let parents: BTreeSet<PathBuf> =
            placed.keys().flat_map(|place| place.ancestors().skip(1)).map(Into::into).collect();
        let leaves = placed.into_iter().filter(|(place, _)| !parents.contains(place) && *place != Path::new(""));
        Ok((leaves.map(|(place, (kind, bytes))| TestFile { path: bytes_of(place), kind, bytes }).collect(), lacking))
    }

    /// For telling duplicates. A file that is named from afar is often a temporary one, whose name is random.
    pub(super) fn without_chance_names(&self, test: &SystemTest) -> SystemTest {
        let mut plain = test.clone();
        let moved = self.start.args.iter().flat_map(|arg| mentions(&self.foreign, arg));
        let moved = moved.filter(|(_, path)| !self.start.files.get(*path).is_none_or(is_folder));
        for (number, place) in moved.filter_map(|(_, path)| self.place_of(path).map(bytes_of)).enumerate() {
            let alias = format!("\0{number}{}", ending(&place).escape_ascii());
            let texts = plain.args.iter_mut().chain(plain.files.iter_mut().map(|file| &mut file.path));
            texts.for_each(|text| *text = replaced(text, &place, alias.as_bytes()));
        }
        plain.files.sort();
        plain
    }
}

/// Such as `gz`, which a program may go by. What follows the dot in `tmp.x3Fq81LmZa` is none.
fn ending(path: &[u8]) -> &[u8] {
    const LONGEST: usize = 5;
    path_of(path).extension().map(OsStrExt::as_bytes).filter(|ending| ending.len() <= LONGEST).unwrap_or_default()
}

fn foreign_spellings(start: &ProgramStart) -> BTreeMap<&[u8], PathBuf> {
    let names = start.files.values().filter(|file| !matches!(file.entry, Entry::Other)).flat_map(|file| &file.names);
    let leaves_folder = |name: &&Path| {
        plain_relative_path(name.as_os_str().as_bytes()).is_none() && name.iter().any(|part| part != "." && part != "/")
    };
    let mut spellings = BTreeMap::new();
    for name in names.flat_map(|name| name.ancestors()).filter(leaves_folder) {
        let mut path = start.folder.clone();
        name.components().for_each(|part| if part == Component::ParentDir { _ = path.pop() } else { path.push(part) });
        let path: PathBuf = path.components().collect();
        // `--prefix=/usr` must not move the system.
        let is_file = start.files.get(&path).is_some_and(|file| matches!(file.entry, Entry::File { .. }));
        let is_the_systems = is_system(&path) && !path.starts_with(&start.folder) || path == Path::new("/dev");
        if (is_file || !is_the_systems) && path != start.program {
            spellings.insert(name.as_os_str().as_bytes(), path);
        }
    }
    spellings
}

/// The longest of `spellings` at each place in `text` where a path can begin: also right after an option's letter.
fn mentions<'a>(spellings: &'a BTreeMap<&[u8], PathBuf>, text: &[u8]) -> Vec<(std::ops::Range<usize>, &'a PathBuf)> {
    let (mut found, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let can_begin = start == 0 || SEPARATORS.contains(&text[start - 1]) || start == 2 && text[0] == b'-';
        let can_end = |end: &usize| text.get(*end).is_none_or(|byte| *byte == b'/' || SEPARATORS.contains(byte));
        let farthest = if can_begin { text.len().min(start + libc::PATH_MAX as usize) } else { start };
        let mut ends = (start + 1..=farthest).rev().filter(can_end);
        match ends.find_map(|end| Some((start..end, spellings.get(&text[start..end])?))) {
            Some(mention) => {
                start = mention.0.end;
                found.push(mention);
            }
            None => start += 1,
        }
    }
    found
}
