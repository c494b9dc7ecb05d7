//! Options for what the user has left unsaid: the shapes of pointers, stubs, and the variables that are inputs.

use std::collections::BTreeSet;

use iced_x86::{Mnemonic, OpKind};
use spandrel_context::{PathOptions, PointerOption, Shape, Source, StubOption, ValueRange};
use spandrel_image::Image;
use spandrel_image::signature::{Declarations, Function, Type, TypeId, Types, Variable};

use super::StubSignature;
use super::leaves::{Leaf, leaves, refuse_unsupported};
use super::lookup::find_global;
use super::names::{Names, without_indices};
use super::usage::{Origin, Usage, Use};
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
const LENGTH_WORDS: [&str; 6] = ["len", "size", "count", "cnt", "num", "bytes"];

/// A stub that fills what its parameters let it.
pub fn guess_stub(options: &mut PathOptions, name: &str, signature: &StubSignature, types: &Types) {
    let mut outs = Vec::new();
    for (position, &ty) in signature.prototype.parameters.iter().enumerate().take(6) {
        let &Type::Pointer(target) = types.get(ty) else { continue };
        let is_plain = |leaf: &Leaf| !matches!(types.get(leaf.ty), Type::Pointer(_) | Type::Unsupported { .. });
        let (own, size) = (signature.name(position), types.size(target));
        match signature.count_of(types, position).map(|count| signature.name(count)) {
            _ if types.is_const(target) => {}
            Some(count) if count.parse::<u32>().is_ok() => outs.push(format!("{own}[#{count}]")),
            Some(count) => outs.push(format!("{own}[{count}]")),
            // A struct is more often a handle than a result, but for those of the clock.
            None if matches!(types.get(target), Type::Record { tag, .. } if !["timeval", "timespec"].contains(&&**tag)) =>
                {}
            None if matches!(types.get(target), Type::Integer { name, .. } if name == "char") => {}
            None if (1..=64).contains(&size) && leaves(types, target, "").iter().all(is_plain) => outs.push(own),
            None => {}
        }
    }
    options.guesses.push(match &outs[..] {
        [] => format!("--stub {name}"),
        _ => format!("--stub '{name}:out={}'", outs.join(",")),
    });
    options.stubs.push(StubOption { name: name.into(), outs });
    if ["rand", "random"].contains(&name) && options.ranges.iter().all(|range| range.name != name) {
        guess_range(options, name, i32::MAX as u64);
    }
}

fn guess_range(options: &mut PathOptions, name: &str, high: u64) {
    options.guesses.push(format!("--range {name}=0..{high}"));
    options.ranges.push(ValueRange { name: name.into(), low: "0".into(), high: high.to_string() });
}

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
}

/// `stubs` has the signature of each stub in `options` that is a function's.
pub fn complete_options(
    options: &mut PathOptions,
    stubs: &[Option<StubSignature>],
    function: &Function,
    declarations: &Declarations,
    image: &Image,
) {
    let (reach, types) = (Reach::of(function, options, declarations, image), &declarations.types);
    let usage = Usage::of(&reach, declarations, image);
    if options.has_goals() && options.varies(Source::Statics) {
        guess_variables(options, &usage, function, declarations, image);
    }
    let length = if options.has_goals() { LENGTH_FOR_GOALS } else { LENGTH_FOR_PATHS };
    let (holders, seen) = Default::default();
    let mut guesser = Guesser { options, types, usage, length, holders, seen, objects: 0 };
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
        let returns = signature.as_ref().map_or(TypeId::VOID, |signature| signature.prototype.returns);
        if matches!(*types.get(returns), Type::Pointer(pointee) if types.size(pointee) > 0)
            && guesser.options.depth.is_none()
        {
            let leaf = Leaf { name: stub.name.clone(), ty: returns, bit_offset: 0, bits: 64 };
            guesser.guess_all(&[Part { leaf, origin: None, used: Use { is_read: true, ..Use::default() } }], 1);
        }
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
    let changing = code.filter(|it| {
        it.mnemonic() == Mnemonic::Lea || it.op0_kind() == OpKind::Memory && it.mnemonic() != Mnemonic::Cmp
    });
    let changed: BTreeSet<u64> =
        changing.filter_map(|it| Some(declarations.variable_at(named_address(&it)?)?.offset)).collect();
    for variable in &declarations.variables {
        let Variable { ty, offset, .. } = *variable;
        let size = types.size(ty);
        let name = variable.owner.as_ref().map_or(variable.name.clone(), |owner| format!("{owner}::{}", variable.name));
        let is_own =
            |name: &String| find_global(declarations, name, &function.unit).is_ok_and(|it| it.offset == offset);
        // A table with contents is there for those.
        let is_table = matches!(types.get(ty), Type::Array { .. } | Type::Record { .. } | Type::Pointer(_))
            && image.bytes_at(offset, size.min(MAX_VARIABLE_BYTES) as usize).is_some();
        if usage.use_of(usage.find(Origin::Variable(offset))).is_read
            && (1..=MAX_VARIABLE_BYTES).contains(&size)
            && !(is_table || types.is_const(ty) || variable.name.is_empty())
            && (!variable.is_static || changed.contains(&offset))
            && refuse_unsupported(types, ty, "").is_ok()
            && is_own(&name)
            && !options.globals.iter().any(is_own)
        {
            options.guesses.push(format!("--global {name}"));
            options.globals.push(name);
        }
    }
}

