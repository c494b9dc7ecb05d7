"""Runs an alarm's test without Spandrel, in bubblewrap."""

import shutil
import subprocess
import tempfile
from pathlib import Path

SECONDS = 10
SANDBOX = """
    bwrap --unshare-all --die-with-parent --new-session --clearenv --setenv PATH /usr/bin --setenv LANG C
    --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
    --dev /dev --tmpfs /tmp --setenv HOME /tmp --chdir /work
"""

# What a run that succeeds prints, and the files that it leaves. All that fail are alike.
Answer = tuple[bytes, dict[Path, bytes]] | None


def arguments(test: Path) -> list[bytes]:
    if (test / "args0").exists():
        return (test / "args0").read_bytes().split(b"\0")[:-1]
    return (test / "args").read_bytes().split(b"\n")[:-1]


def run(program: Path, test: Path) -> tuple[int | None, Answer]:
    """The status is None if the run does not end. Every program has the same path."""
    with tempfile.TemporaryDirectory() as name, next(test.glob("stdin*")).open("rb") as stdin:
        work = Path(name)
        if (test / "files").exists():
            shutil.copytree(test / "files", work, dirs_exist_ok=True)
        mounts = ["--bind", name, "/work", "--ro-bind", str(program), "/program", "--remount-ro", "/"]
        command: list[str | bytes] = [*SANDBOX.split(), *mounts, "/program", *arguments(test)]
        try:
            ended = subprocess.run(command, stdin=stdin, capture_output=True, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            return None, None
        files = {path.relative_to(work): path.read_bytes() for path in work.rglob("*") if path.is_file()}
        return ended.returncode, None if ended.returncode else (ended.stdout, files)


def confirms(kind: str, test: Path, old: Path, new: Path) -> bool:
    """Whether the two differ on the alarm's test. For a crash or a hang, the old program must end in another way."""
    (old_status, old_answer), (new_status, new_answer) = run(old, test), run(new, test)
    return old_answer != new_answer or (kind != "difference" and old_status != new_status)
