//! The document of `status --json`.

use serde_json::{Value, json};
use spandrel_core::alarm::Known;
use spandrel_core::state::{Alarm, Generator};

use super::{Status, blocks};
use crate::alarms::Replayed;
use crate::folder::alarm_name;
use crate::names::{generator_name, verdict_name};
use crate::terminal::json_integer;

impl Status {
    pub(crate) fn to_json(&self) -> Value {
        let counts = &self.counts;
        let alarms = self
            .alarms
            .iter()
            .map(|alarm| alarm_json(alarm, self.is_known(alarm.symptom.id), self.replayed.get(&alarm.symptom.id)));
        let verdicts = counts.verdicts.iter().map(|(verdict, count)| (verdict_name(*verdict), *count));
        let generators = Generator::ALL.map(|one| (generator_name(one), self.edges_by_generator[one as usize]));
        let mut document = json!({
            "state": self.state_name(),
            "digest": self.digest(),
            "runs": json_integer(counts.runs),
            "quick": {
                "runs": json_integer(self.quick.runs),
                "share": self.quick_share(),
                "rechecked": json_integer(self.quick.rechecked),
                "forked": Value::from_iter(self.forked_runs().into_iter().map(|(reason, runs)| (reason, json_integer(runs)))),
            },
            "unit_runs": json_integer(counts.unit_runs),
            "contexts": counts.contexts,
            "queries": json_integer(counts.queries),
            "tests": self.tests,
            "lifts": {
                "tried": counts.lifts_tried(),
                "confirmed": counts.lifts_confirmed(),
                "effective": counts.effective_lifts,
                "verdicts": Value::from_iter(verdicts),
            },
            "blocks": { "total": self.total_blocks, "seeds": blocks(&self.seed_edges), "covered": blocks(&self.edges) },
            "alarms": Value::from_iter(alarms),
            "edges": { "covered": self.edges.len(), "found_by": Value::from_iter(generators) },
            "focus": self.focus.as_ref().map(|focus| focus.to_json(&self.edges)),
            "checks": { "runs": json_integer(self.checked_runs), "tests_waiting": self.unchecked_tests },
            "timeouts": counts.timeouts,
            "suspects": self.suspects,
            "seeds_unrun": self.seeds - self.seeds_run,
            "jobs_set_aside": counts.jobs_set_aside,
            "dropped": Value::from_iter(counts.dropped.iter().map(|(reason, count)| (reason, json_integer(count)))),
            "shards": self.digests.len(),
            "elapsed_ms": self.elapsed_ms,
        });
        if let Some(files) = &self.files {
            document["inputs"] = files.to_json();
        }
        document
    }
}

pub(crate) fn alarm_json(alarm: &Alarm, is_known: bool, replayed: Option<&Replayed>) -> Value {
    let id = alarm.symptom.id;
    let mut value = json!({
        "id": id.to_string(),
        "kind": alarm.symptom.failure.kind(),
        "summary": alarm.symptom.summary(),
        "test": alarm_name(id),
        "flaky": alarm.flaky,
        "known": is_known,
        "known_as": Known::line_for(alarm),
    });
    if let Some(difference) = alarm.symptom.failure.difference() {
        value["difference"] = json!(difference.tag());
    }
    if let Some(replayed) = replayed {
        value["reproduced"] = json!(replayed.still_fails());
    }
    if let Some(Replayed::Unknown(detail) | Replayed::FailsOtherwise(detail)) = replayed {
        value["detail"] = json!(detail);
    }
    value
}
