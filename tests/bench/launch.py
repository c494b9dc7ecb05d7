"""Starts a campaign, and asks it for its figures."""

import json
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

SEEDS = Path(__file__).resolve().parents[1] / "subjects/seeds"


def document(output: bytes) -> dict[str, Any]:
    status: dict[str, Any] = json.loads(output)
    if "error" in status:
        raise SystemExit(status["error"])
    return status


class Campaign:
    """A campaign on an installed program, by default from the benchmark's seeds, with a worker on each given core."""

    def __init__(
        self, spandrel: Path, folder: Path, program: str, cores: set[int], options: str, seeds: Path | None = None
    ) -> None:
        self.spandrel, self.folder = spandrel, folder
        command = [str(spandrel), "run", "--json", "-o", str(folder), "-i", str(seeds or SEEDS / program)]
        self.process = subprocess.Popen(
            [*command, *shlex.split(options), "--", *program.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )

    def status(self) -> dict[str, Any]:
        return document(self.process.communicate()[0])

    def status_so_far(self) -> dict[str, Any]:
        asked = subprocess.run([self.spandrel, "status", self.folder, "--json"], stdout=subprocess.PIPE, check=False)
        return document(asked.stdout)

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
