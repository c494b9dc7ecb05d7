//! What a test did to its files, so that another build can be held to that too.

use alloc::{string::String, vec::Vec};
use serde::{Deserialize, Serialize};

/// All of it is printable text.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq, Eq)]
pub struct WrittenFile {
    pub path: String,
    /// What is compared, such as a size and a hash, or that the file was removed.
    pub state: String,
    /// The content of a short text, only for showing a change.
    pub lines: Vec<String>,
}

#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub files: Vec<WrittenFile>,
    /// A file holds the program's name, so another build must be given the same one.
    pub names_program: bool,
}

impl Written {
    /// The state of a file that differs from one run to the next.
    const VARIES: &str = "varies";
    /// It stands for all files that are not listed, if their names vary. No real path begins with a slash.
    const OTHERS: &str = "/other files";

    pub fn file(&self, path: &str) -> Option<&WrittenFile> {
        self.files.iter().find(|file| file.path == path)
    }

    /// The paths that are not compared.
    pub fn varying(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| file.state == Self::VARIES).map(|file| file.path.as_str())
    }

    /// The paths at which a run contradicts what is stable.
    pub fn differences<'a>(&'a self, run: &'a Written) -> Vec<&'a str> {
        let differs = |file: &&WrittenFile| match run.file(&file.path) {
            Some(now) => file.state != Self::VARIES && file.state != now.state,
            None => file.path != Self::OTHERS,
        };
        let is_new = |file: &&WrittenFile| self.file(&file.path).is_none() && self.file(Self::OTHERS).is_none();
        self.files.iter().filter(differs).chain(run.files.iter().filter(is_new)).map(|file| &*file.path).collect()
    }

    pub fn allows(&self, run: &Written) -> bool {
        self.differences(run).is_empty()
    }

    /// Less whatever another run under the same conditions contradicts.
    pub fn weakened_by(self, run: &Written) -> Self {
        let varying = |path: &str| WrittenFile { path: path.into(), state: Self::VARIES.into(), lines: Vec::new() };
        let mut weakened = self.clone();
        for path in self.differences(run) {
            let is_in_both = self.file(path).is_some() && run.file(path).is_some();
            let unsure = if is_in_both { path } else { Self::OTHERS };
            weakened.files.retain(|file| file.path != path && file.path != unsure);
            weakened.files.push(varying(unsure));
        }
        weakened.files.sort_by(|one, other| one.path.cmp(&other.path));
        weakened
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From words such as `path=state`.
    fn run(files: &str) -> Written {
        let file =
            |(path, state): (&str, &str)| WrittenFile { path: path.into(), state: state.into(), lines: Vec::new() };
        Written {
            files: files.split(' ').flat_map(|word| word.split_once('=')).map(file).collect(),
            names_program: false,
        }
    }

    #[test]
    fn a_missing_a_changed_and_a_new_file_all_differ() {
        assert_eq!(run("a=1 b=1 c=1").differences(&run("b=2 c=1 d=1")), ["a", "b", "d"]);
    }

    #[test]
    fn what_varies_leaves_the_other_files_to_compare() {
        let by_content = run("log=1 result=1").weakened_by(&run("log=2 result=1"));
        assert!(by_content.allows(&run("log=3 result=1")));
        assert_eq!(by_content.differences(&run("new=1 result=2")), ["log", "result", "new"]);
        let by_name = run("result=1 tmp1=1").weakened_by(&run("result=1 tmp2=1"));
        assert_eq!(by_name.differences(&run("result=2 tmp3=1")), ["result"]);
    }
}
