//! All of a C file of tests but its rows. The folder `c` holds the parts that are the same for every function.

use std::path::{Path, PathBuf};

use spandrel_explorer::paths::{Role, arena};
use spandrel_image::signature::{Member, Type, TypeId, Types, Variable};

use super::c_layout::{Layout, SECTIONS, Style, identifier};
use super::c_rows::{comment, literal};
use super::view::View;
use crate::paths::subject::Subject;

const RENAMED_MAIN: &str = "main_under_test";
/// An object whose address matters lies as far behind a multiple of this as it did in the search.
const ALIGNMENT: u64 = 64;

pub(super) struct CFile<'v, 'a> {
    pub(super) subject: &'v Subject,
    pub(super) view: &'v View<'a>,
    pub(super) layout: &'v Layout,
    pub(super) style: Style,
    /// The folder that the file will lie in.
    pub(super) folder: &'v Path,
}

/// The way from a folder to `path`. Links are followed, since `..` does not go back through one.
fn relative(folder: &Path, path: &Path) -> PathBuf {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let folder = real(folder);
    let path =
        path.parent().zip(path.file_name()).map_or_else(|| path.into(), |(parent, name)| real(parent).join(name));
    let shared = folder.iter().zip(&path).take_while(|(one, other)| one == other).count();
    let way: PathBuf = folder.iter().skip(shared).map(|_| "..".as_ref()).chain(path.iter().skip(shared)).collect();
    if way.as_os_str().is_empty() { ".".into() } else { way }
}

/// The ways to the pointers in those members of a union that do not stand for its value.
fn pointers_beside_value(types: &Types, ty: TypeId) -> Vec<String> {
    fn within(types: &Types, member: &Member) -> Vec<String> {
        let step = if member.name.is_empty() { String::new() } else { format!(".{}", member.name) };
        match types.get(member.ty) {
            Type::Pointer(_) => vec![step],
            Type::Record { members, .. } => {
                members.iter().flat_map(|inner| within(types, inner)).map(|rest| format!("{step}{rest}")).collect()
            }
            _ => Vec::new(),
        }
    }
    let (Type::Record { is_union: true, members, .. }, [value]) = (types.get(ty), types.value_members(ty)) else {
        return Vec::new();
    };
    let others = members.iter().filter(|member| !std::ptr::eq(*member, value));
    others.filter(|_| !matches!(types.get(value.ty), Type::Pointer(_))).flat_map(|it| within(types, it)).collect()
}

impl CFile<'_, '_> {
    pub(super) fn head(&self) -> String {
        let plan = self.view.plan;
        let mut lines = self.inclusion();
        lines.extend(self.missing_definitions());
        lines.push(String::new());
        lines.push(match self.style {
            Style::Table => include_str!("c/table_head.c").into(),
            Style::Unity => include_str!("c/unity_head.c").into(),
        });
        lines.push(include_str!("c/common.c").into());
        lines.extend((!self.layout.hidden.is_empty()).then(|| include_str!("c/statics.c").into()));
        lines.extend(self.view.has_addresses.then(|| include_str!("c/addresses.c").into()));
        lines.extend(plan.failing_allocation().map(|_| include_str!("c/allocations.c").into()));
        if self.has_volatiles() {
            lines.push(include_str!("c/volatiles.c").into());
            let case = |&index: &usize| format!("    if (number_ == {}) return {};\n", index + 1, self.address(index));
            let cases: String = self.layout.hidden.iter().map(case).collect();
            lines.push(format!(
                "static char *path_hidden(int number_) {{\n{cases}    return (void)number_, (char *)0;\n}}\n"
            ));
        }
        lines.extend(self.row_type());
        if plan.stubs.iter().any(|stub| self.defining_unit(stub).is_some()) {
            lines.push(include_str!("c/redirect.c").trim_end().into());
        }
        lines.extend(plan.called_stubs().flat_map(|(_, stub)| self.stub(stub)));
        lines.extend(self.run());
        match self.style {
            Style::Table => lines.push("\nstatic struct path_test path_tests[] = {\n".into()),
            Style::Unity => lines.extend(self.fixture()),
        }
        lines.join("\n")
    }

    fn has_volatiles(&self) -> bool {
        self.view.plan.stubs.iter().any(|stub| stub.access.is_some())
    }

