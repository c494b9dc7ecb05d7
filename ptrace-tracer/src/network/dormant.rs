//! The threads and processes of a held server, as data. A fork copies one thread, so a run makes each of the others
//! anew, and only once what it waits for has come.

use std::io;

use libc::*;

use super::readiness::Asker;
use crate::{
    confine::filters::{MARK, SERVER_CLONE_FLAGS},
    kernel::{Registers, Tid, word},
    process_tree::{Process, ProcessTree, Task},
    syscall::{Awaited, Wait},
    tracee::Tracee,
    world::World,
};

const THREAD_FLAGS: i32 =
    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM | CLONE_CHILD_CLEARTID;

pub(crate) struct Thread {
    /// The task that it stands for among the run's ids.
    pub former: Tid,
    pub wait: Wait,
    pub registers: Registers,
    pub vector_state: Vec<u8>,
    pub signal_mask: u64,
    pub signal_stack: Option<Vec<u8>>,
    pub id_word: u64,
    pub has_changed_ids: bool,
}

/// A stopped fork of one process, which never runs.
pub(crate) struct Template {
    pub tree: ProcessTree,
    pub had_parent: bool,
    /// The process's first task comes first.
    pub threads: Vec<Thread>,
}

/// A thread of a template, by their indices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Sleeper(pub usize, pub usize);

/// What one run has not made yet.
#[derive(Default)]
pub(crate) struct Dormant<'a> {
    templates: &'a [Template],
    /// By template.
    copies: Vec<Option<Tid>>,
    sleepers: Vec<Sleeper>,
}

fn fork(tid: Tid) -> io::Result<Tid> {
    Ok(Tid(tid.inject(SYS_clone, &[SERVER_CLONE_FLAGS.into(), 0, 0, 0, 0, MARK.into()])? as i32))
}

impl Thread {
    fn of(task: &mut Task) -> io::Result<Self> {
        let (tid, wait) = (task.tid, task.wait.as_mut().ok_or(io::ErrorKind::ResourceBusy)?);
        if std::mem::take(&mut wait.is_entered) {
            tid.back_out()?;
        }
        let stack = tid.inject_for(SYS_sigaltstack, size_of::<stack_t>(), |old| vec![0, old])?;
        // A copy has none of these children, and would be told so at once.
        let awaited =
            Some(wait.awaited.clone()).filter(|awaited| *awaited != Awaited::Child).unwrap_or(Awaited::Nothing);
        Ok(Self {
            former: tid,
            wait: Wait { awaited, ..wait.clone() },
            registers: tid.registers()?,
            vector_state: tid.vector_state()?,
            signal_mask: tid.signal_mask()?,
            signal_stack: Some(stack).filter(|stack| word(stack, 0) != 0),
            id_word: task.id_word,
            has_changed_ids: task.has_changed_ids,
        })
    }

    fn install(&self, tracee: &mut Tracee, tid: Tid) -> io::Result<()> {
        tracee.world.ids.replace(self.former, tid);
        let task = tracee.tree.task(tid);
        (task.wait, task.id_word, task.has_changed_ids) = (Some(self.wait.clone()), self.id_word, self.has_changed_ids);
        tid.set_registers(&self.registers)
    }
}

impl Template {
    /// One for each process, all of whose tasks must be held. Once those are gone, the templates are our own children.
    pub(crate) fn of_all(tree: &mut ProcessTree) -> io::Result<Vec<Self>> {
        let mut templates = Vec::new();
        for Process { id, parent, space, credentials, .. } in &tree.processes {
            let tasks = tree.tasks.iter_mut().filter(|task| task.process == *id);
            let threads = tasks.map(Thread::of).collect::<io::Result<Vec<_>>>()?;
            let tid = fork(*id)?;
            let mut own = ProcessTree::new(tree.group, tid, space.clone());
            own.process(tid).credentials.clone_from(credentials);
            tid.wait()?;
            tid.set_registers(&threads[0].registers)?;
            let had_parent = tree.processes.iter().any(|other| Some(other.id) == *parent);
            templates.push(Self { tree: own, had_parent, threads });
        }
        Ok(templates)
    }
}

