//! The system calls that stop for us: each is let through, answered in the kernel's place, or amended afterwards.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use std::io;

use libc::*;

use super::{
    exits, handlers,
    holds::{self, Verdict},
    loading,
    run::{IDLE_ENDING, Next, Run},
};
use crate::{
    credentials, heap,
    kernel::{SYSCALL, Tid, set_arguments, word},
    network::{sockets, waits},
    policy::{files, lenient, metadata, moves, other_calls, privileges, processes, terminals},
    purpose::Purpose,
    recording::panic,
    syscall::{Call, Reply, refuse},
    world::{World, locks, machine, paths},
};

/// Results that only tell the kernel to make the call again. See `ERESTARTSYS` in the kernel's errno.h.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

pub(super) fn on_filtered(run: &mut Run, tid: Tid) -> io::Result<Next> {
    let mut registers = tid.registers()?;
    let mut call = Call::new(tid, &registers);
    let verdict = if run.is_server() { holds::on_call(run, &mut call)? } else { Verdict::Judge };
    if !run.is_server() && run.idleness.note_call(&call, &run.files.streams) && run.may_idle() {
        return Ok(Next::End(handlers::failure_in_hand(run, tid).unwrap_or(IDLE_ENDING)));
    }
    let reply = match verdict {
        Verdict::Held | Verdict::Again => {
            run.tracee.tree.task(tid).call = None;
            return Ok(if matches!(verdict, Verdict::Held) { Next::Stay } else { Next::Go });
        }
        Verdict::Reply(reply) => reply,
        Verdict::Judge => judge(run, &mut call),
    };
    match reply {
        Reply::End(ending) => return Ok(Next::End(ending)),
        Reply::Answer(result) => {
            (registers.orig_rax, registers.rax) = (u64::MAX, result as u64);
            tid.set_registers(&registers)?;
            call.passed = call.arguments;
        }
        Reply::Amend => call.is_amended = true,
        Reply::Pass => {}
    }
    if call.passed != call.arguments {
        set_arguments(&mut registers, call.passed);
        tid.set_registers(&registers)?;
    }
    let must_see_end = call.needs_exit_stop()
        || run.sees_every_syscall()
        || run.tracee.world.randomness.has_open_device && waits::is_read(&call);
    let task = run.tracee.tree.task(tid);
    task.call = must_see_end.then_some(call);
    Ok(if task.asleep.is_some() { Next::Stay } else { Next::Go })
}

pub(super) fn on_syscall(run: &mut Run, tid: Tid) -> io::Result<Next> {
    if let Some(pipe) = &mut run.stdin_pipe {
        pipe.top_up();
    }
    if run.sees_every_syscall() {
        run.budget.excuse_syscall_stop();
    }
    let mut registers = tid.registers()?;
    let Some(mut call) = run.tracee.tree.task(tid).call.take() else {
        return if tid.is_entering_syscall()? { on_entry(run, Call::new(tid, &registers)) } else { Ok(Next::Go) };
    };
    run.tracee.tree.task(tid).is_spawning = false;
    let original = registers.rax as i64;
    let mut result = original;
    if call.is_amended && locks::is_operation(&call) {
        run.tracee.world.clock.after_wait(&call, result);
        result = locks::outcome(&call, result).unwrap_or_else(|| {
            registers.rip -= SYSCALL.len() as u64;
            call.number
        });
    } else if !RESTARTS.contains(&result) {
        if call.is_amended {
            result = amend(run, &call, result)?;
        }
        note_result(run, &call, result);
    }
    // Until here the paths that the kernel got may be needed.
    call.release_buffers();
    if result != original || call.passed != call.arguments {
        registers.rax = result as u64;
        set_arguments(&mut registers, call.arguments);
        tid.set_registers(&registers)?;
    }
    Ok(Next::Go)
}

fn on_entry(run: &mut Run, call: Call) -> io::Result<Next> {
    let parks = match run.spec.purpose {
        Purpose::ParkAtInput(pause, _) => pause.stops_before(&call, &mut run.prefix, run.policy.is_confined())?,
        _ => false,
    };
    if parks {
        return Ok(Next::Park);
    }
    run.recording.observer.iter_mut().for_each(|observer| observer.large_mappings.before(&call));
    let task = run.tracee.tree.task(call.tid);
    task.call = Some(call);
    Ok(Next::Go)
}

