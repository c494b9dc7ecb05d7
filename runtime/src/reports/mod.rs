//! A campaign's results in the forms that people and other tools read, from its journals and its program alone.

mod alarms;
mod behind;
mod code;
pub(crate) mod html;
pub(crate) mod junit;
pub(crate) mod lcov;
mod obstacles;
pub(crate) mod sarif;
mod timeline;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use spandrel_context::Edge;
use spandrel_core::alarm::AlarmId;
use spandrel_core::events::{Event, Mapped};
use spandrel_core::state::Campaign;

use crate::alarms::Replayed;
use crate::audit::verdict;
use crate::campaign::history;
use crate::campaign::status::Status;
use crate::folder::Folder;
use crate::options::GrantOptions;
use crate::program::path_of;
use crate::terminal::{note, printable, printable_lines};
use obstacles::Obstacles;
use timeline::{Recorder, Timeline};

/// What the journals of all shards say. Coverage is that of the first shard's build, as in `status`.
pub(crate) struct Account {
    folder: Folder,
    status: Status,
    /// At least one.
    shards: Vec<Campaign>,
    edges: BTreeSet<Edge>,
    timeline: Timeline,
    obstacles: Obstacles,
}

impl Account {
    pub(crate) fn load(folder: Folder, grants: &GrantOptions) -> Result<Self> {
        let (mut status, mut shards) = (Status::new(&folder), Vec::<Campaign>::new());
        let (mut edges, mut timeline, mut obstacles) = (BTreeSet::new(), Timeline::default(), Obstacles::default());
        let mut older = BTreeSet::new();
        for shard in folder.shards()? {
            let is_running = spandrel_journal::is_locked(&folder.journal(shard));
            let (mut recorder, mut met) = (Recorder::default(), Obstacles::default());
            let mut older_alarms = 0;
            let history = history::visit(&folder, shard, |moment| {
                recorder.observe(moment.before);
                met.observe(moment);
                if matches!(moment.event, Event::Mapped(build) if build.fingerprint() != moment.before.build().fingerprint())
                {
                    (met, older_alarms) = (Obstacles::default(), moment.before.progress().alarms().len());
                }
                Ok(ControlFlow::Continue(()))
            })?;
            let campaign = history.campaign;
            status.add(&campaign, is_running);
            if !campaign.has_started() {
                continue;
            }
            older.extend(campaign.progress().alarms()[..older_alarms].iter().map(|alarm| alarm.symptom.id));
            if shards.first().is_none_or(|first| first.build().fingerprint() == campaign.build().fingerprint()) {
                edges.extend(campaign.progress().edges());
                timeline.add(recorder, &campaign);
                obstacles.merge(met);
            }
            shards.push(campaign);
        }
        ensure!(
            !shards.is_empty(),
            "the campaign in {} never began; repeat its `run` command",
            folder.root().display()
        );
        status.replayed = run_again(&folder, grants, &mut shards, &older)?;
        Ok(Self { folder, status, shards, edges, timeline, obstacles })
    }

    fn build(&self) -> &Mapped {
        self.shards[0].build()
    }

    fn command(&self) -> String {
        let created = self.shards[0].created();
        crate::alarms::command_line(&created.program, &self.shards[0].environment().subject, &created.args)
    }

    fn program_name(&self) -> String {
        markup_text(path_of(&self.shards[0].created().program).file_name().unwrap_or_default().as_encoded_bytes())
    }
}

/// A journal never forgets an alarm, but a report should not fail a build for one that has been fixed.
fn run_again(
    folder: &Folder,
    grants: &GrantOptions,
    shards: &mut [Campaign],
    older: &BTreeSet<AlarmId>,
) -> Result<BTreeMap<AlarmId, Replayed>> {
    let mut verdicts = BTreeMap::new();
    for campaign in shards {
        let mut alarms = campaign.progress().alarms().to_vec();
        alarms.retain(|alarm| older.contains(&alarm.symptom.id));
        if alarms.is_empty() {
            continue;
        }
        grants.authorize(folder, campaign)?;
        if let Err(error) = verdict::judge(folder, grants, campaign, &alarms, &mut verdicts) {
            let error = printable(error.to_string());
            note(format!("warning: the alarms of earlier builds were not run again: {error}"));
            return Ok(BTreeMap::new());
        }
    }
    Ok(verdicts)
}

/// Bytes as characters that XML and HTML allow. The templates then escape those that would be markup.
pub(crate) fn markup_text(bytes: impl AsRef<[u8]>) -> String {
    printable_lines(bytes).replace('\u{fffe}', r"\u{fffe}").replace('\u{ffff}', r"\u{ffff}")
}
