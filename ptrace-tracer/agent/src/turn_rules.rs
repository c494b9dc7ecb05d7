//! When a server is spoken to, and when its run ends. The tracer and the agent both go by this.

/// How many waits may time out: while a server does not watch its port or is stuck; while it leaves a message unread;
/// and while it keeps the connection open after our half-close.
pub const LONG_PATIENCE: u32 = 1000;
const UNREAD_PATIENCE: u32 = 32;
const OPEN_PATIENCE: u32 = 2;
/// The task that has read a message may sleep this often before the next is sent.
pub const NAPS: u32 = 16;
/// A task that looks this often for input, with no wait in between, is waiting for it.
pub const LOOKS_OF_A_WAIT: u32 = 1024;
/// `sendmmsg` sends no more, and `recvmmsg` takes one.
pub const MAX_SENT_AT_ONCE: u64 = 64;

/// Where a thread calls the heap checker at the end of a dialogue: aligned, and below all that is in use.
pub fn stack_of_last_look(stack_pointer: u64) -> u64 {
    (stack_pointer.wrapping_sub(256) & !15).wrapping_sub(8)
}

/// How far a dialogue has come.
#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub takes_datagrams: bool,
    /// The server has closed the connection.
    pub is_closed: bool,
    /// The server has not read since our last message or half-close.
    pub is_unheard: bool,
    pub has_half_closed: bool,
    /// Since we last spoke.
    pub reads: u32,
}

/// What the task that has last read from the connection waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadersWait {
    Input,
    /// Something else, and without a time limit.
    Endless,
    Other,
}

impl Standing {
    pub const fn new(takes_datagrams: bool) -> Self {
        Self { takes_datagrams, is_closed: false, is_unheard: false, has_half_closed: false, reads: 0 }
    }

    pub fn is_our_turn(&self) -> bool {
        !self.is_unheard && !self.is_closed && !self.has_half_closed
    }

    /// Whether a read would not wait.
    pub fn has_input(&self) -> bool {
        self.is_unheard || self.has_half_closed
    }

    pub fn note_speech(&mut self) {
        (self.is_unheard, self.reads) = (true, 0);
    }

    pub fn note_read(&mut self, only_peeks: bool) {
        self.reads = self.reads.saturating_add(1);
        self.is_unheard &= only_peeks && self.takes_datagrams;
    }

    /// Whether the task that has taken our last message has neither finished with it nor gone back for more. A server
    /// is deaf if none of its tasks waits for input.
    pub fn is_stuck(&self, reader: ReadersWait, is_deaf: impl FnOnce() -> bool) -> bool {
        match reader {
            ReadersWait::Input => false,
            _ if self.takes_datagrams => self.reads <= 1 && is_deaf(),
            _ if self.is_closed => reader == ReadersWait::Endless && is_deaf(),
            _ => true,
        }
    }

    /// How many waits may time out since we last spoke, before the run ends.
    pub fn patience(&self, is_stuck: bool) -> u32 {
        match self {
            _ if is_stuck => LONG_PATIENCE,
            Self { is_closed: true, .. } => 0,
            Self { is_unheard: true, .. } => NAPS + UNREAD_PATIENCE,
            Self { has_half_closed: true, .. } => OPEN_PATIENCE,
            _ => 0,
        }
    }
}
