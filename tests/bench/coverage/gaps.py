"""Which branches other tools take and Spandrel does not: the place to start tuning."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from contenders import Trial
from judge import Branch


def file_of(folder: Path, trial: Trial) -> Path:
    return folder / "taken" / f"{trial.name}.json"


def save(folder: Path, trial: Trial, branches: dict[Branch, bool]) -> None:
    file_of(folder, trial).parent.mkdir(exist_ok=True)
    file_of(folder, trial).write_text(json.dumps([branch for branch, is_taken in branches.items() if is_taken]))


def taken(folder: Path, trials: Iterable[Trial]) -> set[Branch]:
    files = (file_of(folder, trial) for trial in trials)
    return {tuple(branch) for file in files if file.exists() for branch in json.loads(file.read_text())}


def describe(folder: Path, trials: list[Trial], names: dict[str, str]) -> Iterator[str]:
    """Over all seeds, and each trial to its end."""
    for subject in dict.fromkeys(trial.subject for trial in trials):
        own = [trial for trial in trials if trial.subject == subject]
        by_tool = {trial.tool: taken(folder, (one for one in own if one.tool == trial.tool)) for trial in own}
        ours = by_tool.pop("spandrel", set())
        for tool, theirs in by_tool.items():
            if not ours or not theirs:
                yield f"{subject}: {names[tool] if ours else 'Spandrel'} has no trial whose branches were kept"
                continue
            yield f"{subject}: {names[tool]} alone takes {len(theirs - ours)} branches, Spandrel alone {len(ours - theirs)}"
            lines = defaultdict(list)
            for source, line, function, _ in sorted(theirs - ours):
                lines[f"{Path(source).name} {function}"].append(str(line))
            yield from (f"  {place}: {' '.join(numbers)}" for place, numbers in lines.items())
