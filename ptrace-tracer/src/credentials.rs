//! Who a process that began as root takes itself to be.
//!
//! It has no capabilities, so the kernel lets it give none up. Its real ids stay, and these are shown in their place.
#![expect(non_upper_case_globals, reason = "libc's names for system calls")]

use libc::*;

use crate::syscall::{Call, Reply, refuse};

/// Leaves an id as it is.
const KEEP: u32 = u32::MAX;
const MAX_GROUPS: usize = 65536;

/// The real, effective and saved id.
type Ids = [u32; 3];

#[derive(Clone, Default)]
pub(crate) struct Credentials {
    user: Ids,
    group: Ids,
    /// As the calls give them: four bytes each.
    other_groups: Vec<u8>,
    /// The real path of the folder that `chroot` has made its root.
    pub root_folder: Option<Vec<u8>>,
}

pub(crate) fn is_change(number: i64) -> bool {
    matches!(
        number,
        SYS_setuid | SYS_setgid | SYS_setreuid | SYS_setregid | SYS_setresuid | SYS_setresgid | SYS_setgroups
    )
}

/// The rules of setuid(2), setreuid(2) and setresuid(2). `None` if they forbid it.
fn changed(ids: Ids, call: &Call, is_privileged: bool) -> Option<Ids> {
    let [real, effective, saved] = ids;
    let [first, second, third] = [0, 1, 2].map(|index| call.arguments[index] as u32);
    let (asked, is_allowed) = match call.number {
        SYS_setuid | SYS_setgid if is_privileged => ([first; 3], true),
        SYS_setuid | SYS_setgid => ([KEEP, first, KEEP], [real, saved].contains(&first)),
        SYS_setreuid | SYS_setregid => {
            let moves_saved = first != KEEP || ![KEEP, real].contains(&second);
            let new_effective = if second == KEEP { effective } else { second };
            ([first, second, if moves_saved { new_effective } else { KEEP }], [KEEP, real, effective].contains(&first))
        }
        _ => ([first, second, third], true),
    };
    let are_own = asked.iter().all(|id| *id == KEEP || ids.contains(id));
    (is_privileged || is_allowed && are_own)
        .then(|| std::array::from_fn(|index| if asked[index] == KEEP { ids[index] } else { asked[index] }))
}

impl Credentials {
    pub(crate) fn is_privileged(&self) -> bool {
        self.user[1] == 0
    }

    /// Gives the call's result.
    pub(crate) fn change(&mut self, call: &Call) -> i64 {
        let is_privileged = self.is_privileged();
        let done = match call.number {
            SYS_setgroups => {
                let list = call.tid.read(call.arguments[1], 4 * MAX_GROUPS.min(call.int(0) as usize));
                is_privileged.then(|| self.other_groups = list)
            }
            SYS_setuid | SYS_setreuid | SYS_setresuid => {
                changed(self.user, call, is_privileged).map(|ids| self.user = ids)
            }
            _ => changed(self.group, call, is_privileged).map(|ids| self.group = ids),
        };
        done.map_or(-i64::from(EPERM), |()| 0)
    }

    pub(crate) fn tell(&self, call: &Call) -> Reply {
        let ids = if matches!(call.number, SYS_getuid | SYS_geteuid | SYS_getresuid) { self.user } else { self.group };
        let count = self.other_groups.len() as i64 / 4;
        match call.number {
            SYS_getuid | SYS_getgid => Reply::Answer(ids[0].into()),
            SYS_geteuid | SYS_getegid => Reply::Answer(ids[1].into()),
            SYS_getgroups if call.int(0) == 0 => Reply::Answer(count),
            SYS_getgroups if i64::from(call.int(0)) < count => refuse(EINVAL),
            SYS_getgroups => call.answer_with(1, &self.other_groups, count),
            _ => {
                let are_stored = (0..3).all(|index| call.tid.write(call.arguments[index], &ids[index].to_le_bytes()));
                if are_stored { Reply::Answer(0) } else { refuse(EFAULT) }
            }
        }
    }
}
