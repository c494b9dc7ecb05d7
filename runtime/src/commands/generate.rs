//! `spandrel generate`: the man pages and shell completions, from the same definitions as `--help`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;
use serde_json::json;

use crate::exit::Exit;
use crate::terminal;

pub(crate) const EXAMPLES: &str = "\
Examples:
  spandrel generate ~/.local/share    where man, bash and fish look for a user's own files";

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/spandrel"),
    (Shell::Zsh, "zsh/vendor-completions/_spandrel"),
    (Shell::Fish, "fish/vendor_completions.d/spandrel.fish"),
];

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// The folder to fill, laid out like /usr/share
    share: PathBuf,
}

pub(crate) fn run(Arguments { share }: Arguments, mut command: Command, json: bool) -> Result<Exit> {
    let mut write = || {
        let pages = share.join("man/man1");
        fs::create_dir_all(&pages)?;
        clap_mangen::generate_to(command.clone(), pages)?;
        for (shell, path) in COMPLETIONS {
            let (path, mut script) = (share.join(path), Vec::new());
            clap_complete::generate(shell, &mut command, "spandrel", &mut script);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, script)?;
        }
        std::io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write into {}", share.display()))?;
    if json {
        terminal::result(json!({ "output": share.to_string_lossy() }));
    }
    Ok(Exit::NothingFound)
}
