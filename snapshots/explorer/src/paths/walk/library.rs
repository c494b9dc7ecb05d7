//! What a search for all paths needs of the C library besides the emulator's summaries. Those take pointers and sizes
//! only as numbers, so each value of one is followed on its own.

use spandrel_context::{FaultKind, Gpr};
use spandrel_emulator::Word;
use spandrel_expr::{ExprId, Op};

use super::{End, Event, Handled, PRINTED, Walker, heap};
use crate::paths::{Assumption, Outside, arena};

/// The longest text whose length is worked out here. The real code takes longer ones.
const MAX_TEXT: u64 = 4096;
/// They answer from what earlier code or the system has left in the process, with no system call that shows it.
const STATEFUL: &str = "strtok ferror feof ferror_unlocked feof_unlocked fegetround fegetenv fetestexcept setlocale \
    localeconv getauxval getpagesize sysconf pthread_self pthread_getspecific dlerror signal __sysv_signal sigaction \
    sigprocmask pthread_sigmask sleep usleep nanosleep clock_nanosleep getopt getopt_long";

#[derive(Clone, Copy)]
pub(super) enum Routine {
    /// It has a summary once its first `pointers` arguments and its count are numbers.
    Summarised {
        pointers: usize,
        count: Count,
    },
    CopyString {
        appends: bool,
    },
    Allocate {
        factors: usize,
    },
    Reallocate,
    Free,
    /// It is skipped: formatting a number takes many branches, and none of them is the user's.
    Print(Printed),
    Exit,
    /// The real code runs for each of these.
    AllocateAligned,
    Seed,
    Random,
    Outside(Outside),
    Stateful(&'static str),
}

/// The argument with this index counts bytes.
#[derive(Clone, Copy)]
pub(super) enum Count {
    None,
    /// It touches that many behind each of the first `buffers` pointers.
    Exactly {
        index: usize,
        buffers: usize,
    },
    AtMost(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Printed {
    Length,
    Character,
    Items,
    Nothing,
}

impl Routine {
    pub(super) fn named(name: &str) -> Option<Self> {
        let summarised = |pointers, count| Self::Summarised { pointers, count };
        Some(match name {
            "strlen" | "strchr" | "strchrnul" | "strrchr" | "rawmemchr" => summarised(1, Count::None),
            "atoi" | "atol" | "strtol" | "strtoul" | "strtoll" | "strtoull" => summarised(1, Count::None),
            "strcmp" | "strcasecmp" | "strstr" | "strspn" | "strcspn" | "strpbrk" => summarised(2, Count::None),
            "strnlen" => summarised(1, Count::AtMost(1)),
            "memchr" => summarised(1, Count::AtMost(2)),
            "strncmp" | "strncasecmp" => summarised(2, Count::AtMost(2)),
            "memcpy" | "memmove" | "mempcpy" | "memcmp" | "bcmp" => {
                summarised(2, Count::Exactly { index: 2, buffers: 2 })
            }
            "memset" | "memrchr" => summarised(1, Count::Exactly { index: 2, buffers: 1 }),
            "strncpy" | "stpncpy" => summarised(2, Count::Exactly { index: 2, buffers: 1 }),
            "strcpy" | "strcat" => Self::CopyString { appends: name == "strcat" },
            "malloc" => Self::Allocate { factors: 1 },
            "calloc" => Self::Allocate { factors: 2 },
            "realloc" => Self::Reallocate,
            "free" => Self::Free,
            "printf" | "fprintf" | "dprintf" | "vprintf" | "vfprintf" | "puts" | "fputs" => {
                Self::Print(Printed::Length)
            }
            "__printf_chk" | "__fprintf_chk" | "__vfprintf_chk" => Self::Print(Printed::Length),
            "putchar" | "putc" | "fputc" => Self::Print(Printed::Character),
            "fwrite" => Self::Print(Printed::Items),
            "fflush" | "perror" | "syslog" => Self::Print(Printed::Nothing),
            "exit" => Self::Exit,
            "aligned_alloc" | "posix_memalign" | "memalign" | "valloc" => Self::AllocateAligned,
            "srand" | "srandom" | "srand48" => Self::Seed,
            "rand" | "random" | "drand48" | "lrand48" | "mrand48" => Self::Random,
            "getenv" | "secure_getenv" => Self::Outside(Outside::Environment),
            _ => Self::Stateful(STATEFUL.split(' ').find(|&known| known == name)?),
        })
    }
}

impl Walker<'_> {
    /// Whether the call is done. If not, a summary or the real code is next.
    pub(super) fn library_call(&mut self, routine: Routine) -> Handled<bool> {
        let result = match routine {
            Routine::Summarised { pointers, count } => self.concretize_arguments(pointers, count).map(|()| None)?,
            Routine::CopyString { appends } => self.copy_string(appends)?,
            Routine::Allocate { factors } => {
                let factors: Vec<ExprId> = (0..factors).map(|index| self.wide_argument(index)).collect();
                let size =
                    factors[1..].iter().fold(factors[0], |size, &factor| self.machine.exprs_mut().mul(size, factor));
                Some(self.block_size(size)?.map_or(0, |size| self.allocate(size, factors.len() > 1)).into())
            }
            Routine::Reallocate => self.reallocate()?,
            Routine::Free => {
                let pointer = self.number_argument(0)?;
                if !is_ours(pointer) {
                    return Ok(false);
                }
                let block = self.block_to_free(pointer)?;
                self.free(block);
                Some(Word::default())
            }
            Routine::Print(printed) => Some(self.printed(printed)),
            Routine::Exit => return Err(Event::End(End::Exited)),
            Routine::AllocateAligned => {
                self.assume(Assumption::AllocationSucceeds);
                None
            }
            // With a string to start on it forgets the last one.
            Routine::Stateful("strtok") if self.state.has_tokens || self.machine.register(Gpr::Rdi).bits != 0 => {
                self.state.has_tokens = true;
                None
            }
            Routine::Stateful(name) => {
                let return_address = self.machine.read(self.machine.stack_pointer(), 8);
                if return_address.is_ok_and(|address| self.placement.is_described(address.bits)) {
                    self.assume(Assumption::FixedAnswer(name));
                }
                None
            }
            Routine::Seed => {
                self.state.is_seeded = true;
                None
            }
            Routine::Random if self.state.is_seeded => None,
            Routine::Random => return self.library_call(Routine::Outside(Outside::Randomness)),
            Routine::Outside(source) => {
                self.read_outside(source);
                None
            }
        };
        result.map(|result| self.return_from_routine(Some(result))).transpose().map(|done| done.is_some())
    }

    pub(super) fn return_from_routine(&mut self, result: Option<Word>) -> Handled {
        self.machine
            .return_to_caller(result)
            .map_err(|error| self.fault(FaultKind::Access, self.machine.rip(), error.address))
    }

    pub(super) fn argument(&mut self, index: usize) -> ExprId {
        let word = self.machine.register(Gpr::ARGUMENTS[index]);
        self.machine.expr(word, 64)
    }

    fn number_argument(&mut self, index: usize) -> Handled<u64> {
        let argument = self.argument(index);
        let number = self.concretize(argument)?;
        self.machine.set_register(Gpr::ARGUMENTS[index], number.into());
        Ok(number)
    }

    fn concretize_arguments(&mut self, pointers: usize, count: Count) -> Handled {
        let mut rooms = [None; 2];
        for index in 0..pointers {
            self.pointer_argument(index)?;
        }
        if let Count::Exactly { index, buffers } = count {
            self.stay_in_members(buffers, index)?;
        }
        for (index, room) in rooms.iter_mut().enumerate().take(pointers) {
            let pointer = self.machine.register(Gpr::ARGUMENTS[index]).bits;
            self.machine.set_register(Gpr::ARGUMENTS[index], pointer.into());
            *room = self.room(pointer);
            self.suspects.push(pointer);
        }
        match count {
            Count::None => return Ok(()),
            Count::Exactly { index, buffers } => {
                if let Some(&room) = rooms[..buffers].iter().flatten().min() {
                    let mut given = rooms.iter().enumerate();
                    let tightest = given.find(|(_, it)| **it == Some(room)).map_or(0, |(index, _)| index);
                    let pointer = self.machine.register(Gpr::ARGUMENTS[tightest]).bits;
                    self.suspects.retain(|suspect| *suspect == pointer || self.machine.region(*suspect).is_none());
                    let count = self.argument(index);
                    let fits = self.machine.exprs_mut().binary_const(Op::Ult, count, u128::from(room) + 1);
                    self.require(fits, FaultKind::Bounds)?;
                }
                self.number_argument(index)?;
            }
            Count::AtMost(index) => {
                // Every count past the end of an object does the same: it stops within it, or leaves it.
                let (count, most) =
                    (self.argument(index), rooms.iter().flatten().min().map_or(u64::MAX, |room| room + 1));
                let exprs = self.machine.exprs_mut();
                let (is_less, most) =
                    (exprs.binary_const(Op::Ult, count, most.into()), exprs.constant(most.into(), 64));
                let count = exprs.ite(is_less, count, most);
                let count = self.concretize(count)?;
                self.machine.set_register(Gpr::ARGUMENTS[index], count.into());
            }
        }
        Ok(())
    }

    /// For pointers at an index into a member. The compiler knows the size of one that is given by its name.
    fn stay_in_members(&mut self, buffers: usize, count: usize) -> Handled {
        for register in &Gpr::ARGUMENTS[..buffers] {
            let pointer = self.machine.register(*register);
            if let Some((room, false)) = pointer.is_symbolic().then(|| self.room_in_member(pointer)).flatten() {
                let count = self.argument(count);
                let fits = self.machine.exprs_mut().binary_const(Op::Ult, count, u128::from(room) + 1);
                self.suspects.clear();
                self.require(fits, FaultKind::Bounds)?;
            }
        }
        Ok(())
    }

    /// The length of the string at `address`, if a NUL surely ends it.
    pub(super) fn text_length(&mut self, address: u64) -> Option<ExprId> {
        let mut ends = Vec::new();
        for index in 0..MAX_TEXT {
            let byte = self.machine.read(address.wrapping_add(index), 1).ok()?;
            let byte = self.machine.expr(byte, 8);
            let exprs = self.machine.exprs_mut();
            let (is_end, length) = (exprs.is_zero(byte), exprs.constant(index.into(), 64));
            if exprs.as_const(is_end) == Some(1) {
                return Some(
                    ends.into_iter().rfold(length, |later, (is_end, length)| exprs.ite(is_end, length, later)),
                );
            }
            ends.push((is_end, length));
        }
        None
    }

    fn copy_string(&mut self, appends: bool) -> Handled<Option<Word>> {
        self.concretize_arguments(2, Count::None)?;
        let [start, from] = [Gpr::Rdi, Gpr::Rsi].map(|register| self.machine.register(register).bits);
        let kept = if appends { self.text_length(start) } else { Some(self.machine.exprs_mut().constant(0, 64)) };
        let Some((kept, length)) = kept.zip(self.text_length(from)) else { return Ok(None) };
        let to = start + self.concretize(kept)?;
        let room = self.room(start).map_or(u64::MAX, |room| room.saturating_sub(to - start));
        let fits = self.machine.exprs_mut().binary_const(Op::Ult, length, room.into());
        if !appends && self.machine.exprs().as_const(fits) == Some(1) {
            return Ok(None);
        }
        self.require(fits, FaultKind::Bounds)?;
        let length = self.concretize(length)?;
        self.copy(to, from, length + 1)?;
        // The path holds the last byte to zero, but only a constant ends a later scan.
        let _ = self.machine.write(to + length, 1, Word::default());
        Ok(Some(start.into()))
    }

    fn reallocate(&mut self) -> Handled<Option<Word>> {
        let pointer = self.number_argument(0)?;
        if pointer != 0 && !is_ours(pointer) {
            return self.number_argument(1).map(|_| None);
        }
        let old = (pointer != 0).then(|| self.block_to_free(pointer)).transpose()?;
        let size = self.wide_argument(1);
        let Some(size) = self.block_size(size)? else { return Ok(Some(Word::default())) };
        let new = if size == 0 && old.is_some() { 0 } else { self.allocate(size, false) };
        if let Some(old) = old {
            self.carry_over(new, old.start, size.min(old.end - old.start));
            self.free(old);
        }
        Ok(Some(new.into()))
    }

    fn printed(&mut self, printed: Printed) -> Word {
        // A path that depends on a length is left open.
        if !matches!(printed, Printed::Length) {
            self.assume(Assumption::OutputSucceeds);
        }
        let result = match printed {
            Printed::Length => self.machine.exprs().var(PRINTED),
            Printed::Character => {
                let character = self.argument(0);
                self.machine.exprs_mut().extract(character, 0, 8)
            }
            Printed::Items => self.argument(2),
            Printed::Nothing => return Word::default(),
        };
        self.machine.word(result)
    }
}

/// The real allocator has never seen this memory.
fn is_ours(pointer: u64) -> bool {
    heap::holds(pointer) || (arena::STACK.start..arena::OPAQUE.end).contains(&pointer)
}