fn is_length_name(name: &str) -> bool {
    let name = name.rsplit('.').next().unwrap_or(name).to_lowercase();
    LENGTH_WORDS.iter().any(|word| name.contains(word))
        || name.split('_').any(|word| ["n", "sz", "argc"].contains(&word))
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
        for (index, part) in parts.iter().enumerate() {
            let &Type::Pointer(pointee) = self.types.get(part.leaf.ty) else { continue };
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
            (None, _, Type::Function(prototype)) if used.is_called => {
                return guess_stub(
                    self.options,
                    name.trim_end_matches("[]"),
                    &StubSignature::unnamed(prototype),
                    types,
                );
            }
            (Some(Shape::Out(_)), ..) => return self.guess_flexible(pointee, &leaf.name, &[]),
            (Some(shape), ..) => shape,
            (None, Some(depth), _) if self.holders.len() < depth as usize => Shape::Array(1),
            (None, Some(_), _) => return,
            (None, None, ty) => {
                let length = self.length_of(parts, index);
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
                if option.is_none() && origin.is_some() && (used.meets_zero || recursion > 0) {
                    self.add_option(name, PointerOption::Nullable);
                }
                shape
            }
        };
        self.objects += copies;
        let is_fresh = given.is_none() && self.options.depth.is_some();
        let members = self.parts(pointee, &format!("{}{}", leaf.name, if is_fresh { "" } else { "[0]" }), *origin);
        if !is_fresh {
            self.guess_flexible(pointee, &leaf.name, &members);
        }
        self.holders.push(types.bare(pointee));
        self.guess_all(&members, copies * if let Shape::Array(count) = shape { count.into() } else { 1 });
        self.holders.pop();
    }

    /// The integer beside a pointer that is likeliest to be its length: the nearest with such a name, or else the next,
    /// if it is used as a count.
    fn length_of(&self, parts: &[Part], index: usize) -> Option<usize> {
        let holder = |part: &Part| part.leaf.name.rsplit_once('.').map(|(holder, _)| holder.to_owned());
        let is_number = |other: &usize| {
            let Some(part) = parts.get(*other) else { return false };
            matches!(self.types.get(part.leaf.ty), Type::Integer { name, size: ..=8, .. } if name != "char")
                && !part.leaf.name.ends_with(']')
                && holder(part) == holder(&parts[index])
        };
        let near = [index + 1, index.wrapping_sub(1), index + 2].into_iter().filter(is_number);
        let next =
            (index + 1..parts.len()).find(|&other| !matches!(self.types.get(parts[other].leaf.ty), Type::Pointer(_)));
        let counting = next.filter(is_number).filter(|&next| parts[next].used.is_count);
        near.clone().find(|&other| is_length_name(&parts[other].leaf.name)).or(counting)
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
        let needed = if is_compound { 1 } else { used.extent.div_ceil(types.size(pointee).max(1)) };
        let compared = length.map_or(0, |length| length.used.greatest as u64 + 1);
        let count = match (is_many, is_compound) {
            (true, true) => MAX_COMPOUNDS,
            _ if is_text && self.options.has_goals() => 2 * self.length,
            _ if is_text || is_many => self.length,
            _ => 1,
        };
        let wanted =
            [needed, if is_compound { 0 } else { compared }].into_iter().filter(|&wanted| wanted <= MAX_LENGTH);
        let count = wanted.fold(count, u64::max);
        let shape = if is_text { Shape::String(count as u32) } else { Shape::Array(count as u32) };
        self.add_shape(name, shape);
        length.into_iter().for_each(|length| self.limit(length, count));
        // Past the end of a string, or of an array whose length follows it, lies nothing whatever their size is.
        let is_paired =
            length.is_some_and(|length| std::ptr::eq(length, &parts[index + 1.min(parts.len() - 1 - index)]));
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
        self.add_shape(&name, Shape::Array(self.length as u32));
        self.options.doubtful.push(without_indices(holder));
        let is_number = |part: &&Part| matches!(self.types.get(part.leaf.ty), Type::Integer { size: ..=8, .. });
        if let Some(length) = members.iter().filter(is_number).rfind(|part| is_length_name(&part.leaf.name)) {
            self.limit(length, self.length);
        }
    }

    fn limit(&mut self, length: &Part, count: u64) {
        let is_signed = matches!(self.types.get(length.leaf.ty), Type::Integer { signed: true, .. });
        if Names::new(self.options).range_of(&length.leaf.name).is_none() {
            let greatest = u64::MAX >> (64 - length.leaf.bits) >> u32::from(is_signed);
            guess_range(self.options, &without_indices(&length.leaf.name), count.min(greatest));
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
        self.options.guesses.push(match option {
            PointerOption::Nullable => format!("--nullable {name}"),
            PointerOption::Opaque => format!("--opaque {name}"),
            _ => format!("--bind {name}=NULL"),
        });
        self.options.pointers.push((name.into(), option));
    }
}
