//! Opening a file and finding bytes in it.

use std::{
    ffi::OsStr,
    fmt, fs,
    io::{self, Read},
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
};

use iced_x86::{Decoder, DecoderOptions, Instruction};
use object::{
    LittleEndian as LE, Object, ObjectSection, elf,
    read::elf::{FileHeader, ProgramHeader},
};

use crate::{Elf, symbol_table::SymbolTable};

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("{path} is not a regular file; name a program or a shared library")]
    NotAFile { path: PathBuf },
    #[error("{path} is a script, not an x86-64 program; name its interpreter and give the script as an argument")]
    Script { path: PathBuf },
    #[error("{path} is not an ELF file; name a Linux x86-64 program")]
    NotElf { path: PathBuf },
    #[error("{path} is built for {machine}; only x86-64 is supported")]
    Machine { path: PathBuf, machine: &'static str },
    #[error("{path} is an object or core file; link it into a program or a shared library first")]
    NotLinked { path: PathBuf },
    #[error("{path} is a damaged ELF file ({reason}); build or install it again")]
    Damaged { path: PathBuf, reason: String },
}

/// A `PT_LOAD` entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub offset: u64,
    /// In memory; what lies past `file_size` is zero.
    pub size: u64,
    pub file_offset: u64,
    pub file_size: u64,
    pub writable: bool,
    pub executable: bool,
}

/// An x86-64 program or shared library. It is a copy and not a mapping, so replacing the file does not disturb it.
pub struct Image {
    path: PathBuf,
    pub(crate) data: Arc<Vec<u8>>,
    segments: Vec<Segment>,
    entry: u64,
    interpreter: Option<PathBuf>,
    hash: OnceLock<[u8; 32]>,
    pub(crate) own_symbols: OnceLock<SymbolTable>,
    pub(crate) debug_symbols: OnceLock<SymbolTable>,
    pub(crate) lines: OnceLock<Option<Mutex<addr2line::Loader>>>,
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Image").field(&self.path).finish()
    }
}

