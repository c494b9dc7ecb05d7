#!/usr/bin/env python3
"""Figures of `spandrel paths`: speed, memory, scaling, balance and what the coordinator costs."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).resolve().parents[1] / "programs"
REPEATS = 3


class Command:
    """One run of Spandrel, measured from its start to its end."""

    def __init__(self, spandrel: Path, words: str) -> None:
        self.began = time.monotonic()
        command = [str(spandrel), *words.split(), "--json"]
        self.process = subprocess.Popen(command, cwd=PROGRAMS, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.summary: dict[str, Any] = {}
        self.seconds = self.own_cpu = self.all_cpu = self.megabytes = 0.0

    def finish(self) -> "Command":
        assert self.process.stdout
        self.summary = json.load(self.process.stdout)
        os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT)
        self.seconds = time.monotonic() - self.began
        self.own_cpu = int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9
        _, self.process.returncode, usage = os.wait4(self.process.pid, 0)
        self.all_cpu, self.megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        if not self.summary.get("complete"):
            raise SystemExit(f"the search is not complete: {self.summary}")
        return self


class Bench:
    def __init__(self, spandrel: Path, scratch: Path) -> None:
        self.spandrel, self.scratch, self.folder = spandrel, scratch, scratch

    def start(self, words: str, workers: int = 1) -> Command:
        self.folder = Path(tempfile.mkdtemp(dir=self.scratch))
        return Command(self.spandrel, f"paths {words} -j {workers} -o {self.folder}")

    def median(self, words: str, workers: int = 1) -> Command:
        runs = sorted((self.start(words, workers).finish() for _ in range(REPEATS)), key=lambda run: run.seconds)
        return runs[REPEATS // 2]


def has_word(characters: int) -> str:
    return f"words.c --function has_word --string text={characters}"


def order(size: int) -> str:
    return f"order.c --function order -DN={size} --array p={size} --assume is_permutation"


def speed(bench: Bench) -> None:
    wide = "wide.c --function wide --array cells=256 --array links=256"
    searches = {f"order, N={size}": order(size) for size in (8, 9, 10)} | {"wide": wide, "has_word, 10": has_word(10)}
    for name, words in searches.items():
        run = bench.median(words)
        paths = run.summary["paths"]
        print(
            f"{name}: {paths} paths in {run.seconds:.2f} s, {paths / run.seconds:.0f} a second; CPU {run.all_cpu:.2f} s"
        )


def memory(bench: Bench) -> None:
    for characters in (8, 10, 12):
        run = bench.start(has_word(characters)).finish()
        print(f"has_word, {characters}: {run.summary['paths']} paths, largest process {run.megabytes:.0f} MB")


def scaling(bench: Bench) -> None:
    ratios = []
    for _ in range(REPEATS):
        apart = [bench.start(has_word(10)) for _ in range(2)]
        side_by_side = sum(1 / run.finish().seconds for run in apart)
        ratios.append(1 / bench.start(has_word(10), 2).finish().seconds / side_by_side)
    print(f"has_word, 10: two workers reach {statistics.median(ratios):.0%} of two searches side by side")


def balance(bench: Bench) -> None:
    for workers in (2, 5, 16, 64):
        shares = bench.start(has_word(10), workers).finish().summary["paths_per_worker"]
        print(f"{workers} workers: the busiest has {max(shares) / statistics.mean(shares):.3f} times the mean")


def costs(bench: Bench) -> None:
    alone = bench.start(has_word(10)).finish()
    run = bench.start(has_word(10), 16).finish()
    journal_bytes = sum(segment.stat().st_size for segment in bench.folder.glob("journal/*/*.segment"))
    folded = Command(bench.spandrel, f"status {bench.folder}").finish()
    # On a finished search, a resume only folds the journal and writes the tests.
    writing = Command(bench.spandrel, f"resume {bench.folder}").finish().own_cpu - folded.own_cpu
    tasks, paths = folded.summary["prefixes"]["finished"], run.summary["paths"]
    print(f"has_word, 10: {tasks} tasks of {paths / tasks:.1f} paths and {journal_bytes / tasks:.0f} journal bytes")
    for name, seconds in {
        "a worker alone": alone.all_cpu - alone.own_cpu,
        "one of 16 workers, with messages and start-up": run.all_cpu - run.own_cpu,
        "the coordinator of 16, with the journal": run.own_cpu - writing,
        "following a journal": folded.own_cpu,
        "writing the tests": writing,
    }.items():
        print(f"  {name}: {1e6 * seconds / tasks:.1f} µs of CPU a task")


def main() -> None:
    figures: dict[str, Callable[[Bench], None]] = {it.__name__: it for it in (speed, memory, scaling, balance, costs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path, help="a release build")
    parser.add_argument("figures", nargs="*", help=f"any of {', '.join(figures)}; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.figures) - set(figures):
        parser.error(f"no such figure: {', '.join(unknown)}")
    for name in arguments.figures or figures:
        with tempfile.TemporaryDirectory() as scratch:
            figures[name](Bench(arguments.spandrel.resolve(), Path(scratch)))


if __name__ == "__main__":
    main()
