#!/usr/bin/env python3
"""Figures of whole campaigns on installed programs: speed, the bridge alone, endurance and scaling."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from endurance import endurance
from launch import SEEDS, Campaign
from speed import PROGRAMS, speed


def bridge(spandrel: Path, out: Path, cores: list[int]) -> None:
    for program in ("cut", "paste", "tac", "sed", "b2sum"):
        status = Campaign(spandrel, out / program, program, {cores[0]}, "--system none -V 20 -s 1").status()
        lifts, blocks = status["lifts"], status["blocks"]
        print(
            f"{program}: {lifts['effective']} effective lifts of {lifts['tried']}; "
            f"{blocks['covered']} blocks, {blocks['covered'] / blocks['seeds']:.2f} times the seeds'"
        )


def scaling(spandrel: Path, out: Path, cores: list[int], programs: list[str], seconds: int) -> None:
    for program in programs:
        words, options = PROGRAMS[program]
        start = partial(Campaign, spandrel, program=f"/usr/bin/{program} {words}", seeds=SEEDS / program)
        ratios = []
        for seed in (1, 2, 3):
            name, given = f"{program}.{seed}", f"-V {seconds} -s {seed} {options}"
            apart = [start(out / f"{name}.{core}", cores={core}, options=given) for core in cores[:2]]
            independent = sum(campaign.runs_a_second() for campaign in apart)
            ratios.append(start(out / name, cores=set(cores[:2]), options=given).runs_a_second() / independent)
        each = ", ".join(f"{ratio:.0%}" for ratio in ratios)
        print(f"{program}: two workers reach {statistics.median(ratios):.0%} of two campaigns, of {each}", flush=True)


def coordinator(spandrel: Path, out: Path, cores: list[int]) -> None:
    for workers in (1, 16):
        campaign = Campaign(spandrel, out / str(workers), "sed", {cores[0]}, f"-V 21 -s 1 -j {workers}")
        time.sleep(20)
        seconds = campaign.coordinator_seconds()
        records = campaign.events()[-1]["record"]
        campaign.status()
        print(f"{workers} workers on one core: {records} records, {1e6 * seconds / records:.0f} µs of its CPU for each")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("out", type=Path, help="where the campaigns are kept, in a new folder for each figure")
    parser.add_argument("figures", nargs="+", choices=("speed", "bridge", "endurance", "scaling", "coordinator"))
    group = parser.add_argument_group("speed and scaling")
    group.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    group.add_argument("--seconds", type=int, default=15, help="of each trial (default: 15)")
    group.add_argument("--against", type=Path, metavar="OLD_BINARY", help="pair each trial with one of this build")
    group = parser.add_argument_group("endurance")
    group.add_argument("--minutes", type=float, default=60, help="of the campaign (default: 60)")
    arguments = parser.parse_args()
    if arguments.seconds <= 0 or arguments.minutes <= 0:
        parser.error("--seconds and --minutes must be above 0")
    for binary in (arguments.spandrel, arguments.against):
        if binary and not binary.is_file():
            parser.error(f"{binary} does not exist")
    figures: dict[str, Callable[[Path, Path, list[int]], None]] = {
        "speed": partial(speed, programs=arguments.programs, seconds=arguments.seconds, against=arguments.against),
        "bridge": bridge,
        "endurance": partial(endurance, minutes=arguments.minutes),
        "scaling": partial(scaling, programs=arguments.programs, seconds=arguments.seconds),
        "coordinator": coordinator,
    }
    for name in arguments.figures:
        (arguments.out / name).mkdir(parents=True)
        figures[name](arguments.spandrel.resolve(), arguments.out / name, sorted(os.sched_getaffinity(0)))


if __name__ == "__main__":
    main()
