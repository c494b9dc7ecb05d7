//! One row of the table in `tests.c`.

use spandrel_context::{PathEnding, PathTest};
use spandrel_explorer::paths::{Role, Stub, arena};
use spandrel_image::signature::Type;

use super::c_layout::{Layout, SECTIONS, Style, identifier};
use super::case::Case;
use super::view::{Field, Pointer, StubCall, Value, View, cause};

/// A test says what it is for in at most this many lines.
const GOALS_SHOWN: usize = 4;
/// In a suite for goals, a line ends at the first comma behind this.
const LINE_WIDTH: usize = 100;

pub(super) fn write_row<'a>(view: &View<'a>, layout: &Layout, style: Style, case: &'a Case, out: &mut Vec<u8>) {
    let mut row = Row { view, layout, style, case, names_values: true, out };
    let (name, ending) = (&case.name, case.test.ending);
    if style == Style::Table {
        row.purpose("    ");
        row.raw("    ");
        row.whole(&case.test);
        row.raw(",");
        if !ending.is_normal() {
            let line = ending.offset().and_then(|offset| view.line(offset));
            row.raw(&format!(
                " /* {}{} */",
                cause(ending),
                line.map_or(String::new(), |it| format!(", line {}", it.line))
            ));
        }
        return row.raw("\n");
    }
    row.raw("\n");
    row.purpose("");
    row.raw(&format!("static struct path_test row_{name} = "));
    row.whole(&case.test);
    row.raw(&format!(";\nvoid test_{name}(void) {{\n"));
    if !ending.has_result() {
        let what = if !ending.is_normal() { cause(ending) } else { "the call exits" };
        row.raw(&format!("    if (row_{name}.ending != PATH_RETURNS) TEST_IGNORE_MESSAGE(\"{what}\");\n"));
    }
    row.raw(&format!("    path_clear_stack();\n    path_run(&row_{name});\n}}\n"));
}

struct Row<'v, 'a> {
    view: &'v View<'a>,
    layout: &'v Layout,
    style: Style,
    case: &'a Case,
    /// The enums of the value that is being written are in scope.
    names_values: bool,
    out: &'v mut Vec<u8>,
}

