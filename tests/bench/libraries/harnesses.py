#!/usr/bin/env python3
"""Spandrel's runs a second on harnesses as they are, against libFuzzer's, and its time to a bug by `--call` alone."""

from __future__ import annotations

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "coverage"))

import racers
import sandbox
from contenders import Trial, status_after
from race import LIBRARIES

HERE = Path(__file__).resolve().parent
BUG_CALLS = "doc = cJSON_ParseWithLength(data, size); cJSON_Delete(doc)"
BUG_SECONDS = 60


def campaign(spandrel: Path, seed: int, words: list[str | Path]) -> tuple[dict[str, Any], float]:
    """Its status, and the seconds that the whole process took."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        status = status_after(spandrel, ["-j", "1", "-s", str(seed), "-o", Path(folder) / "out", *words])
        return status, time.monotonic() - began


def compare(spandrel: Path, built: Path, seconds: int) -> str:
    def ours(flavour: str) -> float:
        status, taken = campaign(spandrel, 1, ["-V", str(seconds), "-i", built / "seeds", "--", built / flavour])
        return float(status["runs"] / taken)

    def theirs(flavour: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(built / flavour, Path(folder) / "libfuzzer")
            shutil.copytree(built / "seeds", Path(folder) / "seeds")
            haul = racers.run_libfuzzer(Trial(built.name, "libfuzzer", 1, seconds), Path(folder))
        return haul.runs / haul.seconds

    shared, plain, itself, sanitized, itself_sanitized = (
        ours("shared"),
        theirs("libfuzzer"),
        ours("libfuzzer"),
        theirs("asan"),
        ours("asan"),
    )
    cells = [f"{plain:,.0f}", f"{shared / plain:.2f}", f"{itself / plain:.2f}"]
    return " | ".join([built.name, *cells, f"{sanitized:,.0f}", f"{itself_sanitized / sanitized:.2f}"])


def cjson(builds: Path) -> Path:
    library = builds / "cjson/libcjson.so"
    if not library.exists():
        subprocess.run([HERE.parent / "fetch.sh", builds / "apt", "cjson"], check=True, stdout=sys.stderr)
        library.parent.mkdir(exist_ok=True)
        [archive] = builds.glob("apt/cjson_*.orig.tar.*")
        subprocess.run(["tar", "-xf", archive, "-C", library.parent, "--strip-components=1"], check=True)
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", library.with_name("cJSON.c"), "-o", library], check=True)
    return library


def time_to_bug(spandrel: Path, library: Path, seed: int) -> str:
    status, taken = campaign(
        spandrel, seed, ["-V", str(BUG_SECONDS), "--until-alarm", "--call", BUG_CALLS, "--", library]
    )
    found = ", ".join(alarm["summary"] for alarm in status["alarms"])
    return f"seed {seed}: {found or 'nothing'} after {taken:.1f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("builds", type=Path, help="where the libraries are built")
    parser.add_argument("--subjects", nargs="*", default=LIBRARIES, choices=LIBRARIES)
    parser.add_argument("--seconds", type=int, default=60, help="of each trial")
    parser.add_argument("--bug-trials", type=int, default=5)
    options = parser.parse_args()
    spandrel, builds = options.spandrel.resolve(), options.builds.resolve()
    if options.subjects:
        variables = {**os.environ, "FLAVOURS": "shared libfuzzer asan"}
        subprocess.run([HERE / "build.sh", builds, *options.subjects], env=variables, check=True, stdout=sys.stderr)
    # AddressSanitizer reserves terabytes. libFuzzer has a limit on memory of its own.
    del sandbox.LIMITS[resource.RLIMIT_AS]
    print(
        "| Library | libFuzzer, runs/s | Plain `.so` | libFuzzer's build | libFuzzer with ASan, runs/s | That build |"
    )
    print("|---|---|---|---|---|---|")
    for name in options.subjects:
        print(f"| {compare(spandrel, builds / name, options.seconds)} |", flush=True)
    for seed in range(1, options.bug_trials + 1):
        print(time_to_bug(spandrel, cjson(builds), seed), flush=True)


if __name__ == "__main__":
    main()
