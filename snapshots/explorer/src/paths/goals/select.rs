//! Which of the tests that were found make the suite.

use std::cmp::Reverse;

use spandrel_context::{PathGoal, PathTest};

use super::Goals;
use crate::FastSet;

/// For so many tests that the goals need, one more may be kept for its status.
const TESTS_PER_EXTRA: usize = 3;

impl Goals {
    /// Leaves out each test that the others make needless, and gives the rest with the goals that need them. A fault
    /// keeps its first test, and a goal keeps tests that pass and that are at its boundary, if it has such. Then
    /// a few are added for their status, as long as there are no more tests than goals.
    pub fn select(&self, tests: Vec<PathTest>) -> Vec<(PathTest, Vec<PathGoal>)> {
        let mut kept = vec![true; tests.len()];
        let met_without = |kept: &[bool], left_out: Option<usize>| {
            let mut seen = vec![[false; 2]; self.mark_count()];
            for (_, test) in tests.iter().enumerate().filter(|&(index, _)| kept[index] && Some(index) != left_out) {
                for &mark in test.marks.iter().filter(|&&mark| (mark as usize) < self.mark_count()) {
                    seen[mark as usize] = [true, seen[mark as usize][1] || test.ending.is_normal()];
                }
            }
            let marks = [(0, 0), (0, 1), (self.marks, 1)];
            marks.map(|(first, level)| self.met(|mark| seen[(first + mark) as usize][level]))
        };
        let whole = met_without(&kept, None);
        let mut order: Vec<usize> = (0..tests.len()).collect();
        order.sort_by_key(|&index| (tests[index].marks.len(), Reverse(index)));
        for index in order {
            let ending = tests[index].ending;
            let is_first_failure = ending.is_failure() && tests[..index].iter().all(|test| test.ending != ending);
            kept[index] = is_first_failure || met_without(&kept, Some(index)) != whole;
        }
        let purpose = |index: usize| {
            let rest = met_without(&kept, Some(index));
            let lost = (0..self.all.len()).filter(|&goal| (0..3).any(|level| rest[level][goal] != whole[level][goal]));
            lost.map(|goal| self.all[goal].about.clone()).collect()
        };
        let mut purposes: Vec<Option<Vec<PathGoal>>> =
            (0..tests.len()).map(|index| kept[index].then(|| purpose(index))).collect();
        let (needed, met) = (purposes.iter().flatten().count(), whole[0].iter().filter(|&&is_met| is_met).count());
        for _ in 0..(needed / TESTS_PER_EXTRA).min(met.saturating_sub(needed)) {
            let Some((index, goals)) = self.best_extra(&tests, &purposes) else { break };
            purposes[index] = Some(goals);
        }
        tests.into_iter().zip(purposes).filter_map(|(test, goals)| Some((test, goals?))).collect()
    }

    /// The test that meets the most goals with a kind of status that no kept test meets them with, and those goals.
    fn best_extra(&self, tests: &[PathTest], kept: &[Option<Vec<PathGoal>>]) -> Option<(usize, Vec<PathGoal>)> {
        let known = tests.iter().zip(kept).filter(|(_, goals)| goals.is_some()).flat_map(|(test, _)| &test.marks);
        let known: FastSet<u32> = known.copied().collect();
        let news = |test: &PathTest| {
            let marks = test.marks.iter().filter(|&&mark| mark >= 2 * self.marks && !known.contains(&mark));
            let marks: Vec<u32> = marks.map(|mark| mark % self.marks).filter(|_| test.ending.is_normal()).collect();
            self.touched_by(&marks).map(|goal| self.all[goal].about.clone()).collect::<Vec<_>>()
        };
        tests
            .iter()
            .map(news)
            .enumerate()
            .rev()
            .max_by_key(|(_, goals)| goals.len())
            .filter(|(_, goals)| !goals.is_empty())
    }
}
