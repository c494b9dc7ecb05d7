//! Turns parameters, globals and options into objects and slots.
//!
//! Objects are made breadth first, and a pointer may alias only an earlier one. So every heap has one spelling, and
//! an object's depth is its distance from a parameter.

use spandrel_context::{PAGE_SIZE, PathOptions, Shape};
use spandrel_image::signature::{Declarations, Function, Type, TypeId, Types};

use super::leaves::{Leaf, leaves, refuse_unsupported};
use super::lookup::find_global;
use super::names::Names;
use super::slots::{Chosen, Target};
use super::{Domain, MAX_INPUT_BYTES, Object, Pattern, PlanError, Role, Slot, Stub, StubSignature, arena, watched};

/// Keeps a pointer's choices within a byte.
const MAX_OBJECTS: usize = 250;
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
        names: Names::new(options),
        depth: options.depth,
        inputs: Inputs {
            unwatched: Vec::new(),
            reaches_depth: false,
            objects: vec![],
            slots: vec![],
            blank: vec![],
            stubs: vec![],
            result_cell: arena::CELLS.start,
        },
        origins: Vec::new(),
        next_address: arena::OBJECTS.start,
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
    collector.fill_all()?;
    for (option, signature) in options.stubs.iter().zip(stubs) {
        collector.inputs.stubs.push(Stub::new(collector.types, &mut collector.names, option, signature)?);
    }
    collector.names.refuse_misfits()?;

    let mut inputs = collector.inputs;
    if declarations.types.size(function.prototype.returns) > MAX_INPUT_BYTES as u64 {
        return Err(PlanError::misfit(&function.name, format!("returns more than {MAX_INPUT_BYTES} bytes")));
    }
    inputs.unwatched = watched::add_globals(&mut inputs.objects, declarations, function);
    Ok(inputs)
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
        self.inputs.objects.push(Object { name, role, ty, size, address, start, pattern, writable });
        self.origins.push(origin);
        Ok(address)
    }

    /// Makes the slots of every object, and of those that its pointers bring in.
    fn fill_all(&mut self) -> Result<(), PlanError> {
        let mut index = 0;
        while let Some(object) = self.inputs.objects.get(index) {
            let (start, origin) = (object.start, self.origins[index]);
            let mut leaves = leaves(self.types, object.ty, &object.name);
            match object.role {
                Role::Out => leaves.clear(),
                // The NUL is not free.
                Role::String => drop(leaves.pop()),
                _ => {}
            }
            for mut leaf in leaves {
                leaf.bit_offset += start * 8;
                let Type::Pointer(pointee) = *self.types.get(leaf.ty) else {
                    let range = self.names.range_of(&leaf.name);
                    self.inputs.slots.extend(Slot::of_number(self.types, &leaf, range)?);
                    continue;
                };
                let holds_pointers = matches!(self.types.get(pointee), Type::Pointer(_));
                match (self.names.shape_of(&leaf.name, holds_pointers), self.depth) {
                    (Some(shape), _) => self.point_to_shape(&leaf, pointee, shape, origin)?,
                    (None, Some(depth)) => self.point_anywhere(&leaf, pointee, origin, depth)?,
                    // `refuse_misfits` reports it.
                    (None, None) => {}
                }
            }
            index += 1;
        }
        Ok(())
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
        self.inputs.slots.push(Slot { bit_offset: leaf.bit_offset, bits: 64, domain: Domain::Pointer(targets) });
        Ok(())
    }
}
