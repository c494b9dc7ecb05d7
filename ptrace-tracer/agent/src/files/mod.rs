//! The program's files. The streams, the test's files and those that a run creates exist only here, in memory. All
//! others are the machine's, and are only read.

mod changes;
mod channels;
mod contents;
mod descriptors;
mod dialogue;
mod events;
mod inherited;
mod names;
mod path;
mod sockets;
mod status;
mod transfer;

use crate::{
    linux::{Answer, syscall},
    list::List,
    protocol::{Facts, FileId, MAX_SEEN_FILES, MAX_TEST_FILES, Run, TestFile},
    reader::{Bytes, Reader},
};
use channels::Queues;
use contents::{Buffers, File, MAX_FILES};
pub(crate) use descriptors::Kind;
use descriptors::{Descriptors, O_RDWR};
use dialogue::Dialogue;
pub(crate) use events::POLLIN;
use names::Name;
use path::Path;

const FIFO_MODE: u64 = 0o10600;
/// The file that holds a server's replies.
const REPLIES: usize = 3;

pub(crate) struct Files {
    descriptors: Descriptors,
    is_servers: bool,
    /// These five are a server's.
    inherited: Descriptors,
    /// What is written to them is thrown away, so from then on they must not be looked at. They go by their paths,
    /// since a new start of the server makes new files.
    logs: List<Path, MAX_SEEN_FILES>,
    has_logged: bool,
    queues: Queues,
    pub dialogue: Dialogue,
    /// The streams come first, then the test's files.
    files: List<File, MAX_FILES>,
    buffers: Buffers,
    names: List<Name, { 2 * MAX_FILES }>,
    test_files: List<(TestFile, Path), MAX_TEST_FILES>,
    /// The run's own files in the order in which it first looked at them, which gives their inode numbers.
    seen: List<FileId, { MAX_SEEN_FILES + MAX_FILES }>,
    seen_by_snapshot: usize,
    /// The name that the program has for its working directory.
    folder: Path,
    facts: Facts,
    mark: u64,
    creation_mask: u64,
    creations: u32,
}

impl Files {
    pub(crate) const fn new() -> Self {
        Self {
            descriptors: Descriptors::new(),
            is_servers: false,
            inherited: Descriptors::new(),
            logs: List::new(),
            has_logged: false,
            queues: Queues::new(),
            dialogue: Dialogue::new(),
            files: List::new(),
            buffers: Buffers::new(),
            names: List::new(),
            test_files: List::new(),
            seen: List::new(),
            seen_by_snapshot: 0,
            folder: Path::EMPTY,
            facts: Facts::ZERO,
            mark: 0,
            creation_mask: 0,
            creations: 0,
        }
    }

    pub(crate) fn set_up(&mut self, facts: Facts, mark: u64, request: &mut Reader) {
        request.list(&mut self.seen);
        (self.facts, self.mark, self.seen_by_snapshot) = (facts, mark, self.seen.len());
        self.folder = Path::from(request.bytes());
    }

    pub(crate) fn begin_batch(&mut self, request: &mut Reader) {
        self.test_files.clear();
        for _ in 0..request.word() {
            let file = (request.record(), Path::from(request.bytes()));
            self.test_files.push(file).expect("the tracer keeps to the protocol's limits");
        }
    }

    pub(crate) fn begin_run(&mut self, run: &Run, request: &mut Reader) {
        self.descriptors.close_all();
        self.files.clear();
        self.names.clear();
        self.seen.truncate(self.seen_by_snapshot);
        (self.creation_mask, self.creations) = (self.facts.creation_mask, 0);
        let stream = |data| File::new(FileId::ZERO, self.facts.stream_mode, 0, data);
        let output = |is_kept: u64| File { is_kept: is_kept != 0, ..stream(Bytes::NONE) };
        let (stdin, kind) = match run.stdin_is_pipe {
            0 => (stream(request.bytes()), Kind::Memory(0)),
            _ => (File::new(FileId { device: 0, inode: 1 }, FIFO_MODE, 1, request.bytes()), Kind::Pipe(0)),
        };
        let streams = [
            (stdin, kind, 0),
            (output(if self.is_servers { 0 } else { run.keeps_stdout }), Kind::Memory(1), O_RDWR),
            (output(run.keeps_stderr), Kind::Memory(2), O_RDWR),
        ];
        for (file, kind, flags) in streams {
            self.files.push(file).ok().and(self.descriptors.open(kind, flags).ok()).expect("the tables are empty");
        }
        if self.is_servers {
            self.files.push(output(run.keeps_stdout)).expect("only the streams are there");
            (self.descriptors, self.has_logged) = (self.inherited, false);
            self.queues.begin_run(self.dialogue.server.queues as u8);
            self.dialogue.begin_run(request);
        }
        for &(TestFile { device, inode, mode }, path) in self.test_files.iter() {
            let file = self.files.push(File::new(FileId { device, inode }, mode, 1, request.bytes())).ok();
            self.names.push(Name { path, file }).expect("there is room for the test's files");
        }
    }

    /// What has been kept of stdout, for which a server's replies stand, and of stderr.
    pub(crate) fn output(&self) -> [Bytes; 2] {
        [if self.is_servers { REPLIES } else { 1 }, 2]
            .map(|stream| if self.files[stream].is_kept { self.files[stream].data } else { Bytes::NONE })
    }

    pub(crate) fn set_creation_mask(&mut self, mask: u64) -> u64 {
        core::mem::replace(&mut self.creation_mask, mask & 0o777)
    }

    /// A call that only looks at the machine's files.
    fn ask_kernel(&self, number: u64, [first, second, third, fourth]: [u64; 4]) -> Answer {
        syscall(number, [first, second, third, fourth, 0, self.mark])
    }
}
