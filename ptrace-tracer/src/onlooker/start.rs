//! One start of the wanted program: what it is given, and what it and its children take in.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    io,
    os::unix::{ffi::OsStrExt, fs::FileTypeExt},
    path::{Path, PathBuf},
};

use libc::*;
use spandrel_core::system_test::Variable;

use super::{
    Seen,
    files::{Content, Files, Identity, TouchedFile, Use, identity, read_regular},
    program_name::{Execution, strings},
};
use crate::{
    kernel::{Tid, procfs, word},
    syscall::Call,
};

const SPLICED: &str = "it takes a pipe's bytes with splice, which does not show them";

#[derive(Default)]
pub struct ProgramStart {
    pub program: PathBuf,
    pub args: Vec<Vec<u8>>,
    /// The working directory that it began in.
    pub folder: PathBuf,
    pub variables: Vec<Variable>,
    /// The names that it gave to `getenv`.
    pub asked_for: BTreeSet<Vec<u8>>,
    /// Empty unless it was read. Of a pipe, only what was read. What is typed at a terminal is not taken.
    pub stdin: Vec<u8>,
    pub stdin_is_pipe: bool,
    /// By absolute path, without `.` and `..`. The libraries that the loader looks for are not among them.
    pub files: BTreeMap<PathBuf, TouchedFile>,
}

enum Stdin {
    File { identity: Identity, position: u64 },
    Pipe(Identity),
    Other,
}

pub(super) struct Recorder {
    start: ProgramStart,
    is_script: bool,
    is_wrapper: bool,
    stdin: Stdin,
    stdin_content: Content,
    files: Files,
}

impl Recorder {
    pub(super) fn new(tid: Tid, Execution { program, args, is_script }: Execution) -> io::Result<Self> {
        let variable = |text: Vec<u8>| {
            let equals = text.iter().position(|byte| *byte == b'=').filter(|equals| *equals > 0)?;
            Some(Variable { name: text[..equals].into(), value: text[equals + 1..].into() })
        };
        let variables = strings(tid, "environ")?.into_iter().filter_map(variable).collect();
        let path = tid.descriptor_path(0);
        let stdin = match path.metadata().ok().map(|file| file.file_type()).zip(identity(&path)) {
            Some((kind, identity)) if kind.is_file() => {
                Stdin::File { identity, position: procfs::file_position(tid, 0).unwrap_or(0) }
            }
            Some((kind, identity)) if kind.is_fifo() || kind.is_socket() => Stdin::Pipe(identity),
            _ => Stdin::Other,
        };
        let folder = tid.proc_path("cwd").read_link()?;
        let start = ProgramStart { program, args, folder, variables, ..ProgramStart::default() };
        Ok(Self { start, is_script, is_wrapper: false, stdin, stdin_content: Content::Unread, files: Files::default() })
    }

    /// A script that starts another program of its own name only stands for that.
    pub(super) fn note_inner_start(&mut self, inner: &Execution) {
        self.is_wrapper |= self.is_script && inner.program != self.start.program;
    }

    pub(super) fn note_getenv(&mut self, name: Vec<u8>) {
        self.start.asked_for.insert(name);
    }

    pub(super) fn before(&mut self, call: &Call, is_by_loader: bool) {
        for (order, &index) in call.path_indices().iter().enumerate() {
            let is_link_text = order == 0 && matches!(call.number, SYS_symlink | SYS_symlinkat);
            let Some(name) = call.path_at(index).filter(|name| !name.is_empty() && !is_link_text) else { continue };
            // A plug-in that an argument names is an input.
            if !is_by_loader || self.start.args.iter().any(|arg| arg.ends_with(&name)) {
                self.touch(call, index, Path::new(OsStr::from_bytes(&name)), use_of(call, order));
            }
        }
        if let (Stdin::File { identity: stdin, position }, Content::Unread) = (&self.stdin, &self.stdin_content)
            && let Some(source) = source_of(call).map(|descriptor| call.tid.descriptor_path(descriptor))
            && identity(&source) == Some(*stdin)
        {
            self.stdin_content = read_regular(&source, *position).map_or_else(Content::Missed, Content::Read);
        }
    }

