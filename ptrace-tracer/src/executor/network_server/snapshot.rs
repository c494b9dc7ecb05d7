//! A server at a moment when all its tasks wait, and the runs that start there.

use std::io;

use spandrel_core::system_test::SystemTest;

use super::{connection::Connection, descriptors::Descriptors, folders::Folders};
use crate::{
    coverage::Traps,
    kernel::{Tid, core_sharing::SharedCore, procfs},
    modules,
    network::{
        Exchange,
        dormant::{Dormant, Template},
        readiness,
    },
    purpose::RunSpec,
    quick::{HeldServer, QuickProcess, Screen},
    supervisor::{Origin, Trace, supervise},
    target::Target,
    tracee::Tracee,
    world::World,
};

/// All of it is put back after each run.
const MAX_SHARED_BYTES: u64 = 16 << 20;

pub(super) struct Snapshot {
    /// The messages that the server has had.
    pub prefix: Vec<Vec<u8>>,
    pub screen: Screen,
    /// A run has failed, or may have left a connection or a datagram in the queue that all copies share.
    pub is_spoilt: bool,
    templates: Vec<Template>,
    world: World,
    exchange: Exchange,
    connection: Option<Connection>,
    descriptors: Vec<Descriptors>,
    folders: Folders,
    /// By a process that maps it, and its address there.
    shared_memory: Vec<(Tid, u64, Vec<u8>)>,
}

fn shared_mappings(tid: Tid) -> io::Result<impl Iterator<Item = procfs::Mapping>> {
    Ok(procfs::mappings(tid)?.into_iter().filter(|mapping| mapping.shared && mapping.writable))
}

/// Why copies would not be like the server itself, if they would not.
pub(super) fn obstacle(tracee: &Tracee, trace: &Trace) -> io::Result<Option<&'static str>> {
    if trace.ending.is_some() || tracee.tree.tasks.iter().any(|task| task.wait.is_none()) {
        return Ok(Some("it waits in an unknown way"));
    }
    for process in &tracee.tree.processes {
        if shared_mappings(process.id)?.map(|mapping| mapping.length()).sum::<u64>() > MAX_SHARED_BYTES {
            return Ok(Some("it holds over 16 MiB of shared memory"));
        }
    }
    Ok(tracee.world.clock.awaits_signal().then_some("it sets timers"))
}

impl Snapshot {
    /// `tracee` is parked with no obstacle, and has lifted no trap.
    pub(super) fn take(
        target: &Target,
        mut tracee: Tracee,
        exchange: &Exchange,
        test: &SystemTest,
    ) -> io::Result<Self> {
        let templates = Template::of_all(&mut tracee.tree)?;
        let mut connection = None;
        if let Some((socket, listener)) =
            exchange.connection.zip(exchange.listener.as_ref()).filter(|_| !exchange.takes_datagrams())
        {
            connection = Connection::take_from(&templates, socket, listener.socket);
        }
        tracee.tree.end();
        if exchange.is_connected() && !exchange.takes_datagrams() && connection.is_none() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let (mut descriptors, mut shared_memory, mut shared) = (Vec::new(), Vec::new(), Vec::new());
        for tid in templates.iter().map(|template| template.tree.root) {
            descriptors.push(Descriptors::note(tid, &exchange.pairs)?);
            for mapping in shared_mappings(tid)? {
                if !shared.contains(&(mapping.inode, mapping.range.clone())) {
                    shared_memory.push((
                        tid,
                        mapping.range.start,
                        tid.read(mapping.range.start, mapping.length() as usize),
                    ));
                    shared.push((mapping.inode, mapping.range));
                }
            }
        }
        let held_open: Vec<_> = descriptors.iter().flat_map(Descriptors::files).copied().collect();
        Ok(Self {
            prefix: test.messages().take(exchange.sent).map(Vec::from).collect(),
            folders: Folders::note(target.files.workdir.scratch.folders().into(), &held_open)?,
            world: tracee.world.clone(),
            exchange: exchange.for_copy(),
            screen: Screen::default(),
            is_spoilt: false,
            templates,
            connection,
            descriptors,
            shared_memory,
        })
    }

