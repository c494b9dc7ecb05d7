//! The system calls that a quick run can make, by number.

use crate::{
    files::Files,
    linux::{
        AT_FDCWD, Answer, ENOSYS, Failure, MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, UNSUPPORTED, address_of_mut,
        load_words, require, syscall,
    },
    memory::Memory,
    reader::Bytes,
    signals::Signals,
    world::World,
};

/// All that a run's calls can change.
pub(crate) struct Process {
    pub memory: Memory,
    pub files: Files,
    pub signals: Signals,
    pub world: World,
}

pub(crate) type Handler = fn(&mut Process, [u64; 6]) -> Answer;

const AT_SYMLINK_NOFOLLOW: u64 = 0x100;
const CREATE_OR_EMPTY: u64 = 0o1101;
const DATE: i32 = 0;
const PROCESSOR_TIME: i32 = 2;

pub(crate) fn bytes(address: u64, length: u64) -> Bytes {
    Bytes { address, length }
}

/// What the registers alone rule out has no handler, so that the tracer can tell a test's cost by the same rules.
pub(crate) fn handler(number: u64, arguments: [u64; 6]) -> Option<Handler> {
    (on_descriptors(number, arguments).or_else(|| on_paths(number)))
        .or_else(|| on_memory(number))
        .or_else(|| on_the_rest(number, arguments))
}

fn on_descriptors(number: u64, arguments: [u64; 6]) -> Option<Handler> {
    Some(match number {
        // read, pread64, readv
        0 => |it, [from, to, length, ..]| it.read(from, bytes(to, length), None),
        17 => |it, [from, to, length, offset, ..]| it.read(from, bytes(to, length), Some(offset)),
        19 => |it, [from, list, count, ..]| each_buffer(list, count, |buffer| it.read(from, buffer, None)),
        // write, pwrite64, writev
        1 => |it, [to, from, length, ..]| it.files.write(to, bytes(from, length), None),
        18 => |it, [to, from, length, offset, ..]| it.files.write(to, bytes(from, length), Some(offset)),
        20 => |it, [to, list, count, ..]| each_buffer(list, count, |buffer| it.files.write(to, buffer, None)),
        3 => |it, [descriptor, ..]| it.files.close(descriptor),
        436 => |it, [first, last, flags, ..]| it.files.close_range(first as u32, last as u32, flags as u32),
        5 => |it, [descriptor, to, ..]| it.files.stat(&mut it.memory, descriptor, None, 0, to),
        // poll: files are always ready, and a time limit would move the clock.
        7 if arguments[2] as i32 <= 0 => |it, [list, count, limit, ..]| {
            let ready = it.files.poll(list, count as u32, |to, events| it.memory.put(to, &[events]))?;
            require(ready > 0 || limit as i32 == 0).map(|()| ready)
        },
        // select, pselect6: the same holds.
        23 | 270 if arguments[4] == 0 => |it, [count, read, write, urgent, ..]| {
            let ready = it.files.select(count as u32, [read, write, urgent], |to, bits| it.memory.put(to, &[bits]))?;
            require(ready > 0).map(|()| ready)
        },
        8 => |it, [descriptor, offset, whence, ..]| it.files.seek(descriptor, offset, whence as u32),
        16 => |it, [descriptor, request, ..]| it.files.control_device(descriptor, request as u32),
        // dup, dup2, dup3
        32 => |it, [old, ..]| it.files.control(old, 0, 0),
        33 => |it, [old, new, ..]| it.files.duplicate_onto(old, new, 0),
        292 => |it, [old, new, flags, ..]| require(old != new).and_then(|()| it.files.duplicate_onto(old, new, flags)),
        72 => |it, [descriptor, command, argument, ..]| it.files.control(descriptor, command as u32, argument),
        // fsync, fdatasync, fadvise64
        74 | 75 => |it, [descriptor, ..]| it.files.sync(descriptor),
        221 => |it, [descriptor, ..]| it.files.advise(descriptor),
        77 => |it, [descriptor, length, ..]| it.files.truncate(descriptor, length),
        91 => |it, [descriptor, mode, ..]| it.files.change_mode(descriptor, mode),
        217 => |it, [descriptor, to, length, ..]| it.files.list(&mut it.memory, descriptor, bytes(to, length)),
        _ => return None,
    })
}

