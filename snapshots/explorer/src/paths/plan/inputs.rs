//! Turns parameters, globals and options into objects and slots.
//!
//! Objects are made breadth first, and a pointer may alias only an earlier one. So every heap has one spelling, and
//! an object's depth is its distance from a parameter.

use spandrel_context::{PAGE_SIZE, PathOptions, PointerOption, Shape, ValueRange};
use spandrel_image::signature::{Declarations, Function, Type, TypeId, Types, Variable};

use super::leaves::{Leaf, leaves, refuse_unsupported};
use super::lookup::{find_function, find_global};
use super::names::{Names, is_named, without_indices};
use super::slots::{Chosen, Target};
use super::{
    Edge, MAX_INPUT_BYTES, Object, Pattern, PlanError, Prototypes, Role, Slot, Stub, StubSignature, arena, watched,
};

/// Keeps a pointer's choices within a byte.
const MAX_OBJECTS: usize = 250;
const MAX_CURSOR_PLACES: u64 = 512;
/// So much is left unmapped between two objects, which tells for which one a stray address was meant.
const OBJECT_GAP: u64 = 256 << 10;

pub(super) struct Inputs {
    pub(super) objects: Vec<Object>,
    pub(super) slots: Vec<Slot>,
    pub(super) blank: Vec<u8>,
    pub(super) stubs: Vec<Stub>,
    pub(super) result_cell: u64,
    pub(super) unwatched: Vec<String>,
    /// Some pointer could lead to a fresh object, but for the limit on depth.
    pub(super) reaches_depth: bool,
    /// Where the input holds the address of one of the module's functions.
    pub(super) bound: Vec<usize>,
    /// The slots of pointers whose NULL is only a guess, with their names.
    pub(super) doubtful_nulls: Vec<(usize, String)>,
    pub(super) edges: Vec<Edge>,
}

#[derive(Clone, Copy, Default)]
struct Origin {
    depth: u32,
    exists_if: Option<Chosen>,
}