    pub(super) fn place_traps(&mut self, target: &mut Target, traps: Traps) -> io::Result<()> {
        for Template { tree, .. } in &mut self.templates {
            let (tid, space) = (tree.root, tree.space(tree.root));
            for module in modules::loaded(&target.binaries.modules, &procfs::mappings(tid)?) {
                space.placements.extend(target.binaries.coverage.place(tid, module.id, module.bias, traps)?);
            }
        }
        Ok(())
    }

    /// Undoes what the last copy did to the things that it shared with the snapshot, and says whether it could.
    pub(super) fn restore(&mut self) -> bool {
        !self.is_spoilt
            && self.templates.iter().all(|template| template.tree.root.is_ours())
            && self.descriptors.iter().all(|descriptors| descriptors.restore().unwrap_or(false))
            && self.folders.restore().unwrap_or(false)
            && self.shared_memory.iter().all(|(tid, address, bytes)| tid.write(*address, bytes))
    }

    /// The date that its clock began with.
    pub(super) fn clock_seconds(&self) -> u64 {
        self.world.clock.start_seconds
    }

    /// All that the server has said.
    pub(super) fn replies(&self) -> &[u8] {
        &self.exchange.replies
    }

    fn rearm(&mut self, target: &mut Target, core: &SharedCore) -> io::Result<()> {
        for Template { tree, .. } in &mut self.templates {
            let tid = tree.root;
            target.binaries.coverage.rearm(tid, &mut tree.space(tid).placements, Traps::Unlearnt)?;
            core.bring(tid);
        }
        Ok(())
    }

    /// Leaves the agent a copy of the process that gets the client.
    pub(super) fn start_quick_process(&mut self, target: &mut Target, core: &SharedCore) -> io::Result<QuickProcess> {
        self.rearm(target, core)?;
        let Self { templates, world, exchange, connection, .. } = &*self;
        let listener = exchange.listener.as_ref().ok_or(io::ErrorKind::NotConnected)?.socket;
        let listens = |Template { tree, threads, .. }: &Template| {
            threads.iter().any(|thread| readiness::watches(tree.root, &thread.wait, listener))
        };
        let index =
            connection.as_ref().map(|connection| connection.holder).or_else(|| templates.iter().position(listens));
        let index = index.ok_or(io::ErrorKind::NotConnected)?;
        let template = &templates[index];
        let others = templates.iter().filter(|other| other.tree.root != template.tree.root).collect();
        let server =
            HeldServer { template, others, world, exchange, connection: connection.as_ref().map(Connection::place) };
        QuickProcess::start(target, Dormant::start(&templates[index..], world)?.1, Some(&server))
    }

    /// The tracee lives on if it is parked, which it is before the message after `parks_after`.
    pub(super) fn run(
        &mut self,
        target: &mut Target,
        spec: RunSpec,
        parks_after: Option<usize>,
        core: &SharedCore,
    ) -> io::Result<(Trace, Tracee)> {
        self.is_spoilt = true;
        target.files.workdir.mark_changed();
        target.files.streams.reset(&spec.test.stdin)?;
        self.rearm(target, core)?;
        let (mut dormant, mut tracee) = Dormant::start(&self.templates, &self.world)?;
        let mut exchange = self.exchange.for_copy();
        exchange.parks_after = parks_after;
        exchange.connect()?;
        if let Some(connection) = &self.connection {
            exchange.connection = connection.give_to(dormant.wake_process(&mut tracee, connection.holder)?.0)?;
        }
        let trace = supervise(target, &mut tracee, spec, Origin::Listening(Box::new(exchange), dormant), None)?;
        self.is_spoilt = trace.exchange.may_be_queued();
        Ok((trace, tracee))
    }
}
