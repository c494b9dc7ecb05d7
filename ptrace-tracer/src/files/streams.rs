//! The program's stdin, stdout and stderr: files in memory whose positions we share with it.

use std::{
    fs::File,
    io::{self, Seek, Write},
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd},
        unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    },
    path::Path,
};

use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::memfd::{MFdFlags, memfd_create},
};

use crate::confine::caps;

/// A file's device and inode number.
pub(crate) type FileId = (u64, u64);

pub(crate) fn file_id(metadata: &std::fs::Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub(crate) struct Streams {
    stdin_writer: File,
    /// The program's ends, by descriptor number.
    files: [File; 3],
    pub ids: [FileId; 3],
    /// A run changed their flags.
    pub flags_changed: bool,
}

impl Streams {
    pub(crate) fn new() -> io::Result<Self> {
        let in_memory = |name| memfd_create(name, MFdFlags::MFD_CLOEXEC).map(File::from);
        let stdin_writer = in_memory("stdin")?;
        let stdin = File::open(format!("/proc/self/fd/{}", stdin_writer.as_raw_fd()))?;
        let files = [stdin, in_memory("stdout")?, in_memory("stderr")?];
        let id = |index: usize| files[index].metadata().map(|metadata| file_id(&metadata));
        Ok(Self { ids: [id(0)?, id(1)?, id(2)?], stdin_writer, files, flags_changed: false })
    }

    pub(crate) fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        self.files.each_ref().map(File::as_fd)
    }

    pub(crate) fn reset(&mut self, stdin: &[u8]) -> io::Result<()> {
        self.stdin_writer.write_all_at(stdin, 0)?;
        self.stdin_writer.set_len(stdin.len() as u64)?;
        self.files[1..].iter().try_for_each(|output| output.set_len(0))?;
        self.files.iter_mut().try_for_each(File::rewind)?;
        if std::mem::take(&mut self.flags_changed) {
            self.files.iter().try_for_each(|file| fcntl(file, FcntlArg::F_SETFL(OFlag::empty())).map(drop))?;
        }
        Ok(())
    }

    pub(crate) fn are_untouched(&self) -> bool {
        !self.flags_changed && self.files[1..].iter().all(|output| output.metadata().is_ok_and(|file| file.len() == 0))
    }

    pub(crate) fn is_output_full(&self) -> bool {
        self.files[1..].iter().any(|output| output.metadata().is_ok_and(|file| file.len() >= caps::FILE_BYTES))
    }

    /// Of stdout and stderr.
    pub(crate) fn output_lengths(&self) -> [u64; 2] {
        [1, 2].map(|index| self.files[index].metadata().map_or(0, |file| file.len()))
    }

    pub(crate) fn is_stdin_at_start(&self) -> bool {
        (&self.files[0]).stream_position().is_ok_and(|position| position == 0)
    }

    pub(crate) fn stdout(&self) -> io::Result<Vec<u8>> {
        contents(&self.files[1])
    }

    pub(crate) fn replace_stdout(&self, bytes: &[u8]) -> io::Result<()> {
        self.files[1].set_len(0)?;
        self.files[1].write_all_at(bytes, 0)
    }

    pub(crate) fn stderr(&self) -> io::Result<Vec<u8>> {
        contents(&self.files[2])
    }
}

fn contents(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

/// Our end of a pipe that is the program's stdin.
pub(crate) struct StdinPipe<'a> {
    /// Closed once all is written, so that the program meets the end.
    pipe: Option<File>,
    rest: &'a [u8],
    pub id: FileId,
}

impl<'a> StdinPipe<'a> {
    /// `end` names either end of the pipe, under /proc. It is opened to read too, so that we never get a SIGPIPE.
    pub(crate) fn open(end: &Path, bytes: &'a [u8]) -> io::Result<Self> {
        let pipe = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(end)?;
        let mut stdin = Self { id: file_id(&pipe.metadata()?), pipe: Some(pipe), rest: bytes };
        stdin.top_up();
        Ok(stdin)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.pipe.is_none()
    }

    pub(crate) fn top_up(&mut self) {
        if let Some(pipe) = &mut self.pipe {
            self.rest = &self.rest[pipe.write(self.rest).unwrap_or(0)..];
            self.pipe.take_if(|_| self.rest.is_empty());
        }
    }
}
