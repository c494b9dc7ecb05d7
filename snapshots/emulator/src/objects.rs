//! Declared objects, which bound accesses at symbolic addresses.

use std::{ops::Range, rc::Rc};

use crate::Machine;

/// The C library's allocator keeps at least this much between two blocks.
const GAP: u64 = 8;

/// Where an access lies among the objects.
pub(crate) enum Reach {
    /// So many bytes of the object follow it.
    Inside {
        margin: u64,
    },
    /// Across the end of an object, or in the gap beside one.
    Astray,
    Elsewhere,
}

/// Snapshots share the lists until one changes.
#[derive(Clone, Default)]
pub(crate) struct Objects {
    /// Sorted, not overlapping.
    all: Rc<Vec<Object>>,
    /// The lowest end of a local, if there is one.
    first_local_end: Option<u64>,
}

#[derive(Clone)]
struct Object {
    range: Range<u64>,
    local: bool,
}

impl Objects {
    fn insert(&mut self, range: Range<u64>, local: bool) {
        if range.is_empty() {
            return;
        }
        if local {
            self.first_local_end = Some(self.first_local_end.map_or(range.end, |end| end.min(range.end)));
        }
        let all = Rc::make_mut(&mut self.all);
        let first = all.partition_point(|object| object.range.end <= range.start);
        let after = all.partition_point(|object| object.range.start < range.end);
        all.splice(first..after, [Object { range, local }]);
    }

    /// The first object that ends after `address`.
    pub(crate) fn at_or_after(&self, address: u64) -> Option<Range<u64>> {
        let index = self.all.partition_point(|object| object.range.end <= address);
        self.all.get(index).map(|object| object.range.clone())
    }

    pub(crate) fn holding(&self, address: u64) -> Option<Range<u64>> {
        self.at_or_after(address).filter(|range| range.contains(&address))
    }

    pub(crate) fn reach(&self, address: u64, size: u8) -> Reach {
        let index = self.all.partition_point(|object| object.range.end <= address);
        let (before, end) = (self.all[..index].last(), address.saturating_add(size.into()));
        match self.all.get(index).map(|object| &object.range) {
            Some(object) if object.start <= address && end <= object.end => Reach::Inside { margin: object.end - end },
            Some(object) if end.saturating_add(GAP) > object.start => Reach::Astray,
            _ if before.is_some_and(|object| address - object.range.end < GAP) => Reach::Astray,
            _ => Reach::Elsewhere,
        }
    }

    /// Drops the locals of frames that a return to `stack_pointer` has left.
    #[inline]
    pub(crate) fn leave(&mut self, stack_pointer: u64) {
        if self.first_local_end.is_some_and(|end| end <= stack_pointer) {
            self.drop_locals(stack_pointer);
        }
    }

    #[cold]
    fn drop_locals(&mut self, stack_pointer: u64) {
        Rc::make_mut(&mut self.all).retain(|object| !object.local || object.range.end > stack_pointer);
        self.first_local_end = self.all.iter().find(|object| object.local).map(|object| object.range.end);
    }
}

/// What an access at a symbolic address must stay within.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// It is an object, and not just a mapping.
    pub(crate) declared: bool,
}

impl Bounds {
    pub(crate) fn new(range: Range<u64>, declared: bool) -> Self {
        Self { start: range.start, end: range.end, declared }
    }

    /// The path holds an access of `size` bytes to one address.
    pub(crate) fn is_just(self, size: u8) -> bool {
        self.end - self.start == u64::from(size)
    }

    pub(crate) fn holds(self, address: u64, size: u8) -> bool {
        self.start <= address && address.saturating_add(size.into()) <= self.end
    }
}

impl Machine<'_> {
    /// Declares an array, a global or an allocation, in place of any object that overlaps it.
    pub fn declare_object(&mut self, range: Range<u64>) {
        self.objects.insert(range, false);
    }

    /// Declares an object on the stack, which lasts until a return leaves the stack pointer above it.
    pub fn declare_local(&mut self, range: Range<u64>) {
        self.objects.insert(range, true);
    }

    /// From now on, covered code that reaches these mapped bytes through a pointer ends in a `Bounds` fault.
    /// A `local` redzone lasts as long as a local object would.
    pub fn declare_redzone(&mut self, range: Range<u64>, local: bool) {
        self.memory.set_poisoned(range.clone(), true);
        self.redzones.insert(range, local);
    }

    /// Forgets the object that starts at `start`, if there is one.
    pub fn forget_object(&mut self, start: u64) {
        if let Ok(index) = self.objects.all.binary_search_by_key(&start, |object| object.range.start) {
            Rc::make_mut(&mut self.objects.all).remove(index);
        }
    }

    pub fn object_at(&self, address: u64) -> Option<Range<u64>> {
        self.objects.holding(address)
    }
}