impl<'a> Row<'_, 'a> {
    fn purpose(&mut self, indent: &str) {
        let goals = &self.case.goals;
        let more = (goals.len() > GOALS_SHOWN).then(|| format!("and {} more", goals.len() - GOALS_SHOWN));
        let lines: Vec<String> = goals.iter().take(GOALS_SHOWN).map(|goal| comment(goal)).chain(more).collect();
        if !lines.is_empty() {
            self.raw(&format!("{indent}/* For {} */\n", lines.join(&format!("\n{indent} *     "))));
        }
    }

    fn whole(&mut self, test: &'a PathTest) {
        let (view, layout, plan) = (self.view, self.layout, self.view.plan);
        let fresh = view.fresh_objects(test);
        let exists = |index: &usize| plan.objects[*index].role != Role::Fresh || fresh.contains(index);
        self.raw("{.name = ");
        self.text(self.case.name.as_bytes());
        for section in SECTIONS {
            let given = layout.members(section).filter(exists).filter(|&index| plan.objects[index].role != Role::Out);
            self.section(section, given.map(|index| (index, view.before(&plan.objects[index], test))));
        }
        let calls = view.stub_calls(test);
        plan.called_stubs().for_each(|(_, stub)| self.stub_calls(stub, &calls));
        self.accesses(test);
        match test.ending {
            PathEnding::Returned | PathEnding::Rejected => {
                if plan.call.result_size > 0 {
                    self.part("returns");
                    self.field(Field::new(plan.call.function.prototype.returns, &test.result));
                }
                self.section(
                    "after",
                    layout.asserted.iter().copied().filter(exists).map(|index| (index, view.after(index, test))),
                );
            }
            PathEnding::Exited { code } => {
                self.part("ending");
                self.raw(&format!("PATH_EXITS + {code}"));
            }
            PathEnding::Crashed { .. } | PathEnding::Flawed { .. } | PathEnding::Halted { .. } => {
                self.part("ending");
                self.raw(if test.ending.is_undefined() { "PATH_IS_UNDEFINED" } else { "PATH_CRASHES" });
            }
        }
        self.raw("}");
    }

    fn section(&mut self, name: &str, objects: impl Iterator<Item = (usize, Field<'a>)>) {
        let mut objects = objects.peekable();
        if objects.peek().is_none() {
            return;
        }
        self.part(name);
        self.raw("{");
        for (index, field) in objects {
            self.designator(&self.layout.names[index]);
            self.names_values = !self.layout.hidden.contains(&index);
            match self.view.bytes(field).split_last() {
                Some((0, text)) if self.layout.is_text[index] => self.text(text),
                _ => self.field(field),
            }
        }
        self.names_values = true;
        self.raw("}");
    }

    fn stub_calls(&mut self, stub: &Stub, calls: &[StubCall<'a>]) {
        let own: Vec<_> = (1..).zip(calls).filter(|(_, call)| std::ptr::eq(call.stub, stub)).collect();
        if own.is_empty() {
            return;
        }
        let name = identifier(&stub.name);
        self.part(&format!("calls.{name}"));
        self.raw(&own.len().to_string());
        self.designator(&format!("stubs.{name}"));
        self.raw(&format!("(const struct {name}_call[]){{"));
        for (turn, call) in own {
            self.separator();
            self.raw(&format!("{{.turn_ = {turn}"));
            for (name, field, data) in self.view.arguments(call) {
                let name = identifier(name);
                self.designator(&format!("args_.{name}"));
                self.field(field);
                if !data.is_empty() {
                    self.designator(&format!("data_.{name}"));
                    self.raw(&format!("{{{}, {}}}", literal(data), data.len()));
                }
            }
            if let Some(result) = self.view.result_of(call) {
                self.designator("returns");
                self.field(result);
            }
            for out in &stub.outs {
                let filled = self.view.filled(call, out);
                if !self.view.bytes(filled).is_empty() {
                    self.designator(&identifier(&out.name));
                    self.field(filled);
                }
            }
            self.raw("}");
        }
        self.raw("}");
    }

    fn accesses(&mut self, test: &'a PathTest) {
        let (accesses, plan) = (self.view.accesses(test), self.view.plan);
        if accesses.is_empty() {
            return;
        }
        self.part("volatiles");
        self.raw("(const struct path_access[]){");
        for access in accesses {
            self.raw(&format!(
                "{{{}, {}, {:#x}u, ",
                if access.is_write { "PATH_WRITES" } else { "PATH_READS" },
                access.size,
                access.value
            ));
            match access.place {
                Pointer::Variable { variable, offset } if !self.layout.visible.contains(&variable.offset) => {
                    let index = plan.object_at(arena::IN_MODULE + variable.offset).unwrap_or_default();
                    self.raw(&format!("(void *){offset}, {} /* {} */}}, ", index + 1, variable.name));
                }
                place => {
                    self.pointer(place);
                    self.raw(", 0}, ");
                }
            }
        }
        self.raw("{PATH_IS_DONE, 0, 0, 0, 0}}");
    }

    fn field(&mut self, field: Field<'a>) {
        let view = self.view;
        // A compiler warns of a string that leaves no room for its NUL.
        let is_text = |text: &&[u8]| text.len() < view.bytes(field).len() && text.iter().all(|byte| byte.is_ascii());
        if let Some(text) = view.characters(field).filter(is_text) {
            return self.text(text);
        }
        match view.value(field) {
            Value::Signed(value) => self.integer(field, value),
            Value::Unsigned(value) => self.integer(field, value as i128),
            Value::Float(value) => self.float(value, view.plan.types().size(field.ty) == 4),
            Value::Pointer(pointer) => self.pointer(pointer),
            Value::Array { element, count } => {
                let is_text = view.characters(field).is_some();
                let is_zero =
                    |index: &usize| view.bytes(view.element(field, element, *index)).iter().all(|byte| *byte == 0);
                // C fills the rest with zeros, but a short array reads better in full.
                let shown =
                    if count <= 16 { count } else { (1..count).rfind(|index| !is_zero(index)).unwrap_or(0) + 1 };
                self.raw("{");
                for index in 0..shown {
                    self.separator();
                    match view.bytes(field)[index] {
                        letter @ (b' '..=b'&' | b'('..=b'[' | b']'..=b'~') if is_text => {
                            self.out.extend([b'\'', letter, b'\'']);
                        }
                        _ => self.field(view.element(field, element, index)),
                    }
                }
                self.raw("}");
            }
            Value::Record(members) => {
                self.raw("{");
                for (name, member) in members {
                    self.designator(name);
                    self.field(member);
                }
                self.raw("}");
            }
        }
    }

    fn integer(&mut self, field: Field<'a>, value: i128) {
        match (self.view.plan.types().get(field.ty), i64::try_from(value)) {
            (Type::Enum { values, .. }, _) if self.names_values && values.iter().any(|known| known.1 == value) => {
                values.iter().filter(|known| known.1 == value).take(1).for_each(|(name, _)| self.raw(name));
            }
            // The literal would be negated only after it had overflowed.
            (_, Ok(i64::MIN)) => self.raw("(-9223372036854775807 - 1)"),
            (_, Ok(value)) => self.raw(itoa::Buffer::new().format(value)),
            _ if u64::try_from(value).is_ok() => self.raw(&format!("{value}u")),
            _ => self.raw(&format!("(unsigned __int128){:#x}u << 64 | {:#x}u", (value >> 64) as u64, value as u64)),
        }
    }

    fn float(&mut self, value: f64, is_single: bool) {
        let (sign, suffix) = (if value.is_sign_negative() { "-" } else { "" }, if is_single { "f" } else { "" });
        self.raw(&match value {
            _ if value.is_nan() => format!("{sign}__builtin_nan{suffix}(\"\")"),
            _ if value.is_infinite() => format!("{sign}__builtin_inf{suffix}()"),
            _ if is_single => format!("{:?}f", value as f32),
            _ => format!("{value:?}"),
        });
    }

    fn pointer(&mut self, pointer: Pointer<'a>) {
        let (place, offset) = match pointer {
            Pointer::Null => return self.raw("0"),
            Pointer::Text(text) => {
                self.raw("(void *)");
                return self.text(text);
            }
            Pointer::Plain(address) => return self.raw(&format!("(void *){address:#x}")),
            Pointer::Object { index, offset } => {
                let row = match self.style {
                    Style::Table => format!("path_tests[{}]", self.case.number),
                    Style::Unity => format!("row_{}", self.case.name),
                };
                (format!("{row}.{}", self.layout.place(index)), offset)
            }
            Pointer::Variable { variable, offset } if self.layout.visible.contains(&variable.offset) => {
                (variable.name.clone(), offset)
            }
            Pointer::Stub(stub) => return self.raw(&format!("(void *){}_stub", identifier(&stub.name))),
            Pointer::Function(function) if self.layout.bound.contains(&function.start) => {
                let is_own = function.unit == self.view.plan.call.function.unit;
                return self.raw(&format!("(void *){}{}", if is_own { "" } else { "path_function_" }, function.name));
            }
            _ => return self.raw("NOT_NULL"),
        };
        self.raw(&if offset == 0 {
            format!("(void *)&{place}")
        } else {
            format!("(void *)((char *)&{place} + {offset})")
        });
    }

    fn text(&mut self, text: &[u8]) {
        push_literal(&text[..text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)], self.out);
    }

    /// A member of the row itself. A suite for goals is there to be read, and one of all paths to be small.
    fn part(&mut self, name: &str) {
        self.raw(match (self.view.plan.options.has_goals(), self.style) {
            (true, Style::Table) => ",\n     .",
            (true, Style::Unity) => ",\n    .",
            (false, _) => ", .",
        });
        [name, " = "].into_iter().for_each(|part| self.raw(part));
    }

    fn designator(&mut self, name: &str) {
        self.separator();
        [".", name, " = "].into_iter().for_each(|part| self.raw(part));
    }

    fn separator(&mut self) {
        if self.out.last() != Some(&b'{') {
            let mut line = self.out.iter().rev().take_while(|&&byte| byte != b'\n');
            let is_full = self.view.plan.options.has_goals() && line.nth(LINE_WIDTH).is_some();
            self.raw(if is_full { ",\n         " } else { ", " });
        }
    }

    fn raw(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// Text that cannot end the comment that it is put in.
pub(super) fn comment(text: &str) -> String {
    crate::terminal::printable(text).replace("*/", "*\\/").replace("/*", "/\\*")
}

fn push_literal(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' | b'?' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            b' '..=b'~' => out.push(byte),
            _ => out.extend([b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    out.push(b'"');
}

pub(super) fn literal(text: &[u8]) -> String {
    let mut out = Vec::new();
    push_literal(text, &mut out);
    String::from_utf8_lossy(&out).into()
}
