"""Which branches other tools take and Spandrel does not: the place to start tuning."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from contenders import TOOLS, Trial
from judge import Branch
from results import Sample


def file_of(folder: Path, trial: Trial) -> Path:
    return folder / "taken" / f"{trial.name}.json"


def save(folder: Path, trial: Trial, branches: dict[Branch, bool]) -> None:
    file_of(folder, trial).parent.mkdir(exist_ok=True)
    file_of(folder, trial).write_text(json.dumps([branch for branch, is_taken in branches.items() if is_taken]))


def taken(folder: Path, trials: Iterable[Trial]) -> set[Branch]:
    files = (file_of(folder, trial) for trial in trials)
    return {tuple(branch) for file in files if file.exists() for branch in json.loads(file.read_text())}


def describe(folder: Path, sample: Sample) -> Iterator[str]:
    """Over all seeds, and each trial to its end."""
    for subject in sample.subjects:
        by_tool = {tool: taken(folder, (one.trial for one in sample.of(subject, tool))) for tool in sample.tools}
        ours = by_tool.pop("spandrel", set())
        for tool, theirs in by_tool.items():
            if not ours or not theirs:
                yield f"{subject}: {TOOLS[tool] if ours else 'Spandrel'} has no trial whose branches were kept"
                continue
            yield f"{subject}: {TOOLS[tool]} alone takes {len(theirs - ours)} branches, Spandrel alone {len(ours - theirs)}"
            lines = defaultdict(list)
            for source, line, function, _ in sorted(theirs - ours):
                lines[f"{Path(source).name} {function}"].append(str(line))
            yield from (f"  {place}: {' '.join(numbers)}" for place, numbers in lines.items())
