//! The calls in which a thread may block, and what each waits for.

use crate::{
    files::{Files, POLLIN},
    linux::{Answer, EAGAIN, Failure, UNSUPPORTED, load_int, load_words, require},
    world::{SECOND, World},
};

const FUTEX_COMMAND: u64 = 0x7f;
const FUTEX_WAIT: u64 = 0;
const FUTEX_WAIT_BITSET: u64 = 9;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Awaited {
    /// Of one descriptor, which may be an epoll set.
    Input(u64),
    Poll {
        list: u64,
        count: u32,
    },
    Select {
        count: u32,
        sets: [u64; 3],
    },
    /// A word in memory that no longer has this value.
    Change {
        address: u64,
        value: u32,
    },
    /// Only its deadline.
    Nothing,
    /// The thread is new.
    FirstTurn,
    /// The thread has ended.
    Never,
}

#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub awaited: Awaited,
    /// On the run's own clock.
    pub deadline: Option<u64>,
}

/// read, readv, recvfrom, recvmsg, recvmmsg
pub(super) fn is_read(number: u64) -> bool {
    matches!(number, 0 | 19 | 45 | 47 | 299)
}

/// With accept and accept4.
pub(super) fn takes_input(number: u64) -> bool {
    is_read(number) || matches!(number, 43 | 288)
}

pub(super) fn read_flags(number: u64, arguments: [u64; 6]) -> u64 {
    match number {
        45 | 299 => arguments[3],
        47 => arguments[2],
        _ => 0,
    }
}

impl Awaited {
    pub(super) fn of(number: u64, [first, second, third, fourth, ..]: [u64; 6]) -> Option<Self> {
        Some(match number {
            _ if takes_input(number) => Self::Input(first),
            // epoll_wait, epoll_pwait, epoll_pwait2
            232 | 281 | 441 => Self::Input(first),
            // poll, ppoll; select, pselect6
            7 | 271 if second as u32 > 0 => Self::Poll { list: first, count: second as u32 },
            23 | 270 if first as u32 > 0 && [second, third, fourth] != [0; 3] => {
                Self::Select { count: first as u32, sets: [second, third, fourth] }
            }
            202 if matches!(second & FUTEX_COMMAND, FUTEX_WAIT | FUTEX_WAIT_BITSET) => {
                Self::Change { address: first, value: third as u32 }
            }
            // With pause, nanosleep, rt_sigtimedwait, rt_sigsuspend and clock_nanosleep.
            7 | 271 | 23 | 270 | 34 | 35 | 128 | 130 | 230 => Self::Nothing,
            _ => return None,
        })
    }

    pub(super) fn is_input(self) -> bool {
        matches!(self, Self::Input(_) | Self::Poll { .. } | Self::Select { .. })
    }

    pub(super) fn is_over_in_memory(self) -> bool {
        self == Self::FirstTurn || matches!(self, Self::Change { address, value } if load_int(address) != value)
    }

    pub(super) fn has_events(self, files: &Files) -> Result<bool, Failure> {
        Ok(match self {
            Self::Input(descriptor) => files.events(descriptor, POLLIN)? != 0,
            Self::Poll { list, count } => files.poll(list, count, |_, _| Ok(0))? > 0,
            Self::Select { count, sets } => files.select(count, sets, |_, _| Ok(0))? > 0,
            _ => false,
        })
    }
}

/// The result of a call that has waited for nothing but time.
pub(super) fn time_out(number: u64) -> Answer {
    const RT_SIGTIMEDWAIT: u64 = 128;
    if number == RT_SIGTIMEDWAIT { Err(Failure::Errno(EAGAIN)) } else { Ok(0) }
}

/// When a call that does nothing but wait times out, if it does.
pub(super) fn deadline(world: &World, number: u64, arguments: [u64; 6]) -> Result<Option<u64>, Failure> {
    const FUTEX_CLOCK_REALTIME: u64 = 256;
    const TIMER_ABSTIME: u64 = 1;
    const MONOTONIC: i32 = 1;
    let time = |index: usize, unit: u64| {
        let [seconds, fraction] = Some(arguments[index]).filter(|&address| address != 0).map(load_words)?;
        Some(require(seconds < 1 << 32 && fraction < SECOND / unit).map(|()| seconds * SECOND + fraction * unit))
    };
    let milliseconds = |index: usize| u64::try_from(arguments[index] as i32).ok().map(|count| Ok(count * 1_000_000));
    let (time, clock) = match number {
        7 => (milliseconds(2), None),
        232 | 281 => (milliseconds(3), None),
        23 => (time(4, 1000), None),
        270 => (time(4, 1), None),
        35 => (time(0, 1).or(Some(Err(UNSUPPORTED))), None),
        128 | 271 => (time(2, 1), None),
        441 => (time(3, 1), None),
        230 => (time(2, 1), (arguments[1] & TIMER_ABSTIME != 0).then_some(arguments[0] as i32)),
        202 if arguments[1] & FUTEX_COMMAND == FUTEX_WAIT => (time(3, 1), None),
        202 => (time(3, 1), Some(if arguments[1] & FUTEX_CLOCK_REALTIME == 0 { MONOTONIC } else { 0 })),
        _ => (None, None),
    };
    let on_runs_clock =
        |time: u64| clock.map_or(world.elapsed + time, |clock| time.saturating_sub(world.origin(clock)));
    Ok(time.transpose()?.map(on_runs_clock))
}
