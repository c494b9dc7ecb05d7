//! C types in a flat arena: their sizes, and how C spells them.

/// Types nested deeper than this are taken for damaged debug information, which may hold a cycle.
const MAX_NESTING: u32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TypeId(u32);

impl TypeId {
    pub const VOID: Self = Self(0);
    /// `unsigned char`.
    pub const BYTE: Self = Self(1);
}

#[derive(Clone, Debug)]
pub struct Member {
    /// Empty for an anonymous struct or union.
    pub name: String,
    pub ty: TypeId,
    pub bit_offset: u64,
    /// The width of a bit field.
    pub bits: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Prototype {
    pub returns: TypeId,
    pub parameters: Vec<TypeId>,
    pub variadic: bool,
}

#[derive(Clone, Debug)]
pub enum Type {
    Void,
    Bool,
    Integer {
        name: String,
        size: u64,
        signed: bool,
    },
    Float {
        size: u64,
    },
    Enum {
        tag: String,
        size: u64,
        signed: bool,
        values: Vec<(String, i128)>,
    },
    Pointer(TypeId),
    Array {
        element: TypeId,
        count: Option<u64>,
    },
    /// A struct or union. One that is only declared has size 0.
    Record {
        is_union: bool,
        tag: String,
        size: u64,
        members: Vec<Member>,
    },
    Function(Prototype),
    Typedef {
        name: String,
        target: TypeId,
    },
    Qualified {
        qualifier: &'static str,
        target: TypeId,
    },
    /// Such as `long double`, a complex number or a vector.
    Unsupported {
        name: String,
        size: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Types(Vec<Type>);

impl Default for Types {
    fn default() -> Self {
        Self(vec![Type::Void, Type::Integer { name: "unsigned char".into(), size: 1, signed: false }])
    }
}

impl Types {
    pub fn add(&mut self, ty: Type) -> TypeId {
        self.0.push(ty);
        TypeId(self.0.len() as u32 - 1)
    }

    pub(super) fn define(&mut self, id: TypeId, ty: Type) {
        self.0[id.0 as usize] = ty;
    }

    /// Cuts every cycle, so that a walk over a type's parts always ends.
    pub(super) fn refuse_cycles(&mut self) {
        let mut heights = vec![None; self.0.len()];
        for index in 0..self.0.len() {
            self.height(TypeId(index as u32), 0, &mut heights);
        }
    }

    fn height(&mut self, id: TypeId, depth: u32, heights: &mut [Option<u32>]) -> u32 {
        if let Some(height) = heights[id.0 as usize] {
            return height;
        }
        let parts: Vec<TypeId> = match self.written(id) {
            _ if depth > MAX_NESTING => return MAX_NESTING,
            Type::Typedef { target, .. } | Type::Qualified { target, .. } => vec![*target],
            Type::Array { element, .. } => vec![*element],
            Type::Record { members, .. } => members.iter().map(|member| member.ty).collect(),
            _ => Vec::new(),
        };
        let mut height = parts.into_iter().map(|part| self.height(part, depth + 1, heights) + 1).max().unwrap_or(0);
        if height > MAX_NESTING {
            self.define(id, Type::Unsupported { name: "a type that contains itself".into(), size: 0 });
            height = 0;
        }
        heights[id.0 as usize] = Some(height);
        height
    }

    fn written(&self, id: TypeId) -> &Type {
        &self.0[id.0 as usize]
    }

    /// The type behind any typedefs and qualifiers.
    pub fn bare(&self, mut id: TypeId) -> TypeId {
        while let Type::Typedef { target, .. } | Type::Qualified { target, .. } = self.written(id) {
            id = *target;
        }
        id
    }

    /// Never a typedef or a qualifier.
    pub fn get(&self, id: TypeId) -> &Type {
        self.written(self.bare(id))
    }

    pub fn is_const(&self, id: TypeId) -> bool {
        self.has_qualifier(id, "const")
    }

    /// Whether it or any of its members is.
    pub fn is_volatile(&self, id: TypeId) -> bool {
        self.has_qualifier(id, "volatile")
            || match self.get(id) {
                Type::Array { element, .. } => self.is_volatile(*element),
                Type::Record { members, .. } => members.iter().any(|member| self.is_volatile(member.ty)),
                _ => false,
            }
    }

    /// Whether the compiler tells of each access to its volatile parts. It does not for constants and bit fields.
    pub fn is_plainly_volatile(&self, id: TypeId) -> bool {
        !self.is_const(id) && !self.has_bit_field_in_volatile(id, false)
    }

    pub fn has_flexible_member(&self, id: TypeId) -> bool {
        matches!(self.get(id), Type::Record { is_union: false, members, .. }
            if members.last().is_some_and(|last| matches!(self.get(last.ty), Type::Array { count: None | Some(0), .. })))
    }

    fn has_bit_field_in_volatile(&self, id: TypeId, is_within: bool) -> bool {
        let is_within = is_within || self.has_qualifier(id, "volatile");
        match self.get(id) {
            Type::Array { element, .. } => self.has_bit_field_in_volatile(*element, is_within),
            Type::Record { members, .. } => members.iter().any(|member| match member.bits {
                Some(_) => is_within || self.is_volatile(member.ty),
                None => self.has_bit_field_in_volatile(member.ty, is_within),
            }),
            _ => false,
        }
    }

    fn has_qualifier(&self, id: TypeId, wanted: &str) -> bool {
        match self.written(id) {
            Type::Qualified { qualifier, .. } if *qualifier == wanted => true,
            Type::Typedef { target, .. } | Type::Qualified { target, .. } | Type::Array { element: target, .. } => {
                self.has_qualifier(*target, wanted)
            }
            _ => false,
        }
    }

    pub fn size(&self, id: TypeId) -> u64 {
        match self.get(id) {
            Type::Bool => 1,
            Type::Pointer(_) => 8,
            Type::Integer { size, .. }
            | Type::Float { size }
            | Type::Enum { size, .. }
            | Type::Record { size, .. }
            | Type::Unsupported { size, .. } => *size,
            Type::Array { element, count } => self.size(*element).saturating_mul(count.unwrap_or(0)),
            _ => 0,
        }
    }

    pub fn alignment(&self, id: TypeId) -> u64 {
        match self.get(id) {
            Type::Array { element, .. } => self.alignment(*element),
            Type::Record { members, .. } => members.iter().map(|member| self.alignment(member.ty)).max().unwrap_or(1),
            _ => self.size(id).clamp(1, 16),
        }
    }

    /// All members of a struct. Of a union, the first of those that give a value to the most bits.
    pub fn value_members(&self, id: TypeId) -> &[Member] {
        let Type::Record { is_union, members, .. } = self.get(id) else { return &[] };
        let widest =
            (0..members.len()).rev().filter(|_| *is_union).max_by_key(|&index| self.value_bits(&members[index]));
        widest.map_or(members, |index| &members[index..=index])
    }

    fn value_bits(&self, member: &Member) -> u64 {
        match (member.bits, self.get(member.ty)) {
            (Some(bits), _) => bits.into(),
            (None, Type::Bool) => 1,
            (None, Type::Record { .. }) => {
                self.value_members(member.ty).iter().map(|inner| self.value_bits(inner)).sum()
            }
            (None, _) => self.size(member.ty).saturating_mul(8),
        }
    }

    /// A C declaration of `name`, exactly as the type was written.
    pub fn declare(&self, id: TypeId, name: &str) -> String {
        self.spell(id, name, true, 0)
    }

    /// A C declaration of a `name` that can be assigned to.
    pub fn declare_unqualified(&self, id: TypeId, name: &str) -> String {
        self.spell(id, name, false, 0)
    }

    /// A C declaration with the type's layout and members, which needs no other to be in scope.
    pub fn declare_plainly(&self, id: TypeId, name: &str) -> String {
        match self.get(id) {
            Type::Enum { size, signed, .. } => {
                let width = ["char", "short", "int", "long"][(size.max(&1).ilog2() as usize).min(3)];
                format!("{} {width} {name}", if *signed { "signed" } else { "unsigned" })
            }
            Type::Pointer(_) => format!("void *{name}"),
            Type::Array { element, count } => {
                self.declare_plainly(*element, &format!("{name}[{}]", count.unwrap_or(0)))
            }
            Type::Record { is_union, members, size, .. } => {
                let declare = |member: &Member| {
                    let width = member.bits.map_or(String::new(), |bits| format!(" : {bits}"));
                    format!("{}{width}; ", self.declare_plainly(member.ty, &member.name))
                };
                let is_astray =
                    |it: &Member| it.bits.is_none() && !it.bit_offset.is_multiple_of(8 * self.alignment(it.ty));
                let is_packed = members.iter().any(is_astray) || !size.is_multiple_of(self.alignment(id));
                let (keyword, members) = (if *is_union { "union" } else { "struct" }, members.iter().map(declare));
                let packed = if is_packed { " __attribute__((packed))" } else { "" };
                format!("{keyword}{packed} {{ {}}} {name}", members.collect::<String>())
            }
            _ => self.declare_unqualified(self.bare(id), name),
        }
    }

    fn spell(&self, id: TypeId, inner: &str, qualified: bool, depth: u32) -> String {
        let named = |name: &str| format!("{name} {inner}").trim_end().to_owned();
        let next = |id, inner: &str, qualified| self.spell(id, inner, qualified, depth + 1);
        match self.written(id) {
            _ if depth > MAX_NESTING => named("void"),
            Type::Void => named("void"),
            Type::Bool => named("_Bool"),
            Type::Float { size } => named(if *size == 4 { "float" } else { "double" }),
            Type::Integer { name, .. } | Type::Typedef { name, .. } | Type::Unsupported { name, .. } => named(name),
            Type::Enum { tag, signed, .. } if tag.is_empty() => named(if *signed { "int" } else { "unsigned" }),
            Type::Enum { tag, .. } => named(&format!("enum {tag}")),
            Type::Record { is_union, tag, .. } => {
                named(&format!("{} {tag}", if *is_union { "union" } else { "struct" }))
            }
            Type::Qualified { qualifier, target } => match self.written(*target) {
                _ if !qualified => next(*target, inner, false),
                // gcc qualifies both an array and its elements.
                Type::Array { .. } => next(*target, inner, true),
                Type::Pointer(_) => next(*target, &named(qualifier), true),
                _ => format!("{qualifier} {}", next(*target, inner, true)),
            },
            Type::Pointer(target) => match self.written(*target) {
                Type::Array { .. } | Type::Function(_) => next(*target, &format!("(*{inner})"), true),
                _ => next(*target, &format!("*{inner}"), true),
            },
            Type::Array { element, count } => {
                let count = count.map_or(String::new(), |count| count.to_string());
                next(*element, &format!("{inner}[{count}]"), qualified)
            }
            Type::Function(prototype) => {
                let mut parameters: Vec<String> = prototype.parameters.iter().map(|&ty| next(ty, "", true)).collect();
                match (parameters.is_empty(), prototype.variadic) {
                    (true, false) => parameters.push("void".into()),
                    (false, true) => parameters.push("...".into()),
                    _ => {}
                }
                next(prototype.returns, &format!("{inner}({})", parameters.join(", ")), true)
            }
        }
    }
}
