//! A started program: its processes, and the world as they have seen it so far.

use crate::{
    files::scratch::Scratch,
    kernel::Tid,
    process_tree::{AddressSpace, ProcessTree},
    world::{World, paths::View},
};

pub(crate) struct Tracee {
    pub tree: ProcessTree,
    pub world: World,
}

impl Tracee {
    /// `root` leads a process group of its own.
    pub(crate) fn new(root: Tid) -> Self {
        Self { tree: ProcessTree::new(root, root, AddressSpace::default()), world: World::new(root) }
    }

    pub(crate) fn root(&self) -> Tid {
        self.tree.root
    }

    /// That of the first process.
    pub(crate) fn space(&mut self) -> &mut AddressSpace {
        self.tree.space(self.tree.root)
    }

    pub(crate) fn view<'a>(&'a mut self, tid: Tid, scratch: &'a Scratch) -> View<'a> {
        View { scratch, ids: &self.world.ids, root_folder: self.tree.process(tid).credentials.root_folder.as_deref() }
    }

    /// Takes charge of `copy`, a fork of the first process, which passes for that from now on.
    pub(crate) fn adopt_copy(&mut self, copy: Tid) -> Self {
        let space = self.space().clone();
        let mut tree = ProcessTree::new(self.tree.group, copy, space);
        tree.process(copy).credentials.clone_from(&self.tree.process(self.tree.root).credentials);
        Self { tree, world: self.world.for_copy(copy) }
    }
}
