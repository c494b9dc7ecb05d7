"""What is kept of each trial of the race, one file for each, so that it can go on where it stopped."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from contenders import Trial
from results import write_whole


@dataclass(frozen=True)
class Score:
    trial: Trial
    # A hash of the spandrel binary; empty for a peer.
    build: str
    runs: int
    seconds: float
    tests: int
    # Seconds, and the branches that the tests found by then take.
    curve: list[tuple[int, int]]
    branches: int
    # Spandrel's --json document.
    status: dict[str, Any] | None

    @property
    def taken(self) -> int:
        return self.curve[-1][1]

    def time_to(self, branches: float) -> float:
        return next((moment for moment, taken in self.curve if taken >= branches), math.inf)

    @property
    def runs_a_second(self) -> float:
        return self.runs / self.seconds

    def save(self, folder: Path) -> None:
        write_whole(folder / f"{self.trial.name}.json", json.dumps(asdict(self)))

    @classmethod
    def load(cls, folder: Path, trial: Trial) -> Score | None:
        path = folder / f"{trial.name}.json"
        return cls(**{**json.loads(path.read_text()), "trial": trial}) if path.exists() else None
