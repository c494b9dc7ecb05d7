//! Asks git which lines differ from a revision.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use spandrel_core::focus::{Change, ChangedFile};

use crate::terminal::printable;

/// The user's configuration must neither change the format nor start other programs.
const DIFF: &str = "-c core.quotePath=false diff --unified=0 --inter-hunk-context=0 --find-renames --no-color \
    --no-ext-diff --no-textconv --no-relative --no-prefix";

/// Compares the working tree that holds the current folder, or else the one that holds `program`.
pub(crate) fn changed_since(revision: &str, program: &Path) -> Result<Change> {
    let option = format!("--changed-since {}", printable(revision));
    let top_of = |folder: &Path| git(folder, &["rev-parse", "--show-toplevel"]).context(option.clone());
    let root = match (top_of(Path::new("."))?, top_of(program.parent().unwrap_or(program))?) {
        (Ok(root), _) | (_, Ok(root)) => root,
        (Err(said), _) => bail!("{option}: run this inside the program's git repository ({said})"),
    };
    let commit = format!("{revision}^{{commit}}");
    let commit = git(root.as_ref(), &["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])?
        .map_err(|_| anyhow!("{option}: git knows no such revision in {}; see `git log`", printable(&root)))?;
    let arguments: Vec<_> = DIFF.split_whitespace().chain([&commit, "--"]).collect();
    let files = parse(&git(root.as_ref(), &arguments)?.map_err(|said| anyhow!("{option}: {said}"))?);
    if files.is_empty() {
        bail!("{option}: no tracked file has changed since then; name an earlier revision, or `git add` new files");
    }
    Ok(Change { revision: revision.into(), root, files })
}

/// Its output, or else the first line of its complaint.
fn git(folder: &Path, arguments: &[&str]) -> Result<Result<String, String>> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|error| anyhow!("cannot run git ({error}); install it, or use --focus"))?;
    Ok(match output.status.success() {
        true => Ok(String::from_utf8_lossy(output.stdout.strip_suffix(b"\n").unwrap_or_default()).into_owned()),
        false => Err(printable(output.stderr.split(|byte| *byte == b'\n').next().unwrap_or_default())),
    })
}

fn parse(diff: &str) -> Vec<ChangedFile> {
    let mut files: Vec<ChangedFile> = Vec::new();
    // An added line may itself begin with `++ `, so names are taken only before a file's first hunk.
    let mut is_header = false;
    for line in diff.split('\n') {
        is_header |= line.starts_with("diff --git ");
        if let Some(path) = line.strip_prefix("+++ ").filter(|_| is_header) {
            files.push(ChangedFile { path: path.trim_end_matches('\t').into(), ..ChangedFile::default() });
            is_header = false;
        } else if let (Some((first, count)), Some(file)) = (new_lines(line), files.last_mut()) {
            file.lines.extend(first..first.saturating_add(count));
            file.cuts.extend((count == 0).then_some(first));
        }
    }
    files.retain(|file| file.path != "/dev/null");
    files
}

/// The first line and the count in a hunk's header, such as `@@ -7 +7,2 @@`.
fn new_lines(header: &str) -> Option<(u32, u32)> {
    let range = header.strip_prefix("@@ -")?.split(' ').nth(1)?.strip_prefix('+')?;
    let (first, count) = range.split_once(',').unwrap_or((range, "1"));
    Some((first.parse().ok()?, count.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hunks_become_lines_and_cuts() {
        let diff = "diff --git a b.c a b.c\n--- a b.c\t\n+++ a b.c\t\n@@ -3 +3,2 @@ f\n-x\n+++ y;\n+z\n@@ -9,2 +9,0 @@\n-p\n-q\n\
            @@ -20,0 +21 @@\n+r\ndiff --git gone.c gone.c\n--- gone.c\n+++ /dev/null\n@@ -1 +0,0 @@\n-s";
        assert_eq!(parse(diff), [ChangedFile { path: "a b.c".into(), lines: vec![3, 4, 21], cuts: vec![9] }]);
    }
}
