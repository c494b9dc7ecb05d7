//! A C program that makes a library's calls on one input, as the driver does.

use std::collections::BTreeSet;
use std::fmt::Write as _;

use spandrel_core::subject::{Calls, HARNESS, INITIALIZER, Step, Subject, input_argument, input_of};
use spandrel_core::system_test::SystemTest;

const LINE_COLUMNS: usize = 100;
/// Names that a result may have, and a C variable here may not.
const TAKEN_NAMES: &str = "argc argv input main asm auto break case char const continue default do double else \
    enum extern float for goto if inline int linux long register restrict return short signed sizeof static struct \
    switch typedef typeof union unix unsigned void volatile while";

pub(crate) fn c_file(subject: &Subject, test: &SystemTest) -> String {
    let input = format!("static const char input[] =\n    {};\n", literal(input_of(test)));
    let (declarations, body) = match subject.calls().and_then(|text| Calls::parse(text).ok()) {
        Some(calls) => Writer::new(&calls, test).parts(),
        None => harness_parts(),
    };
    format!(
        "{declarations}\n{input}static const unsigned long size = sizeof input - 1;\n\n\
         int main(int argc, char **argv) {{\n{body}}}\n"
    )
}

const DATA: &str = "    static void *data;\n    data = __builtin_memcpy(__builtin_malloc(size), input, size);\n";

fn harness_parts() -> (String, String) {
    let declarations = format!(
        "int {HARNESS}(const void *data, unsigned long size);\n\
         __attribute__((weak)) int {INITIALIZER}(int *argc, char ***argv);\n"
    );
    let start = format!("    if ({INITIALIZER})\n        {INITIALIZER}(&argc, &argv);\n");
    (declarations, format!("{start}{DATA}    return {HARNESS}(data, size) == -1 ? 255 : 0;\n"))
}

/// A string constant, over as many lines as it takes.
fn literal(bytes: &[u8]) -> String {
    let (mut text, mut line_start) = (String::from('"'), 0);
    for (index, &byte) in bytes.iter().enumerate() {
        let _ = match byte {
            b'"' | b'\\' => write!(text, "\\{}", char::from(byte)),
            b'\n' => write!(text, "\\n"),
            b' '..=b'~' => write!(text, "{}", char::from(byte)),
            _ => write!(text, "\\{byte:03o}"),
        };
        if text.len() - line_start > LINE_COLUMNS && index + 1 < bytes.len() {
            text.push_str("\"\n    \"");
            line_start = text.len();
        }
    }
    text + "\""
}

struct Writer<'a> {
    calls: &'a Calls,
    path: String,
    /// For each step so far, its value in C.
    values: Vec<String>,
    /// For each, the results that must not be NULL if it is to be used.
    guards: Vec<BTreeSet<usize>>,
    body: String,
}

impl<'a> Writer<'a> {
    fn new(calls: &'a Calls, test: &SystemTest) -> Self {
        let path = literal(input_argument(test).unwrap_or(b"/dev/stdin"));
        Self { calls, path, values: Vec::new(), guards: Vec::new(), body: String::new() }
    }

    fn parts(mut self) -> (String, String) {
        (0..self.calls.steps.len()).for_each(|index| self.add(index));
        let functions: BTreeSet<_> = self.calls.functions().map(|(name, _)| name).collect();
        let used: BTreeSet<_> =
            self.calls.steps.iter().flat_map(Step::operands).flat_map(|&one| &self.guards[one]).collect();
        let status = if used.is_empty() { "0".into() } else { format!("!({})", self.all_of(used.into_iter())) };
        (
            functions.iter().map(|name| format!("void *{name}();\n")).collect(),
            format!("{}    return {status};\n", self.body),
        )
    }

    fn all_of<'b>(&self, results: impl Iterator<Item = &'b usize>) -> String {
        results.map(|&result| self.values[result].as_str()).collect::<Vec<_>>().join(" && ")
    }

    fn name(&self, index: usize) -> String {
        let given = self.calls.names.iter().find(|(_, step)| *step == index).map(|(name, _)| name);
        let is_free =
            |name: &&String| !name.starts_with("value") && !TAKEN_NAMES.split(' ').any(|taken| taken == *name);
        given.filter(is_free).cloned().unwrap_or_else(|| format!("value{index}"))
    }

    fn add(&mut self, index: usize) {
        let (step, name) = (&self.calls.steps[index], self.name(index));
        let mut guards: BTreeSet<_> = step.operands().iter().flat_map(|&one| &self.guards[one]).copied().collect();
        let operands: Vec<_> = step.operands().iter().map(|&one| self.values[one].as_str()).collect();
        let (operands, condition) = (operands.join(", "), self.all_of(guards.iter()));
        let is_used = self.calls.steps.iter().any(|later| later.operands().contains(&index));
        // Blocks are static so that they count as no leak.
        let block = |name: &str, making: String| format!("    static void *{name};\n    {name} = {making};\n");
        let result = |making: String| match (is_used, condition.is_empty()) {
            (true, true) => format!("    void *{name} = {making};\n"),
            (true, false) => format!("    void *{name} = {condition} ? {making} : 0;\n"),
            (false, true) => format!("    {making};\n"),
            (false, false) => format!("    if ({condition})\n        {making};\n"),
        };
        let (statements, value) = match step {
            Step::Data => (DATA.into(), "data".into()),
            Step::Size => (String::new(), "size".into()),
            Step::String => (
                block("string", "__builtin_memcpy(__builtin_malloc(size + 1), input, size + 1)".into()),
                "string".into(),
            ),
            Step::File => (String::new(), self.path.clone()),
            Step::Number(number) if *number == i64::MIN => (String::new(), format!("{number:#x}L")),
            Step::Number(number) => (String::new(), format!("{number}L")),
            Step::Literal(bytes) => (String::new(), literal(bytes)),
            Step::Buffer(bytes) => (block(&name, format!("__builtin_calloc(1, {bytes})")), name.clone()),
            Step::Cell(_) => {
                let filling = format!("    *(void **){name} = (void *){operands};\n");
                (block(&name, "__builtin_malloc(sizeof(void *))".into()) + &filling, name.clone())
            }
            Step::Load(_) => (result(format!("*(void **){operands}")), name.clone()),
            Step::Call { function, .. } => (result(format!("{function}({operands})")), name.clone()),
        };
        if matches!(step, Step::Load(_) | Step::Call { .. }) {
            guards = [index].into();
        }
        self.body.push_str(&statements);
        self.values.push(value);
        self.guards.push(guards);
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use spandrel_core::{subject::Subject, system_test::SystemTest};

    use super::c_file;

    #[test]
    fn the_program_gets_every_byte_and_skips_what_the_driver_skips() {
        let folder = tempfile::tempdir().unwrap();
        let calls = r#"int = getenv("UNSET"); puts(int); cell = &data; write(1, *cell, size); write(1, "??/\"", 4)"#;
        let stdin: Vec<u8> = (0..=u8::MAX).flat_map(|byte| [byte, b'7']).collect();
        let source =
            c_file(&Subject::Calls(calls.into()), &SystemTest { stdin: stdin.clone(), ..SystemTest::default() });
        std::fs::write(folder.path().join("repro.c"), source).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", "cc -w -std=gnu11 -fno-builtin repro.c && ./a.out"]).current_dir(&folder);
        let output = shell.output().unwrap();
        assert_eq!((output.stdout, output.status.code()), ([&stdin[..], b"??/\""].concat(), Some(1)));
    }
}
