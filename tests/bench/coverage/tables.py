"""The benchmark's figures, as Markdown."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean, median

from contenders import TOOLS
from results import Sample


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def coverage(sample: Sample) -> str:
    def cell(subject: str, tool: str) -> str:
        taken, seeds = sample.final(subject, tool), len(sample.of(subject, tool))
        return "" if taken is None else f"{100 * taken / sample.branches(subject):.1f} ({seeds})"

    rows = [["Subject", "Branches", "Seeds", *(TOOLS[tool] for tool in sample.tools)]]
    for subject in sample.subjects:
        if starts := [one.taken_by(0) for one in sample.results if one.trial.subject == subject]:
            seeds = f"{100 * median(starts) / sample.branches(subject):.1f}"
            rows.append(
                [subject, str(sample.branches(subject)), seeds, *(cell(subject, tool) for tool in sample.tools)]
            )
    return f"Branches taken after {sample.seconds} s, in % (median of so many random seeds):\n\n{table(rows)}"


def ratio(sample: Sample, subject: str, rival: str) -> float | None:
    ours, theirs = sample.final(subject, "spandrel"), sample.final(subject, rival)
    return ours / theirs if ours and theirs else None


def time_to_level(sample: Sample, subject: str) -> float | None:
    """The part of the time after which Spandrel has as many branches as AFL++ has at the end."""
    goal, curve = sample.final(subject, "afl"), sample.curve(subject, "spandrel")
    if goal is None or not curve:
        return None
    return next((moment for moment, taken in curve if taken >= goal), math.inf) / sample.seconds


def effective_lifts(sample: Sample, subjects: Sequence[str]) -> float | None:
    results = [one for subject in subjects for one in sample.of(subject, "spandrel")]
    tried = sum(one.lifts_tried for one in results)
    return sum(one.lifts_effective for one in results) / tried if tried else None


def speed(sample: Sample, subject: str, tool: str) -> float | None:
    results = sample.of(subject, tool)
    return median(one.runs / one.trial.seconds for one in results) if results else None


def shown(value: float | None, form: str) -> str:
    return "" if value is None else "never" if math.isinf(value) else format(value, form)


def comparison(sample: Sample) -> str:
    def rows() -> Iterator[list[str]]:
        speeds = [f"Runs a second: {name}" for name in ("Spandrel", "--unit none", "AFL++")]
        yield ["Subject", "Against AFL++", "Time to its end", "Against --unit none", "Effective lifts", *speeds]
        columns: list[list[float]] = [[], [], []]
        for subject in sample.subjects:
            values = [ratio(sample, subject, "afl"), time_to_level(sample, subject), ratio(sample, subject, "no-unit")]
            for column, value in zip(columns, values, strict=True):
                column.extend([] if value is None else [value])
            speeds = [shown(speed(sample, subject, tool), ".0f") for tool in ("spandrel", "no-unit", "afl")]
            yield [subject, *figures([*values, effective_lifts(sample, [subject])]), *speeds]
        averages: tuple[Callable[[list[float]], float], ...] = (geometric_mean, median, geometric_mean)
        overall = [average(column) if column else None for average, column in zip(averages, columns, strict=True)]
        yield ["all", *figures([*overall, effective_lifts(sample, sample.subjects)]), "", "", ""]

    def figures(values: Sequence[float | None]) -> list[str]:
        return list(map(shown, values, (".3f", ".2f", ".3f", ".0%")))

    return f"Spandrel's ratios (all: geometric mean of branches, median of times, all lifts):\n\n{table(list(rows()))}"
