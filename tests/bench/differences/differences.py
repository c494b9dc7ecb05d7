#!/usr/bin/env python3
"""The figures of `--against`: false alarms, seeded changes, two implementations of coreutils, and speed."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builds import HERE, SHARED_SEEDS, SUBJECTS
from plain_runs import confirms
from seeded import Change, draw

TOOLS = ("cut", "paste", "tac", "tr", "fold")
OPTIONS = "--json -j 1 -s 1 -t 30"
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Bench:
    spandrel: Path
    builds: Path
    out: Path
    seconds: int
    changes: int
    only: list[str]

    def start(self, name: str, seeds: Path, old: str | Path | None, new: str | Path) -> subprocess.Popen[bytes]:
        options = [*OPTIONS.split(), "-V", str(self.seconds), "-i", str(seeds), "-o", str(self.out / name)]
        against = ["--against", str(old)] if old else []
        command = [self.spandrel, "run", *options, *against, "--", new]
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={**os.environ, "LANG": "C"}
        )

    def campaign(self, name: str, seeds: Path, old: str | Path | None, new: str | Path) -> dict[str, Any]:
        return finish(self.start(name, seeds, old, new))

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only


def finish(process: subprocess.Popen[bytes]) -> dict[str, Any]:
    status: dict[str, Any] = json.loads(process.communicate()[0])
    if "error" in status:
        raise SystemExit(status["error"])
    return status


def differences(status: dict[str, Any]) -> list[dict[str, Any]]:
    return [alarm for alarm in status["alarms"] if alarm["kind"] == "difference"]


def build(bench: Bench) -> None:
    for subject in (subject for subject in SUBJECTS if bench.wants(subject.name)):
        for change in draw(bench.spandrel, bench.builds, subject, bench.changes):
            print(f"{subject.name} {change.file}:{change.line}\n- {change.before}\n+ {change.after}", flush=True)


def same(bench: Bench) -> None:
    """Also the speed, since a build against itself does each run's work twice. Heap checks are no pairs, so none counts."""
    ratios = []
    for subject in (subject for subject in SUBJECTS if bench.wants(subject.name)):
        new, rates = subject.build(bench.builds, "-O2"), {}
        for level in ("-O2", "-O0", None):
            name, old = f"{subject.name}{level or ''}", subject.build(bench.builds, level) if level else None
            status = bench.campaign(name, subject.seeds, old, new)
            rates[level] = 1000 * (status["runs"] - status["checks"]["runs"]) / status["elapsed_ms"]
            if old:
                alarms = [bench.out / name / alarm["test"] for alarm in differences(status)]
                confirmed = sum(confirms("difference", test, old, new) for test in alarms)
                print(f"{subject.name} against {level}: {len(alarms)} differences, {confirmed} confirmed", flush=True)
        ratios.append(rates["-O2"] / rates[None])
        print(f"{subject.name}: {rates['-O2']:.0f} pairs and {rates[None]:.0f} runs a second: {ratios[-1]:.2f}")
    print(f"pairs for each run, geometric mean: {statistics.geometric_mean(ratios):.2f}")


def seek(bench: Bench, name: str, seeds: Path, old: Path, change: Change) -> str | None:
    """Stops at the first alarm that plain runs confirm, and says what that is and when it came."""
    began, new = time.monotonic(), Path(change.program)
    seen: set[Path] = set()
    process = bench.start(name, seeds, old, new)
    while process.poll() is None and (seconds := time.monotonic() - began) < bench.seconds:
        for test in set((bench.out / name).glob("alarms/[!.]*")) - seen:
            seen.add(test)
            report = (test / "report.txt").read_text()
            kind = "difference" if report.splitlines()[-1].split()[0] == "difference" else "failure"
            if confirms(kind, test, old, new):
                process.send_signal(signal.SIGTERM)
                finish(process)
                return f"{seconds:.1f} s, {report.splitlines()[0]}"
        time.sleep(POLL_SECONDS)
    process.send_signal(signal.SIGTERM)
    finish(process)
    return None


def seeded(bench: Bench) -> None:
    results = []
    for subject in (subject for subject in SUBJECTS if bench.wants(subject.name)):
        old = subject.build(bench.builds, "-O2")
        for change in draw(bench.spandrel, bench.builds, subject, bench.changes):
            name = f"{subject.name}.{change.file}.{change.line}"
            results.append(seek(bench, name, subject.seeds, old, change))
            print(f"{name}: {results[-1] or 'not found'}\n- {change.before}\n+ {change.after}", flush=True)
    print(f"found {sum(map(bool, results))} of {len(results)}")


def coreutils(bench: Bench) -> None:
    for tool in filter(bench.wants, TOOLS):
        seeds = SHARED_SEEDS / tool if (SHARED_SEEDS / tool).exists() else HERE / "seeds" / tool
        alarms = differences(bench.campaign(tool, seeds, f"busybox {tool}", f"/usr/bin/{tool}"))
        print(f"{tool}: {len(alarms)} differences")
        for alarm in alarms:
            print(f"  {alarm['id']} {alarm['summary']}", flush=True)


def main() -> None:
    figures = {"build": build, "same": same, "seeded": seeded, "coreutils": coreutils}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("builds", type=Path, help="where the programs and their changed forms are built and kept")
    parser.add_argument("out", type=Path, help="where the campaigns are kept, in a new folder for each figure")
    parser.add_argument("figures", nargs="+", choices=figures)
    parser.add_argument("--seconds", type=int, default=60, help="of each campaign (default: 60)")
    parser.add_argument("--changes", type=int, default=4, help="in each of the five programs (default: 4)")
    parser.add_argument("--only", nargs="+", default=[], choices=[*(subject.name for subject in SUBJECTS), *TOOLS])
    given = parser.parse_args()
    for figure in given.figures:
        out = given.out.resolve() / figure
        if figure != "build" and out.exists():
            parser.error(f"{out} exists; name a new folder")
        figures[figure](
            Bench(given.spandrel.resolve(), given.builds.resolve(), out, given.seconds, given.changes, given.only)
        )


if __name__ == "__main__":
    main()