impl<'a> Dormant<'a> {
    /// Makes the first thread of the first process. `world` is the one that the templates were made in.
    pub(crate) fn start(templates: &'a [Template], world: &World) -> io::Result<(Self, Tracee)> {
        let (Template { tree, threads, .. }, all) = (&templates[0], templates.iter().enumerate());
        let root = fork(tree.root)?;
        let mut tracee =
            Tracee { tree: ProcessTree::new(tree.group, root, tree.processes[0].space.clone()), world: world.clone() };
        tracee.tree.process(root).credentials.clone_from(&tree.processes[0].credentials);
        root.wait()?;
        threads[0].install(&mut tracee, root)?;
        let sleepers =
            all.flat_map(|(index, template)| (0..template.threads.len()).map(move |thread| Sleeper(index, thread)));
        let mut copies = vec![None; templates.len()];
        copies[0] = Some(root);
        Ok((Self { templates, copies, sleepers: sleepers.skip(1).collect() }, tracee))
    }

    pub(crate) fn sleepers(&self) -> impl Iterator<Item = (Sleeper, &'a Wait)> {
        self.sleepers.iter().map(|&one| (one, &self.templates[one.0].threads[one.1].wait))
    }

    /// The process that a sleeper belongs to: the copy if there is one, and else the template.
    pub(crate) fn process(&self, Sleeper(template, _): Sleeper) -> Tid {
        self.copies[template].unwrap_or(self.templates[template].tree.root)
    }

    /// Those of which there is no copy yet.
    pub(crate) fn uncopied(&self) -> impl Iterator<Item = Tid> {
        self.templates
            .iter()
            .zip(&self.copies)
            .filter(|(_, copy)| copy.is_none())
            .map(|(template, _)| template.tree.root)
    }

    /// For a process that is ending, or starts another program.
    pub(crate) fn forget(&mut self, process: Tid) {
        self.sleepers.retain(|sleeper| self.copies[sleeper.0] != Some(process));
    }

    /// Makes the process if there is none yet, and says so.
    pub(crate) fn wake_process(&mut self, tracee: &mut Tracee, index: usize) -> io::Result<(Tid, bool)> {
        if let Some(copy) = self.copies[index] {
            return Ok((copy, false));
        }
        let Template { tree, had_parent, threads } = &self.templates[index];
        let (copy, Process { space, credentials, .. }) = (fork(tree.root)?, &tree.processes[0]);
        let parent = had_parent.then_some(tracee.root());
        tracee.tree.adopt(Process { credentials: credentials.clone(), ..Process::new(copy, parent, space.clone()) });
        copy.wait()?;
        threads[0].install(tracee, copy)?;
        self.copies[index] = Some(copy);
        self.sleepers.retain(|&sleeper| sleeper != Sleeper(index, 0));
        Ok((copy, true))
    }

    /// Makes a thread of a process that has a copy. It is held in its wait. `None` if no task there can make it now.
    pub(crate) fn wake_thread(&mut self, tracee: &mut Tracee, sleeper: Sleeper) -> io::Result<Option<Tid>> {
        let (process, thread) = (self.process(sleeper), &self.templates[sleeper.0].threads[sleeper.1]);
        if sleeper.1 == 0 {
            return Ok(Some(process));
        }
        let Some(maker) = asker(&tracee.tree, process) else { return Ok(None) };
        if maker.is_entered {
            maker.tid.back_out()?;
            note_asked(&mut tracee.tree, &Asker { is_entered: false, ..maker });
        }
        let tid = Tid(maker.tid.inject(SYS_clone, &[THREAD_FLAGS as u64, 0, 0, thread.id_word])? as i32);
        self.sleepers.retain(|&other| other != sleeper);
        if !tracee.tree.add_child(maker.tid, tid, true)? {
            return Ok(None);
        }
        thread.install(tracee, tid)?;
        tid.set_vector_state(&thread.vector_state)?;
        tid.set_signal_mask(thread.signal_mask)?;
        if let Some(stack) = &thread.signal_stack {
            tid.inject_with(SYS_sigaltstack, stack, |new| vec![new, 0])?;
        }
        Ok(Some(tid))
    }
}

/// A held task of the process. One that is still within its call takes a stop less.
pub(crate) fn asker(tree: &ProcessTree, process: Tid) -> Option<Asker> {
    let held = tree.tasks.iter().filter(|task| task.process == process);
    let held = held.filter_map(|task| Some(Asker { tid: task.tid, is_entered: task.wait.as_ref()?.is_entered }));
    held.max_by_key(|asker| asker.is_entered)
}

pub(crate) fn note_asked(tree: &mut ProcessTree, asker: &Asker) {
    let waits = tree.tasks.iter_mut().filter(|task| task.tid == asker.tid).flat_map(|task| &mut task.wait);
    waits.for_each(|wait| wait.is_entered = asker.is_entered);
}
