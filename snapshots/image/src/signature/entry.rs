//! DWARF entries, and the references between them. Link-time optimisation makes those cross units, and `dwz` makes them
//! lead into a supplementary file.

use std::collections::HashMap;
use std::path::PathBuf;

use gimli::{AttributeValue, DwAt, DwTag, LittleEndian, Operation, UnitOffset, UnitSectionOffset, constants as dw};

use super::SignatureError;

/// A copy may refer to a definition, that to an abstract instance, and that to a declaration.
const MAX_ORIGINS: usize = 8;

pub(super) type Bytes<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Bytes<'a>>;
type Value<'a> = AttributeValue<Bytes<'a>>;
type Result<T> = std::result::Result<T, SignatureError>;

struct Unit<'a> {
    dwarf: &'a Dwarf<'a>,
    unit: gimli::Unit<Bytes<'a>>,
    is_supplementary: bool,
}

pub(super) struct Units<'a> {
    /// Sorted by file and offset.
    all: Vec<Unit<'a>>,
    /// The types of `-fdebug-types-section`, by signature.
    signed: HashMap<u64, EntryId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryId {
    unit: usize,
    offset: UnitOffset,
}

#[derive(Clone)]
pub(super) struct Entry<'a> {
    units: &'a Units<'a>,
    unit: usize,
    entry: gimli::DebuggingInformationEntry<'a, 'a, Bytes<'a>>,
}

impl<'a> Units<'a> {
    pub(super) fn read(dwarf: &'a Dwarf<'a>) -> Result<Self> {
        let mut units = Self { all: Vec::new(), signed: HashMap::new() };
        for (dwarf, is_supplementary) in [(dwarf, false)].into_iter().chain(dwarf.sup().map(|sup| (sup, true))) {
            let (mut headers, mut type_headers) = (dwarf.units(), dwarf.type_units());
            while let Some(header) = headers.next().transpose().or_else(|| type_headers.next().transpose()) {
                let unit = dwarf.unit(header?)?;
                if let gimli::UnitType::Type { type_signature, type_offset } = unit.header.type_() {
                    units.signed.insert(type_signature.0, EntryId { unit: units.all.len(), offset: type_offset });
                }
                units.all.push(Unit { dwarf, unit, is_supplementary });
            }
        }
        Ok(units)
    }

    /// The entry of each source file that was compiled into the program.
    pub(super) fn compiled(&'a self) -> Result<Vec<Entry<'a>>> {
        let mut roots = Vec::new();
        for (index, Unit { unit, .. }) in self.all.iter().enumerate().filter(|(_, unit)| !unit.is_supplementary) {
            if unit.dwo_id.is_some() {
                return Err(SignatureError::Split);
            }
            let root = self.entry(EntryId { unit: index, offset: UnitOffset(unit.header.header_size()) })?;
            roots.extend((root.tag() == dw::DW_TAG_compile_unit).then_some(root));
        }
        Ok(roots)
    }

    fn entry(&'a self, EntryId { unit, offset }: EntryId) -> Result<Entry<'a>> {
        Ok(Entry { units: self, unit, entry: self.all[unit].unit.entry(offset)? })
    }

    fn at(&self, is_supplementary: bool, offset: gimli::DebugInfoOffset) -> Option<EntryId> {
        let place = (is_supplementary, UnitSectionOffset::DebugInfoOffset(offset));
        let after = self.all.partition_point(|it| (it.is_supplementary, it.unit.header.offset()) <= place);
        let unit = after.checked_sub(1).filter(|&unit| self.all[unit].is_supplementary == is_supplementary)?;
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.all[unit].unit.header)? })
    }
}

impl<'a> Entry<'a> {
    fn unit(&self) -> gimli::UnitRef<'a, Bytes<'a>> {
        let Unit { dwarf, unit, .. } = &self.units.all[self.unit];
        unit.unit_ref(dwarf)
    }

    pub(super) fn id(&self) -> EntryId {
        EntryId { unit: self.unit, offset: self.entry.offset() }
    }

    pub(super) fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub(super) fn children(&self) -> Result<Vec<Self>> {
        let mut children = Vec::new();
        if self.entry.has_children() {
            let unit = self.unit().unit;
            let mut tree = unit.entries_tree(Some(self.entry.offset()))?;
            let mut nodes = tree.root()?.children();
            while let Some(node) = nodes.next()? {
                children.push(self.units.entry(EntryId { unit: self.unit, offset: node.entry().offset() })?);
            }
        }
        Ok(children)
    }

