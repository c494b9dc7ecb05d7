"""Runs each tool on a library, and collects the inputs that it keeps."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sandbox
from contenders import AFL_TIMEOUT_MS, AFL_VARIABLES, Trial, number_after, status_after

PEERS = {"afl": "AFL++", "libfuzzer": "libFuzzer"}
TOOLS = {"spandrel": "Spandrel", "no-unit": "`--unit none`", **PEERS}

# libFuzzer stops at each crash or hang, so it is started again until the time is spent.
LIBFUZZER_LOOP = """
cp -r /in/seeds /out/corpus || exit
for ((seed = $1 * 1000, end = SECONDS + $2; (left = end - SECONDS) > 0; seed++)); do
  /in/libfuzzer /out/corpus -max_total_time=$left -seed=$seed -timeout=1 -print_final_stats=1 2>/out/$seed.log || true
done
"""


@dataclass(frozen=True)
class Haul:
    # Each with the seconds after which it was found.
    inputs: list[tuple[float, bytes]]
    runs: int
    # What the runs are divided by.
    seconds: float
    status: dict[str, Any] | None = None


def contents(paths: Iterable[Path]) -> list[bytes]:
    return [path.read_bytes() for path in sorted(paths)]


def written_since(began: float, paths: Iterable[Path]) -> list[tuple[float, bytes]]:
    return [(path.stat().st_mtime - began, path.read_bytes()) for path in sorted(paths)]


def run(trial: Trial, built: Path, spandrel: Path, campaigns: Path) -> Haul:
    if trial.tool in PEERS:
        return run_afl(trial, built) if trial.tool == "afl" else run_libfuzzer(trial, built)
    return run_spandrel(trial, built, spandrel, campaigns / trial.name)


def run_spandrel(trial: Trial, built: Path, spandrel: Path, out: Path) -> Haul:
    options = f"-j 1 -s {trial.seed} -V {trial.seconds} {'--unit none' if trial.tool == 'no-unit' else ''}".split()
    shutil.rmtree(out, ignore_errors=True)
    began = time.time()
    status = status_after(spandrel, [*options, "-i", built / "seeds", "-o", out, "--", built / "plain", "@@"])
    # The whole process is timed: start-up, and the triage that can go on past -V, whose runs are counted too.
    # The peers get only the trial's seconds, so any error is in their favour.
    seconds = time.time() - began
    return Haul(written_since(began, out.glob("tests/*/files/*")), status["runs"], seconds, status)


@contextmanager
def staged(built: Path, *programs: str) -> Iterator[Path]:
    with sandbox.stage() as root:
        for program in programs:
            shutil.copy(built / program, root / "in")
        # Without the modes, since libFuzzer writes to its copy of this folder.
        (root / "in/seeds").mkdir()
        for seed in (built / "seeds").iterdir():
            shutil.copyfile(seed, root / "in/seeds" / seed.name)
        yield root


def run_afl(trial: Trial, built: Path) -> Haul:
    with staged(built, "afl-fuzz", "afl", "cmplog") as root:
        options = f"-i /in/seeds -o /out -V {trial.seconds} -s {trial.seed} -t {AFL_TIMEOUT_MS} -c /in/cmplog -l 2AT"
        began = time.time()
        sandbox.run(root, ["/in/afl-fuzz", *options.split(), "--", "/in/afl"], AFL_VARIABLES)
        runs = number_after(r"execs_done\s*: ", (root / "out/default/fuzzer_stats").read_text())
        return Haul(written_since(began, root.glob("out/default/queue/id:*")), runs, trial.seconds)


def run_libfuzzer(trial: Trial, built: Path) -> Haul:
    with staged(built, "libfuzzer") as root:
        began = time.time()
        sandbox.run(root, ["bash", "-c", LIBFUZZER_LOOP, "loop", str(trial.seed), str(trial.seconds)], {})
        logs = contents(root.glob("out/*.log"))
        # A process that dies without its final figures counts up to its last line of progress.
        counts = (re.findall(rb"^(?:#|stat::number_of_executed_units: )(\d+)", log, re.MULTILINE) for log in logs)
        runs = sum(max(map(int, numbers), default=0) for numbers in counts)
        if not runs:
            raise RuntimeError(f"libFuzzer made no run: {b''.join(logs)[-2000:].decode(errors='replace')}")
        return Haul(written_since(began, root.glob("out/corpus/*")), runs, trial.seconds)
