//! Where each object of a plan has its place in a row of `tests.c`.

use std::collections::BTreeSet;

use spandrel_context::PointerOption;
use spandrel_explorer::paths::{Object, Role, arena, find_function};
use spandrel_image::signature::{Type, Variable};

use super::view::View;

pub(super) const SECTIONS: [&str; 3] = ["args", "globals", "objects"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// One table, with a `main` that runs each row in a process of its own if need be.
    Table,
    /// A function for each row.
    Unity,
}

pub(super) struct Layout {
    /// By object, as are the next two. A parameter that points to an array has none: the array stands for it.
    sections: Vec<Option<&'static str>>,
    pub(super) names: Vec<String>,
    pub(super) is_text: Vec<bool>,
    /// The objects that are compared after the call.
    pub(super) asserted: Vec<usize>,
    /// The globals among those and among the inputs that C cannot name, by object.
    pub(super) hidden: BTreeSet<usize>,
    /// The addresses of the globals that `tests.c` can name.
    pub(super) visible: BTreeSet<u64>,
    /// Those of the functions that pointers are bound to.
    pub(super) bound: BTreeSet<u64>,
}

impl Layout {
    pub(super) fn new(view: &View) -> Self {
        let plan = view.plan;
        let (declarations, unit) = (&plan.declarations, &plan.call.function.unit);
        let is_input =
            |variable: &Variable| plan.inputs().any(|object| object.address == arena::IN_MODULE + variable.offset);
        let is_declared = |variable: &Variable| {
            declarations.externals.iter().any(|external| external.name == variable.name && external.unit == *unit)
        };
        let is_visible = |variable: &&Variable| match variable.is_static {
            true => variable.owner.is_none() && variable.unit == *unit,
            false => variable.unit == *unit || is_declared(variable) || is_input(variable),
        };
        let visible: BTreeSet<u64> =
            declarations.variables.iter().filter(is_visible).map(|variable| variable.offset).collect();
        let is_used = |index: &usize| view.outputs.contains(index) || plan.objects[*index].role == Role::InputGlobal;
        let is_hidden = |index: &usize| {
            plan.objects[*index].is_global() && !visible.contains(&(plan.objects[*index].address - arena::IN_MODULE))
        };

        let parameters = &plan.objects[..plan.call.function.prototype.parameters.len()];
        let is_shaped = |object: &Object| matches!(object.role, Role::Array | Role::String | Role::Out);
        let is_fixed_pointer = |parameter: &Object| {
            plan.is_fixed(parameter)
                && plan.objects.iter().any(|other| is_shaped(other) && other.name == parameter.name)
        };
        let section = |object: &Object| match object.role {
            Role::Parameter if is_fixed_pointer(object) => None,
            Role::Parameter => Some("args"),
            Role::Global => None,
            Role::InputGlobal => Some("globals"),
            Role::Fresh => Some("objects"),
            _ if parameters.iter().any(|parameter| parameter.name == object.name && is_fixed_pointer(parameter)) => {
                Some("args")
            }
            _ => Some("objects"),
        };
        // A global pointer and the array behind it have one name, but may both be under `after`.
        let name = |object: &Object| match section(object) {
            Some("objects") => format!("at_{}", identifier(&object.name)),
            _ => identifier(&object.name),
        };
        let types = plan.types();
        let is_text = |object: &Object| match types.get(object.ty) {
            Type::Array { element, .. } => object.role == Role::String && types.size(*element) == 1,
            _ => false,
        };
        let bound = |option: &PointerOption| match option {
            PointerOption::Bound(name) => Some(find_function(declarations, name, Some(unit)).ok()?.start),
            _ => None,
        };
        Self {
            sections: plan.objects.iter().map(section).collect(),
            names: plan.objects.iter().map(name).collect(),
            is_text: plan.objects.iter().map(is_text).collect(),
            asserted: view.outputs.clone(),
            hidden: (0..plan.objects.len()).filter(is_used).filter(is_hidden).collect(),
            visible,
            bound: plan.options.pointers.iter().filter_map(|(_, option)| bound(option)).collect(),
        }
    }

    pub(super) fn members(&self, section: &'static str) -> impl Iterator<Item = usize> {
        (0..self.sections.len()).filter(move |&index| self.sections[index] == Some(section))
    }

    /// Within a row.
    pub(super) fn place(&self, index: usize) -> String {
        format!("{}.{}", self.sections[index].unwrap_or("args"), self.names[index])
    }
}

pub(super) fn identifier(name: &str) -> String {
    let start = if name.starts_with(|c: char| c.is_ascii_digit()) { "parameter" } else { "" };
    format!("{start}{}", name.replace(']', "").replace(|c: char| !c.is_alphanumeric(), "_"))
}