    /// `names` are those of Unity's tests.
    pub(super) fn tail(&self, count: u64, names: &[String]) -> String {
        if self.style == Style::Unity {
            let runs: String = names.iter().map(|name| format!("    RUN_TEST(test_{name});\n")).collect();
            let main = format!("int main(void) {{\n    UNITY_BEGIN();\n{runs}    return UNITY_END();\n}}");
            return format!(
                "\n/* A generated runner, such as Ceedling's, takes its place. */\n__attribute__((weak)) {main}\n"
            );
        }
        let plan = self.view.plan;
        let has_variables = plan.declarations.variables.iter().any(|variable| !plan.types().is_const(variable.ty));
        let keeps_state = has_variables || self.subject.uses_libraries() || !plan.stubs.is_empty();
        // C has no empty arrays.
        let mut lines = vec![format!("{}}};\n", if count == 0 { "    {.ending = PATH_RETURNS},\n" } else { "" })];
        lines.push(format!("#define PATH_COUNT {count}\n#define PATH_KEEPS_STATE {}\n", u8::from(keeps_state)));
        lines.push(include_str!("c/table_tail.c").into());
        lines.join("\n")
    }

    /// All tests run in one process, so the globals that any of them changes are put back after each.
    fn fixture(&self) -> Vec<String> {
        let objects = &self.view.plan.objects;
        let (mut lines, mut save, mut restore) = (vec![String::new()], String::new(), String::new());
        for &index in self.layout.asserted.iter().filter(|&&index| objects[index].is_global()) {
            let (saved, at) = (format!("path_saved_{}", self.layout.names[index]), self.address(index));
            lines.push(format!("static char {saved}[{}];", objects[index].size));
            save += &format!("    if ((at_ = {at})) __builtin_memcpy({saved}, at_, sizeof {saved});\n");
            restore += &format!("    if ((at_ = {at})) __builtin_memcpy(at_, {saved}, sizeof {saved});\n");
        }
        // A test that fails leaves by a long jump.
        restore.insert_str(0, if self.has_volatiles() { "    path_stop_bus();\n" } else { "" });
        restore +=
            if self.view.plan.failing_allocation().is_some() { "    failing_allocation = NO_FAILURE;\n" } else { "" };
        let local = if save.is_empty() { "" } else { "    void *at_;\n" };
        lines.push(format!("void setUp(void) {{\n{local}{save}}}\nvoid tearDown(void) {{\n{local}{restore}}}\n"));
        lines
    }

    /// That of a global, as a `void *`. It is NULL if the program's symbols do not tell it.
    fn address(&self, index: usize) -> String {
        let (plan, object) = (self.view.plan, &self.view.plan.objects[index]);
        let variable = plan.declarations.variable_at(object.address - arena::IN_MODULE);
        let Some(variable) = variable.filter(|_| self.layout.hidden.contains(&index)) else {
            return format!("(void *)&{}", object.name);
        };
        let name = &variable.name;
        if !variable.is_static {
            return format!("(void *)path_global_{name}");
        }
        let is_namesake = |other: &&Variable| {
            (&other.unit, &other.name, plan.types().size(other.ty)) == (&variable.unit, name, object.size as u64)
        };
        let earlier = plan.declarations.variables.iter().take_while(|other| other.offset < variable.offset);
        let rank = earlier.filter(is_namesake).filter(|other| other.owner.is_some()).count();
        let file = match variable.unit.file_name().filter(|_| variable.unit != plan.call.function.unit) {
            Some(file) => literal(file.as_encoded_bytes()),
            None => "0".into(),
        };
        let full = variable.owner.as_ref().map_or(name.clone(), |owner| format!("{owner}.{name}"));
        format!("path_static({file}, \"{name}\", \"{full}\", {}, {rank})", object.size)
    }

