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


def better_peer(figures: dict[str, float]) -> float:
    return max(figures.get(peer, 0) for peer in PEERS)


def ratio(ours: float | None, theirs: float | None) -> float | None:
    return ours / theirs if ours and theirs else None


def mean_of(ratios: list[float | None]) -> float | None:
    known = [one for one in ratios if one]
    return geometric_mean(known) if known else None


def effective_lifts(scores: list[Score]) -> float | None:
    lifts = [one.status["lifts"] for one in scores if one.status]
    return ratio(sum(one["effective"] for one in lifts), sum(one["tried"] for one in lifts))


def speeds(scores: list[Score], subjects: list[str], tools: list[str]) -> str:
    rows = [["Runs a second", *(TOOLS[tool] for tool in tools), "`--unit none` against the faster peer"]]
    ratios = []
    for subject in subjects:
        rates = medians(scores, subject, lambda one: one.runs_a_second)
        ratios.append(ratio(rates.get("no-unit"), better_peer(rates)))
        rows.append([subject, *(shown(rates.get(tool), ",.0f") for tool in tools), shown(ratios[-1], ".2f")])
    return table([*rows, ["geometric mean", *("" for _ in tools), shown(mean_of(ratios), ".2f")]])


def branches(scores: list[Score], subjects: list[str], tools: list[str]) -> str:
    heads = ["Against the better peer", "Against `--unit none`", "Seconds to that peer's end", "Effective lifts"]
    rows = [["Branches", *(TOOLS[tool] for tool in tools), *heads]]
    ratios = []
    for subject in subjects:
        taken = medians(scores, subject, lambda one: one.taken)
        ours = [one for one in scores if (one.trial.subject, one.trial.tool) == (subject, "spandrel")]
        ratios.append([ratio(taken.get("spandrel"), rival) for rival in (better_peer(taken), taken.get("no-unit"))])
        time = median(one.time_to(better_peer(taken)) for one in ours) if ratios[-1][0] else None
        figures = [*(shown(one, ".3f") for one in ratios[-1]), shown(time, ".0f"), shown(effective_lifts(ours), ".0%")]
        rows.append([subject, *(shown(taken.get(tool), ",.0f") for tool in tools), *figures])
    means = [shown(mean_of(list(column)), ".3f") for column in zip(*ratios, strict=True)]
    return table([*rows, ["all", *("" for _ in tools), *means, "", shown(effective_lifts(scores), ".0%")]])


def describe(scores: list[Score]) -> str:
    tools = [tool for tool in TOOLS if any(one.trial.tool == tool for one in scores)]
    subjects = list(dict.fromkeys(one.trial.subject for one in scores))
    title = f"Medians over random seeds, of {len(scores)} trials of {scores[0].trial.seconds} s:"
    return f"{title}\n\n{speeds(scores, subjects, tools)}\n\n{branches(scores, subjects, tools)}\n"
