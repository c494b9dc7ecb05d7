#!/usr/bin/env python3
"""Compares campaigns from the seeds that `record` takes from a project's tests with campaigns from one small seed."""

from __future__ import annotations

import argparse
import json
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "coverage"))

import driver
import judge
from contenders import Trial, status_after
from results import write_whole
from system_tests import SEEDS, SystemTest

PROJECTS = ("sed", "expat")
KINDS = ("recorded", "small")
SCAFFOLDING = ("main.c", "harness.c")


@dataclass(frozen=True)
class Comparison:
    builds: Path
    spandrel: Path
    folder: Path

    def measure(self, trial: Trial) -> str:
        program: list[str | Path]
        if trial.subject == "sed":
            small, gcov = SEEDS / "sed/1", self.builds / "subjects/gcov/sed"
            program = [self.builds / "subjects/plain/sed"]
        else:
            built = self.builds / "libraries" / trial.subject
            small, gcov, program = built / "seeds", built / "gcov", [built / "plain", "@@"]
        seeds = self.builds / "recorded" / trial.subject if trial.tool == "recorded" else small
        out = self.folder / "campaigns" / trial.name
        shutil.rmtree(out, ignore_errors=True)
        options = f"-j 1 -s {trial.seed} -V {trial.seconds} --env LC_ALL=C".split()
        status = status_after(self.spandrel, [*options, "-i", seeds, "-o", out, "--", *program])
        # A campaign's first tests are its seeds.
        count = len(list(seeds.iterdir())) if trial.tool == "recorded" else 1
        tests = [SystemTest.load(folder) for folder in sorted(out.glob("tests/*"))]
        before, after = (
            [is_taken for branch, is_taken in branches.items() if Path(branch[0]).name not in SCAFFOLDING]
            for branches in judge.accumulate(gcov, [tests[:count], tests[count:]])
        )
        result = {"seeds": count, "at first": sum(before), "at the end": sum(after), "of": len(after)}
        write_whole(self.path(trial), json.dumps({**result, "runs": status["runs"]}))
        return json.dumps(result)

    def path(self, trial: Trial) -> Path:
        return self.folder / f"{trial.name}.json"

    def report(self, trials: list[Trial]) -> None:
        print("| Project | Seeds | Their branches | At the end: median | Range | Of |\n|---|---|---|---|---|---|")
        for project, kind in dict.fromkeys((trial.subject, trial.tool) for trial in trials):
            paths = [self.path(trial) for trial in trials if (trial.subject, trial.tool) == (project, kind)]
            if results := [json.loads(path.read_text()) for path in paths if path.exists()]:
                first, ends = results[0], [result["at the end"] for result in results]
                figures = f"{first['at first']} | {statistics.median(ends):.0f} | {min(ends)}-{max(ends)}"
                print(f"| {project} | {first['seeds']} {kind} | {figures} | {first['of']} |")


def main() -> None:
    options = driver.parse_options(argparse.ArgumentParser(description=__doc__), PROJECTS, KINDS)
    comparison = Comparison(options.builds.resolve(), options.spandrel.resolve(), options.results)
    comparison.folder.mkdir(parents=True, exist_ok=True)
    trials = driver.all_trials(options)
    missing = [trial for trial in trials if not options.report and not comparison.path(trial).exists()]
    for project in dict.fromkeys(trial.subject for trial in missing):
        script = Path(__file__).with_name("record.sh")
        subprocess.run([script, options.spandrel, options.builds, project], check=True, stdout=sys.stderr)
    succeeded = not missing or driver.side_by_side(comparison.measure, missing, options.jobs)
    comparison.report(trials)
    sys.exit(0 if succeeded else 1)


if __name__ == "__main__":
    main()
