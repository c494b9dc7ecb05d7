"""What is kept of each trial, one file for each, so that a benchmark can go on where it stopped."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from contenders import Trial


def hash_of(binary: Path) -> str:
    return hashlib.sha256(binary.read_bytes()).hexdigest()[:12]


def write_whole(path: Path, text: str) -> None:
    """An interrupted write must not pass for a finished trial."""
    path.with_suffix(".draft").write_text(text)
    path.with_suffix(".draft").replace(path)


@dataclass(frozen=True)
class Result:
    trial: Trial
    # A hash of the spandrel binary; empty for AFL++.
    build: str
    branches: int
    # Seconds, and the branches that the tests found by then take.
    curve: list[tuple[int, int]]
    runs: int
    lifts_tried: int
    lifts_effective: int

    def taken_by(self, seconds: int) -> int:
        return max(taken for moment, taken in self.curve if moment <= seconds)

    def serves(self, trial: Trial) -> bool:
        """A longer trial stands for a shorter one, if it was judged at that moment."""
        is_alike = (self.trial.subject, self.trial.tool, self.trial.seed) == (trial.subject, trial.tool, trial.seed)
        return is_alike and any(moment == trial.seconds for moment, _ in self.curve)

    def save(self, folder: Path) -> None:
        write_whole(folder / f"{self.trial.name}.json", json.dumps(asdict(self)))


def load(folder: Path) -> list[Result]:
    """The shortest first."""
    documents = (json.loads(path.read_text()) for path in sorted(folder.glob("*s.json")))
    results = (Result(**{**fields, "trial": Trial(**fields["trial"])}) for fields in documents)
    return sorted(results, key=lambda result: result.trial.seconds)


@dataclass(frozen=True)
class Sample:
    """The results that one table or chart is made of."""

    results: list[Result]
    subjects: list[str]
    tools: list[str]
    seconds: int

    def of(self, subject: str, tool: str) -> list[Result]:
        return [one for one in self.results if (one.trial.subject, one.trial.tool) == (subject, tool)]

    def curve(self, subject: str, tool: str) -> list[tuple[int, float]]:
        """The median over seeds. Empty if the tool has not run on the subject."""
        results = self.of(subject, tool)
        moments = sorted({moment for one in results for moment, _ in one.curve if moment <= self.seconds})
        return [(moment, median(one.taken_by(moment) for one in results)) for moment in moments]

    def final(self, subject: str, tool: str) -> float | None:
        curve = self.curve(subject, tool)
        return curve[-1][1] if curve else None

    def branches(self, subject: str) -> int:
        return max((one.branches for one in self.results if one.trial.subject == subject), default=0)
