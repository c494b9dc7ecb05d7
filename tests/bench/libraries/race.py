#!/usr/bin/env python3
"""Races Spandrel on plain builds of libraries against libFuzzer and persistent AFL++. Only missing trials are run."""

from __future__ import annotations

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# The sandbox, the judge and the running of trials are those of the comparison on commands.
sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "coverage"))

import driver
import gaps
import judge
import racers
import standings
from contenders import Trial
from judge import Branch
from racers import PEERS, TOOLS, Haul
from results import hash_of
from scores import Score
from system_tests import SystemTest

LIBRARIES = ("yaml", "png", "lcms", "mujs", "stb", "expat")
SCAFFOLDING = ("main.c", "harness.c")


def branches_over_time(built: Path, haul: Haul, seconds: int) -> dict[int, dict[Branch, bool]]:
    """Whether the inputs found by each moment take each branch of the library's own code."""

    def test(content: bytes) -> SystemTest:
        return SystemTest((b"input",), b"", (("input", content),))

    seeds = [test(seed) for seed in racers.contents((built / "seeds").iterdir())]
    stages = judge.over_time(built / "gcov", seeds, ((time, test(content)) for time, content in haul.inputs), seconds)
    return {
        moment: {branch: is_taken for branch, is_taken in branches.items() if Path(branch[0]).name not in SCAFFOLDING}
        for moment, branches in stages
    }


@dataclass(frozen=True)
class Race:
    builds: Path
    spandrel: Path
    folder: Path

    def measure(self, trial: Trial) -> str:
        built, build = self.builds / trial.subject, "" if trial.tool in PEERS else hash_of(self.spandrel)
        haul = racers.run(trial, built, self.spandrel, self.folder / "campaigns")
        stages = branches_over_time(built, haul, trial.seconds)
        curve, final = [(moment, sum(branches.values())) for moment, branches in stages.items()], stages[trial.seconds]
        score = Score(trial, build, haul.runs, haul.seconds, len(haul.inputs), curve, len(final), haul.status)
        gaps.save(self.folder, trial, final)
        score.save(self.folder)
        return f"{score.runs_a_second:,.0f} runs a second over {score.seconds:.1f} s, {score.taken} branches"

    def measure_missing(self, trials: list[Trial], jobs: int) -> bool:
        """Returns whether every trial gave a result."""
        missing = [trial for trial in trials if not Score.load(self.folder, trial)]
        if not missing:
            return True
        names = dict.fromkeys(trial.subject for trial in missing)
        subprocess.run([Path(__file__).with_name("build.sh"), self.builds, *names], check=True, stdout=sys.stderr)
        return driver.side_by_side(self.measure, missing, jobs)

    def report(self, trials: list[Trial]) -> None:
        scores = [score for trial in trials if (score := Score.load(self.folder, trial))]
        print(standings.describe(scores) if scores else "No trial of the libraries has a result yet.")
        builds = ("", hash_of(self.spandrel))
        if stale := sum(score.build not in builds for score in scores):
            print(f"{stale} results are of another build of Spandrel: delete their files to measure again.\n")


def main() -> None:
    options = driver.parse_options(argparse.ArgumentParser(description=__doc__), LIBRARIES, TOOLS)
    race = Race(options.builds.resolve(), options.spandrel.resolve(), options.results)
    race.folder.mkdir(parents=True, exist_ok=True)
    trials = driver.all_trials(options)
    succeeded = options.report or race.measure_missing(trials, options.jobs)
    race.report(trials)
    if options.gaps:
        print(*gaps.describe(race.folder, trials, TOOLS), sep="\n")
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
