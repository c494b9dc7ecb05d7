"""The race's figures, as Markdown."""

from __future__ import annotations

from collections.abc import Callable
from statistics import geometric_mean, median

from racers import PEERS, TOOLS
from scores import Score
from tables import shown, table


def medians(scores: list[Score], subject: str, figure: Callable[[Score], float]) -> dict[str, float]:
    """For each tool that has run on the library."""
    own = [one for one in scores if one.trial.subject == subject]
    tools = {one.trial.tool for one in own}
    return {tool: median(figure(one) for one in own if one.trial.tool == tool) for tool in tools}


def against_faster_peer(speeds: dict[str, float]) -> float | None:
    ours, theirs = speeds.get("no-unit"), max(speeds.get(peer, 0) for peer in PEERS)
    return ours / theirs if ours and theirs else None


def describe(scores: list[Score]) -> str:
    tools = [tool for tool in TOOLS if any(one.trial.tool == tool for one in scores)]

    def heads(figure: str) -> list[str]:
        return [f"{figure}: {TOOLS[tool]}" for tool in tools]

    def cells(figures: dict[str, float]) -> list[str]:
        return [shown(figures.get(tool), ",.0f") for tool in tools]

    rows = [["Library", *heads("Runs a second"), "`--unit none` against the faster peer", *heads("Branches")]]
    ratios = []
    for subject in dict.fromkeys(one.trial.subject for one in scores):
        speeds = medians(scores, subject, lambda one: one.runs_a_second)
        taken = medians(scores, subject, lambda one: one.taken)
        if ratio := against_faster_peer(speeds):
            ratios.append(ratio)
        rows.append([subject, *cells(speeds), shown(ratio, ".2f"), *cells(taken)])
    rows.append(["geometric mean", *cells({}), shown(geometric_mean(ratios) if ratios else None, ".2f"), *cells({})])
    return f"Medians over random seeds, of {len(scores)} trials of {scores[0].trial.seconds} s:\n\n{table(rows)}\n"
