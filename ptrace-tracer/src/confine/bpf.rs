//! Assembles seccomp filters. The crates for that can neither test the caller's address nor give rules an order.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, SECCOMP_RET_ALLOW,
    SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE, SECCOMP_RET_TRAP, sock_filter,
};

const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// The offset of a 32-bit word in `seccomp_data`.
#[derive(Clone, Copy)]
pub(super) struct Word(u32);

const NUMBER: Word = Word(0);
const ARCHITECTURE: Word = Word(4);
pub(super) const CALLER_LOW: Word = Word(8);
pub(super) const CALLER_HIGH: Word = Word(12);

pub(super) const fn low(argument: u32) -> Word {
    Word(16 + 8 * argument)
}

pub(super) const fn high(argument: u32) -> Word {
    Word(20 + 8 * argument)
}

#[derive(Clone, Copy)]
pub(super) enum Test {
    Is(Word, u32),
    IsNot(Word, u32),
    Below(Word, u32),
    AtLeast(Word, u32),
    Lacks(Word, u32),
    /// The bits of the mask have this value.
    Masked(Word, u32, u32),
}

/// An instruction whose jump, if any, leaves the rule.
enum Step {
    Plain(u32, u32),
    LeaveIf(u32, u32),
    LeaveUnless(u32, u32),
}

fn load(word: Word) -> Step {
    Step::Plain(BPF_LD | BPF_W | BPF_ABS, word.0)
}

impl Test {
    fn steps(self) -> Vec<Step> {
        match self {
            Test::Is(word, value) => vec![load(word), Step::LeaveUnless(BPF_JEQ, value)],
            Test::IsNot(word, value) => vec![load(word), Step::LeaveIf(BPF_JEQ, value)],
            Test::Below(word, value) => vec![load(word), Step::LeaveIf(BPF_JGE, value)],
            Test::AtLeast(word, value) => vec![load(word), Step::LeaveUnless(BPF_JGE, value)],
            Test::Lacks(word, bits) => Test::Masked(word, bits, 0).steps(),
            Test::Masked(word, mask, value) => {
                vec![load(word), Step::Plain(BPF_ALU | BPF_AND | BPF_K, mask), Step::LeaveUnless(BPF_JEQ, value)]
            }
        }
    }
}

/// A list of rules, of which the first that matches decides.
#[derive(Default)]
pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    fn rule(&mut self, mut steps: Vec<Step>, action: u32) {
        steps.push(Step::Plain(BPF_RET | BPF_K, action));
        for (index, step) in steps.iter().enumerate() {
            let out = (steps.len() - index - 1) as u8;
            let (code, k, jt, jf) = match *step {
                Step::Plain(code, k) => (code, k, 0, 0),
                Step::LeaveIf(comparison, k) => (BPF_JMP | comparison, k, out, 0),
                Step::LeaveUnless(comparison, k) => (BPF_JMP | comparison, k, 0, out),
            };
            self.0.push(sock_filter { code: code as u16, jt, jf, k });
        }
    }

    /// The 32-bit calls have other numbers, so no rule would mean what it says.
    pub(super) fn refuse_other_architectures(&mut self) {
        let foreign = vec![load(ARCHITECTURE), Step::LeaveIf(BPF_JEQ, AUDIT_ARCH_X86_64)];
        self.rule(foreign, SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    }

    fn on_call(&mut self, number: i64, tests: &[Test], action: u32) {
        self.rule(
            [Test::Is(NUMBER, number as u32)].iter().chain(tests).flat_map(|test| test.steps()).collect(),
            action,
        );
    }

    pub(super) fn allow(&mut self, number: i64, tests: &[Test]) {
        self.on_call(number, tests, SECCOMP_RET_ALLOW);
    }

    pub(super) fn stop(&mut self, number: i64, tests: &[Test]) {
        self.on_call(number, tests, SECCOMP_RET_TRACE);
    }

    pub(super) fn refuse(&mut self, number: i64, tests: &[Test], errno: i32) {
        self.on_call(number, tests, SECCOMP_RET_ERRNO | errno as u32);
    }

    pub(super) fn refuse_from(&mut self, number: u32) {
        self.rule(vec![load(NUMBER), Step::LeaveUnless(BPF_JGE, number)], SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    }

    pub(super) fn otherwise_allow(mut self) -> Vec<sock_filter> {
        self.rule(Vec::new(), SECCOMP_RET_ALLOW);
        self.0
    }

    pub(super) fn otherwise_trap(mut self) -> Vec<sock_filter> {
        self.rule(Vec::new(), SECCOMP_RET_TRAP);
        self.0
    }

    pub(super) fn otherwise_stop(mut self) -> Vec<sock_filter> {
        self.rule(Vec::new(), SECCOMP_RET_TRACE);
        self.0
    }
}
