//! Options for what the user has left unsaid: the shapes of pointers, stubs, and the variables that are inputs.

use std::collections::BTreeSet;

use iced_x86::{Mnemonic, OpKind};
use spandrel_context::{PathOptions, PointerOption, Shape, Source};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function, Type, TypeId, Types, Variable};

use super::guess_stubs::{guess_range, guess_stub};
use super::leaves::{Leaf, leaves, refuse_unsupported};
use super::lookup::find_global;
use super::names::{Names, is_length_name, without_indices};
use super::usage::{LENGTH, Origin, Usage, Use};
use super::{Prototypes, StubSignature};
use crate::paths::reach::{Reach, instructions, named_address};

/// The number of paths grows quickly with the length, and that of goals does not.
const LENGTH_FOR_PATHS: u64 = 4;
const LENGTH_FOR_GOALS: u64 = 16;
/// The code's own constants make an array no longer than this.
const MAX_LENGTH: u64 = 512;
/// Of an array of structs or pointers.
const MAX_COMPOUNDS: u64 = 3;
/// How often a struct may lie behind pointers from one of its own kind.
const MAX_RECURSION: usize = 2;
const MAX_OBJECTS: u64 = 100;
const MAX_VARIABLE_BYTES: u64 = 1024;
/// Where the first peripheral lies in many microcontrollers.
const DEVICE: u64 = 0x4000_0000;

/// A scalar of an input, with what the code does with it.
struct Part {
    leaf: Leaf,
    origin: Option<usize>,
    used: Use,
}

struct Guesser<'g, 'r, 'a> {
    options: &'g mut PathOptions,
    types: &'a Types,
    usage: Usage<'r, 'a>,
    length: u64,
    /// The structs on the way to the pointer in hand.
    holders: Vec<TypeId>,
    seen: BTreeSet<String>,
    objects: u64,
    prototypes: &'a Prototypes,
    /// The pointers that were given an array, by their origins.
    arrays: Vec<(usize, String)>,
    frees_input: bool,
}

/// `stubs` has the signature of each stub in `options` that is a function's. `outside` are the functions to be stubbed
/// besides; `free` is only if an input is given to it.
pub fn complete_options(
    options: &mut PathOptions,
    stubs: &[Option<StubSignature>],
    (outside, prototypes): (&[(&str, StubSignature)], &Prototypes),
    function: &Function,
    declarations: &Declarations,
    image: &Image,
) {
    let (reach, types) = (Reach::of(function, options, declarations, image), &declarations.types);
    let usage = Usage::of(&reach, declarations, image);
    let (free, outside): (Vec<_>, Vec<_>) = outside.iter().partition(|(name, _)| *name == "free");
    for (name, signature) in &outside {
        guess_stub(options, name, signature, (&usage, usage.result_of(name)), types);
    }
    let stubs = stubs.iter().map(Option::as_ref).chain(outside.iter().map(|(_, signature)| Some(signature)));
    if options.has_goals() && options.varies(Source::Statics) {
        guess_variables(options, &usage, function, declarations, image);
    }
    let length = if options.has_goals() { LENGTH_FOR_GOALS } else { LENGTH_FOR_PATHS };
    let (holders, seen, arrays) = Default::default();
    let mut guesser =
        Guesser { options, types, usage, length, holders, seen, objects: 0, prototypes, arrays, frees_input: false };
    let mut parameters = Vec::new();
    for (index, (name, &ty)) in function.parameter_names.iter().zip(&function.prototype.parameters).enumerate() {
        let name = if name.is_empty() { format!("argument{}", index + 1) } else { name.clone() };
        parameters.extend(guesser.parts(ty, &name, guesser.usage.find(Origin::Parameter(index))));
    }
    guesser.guess_all(&parameters, 1);
    for name in guesser.options.globals.clone() {
        if let Ok(global) = find_global(declarations, &name, &function.unit) {
            let name = if name.contains("::") { &name } else { &global.name };
            guesser.guess_all(&guesser.parts(global.ty, name, guesser.usage.find(Origin::Variable(global.offset))), 1);
        }
    }
    for (stub, signature) in guesser.options.stubs.clone().iter().zip(stubs) {
        let used = guesser.usage.use_of(guesser.usage.result_of(&stub.name));
        let returns = signature.map_or(TypeId::VOID, |signature| signature.prototype.returns);
        if matches!(*types.get(returns), Type::Pointer(pointee) if types.size(pointee) > 0 || used.extent > 0)
            && guesser.options.depth.is_none()
        {
            let leaf = Leaf { name: stub.name.clone(), ty: returns, bit_offset: 0, bits: 64 };
            guesser.guess_all(&[Part { leaf, origin: None, used: Use { is_read: true, ..used } }], 1);
        }
    }
    for (name, signature) in free.into_iter().filter(|_| guesser.frees_input) {
        guess_stub(guesser.options, name, signature, (&guesser.usage, None), types);
    }
}

