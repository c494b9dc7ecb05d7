//! The ways between the program and the agent: at the start, at a system call, and at a signal.
//!
//! The agent has stacks of its own, and leaves no trace on the program's. A run ends by abandoning all frames, of
//! which none has anything to drop.

use core::{
    arch::{asm, naked_asm},
    cell::UnsafeCell,
};

use crate::{
    batch::{Agent, End},
    calls,
    linux::{Failure, address_of, give_up, load_byte, number, syscall},
    protocol::{CODE, DATA, Decline, HOOK, OVERDUE_SIGNAL, OWN_MEMORY, Registers},
    server::{Frame, Turns},
    signals::{Action, SET_MASK, Stack},
};

const STACK_BYTES: usize = 128 << 10;
/// The x87, SSE, AVX and AVX-512 registers.
const VECTOR_PARTS: u32 = 0xe7;
/// The kernel leaves the flags in `r11`. We leave these, and no pointer of ours.
const USUAL_FLAGS: u32 = 0x246;

const SIGTRAP: i32 = 5;
const SIGSEGV: i32 = 11;
const SIGSYS: i32 = 31;
/// With SIGILL, SIGBUS and SIGFPE.
const HANDLED: [i32; 7] = [4, SIGTRAP, 7, 8, SIGSEGV, SIGSYS, OVERDUE_SIGNAL];

#[repr(C, align(4096))]
struct Own<T>(UnsafeCell<T>);

// SAFETY: the process has one thread, and its filter lets it start no other.
unsafe impl<T> Sync for Own<T> {}

static AGENT: Own<Agent> = Own(UnsafeCell::new(Agent::new()));
static STACK: Own<[u8; STACK_BYTES]> = Own(UnsafeCell::new([0; _]));
static SIGNAL_STACK: Own<[u8; STACK_BYTES]> = Own(UnsafeCell::new([0; _]));
static VECTOR_STATE: Own<[u8; 4096]> = Own(UnsafeCell::new([0; _]));

/// # Safety
/// No frame that will go on may hold the agent: the caller comes from the program, or never returns.
unsafe fn agent() -> &'static mut Agent {
    // SAFETY: the caller's promise.
    unsafe { &mut *AGENT.0.get() }
}

/// At `protocol::START` and `protocol::HOOK`.
#[cfg_attr(feature = "freestanding", unsafe(no_mangle), unsafe(link_section = ".text.spandrel_agent_entries"))]
#[unsafe(naked)]
unsafe extern "C" fn spandrel_agent_start() {
    naked_asm!(
        "jmp 2f",
        ".balign 16",
        "mov r11, rsp",
        "lea rsp, [rip + {stack} + {stack_bytes}]",
        ".irp register, r11, rcx, rcx, r15, r14, r13, r12, rbp, rbx, rax, r9, r8, r10, rdx, rsi, rdi",
        "push \\register",
        ".endr",
        "sub rsp, 256",
        "mov rdi, rsp",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + 16 * \\index], xmm\\index",
        ".endr",
        "call {on_call}",
        ".irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\index, [rsp + 16 * \\index]",
        ".endr",
        "add rsp, 256",
        ".irp register, rdi, rsi, rdx, r10, r8, r9, rax, rbx, rbp, r12, r13, r14, r15, rcx, rcx, rsp",
        "pop \\register",
        ".endr",
        "mov r11d, {usual_flags}",
        "jmp rcx",
        "2:",
        "mov eax, {vector_parts}",
        "xor edx, edx",
        "xsave64 [rip + {vector_state}]",
        "lea rsp, [rip + {stack} + {stack_bytes}]",
        "cld",
        "call {start}",
        stack = sym STACK,
        stack_bytes = const STACK_BYTES,
        vector_parts = const VECTOR_PARTS,
        vector_state = sym VECTOR_STATE,
        usual_flags = const USUAL_FLAGS,
        on_call = sym on_call,
        start = sym start,
    )
}

#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov eax, 15", "syscall")
}

extern "C" fn start() -> ! {
    // SAFETY: this never returns.
    let agent = unsafe { agent() };
    if agent.set_up().and_then(|()| take_signals(agent.setup.mark)).is_err() {
        give_up();
    }
    next_run(agent)
}

fn take_signals(mark: u64) -> Result<(), Failure> {
    /// With information, on the signal stack, restarting calls, not deferred, and with a restorer.
    const FLAGS: u64 = 0x4 | 0x0800_0000 | 0x1000_0000 | 0x4000_0000 | 0x0400_0000;
    let stack: Stack = [address_of(&SIGNAL_STACK), 0, STACK_BYTES as u64];
    syscall(number::SIGALTSTACK, [address_of(&stack), 0])?;
    let action: Action = [on_signal as *const () as u64, FLAGS, return_from_signal as *const () as u64, 0];
    for signal in HANDLED {
        syscall(number::RT_SIGACTION, [signal as u64, address_of(&action), 0, 8, 0, mark])?;
    }
    let blocked = HANDLED.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
    syscall(number::RT_SIGPROCMASK, [SET_MASK, address_of(&blocked), 0, 8]).map(drop)
}

