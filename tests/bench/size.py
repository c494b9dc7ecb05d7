#!/usr/bin/env python3
"""Start-up time, memory and unknown instructions of campaigns on large installed programs, by the size of the seed.

Each campaign has a worker for every core that this script may use. The start is a whole campaign of one run.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

from launch import Campaign
from processes import family, megabytes

# The seed's size, and the options. Without the mutator, a short campaign has many more units to count.
SETTINGS = {"small": (0, ""), "units": (0, "--system none"), "128K": (128 << 10, ""), "1M": (1 << 20, "")}
COLUMNS = (
    "Program",
    "Seed",
    "Start, s",
    "Peak memory, MB",
    "A run of the seed, ms",
    "System runs",
    "Longest exploration, s",
    "Unit runs",
    "Ended on an unknown instruction",
)


def text(head: str, record: str, tail: str) -> Callable[[int], bytes]:
    """Seeds of numbered records, as many as fit a size."""

    def of_size(size: int) -> bytes:
        count = max(1, size // len(record.replace("#", "100000")))
        return "".join([head, *(record.replace("#", str(100000 + number)) for number in range(count)), tail]).encode()

    return of_size


def executable(size: int) -> bytes:
    """The installed program whose size is nearest."""
    programs = (path for path in sorted(Path("/usr/bin").iterdir()) if path.is_file() and os.access(path, os.R_OK))
    contents = map(Path.read_bytes, sorted(programs, key=lambda path: abs(path.stat().st_size - size)))
    return next(content for content in contents if content.startswith(b"\x7fELF"))


SUBJECTS: dict[str, tuple[str, Callable[[int], bytes]]] = {
    "sqlite3": (
        ":memory:",
        text("CREATE TABLE t(a, b);\n", "INSERT INTO t VALUES(#, 'n#');\n", "SELECT avg(a), max(b) FROM t;\n"),
    ),
    "jq": (".[].id", text("[", '{"id": #.5, "tags": ["n#", null]},\n', "{}]\n")),
    "xmllint": ("@@", text('<?xml version="1.0"?>\n<list>\n', '<item id="#">n# &amp; more</item>\n', "</list>\n")),
    "readelf": ("-a @@", executable),
    "python3": ("@@", text("total = 0\n", 'total += len("n#") * # / 7\n', "print(total)\n")),
}


def measure(spandrel: Path, folder: Path, command: str, seed: bytes, options: str) -> list[str]:
    folder.mkdir(parents=True)
    (folder / "seed").write_bytes(seed)
    cores = os.sched_getaffinity(0)

    began = time.monotonic()
    Campaign(spandrel, folder / "start", command, cores, "-E 1", folder / "seed").status()
    start = time.monotonic() - began

    campaign, peak = Campaign(spandrel, folder / "out", command, cores, options, folder / "seed"), 0.0
    while campaign.process.poll() is None:
        peak = max(peak, sum(map(megabytes, family(campaign.process.pid))))
        time.sleep(0.2)
    status = campaign.status()
    seed_micros = campaign.events("--kind", "survey")[0].get("micros")
    longest = max((event["micros"] for event in campaign.events("--kind", "exploration")), default=None)
    unknown = sum(count for reason, count in status["dropped"].items() if "unknown instruction" in reason)
    return [
        f"{start:.2f}",
        f"{peak:.0f}",
        f"{seed_micros / 1e3:.1f}" if seed_micros else "timed out",
        f"{status['runs']:,}",
        "none ended" if longest is None else f"{longest / 1e6:.2f}",
        f"{status['unit_runs']:,}",
        f"{unknown:,} ({unknown / max(1, status['unit_runs']):.2%})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("out", type=Path, help="where the campaigns are kept")
    parser.add_argument("--seconds", type=int, default=20, help="the length of each campaign (default: 20)")
    parser.add_argument("--programs", nargs="+", choices=SUBJECTS, default=SUBJECTS)
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for program in arguments.programs:
        words, seed_of = SUBJECTS[program]
        for setting in arguments.settings:
            size, options = SETTINGS[setting]
            folder, command, seed = arguments.out / f"{program}.{setting}", f"/usr/bin/{program} {words}", seed_of(size)
            cells = measure(
                arguments.spandrel.resolve(), folder, command, seed, f"-V {arguments.seconds} -s 1 {options}"
            )
            print("|", " | ".join([f"{program} {options}".strip(), f"{len(seed):,} bytes", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
