//! Turns tests into a script for the harness, and compares what comes back.

use std::collections::BTreeSet;
use std::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FIXED_NOREPLACE, MAP_NORESERVE, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use spandrel_context::{Content, Context, Gpr, PathEnding, PathTest};
use spandrel_explorer::paths::{Access, Call, Destination, Object, Placement, Plan, Role, Stub, arena};
use spandrel_image::signature::Register;

use crate::paths::harness::{RESULTS, SCRATCH, STUB_PATCH, Script, ZEROS, cell};

/// Where memory is saved before the first test.
const SAVED: u64 = 0x3000_0000_0000;
/// How much of the stack is cleared for each test, so that an uninitialised local is 0, as in the emulator.
const CLEARED_STACK_BYTES: u64 = 4096;

const RETURN: u8 = 0xc3;

/// The parts of a script that are the same for every test.
pub(super) struct Scripts<'a> {
    plan: &'a Plan,
    placement: &'a Placement,
    opening: Script,
    restore: Script,
    call: Script,
    /// Takes the result, and reports it with every object that could have changed.
    report: Script,
    oracle: Script,
}

impl<'a> Scripts<'a> {
    pub(super) fn new(plan: &'a Plan, placement: &'a Placement, context: &Context, uses_libraries: bool) -> Self {
        let (mut opening, mut restore) = (Script::default(), Script::default());
        let map = |script: &mut Script, range: Range<u64>| {
            let flags = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE) as u64;
            let arguments = [range.start, range.end - range.start, (PROT_READ | PROT_WRITE) as u64, flags, u64::MAX];
            script.syscall(libc::SYS_mmap, &arguments);
        };
        opening.syscall(libc::SYS_dup2, &[1, RESULTS]);
        opening.write(SCRATCH, b"/dev/null\0");
        for descriptor in [1, 2] {
            opening.syscall(libc::SYS_close, &[descriptor]);
            opening.syscall(libc::SYS_openat, &[libc::AT_FDCWD as u64, SCRATCH, libc::O_WRONLY as u64]);
        }
        plan.mappings().into_iter().for_each(|range| map(&mut opening, range));
        if plan.stubs.iter().any(|stub| stub.address.is_some()) {
            map(&mut opening, arena::CALLBACKS);
        }
        let stubs = || plan.stubs.iter().zip(placement.stubs.iter().copied());
        let reads = || stubs().filter(|(stub, _)| stub.access == Some(Access::Read)).map(|(_, address)| address);
        for (_, stub) in stubs().filter(|(stub, _)| stub.access != Some(Access::Write)) {
            let (page, length) = (stub & !0xfff, (stub & 0xfff) + STUB_PATCH.len() as u64);
            opening.syscall(libc::SYS_mprotect, &[page, length, (PROT_READ | PROT_WRITE | PROT_EXEC) as u64]);
            opening.write(stub, &STUB_PATCH);
        }

        let mut saved = SAVED;
        for region in context.regions.iter().filter(|region| region.writable && !region.executable) {
            let is_stack = (region.start..region.end).contains(&context.register(Gpr::Rsp));
            let is_own = region.start < placement.module.end && placement.module.start < region.end;
            if is_own || uses_libraries && !is_stack {
                let length = region.end - region.start;
                map(&mut opening, saved..saved + length);
                opening.copy(saved, region.start, length);
                restore.copy(region.start, saved, length);
                saved += length;
            }
        }
        if uses_libraries && context.program_break != 0 {
            restore.syscall(libc::SYS_brk, &[context.program_break]);
        }
        restore.copy(plan.call.stack_pointer - CLEARED_STACK_BYTES, ZEROS, CLEARED_STACK_BYTES);

