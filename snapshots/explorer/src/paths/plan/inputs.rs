//! Turns parameters, globals and options into objects and slots.
//!
//! Objects are made breadth first, and a pointer may alias only an earlier one. So every heap has one spelling, and
//! an object's depth is its distance from a parameter.

use std::collections::BTreeSet;

use spandrel_context::{PathOptions, Shape, StubOption, ValueRange};
use spandrel_image::signature::{CallLayout, Declarations, Function, Passing, Register, Type, TypeId, Types};

use super::leaves::{Leaf, leaves, refuse_unsupported};
use super::lookup::find_global;
use super::slots::{Chosen, Target};
use super::{Domain, Object, Pattern, PlanError, Role, Slot, Stub, StubOut, StubSignature, arena};

pub(in crate::paths) const MAX_INPUT_BYTES: usize = 256 << 10;
/// Keeps a pointer's choices within a byte.
const MAX_OBJECTS: usize = 250;
/// Globals are compared after every path; those past this many bytes are not.
const MAX_WATCHED_BYTES: usize = 256 << 10;
const OBJECT_GAP: u64 = 256 << 10;

pub(super) struct Inputs {
    pub(super) objects: Vec<Object>,
    pub(super) slots: Vec<Slot>,
    pub(super) blank: Vec<u8>,
    pub(super) stubs: Vec<Stub>,
    pub(super) result_cell: u64,
}

#[derive(Clone, Copy, Default)]
struct Origin {
    depth: u32,
    exists_if: Option<Chosen>,
}

struct Collector<'a> {
    types: &'a mut Types,
    options: &'a PathOptions,
    inputs: Inputs,
    /// One for each object.
    origins: Vec<Origin>,
    next_address: u64,
    pointer_names: BTreeSet<String>,
    number_names: BTreeSet<String>,
    used_shapes: BTreeSet<usize>,
}

pub(super) fn collect(
    declarations: &mut Declarations,
    options: &PathOptions,
    function: &Function,
    stubs: &[StubSignature],
) -> Result<Inputs, PlanError> {
    let find = |name: &String| find_global(declarations, name, &function.unit).cloned();
    let mut globals = options.globals.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    globals.sort_by_key(|global| global.offset);
    globals.dedup_by_key(|global| global.offset);
    let mut collector = Collector {
        types: &mut declarations.types,
        options,
        inputs: Inputs {
            objects: vec![],
            slots: vec![],
            blank: vec![],
            stubs: vec![],
            result_cell: arena::CELLS.start,
        },
        origins: Vec::new(),
        next_address: arena::OBJECTS.start,
        pointer_names: BTreeSet::new(),
        number_names: BTreeSet::new(),
        used_shapes: BTreeSet::new(),
    };
    for (position, (name, &ty)) in function.parameter_names.iter().zip(&function.prototype.parameters).enumerate() {
        let name = if name.is_empty() { format!("argument{}", position + 1) } else { name.clone() };
        let cell = collector.inputs.result_cell;
        collector.add(name, Role::Parameter, ty, Some(cell), Origin::default())?;
        collector.inputs.result_cell += collector.types.size(ty).next_multiple_of(64);
    }
    for global in &globals {
        if collector.types.is_const(global.ty) {
            return Err(PlanError::misfit(&global.name, "is const, so it cannot be an input; leave out its --global"));
        }
        let address = Some(arena::IN_MODULE + global.offset);
        collector.add(global.name.clone(), Role::InputGlobal, global.ty, address, Origin::default())?;
    }
    let unshaped = collector.fill_all()?;
    for (option, signature) in options.stubs.iter().zip(stubs) {
        collector.add_stub(option, signature)?;
    }
    collector.refuse_unused_options(unshaped)?;

    let mut inputs = collector.inputs;
    let types = &declarations.types;
    if types.size(function.prototype.returns) > MAX_INPUT_BYTES as u64 {
        return Err(PlanError::misfit(&function.name, format!("returns more than {MAX_INPUT_BYTES} bytes")));
    }
    let mut watched: Vec<_> = declarations.variables.iter().filter(|variable| !types.is_const(variable.ty)).collect();
    watched.sort_by_key(|variable| (variable.unit != function.unit, variable.offset));
    let mut room = MAX_WATCHED_BYTES;
    for variable in watched {
        let (address, size) = (arena::IN_MODULE + variable.offset, types.size(variable.ty) as usize);
        let name = variable.owner.as_ref().map_or(variable.name.clone(), |owner| format!("{owner}::{}", variable.name));
        let is_new = inputs.objects.iter().all(|object| object.address != address && object.name != name);
        if is_new && (1..=room).contains(&size) && refuse_unsupported(types, variable.ty, "").is_ok() {
            room -= size;
            let (ty, pattern) = (variable.ty, Pattern::of(types, variable.ty));
            inputs.objects.push(Object {
                name,
                role: Role::Global,
                ty,
                size,
                address,
                start: 0,
                pattern,
                writable: true,
            });
        }
    }
    Ok(inputs)
}

