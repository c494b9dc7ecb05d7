"""Runs a second of the built-in mutator on installed programs, alone or against another build of Spandrel."""

import shlex
from pathlib import Path
from statistics import median

from launch import SEEDS, Campaign

SCRIPT = Path(__file__).resolve().with_name("parse_json.py")
# The fixed arguments, and Spandrel's options. The seeds of cut and sed bring their own arguments; the rest are stdin.
PROGRAMS = {
    "cut": ("", ""),
    "sed": ("", ""),
    "jq": (".[].id", ""),
    "sqlite3": (":memory:", ""),
    "python3": (SCRIPT.name, f"--with {shlex.quote(str(SCRIPT))}={SCRIPT.name}"),
}
RANDOM_SEEDS = (1, 2, 3)


def trial(binaries: list[Path], out: Path, cores: list[int], program: str, seed: int, seconds: int) -> list[float]:
    """The rate of each binary: at the same time if there are cores enough, which they swap from seed to seed."""
    words, options = PROGRAMS[program]
    command, options = f"/usr/bin/{program} {words}", f"--unit none -V {seconds} -s {seed} {options}"

    def start(index: int) -> Campaign:
        core = cores[(index + seed) % min(len(cores), len(binaries))]
        folder = out / f"{program}.{seed}{'.old' if index else ''}"
        return Campaign(binaries[index], folder, command, {core}, options, SEEDS / program)

    if len(cores) < len(binaries):
        return [start(index).runs_a_second() for index in range(len(binaries))]
    campaigns = [start(index) for index in range(len(binaries))]
    try:
        return [campaign.runs_a_second() for campaign in campaigns]
    finally:
        for campaign in campaigns:
            campaign.process.terminate()


def speed(spandrel: Path, out: Path, cores: list[int], programs: list[str], seconds: int, against: Path | None) -> None:
    binaries = [spandrel, against.resolve()] if against else [spandrel]
    for program in programs:
        rates = [trial(binaries, out, cores, program, seed, seconds) for seed in RANDOM_SEEDS]
        line = f"{program}: {median(rate[0] for rate in rates):,.0f} system runs a second on one core, median of 3"
        if against and not all(old for _, old in rates):
            line += f"; no ratio, since a trial of {against.name} made no run: raise --seconds"
        elif against:
            ratios = [new / old for new, old in rates]
            line += f"; {against.name} makes {median(old for _, old in rates):,.0f}"
            line += f"; {median(ratios):.2f} times, the median of {', '.join(f'{ratio:.2f}' for ratio in ratios)}"
        print(line, flush=True)