        let mut report = Script::default();
        report.expect_return();
        for (word, &register) in (0..).zip(plan.call.result.iter().flatten()) {
            report.copy(plan.result_cell + 8 * word, cell(register), 8);
        }
        // One byte more, so that even a call with no result and no objects shows that it has returned.
        report.report(plan.result_cell, plan.call.result_size + 1);
        for (_, object) in observed(plan) {
            report.report(placement.actual(object.address), object.size);
        }
        let call = call_script(plan, placement, &plan.call);
        let mut oracle = Script::default();
        if let Some(call) = &plan.oracle {
            // An oracle reads a volatile as the function has left it.
            for stub in reads() {
                oracle.write(stub, &[RETURN]);
                restore.write(stub, &STUB_PATCH);
            }
            oracle.append(&call_script(plan, placement, call));
            oracle.expect_return();
            oracle.report(cell(Register::Integer(0)), call.result_size);
        }
        Self { plan, placement, opening, restore, call, report, oracle }
    }

    pub(super) fn begin(&self) -> Script {
        self.opening.clone()
    }

    /// The bytes that one test adds to the results.
    pub(super) fn result_bytes(&self) -> usize {
        let objects: usize = observed(self.plan).map(|(_, object)| object.size).sum();
        self.plan.call.result_size + 1 + objects + self.plan.oracle.as_ref().map_or(0, |oracle| oracle.result_size)
    }

    pub(super) fn add(&self, script: &mut Script, test: &PathTest, with_oracle: bool) {
        let write = |script: &mut Script, object: &Object| {
            script
                .write(self.placement.actual(object.address), &self.placement.contents(self.plan, object, &test.input));
        };
        script.append(&self.restore);
        self.plan.inputs().for_each(|object| write(script, object));
        let calls = (0..).zip(&test.stub_calls).map(|(turn, Content { index, bytes })| {
            let record = test.arguments.get(turn).map_or(&[][..], |record| &record.bytes);
            (&self.plan.stubs[*index as usize], self.placement.stubs[*index as usize], bytes, record)
        });
        let accessed = calls.clone().filter_map(|(stub, .., record)| stub.access.and(record.first_chunk()));
        let devices = accessed.map(|address| u64::from_le_bytes(*address)).filter(|&it| self.placement.is_device(it));
        for page in devices.map(|address| address & !0xfff).collect::<BTreeSet<u64>>() {
            let (protection, flags) = (PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | libc::MAP_FIXED);
            script.syscall(libc::SYS_mmap, &[page, 0x1000, protection as u64, flags as u64, u64::MAX]);
        }
        script.append(&self.call);
        for (stub, address, bytes, record) in calls.filter(|(stub, ..)| stub.access != Some(Access::Write)) {
            script.expect_stub(address);
            self.answer_stub(script, stub, bytes, record);
        }
        script.append(&self.report);
        if with_oracle && self.plan.oracle.is_some() {
            self.plan.restored_for_oracle().for_each(|object| write(script, object));
            script.append(&self.oracle);
        }
    }

    fn answer_stub(&self, script: &mut Script, stub: &Stub, bytes: &[u8], record: &[u8]) {
        if stub.access.is_some() {
            script.write_through(cell(Register::Integer(0)), bytes);
        }
        for out in &stub.outs {
            let filled = &bytes[out.bytes.clone()][..stub.filled(self.plan.types(), out, record)];
            script.write_through(cell(Register::Integer(out.register)), filled);
        }
        let result = &bytes[..stub.result_size];
        match &stub.result {
            None => script.write_through(cell(Register::Integer(0)), result),
            Some(registers) => {
                for (&register, word) in registers.iter().zip(result.chunks(8)) {
                    script.copy(cell(register), ZEROS, 8);
                    script.write(cell(register), word);
                }
            }
        }
        script.resume();
    }

    /// Takes one test's results from the front of `results`, and says how they differ from the emulator's.
    pub(super) fn compare(&self, test: &PathTest, baseline: &[Content], results: &mut &mut [u8]) -> Result<(), String> {
        let mut take = |length| results.split_off_mut(..length).ok_or("the call does not return as it should");
        let portable = |pointer| self.placement.portable(pointer);
        let result = &mut take(self.plan.call.result_size + 1)?[..self.plan.call.result_size];
        self.plan.result_pattern.normalise(result, portable);
        let mut difference =
            (!self.plan.result_pattern.agrees(&test.result, result)).then(|| "the result differs".into());
        for (index, object) in observed(self.plan) {
            let actual = take(object.size)?;
            object.pattern.normalise(actual, portable);
            if !object.pattern.agrees(self.plan.after(index, test, baseline), actual) {
                difference.get_or_insert_with(|| format!("`{}` is left different", object.name));
            }
        }
        if let Some(oracle) = &self.plan.oracle {
            let answer = take(oracle.result_size)?;
            let accepts = answer.iter().any(|&byte| byte != 0);
            if accepts != (test.ending == PathEnding::Returned) {
                difference.get_or_insert_with(|| "the oracle answers differently".into());
            }
        }
        difference.map_or(Ok(()), Err)
    }
}

fn observed(plan: &Plan) -> impl Iterator<Item = (usize, &Object)> {
    plan.objects.iter().enumerate().filter(|(_, object)| object.role != Role::Parameter)
}

fn call_script(plan: &Plan, placement: &Placement, call: &Call) -> Script {
    let mut script = Script::default();
    if call.result.is_none() {
        script.copy(plan.result_cell, ZEROS, call.result_size as u64);
        script.write(cell(Register::Integer(0)), &plan.result_cell.to_le_bytes());
    }
    for argument in &call.arguments {
        let to = match argument.to {
            Destination::Register(register) => cell(register),
            Destination::Memory(address) => address,
        };
        if argument.size < 8 {
            script.copy(to, ZEROS, 8);
        }
        script.copy(to, argument.from, argument.size.into());
        if argument.signed {
            script.extend_sign(to, argument.size);
        }
    }
    script.call(placement.actual(arena::IN_MODULE + call.function.start), call.stack_pointer);
    script
}
