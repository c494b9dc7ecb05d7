"""Runs pickled tests one after another. The judge starts it inside the sandbox, since a sandbox for each test is slow."""

import os
import pickle
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from system_tests import SystemTest

TIME_LIMIT_SECONDS = 1.0
MAX_FILE_BYTES = 1 << 20


def run(program: str, test: SystemTest) -> None:
    folder = Path(tempfile.mkdtemp(dir="/tmp/work"))
    for name, content in test.files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    with open(os.memfd_create("stdin"), "w+b") as stdin:
        os.pwrite(stdin.fileno(), test.stdin, 0)
        process = subprocess.Popen(
            [os.fsencode(program), *test.args],
            stdin=stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            start_new_session=True,
            restore_signals=False,
        )
    with open(os.pidfd_open(process.pid), "rb") as ended:
        select.select([ended], [], [], TIME_LIMIT_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for each in pickle.load(sys.stdin.buffer):
        run(sys.argv[1], each)