/// `items[2].next->key` as `items.next.key`, which stands for every element.
fn without_indices(name: &str) -> String {
    let name = name.replace("->", ".");
    name.split('[').map(|piece| piece.split_once(']').map_or(piece, |(_, rest)| rest)).collect()
}

impl<'a> Collector<'a> {
    fn add(&mut self, name: String, role: Role, ty: TypeId, at: Option<u64>, origin: Origin) -> Result<u64, PlanError> {
        refuse_unsupported(self.types, ty, &format!("`{name}`"))?;
        let (start, size) = (self.inputs.blank.len(), self.types.size(ty) as usize);
        if size > MAX_INPUT_BYTES - start {
            return Err(PlanError::TooLarge { limit: MAX_INPUT_BYTES, unit: "bytes" });
        }
        if self.inputs.objects.len() == MAX_OBJECTS {
            return Err(PlanError::TooLarge { limit: MAX_OBJECTS, unit: "objects" });
        }
        let address = at.unwrap_or_else(|| {
            self.next_address += OBJECT_GAP + (size as u64).next_multiple_of(4096);
            self.next_address - size as u64
        });
        let (pattern, writable) = (Pattern::of(self.types, ty), role != Role::Parameter && !self.types.is_const(ty));
        self.inputs.blank.resize(start + size, 0);
        self.inputs.objects.push(Object { name, role, ty, size, address, start, pattern, writable });
        self.origins.push(origin);
        Ok(address)
    }

    /// Gives the first pointer that has no shape, which is best reported only if no option is misspelt.
    fn fill_all(&mut self) -> Result<Option<String>, PlanError> {
        let mut unshaped = None;
        let mut index = 0;
        while let Some(object) = self.inputs.objects.get(index) {
            let (start, origin) = (object.start, self.origins[index]);
            let mut leaves = leaves(self.types, object.ty, &object.name);
            match object.role {
                Role::Out => leaves.clear(),
                Role::String => drop(leaves.pop()),
                _ => {}
            }
            for mut leaf in leaves {
                leaf.bit_offset += start * 8;
                let Type::Pointer(pointee) = *self.types.get(leaf.ty) else {
                    let range = self.range_of(&leaf.name);
                    self.inputs.slots.extend(Slot::of_number(self.types, &leaf, range)?);
                    continue;
                };
                self.pointer_names.insert(without_indices(&leaf.name));
                match (self.shape_of(&leaf.name, pointee), self.options.depth) {
                    (Some(shape), _) => self.point_to_shape(&leaf, pointee, shape, origin)?,
                    (None, Some(depth)) => self.point_anywhere(&leaf, pointee, origin, depth)?,
                    (None, None) => unshaped = unshaped.or(Some(without_indices(&leaf.name))),
                }
            }
            index += 1;
        }
        Ok(unshaped)
    }

