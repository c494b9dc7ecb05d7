#!/usr/bin/env python3
"""Figures of whole campaigns on installed programs: speed, the bridge alone, endurance and scaling."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

SEEDS = Path(__file__).resolve().parents[1] / "subjects/seeds"
SCRATCH_FOLDERS = (Path(tempfile.gettempdir()), Path("/dev/shm"))
MINUTES_IN_A_WEEK = 7 * 24 * 60


class Campaign:
    """A campaign on an installed program, by default from the benchmark's seeds, with a worker on each given core."""

    def __init__(
        self, spandrel: Path, folder: Path, program: str, cores: set[int], options: str, seeds: Path | None = None
    ) -> None:
        self.spandrel, self.folder = spandrel, folder
        command = [str(spandrel), "run", "--json", "-o", str(folder), "-i", str(seeds or SEEDS / program)]
        self.process = subprocess.Popen(
            [*command, *options.split(), "--", *program.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.process.communicate()[0])
        if "error" in status:
            raise SystemExit(status["error"])
        return status

    def runs_a_second(self) -> float:
        status = self.status()
        return float(1000 * status["runs"] / status["elapsed_ms"])

    def events(self, *options: str) -> list[dict[str, Any]]:
        log = subprocess.run([self.spandrel, "log", self.folder, "--json", *options], capture_output=True, check=True)
        return [json.loads(line) for line in log.stdout.splitlines()]

    def journal_megabytes(self) -> float:
        return sum(segment.stat().st_size for segment in self.folder.glob("journal/*/*.segment")) / 1e6

    def coordinator_seconds(self) -> float:
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9


def family(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            yield from family(int(child))


def megabytes(pid: int) -> float:
    """Pages that processes share count once over all of them."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024 / 1e6
    return 0


def descriptors(pid: int) -> int:
    with suppress(OSError):
        return len(os.listdir(f"/proc/{pid}/fd"))
    return 0


def birth(pid: int) -> str | None:
    """Tells a process from a later one with its id."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[19]
    return None


def temporary_files() -> set[Path]:
    return {entry for folder in SCRATCH_FOLDERS for entry in folder.iterdir()}


def speed(spandrel: Path, out: Path, cores: list[int]) -> None:
    for program in ("cut", "sed"):
        options = {out / f"{program}.{seed}": f"--unit none -V 10 -s {seed}" for seed in (1, 2, 3)}
        rates = [Campaign(spandrel, path, program, {cores[0]}, one).runs_a_second() for path, one in options.items()]
        print(f"{program}: {statistics.median(rates):.0f} system runs a second on one core, median of 3")


def bridge(spandrel: Path, out: Path, cores: list[int]) -> None:
    for program in ("cut", "paste", "tac", "sed", "b2sum"):
        status = Campaign(spandrel, out / program, program, {cores[0]}, "--system none -V 20 -s 1").status()
        lifts, blocks = status["lifts"], status["blocks"]
        print(
            f"{program}: {lifts['effective']} effective lifts of {lifts['tried']}; "
            f"{blocks['covered']} blocks, {blocks['covered'] / blocks['seeds']:.2f} times the seeds'"
        )


def endurance(spandrel: Path, out: Path, cores: list[int]) -> None:
    files_before, began = temporary_files(), time.monotonic()
    campaign = Campaign(spandrel, out / "sed", "sed", {cores[0]}, "-V 601 -s 1")
    sizes, peak, coordinator, seen = [0.0], 0.0, 0.0, dict[int, str | None]()
    print("minute  journal MB  growth  peak memory MB  descriptors")
    for minute in range(1, 11):
        while time.monotonic() - began < 60 * minute:
            time.sleep(0.5)
            processes = list(family(campaign.process.pid))
            seen.update({pid: birth(pid) for pid in processes})
            peak = max(peak, sum(map(megabytes, processes)))
        sizes.append(campaign.journal_megabytes())
        coordinator = campaign.coordinator_seconds()
        held = sum(map(descriptors, family(campaign.process.pid)))
        print(f"{minute:6} {sizes[-1]:11.1f} {sizes[-1] - sizes[-2]:7.2f} {peak:15.0f} {held:12}", flush=True)
    status = campaign.status()
    alive = [pid for pid, born in seen.items() if born and birth(pid) == born]
    print(
        f"{status['runs']} runs, {status['blocks']['covered']} blocks; the coordinator took {coordinator:.1f} s of CPU"
    )
    print(f"left over: processes {alive}, temporary files {sorted(map(str, temporary_files() - files_before))}")
    print(f"a week at the rate of the last 3 minutes: {(sizes[-1] - sizes[-4]) / 3 * MINUTES_IN_A_WEEK / 1000:.1f} GB")


def scaling(spandrel: Path, out: Path, cores: list[int]) -> None:
    ratios = []
    for seed in (1, 2, 3):
        options = f"-V 20 -s {seed}"
        apart = [Campaign(spandrel, out / f"{seed}.{core}", "sed", {core}, options) for core in cores[:2]]
        independent = sum(campaign.runs_a_second() for campaign in apart)
        together = Campaign(spandrel, out / str(seed), "sed", set(cores[:2]), options).runs_a_second()
        print(f"seed {seed}: two workers {together:.0f} runs a second, two campaigns {independent:.0f}", flush=True)
        ratios.append(together / independent)
    print(f"two workers reach {statistics.median(ratios):.0%} of two campaigns, median of 3")


def coordinator(spandrel: Path, out: Path, cores: list[int]) -> None:
    for workers in (1, 16):
        campaign = Campaign(spandrel, out / str(workers), "sed", {cores[0]}, f"-V 21 -s 1 -j {workers}")
        time.sleep(20)
        seconds = campaign.coordinator_seconds()
        records = campaign.events()[-1]["record"]
        campaign.status()
        print(f"{workers} workers on one core: {records} records, {1e6 * seconds / records:.0f} µs of its CPU for each")


FIGURES: dict[str, Callable[[Path, Path, list[int]], None]] = {
    figure.__name__: figure for figure in (speed, bridge, endurance, scaling, coordinator)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("out", type=Path, help="where the campaigns are kept, in a new folder for each figure")
    parser.add_argument("figures", nargs="+", choices=FIGURES)
    arguments = parser.parse_args()
    for name in arguments.figures:
        (arguments.out / name).mkdir(parents=True)
        FIGURES[name](arguments.spandrel.resolve(), arguments.out / name, sorted(os.sched_getaffinity(0)))


if __name__ == "__main__":
    main()
