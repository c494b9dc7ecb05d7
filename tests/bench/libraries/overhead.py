#!/usr/bin/env python3
"""What a quick run of each library's seed costs, beyond a bare loop over its harness."""

import argparse
import os
import re
import subprocess
from pathlib import Path
from statistics import median

LIBRARIES = ("yaml", "png", "lcms", "mujs")
TRIALS = 3


def microseconds(command: list[str | Path], seed: Path, pattern: str) -> float:
    printed = subprocess.run(command, input=seed.read_bytes(), stdout=subprocess.PIPE, check=True).stdout.decode()
    return 1e6 / float(re.findall(pattern, printed)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_rate", type=Path, help="the tracer's example of that name")
    parser.add_argument("builds", type=Path, help="where the libraries are built")
    arguments = parser.parse_args()
    subprocess.run([Path(__file__).with_name("build.sh"), arguments.builds, *LIBRARIES], check=True)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    print("| Library | Bare loop, µs | Quick run, µs | Beyond the loop, µs | Ratio |\n|---|---|---|---|---|")
    for name in LIBRARIES:
        built = arguments.builds.resolve() / name
        [seed] = (built / "seeds").iterdir()
        pairs = [
            (
                microseconds([built / "loop"], seed, r"\d+"),
                microseconds([arguments.run_rate, seed, built / "plain", "@@"], seed, r"quick: *(\d+)"),
            )
            for _ in range(TRIALS)
        ]
        bare, quick = (median(times) for times in zip(*pairs, strict=True))
        print(f"| {name} | {bare:.1f} | {quick:.1f} | {quick - bare:.1f} | {quick / bare:.2f} |", flush=True)


if __name__ == "__main__":
    main()