    fn touch(&mut self, call: &Call, index: usize, name: &Path, how: Use) {
        let Ok(from) =
            call.start_folder(index).read_link().or_else(|error| name.has_root().then(PathBuf::new).ok_or(error))
        else {
            return;
        };
        let path = from.join(name);
        let descriptor = ["/dev/fd", "/proc/self/fd"].iter().find_map(|own| path.strip_prefix(own).ok());
        let reachable = match descriptor.and_then(|number| number.to_str()?.parse().ok()) {
            Some(descriptor @ 3..) => call.tid.descriptor_path(descriptor),
            _ if path.starts_with("/dev/shm") => path.clone(),
            _ if ["/dev", "/proc", "/sys"].iter().any(|made_up| path.starts_with(made_up)) => return,
            _ => path.clone(),
        };
        self.files.touch(&path, &reachable, Some(name).filter(|_| name.has_root() || from == self.start.folder), how);
    }

    pub(super) fn after(&mut self, call: &Call, result: i64) {
        let Some(descriptor) = source_of(call).filter(|_| result > 0 && call.number != SYS_mmap) else { return };
        let Some(source) = identity(&call.tid.descriptor_path(descriptor)) else { return };
        let content = match self.stdin {
            Stdin::Pipe(stdin) if stdin == source => Some(&mut self.stdin_content),
            _ => self.files.pipe(source),
        };
        let Some(content) = content else { return };
        match call.number {
            SYS_read | SYS_recvfrom => content.append(&call.tid.read(call.arguments[1], result as usize)),
            SYS_readv | SYS_preadv2 => {
                let mut left = result as usize;
                for piece in call.tid.read(call.arguments[1], 16 * call.arguments[2] as usize).chunks_exact(16) {
                    let length = left.min(word(piece, 8) as usize);
                    content.append(&call.tid.read(word(piece, 0), length));
                    left -= length;
                }
            }
            _ => *content = Content::Missed(SPLICED),
        }
    }

    pub(super) fn finish(self) -> Option<Seen> {
        let (stdin, stdin_is_pipe) = match self.stdin_content {
            _ if self.is_wrapper => return None,
            Content::Missed(reason) => return Some(Seen::Missed(reason)),
            Content::Read(bytes) => (bytes, matches!(self.stdin, Stdin::Pipe(_))),
            Content::Unread => (Vec::new(), false),
        };
        let start = |files| Seen::Start(ProgramStart { stdin, stdin_is_pipe, files, ..self.start });
        Some(self.files.finish().map_or_else(Seen::Missed, start))
    }
}

/// The descriptor that a call takes bytes from.
fn source_of(call: &Call) -> Option<i32> {
    match call.number {
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_recvfrom | SYS_splice
        | SYS_copy_file_range => Some(call.int(0)),
        SYS_sendfile => Some(call.int(1)),
        SYS_mmap => Some(call.int(4)),
        _ => None,
    }
}

/// What a call does to the first or the second of its paths.
fn use_of(call: &Call, order: usize) -> Use {
    match call.number {
        SYS_open | SYS_openat | SYS_creat => {
            let (flags, access) = (call.open_flags(), call.open_flags() & O_ACCMODE);
            Use { reads: access != O_WRONLY && flags & (O_TRUNC | O_PATH) == 0, changes: access != O_RDONLY }
        }
        SYS_execve | SYS_execveat => Use { reads: true, changes: false },
        // It may be read under its new name.
        SYS_rename | SYS_renameat | SYS_renameat2 | SYS_link | SYS_linkat => Use { reads: order == 0, changes: true },
        SYS_unlink | SYS_unlinkat | SYS_truncate => Use { reads: false, changes: true },
        _ => Use::default(),
    }
}
