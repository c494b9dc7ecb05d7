"""System tests, as Spandrel keeps them on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

SUBJECTS = ("b2sum", "paste", "tac", "cut", "sed", "dc", "bc", "numfmt", "ed", "gzip")
SEEDS = (Path(__file__).parent / "../../subjects/seeds").resolve()


@dataclass(frozen=True)
class SystemTest:
    args: tuple[bytes, ...]
    stdin: bytes
    files: tuple[tuple[str, bytes], ...]

    @classmethod
    def load(cls, folder: Path) -> SystemTest:
        def read(name: str) -> bytes:
            return (folder / name).read_bytes() if (folder / name).exists() else b""

        paths = sorted(path for path in (folder / "files").rglob("*") if path.is_file())
        return cls(
            tuple(read("args0").split(b"\0")[:-1]) or split_arguments(read("args")),
            read("stdin"),
            tuple((str(path.relative_to(folder / "files")), path.read_bytes()) for path in paths),
        )


def split_arguments(text: bytes) -> tuple[bytes, ...]:
    """One argument on each line. As in C, it ends at its first NUL."""
    lines = text.removesuffix(b"\n").split(b"\n") if text else []
    return tuple(line.partition(b"\0")[0] for line in lines)


def seeds_of(subject: str) -> list[SystemTest]:
    return [SystemTest.load(folder) for folder in sorted((SEEDS / subject).iterdir())]
