//! What /proc says about a tracee.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::FileExt},
    path::PathBuf,
    time::Duration,
};

use nix::{time::ClockId, unistd::Pid};

use super::{PAGE, Tid, word};

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
    pub shared: bool,
    pub offset: u64,
    pub inode: u64,
    /// A file's path, a name such as `[stack]`, or nothing.
    pub path: PathBuf,
}

/// The kernel writes a newline as `\012`, and leaves those four characters as they are too.
fn unescaped(listed: &[u8]) -> PathBuf {
    const NEWLINE: &[u8] = br"\012";
    let mut path = listed.to_vec();
    if path.contains(&b'\\') && fs::symlink_metadata(OsStr::from_bytes(listed)).is_err() {
        while let Some(at) = path.windows(NEWLINE.len()).position(|bytes| bytes == NEWLINE) {
            path.splice(at..at + NEWLINE.len(), *b"\n");
        }
    }
    OsStr::from_bytes(&path).into()
}

impl Mapping {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = text()?.split_once('-')?;
        let (access, offset, _device, inode) = (text()?, text()?, text()?, text()?);
        Some(Self {
            range: hex(start)?..hex(end)?,
            readable: access.contains('r'),
            writable: access.contains('w'),
            executable: access.contains('x'),
            shared: access.contains('s'),
            offset: hex(offset)?,
            inode: inode.parse().ok()?,
            path: unescaped(fields.next().unwrap_or_default().trim_ascii_start()),
        })
    }

    pub(crate) fn is_file(&self) -> bool {
        self.inode != 0
    }

    /// The vDSO and its data, which every process has and ours are not told of.
    pub(crate) fn is_kernels(&self) -> bool {
        self.path.as_os_str().as_bytes().starts_with(b"[v")
    }

    pub(crate) fn length(&self) -> u64 {
        self.range.end - self.range.start
    }
}

pub(crate) fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

/// Sorted by address.
pub(crate) fn mappings(tid: Tid) -> io::Result<Vec<Mapping>> {
    Ok(fs::read(tid.proc_path("maps"))?.split(|&byte| byte == b'\n').filter_map(Mapping::parse).collect())
}

pub(crate) struct PageMap(File);

impl PageMap {
    pub(crate) fn open(tid: Tid) -> io::Result<Self> {
        File::open(tid.proc_path("pagemap")).map(Self)
    }

    /// An entry for each page.
    pub(crate) fn entries(&self, range: &Range<u64>) -> io::Result<impl Iterator<Item = PageEntry> + use<>> {
        let mut entries = vec![0; ((range.end - range.start) / PAGE * 8) as usize];
        self.0.read_exact_at(&mut entries, range.start / PAGE * 8)?;
        Ok((0..entries.len() / 8).map(move |index| PageEntry(word(&entries, 8 * index))))
    }
}

/// See pagemap.rst in the kernel's documentation.
#[derive(Clone, Copy)]
pub(crate) struct PageEntry(u64);

impl PageEntry {
    const PRESENT: u64 = 1 << 63;
    const SWAPPED: u64 = 1 << 62;
    const OF_A_FILE: u64 = 1 << 61;

    /// The other pages still hold zeros or their file's bytes.
    pub(crate) fn is_own(self) -> bool {
        self.0 & (Self::PRESENT | Self::SWAPPED) != 0 && self.0 & Self::OF_A_FILE == 0
    }
}

/// Splits the pages from `start` into the longest ranges whose flags agree.
pub(crate) fn page_runs(start: u64, flags: &[bool]) -> impl Iterator<Item = (Range<u64>, bool)> {
    flags.chunk_by(|left, right| left == right).scan(start, |next, run| {
        let start = std::mem::replace(next, *next + run.len() as u64 * PAGE);
        Some((start..*next, run[0]))
    })
}

pub(crate) struct Activity {
    /// It waits for something other than a processor, a disk or us.
    pub is_blocked: bool,
    pub is_dead: bool,
    pub threads: u64,
    pub resident_bytes: u64,
}

pub(crate) fn activity(tid: Tid) -> Option<Activity> {
    let stat = fs::read(tid.proc_path("stat")).ok()?;
    // The name before it may hold any byte, also a parenthesis.
    let name_end = stat.iter().rposition(|&byte| byte == b')')?;
    let mut fields = str::from_utf8(&stat[name_end + 1..]).ok()?.split_ascii_whitespace();
    let state = fields.next()?;
    let mut number_after = |skipped| fields.nth(skipped)?.parse::<u64>().ok();
    let (threads, resident_pages) = (number_after(16)?, number_after(3)?);
    Some(Activity {
        is_blocked: matches!(state, "S" | "Z"),
        is_dead: state == "Z",
        threads,
        resident_bytes: resident_pages * PAGE,
    })
}

