"""The bubblewrap sandbox in which AFL++ and the judge run generated inputs: sed and dc start shells."""

from __future__ import annotations

import os
import resource
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

NOBODY = 65534
LIMITS = {
    resource.RLIMIT_FSIZE: 64 << 20,
    resource.RLIMIT_AS: 2 << 30,
    resource.RLIMIT_NPROC: 1024,
    resource.RLIMIT_CORE: 0,
}
# The root holds /usr only, so that no home folder or socket of the machine is in reach.
BUBBLEWRAP = """
    bwrap --unshare-all --unshare-user --die-with-parent --new-session --clearenv
    --setenv PATH /usr/bin --setenv LC_ALL C --ro-bind /usr /usr
    --symlink usr/bin /bin --symlink usr/lib /lib --symlink usr/lib64 /lib64
    --proc /proc --dev /dev --remount-ro /dev
    --size 16777216 --tmpfs /tmp --size 16777216 --tmpfs /tmp/work --chdir /tmp/work
"""


@contextmanager
def stage() -> Iterator[Path]:
    """A folder whose `in` is the sandbox's read-only /in, and whose `out` is its writable /out."""
    with tempfile.TemporaryDirectory(prefix="subject-") as name:
        root = Path(name)
        for folder in (root, root / "in", root / "out"):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        if os.geteuid() == 0:
            os.chown(root / "out", NOBODY, NOBODY)
        yield root


def confine() -> None:
    """Set limits and leave root: bwrap's own --uid would only rename the real root user."""
    for limit, value in LIMITS.items():
        resource.setrlimit(limit, (value, value))
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)  # a write error, not a false crash
    if os.geteuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def run(root: Path, command: Sequence[str], variables: Mapping[str, str], stdin: bytes = b"") -> None:
    options = ["--ro-bind", str(root / "in"), "/in", "--bind", str(root / "out"), "/out", "--remount-ro", "/"]
    for name, value in variables.items():
        options += ["--setenv", name, value]
    words = [*BUBBLEWRAP.split(), *options, "--", *command]
    ended = subprocess.run(words, input=stdin, capture_output=True, cwd="/", preexec_fn=confine, check=False)
    if ended.returncode:
        output = (ended.stdout + ended.stderr)[-2000:].decode(errors="replace")
        raise RuntimeError(f"{command[0]} failed in the sandbox with status {ended.returncode}:\n{output}")
