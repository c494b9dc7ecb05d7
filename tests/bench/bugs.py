#!/usr/bin/env python3
"""Time to find five bugs in Debian 12's programs, and a second opinion on any campaign's alarms.

    bugs.py SPANDREL [--case NAME]... [--keep DIR]     search from innocent seeds
    bugs.py SPANDREL --confirm CAMPAIGN...             only confirm these campaigns' alarms

Every signal or memory alarm is run again without Spandrel, under bubblewrap: plainly, and then under valgrind.
The exit status is 1 if a bug is missed or an alarm is not confirmed.
"""

import argparse
import json
import re
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SANDBOX = "bwrap --ro-bind / / --dev /dev --tmpfs /dev/shm --setenv TMPDIR /dev/shm --unshare-all --die-with-parent"
VALGRIND_STATUS = 99
VALGRIND = [
    "valgrind",
    "-q",
    "--undef-value-errors=no",
    "--exit-on-first-error=yes",
    f"--error-exitcode={VALGRIND_STATUS}",
]
CRASHES = {signal.SIGILL, signal.SIGTRAP, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV}
RUST_PANIC_STATUS = 101
HANG_SECONDS = 5
CONFIRM_SECONDS = 120
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Test:
    args: tuple[str, ...]
    stdin: bytes

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "args").write_text("".join(f"{arg}\n" for arg in self.args))
        (folder / "stdin").write_bytes(self.stdin)


@dataclass(frozen=True)
class Case:
    program: str
    seeds: tuple[Test, ...]
    failing: Test
    kind: str
    # What report.txt says of this bug and of no other.
    mark: str


LETTERS = b"abcdefghij" * 20
LINES = b"one\ntwo\nthree\n"
PHOTO = (Path(__file__).resolve().parents[1] / "subjects/seeds/jhead/photo.jpg").read_bytes()
# The count of the numbers in its latitude.
COUNT_AT = 0x9C
CASES = (
    Case(
        "unexpand",
        (Test(("-t", "3,6"), b"a\tb   c\n\t      d  e\n"),),
        Test(("-t", "3,+6"), b"\t      "),
        "memory",
        r"wrote past the end of a \d+-byte",
    ),
    Case(
        "od",
        (Test(("-N", "64", "-S", "4"), LETTERS),),
        Test(("-N100", "-S1"), LETTERS),
        "memory",
        r"wrote past the end of a \d+-byte",
    ),
    # A test with a long number may only have asked for a lot of work.
    Case("pr", (Test(("-d", "-l", "20"), LINES),), Test(("-dl1",), LINES), "hang", r"Command: (?!.*\d{6})"),
    Case(
        "jq",
        (Test(('strftime("%Y")',), b"0\n"), Test(("[.] + []",), b"0\n")),
        Test(("strftime([])",), b"0\n"),
        "signal",
        r"(?s)Command: [^\n]*strf.*jv_string_value: Assertion",
    ),
    Case(
        "jhead",
        (Test(("-v", "/dev/stdin"), PHOTO),),
        Test(("-v", "/dev/stdin"), PHOTO[:COUNT_AT] + b"\4" + PHOTO[COUNT_AT + 1 :]),
        "memory",
        r"read past the end of a \d+-byte",
    ),
)


def confined(command: Sequence[str], seconds: int, stdin: bytes = b"", mounts: Sequence[str] = ()) -> int | None:
    """The exit status, as a shell gives it, or None if the time ran out."""
    try:
        return subprocess.run(
            [*SANDBOX.split(), *mounts, *command],
            input=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=seconds,
            check=False,
        ).returncode
    except subprocess.TimeoutExpired:
        return None


def is_crash(status: int | None) -> bool:
    return status is not None and (status - 128 in CRASHES or status == RUST_PANIC_STATUS)


def still_fails(case: Case) -> bool:
    if shutil.which(case.program) is None:
        return False
    command, stdin = [case.program, *case.failing.args], case.failing.stdin
    if case.kind == "hang":
        return confined(command, HANG_SECONDS, stdin) is None
    if case.kind == "memory":
        return confined([*VALGRIND, *command], CONFIRM_SECONDS, stdin) == VALGRIND_STATUS
    return is_crash(confined(command, CONFIRM_SECONDS, stdin))


