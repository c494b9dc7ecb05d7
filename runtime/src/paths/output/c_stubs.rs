//! The stubs of a C file of tests. Each asserts its turn and its arguments, and gives the row's next answer.

use std::path::Path;

use spandrel_explorer::paths::{Stub, find_function};
use spandrel_image::signature::{Type, TypeId};

use super::c_file::CFile;
use super::c_layout::identifier;

impl CFile<'_, '_> {
    pub(super) fn defining_unit(&self, stub: &Stub) -> Option<&Path> {
        let plan = self.view.plan;
        let found = find_function(&plan.declarations, &stub.name, Some(&plan.call.function.unit));
        found.ok().filter(|_| stub.address.is_none()).map(|function| function.unit.as_path())
    }

    pub(super) fn call_type(&self, stub: &Stub) -> String {
        let types = self.view.plan.types();
        let group = |name: &str, members: Vec<String>| {
            (!members.is_empty()).then(|| format!("struct {{ {}; }} {name}", members.join("; ")))
        };
        let recorded = stub.arguments.iter().filter(|argument| !argument.bytes.is_empty());
        let arguments = recorded.clone().map(|it| types.declare_unqualified(it.ty, &identifier(&it.name))).collect();
        let data = recorded.filter(|argument| argument.data.is_some());
        let data = data.map(|it| format!("struct {{ const char *at_; unsigned size_; }} {}", identifier(&it.name)));
        let mut members = vec!["unsigned turn_".to_owned()];
        members.extend(group("args_", arguments).into_iter().chain(group("data_", data.collect())));
        members.extend((stub.result_size > 0).then(|| types.declare_unqualified(stub.prototype.returns, "returns")));
        members.extend(stub.outs.iter().map(|out| types.declare_unqualified(out.ty, &identifier(&out.name))));
        format!("struct {}_call {{ {}; }};", identifier(&stub.name), members.join("; "))
    }

    /// gcov and Unity are linked into the same program, and what they call is meant for the C library.
    fn passing_on(&self, stub: &Stub) -> String {
        let (name, count) = (&stub.name, stub.prototype.parameters.len());
        let mut arguments: Vec<String> = (0..count).map(|position| format!("p{position}_")).collect();
        let mut start = String::new();
        // As `open` and `ioctl` have it.
        if let Some(last) = arguments.last().filter(|_| stub.prototype.variadic) {
            start = format!("__builtin_va_list rest_; __builtin_va_start(rest_, {last}); ");
            arguments.push("__builtin_va_arg(rest_, long)".into());
        }
        let call = format!("REAL({name}_stub, \"{name}\")({})", arguments.join(", "));
        let end = if stub.result_size > 0 { format!("return {call};") } else { format!("{call}; return;") };
        format!("    if (!path_is_running) {{ {start}{end} }}")
    }

    pub(super) fn stub(&self, stub: &Stub) -> Vec<String> {
        let plan = self.view.plan;
        let (types, name, prototype) = (plan.types(), identifier(&stub.name), &stub.prototype);
        let declare = |(position, &ty): (usize, &TypeId)| types.declare(ty, &format!("p{position}_"));
        let mut parameters: Vec<String> = prototype.parameters.iter().enumerate().map(declare).collect();
        match parameters.is_empty() {
            true => parameters.push("void".into()),
            false => parameters.extend(prototype.variadic.then(|| "...".into())),
        }
        let signature =
            types.declare_unqualified(prototype.returns, &format!("{name}_stub({})", parameters.join(", ")));
        let mut lines = vec![
            format!("\n__attribute__((unused)) static {signature} {{"),
            format!("    const struct {name}_call *{name}_;"),
        ];
        lines.extend((stub.address.is_none() && self.defining_unit(stub).is_none()).then(|| self.passing_on(stub)));
        lines.push(format!("    {name}_ = path_row->stubs.{name}++;"));
        lines.push(format!("    REQUIRE(path_row->calls.{name}-- > 0);\n    ASSERT({name}_->turn_ == ++path_turn);"));
        for position in 0..prototype.parameters.len() {
            let (actual, argument) = (format!("p{position}_"), stub.arguments.get(position));
            let Some(argument) = argument.filter(|argument| !argument.bytes.is_empty()) else {
                lines.push(format!("    (void){actual};"));
                continue;
            };
            let (expected, data) =
                ["args_", "data_"].map(|it| format!("{name}_->{it}.{}", identifier(&argument.name))).into();
            if argument.data.is_some() {
                lines.push(format!("    ASSERT(SAME_DATA({actual}, {expected}, {data}));"));
            } else {
                self.assert_same(argument.ty, &actual, &expected, 0, &mut lines);
            }
        }
        for out in &stub.outs {
            let (pointer, value) = (format!("p{}_", out.position), format!("{name}_->{}", identifier(&out.name)));
            let (is_wanted, size) = match out.count.map(|count| identifier(&stub.arguments[count].name)) {
                Some(count) if matches!(types.get(out.ty), Type::Array { .. }) => {
                    let count = format!("{name}_->args_.{count}");
                    (format!("{pointer} && {count} > 0"), format!("(unsigned long){count} * sizeof {value}[0]"))
                }
                _ => (pointer.clone(), format!("sizeof {value}")),
            };
            lines.push(format!("    if ({is_wanted}) __builtin_memcpy((void *){pointer}, &{value}, {size});"));
        }
        lines.extend((stub.result_size > 0).then(|| format!("    return {name}_->returns;")));
        lines.push("}".into());
        if stub.address.is_none() && self.defining_unit(stub) != Some(&plan.call.function.unit) {
            let alias = format!("__attribute__((weak, visibility(\"hidden\"), alias(\"{name}_stub\")))");
            lines.push(format!("extern __typeof__({name}_stub) {name}_alias __asm__(\"{name}\")\n    {alias};"));
        }
        lines
    }
}
