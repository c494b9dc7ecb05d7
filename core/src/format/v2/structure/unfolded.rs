//! A test with each of its views decoded, and the way back from an edited view to the test.

use alloc::vec::Vec;
use spandrel_context::Part;

use super::draft::Draft;
use crate::anatomy::{Anatomy, ViewOf};
use crate::system_test::SystemTest;

pub struct Unfolded {
    /// It ends before the first view that the test does not bear out.
    views: Vec<(ViewOf, Draft)>,
}

/// A part after the edit of a view in it.
pub struct Folded {
    pub part: Part,
    pub bytes: Vec<u8>,
    /// Those that were worked out, in any layer.
    pub checksums: Vec<u64>,
}

impl Unfolded {
    pub fn new(test: &SystemTest, anatomy: &Anatomy) -> Self {
        let mut views: Vec<(ViewOf, Draft)> = Vec::new();
        for view in anatomy.views.iter().take(Anatomy::MAX_VIEWS) {
            let bytes = match view.content {
                ViewOf::Part(part) => test.part(part).map(<[u8]>::to_vec),
                ViewOf::Layer { outer, range, codec } => (views.get(outer as usize))
                    .and_then(|(_, outer)| codec.decode(outer.bytes.get(range.range())?))
                    .map(|(plain, _)| plain),
            };
            let Some(bytes) = bytes else { break };
            views.push((view.content, Draft::new(bytes, &view.fields, &view.nodes)));
        }
        Self { views }
    }

    pub fn view(&self, index: usize) -> Option<&Draft> {
        self.views.get(index).map(|(_, draft)| draft)
    }

    pub(super) fn views(&self) -> &[(ViewOf, Draft)] {
        &self.views
    }

    /// `draft` is an edited copy of `view(index)`.
    pub fn fold(&self, mut index: usize, mut draft: Draft) -> Folded {
        let mut checksums = Vec::new();
        loop {
            checksums.extend(draft.repair().checksums);
            match self.views[index].0 {
                ViewOf::Part(part) => return Folded { part, bytes: draft.bytes, checksums },
                ViewOf::Layer { outer, range, codec } => {
                    let (text, checksum) = codec.encode(&draft.bytes);
                    index = outer as usize;
                    let plain = core::mem::replace(&mut draft, self.views[index].1.clone()).bytes;
                    draft.replace_layer(range, &text, &plain);
                    checksums.extend(checksum);
                }
            }
        }
    }
}
