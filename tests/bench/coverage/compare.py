#!/usr/bin/env python3
"""Compares Spandrel's coverage with AFL++'s and Radamsa's. Only trials that have no result yet are run."""

from __future__ import annotations

import argparse
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import chart
import contenders
import driver
import gaps
import judge
import results
import tables
from contenders import TOOLS, Trial
from results import Result, Sample
from system_tests import SUBJECTS, seeds_of

RIVALS = ("spandrel", "afl")


@dataclass(frozen=True)
class Bench:
    builds: Path
    spandrel: Path
    folder: Path

    def build_of(self, tool: str) -> str:
        return "" if tool == "afl" else results.hash_of(self.spandrel)

    def measure(self, trial: Trial) -> str:
        build = self.build_of(trial.tool)
        harvest = contenders.run(trial, self.builds, self.spandrel, self.folder / "campaigns")
        program = self.builds / "gcov" / trial.subject
        stages = dict(judge.over_time(program, seeds_of(trial.subject), harvest.tests, trial.seconds))
        curve, final = [(moment, sum(branches.values())) for moment, branches in stages.items()], stages[trial.seconds]
        result = Result(trial, build, len(final), curve, harvest.runs, harvest.lifts_tried, harvest.lifts_effective)
        gaps.save(self.folder, trial, final)
        result.save(self.folder)
        return f"{result.taken_by(trial.seconds)} branches"

    def result_for(self, trials: list[Trial]) -> dict[Trial, Result]:
        kept = results.load(self.folder)
        return {trial: one for trial in trials for one in reversed(kept) if one.serves(trial)}


def measure_all(bench: Bench, trials: list[Trial], jobs: int) -> bool:
    """Returns whether every trial gave a result."""
    if not trials:
        return True
    subprocess.run([Path(__file__).with_name("build.sh"), bench.builds], check=True, stdout=sys.stderr)
    if any(trial.tool.startswith("radamsa") for trial in trials):
        contenders.build_radamsa(bench.builds)
    return driver.side_by_side(bench.measure, trials, jobs)


def report(bench: Bench, trials: list[Trial], with_gaps: bool) -> None:
    found = list(bench.result_for(trials).values())
    if not found:
        return
    subjects, tools = dict.fromkeys(one.subject for one in trials), dict.fromkeys(one.tool for one in trials)
    sample = Sample(found, list(subjects), list(tools), trials[0].seconds)
    picture = bench.folder / f"coverage-{sample.seconds}s.svg"
    picture.write_text(chart.draw(sample))
    print(tables.coverage(sample), tables.comparison(sample), f"Coverage over time: {picture}\n", sep="\n\n")
    if with_gaps:
        print(*gaps.describe(bench.folder, [one.trial for one in found], TOOLS), sep="\n")
    builds = {tool: bench.build_of(tool) for tool in tools}
    if stale := sum(one.build != builds[one.trial.tool] for one in found):
        print(f"{stale} results are of another build of Spandrel: delete their files to measure again.\n")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    long = "seconds of Spandrel's and AFL++'s trials with the first seed; 0 for no longer ones (default: 300)"
    parser.add_argument("--long", type=int, default=300, help=long)
    return driver.parse_options(parser, SUBJECTS, TOOLS)


def main() -> None:
    options = parse_options()
    bench = Bench(options.builds.resolve(), options.spandrel.resolve(), options.results)
    bench.folder.mkdir(parents=True, exist_ok=True)
    pairs = [(subject, tool) for subject in options.subjects for tool in options.tools]
    short = [Trial(subject, tool, seed, options.seconds) for seed in options.seeds for subject, tool in pairs]
    long = [Trial(subject, tool, options.seeds[0], options.long) for subject, tool in pairs if tool in RIVALS]
    long = long if options.long > options.seconds else []
    succeeded = True
    # The long trials go first, because each also serves as the short one of its seed.
    for trials in [] if options.report else [long, short]:
        done = bench.result_for(trials)
        missing = sorted(
            (trial for trial in trials if trial not in done), key=lambda one: one.tool.startswith("radamsa")
        )
        succeeded &= measure_all(bench, missing, options.jobs)
    report(bench, short, options.gaps)
    report(bench, long, with_gaps=False)
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
