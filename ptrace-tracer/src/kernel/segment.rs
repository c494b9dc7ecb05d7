//! A System V shared memory segment that goes away with its last user, however we end.

use std::{ffi::c_void, io, ptr};

use super::checked;

pub(crate) struct Segment {
    pub id: i32,
    attached: *mut c_void,
}

impl Segment {
    /// It is marked as removed at once. Linux lets others attach such a segment as long as anyone holds it.
    pub(crate) fn new(bytes: usize) -> io::Result<Self> {
        // SAFETY: the calls take no pointer but null. Attaching picks unused addresses, and we never touch them.
        unsafe {
            let id = checked(libc::shmget(libc::IPC_PRIVATE, bytes, 0o600))?;
            let attached = checked(libc::shmat(id, ptr::null(), libc::SHM_RDONLY) as i64);
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            Ok(Self { id, attached: attached? as *mut c_void })
        }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `new` attached it there, and nothing refers to that memory.
        unsafe { libc::shmdt(self.attached) };
    }
}
