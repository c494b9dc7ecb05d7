//! One line of `tests.jsonl`. It is written directly, because building a tree for it would cost more than its path.

use spandrel_context::{PathEnding, PathTest};
use spandrel_explorer::paths::Role;

use super::case::Case;
use super::view::{Field, Pointer, StubCall, Value, View, cause};

/// Many JSON readers keep numbers as doubles.
const LARGEST_EXACT: u128 = 1 << 53;

pub(super) fn write_line<'a>(view: &View<'a>, case: &'a Case, out: &mut Vec<u8>) {
    let test = &case.test;
    Line { view, test, fresh: view.fresh_objects(test), on_entry: true, out }.whole(case);
}

struct Line<'v, 'a> {
    view: &'v View<'a>,
    test: &'a PathTest,
    fresh: Vec<usize>,
    /// On entry a pointer with a shape is written as what it points to.
    on_entry: bool,
    out: &'v mut Vec<u8>,
}

impl<'a> Line<'_, 'a> {
    fn whole(&mut self, case: &Case) {
        let (view, test, plan) = (self.view, self.test, self.view.plan);
        self.raw("{");
        self.key("name");
        self.text(&case.name);
        if plan.options.has_goals() {
            self.key("goals");
            self.list(&case.goals, |line, goal| line.text(goal));
            self.strings();
        }
        for (role, key) in [(Role::Parameter, "args"), (Role::InputGlobal, "globals")] {
            let mut objects = plan.objects.iter().filter(|object| object.role == role).peekable();
            if role == Role::Parameter || objects.peek().is_some() {
                self.key(key);
                self.record(objects.map(|object| (object.name.as_str(), view.before(object, test))));
            }
        }
        if plan.options.depth.is_some() {
            self.key("objects");
            self.list(self.fresh.clone(), |line, index| line.field(view.before(&plan.objects[index], test)));
        }
        let calls = view.stub_calls(test);
        let has_stubs = plan.called_stubs().next().is_some();
        if has_stubs {
            self.key("stubs");
            self.raw("{");
            for (_, stub) in plan.called_stubs() {
                self.key(&stub.name);
                self.list(calls.iter().filter(|call| std::ptr::eq(call.stub, stub)), Self::answer);
            }
            self.raw("}");
        }
        self.on_entry = false;
        if has_stubs && !plan.options.is_of_first_release {
            self.key("calls");
            self.list(&calls, Self::call);
        }
        self.accesses();
        match test.ending {
            PathEnding::Returned | PathEnding::Rejected => self.outputs(),
            PathEnding::Exited { code } => {
                self.key("exits");
                self.integer(false, code.into());
            }
            PathEnding::Crashed { offset, .. } | PathEnding::Flawed { offset, .. } | PathEnding::Halted { offset } => {
                self.key(if test.ending.is_failure() { "cause" } else { "halts" });
                self.text(cause(test.ending));
                if let Some(source) = view.line(offset) {
                    self.key("at");
                    self.text(&format!("{}:{}", source.file, source.line));
                    self.key("line");
                    self.integer(false, source.line.into());
                }
            }
        }
        self.key("verdict");
        self.raw(match test.ending {
            PathEnding::Returned | PathEnding::Exited { .. } | PathEnding::Halted { .. } => "\"pass\"}\n",
            PathEnding::Rejected => "\"fail\"}\n",
            PathEnding::Crashed { .. } | PathEnding::Flawed { .. } => "\"crash\"}\n",
        });
    }

    /// Each byte is the character with its number.
    fn strings(&mut self) {
        let (view, test) = (self.view, self.test);
        let mut strings = view.plan.objects.iter().filter(|object| object.role == Role::String).peekable();
        if strings.peek().is_none() {
            return;
        }
        self.key("strings");
        self.raw("{");
        for string in strings {
            let bytes = view.bytes(view.before(string, test)).iter().take_while(|&&byte| byte != 0);
            self.key(&string.name);
            self.text(&bytes.map(|&byte| char::from(byte)).collect::<String>());
        }
        self.raw("}");
    }

    fn outputs(&mut self) {
        let (view, test, plan) = (self.view, self.test, self.view.plan);
        self.key("returns");
        match plan.call.result_size {
            0 => self.raw("null"),
            _ => self.field(Field::new(plan.call.function.prototype.returns, &test.result)),
        }
        if view.outputs.is_empty() {
            return;
        }
        self.key("after");
        self.raw("{");
        for &index in view.outputs.iter().filter(|&&index| plan.objects[index].role != Role::Fresh) {
            self.key(&plan.objects[index].name);
            self.content(plan.objects[index].role, view.after(index, test));
        }
        if view.outputs.iter().any(|&index| plan.objects[index].role == Role::Fresh) {
            self.key("objects");
            self.list(self.fresh.clone(), |line, index| line.field(view.after(index, test)));
        }
        self.raw("}");
    }

    fn call(&mut self, call: &StubCall<'a>) {
        self.raw("{");
        self.key("stub");
        self.text(&call.stub.name);
        self.key("args");
        self.raw("{");
        for (name, field, data) in self.view.arguments(call) {
            self.key(name);
            if data.is_empty() { self.field(field) } else { self.bytes(data) }
        }
        self.raw("}}");
    }

    fn accesses(&mut self) {
        if self.view.plan.stubs.iter().all(|stub| stub.access.is_none()) {
            return;
        }
        self.key("volatiles");
        self.list(self.view.accesses(self.test), |line, access| {
            line.raw("{");
            line.key(if access.is_write { "writes" } else { "reads" });
            line.integer(false, access.value.into());
            line.key("at");
            line.pointer(access.place);
            line.raw("}");
        });
    }

    fn answer(&mut self, call: &StubCall<'a>) {
        let (view, stub) = (self.view, call.stub);
        let result = view.result_of(call).map(|result| ("returns", result));
        let outs = stub.outs.iter().map(|out| (out.name.as_str(), view.filled(call, out)));
        match result {
            _ if !stub.outs.is_empty() => self.record(result.into_iter().chain(outs)),
            Some((_, result)) => self.field(result),
            None => self.raw("null"),
        }
    }

    fn content(&mut self, role: Role, field: Field<'a>) {
        let view = self.view;
        match (role, view.value(field)) {
            (Role::String, Value::Array { element, count }) if view.plan.types().size(element) == 1 => {
                self.bytes(&view.bytes(field)[..count - 1]);
            }
            (Role::String, Value::Array { element, count }) => {
                self.list(0..count - 1, |line, index| line.field(view.element(field, element, index)));
            }
            _ => self.field(field),
        }
    }

    fn field(&mut self, field: Field<'a>) {
        let view = self.view;
        match view.value(field) {
            Value::Signed(value) => self.integer(value < 0, value.unsigned_abs()),
            Value::Unsigned(value) => self.integer(false, value),
            Value::Float(value) if value.is_nan() => self.text("NaN"),
            Value::Float(value) if value.is_infinite() => self.text(if value < 0.0 { "-Infinity" } else { "Infinity" }),
            Value::Float(value) => self.raw(&format!("{value:?}")),
            Value::Pointer(pointer) => self.pointer(pointer),
            Value::Array { element, count } => {
                self.list(0..count, |line, index| line.field(view.element(field, element, index)));
            }
            Value::Record(members) => self.record(members.into_iter()),
        }
    }

    fn record(&mut self, members: impl Iterator<Item = (&'a str, Field<'a>)>) {
        self.raw("{");
        for (name, field) in members {
            let is_out = |index: usize| self.view.plan.objects[index].role == Role::Out;
            if !matches!(self.view.value(field), Value::Pointer(Pointer::Object { index, .. }) if self.on_entry && is_out(index))
            {
                self.key(name);
                self.field(field);
            }
        }
        self.raw("}");
    }

    fn pointer(&mut self, pointer: Pointer<'a>) {
        let objects = &self.view.plan.objects;
        let (name, offset) = match pointer {
            Pointer::Null => return self.raw("null"),
            Pointer::Text(text) => return self.bytes(text),
            Pointer::Plain(address) => return self.integer(false, address.into()),
            Pointer::Object { index, offset } => match self.fresh.iter().position(|&fresh| fresh == index) {
                Some(number) if offset == 0 => return self.raw(&format!("{{\"ref\": {number}}}")),
                Some(number) => return self.raw(&format!("{{\"ref\": {number}, \"offset\": {offset}}}")),
                None if self.on_entry => {
                    return self.content(objects[index].role, self.view.before(&objects[index], self.test));
                }
                None => (objects[index].name.as_str(), offset),
            },
            Pointer::Variable { variable, offset } => (variable.name.as_str(), offset),
            Pointer::Function(function) => (function.name.as_str(), 0),
            Pointer::Stub(stub) => (stub.name.as_str(), 0),
            Pointer::Opaque | Pointer::Elsewhere => return self.raw("{\"into\": null}"),
        };
        self.raw("{\"into\": ");
        self.text(name);
        self.raw(&format!(", \"offset\": {offset}}}"));
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.list(bytes, |line, &byte| {
            let digits = [byte / 100, byte / 10 % 10, byte % 10].map(|digit| b'0' + digit);
            digits[usize::from(byte < 100) + usize::from(byte < 10)..].iter().for_each(|&digit| line.out.push(digit));
        });
    }

    fn integer(&mut self, negative: bool, magnitude: u128) {
        let sign = if negative { "-" } else { "" };
        if magnitude > LARGEST_EXACT {
            return self.text(&format!("{sign}{magnitude}"));
        }
        self.raw(sign);
        self.raw(itoa::Buffer::new().format(magnitude as u64));
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        self.raw("[");
        for (position, item) in items.into_iter().enumerate() {
            if position > 0 {
                self.raw(", ");
            }
            write(self, item);
        }
        self.raw("]");
    }

    fn key(&mut self, name: &str) {
        if self.out.last() != Some(&b'{') {
            self.raw(", ");
        }
        self.text(name);
        self.raw(": ");
    }

    fn text(&mut self, text: &str) {
        if text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return ["\"", text, "\""].into_iter().for_each(|part| self.raw(part));
        }
        serde_json::to_writer(&mut *self.out, text).expect("a string can be written to memory");
    }

    fn raw(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}
