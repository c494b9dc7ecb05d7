//! What a folder is copied without, unless it is named by itself.

use std::path::{Path, PathBuf};

use crate::folder::Folder;

/// They hold a project's whole history, and often credentials, which would go into every alarm.
const VERSION_CONTROL: [&str; 8] = [".git", ".hg", ".svn", ".bzr", ".jj", ".pijul", "_darcs", "CVS"];

#[derive(Default)]
pub(super) struct LeftOut(Vec<PathBuf>);

impl LeftOut {
    /// Whether `path` is to be left out. An output folder would be journaled inside itself at each start.
    pub(super) fn takes(&mut self, path: &Path) -> bool {
        let is_history = path.file_name().is_some_and(|name| VERSION_CONTROL.iter().any(|other| name == *other));
        self.0.extend(is_history.then(|| path.to_owned()));
        is_history || Folder::is_output(path)
    }

    pub(super) fn note(&self) -> Option<String> {
        let (first, others) = self.0.split_first()?;
        let more = if others.is_empty() { String::new() } else { format!(", like {} more of its kind", others.len()) };
        Some(format!("{0} is left out{more}; if the program needs it, add --with {0}", first.display()))
    }
}
