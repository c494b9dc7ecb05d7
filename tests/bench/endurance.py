"""What grows in a long campaign on the installed sed, and what it leaves behind."""

import math
import tempfile
import time
from pathlib import Path

from launch import SEEDS, Campaign
from processes import birth, children, descriptors, family, megabytes

SCRATCH_FOLDERS = (Path(tempfile.gettempdir()), Path("/dev/shm"))
MINUTES_IN_A_WEEK = 7 * 24 * 60
COLUMNS = (
    "Minute",
    "Runs",
    "Tests",
    "Journal, MB",
    "Bytes a run, since the last row",
    "Worker, MB",
    "With its descendants, MB",
    "Descriptors of all processes",
)


def temporary_files() -> set[Path]:
    return {entry for folder in SCRATCH_FOLDERS for entry in folder.iterdir()}


def moments(minutes: float) -> list[float]:
    return [*(minute for minute in (1, 2, 5, *range(10, math.ceil(minutes), 10)) if minute < minutes), minutes]


def holdings(coordinator: int) -> list[str]:
    """The coordinator's only child is the worker."""
    workers = children(coordinator)
    alone = sum(map(megabytes, workers))
    together = sum(megabytes(pid) for worker in workers for pid in family(worker))
    return [f"{alone:.1f}", f"{together:.1f}", str(sum(map(descriptors, family(coordinator))))]


def endurance(spandrel: Path, out: Path, cores: list[int], minutes: float) -> None:
    files_before, began = temporary_files(), time.monotonic()
    # A second more, so that the last row is of live processes.
    options = f"-j 1 -V {math.ceil(60 * minutes) + 1} -s 1"
    campaign = Campaign(spandrel, out / "sed", "/usr/bin/sed", {cores[0]}, options, SEEDS / "sed")
    pid, peak, coordinator, seen, workers = campaign.process.pid, 0.0, 0.0, dict[int, str | None](), set[int]()
    last_minute, last_size, last_runs, growth = 0.0, 0.0, 0, 0.0
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    for minute in moments(minutes):
        while (left := began + 60 * minute - time.monotonic()) > 0 and campaign.process.poll() is None:
            time.sleep(min(left, 0.5))
            seen.update({member: birth(member) for member in family(pid)})
            workers.update(children(pid))
            peak = max(peak, sum(map(megabytes, family(pid))))
        if campaign.process.poll() is not None:
            raise SystemExit(f"the campaign ended before minute {minute:g}: {campaign.status()}")
        held, coordinator = holdings(pid), campaign.coordinator_seconds()
        size, status = campaign.journal_megabytes(), campaign.status_so_far()
        runs = status["runs"]
        cost = f"{1e6 * (size - last_size) / (runs - last_runs):.3f}" if runs > last_runs else "no runs"
        cells = [f"{minute:g}", f"{runs:,}", f"{status['tests']:,}", f"{size:.1f}", cost, *held]
        print("|", " | ".join(cells), "|", flush=True)
        growth = (size - last_size) / (minute - last_minute)
        last_minute, last_size, last_runs = minute, size, runs
    status = campaign.status()
    alive = [member for member, born in seen.items() if born and birth(member) == born]
    print(
        f"\n{status['runs']:,} runs, {status['tests']:,} tests, {status['blocks']['covered']:,} blocks",
        f"all processes peaked at {peak:.0f} MB; the coordinator took {coordinator:.1f} s of CPU",
        # A worker that was replaced would hide its growth.
        f"workers started: {len(workers)}",
        f"left over: processes {alive}, temporary files {sorted(map(str, temporary_files() - files_before))}",
        f"a week at the rate of the last interval: {growth * MINUTES_IN_A_WEEK / 1000:.1f} GB",
        sep="\n",
        flush=True,
    )
