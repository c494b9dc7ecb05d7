"""The time to cover ten functions of sed and bc, with and without --focus.

Usage: focus.py SPANDREL SUBJECTS

SUBJECTS holds sed and bc with symbols, as `make bench` leaves them in target/subjects/plain.
The seeds enter none of the functions. Each gets one campaign
with a focus on it; one campaign without a focus serves all five of a program. All have one worker, and together they
take at most 6 minutes. A function is covered once a test has entered it, and the time is when that test was written.
"""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SEEDS = Path(__file__).resolve().parent.parent / "subjects/seeds"
FUNCTIONS = {
    "sed": ["read_label", "read_text", "get_openfile", "debug_print_addr", "dump_append_queue"],
    "bc": ["store_array", "decr_var", "incr_array", "bc_raise", "bc_sqrt"],
}
SECONDS = 12
ROUNDS = 2


def spandrel(*words: str | Path) -> Any:
    ended = subprocess.run([sys.argv[1], "--json", *words], capture_output=True, text=True, check=False)
    if ended.returncode not in (0, 1, 3):
        sys.exit(ended.stdout + ended.stderr)
    return json.loads(ended.stdout)


def measure(program: Path, functions: list[str], seed: int, *, focused: bool) -> dict[str, tuple[float, int]]:
    """For each function, the seconds until it was entered and the blocks covered in the end."""
    focus = [f"--focus={function}" for function in functions]
    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder), time.time()
        options = ["-i", str(SEEDS / program.name), "-j1", f"-s{seed}", f"-V{SECONDS}", *(focus if focused else [])]
        status = spandrel("run", "-o", out, *options, "--", program)
        written = {f"tests/{test.name}": test.stat().st_mtime - began for test in out.glob("tests/*")}
        # With its runs used up, the campaign only takes on the focus and reports on it.
        status = spandrel("resume", out, f"-E{status['runs']}", *focus)
    return {
        one["name"]: (min((written[test] for test in one["tests"]), default=math.inf), one["covered"])
        for one in status["focus"]["functions"]
    }


def cell(results: list[tuple[float, int]]) -> str:
    times = ", ".join(f"{seconds:.1f}" if seconds < math.inf else f"over {SECONDS}" for seconds, _ in results)
    return f"{times} | {statistics.mean(blocks for _, blocks in results):.0f}"


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    subjects = Path(sys.argv[2])
    print("| Function | Seconds with focus | Blocks | Seconds without | Blocks |\n|---|---|---|---|---|")
    for name, functions in FUNCTIONS.items():
        plain = [measure(subjects / name, functions, seed, focused=False) for seed in range(ROUNDS)]
        for function in functions:
            focused = [measure(subjects / name, [function], seed, focused=True)[function] for seed in range(ROUNDS)]
            print(f"| {name} `{function}` | {cell(focused)} | {cell([one[function] for one in plain])} |", flush=True)


if __name__ == "__main__":
    main()