fn judge(run: &mut Run, call: &mut Call) -> Reply {
    run.tracee.view(call.tid, &run.files.workdir.scratch).translate(call);
    if run.policy.rules.is_lenient
        && let Some(reply) = lenient::divert(&mut run.policy, call, &mut run.files.workdir)
    {
        return reply;
    }
    sockets::judge(&mut run.policy, &run.exchange, call)
        .or_else(|| judge_within_process(run, call))
        .unwrap_or_else(|| judge_among_processes(run, call))
}

/// Calls on files, memory, time and the like.
fn judge_within_process(run: &mut Run, call: &mut Call) -> Option<Reply> {
    let (policy, World { clock, ids, randomness, file_status, .. }) = (&mut run.policy, &mut run.tracee.world);
    Some(match call.number {
        SYS_exit_group => exits::exit_group(run, call),
        SYS_open | SYS_openat | SYS_creat => files::open(policy, call, &mut run.files.workdir),
        SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat => file_status.stat(call, run.files),
        SYS_statx | SYS_getdents64 | SYS_readlink | SYS_readlinkat => Reply::Amend,
        SYS_sysinfo => machine::system_info().map_or(Reply::Pass, |info| call.answer_with(0, &info, 0)),
        SYS_getcwd => paths::current_folder(call, &run.tracee.view(call.tid, &run.files.workdir.scratch)),
        SYS_access | SYS_faccessat | SYS_faccessat2 | SYS_statfs | SYS_getxattr | SYS_lgetxattr | SYS_listxattr
        | SYS_llistxattr | SYS_capget | SYS_getitimer => Reply::Pass,
        SYS_rename | SYS_renameat | SYS_renameat2 | SYS_link | SYS_linkat if policy.rules.kernel_refuses_moves => {
            match files::create(policy, &mut run.files.workdir) {
                Reply::Pass => Reply::Amend,
                cap => cap,
            }
        }
        SYS_mkdir | SYS_mkdirat | SYS_mknod | SYS_mknodat | SYS_symlink | SYS_symlinkat | SYS_link | SYS_linkat => {
            files::create(policy, &mut run.files.workdir)
        }
        SYS_unlink | SYS_unlinkat | SYS_rmdir | SYS_rename | SYS_renameat | SYS_renameat2 => {
            run.files.workdir.mark_changed();
            Reply::Pass
        }
        SYS_chmod | SYS_fchmod | SYS_fchmodat | SYS_fchmodat2 | SYS_chown | SYS_fchown | SYS_lchown | SYS_fchownat
        | SYS_utime | SYS_utimes | SYS_futimesat | SYS_utimensat | SYS_truncate | SYS_setxattr | SYS_lsetxattr
        | SYS_fsetxattr | SYS_removexattr | SYS_lremovexattr | SYS_fremovexattr => {
            metadata::change(policy, run.tracee, call, run.files)
        }
        SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 => {
            run.with_heap(call.tid, |heap, task| heap.on_transfer(task, call))
        }
        heap::TRACER_CALL => run.with_heap(call.tid, |heap, task| heap.on_allocator_call(task, call)),
        SYS_sync | SYS_syncfs => Reply::Answer(0),

        SYS_mmap | SYS_mremap | SYS_madvise => change_mappings(run, call),
        SYS_rt_sigaction => set_signal_action(run, call),

        SYS_clock_gettime | SYS_gettimeofday | SYS_time | SYS_times | SYS_getrusage => clock.tell_time(call),
        SYS_nanosleep | SYS_clock_nanosleep | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_epoll_wait
        | SYS_epoll_pwait | SYS_epoll_pwait2 => clock.sleep(call, &mut run.tracee.tree),
        SYS_futex if locks::is_operation(call) => locks::operate(call, ids, clock, &run.tracee.tree),
        SYS_futex => clock.wait_until(call, &run.tracee.tree),
        SYS_getrandom => randomness.answer_getrandom(call),
        SYS_getpid | SYS_gettid | SYS_getppid | SYS_getpgrp | SYS_getpgid | SYS_getsid | SYS_setsid | SYS_setpgid => {
            ids.tell_id(call, &mut run.tracee.tree)
        }
        SYS_sched_getaffinity | SYS_getcpu => machine::tell_processor(call),
        // They would reach other processes, or take a run off the core that it shares with us.
        SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_sched_setparam | SYS_setpriority | SYS_ioprio_set => {
            Reply::Answer(0)
        }
        // The C library falls back on older calls, whose arguments a filter can see. Restartable sequences
        // would have the kernel write the core's number into the program's memory.
        SYS_clone3 | SYS_openat2 | SYS_rseq => refuse(ENOSYS),
        SYS_socket | SYS_connect if policy.is_confined() => other_calls::reach_out(policy, call),
        _ => return None,
    })
}

