"""One-line changes, drawn at random among the lines that a campaign covers."""

import json
import random
import re
import subprocess
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from builds import Subject, link

COVERING_OPTIONS = "-s 1 -j 1 -E 300000 -V 60 --unit none"
# The usual operators of mutation testing: each pattern, and what takes its place.
OPERATORS = {
    r"(?<= )<(?= )": "<=",
    r"(?<= )<=(?= )": "<",
    r"(?<= )>(?= )": ">=",
    r"(?<= )>=(?= )": ">",
    r"==": "!=",
    r"!=": "==",
    r"&&": "||",
    r"\|\|": "&&",
    r"(?<= )\+(?==? )": "-",
    r"(?<= )-(?==? )": "+",
    r"(?<![\w.\\])(\d+)(?![\w.])": r"(\1 + 1)",
    r"('[^'\\]')": r"(\1 + 1)",
}
TEXT = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*|//.*|(?<=\')[^\'](?=\')')


@dataclass(frozen=True)
class Change:
    file: str
    line: int
    before: str
    after: str
    program: str


def covered_lines(spandrel: Path, root: Path, subject: Subject) -> list[tuple[Path, int]]:
    campaign, report = root / subject.name / "covering", root / subject.name / "covering.info"
    if not report.exists():
        options = ["-o", str(campaign), "-i", str(subject.seeds), *COVERING_OPTIONS.split()]
        subprocess.run([spandrel, "run", *options, "--", subject.build(root, "-O0")], capture_output=True)
        subprocess.run([spandrel, "report", campaign, "--format", "lcov", "-o", report], check=True)
    lines, source = [], Path()
    for record in report.read_text().splitlines():
        kind, _, value = record.partition(":")
        if kind == "SF":
            source = Path(value)
        elif kind == "DA" and not value.endswith(",0"):
            lines.append((source, int(value.split(",")[0])))
    own = subject.files(root)
    return sorted(place for place in lines if place[0] in own)


def edits(line: str) -> Iterator[str]:
    quoted = [match.span() for match in TEXT.finditer(line)]
    for pattern, replacement in OPERATORS.items():
        for match in re.finditer(pattern, line):
            if not any(start <= match.start() < end for start, end in quoted):
                yield line[: match.start()] + match.expand(replacement) + line[match.end() :]


def code_of(program: Path) -> bytes:
    code = program.with_suffix(".code")
    subprocess.run(["objcopy", "-O", "binary", "-j.text", "-j.rodata", "-j.data", program, code], check=True)
    return code.read_bytes()


def draw(spandrel: Path, root: Path, subject: Subject, count: int) -> list[Change]:
    """The first changes that compile at -O2, and to other code than the original's."""
    record = root / subject.name / "changes.json"
    changes = [Change(**fields) for fields in json.loads(record.read_text())] if record.exists() else []
    if len(changes) >= count:
        return changes[:count]
    original, objects = code_of(subject.build(root, "-O2")), subject.objects(root, "-O2")
    places, chance, changes = covered_lines(spandrel, root, subject), random.Random(1), []
    chance.shuffle(places)
    for source, number in places:
        lines = source.read_text(encoding="latin-1").split("\n")
        choices = list(edits(lines[number - 1]))
        if not choices:
            continue
        before, lines[number - 1] = lines[number - 1], chance.choice(choices)
        folder = root / subject.name / f"{source.stem}.{number}"
        if not subject.compile(root, source, "\n".join(lines).encode("latin-1"), "-O2", folder / "changed.o"):
            continue
        program = link(list({**objects, source: folder / "changed.o"}.values()), folder / subject.name)
        if code_of(program) != original:
            changes.append(Change(source.name, number, before.strip(), lines[number - 1].strip(), str(program)))
        if len(changes) == count:
            break
    record.write_text(json.dumps([asdict(change) for change in changes], indent=1))
    return changes
