//! Whether a process has just become the program that the user has named.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::files::identity;
use crate::{initial_stack::InitialStack, kernel::Tid};

pub(super) struct Execution {
    /// Absolute, with its links as they are: some programs go by their name.
    pub program: PathBuf,
    pub args: Vec<Vec<u8>>,
    pub is_script: bool,
}

impl Execution {
    /// For a task that is stopped after its `execve`.
    pub(super) fn if_of(name: &Path, tid: Tid) -> io::Result<Option<Self>> {
        let given = InitialStack::read(tid, tid.registers()?.rsp)?.value(libc::AT_EXECFN);
        let given = given.and_then(|address| tid.read_string(address, libc::PATH_MAX as usize)).unwrap_or_default();
        let (folder, running) = (tid.proc_path("cwd").read_link()?, tid.proc_path("exe").read_link()?);
        let locate = |path: &[u8]| match folder.join(OsStr::from_bytes(path)).components().collect::<PathBuf>() {
            path if path.starts_with("/proc") || path.starts_with("/dev/fd") => running.clone(),
            path => path,
        };
        let (program, mut args) = (locate(&given), strings(tid, "cmdline")?);
        let is_script = identity(&program) != identity(&tid.proc_path("exe"));
        if is_script && is_named(name, &program) {
            // The kernel has put the interpreter and its option before the script.
            let own = args.iter().skip(1).position(|arg| *arg == given).map_or(args.len(), |index| index + 2);
            return Ok(Some(Self { program, args: args.split_off(own), is_script }));
        }
        let program = args.first().filter(|_| is_script).map_or(program, |interpreter| locate(interpreter));
        let is_wanted = is_named(name, &program) || is_named(name, &running);
        Ok(is_wanted.then(|| Self { program, args: args.into_iter().skip(1).collect(), is_script: false }))
    }
}

/// A list in /proc, each of whose entries ends in a NUL.
pub(super) fn strings(tid: Tid, list: &str) -> io::Result<Vec<Vec<u8>>> {
    let bytes = fs::read(tid.proc_path(list))?;
    Ok(bytes.split_inclusive(|byte| *byte == 0).map(|entry| entry.strip_suffix(&[0]).unwrap_or(entry).into()).collect())
}

/// In a tree that libtool has built, `DIR/NAME` is a script that starts `DIR/.libs/NAME` or `DIR/.libs/lt-NAME`.
fn is_named(name: &Path, program: &Path) -> bool {
    let plain = name.file_name().unwrap_or_default();
    let relinked = OsString::from_iter(["lt-".as_ref(), plain]);
    if name.as_os_str() == plain {
        return program.file_name().is_some_and(|own| own == plain || own == relinked);
    }
    let (built, file) = (name.with_file_name(".libs"), identity(program));
    file.is_some() && [name, &built.join(plain), &built.join(relinked)].iter().any(|path| identity(path) == file)
}