/// The size of the private memory that a process may write, whether or not it has done so.
pub(crate) fn allocated_bytes(process: Tid) -> Option<u64> {
    Some(fs::read_to_string(process.proc_path("statm")).ok()?.split(' ').nth(5)?.parse::<u64>().ok()? * PAGE)
}

/// The number and arguments of the system call that a task is blocked in.
pub(crate) fn blocking_call(tid: Tid) -> Option<(i64, [u64; 6])> {
    let text = fs::read_to_string(tid.proc_path("syscall")).ok()?;
    let mut fields = text.split_ascii_whitespace();
    let number = fields.next()?.parse().ok()?;
    let arguments: Option<Vec<_>> = fields.take(6).map(|hex| u64::from_str_radix(hex.get(2..)?, 16).ok()).collect();
    Some((number, arguments?.try_into().ok()?))
}

pub(crate) fn processor_time(process: Tid) -> Option<Duration> {
    Some(ClockId::pid_cpu_clock_id(Pid::from_raw(process.0)).ok()?.now().ok()?.into())
}

pub(crate) fn thread_processor_time(thread: Tid) -> Option<Duration> {
    fs::read_to_string(thread.proc_path("schedstat")).ok()?.split(' ').next()?.parse().ok().map(Duration::from_nanos)
}

pub(crate) fn own_processor_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

fn field(tid: Tid, file: &str, name: &str) -> Option<String> {
    let text = fs::read(tid.proc_path(file)).ok()?;
    String::from_utf8_lossy(&text).lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

/// The process of a task, and the parent of that.
pub(crate) fn lineage(tid: Tid) -> Option<(Tid, Tid)> {
    let id = |name| field(tid, "status", name)?.parse().ok().map(Tid);
    id("Tgid:").zip(id("PPid:"))
}

fn lists_signal(tid: Tid, set: &str, signal: i32) -> bool {
    let mask = field(tid, "status", set).and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

pub(crate) fn catches_signal(tid: Tid, signal: i32) -> bool {
    lists_signal(tid, "SigCgt:", signal)
}

/// Whether it catches or ignores it.
pub(crate) fn handles_signal(tid: Tid, signal: i32) -> bool {
    catches_signal(tid, signal) || lists_signal(tid, "SigIgn:", signal)
}

/// Whether a signal waits for the task or its process.
pub(crate) fn has_signal(tid: Tid, counts_blocked: bool) -> bool {
    let set = |name| field(tid, "status", name).and_then(|mask| u64::from_str_radix(&mask, 16).ok()).unwrap_or(0);
    let pending = set("SigPnd:") | set("ShdPnd:");
    pending != 0 && (counts_blocked || pending & !set("SigBlk:") != 0)
}

pub(crate) fn creation_mask(tid: Tid) -> Option<u64> {
    u64::from_str_radix(&field(tid, "status", "Umask:")?, 8).ok()
}

/// Those of `open`.
pub(crate) fn descriptor_flags(tid: Tid, descriptor: i32) -> Option<i32> {
    i32::from_str_radix(&field(tid, &format!("fdinfo/{descriptor}"), "flags:")?, 8).ok()
}

pub(crate) fn file_position(tid: Tid, descriptor: i32) -> Option<u64> {
    field(tid, &format!("fdinfo/{descriptor}"), "pos:")?.parse().ok()
}

/// A number that the kernel lists for a descriptor, such as `clockid:`. See proc_pid_fdinfo(5).
pub(crate) fn descriptor_field(tid: Tid, descriptor: i32, name: &str) -> Option<i32> {
    field(tid, &format!("fdinfo/{descriptor}"), name)?.parse().ok()
}

/// Sorted.
pub(crate) fn descriptors(tid: Tid) -> io::Result<Vec<i32>> {
    let entries = fs::read_dir(tid.proc_path("fd"))?;
    let mut numbers: Vec<i32> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

pub(crate) fn has_fixed_addresses(tid: Tid) -> bool {
    let persona = field(tid, "personality", "").and_then(|bits| i32::from_str_radix(&bits, 16).ok());
    persona.is_some_and(|bits| bits & libc::ADDR_NO_RANDOMIZE != 0)
        || fs::read("/proc/sys/kernel/randomize_va_space").is_ok_and(|setting| setting.starts_with(b"0"))
}

/// The bytes of the `struct stat` that the task would get for this descriptor.
pub(crate) fn descriptor_status(tid: Tid, descriptor: i32) -> Option<Vec<u8>> {
    let path = format!("/proc/{}/fd/{descriptor}\0", tid.0);
    let mut status = vec![0u8; size_of::<libc::stat>()];
    // SAFETY: `path` ends in a NUL, and `status` has room for what the kernel writes.
    (unsafe { libc::syscall(libc::SYS_stat, path.as_ptr(), status.as_mut_ptr()) } == 0).then_some(status)
}
