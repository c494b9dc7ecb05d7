//! A difference in words, with both answers.

use spandrel_core::alarm::{Aspect, Counterpart, Difference, Symptom};
use spandrel_core::events::{AlarmReport, Triaged};
use spandrel_core::system_test::SystemTest;
use spandrel_ptrace_tracer::Tracer;

use super::{Answer, Pair, Runs};
use crate::alarms::Symbols;
use crate::names::ending_name;
use crate::program::Secrets;
use crate::terminal::{diff, excerpt, printable, printable_lines};

const EXCERPT_BYTES: usize = 600;
const STDERR_BYTES: usize = 2048;
const MAX_FILES: usize = 12;

impl Pair {
    /// The alarm for plain runs that have shown this symptom.
    pub(crate) fn describe(
        &self,
        tracer: &Tracer,
        mut symptom: Symptom,
        test: SystemTest,
        runs: &Runs,
        secrets: &Secrets,
    ) -> Triaged {
        let difference = symptom.failure.difference().expect("it is a difference's");
        let modules = [tracer.modules(), &self.second.modules].concat();
        let symbols = Symbols::new(&modules);
        symptom.culprit = symbols.innermost_own(&symptom).or(symptom.culprit);
        let report = AlarmReport {
            explanation: explanation(difference, &runs.own[0], &runs.other[0], symptom.culprit.is_some()),
            stack: symbols.lines(&symptom.stack.frames),
            exhibits: self.exhibits(difference, &test, runs, secrets),
            program_hash: tracer.modules()[0].hash,
            reference: Some((self.rules.reference.clone(), self.second.modules[0].hash)),
            ..AlarmReport::default()
        };
        // What `--known` goes by in another build.
        let reason = symptom.name.split(['(', ')']).nth(1).map_or("?".into(), |reason| reason.replace(' ', "-"));
        let place = symptom.culprit.as_ref().map(|frame| frame.function.clone().unwrap_or(frame.module.clone()));
        let functions = vec![vec![place.unwrap_or(reason)], vec![difference.tag()]];
        Triaged { symptom: Some(symptom), functions, telling_names: 2, test, report, ..Triaged::default() }
    }

    fn exhibits(
        &self,
        difference: Difference,
        test: &SystemTest,
        runs: &Runs,
        secrets: &Secrets,
    ) -> Vec<(String, String)> {
        let (own, other) = (&runs.own[0], &runs.other[0]);
        // Before any escapes, which would disguise a value.
        let hidden = |bytes: &[u8]| secrets.hide(bytes.to_vec());
        let files =
            test.files.iter().take(MAX_FILES).map(|file| (format!("files/{}", printable(&file.path)), &file.bytes));
        let parts = [("stdin".into(), &test.stdin)].into_iter().chain(files);
        let input = parts.map(|(name, bytes)| format!("{name}: {}", excerpt(&hidden(bytes), EXCERPT_BYTES)));
        let mut exhibits = vec![("The input".into(), Vec::from_iter(input).join("\n"))];

        let title = match self.counterpart() {
            Counterpart::Old => "The old output (-) and the new (+)",
            Counterpart::Inverse => {
                exhibits.push(("The program's output".into(), excerpt(&hidden(own.product().bytes), EXCERPT_BYTES)));
                "The input (-) and what came back (+)"
            }
        };
        let lines = self.diff(difference, test, runs, secrets);
        exhibits.extend((!lines.is_empty()).then(|| (title.into(), lines.join("\n"))));
        let sides = match self.counterpart() {
            Counterpart::Old => [("The old program", other), ("The new program", own)],
            Counterpart::Inverse => [("The program", own), ("The inverse", other)],
        };
        for (name, answer) in sides {
            let stderr = hidden(answer.stderr.trim_ascii_end());
            let text = if stderr.is_empty() {
                "(empty)".into()
            } else {
                printable_lines(&stderr[..stderr.len().min(STDERR_BYTES)])
            };
            exhibits.push((format!("{name}'s stderr"), text));
        }
        exhibits
    }

    /// Of the stream or the file that differs, and of stdout and the first other file in any case.
    pub(crate) fn diff(
        &self,
        difference: Difference,
        test: &SystemTest,
        runs: &Runs,
        secrets: &Secrets,
    ) -> Vec<String> {
        let mut shown = vec![difference];
        if self.counterpart() == Counterpart::Old {
            shown.retain(|one| *one == Difference::In(Aspect::Stderr));
            shown.extend([Aspect::Stdout, Aspect::Files].map(Difference::In));
        }
        let mut lines = Vec::new();
        for one in shown {
            let Some((path, texts)) = self.rules.first_unequal(one, test, &runs.own[0], &runs.other[0]) else {
                continue;
            };
            let name = match (one, &*path) {
                (Difference::In(aspect), []) => aspect.name().into(),
                (_, []) => "input".into(),
                _ => printable(secrets.hide(path.to_vec())),
            };
            let writer = texts.iter().position(Option::is_none).map(|side| ["new", "old"][side]);
            lines.extend(writer.map(|writer| format!("only the {writer} program writes {name}")));
            let [old, new] = texts.map(|text| secrets.hide(text.unwrap_or_default().into()));
            lines.extend(diff::unified(&name, &old, &new));
        }
        lines
    }
}

fn explanation(difference: Difference, own: &Answer, other: &Answer, has_place: bool) -> Vec<String> {
    let [new, old] = [own, other].map(|answer| ending_name(answer.ending));
    let sentence = match difference {
        Difference::In(aspect) if own.is_success() && other.is_success() => {
            format!("Both programs accept this input, and disagree: they give different {}.", aspect.name())
        }
        Difference::In(aspect) => {
            format!("The programs give different {}: the old ends with {old}, the new with {new}.", aspect.name())
        }
        Difference::OnlyOldAccepts => format!("Only the old program accepts this input. The new one ends with {new}."),
        Difference::OnlyNewAccepts => format!("Only the new program accepts this input. The old one ends with {old}."),
        Difference::RoundTripChanges => {
            "The program and its inverse both succeed, but the input does not come back.".into()
        }
        Difference::InverseRefuses => {
            format!("The program succeeds, but its inverse refuses the output, and ends with {old}.")
        }
    };
    let place = has_place.then(|| "The place given is where this run differs most from like runs that agree.".into());
    [sentence].into_iter().chain(place).collect()
}