fn next_run(agent: &mut Agent) -> ! {
    agent.begin_run();
    let Registers { rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rflags, rsp, rip } =
        agent.registers;
    static GOAL: Own<u64> = Own(UnsafeCell::new(0));
    let popped = [rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rflags, rsp];
    // SAFETY: the process is as at its snapshot, and goes on from there. Nothing returns to this frame.
    unsafe {
        asm!(
            "mov [rip + {goal}], rdi",
            "xrstor64 [rip + {vector_state}]",
            "mov rsp, rsi",
            ".irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
            "pop \\register",
            ".endr",
            "popfq",
            "pop rsp",
            "jmp [rip + {goal}]",
            goal = sym GOAL,
            vector_state = sym VECTOR_STATE,
            in("rdi") rip, in("rsi") popped.as_ptr(), in("eax") VECTOR_PARTS, in("edx") 0,
            options(noreturn),
        )
    }
}

/// A handler needs no `sigreturn` first: it blocks no signal, and the kernel tells its stack by the stack pointer.
fn end_run(end: End) -> ! {
    // SAFETY: this never returns.
    let agent = unsafe { agent() };
    if !agent.is_in_run {
        give_up();
    }
    agent.end_run(end);
    next_run(agent)
}

extern "C" fn on_call(frame: &mut Frame) {
    if Agent::is_overdue() {
        end_run(End::Declined(Decline::Overdue, 0));
    }
    // SAFETY: the hook comes from the program.
    let Agent { process, threads, .. } = unsafe { agent() };
    let result = match threads.are_a_servers() {
        true => Turns { process, threads }.serve(frame),
        false => frame.set_result(process.answer(calls::handler(frame.rax, frame.arguments), frame.arguments)),
    };
    match result {
        Ok(()) => {}
        Err(Failure::Exited(status)) => end_run(End::Exited(status)),
        Err(Failure::Declined(decline)) => end_run(End::Declined(decline, frame.rax)),
        Err(Failure::Errno(_)) => end_run(End::Declined(Decline::Call, frame.rax)),
    }
}

/// The start of the kernel's `siginfo_t`.
#[repr(C)]
struct SignalInfo {
    signal: i32,
    errno: i32,
    code: i32,
    address: u64,
}

/// The start of its `ucontext_t`.
#[repr(C)]
struct Context {
    flags_link_and_stack: [u64; 5],
    r8_to_rbx: [u64; 12],
    rdx: u64,
    rax: u64,
    rcx: u64,
    rsp: u64,
    rip: u64,
}

impl Context {
    /// A program that is caught with such a pointer has most likely been writing through it.
    fn points_at_agent(&self) -> bool {
        let mut registers = self.r8_to_rbx.iter().chain([&self.rdx, &self.rax, &self.rcx]);
        registers.any(|value| (DATA.start..=OWN_MEMORY.end).contains(value))
    }
}

extern "C" fn on_signal(signal: i32, info: &SignalInfo, context: &mut Context) {
    const SENT_BY_KERNEL: i32 = 0x80;
    let decline = |decline, detail| end_run(End::Declined(decline, detail));
    let is_in_agent = CODE.contains(&context.rip);
    if signal == OVERDUE_SIGNAL && (is_in_agent || !Agent::is_overdue()) {
        return;
    } else if is_in_agent {
        decline(Decline::Fault, 0);
    } else if context.points_at_agent() {
        give_up();
    }
    // SAFETY: the signal has interrupted the program.
    let agent = unsafe { agent() };
    match signal {
        OVERDUE_SIGNAL => decline(Decline::Overdue, 0),
        SIGTRAP => decline(Decline::Trap, context.rip.wrapping_sub(1)),
        SIGSYS => {
            (agent.reply.trapped_site, agent.reply.trapped_call) = (context.rip, context.rax);
            (context.rcx, context.rip) = (context.rip, HOOK);
        }
        // `rdtsc` and `rdtscp` are made to fault.
        SIGSEGV if info.code == SENT_BY_KERNEL => {
            match [0, 1, 2].map(|offset| load_byte(context.rip.wrapping_add(offset))) {
                [0x0f, 0x31, _] => context.rip += 2,
                [0x0f, 0x01, 0xf9] => (context.rip, context.rcx) = (context.rip + 3, 0),
                _ => decline(Decline::Fault, 0),
            }
            let cycles = agent.process.world.read_clock();
            (context.rdx, context.rax) = (cycles >> 32, cycles & u64::from(u32::MAX));
        }
        SIGSEGV => match agent.process.memory.pages.on_fault(info.address) {
            Ok(true) => {}
            other => decline(other.err().unwrap_or(Decline::Fault), 0),
        },
        _ => decline(Decline::Fault, 0),
    }
}