/// Those that the code reads and that can hold something else than they start with.
fn guess_variables(
    options: &mut PathOptions,
    usage: &Usage,
    function: &Function,
    declarations: &Declarations,
    image: &Image,
) {
    let types = &declarations.types;
    let code = declarations.functions.iter().flat_map(|function| instructions(function, image));
    let (mut written, mut taken) = (BTreeSet::new(), BTreeSet::new());
    for instruction in code {
        let named = named_address(&instruction).and_then(|it| declarations.variable_at(it)).map(|it| it.offset);
        match (instruction.mnemonic(), instruction.op0_kind()) {
            (Mnemonic::Lea, _) => taken.extend(named),
            (Mnemonic::Cmp | Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Push, _) => {}
            (_, OpKind::Memory) => written.extend(named),
            _ => {}
        }
    }
    for variable in &declarations.variables {
        let Variable { ty, offset, .. } = *variable;
        let size = types.size(ty);
        let name = variable.owner.as_ref().map_or(variable.name.clone(), |owner| format!("{owner}::{}", variable.name));
        let is_own =
            |name: &String| find_global(declarations, name, &function.unit).is_ok_and(|it| it.offset == offset);
        let has_pointers = || leaves(types, ty, "").iter().any(|leaf| matches!(types.get(leaf.ty), Type::Pointer(_)));
        // A table with contents is there for those.
        let is_table = matches!(types.get(ty), Type::Array { .. } | Type::Record { .. } | Type::Pointer(_))
            && image.bytes_at(offset, size.min(MAX_VARIABLE_BYTES) as usize).is_some();
        if usage.use_of(usage.find(Origin::Variable(offset))).is_read
            && (1..=MAX_VARIABLE_BYTES).contains(&size)
            && (!is_table || written.contains(&offset) && !has_pointers())
            && !(types.is_const(ty) || variable.name.is_empty())
            && (!variable.is_static || written.contains(&offset) || taken.contains(&offset))
            && refuse_unsupported(types, ty, "").is_ok()
            && is_own(&name)
            && !options.globals.iter().any(is_own)
        {
            options.guesses.push(format!("--global {name}"));
            options.globals.push(name);
        }
    }
}