    /// The shape with the pointer's own name, else one for all elements. Of `--array argv=2 --string argv=3` the first
    /// is for the pointer to pointers, and the second for those.
    fn shape_of(&mut self, pointer: &str, pointee: TypeId) -> Option<Shape> {
        let (pointer, general) = (pointer.replace("->", "."), without_indices(pointer));
        let holds_pointers = matches!(self.types.get(pointee), Type::Pointer(_));
        let rank = |(name, shape): &(String, Shape)| {
            let name = name.replace("->", ".");
            let is_for_all = !name.contains('[') || name.contains("[]") && pointer.contains('[');
            let suits = matches!(shape, Shape::String(_)) != holds_pointers;
            let is_own = name == pointer && name.contains('[');
            (is_own || is_for_all && without_indices(&name) == general).then_some((is_own, name.contains("[]"), suits))
        };
        let ranked =
            self.options.shapes.iter().enumerate().rev().filter_map(|(index, it)| Some((rank(it)?, index, it.1)));
        let (_, index, shape) = ranked.max_by_key(|(rank, ..)| *rank)?;
        self.used_shapes.insert(index);
        Some(shape)
    }

    /// The range with the longest name that is the leaf's own, or that of something which holds it.
    fn range_of(&mut self, name: &str) -> Option<&'a ValueRange> {
        let general = without_indices(name);
        let holders = |name: &str| {
            let ends = name.match_indices(['.', '[']).map(|(at, _)| at).chain([name.len()]);
            ends.map(|end| name[..end].to_owned()).collect::<Vec<_>>()
        };
        let names = [holders(name), holders(&general)].concat();
        let fitting = self.options.ranges.iter().filter(|range| names.contains(&range.name.replace("->", ".")));
        let range = fitting.max_by_key(|range| range.name.len());
        self.number_names.extend(names);
        range
    }

    fn point_to_shape(&mut self, leaf: &Leaf, pointee: TypeId, shape: Shape, origin: Origin) -> Result<(), PlanError> {
        let is_void = matches!(self.types.get(pointee), Type::Void);
        let element = if is_void { TypeId::BYTE } else { pointee };
        let (role, count) = match (shape, self.types.get(element)) {
            _ if self.types.size(element) == 0 => {
                return Err(PlanError::misfit(&leaf.name, "points to something of unknown size; use --depth for it"));
            }
            (Shape::Array(count), _) => (Role::Array, u64::from(count)),
            (Shape::Out(count), _) => (Role::Out, count.into()),
            (Shape::String(length), Type::Integer { .. }) => (Role::String, u64::from(length) + 1),
            (Shape::String(_), _) => {
                return Err(PlanError::misfit(&leaf.name, "does not point to characters; use --array"));
            }
        };
        let ty = self.types.add(Type::Array { element, count: Some(count) });
        let address = self.add(leaf.name.clone(), role, ty, None, origin)?;
        self.inputs.blank[leaf.bit_offset / 8..][..8].copy_from_slice(&address.to_le_bytes());
        Ok(())
    }

    fn point_anywhere(&mut self, leaf: &Leaf, pointee: TypeId, origin: Origin, depth: u32) -> Result<(), PlanError> {
        let mut targets = vec![Target { address: 0, needs: [None; 2] }];
        let earlier = self.inputs.objects.len();
        let needs = [origin.exists_if, None];
        if self.types.size(pointee) == 0 {
            targets.push(Target { address: arena::OPAQUE.start, needs });
        } else if origin.depth < depth {
            let exists_if = Some(Chosen { slot: self.inputs.slots.len(), value: 1 });
            let fresh = Origin { depth: origin.depth + 1, exists_if };
            targets.push(Target { address: self.add(leaf.name.clone(), Role::Fresh, pointee, None, fresh)?, needs });
        }
        for (object, other) in self.inputs.objects[..earlier].iter().zip(&self.origins) {
            if object.role == Role::Fresh && self.types.bare(object.ty) == self.types.bare(pointee) {
                targets.push(Target { address: object.address, needs: [origin.exists_if, other.exists_if] });
            }
        }
        // A pointer to const may share its object with one that can write.
        for object in self.inputs.objects.iter_mut().filter(|_| !self.types.is_const(pointee)) {
            object.writable |= targets.iter().any(|target| target.address == object.address);
        }
        self.inputs.slots.push(Slot { bit_offset: leaf.bit_offset, bits: 64, domain: Domain::Pointer(targets) });
        Ok(())
    }

    fn add_stub(&mut self, option: &StubOption, signature: &StubSignature) -> Result<(), PlanError> {
        let prototype = signature.prototype.clone();
        let layout = CallLayout::of(self.types, &prototype);
        let result_size = self.types.size(prototype.returns) as usize;
        let mut parts = vec![(option.name.clone(), prototype.returns, 0)];
        let (mut size, mut outs) = (result_size, Vec::new());
        for (name, &position) in option.outs.iter().zip(&signature.outs) {
            let full_name = format!("{}.{name}", option.name);
            let (ty, register) = match (self.types.get(prototype.parameters[position]), &layout.parameters[position]) {
                (Type::Pointer(ty), Passing::Registers(registers)) if self.types.size(*ty) > 0 => (*ty, registers[0]),
                _ => (TypeId::VOID, Register::Vector(0)),
            };
            let Register::Integer(register) = register else {
                let problem =
                    "cannot be filled: it must be among the first six parameters and point to a complete type";
                return Err(PlanError::misfit(&full_name, problem));
            };
            let bytes = size..size.saturating_add(self.types.size(ty) as usize);
            parts.push((full_name, ty, size));
            size = bytes.end;
            outs.push(StubOut { name: name.clone(), position, register, ty, bytes });
        }
        if size > MAX_INPUT_BYTES {
            return Err(PlanError::TooLarge { limit: MAX_INPUT_BYTES, unit: "bytes" });
        }
        let mut slots = Vec::new();
        for (name, ty, start) in parts {
            refuse_unsupported(self.types, ty, &format!("`{name}`"))?;
            for mut leaf in leaves(self.types, ty, &name) {
                leaf.bit_offset += start * 8;
                if matches!(self.types.get(leaf.ty), Type::Pointer(_)) {
                    let targets = [0, arena::OPAQUE.start].map(|address| Target { address, needs: [None; 2] });
                    slots.push(Slot { bit_offset: leaf.bit_offset, bits: 64, domain: Domain::Pointer(targets.into()) });
                } else {
                    // The stub's own name stands for its result, not for what it fills.
                    let range = self.range_of(&leaf.name).filter(|range| range.name.len() >= name.len());
                    slots.extend(Slot::of_number(self.types, &leaf, range)?);
                }
            }
        }
        let (name, result) = (option.name.clone(), layout.result);
        self.inputs.stubs.push(Stub { name, prototype, result, result_size, outs, size, slots });
        Ok(())
    }

    fn refuse_unused_options(&self, unshaped: Option<String>) -> Result<(), PlanError> {
        let known = || self.pointer_names.iter().chain(self.number_names.iter().filter(|name| !name.contains('[')));
        let unknown = |name: &str| PlanError::unknown("parameter or input", name, known().map(String::as_str));
        for (index, (name, _)) in self.options.shapes.iter().enumerate() {
            let general = without_indices(name);
            if !self.pointer_names.contains(&general) {
                let is_number = self.number_names.contains(&general);
                return Err(if is_number {
                    PlanError::misfit(name, "is not a pointer, so it needs no shape")
                } else {
                    unknown(name)
                });
            }
            if !self.used_shapes.contains(&index) && unshaped.is_none() {
                return Err(PlanError::misfit(name, "has another shape already, or is no element; leave this one out"));
            }
        }
        if let Some(name) = unshaped {
            return Err(PlanError::NoShape(name));
        }
        match self.options.ranges.iter().find(|range| !self.number_names.contains(&range.name.replace("->", "."))) {
            Some(range) if self.pointer_names.contains(&range.name) => {
                Err(PlanError::misfit(&range.name, "holds no number that is an input, so it can have no --range"))
            }
            Some(range) => Err(unknown(&range.name)),
            None => Ok(()),
        }
    }
}