struct Collector<'a> {
    types: &'a mut Types,
    names: Names<'a>,
    depth: Option<u32>,
    inputs: Inputs,
    /// One for each object.
    origins: Vec<Origin>,
    next_address: u64,
    /// The functions that pointers are bound to, by name.
    functions: Vec<(&'a str, Result<Function, PlanError>)>,
    /// By option, the stubs that function pointers lead to.
    callbacks: Vec<Option<StubSignature>>,
    prototypes: &'a Prototypes,
    /// The slots of pointers into another's array, each with the size of its elements and the other's name.
    cursors: Vec<(usize, u64, &'a str)>,
}

pub(super) fn collect(
    declarations: &mut Declarations,
    options: &PathOptions,
    function: &Function,
    stubs: &[Option<StubSignature>],
    prototypes: &Prototypes,
) -> Result<Inputs, PlanError> {
    let find = |name: &String| {
        let global = find_global(declarations, name, &function.unit)?.clone();
        Ok(Variable { name: if name.contains("::") { name.clone() } else { global.name.clone() }, ..global })
    };
    let mut functions = Vec::new();
    for (_, option) in &options.pointers {
        if let PointerOption::Bound(name) = option {
            functions.push((name.as_str(), find_function(declarations, name, Some(&function.unit)).cloned()));
        }
    }
    let mut globals = options.globals.iter().map(find).collect::<Result<Vec<_>, PlanError>>()?;
    globals.sort_by_key(|global| global.offset);
    globals.dedup_by_key(|global| global.offset);
    let mut collector = Collector {
        types: &mut declarations.types,
        names: Names::new(options),
        depth: options.depth,
        inputs: Inputs {
            unwatched: Vec::new(),
            reaches_depth: false,
            bound: Vec::new(),
            doubtful_nulls: Vec::new(),
            edges: Vec::new(),
            objects: vec![],
            slots: vec![],
            blank: vec![],
            stubs: vec![],
            result_cell: arena::CELLS.start,
        },
        origins: Vec::new(),
        next_address: arena::OBJECTS.start,
        functions,
        callbacks: vec![None; stubs.len()],
        prototypes,
        cursors: Vec::new(),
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
    let mut returned = Vec::new();
    for (option, signature) in options.stubs.iter().zip(stubs) {
        returned.push(signature.as_ref().map(|it| collector.returned_object(&option.name, it)).transpose()?.flatten());
    }
    collector.fill_all()?;
    collector.place_cursors()?;
    for (index, option) in options.stubs.iter().enumerate() {
        let callback = collector.callbacks[index].take();
        let signature =
            callback.as_ref().or(stubs[index].as_ref()).ok_or_else(|| collector.names.unknown(&option.name))?;
        let stub = Stub::new(collector.types, &mut collector.names, option, signature, returned[index])?;
        collector.inputs.stubs.push(Stub { address: callback.map(|_| callback_address(index)), ..stub });
    }
    collector.names.refuse_misfits()?;

    let mut inputs = collector.inputs;
    if declarations.types.size(function.prototype.returns) > MAX_INPUT_BYTES as u64 {
        return Err(PlanError::misfit(&function.name, format!("returns more than {MAX_INPUT_BYTES} bytes")));
    }
    inputs.unwatched = watched::add_globals(&mut inputs.objects, declarations, function);
    Ok(inputs)
}

fn callback_address(stub: usize) -> u64 {
    arena::CALLBACKS.start + 16 * stub as u64
}

impl Collector<'_> {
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
            self.next_address += OBJECT_GAP + (size as u64).next_multiple_of(PAGE_SIZE as u64);
            self.next_address - size as u64
        });
        let (pattern, writable) = (Pattern::of(self.types, ty), role != Role::Parameter && !self.types.is_const(ty));
        self.inputs.blank.resize(start + size, 0);
        let is_doubtful = at.is_none() && self.names.is_doubtful(&name);
        let flags: &[&str] = if at.is_some() { &["--global"] } else { &["--array", "--string"] };
        let is_guessed = role != Role::Parameter && self.names.is_guessed(flags, &name);
        if is_guessed && role == Role::String {
            self.inputs.edges.push(Edge {
                bytes: address + size as u64 - 1..address + size as u64,
                name: name.clone(),
                is_null: false,
            });
        }
        self.inputs.objects.push(Object {
            name,
            role,
            ty,
            size,
            address,
            start,
            pattern,
            writable,
            is_guessed,
            is_doubtful,
        });
        self.origins.push(origin);
        Ok(address)
    }

    /// Makes the slots of every object, and of those that its pointers bring in.
    fn fill_all(&mut self) -> Result<(), PlanError> {
        let mut index = 0;
        while let Some(object) = self.inputs.objects.get(index) {
            let (start, address, origin) = (object.start, object.address, self.origins[index]);
            let mut leaves = leaves(self.types, object.ty, &object.name);
            match object.role {
                Role::Out => leaves.clear(),
                // The NUL is not free.
                Role::String => drop(leaves.pop()),
                _ => {}
            }
            for mut leaf in leaves {
                let place = address + leaf.bit_offset as u64 / 8;
                leaf.bit_offset += start * 8;
                let Type::Pointer(pointee) = *self.types.get(leaf.ty) else {
                    let range = self.names.range_of(&leaf.name);
                    let is_usual = |range: &&ValueRange| {
                        self.names.options.has_goals() && self.names.is_guessed(&["--range"], &range.name)
                    };
                    self.inputs.slots.extend(match range.filter(is_usual) {
                        Some(range) => Slot::of_usual_number(self.types, &leaf, range)?,
                        None => Slot::of_number(self.types, &leaf, range)?,
                    });
                    continue;
                };
                let is_cut = self.names.option_of(&leaf.name) == Some(&PointerOption::Null);
                if self.names.is_doubtful(&leaf.name)
                    && (is_cut || matches!(self.types.get(pointee), Type::Function(_)))
                {
                    self.inputs.edges.push(Edge {
                        bytes: place..place + 8,
                        name: without_indices(&leaf.name),
                        is_null: is_cut,
                    });
                }
                self.point(&leaf, pointee, origin)?;
            }
            index += 1;
        }
        Ok(())
    }

    fn point(&mut self, leaf: &Leaf, pointee: TypeId, origin: Origin) -> Result<(), PlanError> {
        let (option, stub) = (self.names.option_of(&leaf.name), self.names.stub_of(&leaf.name));
        let holds_pointers = matches!(self.types.get(pointee), Type::Pointer(_));
        let (address, is_nullable) = match (option, self.types.get(pointee), stub) {
            (Some(PointerOption::Null), ..) => (0, false),
            (Some(PointerOption::Opaque), ..) => (arena::OPAQUE.start, true),
            (Some(PointerOption::Bound(name)), Type::Function(prototype), _) => {
                let (_, function) = self.functions.iter().find(|(known, _)| known == name).expect("each was looked up");
                let function = function.as_ref().map_err(Clone::clone)?;
                if !prototype.variadic && prototype.parameters.len() != function.prototype.parameters.len() {
                    return Err(PlanError::misfit(&leaf.name, format!("is no pointer to a function such as `{name}`")));
                }
                self.inputs.bound.push(leaf.bit_offset / 8);
                (arena::IN_MODULE + function.start, false)
            }
            (Some(PointerOption::Bound(name)), ..) => {
                self.cursors.push((self.inputs.slots.len(), self.types.size(pointee).max(1), name));
                self.inputs.slots.push(Slot::of_pointer(leaf.bit_offset, Vec::new()));
                return Ok(());
            }
            (_, Type::Function(prototype), Some(stub)) if callback_address(stub) < arena::CALLBACKS.end => {
                self.callbacks[stub] = Some(self.prototypes.of_pointer(&leaf.name, leaf.ty, prototype, self.types));
                (callback_address(stub), true)
            }
            _ => match (self.names.shape_of(&leaf.name, holds_pointers), self.depth) {
                (Some(shape), _) => (self.shaped_object(&leaf.name, pointee, shape, origin)?, option.is_some()),
                (None, Some(depth)) => return self.point_anywhere(leaf, pointee, origin, depth),
                (None, None) => {
                    self.names.note_unshaped(&leaf.name);
                    return Ok(());
                }
            },
        };
        if !is_nullable {
            self.inputs.blank[leaf.bit_offset / 8..][..8].copy_from_slice(&address.to_le_bytes());
            return Ok(());
        }
        // Only `--nullable` and `--depth` ask for NULL.
        let is_asked_for = option == Some(&PointerOption::Nullable) || option.is_none() && self.depth.is_some();
        if !is_asked_for || self.names.is_guessed(&["--nullable"], &leaf.name) {
            self.inputs.doubtful_nulls.push((self.inputs.slots.len(), without_indices(&leaf.name)));
        }
        self.inputs.slots.push(Slot::of_pointer(leaf.bit_offset, [0, address].map(Target::at).into()));
        Ok(())
    }

    /// Each may point to any element of its array, or behind the last, which is the usual place.
    fn place_cursors(&mut self) -> Result<(), PlanError> {
        for &(slot, stride, name) in &self.cursors {
            let is_array =
                |it: &&Object| matches!(it.role, Role::Array | Role::String | Role::Out) && is_named(name, &it.name);
            let Some(array) = self.inputs.objects.iter().find(is_array) else {
                return Err(PlanError::misfit(
                    name,
                    "is no pointer with a shape, so no other can be bound into its array",
                ));
            };
            let count = (array.size as u64 / stride).saturating_sub((array.role == Role::String).into());
            if count > MAX_CURSOR_PLACES {
                return Err(PlanError::TooLarge {
                    limit: MAX_CURSOR_PLACES as usize,
                    unit: "elements behind a bound pointer",
                });
            }
            let places = [0, count].into_iter().chain(1..count).map(|index| Target::at(array.address + index * stride));
            self.inputs.slots[slot] = Slot::of_pointer(self.inputs.slots[slot].bit_offset, places.collect());
        }
        Ok(())
    }

    /// The one object that a stub with a shape returns whenever it does not return NULL.
    fn returned_object(&mut self, stub: &str, signature: &StubSignature) -> Result<Option<u64>, PlanError> {
        let &Type::Pointer(pointee) = self.types.get(signature.prototype.returns) else { return Ok(None) };
        let shape = self.names.shape_of(stub, matches!(self.types.get(pointee), Type::Pointer(_)));
        shape.map(|shape| self.shaped_object(stub, pointee, shape, Origin::default())).transpose()
    }

    /// A struct with room for the flexible member at its end, if that has a shape.
    fn with_flexible_member(&mut self, name: &str, ty: TypeId) -> TypeId {
        let Type::Record { is_union: false, tag, mut members, .. } = self.types.get(ty).clone() else { return ty };
        let Some(last) = members.last_mut() else { return ty };
        let &Type::Array { element, count: None | Some(0) } = self.types.get(last.ty) else { return ty };
        let Some(Shape::Array(count)) = self.names.shape_of(&format!("{name}.{}", last.name), false) else { return ty };
        last.ty = self.types.add(Type::Array { element, count: Some(count.into()) });
        let size =
            (last.bit_offset / 8).saturating_add(self.types.size(last.ty)).next_multiple_of(self.types.alignment(ty));
        let record = self.types.add(Type::Record { is_union: false, tag, size, members });
        let name = self.types.declare_plainly(record, "").trim_end().into();
        let target = self.types.add(Type::Typedef { name, target: record });
        if self.types.is_const(ty) { self.types.add(Type::Qualified { qualifier: "const", target }) } else { target }
    }

    fn shaped_object(&mut self, name: &str, pointee: TypeId, shape: Shape, origin: Origin) -> Result<u64, PlanError> {
        let is_void = matches!(self.types.get(pointee), Type::Void);
        let element = if is_void { TypeId::BYTE } else { self.with_flexible_member(name, pointee) };
        let (role, count) = match (shape, self.types.get(element)) {
            _ if self.types.size(element) == 0 => {
                return Err(PlanError::misfit(
                    name,
                    "points to something of unknown size; use --opaque for it, or --stub for a function",
                ));
            }
            (Shape::Array(count), _) => (Role::Array, u64::from(count)),
            (Shape::Out(count), _) => (Role::Out, count.into()),
            (Shape::String(length), Type::Integer { .. }) => (Role::String, u64::from(length) + 1),
            (Shape::String(_), _) => {
                return Err(PlanError::misfit(name, "does not point to characters; use --array"));
            }
        };
        let ty = self.types.add(Type::Array { element, count: Some(count) });
        self.add(name.into(), role, ty, None, origin)
    }

    fn point_anywhere(&mut self, leaf: &Leaf, pointee: TypeId, origin: Origin, depth: u32) -> Result<(), PlanError> {
        let mut targets = vec![Target::at(0)];
        let earlier = self.inputs.objects.len();
        let needs = [origin.exists_if, None];
        if self.types.size(pointee) == 0 {
            targets.push(Target { address: arena::OPAQUE.start, needs });
        } else if origin.depth < depth {
            let exists_if = Some(Chosen { slot: self.inputs.slots.len(), value: 1 });
            let fresh = Origin { depth: origin.depth + 1, exists_if };
            targets.push(Target { address: self.add(leaf.name.clone(), Role::Fresh, pointee, None, fresh)?, needs });
        } else {
            self.inputs.reaches_depth = true;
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
        self.inputs.slots.push(Slot::of_pointer(leaf.bit_offset, targets));
        Ok(())
    }
}
