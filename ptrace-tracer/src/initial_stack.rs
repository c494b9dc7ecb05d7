//! The arguments, environment and auxiliary vector that a program finds on its stack.

use std::io;

use spandrel_context::Part;
use spandrel_core::system_test::{MAX_ARG_BYTES, SystemTest, Variable};

use crate::kernel::{Tid, word_bytes};

/// As the kernel laid it out.
pub(crate) struct InitialStack {
    pub address: u64,
    pub arguments: Vec<u64>,
    pub variables: Vec<u64>,
    /// Types and values, without the closing `AT_NULL`.
    pub auxiliary: Vec<[u64; 2]>,
    auxiliary_address: u64,
}

impl InitialStack {
    pub(crate) fn read(tid: Tid, address: u64) -> io::Result<Self> {
        const WORDS_AT_ONCE: usize = 512;
        let chunks = (address + 8..).step_by(8 * WORDS_AT_ONCE).map(|start| tid.read(start, 8 * WORDS_AT_ONCE));
        let mut words = chunks
            .take_while(|chunk| !chunk.is_empty())
            .flat_map(|chunk| (0..chunk.len() / 8).map(move |index| crate::kernel::word(&chunk, 8 * index)));
        let arguments: Vec<_> = words.by_ref().take_while(|&word| word != 0).collect();
        let variables: Vec<_> = words.by_ref().take_while(|&word| word != 0).collect();
        let mut auxiliary_address = address + 8 * (arguments.len() + variables.len() + 3) as u64;
        // The loader removes variables by moving the others up, which leaves more zeros.
        let mut words = words.skip_while(|&word| {
            auxiliary_address += if word == 0 { 8 } else { 0 };
            word == 0
        });
        let pairs = std::iter::from_fn(|| Some([words.next()?, words.next()?]));
        let auxiliary: Vec<_> = pairs.take_while(|&[kind, _]| kind != libc::AT_NULL).collect();
        if auxiliary.is_empty() {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
        Ok(Self { address, arguments, variables, auxiliary, auxiliary_address })
    }

    pub(crate) fn value(&self, kind: u64) -> Option<u64> {
        self.auxiliary.iter().find(|entry| entry[0] == kind).map(|entry| entry[1])
    }

    pub(crate) fn environment_address(&self) -> u64 {
        self.address + 8 * (self.arguments.len() as u64 + 2)
    }

    /// Without the vDSO, the C library asks the kernel for the time, where we can answer.
    pub(crate) fn hide_vdso(&self, tid: Tid) {
        if let Some(index) = self.auxiliary.iter().position(|entry| entry[0] == libc::AT_SYSINFO_EHDR) {
            tid.write(self.auxiliary_address + 16 * index as u64, &word_bytes(&[libc::AT_IGNORE, 0]));
        }
    }

    /// Where the test's arguments and variables are. A wrapper may have put others before them or dropped some.
    pub(crate) fn locate(&self, tid: Tid, test: &SystemTest) -> Vec<(Part, u64)> {
        let strings = |addresses: &[u64]| -> Vec<_> {
            addresses.iter().filter_map(|&address| Some((address, tid.read_string(address, MAX_ARG_BYTES)?))).collect()
        };
        let mut located = Vec::new();
        let mut arguments = strings(self.arguments.get(1..).unwrap_or_default());
        for (index, wanted) in test.args.iter().enumerate().rev() {
            if let Some(position) = arguments.iter().rposition(|(_, argument)| argument == wanted) {
                located.push((Part::Arg(index as u32), arguments[position].0));
                arguments.truncate(position);
            }
        }
        let variables = strings(&self.variables);
        for (index, wanted) in (0..).zip(&test.env) {
            let found = variables.iter().find(|(_, variable)| *variable == assignment(wanted));
            located.extend(found.map(|(address, _)| (Part::Env(index), address + wanted.name.len() as u64 + 1)));
        }
        located.sort_unstable();
        located
    }
}

pub(crate) fn assignment(variable: &Variable) -> Vec<u8> {
    [&variable.name[..], b"=", &variable.value].concat()
}

/// `base` with the test's variables added or put in place of its own.
pub(crate) fn environment(base: &[Variable], test: &SystemTest) -> Vec<Vec<u8>> {
    let kept = base.iter().filter(|variable| test.env.iter().all(|own| own.name != variable.name));
    kept.chain(&test.env).map(assignment).collect()
}

pub(crate) struct Built {
    pub bytes: Vec<u8>,
    pub environment_address: u64,
}

/// A new initial stack, to be written at `address`. `more_arguments` points to text that is elsewhere.
pub(crate) fn build(
    address: u64,
    arguments: &[&[u8]],
    more_arguments: &[u64],
    environment: &[Vec<u8>],
    auxiliary: &[[u64; 2]],
) -> Built {
    let environment: Vec<&[u8]> = environment.iter().map(Vec::as_slice).collect();
    let count = arguments.len() + more_arguments.len();
    let word_count = 1 + count + 1 + environment.len() + 1 + 2 * (auxiliary.len() + 1);
    let mut words = vec![count as u64];
    let mut strings = Vec::new();
    for (list, elsewhere) in [(arguments, more_arguments), (&environment, &[])] {
        for string in list {
            words.push(address + (8 * word_count + strings.len()) as u64);
            strings.extend_from_slice(string);
            strings.push(0);
        }
        words.extend(elsewhere.iter().chain(&[0]));
    }
    words.extend(auxiliary.as_flattened().iter().chain(&[libc::AT_NULL, 0]));
    Built { bytes: [word_bytes(&words), strings].concat(), environment_address: address + 8 * (count as u64 + 2) }
}
