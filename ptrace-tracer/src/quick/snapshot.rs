//! Puts the agent into a stopped copy of a fork point, and describes the process to it.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt},
};

use libc::*;
use nix::sys::resource::{Resource, getrlimit};
use spandrel_agent::protocol::{
    self, CODE, DATA, Facts, FileId, HOOK, MAX_GAPS, MAX_REGIONS, MAX_SEEN_FILES, PROGRESS, RANDOM_BYTES, REQUEST,
    Region, SHARED, SHARED_BYTES, START, Setup,
};

use super::{request::Request, server::Description, sites::through_hook};
use crate::{
    confine::{
        caps,
        filters::{self, MARK},
    },
    files::scratch::{SHOWN_ROOT, WORK},
    kernel::{
        PAGE, Registers, Tid,
        procfs::{self, Mapping},
    },
    launch::FILTER_FLAGS,
    target::Target,
    world::{World, clock, file_status, ids, machine},
};

const IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.bin"));
const PRIVATE: i32 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
const READ_WRITE: i32 = PROT_READ | PROT_WRITE;
/// A quick run overflows its stack this much sooner than any other.
const STACK_MARGIN: u64 = 64 << 10;

/// Our ends of what the agent shares with us.
pub(super) struct Channel {
    pub shared: File,
    pub wake: File,
    pub done: File,
}

fn map(tid: Tid, range: Range<u64>, protection: i32, flags: i32, [descriptor, offset]: [u64; 2]) -> io::Result<()> {
    let flags = (flags | MAP_FIXED_NOREPLACE) as u64;
    tid.inject(SYS_mmap, &[range.start, range.end - range.start, protection as u64, flags, descriptor, offset])
        .map(drop)
}

fn map_private(tid: Tid, range: Range<u64>, protection: i32) -> io::Result<()> {
    map(tid, range, protection, PRIVATE, [u64::MAX, 0])
}

/// The kernel would grow it without telling the agent.
fn map_whole_stack(tid: Tid, stack_pointer: u64) -> io::Result<()> {
    let mappings = procfs::mappings(tid)?;
    let stack =
        mappings.iter().find(|mapping| mapping.range.contains(&stack_pointer)).ok_or(io::ErrorKind::NotFound)?;
    let limit = getrlimit(Resource::RLIMIT_STACK)?.1.min(caps::STACK_BYTES) / PAGE * PAGE;
    let bottom = stack.range.end - limit + STACK_MARGIN;
    if bottom < stack.range.start { map_private(tid, bottom..stack.range.start, READ_WRITE) } else { Ok(()) }
}

fn region(mapping: &Mapping) -> Region {
    let bit = |is_set: bool, bit: i32| if is_set { bit as u64 } else { 0 };
    let protection =
        bit(mapping.readable, PROT_READ) | bit(mapping.writable, PROT_WRITE) | bit(mapping.executable, PROT_EXEC);
    Region { start: mapping.range.start, end: mapping.range.end, protection }
}

/// Where the kernel would put new mappings, the highest first.
fn gaps(tid: Tid, mappings: &[Mapping]) -> io::Result<Vec<Region>> {
    const REACH: u64 = 16 << 30;
    let highest = tid.inject(SYS_mmap, &[0, PAGE, 0, PRIVATE as u64, u64::MAX])?;
    tid.inject(SYS_munmap, &[highest, PAGE])?;
    let gap = |pair: &[Mapping]| Region {
        start: pair[0].range.end.max(pair[1].range.start.min(highest).saturating_sub(REACH)),
        end: pair[1].range.start.min(highest + PAGE),
        protection: 0,
    };
    Ok(mappings.windows(2).rev().map(gap).filter(|gap| gap.start < gap.end).take(MAX_GAPS).collect())
}

fn facts(target: &Target, tid: Tid, world: &World, [process, parent]: [i32; 2]) -> io::Result<Facts> {
    let (stream, fresh) =
        (File::from(target.files.streams.descriptors()[1].try_clone_to_owned()?), &target.files.fresh);
    let stream = stream.metadata()?;
    Ok(Facts {
        elapsed: world.clock.elapsed().as_nanos() as u64,
        clock_step: clock::CLOCK_STEP.as_nanos() as u64,
        uptime: clock::UPTIME.as_nanos() as u64,
        process_id: process as u64,
        parent_id: parent as u64,
        leader_id: ids::FIRST_ID as u64,
        user: stream.uid().into(),
        group: stream.gid().into(),
        stream_mode: stream.mode().into(),
        creation_mask: procfs::creation_mask(tid).ok_or(io::ErrorKind::NotFound)?,
        shown_device: file_status::SHOWN_DEVICE.into(),
        first_inode: file_status::FIRST_INODE,
        file_seconds: file_status::FRESH_FILE_SECONDS,
        scratch_device: target.files.workdir.scratch.root().metadata()?.dev(),
        fresh_since_seconds: fresh.since as u64,
        file_cap: getrlimit(Resource::RLIMIT_FSIZE)?.1.min(caps::FILE_BYTES),
    })
}

