//! One walk over the functions and variables in the DWARF of a linked file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use gimli::{AttributeValue, LittleEndian, Operation, constants as dw};
use object::{Object, ObjectSection};

use super::entry::{Bytes, Entry, EntryId, Units};
use super::read_types::TypeReader;
use super::{Declarations, External, FrameBase, Function, Local, Prototype, SignatureError, TypeId, Types, Variable};
use crate::Image;

/// Scopes nested deeper than this are not read.
const MAX_SCOPES: u32 = 128;
/// What gcc calls the unit that holds the code after link-time optimisation.
const LINK_TIME_UNIT: &str = "<artificial>";

type Result<T> = std::result::Result<T, SignatureError>;

/// The file's types are added to `types`.
pub(super) fn declarations(image: &Image, types: Types) -> Result<Declarations> {
    let Some(path) = image.debug_file() else { return Ok(Declarations { types, ..Declarations::default() }) };
    let separate = (path != image.path()).then(|| fs::read(&path)).transpose()?;
    let supplement = image.supplementary_debug_file().map_err(SignatureError::NoSupplement)?;
    let supplement = supplement.map(fs::read).transpose()?;
    let own = sections(separate.as_deref().unwrap_or(image.data()))?;
    let shared = supplement.as_deref().map(sections).transpose()?;
    let mut dwarf = own.borrow(|section| Bytes::new(section, LittleEndian));
    if let Some(shared) = &shared {
        dwarf.set_sup(shared.borrow(|section| Bytes::new(section, LittleEndian)));
    }
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    let units = Units::read(&dwarf)?;
    let (out, path, imported) = Default::default();
    let mut reader = Reader { image, types: TypeReader::new(types), out, path, imported, has_types: false };
    for root in units.compiled()? {
        reader.unit(&root)?;
    }
    let mut declarations = Declarations { types: reader.types.finish()?, ..reader.out };
    declarations.functions.sort_by_key(|function| function.start);
    declarations.variables.sort_by_key(|variable| variable.offset);
    Ok(declarations)
}

fn sections(elf: &[u8]) -> Result<gimli::DwarfSections<Cow<'_, [u8]>>> {
    let file = object::File::parse(elf)?;
    Ok(gimli::DwarfSections::load(|id| match file.section_by_name(id.name()) {
        Some(section) => section.uncompressed_data(),
        None => Ok(Cow::Borrowed(&[][..])),
    })?)
}

struct Reader<'a> {
    image: &'a Image,
    types: TypeReader<'a>,
    out: Declarations,
    /// Of the unit that is being read.
    path: PathBuf,
    /// The shared units that it has imported.
    imported: HashSet<EntryId>,
    /// Whether anything in it has a type or a prototype.
    has_types: bool,
}

impl<'a> Reader<'a> {
    fn unit(&mut self, root: &Entry<'a>) -> Result<()> {
        (self.path, self.imported, self.has_types) = (root.unit_path().unwrap_or_default(), HashSet::new(), false);
        let first = self.out.functions.len();
        self.scope(root, None, 0)?;
        self.out.functions[first..].iter_mut().for_each(|function| function.has_types = self.has_types);
        Ok(())
    }