    fn inclusion(&self) -> Vec<String> {
        let unit = &self.subject.unit;
        let (mut flags, mut macros) = (Vec::new(), Vec::new());
        let mut words = unit.flags.iter();
        while let Some(word) = words.next() {
            match word.strip_prefix("-D") {
                Some("") => macros.extend(words.next().map(String::as_str)),
                Some(definition) => macros.push(definition),
                None => flags.push(word.as_str()),
            }
        }
        let flags = shlex::try_join(flags).unwrap_or_default();
        let how = match flags.as_str() {
            "" => flags,
            // Those of a compile command are relative to its own folder.
            _ if self.subject.request.compile_commands.is_some() => {
                format!(
                    "in {} with {flags} and ",
                    relative(Path::new(&self.subject.request.directory), &unit.directory).display()
                )
            }
            _ => format!("with {flags} and "),
        };
        let (function, options) = (&self.view.plan.call.function.name, &self.view.plan.options);
        let what = if options.has_goals() { "tests that meet the goals of" } else { "one test for each path through" };
        let (result, unity) = match self.style {
            Style::Table => ("The program exits with 0 if all behave as recorded, crashes included.", ""),
            Style::Unity => ("One that would crash or exit is ignored.", "unity.c and "),
        };
        let mut lines = vec![
            format!("/* Written by Spandrel: {what} {function}."),
            format!(" * Test N is line N of tests.jsonl. {result}"),
            format!(" * Compile it {}with {unity}any other files that the function needs. */", comment(&how)),
        ];
        for definition in macros {
            let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
            let guard = name.split('(').next().unwrap_or(name);
            lines.push(format!("#ifndef {guard}\n#define {name} {value}\n#endif"));
        }
        lines.push(
            "\n/* These would be about being included here, or would make a newer compiler refuse older C. */".into(),
        );
        lines.push("#pragma GCC diagnostic push".into());
        let old_c = ["implicit-function-declaration", "implicit-int", "int-conversion"];
        for warning in
            ["unused-function", "return-type", "missing-prototypes", "missing-declarations"].iter().chain(&old_c)
        {
            lines.push(format!("#pragma GCC diagnostic ignored \"-W{warning}\""));
        }
        let path = relative(self.folder, &unit.source).display().to_string();
        let quoted = if path.contains('"') { format!("<{path}>") } else { format!("\"{path}\"") };
        lines.push(format!(
            "#undef main\n#define main {RENAMED_MAIN}\n#include {quoted}\n#undef main\n#pragma GCC diagnostic pop"
        ));
        lines
    }

    /// Weak, so that the real ones may be linked in.
    fn missing_definitions(&self) -> Vec<String> {
        let plan = self.view.plan;
        let mut lines = Vec::new();
        let is_stubbed = |name: &&String| plan.stubs.iter().any(|stub| stub.name == **name);
        for name in self.subject.undefined_functions.iter().filter(|name| !is_stubbed(name)) {
            lines.push(format!(
                "__asm__(\".pushsection .text; .weak {name}; {name}: ud2; .popsection\"); /* no test calls it */"
            ));
        }
        for (name, size) in &self.subject.undefined_variables {
            lines.push(format!(
                "__asm__(\".pushsection .bss; .balign 64; .weak {name}; {name}: .zero {size}; .popsection\");"
            ));
        }
        let declarations = &plan.declarations;
        let bound = self.layout.bound.iter().filter_map(|&start| declarations.function_at(start));
        for name in bound.filter(|function| function.unit != plan.call.function.unit).map(|function| &function.name) {
            lines.push(format!("extern void path_function_{name}(void) __asm__(\"{name}\");"));
        }
        for (index, object) in plan.objects.iter().enumerate().filter(|(_, object)| object.is_global()) {
            let Some(variable) = declarations.variable_at(object.address - arena::IN_MODULE) else { continue };
            let unit = &plan.call.function.unit;
            let is_declared =
                declarations.externals.iter().any(|other| other.name == object.name && other.unit == *unit);
            if self.layout.hidden.contains(&index) {
                let name = &variable.name;
                let declaration =
                    format!("extern char path_global_{name}[] __asm__(\"{name}\") __attribute__((weak));");
                lines.extend((!variable.is_static).then_some(declaration));
            } else if object.role == Role::InputGlobal && variable.unit != *unit && !is_declared {
                lines.push(format!("extern {};", plan.types().declare(object.ty, &object.name)));
            }
        }
        lines
    }

