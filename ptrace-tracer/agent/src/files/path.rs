//! Paths, in the form that the kernel needs for them.

use crate::{
    linux::{AT_FDCWD, ENOENT, Failure, NO_ROOM, UNSUPPORTED, address_of, load_byte, require},
    protocol::MAX_PATH_BYTES,
    reader::Bytes,
};

/// It ends in a NUL.
#[derive(Clone, Copy)]
pub(super) struct Path {
    length: u8,
    bytes: [u8; MAX_PATH_BYTES + 1],
}

/// Where a path leads.
pub(super) enum Place {
    /// Into the run's own folders. The path is relative to the working directory, and is the only name for its file.
    Own(Path),
    Machine(Path),
    /// A link to what descriptor 0 has open.
    Stdin,
    Null,
    Random,
}

impl From<Bytes> for Path {
    fn from(bytes: Bytes) -> Self {
        let mut path = Self::EMPTY;
        path.length = bytes.copy_into(&mut path.bytes[..MAX_PATH_BYTES]) as u8;
        path
    }
}

impl Path {
    pub(super) const EMPTY: Self = Self { length: 0, bytes: [0; _] };

    /// The two must fit.
    pub(super) fn join(start: &[u8], end: &[u8]) -> Self {
        let mut path = Self { length: (start.len() + end.len()) as u8, ..Self::EMPTY };
        path.bytes[..start.len()].copy_from_slice(start);
        path.bytes[start.len()..][..end.len()].copy_from_slice(end);
        path
    }

    fn read(address: u64) -> Result<Self, Failure> {
        let mut path = Self::EMPTY;
        for (length, byte) in (0..=u8::MAX).zip(&mut path.bytes) {
            *byte = load_byte(address.wrapping_add(length.into()));
            if *byte == 0 {
                path.length = length;
                return Ok(path);
            }
        }
        Err(NO_ROOM)
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.bytes[..self.length.into()]
    }

    pub(super) fn address(&self) -> u64 {
        address_of(&self.bytes)
    }

    /// The folder that holds it, with a closing slash, unless that is the working directory.
    pub(super) fn parent(&self) -> Option<Self> {
        let slash = self.text().iter().rposition(|&byte| byte == b'/')?;
        Some(Self::join(&self.text()[..=slash], b""))
    }
}

/// For the path at `address`, which starts from the descriptor `from`. `folder` is the working directory.
pub(super) fn locate(folder: &Path, from: u64, address: u64, is_server: bool) -> Result<Place, Failure> {
    let path = Path::read(address)?;
    let (text, folder) = (path.text(), folder.text());
    let root = &folder[..folder.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
    let below = |folder: &[u8]| text.strip_prefix(folder).filter(|rest| rest.first().is_none_or(|&byte| byte == b'/'));
    let has_part = |text: &[u8], parts: &[&[u8]]| text.split(|&byte| byte == b'/').any(|part| parts.contains(&part));
    let (start, mut rest): (&[u8], _) = match text {
        [] => return Err(Failure::Errno(ENOENT)),
        b"/dev/stdin" | b"/dev/fd/0" | b"/proc/self/fd/0" => return Ok(Place::Stdin),
        b"/dev/null" => return Ok(Place::Null),
        b"/dev/urandom" | b"/dev/random" => return Ok(Place::Random),
        b"/proc/self/exe" => return Ok(Place::Machine(path)),
        // Servers keep an eye on their memory. These differ among fresh processes too.
        b"/proc/self/stat" | b"/proc/self/statm" if is_server => return Ok(Place::Machine(path)),
        [b'/', ..] => match (below(folder), below(root)) {
            (Some(rest), _) => (b"", rest.get(1..).unwrap_or_default()),
            (None, Some(rest)) => (b"../", rest.get(1..).unwrap_or_default()),
            // These differ from one process to the next.
            _ if has_part(text, &[b"proc", b"dev"]) => return Err(UNSUPPORTED),
            _ => return Ok(Place::Machine(path)),
        },
        _ if from as i32 == AT_FDCWD as i32 => (b"", text),
        _ => return Err(UNSUPPORTED),
    };
    while let [b'.', b'/', after @ ..] | [b'/', after @ ..] = rest {
        rest = after;
    }
    let folders = rest.iter().rposition(|&byte| byte == b'/').map(|slash| &rest[..slash]);
    require(!has_part(rest, &[b".."]) && !folders.is_some_and(|folders| has_part(folders, &[b"", b"."])))?;
    Ok(Place::Own(Path::join(start, if rest.is_empty() { b"." } else { rest })))
}