fn on_paths(number: u64) -> Option<Handler> {
    Some(match number {
        // open, creat, openat
        2 => |it, [path, flags, mode, ..]| it.files.open(AT_FDCWD, path, flags, mode),
        85 => |it, [path, mode, ..]| it.files.open(AT_FDCWD, path, CREATE_OR_EMPTY, mode),
        257 => |it, [from, path, flags, mode, ..]| it.files.open(from, path, flags, mode),
        // stat, lstat, newfstatat, statx
        4 => |it, [path, to, ..]| it.files.stat(&mut it.memory, AT_FDCWD, Some(path), 0, to),
        6 => |it, [path, to, ..]| it.files.stat(&mut it.memory, AT_FDCWD, Some(path), AT_SYMLINK_NOFOLLOW, to),
        262 => |it, [from, path, to, flags, ..]| it.files.stat(&mut it.memory, from, Some(path), flags, to),
        332 => |it, [from, path, flags, _, to, _]| it.files.statx(&mut it.memory, from, path, flags, to),
        // access, faccessat, faccessat2
        21 => |it, [path, wanted, ..]| it.files.access(AT_FDCWD, path, wanted),
        269 | 439 => |it, [from, path, wanted, ..]| it.files.access(from, path, wanted),
        // rename, renameat
        82 => |it, [old, new, ..]| it.files.rename([AT_FDCWD, old], [AT_FDCWD, new]),
        264 => |it, [old_from, old, new_from, new, ..]| it.files.rename([old_from, old], [new_from, new]),
        // unlink, unlinkat
        87 => |it, [path, ..]| it.files.unlink(AT_FDCWD, path, 0),
        263 => |it, [from, path, flags, ..]| it.files.unlink(from, path, flags),
        // readlink, readlinkat
        89 => |it, [path, to, length, ..]| it.files.read_link(&mut it.memory, AT_FDCWD, path, bytes(to, length)),
        267 => |it, [from, path, to, length, ..]| it.files.read_link(&mut it.memory, from, path, bytes(to, length)),
        79 => |it, [to, length, ..]| it.files.current_folder(&mut it.memory, bytes(to, length)),
        95 => |it, [mask, ..]| Ok(it.files.set_creation_mask(mask)),
        _ => return None,
    })
}

fn on_memory(number: u64) -> Option<Handler> {
    Some(match number {
        9 => Process::map,
        10 => |it, [address, length, protection, ..]| it.memory.protect(address, length, protection),
        11 => |it, [address, length, ..]| it.memory.unmap(address, length),
        12 => |it, [wanted, ..]| it.memory.move_break(wanted),
        25 => |it, [address, length, new_length, flags, ..]| it.memory.remap(address, length, new_length, flags),
        28 => |it, [address, length, advice, ..]| it.memory.advise(address, length, advice),
        _ => return None,
    })
}