    fn row_type(&self) -> Vec<String> {
        let plan = self.view.plan;
        let types = plan.types();
        let mut lines: Vec<String> = plan.called_stubs().map(|(_, stub)| self.call_type(stub)).collect();
        let stubs: Vec<String> = plan.called_stubs().map(|(_, stub)| identifier(&stub.name)).collect();
        lines.extend((!stubs.is_empty()).then(|| "static unsigned path_turn;".into()));
        let group = |name: &str, members: Vec<String>| {
            (!members.is_empty()).then(|| format!("    struct {{ {}; }} {name};", members.join("; ")))
        };
        let member = |index: usize| match (&plan.objects[index], &self.layout.names[index]) {
            (global, name) if self.layout.hidden.contains(&index) => types.declare_plainly(global.ty, name),
            (global, name) if global.is_global() => format!("__typeof__({}) {name}", global.name),
            (object, name) => types.declare_unqualified(object.ty, name),
        };
        let input = |index: usize| match plan.objects[index].address % ALIGNMENT {
            _ if !self.view.aligned.contains(&index) => member(index),
            0 => format!("{} __attribute__((aligned({ALIGNMENT})))", member(index)),
            gap => format!("char gap{index}_[{gap}] __attribute__((aligned({ALIGNMENT}))); {}", member(index)),
        };
        lines.push("struct path_test {\n    const char *name;".into());
        lines.extend(
            SECTIONS.iter().filter_map(|section| group(section, self.layout.members(section).map(input).collect())),
        );
        lines.extend(group("calls", stubs.iter().map(|name| format!("int {name}")).collect()));
        lines.extend(group("stubs", stubs.iter().map(|name| format!("const struct {name}_call *{name}")).collect()));
        lines.extend(self.has_volatiles().then(|| "    const struct path_access *volatiles;".into()));
        if plan.call.result_size > 0 {
            lines.push(format!("    {};", types.declare_unqualified(plan.call.function.prototype.returns, "returns")));
        }
        lines.extend(group("after", self.layout.asserted.iter().copied().map(member).collect()));
        lines.push("    int ending;\n};".into());
        lines
    }

    fn run(&self) -> Vec<String> {
        let (plan, layout) = (self.view.plan, self.layout);
        let function = &plan.call.function;
        let place = |index: usize| match &plan.objects[index] {
            _ if layout.hidden.contains(&index) => format!("(*hidden{index}_)"),
            global if global.is_global() => global.name.clone(),
            _ => format!("row_->{}", layout.place(index)),
        };
        let mut lines = vec!["\n__attribute__((unused)) static void path_run(struct path_test *row_) {".to_owned()];
        for &index in &layout.hidden {
            let section = if plan.objects[index].role == Role::InputGlobal { "globals" } else { "after" };
            lines.push(format!(
                "    __typeof__(row_->{section}.{}) *hidden{index}_ = {};",
                layout.names[index],
                self.address(index)
            ));
        }
        lines.push("    path_row = row_;".into());
        lines.extend(plan.called_stubs().next().map(|_| "    path_turn = 0;".into()));
        for stub in &plan.stubs {
            if let Some(unit) = self.defining_unit(stub) {
                let (name, alias) = (&stub.name, if unit == function.unit { "" } else { "_alias" });
                lines.push(format!("    path_redirect((unsigned long){name}{alias}, (unsigned long){name}_stub);"));
            }
        }
        for index in layout.members("globals") {
            let name = place(index);
            lines.extend(layout.hidden.contains(&index).then(|| format!("    REQUIRE(hidden{index}_ != 0);")));
            lines.push(format!(
                "    __builtin_memcpy((void *)&{name}, (void *)&row_->{}, sizeof {name});",
                layout.place(index)
            ));
        }
        let types = plan.types();
        let argument = |(index, &ty): (usize, &TypeId)| match types.get(ty) {
            // Before C23, a pointer to an array does not convert to one to a const array.
            Type::Pointer(target) if matches!(types.get(*target), Type::Array { .. }) => {
                format!("(void *){}", place(index))
            }
            // The row's struct has room for a flexible member, and so is of another type.
            Type::Pointer(target) if types.has_flexible_member(*target) => format!("(void *){}", place(index)),
            _ => place(index),
        };
        let arguments: Vec<String> = function.prototype.parameters.iter().enumerate().map(argument).collect();
        let call = format!(
            "{}({})",
            if function.name == "main" { RENAMED_MAIN } else { &function.name },
            arguments.join(", ")
        );
        lines.extend(plan.failing_allocation().map(|_| "    path_allocations = 0;".into()));
        lines.extend(self.has_volatiles().then(|| "    path_start_bus(row_->volatiles);".into()));
        lines.push("    path_is_running = 1;".into());
        lines.push(match plan.call.result_size {
            0 => format!("    {call};"),
            _ => format!("    {} = {call};", types.declare_unqualified(function.prototype.returns, "result_")),
        });
        lines.push("    path_end_call();".into());
        lines.extend(self.has_volatiles().then(|| "    int volatiles_are_as_recorded_ = path_stop_bus();".into()));
        lines.extend(plan.failing_allocation().map(|_| "    failing_allocation = NO_FAILURE;".into()));
        lines.push("    if (row_->ending != PATH_RETURNS) return;".into());
        lines.extend(self.has_volatiles().then(|| "    ASSERT(volatiles_are_as_recorded_);".into()));
        self.assert_same(function.prototype.returns, "result_", "row_->returns", 0, &mut lines);
        for &index in &layout.asserted {
            let expected = format!("row_->after.{}", layout.names[index]);
            // An optimiser may have removed a static variable.
            let guard = layout.hidden.contains(&index).then(|| format!("    if (hidden{index}_) {{"));
            lines.extend(guard.clone());
            if self.view.has_addresses {
                let name = place(index);
                lines.push(format!(
                    "    path_adopt_addresses((char *)&{expected}, (const char *)&{name}, sizeof {name});"
                ));
            }
            self.assert_same(plan.objects[index].ty, &place(index), &expected, guard.iter().len(), &mut lines);
            lines.extend(guard.map(|_| "    }".into()));
        }
        lines.extend(
            plan.called_stubs().map(|(_, it)| format!("    ASSERT(row_->calls.{} == 0);", identifier(&it.name))),
        );
        lines.push("}".into());
        lines
    }

