//! Divides a unit among jobs. Each makes the same first run, and so computes the same owner for each branch.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use spandrel_core::partition::Key;

use super::{Action, Move, Search};
use crate::FastMap;

impl Search<'_, '_> {
    /// Of the moves from the first run, keeps those whose path prefix hashes to this job, and so all that lies below them.
    /// A goal that several forks lead to goes with the first.
    pub(super) fn keep_own_share(&mut self, moves: &mut Vec<Move>) {
        let share = self.findings.share();
        if share.count == 1 {
            return;
        }
        let (context, mut key) = (self.unit.machine.context(), Key::EMPTY);
        let (mut prefixes, mut owners) = (Vec::new(), FastMap::default());
        for fork in &self.traces[0].forks {
            key = key.then(context.site(fork.at).map_or(0, |site| site.offset.into()));
            prefixes.push(key);
            if let Some(goal) = fork.goal {
                owners.entry(goal).or_insert(key);
            }
        }
        moves.retain(|next| match (next.aim, &next.action) {
            (Some(goal), _) => {
                let key = owners.get(&goal).copied().unwrap_or(Key::EMPTY.then(goal.site().offset.into()));
                if !share.owns(key) {
                    self.findings.cede(goal);
                }
                share.owns(key)
            }
            (None, Action::Take { fork, .. }) => share.owns(prefixes[*fork]),
            (None, Action::Say(_, word)) => share.owns(Key::EMPTY.then_bytes(word)),
            (None, Action::Run(edits) | Action::Expand(edits)) => share.owns(Key(FxBuildHasher.hash_one(edits))),
        });
    }
}