/// Calls on tasks, signals and timers, and all the rest.
fn judge_among_processes(run: &mut Run, call: &mut Call) -> Reply {
    // SIGKILL makes no stop of its own.
    let sends_kill = match call.number {
        SYS_kill | SYS_tkill => call.int(1) == SIGKILL,
        number => number == SYS_tgkill && call.int(2) == SIGKILL,
    };
    if let Some(ending) = sends_kill.then(|| handlers::failure_in_hand(run, call.tid)).flatten() {
        return Reply::End(ending);
    }
    let (policy, tracee) = (&mut run.policy, &mut *run.tracee);
    if let Some(reply) = policy.rules.is_powerless_root.then(|| privileges::judge(&mut tracee.tree, call)).flatten() {
        return reply;
    }
    match call.number {
        SYS_clone | SYS_fork | SYS_vfork => processes::spawn(policy, tracee, call),
        SYS_wait4 | SYS_waitid => tracee.world.ids.wait_for_child(call),
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
            processes::send_signal(policy, tracee, call)
        }
        SYS_set_tid_address => Reply::Amend,
        SYS_prlimit64 | SYS_sched_getparam | SYS_sched_getscheduler | SYS_sched_getattr => {
            processes::act_on_task(policy, tracee, call, 0)
        }
        SYS_getpriority => processes::act_on_task(policy, tracee, call, 1),
        SYS_memfd_create => files::create(policy, &mut run.files.workdir),
        SYS_timer_create => tracee.world.timers.create(call, &tracee.world.ids),
        SYS_alarm | SYS_setitimer | SYS_timer_settime | SYS_timer_delete | SYS_timerfd_settime => {
            tracee.world.timers.set(call, tracee.tree.task(call.tid).process, &mut tracee.world.clock)
        }
        SYS_shmget | SYS_shmat | SYS_shmctl if policy.is_confined() => tracee.world.shared_memory.serve(call),
        SYS_fcntl | SYS_ioctl => {
            run.files.streams.flags_changed = true;
            let on_terminal =
                (call.number == SYS_ioctl && policy.is_confined()).then(|| terminals::control(&tracee.tree, call));
            on_terminal.flatten().unwrap_or_else(|| other_calls::control_descriptor(policy, call))
        }
        _ => other_calls::judge(policy, call),
    }
}