    /// Member by member, because padding may hold anything.
    pub(super) fn assert_same(&self, ty: TypeId, actual: &str, expected: &str, depth: usize, lines: &mut Vec<String>) {
        let types = self.view.plan.types();
        let indent = "    ".repeat(depth + 1);
        let condition = match types.get(ty) {
            _ if types.size(ty) == 0 => return,
            Type::Array { element, count } => {
                let index = format!("i{depth}_");
                lines.push(format!("{indent}for (int {index} = 0; {index} < {}; {index}++) {{", count.unwrap_or(0)));
                self.assert_same(
                    *element,
                    &format!("{actual}[{index}]"),
                    &format!("{expected}[{index}]"),
                    depth + 1,
                    lines,
                );
                return lines.push(format!("{indent}}}"));
            }
            Type::Record { .. } => {
                // An address differs from run to run, also where a union shows it as numbers.
                let hidden =
                    pointers_beside_value(types, ty).into_iter().map(|it| format!("!IS_ADDRESS({expected}{it})"));
                let guard = Some(hidden.collect::<Vec<_>>().join(" && ")).filter(|guard| !guard.is_empty());
                lines.extend(guard.iter().map(|guard| format!("{indent}if ({guard}) {{")));
                let depth = depth + guard.iter().len();
                for member in types.value_members(ty) {
                    let step = if member.name.is_empty() { String::new() } else { format!(".{}", member.name) };
                    // A bit field has no address.
                    let ty = if member.bits.is_some() { TypeId::BYTE } else { member.ty };
                    self.assert_same(ty, &format!("{actual}{step}"), &format!("{expected}{step}"), depth, lines);
                }
                return lines.extend(guard.map(|_| format!("{indent}}}")));
            }
            Type::Integer { size: 4 | 8, .. } if self.view.has_addresses => {
                format!("SAME_NUMBER({actual}, {expected})")
            }
            Type::Bool => format!("SAME_BOOL({actual}, {expected})"),
            Type::Float { .. } => format!("SAME_FLOAT({actual}, {expected})"),
            Type::Pointer(target) if matches!(types.get(*target), Type::Integer { size: 1, .. }) => {
                format!("SAME_TEXT({actual}, {expected})")
            }
            Type::Pointer(_) => format!("SAME_POINTER({actual}, {expected})"),
            _ => format!("{actual} == {expected}"),
        };
        lines.push(format!("{indent}ASSERT({condition});"));
    }
}