def status_of(spandrel: Path, campaign: Path) -> tuple[int, list[dict[str, str]]]:
    """The number of runs, and the alarms."""
    answer = subprocess.run([spandrel, "status", campaign, "--json"], stdout=subprocess.PIPE, check=False)
    if answer.returncode != 0:
        sys.exit(f"cannot read the campaign in {campaign}")
    status = json.loads(answer.stdout)
    return int(status["runs"]), status["alarms"]


def run_alarm(folder: Path, wrapper: Sequence[str] = ()) -> int | None:
    """On a copy of its folder, since a program may fail only on an input that it can write to."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, symlinks=True, dirs_exist_ok=True)
        return confined(["sh", str(folder / "run.sh"), *wrapper], CONFIRM_SECONDS, mounts=["--bind", copy, str(folder)])


def false_alarms(spandrel: Path, campaign: Path) -> int:
    count = 0
    for alarm in status_of(spandrel, campaign)[1]:
        folder = (campaign / alarm["test"]).resolve()
        if alarm["kind"] == "hang":
            verdict = "not judged"
        elif is_crash(run_alarm(folder)):
            verdict = "confirmed by a plain run"
        elif run_alarm(folder, VALGRIND) == VALGRIND_STATUS:
            verdict = "confirmed by valgrind"
        else:
            verdict = "NOT CONFIRMED"
            count += 1
        print(f"  {campaign / alarm['test']}: {alarm['summary']!a}: {verdict}", flush=True)
    return count


def is_found(case: Case, campaign: Path) -> bool:
    reports = (path.read_text() for path in campaign.glob("alarms/[!.]*/report.txt"))
    return any(re.search(case.mark, text) and text.splitlines()[-1].split()[0] == case.kind for text in reports)


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def search(spandrel: Path, case: Case, folder: Path, options: Sequence[str]) -> bool:
    """Runs a campaign until the case's own failure is an alarm. Other alarms do not stop it."""
    for number, seed in enumerate(case.seeds):
        seed.write(folder / "seeds" / str(number))
    campaign = folder / "campaign"
    command = [str(spandrel), "run", "-i", str(folder / "seeds"), "-o", str(campaign), *options, "--", case.program]
    began, spent_before = time.monotonic(), processor_seconds()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not is_found(case, campaign):
            time.sleep(POLL_SECONDS)
        seconds = time.monotonic() - began
        process.terminate()
        errors = process.communicate()[1]
    if process.returncode == 2:
        sys.exit(errors)
    spent, found = processor_seconds() - spent_before, is_found(case, campaign)
    runs = status_of(spandrel, campaign)[0]
    print(f"{case.program}: {'found' if found else 'MISSED'} after {seconds:.1f} s, {spent:.1f} s of CPU, {runs} runs")
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("--confirm", type=Path, nargs="+", metavar="CAMPAIGN")
    parser.add_argument("--case", action="append", choices=[case.program for case in CASES])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the campaigns")
    parser.add_argument("--seconds", default="300")
    parser.add_argument("--jobs", default="2")
    parser.add_argument("--seed", default="1")
    arguments = parser.parse_args()
    spandrel = arguments.spandrel.resolve()
    if shutil.which("valgrind") is None or shutil.which("bwrap") is None or confined(["true"], CONFIRM_SECONDS) != 0:
        parser.error("this needs valgrind, and a bubblewrap that may create namespaces")
    if arguments.confirm:
        return int(sum(false_alarms(spandrel, campaign) for campaign in arguments.confirm) > 0)
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists; name a new folder")

    options = ["-V", arguments.seconds, "-j", arguments.jobs, "-s", arguments.seed]
    faults = 0
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            if arguments.case and case.program not in arguments.case:
                continue
            if not still_fails(case):
                print(f"{case.program}: skipped, since it is not installed or its failing input no longer fails")
                continue
            folder = (arguments.keep or Path(scratch)) / case.program
            faults += not search(spandrel, case, folder, options)
            faults += false_alarms(spandrel, folder / "campaign")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