impl Image {
    pub fn open(path: &Path) -> Result<Self, ImageError> {
        let data = read_elf(path)?;
        let damaged = |reason: String| ImageError::Damaged { path: path.into(), reason };
        let file = Elf::parse(&data[..]).map_err(|error| damaged(error.to_string()))?;
        if !matches!(file.elf_header().e_type(LE), elf::ET_EXEC | elf::ET_DYN) {
            return Err(ImageError::NotLinked { path: path.into() });
        }
        let headers = file.elf_program_headers();
        let segments: Vec<_> = headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD).map(segment).collect();
        let fits = |segment: &Segment| {
            let file_end = segment.file_offset.checked_add(segment.file_size);
            segment.offset.checked_add(segment.size).is_some()
                && segment.file_size <= segment.size
                && (segment.file_size == 0 || file_end.is_some_and(|end| end <= data.len() as u64))
        };
        if segments.is_empty() || !segments.iter().all(fits) {
            return Err(damaged("its segments do not fit in it".into()));
        }
        let interpreter = headers.iter().find_map(|header| header.interpreter(LE, &data[..]).ok().flatten());
        Ok(Self {
            path: path.into(),
            segments,
            entry: file.entry(),
            interpreter: interpreter.map(|name| OsStr::from_bytes(name).into()),
            data: Arc::new(data),
            hash: OnceLock::new(),
            own_symbols: OnceLock::new(),
            debug_symbols: OnceLock::new(),
            lines: OnceLock::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// BLAKE3 of the whole file.
    pub fn hash(&self) -> [u8; 32] {
        *self.hash.get_or_init(|| blake3::hash(&self.data).into())
    }

    pub fn entry(&self) -> u64 {
        self.entry
    }

    /// The dynamic loader that the program asks for; none if it is static.
    pub fn interpreter(&self) -> Option<&Path> {
        self.interpreter.as_deref()
    }

    /// Also if it can be run, as the C library can.
    pub fn is_library(&self) -> bool {
        let is_program = self.dynamic_values(elf::DT_FLAGS_1).any(|flags| flags & u64::from(elf::DF_1_PIE) != 0);
        self.elf().elf_header().e_type(LE) == elf::ET_DYN
            && !is_program
            && (self.interpreter.is_none() || self.soname().is_some())
    }

    /// Whether it is a program that holds its own C library.
    pub fn is_static(&self) -> bool {
        self.interpreter.is_none() && !self.is_library()
    }

    /// The name under which programs that are linked to this library ask for it.
    pub fn soname(&self) -> Option<&OsStr> {
        self.dynamic_names(elf::DT_SONAME).next()
    }

    /// The libraries that it asks for.
    pub fn needed(&self) -> impl Iterator<Item = &OsStr> {
        self.dynamic_names(elf::DT_NEEDED)
    }

    fn dynamic_values(&self, tag: u32) -> impl Iterator<Item = u64> {
        let entries = self.elf().elf_program_headers().iter().find_map(|one| one.dynamic(LE, self.data()).ok()?);
        let tagged = entries.unwrap_or_default().iter().filter(move |entry| entry.d_tag.get(LE) == u64::from(tag));
        tagged.map(|entry| entry.d_val.get(LE))
    }

    fn dynamic_names(&self, tag: u32) -> impl Iterator<Item = &OsStr> {
        let strings = self.dynamic_values(elf::DT_STRTAB).next();
        self.dynamic_values(tag).filter_map(move |offset| {
            let name = self.bytes_from(strings?.checked_add(offset)?)?.split(|&byte| byte == 0).next()?;
            Some(OsStr::from_bytes(name))
        })
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    pub fn is_code(&self, offset: u64) -> bool {
        self.segments
            .iter()
            .any(|segment| segment.executable && offset.wrapping_sub(segment.offset) < segment.file_size)
    }

    /// A copy that has `byte` all over these ranges of offsets, and still the file's hash.
    pub fn filled(&self, ranges: impl IntoIterator<Item = Range<u64>>, byte: u8) -> Self {
        let mut data = self.data.to_vec();
        for range in ranges {
            let rest = self.file_range_from(range.start).unwrap_or_default();
            data[rest].iter_mut().zip(range).for_each(|(old, _)| *old = byte);
        }
        Self {
            path: self.path.clone(),
            data: Arc::new(data),
            segments: self.segments.clone(),
            entry: self.entry,
            interpreter: self.interpreter.clone(),
            hash: self.hash().into(),
            own_symbols: OnceLock::new(),
            debug_symbols: OnceLock::new(),
            lines: OnceLock::new(),
        }
    }

    pub fn has_thread_locals(&self) -> bool {
        self.elf().elf_program_headers().iter().any(|header| header.p_type(LE) == elf::PT_TLS)
    }

    /// The whole file.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// The bytes loaded at `offset`, before relocation, if the file holds them all.
    pub fn bytes_at(&self, offset: u64, length: usize) -> Option<&[u8]> {
        self.bytes_from(offset)?.get(..length)
    }

    /// Those in `length` bytes from `offset`; none unless the file holds all of the bytes.
    pub fn instructions(&self, offset: u64, length: usize) -> impl Iterator<Item = Instruction> {
        Decoder::with_ip(64, self.bytes_at(offset, length).unwrap_or_default(), offset, DecoderOptions::NONE)
            .into_iter()
    }

    /// The bytes from `offset` to the end of its segment.
    pub(crate) fn bytes_from(&self, offset: u64) -> Option<&[u8]> {
        self.file_range_from(offset).map(|range| &self.data[range])
    }

    pub(crate) fn file_range_from(&self, offset: u64) -> Option<Range<usize>> {
        let segment = self.segments.iter().find(|segment| offset.wrapping_sub(segment.offset) < segment.file_size)?;
        let start = segment.file_offset + (offset - segment.offset);
        Some(start as usize..(segment.file_offset + segment.file_size) as usize)
    }

    pub(crate) fn elf(&self) -> Elf<'_> {
        Elf::parse(self.data()).expect("`open` parsed the same bytes")
    }

    /// Where a section is loaded, if the file holds all of it.
    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let file = self.elf();
        let section = file.section_by_name(name)?;
        self.bytes_at(section.address(), section.size() as usize)?;
        Some(section.address()..section.address() + section.size())
    }
}

fn segment(header: &elf::ProgramHeader64<LE>) -> Segment {
    Segment {
        offset: header.p_vaddr(LE),
        size: header.p_memsz(LE),
        file_offset: header.p_offset(LE),
        file_size: header.p_filesz(LE),
        writable: header.p_flags(LE) & elf::PF_W != 0,
        executable: header.p_flags(LE) & elf::PF_X != 0,
    }
}

/// Looks at the first bytes before it reads the rest, so that a large file of another kind is refused at once.
fn read_elf(path: &Path) -> Result<Vec<u8>, ImageError> {
    const UP_TO_MACHINE: u64 = 20;
    let unreadable = |source| ImageError::Read { path: path.into(), source };
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(ImageError::NotAFile { path: path.into() });
    }
    let mut file = fs::File::open(path).map_err(unreadable)?;
    let mut data = Vec::new();
    file.by_ref().take(UP_TO_MACHINE).read_to_end(&mut data).map_err(unreadable)?;
    let (class, machine) = match data[..] {
        [b'#', b'!', ..] => return Err(ImageError::Script { path: path.into() }),
        [0x7f, b'E', b'L', b'F', class, .., low, high] if data.len() as u64 == UP_TO_MACHINE => {
            (class, u16::from_le_bytes([low, high]))
        }
        _ => return Err(ImageError::NotElf { path: path.into() }),
    };
    let machine = match (machine, class) {
        (elf::EM_X86_64, elf::ELFCLASS64) => {
            file.read_to_end(&mut data).map_err(unreadable)?;
            return Ok(data);
        }
        (elf::EM_X86_64 | elf::EM_386, _) => "32-bit x86",
        (elf::EM_AARCH64, _) => "AArch64",
        (elf::EM_ARM, _) => "32-bit Arm",
        (elf::EM_RISCV, _) => "RISC-V",
        _ => "another processor",
    };
    Err(ImageError::Machine { path: path.into(), machine })
}
