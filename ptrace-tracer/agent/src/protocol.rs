//! What the tracer and the agent share: a file that the agent maps, and two pipes by which they take turns.
//!
//! Everything in the file is 64-bit words. A list is its count and then its items. Bytes are their count and then
//! themselves, padded to a whole word.

use core::ops::Range;

pub const CODE: Range<u64> = 0x2f00_0000_0000..0x2f00_0004_0000;
pub const DATA: Range<u64> = 0x2f00_0010_0000..0x2f00_0c00_0000;
/// Where the shared file is mapped. The agent can only read the request.
pub const SHARED: u64 = 0x2f00_8000_0000;
/// All that is the agent's.
pub const OWN_MEMORY: Range<u64> = CODE.start..0x2f01_0000_0000;

/// Where the process goes, once, with a `Setup` as its request.
pub const START: u64 = CODE.start;
/// Where a system call goes in place of the kernel, with its return address in `rcx`.
pub const HOOK: u64 = CODE.start + 16;

/// The places in the shared file. The first word is the serial number of a run that is to be given up.
pub const OVERDUE: u64 = 0;
pub const REQUEST: Range<u64> = 8..17 << 20;
/// The serial number of the run that is under way.
pub const PROGRESS: u64 = REQUEST.end;
pub const REPLY: u64 = PROGRESS + 8;
pub const OUTCOMES: u64 = REPLY + Reply::BYTES;
/// The streams and files that were to be kept, one after another.
pub const OUTPUT: Range<u64> = REQUEST.end + (64 << 10)..REQUEST.end + (2 << 20);
pub const SHARED_BYTES: u64 = OUTPUT.end;

pub const MAX_RUNS: usize = 1024;
pub const MAX_TEST_FILES: usize = 16;
pub const MAX_PATH_BYTES: usize = 255;
pub const MAX_REGIONS: usize = 1024;
/// A larger mapping does not keep its pages between runs: it is mostly untouched, and the kernel knows which part.
pub const LARGEST_KEPT_MAPPING: u64 = 2 << 20;
pub const MAX_GAPS: usize = 64;
pub const MAX_SEEN_FILES: usize = 64;
pub const MAX_DESCRIPTORS: usize = 256;
pub const MAX_THREADS: usize = 256;
pub const MAX_QUEUES: usize = 64;
pub const NO_DEADLINE: u64 = u64::MAX;
pub const RANDOM_BYTES: usize = 4096;
/// Sent with `OVERDUE`. It is SIGURG.
pub const OVERDUE_SIGNAL: i32 = 23;

/// A fixed number of words.
pub trait Record: Sized {
    const BYTES: u64;
    fn write(&self, put: impl FnMut(u64));
    fn read(next: impl FnMut() -> u64) -> Self;
}