    /// An attribute of this very entry, whatever its origins say.
    pub(super) fn own(&self, name: DwAt) -> Option<Value<'a>> {
        self.entry.attr_value(name).ok().flatten()
    }

    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        self.own(name)?.udata_value()
    }

    /// Where a member starts in its struct, in bytes. DWARF 2 gives that as an expression.
    pub(super) fn member_offset(&self) -> u64 {
        match self.location(dw::DW_AT_data_member_location) {
            Some(Operation::PlusConstant { value }) => value,
            _ => self.number(dw::DW_AT_data_member_location).unwrap_or(0),
        }
    }

    /// The entry that an attribute refers to, if there is such an attribute.
    pub(super) fn follow(&self, name: DwAt) -> Result<Option<Self>> {
        let Some(value) = self.own(name) else { return Ok(None) };
        let id = match value {
            Value::UnitRef(offset) => Some(EntryId { unit: self.unit, offset }),
            Value::DebugInfoRef(offset) => self.units.at(self.units.all[self.unit].is_supplementary, offset),
            Value::DebugInfoRefSup(offset) => self.units.at(true, offset),
            Value::DebugTypesRef(signature) => self.units.signed.get(&signature.0).copied(),
            _ => None,
        };
        self.units.entry(id.ok_or(gimli::Error::NoEntryAtGivenOffset)?).map(Some)
    }

    /// This entry, and then each that it is a copy or the definition of.
    pub(super) fn with_origins(&self) -> Result<Vec<Self>> {
        let mut chain = vec![self.clone()];
        while let Some(last) = chain.last().filter(|_| chain.len() < MAX_ORIGINS) {
            let origin = last.follow(dw::DW_AT_abstract_origin)?.or(last.follow(dw::DW_AT_specification)?);
            let Some(origin) = origin else { break };
            chain.push(origin);
        }
        Ok(chain)
    }

    /// The first of this entry and its origins that has the attribute.
    pub(super) fn holder_of(&self, name: DwAt) -> Result<Option<Self>> {
        if self.own(name).is_some() {
            return Ok(Some(self.clone()));
        }
        Ok(self.with_origins()?.into_iter().find(|entry| entry.own(name).is_some()))
    }

    /// Empty if it has none.
    pub(super) fn name(&self) -> Result<String> {
        let Some(holder) = self.holder_of(dw::DW_AT_name)? else { return Ok(String::new()) };
        let name = holder.own(dw::DW_AT_name).map(|name| holder.unit().attr_string(name)).transpose()?;
        Ok(text(name))
    }

    /// The file that was compiled into this entry's unit. A unit that `dwz` made to be shared has none.
    pub(super) fn unit_path(&self) -> Option<PathBuf> {
        let unit = self.unit();
        Some(PathBuf::from(text(unit.comp_dir)).join(text(Some(unit.name?))).components().collect())
    }

    /// The file that declares it, which may be relative to the folder that it was compiled in.
    pub(super) fn declaring_file(&self) -> Option<PathBuf> {
        let (unit, Value::FileIndex(index)) = (self.unit(), self.own(dw::DW_AT_decl_file)?) else { return None };
        let header = unit.unit.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let parts = [file.directory(header), Some(file.path_name())].into_iter().flatten();
        let parts = parts.map(|part| text(unit.attr_string(part).ok()));
        Some([text(unit.comp_dir)].into_iter().chain(parts).collect())
    }

    /// The first range holds the entry point; any other is a cold part.
    pub(super) fn code(&self) -> Result<Vec<std::ops::Range<u64>>> {
        let (mut ranges, mut code) = (self.unit().die_ranges(&self.entry)?, Vec::new());
        // The linker leaves 0 for what it has discarded.
        while let Some(range) = ranges.next()?.filter(|range| range.begin != 0) {
            code.push(range.begin..range.end);
        }
        Ok(code)
    }

    /// A location that is a single operation.
    pub(super) fn location(&self, name: DwAt) -> Option<Operation<Bytes<'a>>> {
        let mut operations = self.own(name)?.exprloc_value()?.operations(self.unit().encoding());
        let first = match operations.next().ok()?? {
            Operation::AddressIndex { index } => Operation::Address { address: self.unit().address(index).ok()? },
            other => other,
        };
        operations.next().ok()?.is_none().then_some(first)
    }
}

fn text(bytes: Option<Bytes>) -> String {
    bytes.map(|bytes| bytes.to_string_lossy().into_owned()).unwrap_or_default()
}