    fn scope(&mut self, parent: &Entry<'a>, mut function: Option<&mut Function>, depth: u32) -> Result<()> {
        if depth > MAX_SCOPES {
            return Ok(());
        }
        for entry in parent.children()? {
            match (entry.tag(), function.as_deref_mut()) {
                (dw::DW_TAG_subprogram, _) => self.function(&entry, depth + 1)?,
                (dw::DW_TAG_lexical_block | dw::DW_TAG_namespace, function) => {
                    self.scope(&entry, function, depth + 1)?
                }
                (dw::DW_TAG_imported_unit, _) => {
                    if let Some(unit) = entry.follow(dw::DW_AT_import)?.filter(|unit| self.imported.insert(unit.id())) {
                        self.scope(&unit, None, depth + 1)?;
                    }
                }
                (dw::DW_TAG_variable | dw::DW_TAG_formal_parameter, function) => self.variable(&entry, function)?,
                (dw::DW_TAG_inlined_subroutine, Some(function)) => {
                    inlined_calls(&entry, &mut function.inlined_calls, depth + 1)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn type_of(&mut self, entry: &Entry<'a>) -> Result<TypeId> {
        let ty = self.types.type_of(entry)?;
        self.has_types |= ty != TypeId::VOID;
        Ok(ty)
    }

    /// The source file that an entry was compiled from.
    fn unit_of(&self, entry: &Entry<'a>) -> Result<PathBuf> {
        if !self.path.ends_with(LINK_TIME_UNIT) {
            return Ok(self.path.clone());
        }
        let origins = entry.with_origins()?;
        let compiled = origins.iter().filter_map(Entry::unit_path).find(|path| !path.ends_with(LINK_TIME_UNIT));
        Ok(compiled.or_else(|| origins.iter().find_map(Entry::declaring_file)).unwrap_or_else(|| self.path.clone()))
    }

    fn function(&mut self, entry: &Entry<'a>, depth: u32) -> Result<()> {
        let code = entry.code()?;
        let (start, end) = code.first().map_or((0, 0), |range| (range.start, range.end));
        let is_uncallable =
            entry.own(dw::DW_AT_calling_convention) == Some(AttributeValue::CallingConvention(dw::DW_CC_nocall));
        self.has_types |= entry.holder_of(dw::DW_AT_prototyped)?.is_some();
        let mut function = Function {
            name: entry.name()?,
            start,
            end,
            unit: self.unit_of(entry)?,
            prototype: Prototype { returns: self.type_of(entry)?, parameters: Vec::new(), variadic: false },
            parameter_names: Vec::new(),
            frame_base: match entry.location(dw::DW_AT_frame_base) {
                Some(Operation::CallFrameCFA) => Some(FrameBase::CallFrame),
                Some(Operation::Register { register: gimli::X86_64::RBP }) => Some(FrameBase::Rbp),
                _ => None,
            },
            locals: Vec::new(),
            inlined_calls: Vec::new(),
            is_clone: is_uncallable || (!code.is_empty() && self.image.is_specialised(start)),
            has_types: true,
            code,
        };
        self.scope(entry, Some(&mut function), depth)?;
        if !function.code.is_empty() {
            self.parameters(entry, &mut function)?;
            self.out.functions.push(function);
        } else if entry.own(dw::DW_AT_declaration).is_none() {
            self.out.inlined.push(function.name);
        }
        Ok(())
    }

    /// An optimised copy may list its parameters in another order, or leave some out. Its abstract instance does not.
    fn parameters(&mut self, entry: &Entry<'a>, function: &mut Function) -> Result<()> {
        let origins = entry.with_origins()?;
        let original = origins.iter().find(|origin| origin.own(dw::DW_AT_abstract_origin).is_none()).unwrap_or(entry);
        for child in original.children()? {
            if child.tag() == dw::DW_TAG_formal_parameter {
                function.prototype.parameters.push(self.type_of(&child)?);
                function.parameter_names.push(child.name()?);
            }
            function.prototype.variadic |= child.tag() == dw::DW_TAG_unspecified_parameters;
        }
        Ok(())
    }

    fn variable(&mut self, entry: &Entry<'a>, function: Option<&mut Function>) -> Result<()> {
        let ty = self.type_of(entry)?;
        match (entry.location(dw::DW_AT_location), function) {
            // The linker leaves 0 for what it has discarded.
            (Some(Operation::Address { address: offset @ 1.. }), function) => self.out.variables.push(Variable {
                name: entry.name()?,
                offset,
                ty,
                unit: self.unit_of(entry)?,
                owner: function.map(|function| function.name.clone()),
                is_static: entry.holder_of(dw::DW_AT_external)?.is_none(),
                padding: 0,
            }),
            (Some(Operation::FrameOffset { offset }), Some(function)) => {
                let is_parameter = entry.tag() == dw::DW_TAG_formal_parameter;
                function.locals.push(Local { offset, ty, is_parameter });
            }
            (None, _) if entry.own(dw::DW_AT_declaration).is_some() => {
                self.out.externals.push(External { name: entry.name()?, ty, unit: self.path.clone() });
            }
            _ => {}
        }
        Ok(())
    }
}

fn inlined_calls(entry: &Entry, names: &mut Vec<String>, depth: u32) -> Result<()> {
    if entry.tag() == dw::DW_TAG_inlined_subroutine {
        let name = entry.name()?;
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let children = if depth < MAX_SCOPES { entry.children()? } else { Vec::new() };
    children.iter().try_for_each(|child| inlined_calls(child, names, depth + 1))
}
