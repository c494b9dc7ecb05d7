"""Runs each tool on a subject, and collects its tests with the times at which they were found."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sandbox
from system_tests import SEEDS, SystemTest, seeds_of, split_arguments

TOOLS = {
    "spandrel": "Spandrel",
    "afl": "AFL++ with CmpLog",
    "no-unit": "Spandrel, --unit none",
    "radamsa": "Radamsa alone",
    "radamsa-symbolic": "Radamsa, --unit symbolic",
    "radamsa-fuzz": "Radamsa, --unit fuzz",
}
UNITS = {
    "spandrel": "both",
    "no-unit": "none",
    "radamsa": "none",
    "radamsa-symbolic": "symbolic",
    "radamsa-fuzz": "fuzz",
}

# As in afl_main.c.
SEPARATOR = b"\xfe\xed\xfa\xce"
MAX_INPUT = 1 << 16

AFL_TIMEOUT_MS = "100"
AFL_VARIABLES = {
    "SUBJECT_WORKDIR": "/tmp/work",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
    "AFL_SKIP_CPUFREQ": "1",
    "AFL_NO_AFFINITY": "1",
    "AFL_NO_UI": "1",
    "AFL_TMPDIR": "/tmp",
    "AFL_HANG_TMOUT": AFL_TIMEOUT_MS,  # or each new hang is run again for a whole second
}


@dataclass(frozen=True)
class Trial:
    subject: str
    tool: str
    seed: int
    seconds: int

    @property
    def name(self) -> str:
        return f"{self.subject}-{self.tool}-{self.seed}-{self.seconds}s"


@dataclass(frozen=True)
class Harvest:
    tests: list[tuple[float, SystemTest]]
    runs: int
    lifts_tried: int = 0
    lifts_effective: int = 0


def run(trial: Trial, builds: Path, spandrel: Path, campaigns: Path) -> Harvest:
    out = campaigns / trial.name
    return run_afl(trial, builds) if trial.tool == "afl" else run_spandrel(trial, builds, spandrel, out)


def build_radamsa(builds: Path) -> None:
    if (builds / "radamsa").exists():
        return
    packages = builds / "pyradamsa"
    subprocess.run(["python3", "-m", "venv", packages], check=True)
    subprocess.run([packages / "bin/pip", "install", "--quiet", "pyradamsa==0.1.1"], check=True)
    library = next(packages.glob("lib/*/site-packages/pyradamsa/lib/libradamsa*.so"))
    source = Path(__file__).with_name("radamsa.c")
    subprocess.run(["cc", "-O2", source, library, "-o", builds / "radamsa"], check=True)


def status_after(spandrel: Path, options: list[str | Path]) -> dict[str, Any]:
    """Runs a campaign to its end. Alarms and unjudged failures are results, not errors."""
    command = [spandrel, "run", "--json", *options]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if ended.returncode not in (0, 1, 3):
        raise RuntimeError(f"spandrel failed: {(ended.stderr + ended.stdout)[-2000:].decode(errors='replace')}")
    status: dict[str, Any] = json.loads(ended.stdout)
    return status


def run_spandrel(trial: Trial, builds: Path, spandrel: Path, out: Path) -> Harvest:
    system = f"exec:exec {shlex.quote(str(builds / 'radamsa'))}" if trial.tool.startswith("radamsa") else "mutate"
    options = f"-j 1 -s {trial.seed} -V {trial.seconds} --env LC_ALL=C --unit {UNITS[trial.tool]}".split()
    shutil.rmtree(out, ignore_errors=True)
    began = time.time()
    places = ["-i", str(SEEDS / trial.subject), "-o", str(out), "--", str(builds / "plain" / trial.subject)]
    status = status_after(spandrel, [*options, "--system", system, *places])
    # A test counts from when its folder is written, up to a second after it was found.
    tests = [(folder.stat().st_mtime - began, SystemTest.load(folder)) for folder in sorted(out.glob("tests/*"))]
    return Harvest(tests, status["runs"], status["lifts"]["tried"], status["lifts"]["effective"])


def pack(test: SystemTest) -> bytes:
    files = (os.fsencode(name) + b"\n" + content for name, content in test.files)
    return SEPARATOR.join([b"".join(arg + b"\n" for arg in test.args), test.stdin, *files])


def unpack(flat: bytes) -> SystemTest:
    """Reads a flat input exactly as afl_main.c does."""
    args, stdin, *sections = [*flat[:MAX_INPUT].split(SEPARATOR), b""]
    files = {}
    for section in sections:
        name, newline, content = section.partition(b"\n")
        if newline and name not in (b"", b".", b"..") and b"/" not in name and b"\0" not in name and len(name) <= 255:
            files[os.fsdecode(name)] = content
    return SystemTest(split_arguments(args), stdin, tuple(files.items()))


def run_afl(trial: Trial, builds: Path) -> Harvest:
    with sandbox.stage() as root:
        for folder in ("afl", "cmplog"):
            (root / "in" / folder).mkdir()
            shutil.copy(builds / folder / trial.subject, root / "in" / folder)
        (root / "in/seeds").mkdir()
        for number, seed in enumerate(seeds_of(trial.subject)):
            (root / "in/seeds" / str(number)).write_bytes(pack(seed))
        command = (
            f"afl-fuzz -i /in/seeds -o /out -V {trial.seconds} -s {trial.seed} -t {AFL_TIMEOUT_MS} -G {MAX_INPUT}"
            f" -c /in/cmplog/{trial.subject} -- /in/afl/{trial.subject}"
        )
        sandbox.run(root, command.split(), AFL_VARIABLES)
        node = root / "out/default"
        entries = sorted(node.glob("queue/id:*"))
        tests = [(number_after("time:", entry.name) / 1000, unpack(entry.read_bytes())) for entry in entries]
        return Harvest(tests, number_after(r"execs_done\s*: ", (node / "fuzzer_stats").read_text()))


def number_after(pattern: str, text: str) -> int:
    match = re.search(pattern + r"(\d+)", text)
    if match is None:
        raise RuntimeError(f"AFL++ wrote no `{pattern}` in: {text[:200]}")
    return int(match[1])