/// For a call that got `Reply::Amend`. Gives the result that the program sees.
fn amend(run: &mut Run, call: &Call, result: i64) -> io::Result<i64> {
    let World { clock, timers, ids, randomness, file_status, .. } = &mut run.tracee.world;
    match call.number {
        SYS_clone | SYS_fork | SYS_vfork | SYS_set_tid_address => return Ok(ids.amend_id(result)),
        SYS_wait4 | SYS_waitid => return Ok(ids.amend_wait(call, result)),
        SYS_readlink | SYS_readlinkat => return Ok(paths::amend_link(call, result, &run.files.workdir.scratch)),
        SYS_open | SYS_openat | SYS_ioctl if result == -i64::from(EACCES) => {
            return Ok(
                terminals::open_far_end(&run.tracee.tree, call, run.files.workdir.scratch.root()).unwrap_or(result)
            );
        }
        SYS_rename | SYS_renameat | SYS_renameat2 | SYS_link | SYS_linkat if result == -i64::from(EXDEV) => {
            return Ok(moves::make(&run.policy, call).unwrap_or(result));
        }
        number if credentials::is_change(number) => return privileges::change_ids(&mut run.tracee.tree, call),
        SYS_timer_create => timers.after_create(call, run.tracee.tree.task(call.tid).process, result),
        SYS_open | SYS_openat | SYS_creat => randomness.after_open(call, result),
        SYS_stat | SYS_lstat | SYS_fstat | SYS_newfstatat => file_status.amend_stat(call, result, run.files),
        SYS_statx => file_status.amend_statx(call, result, run.files),
        SYS_getdents64 => match paths::amend_thread_list(call, result, ids) {
            Some(length) => return Ok(length),
            None => file_status.amend_entries(call, result, run.files, run.spec.purpose.carves()),
        },
        _ if call.deadline.is_some() => clock.after_wait(call, result),
        SYS_mmap => loading::on_code_mapped(run, call.tid, result as u64)?,
        SYS_read | SYS_write | SYS_pread64 | SYS_pwrite64 => {
            run.with_heap(call.tid, |heap, task| heap.after_transfer(task, call, result));
        }
        _ => amend_socket_call(run, call, result)?,
    }
    Ok(result)
}

fn amend_socket_call(run: &mut Run, call: &Call, result: i64) -> io::Result<()> {
    let (Some(port), was_accepted) = (&run.policy.rules.port, run.exchange.connection.is_some()) else { return Ok(()) };
    sockets::amend(&mut run.exchange, call, result, port)?;
    if !was_accepted {
        run.observe_connection();
    }
    Ok(())
}

/// Shows a finished call to the parts that look at every one.
fn note_result(run: &mut Run, call: &Call, result: i64) {
    let (purpose, randomness) = (run.spec.purpose, &mut run.tracee.world.randomness);
    if randomness.has_open_device {
        randomness.amend_read(call, result);
    }
    if matches!(purpose, Purpose::ListFiles) {
        run.recording.opened.note(call, result, &run.files.workdir);
    }
    if run.notes_refusals() {
        files::note_refusal(&mut run.policy, call, result);
    }
    if purpose.seeks_panic() && run.recording.panic_stack.is_none() && panic::prints_message(call) {
        run.recording.panic_stack = run.stack(call.tid).ok();
    }
    if let Purpose::Locate(places) = purpose {
        let [_, length] = run.files.streams.output_lengths();
        let written = places.partition_point(|&place| place < length);
        if written > run.recording.located.writes.len() {
            let stack = run.stack(call.tid).unwrap_or_default();
            run.recording.located.writes.resize(written, stack);
        }
    }
    if matches!(purpose, Purpose::ParkAtInput(..)) {
        run.prefix.note_result(call, result);
    }
    run.recording.observer.iter_mut().for_each(|observer| observer.observe(run.spec.test, call, result));
}

fn change_mappings(run: &mut Run, call: &Call) -> Reply {
    if let Some(refusal) = other_calls::limit_memory(call) {
        if matches!(refusal, Reply::End(_)) {
            run.recording.growth.note_refused_step();
            run.final_stack = run.stack(call.tid).ok();
        }
        return refusal;
    }
    let maps_code = call.number == SYS_mmap && call.int(2) & PROT_EXEC != 0 && call.int(3) & MAP_ANONYMOUS == 0;
    if maps_code && (run.spec.purpose.lists_modules() || run.binaries.has_late_modules) {
        Reply::Amend
    } else {
        Reply::Pass
    }
}

fn set_signal_action(run: &mut Run, call: &Call) -> Reply {
    const ACTION_BYTES: usize = 32;
    if call.int(0) == SIGTRAP {
        let has_lasting_handler =
            |action: &Vec<u8>| word(action, 0) > SIG_IGN as u64 && word(action, 8) as i32 & SA_RESETHAND == 0;
        let action = call.tid.read_exact(call.arguments[1], ACTION_BYTES);
        run.tracee.tree.space(call.tid).trap_action = action.filter(has_lasting_handler);
    }
    Reply::Pass
}