macro_rules! records {
    ($($(#[$note:meta])* $name:ident { $($(#[$field_note:meta])* $field:ident,)* })*) => {$(
        $(#[$note])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name { $($(#[$field_note])* pub $field: u64,)* }

        impl $name {
            pub const ZERO: Self = Self { $($field: 0,)* };
        }

        impl Record for $name {
            const BYTES: u64 = size_of::<Self>() as u64;

            fn write(&self, mut put: impl FnMut(u64)) {
                $(put(self.$field);)*
            }

            fn read(mut next: impl FnMut() -> u64) -> Self {
                Self { $($field: next(),)* }
            }
        }
    )*};
}

records! {
    /// After it come the registers, the facts, lists of regions, gaps and files seen, and as bytes the working
    /// directory, the system's description and the coming random bytes. A `Server` may follow.
    Setup {
        wake_pipe,
        done_pipe,
        /// Lets a call that changes nothing past the program's filter.
        mark,
        program_break,
        break_limit,
        /// How much the break and the mappings may grow by.
        memory_cap,
        is_server,
    }
    /// In the order in which they are popped.
    Registers { rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rflags, rsp, rip, }
    /// The world as the snapshot has seen it. Times are in nanoseconds unless they say otherwise.
    Facts {
        elapsed,
        clock_step,
        uptime,
        process_id,
        parent_id,
        /// Of its process group and session.
        leader_id,
        user,
        group,
        stream_mode,
        creation_mask,
        /// The device, first inode and date that the run's own files show.
        shown_device,
        first_inode,
        file_seconds,
        /// How to tell those files.
        scratch_device,
        fresh_since_seconds,
        file_cap,
    }
    /// A private mapping of the snapshot, or with no protection a gap between such.
    Region { start, end, protection, }
    FileId { device, inode, }

    /// After it come its threads; a list of `Outsider`s; as bytes its address, the client's and what comes beside a datagram; and lists of
    /// its descriptors, its watches and the paths of its logs.
    Server {
        takes_datagrams,
        /// Its socket is a Unix one.
        is_local,
        /// It has the connection already, and has had so many messages.
        is_connected,
        sent,
        /// How many queues its channels have.
        queues,
        first_new_id,
        has_other_processes,
        /// The heap checker's code for the end of a dialogue, or 0.
        last_look,
        has_changed_ids,
        has_changed_folder,
        has_changed_root,
    }
    /// After it come its registers, its SSE registers as bytes, and the three words of its signal stack.
    Thread { id, pointer, id_word, signal_mask, deadline, }
    /// A task of another process, which goes on at its deadline or when a word of shared memory loses this value.
    Outsider { deadline, address, value, }
    /// `open` is an `Open`, which tells what the two numbers after it are. A counter's value is its position.
    Descriptor { number, open, first, second, flags, position, }
    /// An entry of an epoll set.
    Watch { set, descriptor, events, data, }

    /// After it come a list of the tests' files, each a `TestFile` and its name, and then the runs.
    Batch {
        first_serial,
        runs,
        clock_seconds,
        /// The tracer has written to the snapshot since the last batch.
        is_snapshot_changed,
        /// So many messages are to be timed, which all the runs begin with.
        timed_messages,
    }
    TestFile { device, inode, mode, }
    /// After it come its patches, each an address and bytes, and then the bytes of stdin and of each file. A
    /// server's has its request in the place of files, and as bytes a word for the end of each message.
    Run { patches, stdin_is_pipe, keeps_stdout, keeps_stderr, keeps_files, }

    /// A batch ends early with a run that is overdue, or that fills half of the room for output.
    Reply {
        runs,
        /// The address past a `syscall` instruction that had to be trapped, or 0, and the call's number.
        trapped_site,
        trapped_call,
        output_bytes,
        /// What the timed messages have taken in all.
        prefix_time,
    }
    Outcome {
        /// 0 if the run has exited, and else a `Decline`.
        decline,
        /// The exit status, a call's number or a trap's address.
        detail,
        /// Of the streams that were kept.
        stdout_bytes,
        stderr_bytes,
        /// Of the `LeftFile`s that follow those.
        listing_bytes,
        seal,
    }
    /// After it come its name and its content, with no padding. The mode is 0 if the name has no file.
    LeftFile { mode, name_bytes, content_bytes, }
}

impl Outcome {
    /// A check against stray writes by the program.
    pub fn seal_for(&self, serial: u64) -> u64 {
        [self.decline, self.detail, self.stdout_bytes, self.stderr_bytes, self.listing_bytes, serial]
            .into_iter()
            .fold(SHARED, |seal, word| (seal.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

/// What a server has open at its snapshot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Open {
    /// Any use of it ends the run.
    Unknown,
    /// Of the descriptor that is given.
    Duplicate,
    /// The standard stream that is given.
    Stream,
    Null,
    Random,
    /// The process keeps this one, and reads it with positions of its own.
    File,
    /// A file that is only written.
    Log,
    Listener,
    Connection,
    /// An end of a pipe or a socket pair, by the queues that it reads and writes. They count from 1.
    Channel,
    Counter,
    Epoll,
    /// Nothing comes from it in a run.
    Quiet,
}

impl Open {
    pub(crate) fn decode(word: u64) -> Self {
        use Open::*;
        let all = [Duplicate, Stream, Null, Random, File, Log, Listener, Connection, Channel, Counter, Epoll, Quiet];
        all.into_iter().find(|one| *one as u64 == word).unwrap_or(Unknown)
    }
}

/// Why a run was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decline {
    Trap = 1,
    Fault,
    Overdue,
    Call,
    /// It needs more memory, files or output than the agent has room for.
    NoRoom,
    /// Another process of the server would have a part in it.
    Tasks,
}

impl Decline {
    pub fn decode(word: u64) -> Option<Self> {
        [Self::Trap, Self::Fault, Self::Overdue, Self::Call, Self::NoRoom, Self::Tasks]
            .into_iter()
            .find(|one| *one as u64 == word)
    }
}
