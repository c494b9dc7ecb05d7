"""Replays tests on a subject's gcov build, and counts the branches that they take over all linked code."""

from __future__ import annotations

import json
import os
import pickle
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import sandbox
from system_tests import SystemTest

Branch = tuple[str, int, str, int]  # source file, line, function, index

# The seconds at which a trial is judged, besides its end.
MOMENTS = (0, 1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 60, 90, 120, 150, 180, 240, 300, 450, 600, 1200, 1800, 2700)


def read_branches(out: Path) -> dict[Branch, bool]:
    """Whether each branch was taken. Every linked object writes a .gcda at exit."""
    counters = sorted(out.rglob("*.gcda"))
    if not counters:
        raise RuntimeError("the tests left no gcov data")
    for notes in (path.with_suffix(".gcno") for path in counters):
        if not notes.is_symlink():
            notes.symlink_to(Path("/", notes.relative_to(out)))
    gcov = ["gcov", "--branch-probabilities", "--json-format", "--stdout", *map(str, counters)]
    branches: dict[Branch, bool] = {}
    for report in map(json.loads, subprocess.run(gcov, capture_output=True, check=True).stdout.splitlines()):
        for file in report["files"]:
            source = os.path.normpath(Path(report["current_working_directory"], file["file"]))
            for line in file["lines"]:
                for index, branch in enumerate(line["branches"]):
                    key = (source, line["line_number"], line.get("function_name", ""), index)
                    branches[key] = branches.get(key, False) or branch["count"] > 0
    return branches


def accumulate(program: Path, groups: Sequence[Sequence[SystemTest]]) -> Iterator[dict[Branch, bool]]:
    """The branches after each group of tests, with those of the groups before it."""
    with sandbox.stage() as root:
        for file in (program, Path(__file__).with_name("run_tests.py"), Path(__file__).with_name("system_tests.py")):
            shutil.copy(file, root / "in")
        branches: dict[Branch, bool] = {}
        for tests in groups:
            if tests:
                command = ["python3", "/in/run_tests.py", f"/in/{program.name}"]
                sandbox.run(root, command, {"GCOV_PREFIX": "/out"}, pickle.dumps(tests))
                branches = read_branches(root / "out")
            yield branches


def over_time(
    program: Path, seeds: list[SystemTest], found: Iterable[tuple[float, SystemTest]], seconds: int
) -> Iterator[tuple[int, dict[Branch, bool]]]:
    """The branches of the tests that were found by each moment. The last has them all."""
    moments = [*(moment for moment in MOMENTS if moment < seconds), seconds]
    groups: dict[int, list[SystemTest]] = {moment: [] for moment in moments}
    groups[0] = seeds
    for time, test in found:
        groups[next((moment for moment in moments[1:] if time <= moment), seconds)].append(test)
    return zip(moments, accumulate(program, list(groups.values())), strict=True)
