//! What a run has made of its files.

use super::Files;
use crate::{linux::address_of, protocol::LeftFile, reader::Bytes};

const STREAMS: usize = 3;

impl Files {
    /// Shows each name that the run may have changed, with what it now holds.
    pub(crate) fn visit_changes(&mut self, mut visit: impl FnMut(LeftFile, [Bytes; 2])) {
        for (index, name) in self.names.iter().enumerate() {
            let (mode, data) =
                name.file.map_or((0, Bytes::NONE), |file| (self.files[file].mode, self.files[file].data));
            let is_as_given = index < self.test_files.len()
                && name.file == Some(STREAMS + index)
                && data.length > 0
                && data.address != self.buffers.address(STREAMS + index);
            if !is_as_given {
                let path = Bytes { address: address_of(name.path.text()), length: name.path.text().len() as u64 };
                visit(LeftFile { mode, name_bytes: path.length, content_bytes: data.length }, [path, data]);
            }
        }
    }
}
