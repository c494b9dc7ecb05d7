//! Taking runs from the tracer, and telling it how they ended.

use crate::{
    calls::Process,
    linux::{Failure, address_of, address_of_mut, copy, give_up, load, number, store, store_record, syscall},
    protocol::{
        Batch, Decline, LeftFile, OUTCOMES, OUTPUT, OVERDUE, Outcome, PROGRESS, REPLY, Record, Registers, Reply, Run,
        SHARED, Server, Setup,
    },
    reader::{Bytes, Reader},
    server::Threads,
};

const OUTPUT_BYTES: u64 = OUTPUT.end - OUTPUT.start;

/// How a run has ended.
#[derive(Clone, Copy)]
pub(crate) enum End {
    Exited(u8),
    /// With an `Outcome::detail`.
    Declined(Decline, u64),
}

pub(crate) struct Agent {
    pub process: Process,
    /// A server's.
    pub threads: Threads,
    pub setup: Setup,
    pub registers: Registers,
    pub reply: Reply,
    batch: Batch,
    request: Reader,
    keeps_files: bool,
    /// Otherwise a fault is the agent's own.
    pub is_in_run: bool,
}

impl Agent {
    pub(crate) const fn new() -> Self {
        Self {
            process: Process::new(),
            threads: Threads::new(),
            setup: Setup::ZERO,
            registers: Registers::ZERO,
            reply: Reply::ZERO,
            batch: Batch::ZERO,
            request: Reader::EMPTY,
            keeps_files: false,
            is_in_run: false,
        }
    }

    pub(crate) fn set_up(&mut self) -> Result<(), Failure> {
        let (request, Process { memory, files, signals, world }) = (&mut Reader::new(), &mut self.process);
        (self.setup, self.registers) = (request.record(), request.record());
        let facts = request.record();
        memory.set_up(&self.setup, request);
        files.set_up(facts, self.setup.mark, request);
        world.set_up(facts, request);
        if self.setup.is_server != 0 {
            let server: Server = request.record();
            world.has_changed_ids = server.has_changed_ids != 0;
            self.threads.set_up(self.setup.mark, &server, request)?;
            files.inherit(server, request)?;
        }
        signals.set_up()
    }

    /// Whether the tracer has lost patience with the run that is under way.
    pub(crate) fn is_overdue() -> bool {
        load(SHARED + OVERDUE) == load(SHARED + PROGRESS)
    }

    fn serial(&self) -> u64 {
        self.batch.first_serial + self.reply.runs
    }

    fn await_batch(&mut self) {
        self.reply.prefix_time = core::mem::take(&mut self.process.files.dialogue.prefix_time);
        store_record(SHARED + REPLY, &self.reply);
        let mut token = 0u8;
        let byte = address_of_mut(&mut token);
        let turn = |call, pipe| syscall(call, [pipe, byte, 1, 0, 0, self.setup.mark]) == Ok(1);
        if !turn(number::WRITE, self.setup.done_pipe) || !turn(number::READ, self.setup.wake_pipe) {
            give_up();
        }
        (self.request, self.reply) = (Reader::new(), Reply::ZERO);
        self.batch = self.request.record();
        self.process.world.start_seconds = self.batch.clock_seconds;
        self.process.files.dialogue.timed_messages = self.batch.timed_messages;
        self.process.files.begin_batch(&mut self.request);
        if self.batch.is_snapshot_changed != 0 {
            self.process.memory.pages.save_again();
        }
    }

    /// Readies the process for the next run, which may have to be waited for.
    pub(crate) fn begin_run(&mut self) {
        while self.reply.runs >= self.batch.runs {
            self.await_batch();
        }
        store(SHARED + PROGRESS, self.serial());
        let (request, Process { memory, files, signals, world }) = (&mut self.request, &mut self.process);
        let run: Run = request.record();
        for _ in 0..run.patches {
            let (address, bytes) = (request.word(), request.bytes());
            memory.write(address, bytes.address, bytes.length).unwrap_or_else(|_| give_up());
        }
        files.begin_run(&run, request);
        signals.begin_run();
        world.begin_run();
        if self.threads.are_a_servers() {
            self.threads.begin_run(files.dialogue.is_within());
        }
        (self.keeps_files, self.is_in_run) = (run.keeps_files != 0, true);
    }

    pub(crate) fn end_run(&mut self, end: End) {
        self.is_in_run = false;
        let mut outcome = match end {
            End::Exited(status) => self.keep_output(status),
            End::Declined(decline, detail) => Outcome { decline: decline as u64, detail, ..Outcome::ZERO },
        };
        self.process.memory.restore();
        outcome.seal = outcome.seal_for(self.serial());
        store_record(SHARED + OUTCOMES + self.reply.runs * Outcome::BYTES, &outcome);
        self.reply.runs += 1;
        if matches!(end, End::Declined(Decline::Overdue, _)) || self.reply.output_bytes > OUTPUT_BYTES / 2 {
            self.batch.runs = 0;
        }
    }

    fn keep_output(&mut self, status: u8) -> Outcome {
        let (files, start) = (&mut self.process.files, self.reply.output_bytes);
        let mut end = start;
        let mut keep = |bytes: Bytes| {
            if bytes.length > 0 && end + bytes.length <= OUTPUT_BYTES {
                copy(SHARED + OUTPUT.start + end, bytes.address, bytes.length);
            }
            end += bytes.length;
        };
        let streams @ [stdout, stderr] = files.output();
        streams.into_iter().for_each(&mut keep);
        if self.keeps_files {
            files.visit_changes(|LeftFile { mode, name_bytes, content_bytes }, texts| {
                let head = [mode, name_bytes, content_bytes];
                keep(Bytes { address: address_of(&head), length: LeftFile::BYTES });
                texts.into_iter().for_each(&mut keep);
            });
        }
        if end > OUTPUT_BYTES {
            return Outcome { decline: Decline::NoRoom as u64, ..Outcome::ZERO };
        }
        self.reply.output_bytes = end;
        Outcome {
            detail: status.into(),
            stdout_bytes: stdout.length,
            stderr_bytes: stderr.length,
            listing_bytes: end - start - stdout.length - stderr.length,
            ..Outcome::ZERO
        }
    }
}