fn on_the_rest(number: u64, [first, second, third, ..]: [u64; 6]) -> Option<Handler> {
    Some(match number {
        // exit_group. A lone thread's `exit` is rare enough to be left to the tracer.
        231 => |_, [status, ..]| Err(Failure::Exited(status as u8)),
        13 => |it, [signal, new, old, ..]| it.signals.set_action(&mut it.memory, signal as i32, new, old),
        14 => |it, [how, new, old, ..]| it.signals.set_mask(&mut it.memory, how as i32, new, old),
        131 => |it, [new, old, ..]| it.signals.set_stack(&mut it.memory, new, old),
        37 => |it, [seconds, ..]| Ok(it.world.set_alarm(u64::from(seconds as u32))),
        // nanosleep, clock_nanosleep
        35 => |it, [duration, ..]| it.world.sleep(duration),
        230 if second as u32 == 0 => |it, [_, _, duration, ..]| it.world.sleep(duration),
        // clock_gettime, gettimeofday, time, getrusage
        228 => |it, [clock, to, ..]| it.memory.put(to, &it.world.time(clock as i32)),
        96 => |it, [to, zone, ..]| it.memory.put(zone, &[0u64]).and(it.memory.put(to, &it.world.coarse_time(DATE))),
        201 => |it, [to, ..]| {
            let [seconds, _] = it.world.time(DATE);
            it.memory.put(to, &[seconds]).map(|_| seconds)
        },
        98 => |it, [_, to, ..]| {
            let mut usage = [[0; 2]; 9];
            usage[0] = it.world.coarse_time(PROCESSOR_TIME);
            it.memory.put(to, &usage)
        },
        318 => |it, [to, length, ..]| it.world.fill_with_random(&mut it.memory, to, length),
        // getpid, gettid; getppid; getpgrp, getpgid, getsid
        39 | 186 => |it, _| Ok(it.world.facts.process_id),
        110 => |it, _| Ok(it.world.facts.parent_id),
        111 | 121 | 124 => |it, _| Ok(it.world.facts.leader_id),
        // getuid, geteuid; getgid, getegid
        102 | 107 => |it, _| require(!it.world.has_changed_ids).map(|()| it.world.facts.user),
        104 | 108 => |it, _| require(!it.world.has_changed_ids).map(|()| it.world.facts.group),
        // uname, getrlimit, prlimit64, clock_getres
        63 => |it, [to, ..]| it.ask_kernel::<390>(to, |buffer| syscall(63, [buffer])),
        97 => |it, [resource, to, ..]| it.ask_kernel::<16>(to, |buffer| syscall(97, [resource, buffer])),
        302 if first as u32 == 0 && third == 0 => {
            |it, [_, resource, _, to, ..]| it.ask_kernel::<16>(to, |buffer| syscall(97, [resource, buffer]))
        }
        229 => |it, [clock, to, ..]| it.ask_kernel::<16>(to, |buffer| syscall(229, [clock, buffer])),
        // sysinfo, sched_getaffinity, sched_yield
        99 => |it, [to, ..]| it.memory.put(to, &it.world.system_info),
        204 => |it, [_, length, to, ..]| require(length >= 8).and_then(|()| it.memory.put(to, &[1u64])).map(|_| 8),
        24 => |_, _| Ok(0),
        // futex: there is no one to wake.
        202 if second & 0x7f == 1 => |_, _| Ok(0),
        // rseq, clone3, openat2
        334 | 435 | 437 => |_, _| Err(Failure::Errno(ENOSYS)),
        _ => return None,
    })
}

/// Those of a list of `struct iovec`.
pub(crate) fn buffers(list: u64, count: u64) -> Result<impl Iterator<Item = Bytes>, Failure> {
    const MAX_BUFFERS: u64 = 1024;
    require((1..=MAX_BUFFERS).contains(&count))?;
    Ok((0..count)
        .map(move |index| load_words(list.wrapping_add(16 * index)))
        .map(|[start, length]| bytes(start, length)))
}

/// It stops at the first that is not filled.
pub(crate) fn each_buffer(list: u64, count: u64, mut transfer: impl FnMut(Bytes) -> Answer) -> Answer {
    let mut total = 0;
    for buffer in buffers(list, count)? {
        let moved = transfer(buffer)?;
        total += moved;
        if moved < buffer.length {
            break;
        }
    }
    Ok(total)
}

impl Process {
    pub(crate) const fn new() -> Self {
        Self { memory: Memory::new(), files: Files::new(), signals: Signals::new(), world: World::new() }
    }

    pub(crate) fn answer(&mut self, handler: Option<Handler>, arguments: [u64; 6]) -> Answer {
        handler.map_or(Err(UNSUPPORTED), |handler| handler(self, arguments))
    }

    pub(crate) fn read(&mut self, descriptor: u64, buffer: Bytes, offset: Option<u64>) -> Answer {
        self.files.read(&mut self.memory, &mut self.world, descriptor, buffer, offset)
    }

    fn map(&mut self, arguments @ [address, length, protection, flags, ..]: [u64; 6]) -> Answer {
        const MAP_SHARED: u64 = 1;
        /// No reserve, populate, and for a stack.
        const HINTS: u64 = 0x4000 | 0x8000 | 0x20000;
        let kind = u64::from(flags as u32) & !HINTS;
        if kind == MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS {
            return self.memory.map_reserved(address, length, protection);
        }
        require(address == 0 && [MAP_SHARED, MAP_PRIVATE].contains(&(kind & !MAP_ANONYMOUS)))?;
        match kind & MAP_ANONYMOUS {
            0 => {
                let address = self.files.map(&mut self.memory, arguments)?;
                self.memory.mappings.note_file(&(address..address + length));
                Ok(address)
            }
            _ => self.memory.map(length, protection, |_| length),
        }
    }

    /// For a call that fills a buffer of so many bytes, the same in every run.
    fn ask_kernel<const BYTES: usize>(&mut self, to: u64, call: impl FnOnce(u64) -> Answer) -> Answer {
        let mut buffer = [0u8; BYTES];
        call(address_of_mut(&mut buffer))?;
        self.memory.put(to, &buffer)
    }
}