impl Guesser<'_, '_, '_> {
    /// `holder` is the origin of the value's address.
    fn parts(&self, ty: TypeId, name: &str, holder: Option<usize>) -> Vec<Part> {
        let is_small = self.types.size(ty) <= super::MAX_INPUT_BYTES as u64;
        let part = |leaf: Leaf| {
            let origin = holder.and_then(|holder| self.usage.find(Origin::Loaded(holder, leaf.bit_offset as i64 / 8)));
            Part { leaf, origin, used: self.usage.use_of(origin) }
        };
        if is_small { leaves(self.types, ty, name).into_iter().map(part).collect() } else { Vec::new() }
    }

    /// `copies` of each part exist.
    fn guess_all(&mut self, parts: &[Part], copies: u64) {
        // One that only marks a place in another's array comes after that.
        let mut order: Vec<_> = parts.iter().enumerate().collect();
        order.sort_by_key(|(_, part)| !part.used.rivals.is_empty() && !part.used.is_read && !part.used.is_written);
        for (index, part) in order {
            let pointee = match *self.types.get(part.leaf.ty) {
                Type::Pointer(pointee) => pointee,
                Type::Integer { size: 4 | 8, signed: false, .. } if part.used.is_base && self.options.has_goals() => {
                    self.limit(part, DEVICE, DEVICE);
                    continue;
                }
                _ => continue,
            };
            let name = without_indices(&part.leaf.name) + if part.leaf.name.ends_with(']') { "[]" } else { "" };
            if self.seen.insert(name.clone()) {
                let is_twin = |other: &&Part| without_indices(&other.leaf.name) == without_indices(&name);
                self.guess(parts, index, pointee, &name, copies * parts.iter().filter(is_twin).count() as u64);
            }
        }
    }

    fn guess(&mut self, parts: &[Part], index: usize, pointee: TypeId, name: &str, copies: u64) {
        let (Part { leaf, origin, used }, types) = (&parts[index], self.types);
        let mut names = Names::new(self.options);
        let option = names.option_of(&leaf.name).cloned();
        if option.as_ref().is_some_and(|option| *option != PointerOption::Nullable)
            || matches!(types.get(pointee), Type::Function(_)) && names.stub_of(&leaf.name).is_some()
        {
            return;
        }
        let given = names.shape_of(&leaf.name, matches!(types.get(pointee), Type::Pointer(_)));
        // The guess for a pointer to pointers is not meant for those.
        let holder = name.strip_suffix("[]").map(|holder| format!("--array {holder}="));
        let given =
            given.filter(|_| holder.is_none_or(|it| !self.options.guesses.iter().any(|guess| guess.starts_with(&it))));
        let is_followed = used.is_read || used.is_written || used.is_freed;
        let is_parameter = !leaf.name.contains(['.', '[']);
        let recursion = self
            .holders
            .iter()
            .filter(|&&holder| types.declare(holder, "") == types.declare(types.bare(pointee), ""))
            .count();
        let shape = match (given, self.options.depth, types.get(pointee)) {
            // Of an array of them, only the first is seen to be called.
            (None, _, Type::Function(prototype)) => {
                self.options.doubtful.extend(used.is_examined.then(|| name.into()));
                if !used.is_called {
                    if self.options.depth.is_none() {
                        self.add_option(name, PointerOption::Opaque);
                    }
                    return;
                }
                let signature = self.prototypes.of_pointer(&leaf.name, leaf.ty, prototype, types);
                return guess_stub(
                    self.options,
                    name.trim_end_matches("[]"),
                    &signature,
                    (&self.usage, *origin),
                    types,
                );
            }
            (Some(Shape::Out(_)), ..) => return self.guess_flexible(pointee, &leaf.name, &[]),
            (Some(shape), ..) => shape,
            (None, Some(depth), _) if self.holders.len() < depth as usize => Shape::Array(1),
            (None, Some(_), _) => return,
            (None, None, ty) => {
                let is_cursor =
                    !is_followed && option.is_none() && (matches!(ty, Type::Void) || types.size(pointee) > 0);
                if let Some((_, array)) =
                    self.arrays.iter().find(|(origin, _)| is_cursor && used.rivals.contains(origin))
                {
                    return self.add_option(name, PointerOption::Bound(array.clone()));
                }
                let length = self.length_of(parts, index);
                let is_followed = is_followed || used.is_examined;
                let is_bytes = matches!(ty, Type::Void) && (is_followed || used.escapes && length.is_some());
                let has_room = recursion <= MAX_RECURSION && self.objects + copies <= MAX_OBJECTS;
                if !is_bytes && (types.size(pointee) == 0 || !(is_followed || used.escapes || is_parameter)) {
                    return self
                        .add_option(name, if recursion > 0 { PointerOption::Null } else { PointerOption::Opaque });
                }
                if !has_room || refuse_unsupported(types, pointee, "").is_err() {
                    return self.add_option(name, PointerOption::Null);
                }
                let shape = self.guess_shape(parts, index, pointee, length, name);
                self.frees_input |= used.is_freed;
                if option.is_none() && origin.is_some() && (used.meets_zero || recursion > 0) {
                    self.add_option(name, PointerOption::Nullable);
                }
                shape
            }
        };
        self.objects += copies;
        self.arrays
            .extend(origin.filter(|_| copies == 1 && shape != Shape::Array(1)).map(|origin| (origin, name.into())));
        let is_fresh = given.is_none() && self.options.depth.is_some();
        let members = self.parts(pointee, &format!("{}{}", leaf.name, if is_fresh { "" } else { "[0]" }), *origin);
        if !is_fresh {
            self.guess_flexible(pointee, &leaf.name, &members);
        }
        self.holders.push(types.bare(pointee));
        self.guess_all(&members, copies * if let Shape::Array(count) = shape { count.into() } else { 1 });
        self.holders.pop();
    }

    /// The integer beside a pointer that is likeliest to be its length: the next, if it is named or used as a count, or
    /// else the nearest with such a name.
    fn length_of(&self, parts: &[Part], index: usize) -> Option<usize> {
        let holder = |part: &Part| part.leaf.name.rsplit_once('.').map(|(holder, _)| holder.to_owned());
        let is_number = |other: &usize| {
            let Some(part) = parts.get(*other) else { return false };
            matches!(self.types.get(part.leaf.ty), Type::Integer { name, size: ..=8, .. } if name != "char")
                && !part.leaf.name.ends_with(']')
                && holder(part) == holder(&parts[index])
        };
        let named = |other: usize| Some(other).filter(|it| is_number(it) && is_length_name(&parts[*it].leaf.name));
        let next =
            (index + 1..parts.len()).find(|&other| !matches!(self.types.get(parts[other].leaf.ty), Type::Pointer(_)));
        let counting = next.filter(is_number).filter(|&next| parts[next].used.is_count);
        let adjoining = counting.filter(|&next| next == index + 1);
        named(index + 1).or(adjoining).or(named(index.wrapping_sub(1))).or(named(index + 2)).or(counting)
    }

    fn guess_shape(
        &mut self,
        parts: &[Part],
        index: usize,
        pointee: TypeId,
        length: Option<usize>,
        name: &str,
    ) -> Shape {
        let (Part { leaf, origin, used }, types) = (&parts[index], self.types);
        let first = self.usage.use_of(origin.and_then(|origin| self.usage.find(Origin::Loaded(origin, 0))));
        let is_char = matches!(types.get(pointee), Type::Integer { name, .. } if name == "char");
        let is_byte = matches!(types.get(pointee), Type::Integer { size: 1, .. });
        let is_compound = matches!(types.get(pointee), Type::Record { .. } | Type::Pointer(_) | Type::Array { .. });
        // An index into a member looks like one into an array of such structs.
        let has_array = matches!(types.get(pointee), Type::Record { members, .. }
            if members.iter().any(|member| matches!(types.get(member.ty), Type::Array { .. } | Type::Record { .. })));
        let is_many = used.is_indexed && !has_array || !is_compound && used.escapes && (is_byte || length.is_some());
        let is_scanned = used.is_indexed && first.meets_zero && length.is_none();
        let is_text = is_byte && (used.is_text || is_scanned)
            || is_char && length.is_none() && (!used.is_written && (is_many || origin.is_none()));
        let length =
            length.filter(|_| is_many || used.extent > types.size(pointee) && !is_compound).map(|it| &parts[it]);
        let needed = match used.extent.div_ceil(types.size(pointee).max(1)) {
            needed if is_compound && (types.has_flexible_member(pointee) || needed > LENGTH_FOR_GOALS) => 1,
            needed => needed,
        };
        let measured = self.usage.use_of(origin.and_then(|origin| self.usage.find(Origin::Loaded(origin, LENGTH))));
        let compared = length.map_or(&measured, |length| &length.used).greatest as u64 + 1;
        let count = match (is_many, is_compound) {
            (true, true) => MAX_COMPOUNDS,
            _ if is_text && self.options.has_goals() => 2 * self.length,
            (true, _) if length.is_none() && !is_text => self.roomy_length(),
            _ if is_text || is_many => self.length,
            _ => 1,
        };
        let wanted =
            [needed, if is_compound { 0 } else { compared }].into_iter().filter(|&wanted| wanted <= MAX_LENGTH);
        let count = wanted.fold(count, u64::max);
        let shape = if is_text { Shape::String(count as u32) } else { Shape::Array(count as u32) };
        self.add_shape(name, shape);
        length.into_iter().for_each(|length| self.limit(length, 0, count));
        // Past the end of a string, or of an array whose length follows it, lies nothing whatever their size is.
        let is_paired = length.is_some_and(|length| {
            std::ptr::eq(length, &parts[index + 1.min(parts.len() - 1 - index)]) && is_length_name(&length.leaf.name)
        });
        let is_sure = !leaf.name.contains(['.', '['])
            && !used.is_freed
            && if is_text { !used.is_written && length.is_none() } else { is_paired };
        self.options.doubtful.extend((!is_sure).then(|| name.into()));
        shape
    }

    fn guess_flexible(&mut self, ty: TypeId, holder: &str, members: &[Part]) {
        let Type::Record { is_union: false, members: all, .. } = self.types.get(ty) else { return };
        let Some(last) =
            all.last().filter(|it| matches!(self.types.get(it.ty), Type::Array { count: None | Some(0), .. }))
        else {
            return;
        };
        let name = format!("{}.{}", without_indices(holder), last.name);
        if Names::new(self.options).shape_of(&name, false).is_some() {
            return;
        }
        let &Type::Array { element, .. } = self.types.get(last.ty) else { return };
        if leaves(self.types, element, "").iter().any(|leaf| matches!(self.types.get(leaf.ty), Type::Pointer(_))) {
            return;
        }
        self.add_shape(&name, Shape::Array(self.roomy_length() as u32));
        self.options.doubtful.push(without_indices(holder));
        let is_number = |part: &&Part| matches!(self.types.get(part.leaf.ty), Type::Integer { size: ..=8, .. });
        if let Some(length) = members.iter().filter(is_number).rfind(|part| is_length_name(&part.leaf.name)) {
            self.limit(length, 0, self.roomy_length());
        }
    }

    /// For an array whose length no parameter gives. An output is often longer than its input.
    fn roomy_length(&self) -> u64 {
        if self.options.has_goals() { 4 * self.length } else { self.length }
    }

    fn limit(&mut self, length: &Part, least: u64, count: u64) {
        let is_signed = matches!(self.types.get(length.leaf.ty), Type::Integer { signed: true, .. });
        if Names::new(self.options).range_of(&length.leaf.name).is_none() {
            let greatest = u64::MAX >> (64 - length.leaf.bits) >> u32::from(is_signed);
            guess_range(self.options, &without_indices(&length.leaf.name), least.min(greatest), count.min(greatest));
        }
    }

    fn add_shape(&mut self, name: &str, shape: Shape) {
        self.options.guesses.push(match shape {
            Shape::String(count) => format!("--string {name}={count}"),
            Shape::Array(count) | Shape::Out(count) => format!("--array {name}={count}"),
        });
        self.options.shapes.push((name.into(), shape));
    }

    fn add_option(&mut self, name: &str, option: PointerOption) {
        self.options.doubtful.extend((option == PointerOption::Null).then(|| name.into()));
        self.options.guesses.push(match &option {
            PointerOption::Nullable => format!("--nullable {name}"),
            PointerOption::Opaque => format!("--opaque {name}"),
            PointerOption::Null => format!("--bind {name}=NULL"),
            PointerOption::Bound(array) => format!("--bind {name}={array}"),
        });
        self.options.pointers.push((name.into(), option));
    }
}