/// Closes all descriptors but `kept`, which is sorted. Also returns the agent's ends of the two pipes.
fn connect(tid: Tid, kept: &[u64]) -> io::Result<(Channel, [u64; 2])> {
    let mut first = 0;
    for &end in kept.iter().chain([&(1 << 32)]) {
        if first < end {
            tid.inject(SYS_close_range, &[first, end - 1, 0, 0, 0, MARK.into()])?;
        }
        first = end + 1;
    }
    let open = |descriptor: u64, reads, writes| {
        File::options().read(reads).write(writes).open(tid.descriptor_path(descriptor as i32))
    };
    // Of each pipe the agent keeps one end, so that either of us sees when the other is gone.
    let pipe = |our_end: usize| {
        let ends = tid.inject_for(SYS_pipe, 8, |ends| vec![ends])?;
        let ends = [0, 4].map(|at| u64::from(ends[at]));
        let ours = open(ends[our_end], our_end == 0, our_end == 1)?;
        tid.inject(SYS_close, &[ends[our_end]]).map(|_| (ours, ends[1 - our_end]))
    };
    let ((wake, wake_pipe), (done, done_pipe)) = (pipe(1)?, pipe(0)?);
    let descriptor = tid.inject_with(SYS_memfd_create, b"spandrel\0", |name| vec![name])?;
    let shared = open(descriptor, true, true)?;
    shared.set_len(SHARED_BYTES)?;
    map(tid, SHARED..SHARED + PROGRESS, PROT_READ, MAP_SHARED, [descriptor, 0])?;
    map(tid, SHARED + PROGRESS..SHARED + SHARED_BYTES, READ_WRITE, MAP_SHARED, [descriptor, PROGRESS])?;
    tid.inject(SYS_close, &[descriptor])?;
    Ok((Channel { shared, wake, done }, [wake_pipe, done_pipe]))
}

/// A server's copy must not write to what its template and the other copies see.
fn unshare_memory(tid: Tid) -> io::Result<()> {
    for mapping in procfs::mappings(tid)?.into_iter().filter(|mapping| mapping.shared && mapping.writable) {
        let bytes = tid.read(mapping.range.start, mapping.length() as usize);
        tid.inject(SYS_munmap, &[mapping.range.start, mapping.length()])?;
        map_private(tid, mapping.range.clone(), READ_WRITE)?;
        tid.write(mapping.range.start, &bytes);
    }
    Ok(())
}

/// For a task whose next instruction is a system call.
pub(super) fn agents_registers(tid: Tid, registers: Registers) -> protocol::Registers {
    let Registers { rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, eflags, rsp, rip, .. } =
        through_hook(tid, registers);
    protocol::Registers {
        rax,
        rcx,
        rdx,
        rbx,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rflags: eflags,
        rsp,
        rip,
    }
}

/// The process goes on untraced, so that neither its signals nor its calls stop it. It keeps its confinement, under
/// which every call that would have stopped for the tracer fails, and can make even the others only through the agent.
pub(super) fn start_agent(
    target: &Target,
    tid: Tid,
    world: &World,
    server: Option<Description>,
) -> io::Result<Channel> {
    let (registers, is_server) = (tid.registers()?, server.is_some());
    let command =
        || Description { request: Request::default(), kept: Vec::new(), ids: [ids::FIRST_ID, ids::FIRST_ID - 1] };
    let Description { request: ending, kept, ids } = server.unwrap_or_else(command);
    if is_server {
        unshare_memory(tid)?;
    }
    map_whole_stack(tid, registers.rsp)?;
    let mappings = procfs::mappings(tid)?;
    let regions: Vec<_> = mappings.iter().filter(|mapping| !mapping.is_kernels()).map(region).collect();
    let seen: Vec<_> = world.file_status.inodes.iter().map(|&(device, inode)| FileId { device, inode }).collect();
    if regions.len() > MAX_REGIONS || seen.len() > MAX_SEEN_FILES {
        return Err(io::ErrorKind::OutOfMemory.into());
    }
    let (gaps, program_break) = (gaps(tid, &mappings)?, tid.inject(SYS_brk, &[0])?);
    let above_break = mappings.iter().map(|mapping| mapping.range.start).find(|&start| start >= program_break);
    let break_limit = above_break.map_or(u64::MAX, |start| start - PAGE);

    map_private(tid, CODE, PROT_READ | PROT_EXEC)?;
    map_private(tid, DATA, READ_WRITE)?;
    tid.write_code(CODE.start, IMAGE)?;
    let (channel, [wake_pipe, done_pipe]) = connect(tid, &kept)?;
    let mut request = Request::default();
    let (mark, memory_cap) = (MARK.into(), caps::MEMORY_BYTES);
    request.record(&Setup {
        wake_pipe,
        done_pipe,
        mark,
        program_break,
        break_limit,
        memory_cap,
        is_server: is_server.into(),
    });
    let first = agents_registers(tid, registers);
    // The agent chooses which of a server's threads begins.
    request.record(&if is_server { protocol::Registers { rip: HOOK, ..first } } else { first });
    request.record(&facts(target, tid, world, ids)?);
    request.list(&regions);
    request.list(&gaps);
    request.list(&seen);
    request.bytes(format!("{SHOWN_ROOT}/{WORK}").as_bytes());
    request.bytes(&machine::system_info()?);
    request.bytes(&world.randomness.clone().bytes(RANDOM_BYTES));
    request.0.extend(ending.0);
    channel.shared.write_all_at(&request.0, REQUEST.start)?;

    tid.inject(SYS_prctl, &[PR_SET_PDEATHSIG as u64, SIGKILL as u64])?;
    tid.add_filter(&filters::for_quick_runs(&CODE), FILTER_FLAGS)?;
    tid.set_registers(&Registers { rip: START, ..registers })?;
    tid.detach().map(|()| channel)
}
