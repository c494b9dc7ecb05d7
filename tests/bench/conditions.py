#!/usr/bin/env python3
"""The MC/DC that `spandrel paths` reports for each function of a file, beside what clang measures of its tests."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

CONDITIONS = Path(__file__).resolve().parents[1] / "paths" / "programs" / "conditions.c"
MEASURE = """rm -f *.profraw && clang-19 -w -fprofile-instr-generate -fcoverage-mapping -fcoverage-mcdc out/{}/tests.c &&
    bwrap --ro-bind / / --dev /dev --proc /proc --unshare-all --die-with-parent --bind . /mnt --chdir /mnt \\
        env LLVM_PROFILE_FILE=%m.profraw ./a.out >/dev/null &&
    llvm-profdata-19 merge *.profraw -o all && llvm-cov-19 export a.out -instr-profile all"""


def clang_count(function: str, folder: str) -> tuple[int, int]:
    """The conditions that are covered, and all."""
    export = json.loads(subprocess.check_output(MEASURE.format(function), shell=True, cwd=folder))
    own = [found for found in export["data"][0]["functions"] if found["name"].split(":")[-1] == function]
    covered = [is_covered for found in own for decision in found["mcdc_records"] for is_covered in decision[-1]]
    return sum(covered), len(covered)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path, help="a release build")
    parser.add_argument("file", type=Path, nargs="?", default=CONDITIONS, help="a C file that needs no other")
    arguments = parser.parse_args()
    command = [arguments.spandrel.resolve(), "paths", arguments.file.resolve(), "--goal=mcdc", "-oout", "-j1", "--json"]
    with tempfile.TemporaryDirectory() as folder:
        rows = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout)["functions"]
        ours = {
            row["function"]: (row["conditions"]["covered"], sum(row["conditions"].values()))
            for row in rows
            if "error" not in row
        }
        theirs = {function: clang_count(function, folder) for function in ours}
    different = [function for function in ours if ours[function] != theirs[function]]
    for function in different:
        print("{}: {} of {} conditions, and by clang {} of {}".format(function, *ours[function], *theirs[function]))
    covered, conditions = map(sum, zip(*ours.values(), strict=True))
    print(f"{len(ours) - len(different)} of {len(ours)} functions agree; {covered} of {conditions} conditions covered")


if __name__ == "__main__":
    main()
