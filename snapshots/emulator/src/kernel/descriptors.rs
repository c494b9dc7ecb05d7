//! The open files that have a model. Calls on any other descriptor are answered from the record.

use spandrel_context::{OpenFile, Part};

/// Descriptors that the record does not name start here, above those that it is likely to name later.
const FIRST_UNRECORDED: i32 = 200;
const LIMIT: i32 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Object {
    Input(Part),
    Folder,
    /// Swallows what is written and has nothing to read.
    Sink,
}

#[derive(Clone, Copy)]
pub(super) struct File {
    pub(super) object: Object,
    pub(super) position: u64,
    pub(super) seekable: bool,
    /// Copies of a descriptor have the same, and share their position.
    opening: u32,
}

#[derive(Clone, Default)]
pub(super) struct Descriptors {
    open: Vec<(i32, File)>,
    openings: u32,
}

impl Descriptors {
    pub(super) fn new(files: &[OpenFile]) -> Self {
        let mut descriptors = Self::default();
        for &OpenFile { descriptor, part, position, seekable } in files {
            descriptors.open(descriptor, Object::Input(part), seekable);
            descriptors.seek(descriptor, position);
        }
        descriptors
    }

    pub(super) fn get(&self, descriptor: i32) -> Option<File> {
        self.open.iter().find(|(open, _)| *open == descriptor).map(|(_, file)| *file)
    }

    /// The recorded descriptor if that is free, and else one of our own.
    pub(super) fn choose(&self, recorded: Option<i32>) -> Option<i32> {
        recorded.into_iter().chain(FIRST_UNRECORDED..LIMIT).find(|&descriptor| self.get(descriptor).is_none())
    }

    pub(super) fn open(&mut self, descriptor: i32, object: Object, seekable: bool) {
        self.openings += 1;
        self.set(descriptor, File { object, position: 0, seekable, opening: self.openings });
    }

    pub(super) fn set(&mut self, descriptor: i32, file: File) {
        self.close(descriptor);
        self.open.push((descriptor, file));
    }

    pub(super) fn close(&mut self, descriptor: i32) {
        self.open.retain(|(open, _)| *open != descriptor);
    }

    pub(super) fn seek(&mut self, descriptor: i32, position: u64) {
        let opening = self.get(descriptor).map(|file| file.opening);
        for (_, file) in self.open.iter_mut().filter(|(_, file)| Some(file.opening) == opening) {
            file.position = position;
        }
    }
}
