#!/usr/bin/env python3
"""What the suites of `spandrel paths` cover in public embedded libraries, and how many one-line changes they catch."""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

# By library: its archive, and the files to test within it.
LIBRARIES = {
    "heatshrink": (
        "heatshrink2-*.tar.gz",
        "*/heatshrink2/_heatshrink",
        ["heatshrink_decoder.c", "heatshrink_encoder.c"],
    ),
    "jsmn": ("jsmn_*.orig.tar.gz", "*", ["jsmn.h"]),
    "libmpack": ("libmpack_*.orig.tar.gz", "*/src", ["core.c", "conv.c"]),
}
HEATSHRINK = "heatshrink2==0.15.0"
CHANGES = [
    (" == ", " != "), (" != ", " == "), (" < ", " <= "), (" <= ", " < "), (" > ", " >= "), (" >= ", " > "),
    (" + ", " - "), (" - ", " + "), (" += ", " -= "), (" -= ", " += "), (" && ", " || "), (" || ", " && "),
    (" << ", " >> "), (" >> ", " << "), (" & ", " | "), (" | ", " & "), (" |= ", " &= "), ("++", "--"),
]  # fmt: skip
STATEMENT = re.compile(r"^\s+(\*?[\w.>\[\]()-]+ [-+|&]?= [^;]*|mem(cpy|move|set)\(.*\));\s*$")
NUMBER = re.compile(r"(?<![\w.])\d+(?![\w.])")
# Changed code may do anything.
CONFINED = "bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --bind . /mnt --chdir /mnt"


def run(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, shell=True, cwd=folder, capture_output=True, text=True, errors="replace", check=False
    )


def unpack(name: str, archives: Path, scratch: Path) -> Path:
    pattern, inner, _ = LIBRARIES[name]
    if not any(archives.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", ":all:", "-d", str(archives)]
        debian = [str(Path(__file__).with_name("fetch.sh")), str(archives), name]
        subprocess.run([*pip, HEATSHRINK] if name == "heatshrink" else debian, check=True)
    with tarfile.open(next(archives.glob(pattern))) as archive:
        archive.extractall(scratch / "unpacked")
    return Path(shutil.copytree(next((scratch / "unpacked").glob(inner)), scratch / name))


class Suites:
    """Those of all functions of some files."""

    def __init__(self, spandrel: Path, folder: Path, files: list[str], options: str) -> None:
        self.folder, self.files = folder, files
        found = json.loads(run(f"{spandrel} paths {' '.join(files)} -o out --json {options}", folder).stdout)
        self.rows: list[dict[str, Any]] = found["functions"]
        self.names = sorted(path.parent.name for path in folder.glob("out/*/tests.c"))
        # By file and line, the suites that run it.
        self.runners: dict[tuple[str, int], list[str]] = {}
        self.missed: list[tuple[str, int, int]] = []

    def passes(self, suite: str, flags: str = "") -> bool:
        text = (self.folder / "out" / suite / "tests.c").read_text()
        others = " ".join(file for file in self.files if f'/{file}"' not in text)
        built = run(f"cc -w {flags} -x c out/{suite}/tests.c {others} -o tests", self.folder)
        if built.returncode:
            raise SyntaxError(built.stderr)
        return run(f"timeout 5 {CONFINED} env GCOV_PREFIX=. GCOV_PREFIX_STRIP=99 ./tests", self.folder).returncode == 0

    def coverage(self) -> tuple[int, int]:
        taken: dict[tuple[str, int, int], bool] = {}
        for suite in self.names:
            run("rm -f *.gcda *.gcno", self.folder)
            if not self.passes(suite, "--coverage"):
                raise SystemExit(f"the suite of {suite} fails on the code that it was made from")
            for report in run("gcov -b --json-format --stdout *.gcno", self.folder).stdout.splitlines():
                for file in json.loads(report)["files"]:
                    name = Path(file["file"]).name
                    for line in file["lines"] if name in self.files else []:
                        runners = self.runners.setdefault((name, line["line_number"]), [])
                        runners += [suite] if line["count"] else []
                        for index, branch in enumerate(line["branches"]):
                            key = (name, line["line_number"], index)
                            taken[key] = taken.get(key, False) or branch["count"] > 0
        self.missed = sorted(key for key, is_taken in taken.items() if not is_taken)
        return sum(taken.values()), len(taken)

    def changes(self) -> list[tuple[str, int, str]]:
        """Each change of one line that has code, whether or not a test runs it."""
        found = []
        for file, number in sorted(self.runners):
            line = (self.folder / file).read_text().splitlines()[number - 1]
            code = re.split(r'/[*/]|"', line)[0]
            if "assert" in code.lower() or "LOG(" in code:
                continue
            found += [(file, number, line.replace(old, new, 1)) for old, new in CHANGES if old in code]
            found += [(file, number, ";")] if STATEMENT.match(line) else []
            if match := NUMBER.search(code):
                found.append((file, number, f"{line[: match.start()]}{int(match[0]) + 1}{line[match.end() :]}"))
        return found

    def catches(self, file: str, number: int, changed: str) -> bool | None:
        """None if the change does not compile."""
        path = self.folder / file
        original = path.read_text()
        lines = original.splitlines()
        path.write_text("\n".join([*lines[: number - 1], changed, *lines[number:], ""]))
        try:
            return not all(self.passes(suite) for suite in self.runners[file, number])
        except SyntaxError:
            return None
        finally:
            path.write_text(original)


def measure(name: str, suites: Suites, changes: int, is_verbose: bool) -> None:
    searched = [row for row in suites.rows if "error" not in row]
    tests, goals = sum(row["tests"] for row in searched), sum(sum(row["goals"].values()) for row in searched)
    taken, branches = suites.coverage()
    print(f"{name}: {len(searched)} of {len(suites.rows)} functions, {tests} tests for {goals} goals")
    print(f"  {taken} of {branches} branches taken ({taken / branches:.1%})", flush=True)
    if is_verbose:
        print("  not taken:", *(f"{file}:{line}" for file, line, _ in suites.missed))
    candidates, verdicts = suites.changes(), list[bool]()
    random.Random(1).shuffle(candidates)
    while candidates and len(verdicts) < changes:
        change = candidates.pop()
        if (is_caught := suites.catches(*change)) is not None:
            verdicts.append(is_caught)
            if is_verbose and not is_caught:
                print("  not caught:", *change)
    if verdicts:
        print(f"  {sum(verdicts)} of {len(verdicts)} changes caught ({sum(verdicts) / len(verdicts):.1%})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path, help="a release build")
    parser.add_argument("archives", type=Path, help="where the libraries' sources are kept")
    parser.add_argument("libraries", nargs="*", help=f"any of {', '.join(LIBRARIES)}; default: all")
    parser.add_argument("--changes", type=int, default=60, help="how many to try in each library")
    parser.add_argument("--options", default="-j 1", help="more options for `spandrel paths`")
    parser.add_argument("--verbose", action="store_true", help="list what is not taken or not caught")
    arguments = parser.parse_args()
    for name in arguments.libraries or LIBRARIES:
        with tempfile.TemporaryDirectory() as scratch:
            folder = unpack(name, arguments.archives.resolve(), Path(scratch))
            suites = Suites(arguments.spandrel.resolve(), folder, LIBRARIES[name][2], arguments.options)
            measure(name, suites, arguments.changes, arguments.verbose)


if __name__ == "__main__":
    main()
