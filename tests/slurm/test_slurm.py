"""Campaigns and path searches under a real Slurm. `make slurm-test` runs this with `spandrel` in PATH."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 240


def run(*words, codes=(0,)):
    ended = subprocess.run(list(map(str, words)), capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert ended.returncode in codes, ended
    return ended.stdout


def events(kind):
    lines = run("spandrel", "log", "out", "--json", "--kind", kind, codes=(0, 2)).splitlines()
    return [event for event in map(json.loads, lines) if "error" not in event]


def wait_for(what, holds):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)


def status():
    return json.loads(run("spandrel", "status", "out", "--json"))


class UnderSlurm(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)

    def test_a_requeued_campaign_goes_on(self):
        run("cc", "-O1", ROOT / "tests/programs/reader.c", "-o", "reader")
        Path("seeds").mkdir()
        Path("seeds/greeting").write_text("hello\n")
        script = ROOT / "examples/campaign.sbatch"
        options = ["-o", "out", "-i", "seeds", "--", "./reader"]
        job = run("sbatch", "--parsable", "--ntasks=2", "--cpus-per-task=1", script, *options).strip()
        wait_for("both shards", lambda: {event["shard"] for event in events("mutations")} == {0, 1})
        wait_for("an alarm", lambda: status()["alarms"])
        before = status()

        run("scontrol", "requeue", job)
        wait_for("the second stretches", lambda: len(events("started")) == 4)
        restarted = status()["runs"]
        wait_for("more runs", lambda: status()["runs"] > restarted)
        run("scancel", job)
        wait_for("the end of the job", lambda: not run("squeue", "--noheader"))

        after = json.loads(run("spandrel", "replay", "out", "--json", codes=(1,)))
        self.assertEqual([event["workers"] for event in events("started")], [1] * 4)
        self.assertEqual(len(events("created")), 2)
        self.assertEqual((after["state"], after["shards"]), ("stopped", 2))
        self.assertGreaterEqual(restarted, before["runs"])
        self.assertEqual(
            [(alarm["summary"], alarm["reproduced"]) for alarm in after["alarms"]], [("SIGABRT in judge", True)]
        )

    def test_shards_find_the_paths_that_one_machine_finds(self):
        search = ["spandrel", "paths", ROOT / "tests/programs/words.c", "--function", "has_word", "--string", "text=6"]
        run(*search, "-j", "1", "-o", "alone")
        run("srun", "-n", "3", *search, "-o", "out")
        self.assertTrue(status()["complete"])
        self.assertEqual(Path("out/tests.jsonl").read_text(), Path("alone/tests.jsonl").read_text())


if __name__ == "__main__":
    unittest.main()
