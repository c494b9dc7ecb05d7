"""What the drivers of the two comparisons share: their options, and trials side by side on a core each."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import Queue
from pathlib import Path

from contenders import Trial


def parse_options(
    parser: argparse.ArgumentParser, subjects: Collection[str], tools: Collection[str]
) -> argparse.Namespace:
    parser.add_argument("--spandrel", type=Path, required=True, help="the binary to measure")
    parser.add_argument("--builds", type=Path, required=True, help="where the subjects are built")
    parser.add_argument("--results", type=Path, required=True, help="a folder with one file for each trial")
    parser.add_argument("--subjects", nargs="+", choices=subjects, default=list(subjects))
    parser.add_argument("--tools", nargs="+", choices=tools, default=list(tools))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="random seeds (default: 1 2 3)")
    parser.add_argument("--seconds", type=int, default=60, help="of each trial (default: 60)")
    parser.add_argument("--jobs", type=int, default=2, help="trials side by side, each on its own core (default: 2)")
    parser.add_argument("--report", action="store_true", help="run nothing, and report the results so far")
    parser.add_argument("--gaps", action="store_true", help="list the lines with branches that only other tools take")
    options = parser.parse_args()
    if options.seconds < 1 or options.jobs < 1:
        parser.error("--seconds and --jobs must be at least 1")
    if not options.spandrel.is_file():
        parser.error(f"{options.spandrel} does not exist; run make build")
    return options


def all_trials(options: argparse.Namespace) -> list[Trial]:
    """Those that are compared follow each other, so that they meet the machine in the same state."""
    return [
        Trial(subject, tool, seed, options.seconds)
        for seed in options.seeds
        for subject in options.subjects
        for tool in options.tools
    ]


def take_a_core(cores: Queue[int]) -> None:
    os.sched_setaffinity(0, {cores.get()})


def side_by_side(measure: Callable[[Trial], str], trials: list[Trial], jobs: int) -> bool:
    """Starts the trials in their order, and shows what `measure` says of each. Returns whether none failed."""
    cores: Queue[int] = Queue()
    chosen = sorted(os.sched_getaffinity(0))[:jobs]
    for core in chosen:
        cores.put(core)
    minutes = sum(trial.seconds for trial in trials) / len(chosen) / 60
    print(f"{len(trials)} trials on {len(chosen)} cores: {minutes:.0f} minutes and the judging", file=sys.stderr)
    failures = 0
    pool = ProcessPoolExecutor(len(chosen), initializer=take_a_core, initargs=(cores,))
    try:
        futures = {pool.submit(measure, trial): trial for trial in trials}
        for number, future in enumerate(as_completed(futures), 1):
            trial, error = futures[future], future.exception()
            failures += error is not None
            outcome = f"FAILED: {error}" if error else future.result()
            name = f"{trial.tool} on {trial.subject}, seed {trial.seed}, {trial.seconds} s"
            print(f"[{number}/{len(trials)}] {name}: {outcome}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    return failures == 0
