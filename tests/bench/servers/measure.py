#!/usr/bin/env python3
"""Figures of campaigns on servers. The two sides of a comparison run at the same time, on the same cores."""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from daemons import SERVERS, Server

Status = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    spandrel: Path
    builds: Path
    out: Path
    seconds: int

    def start(self, name: str, server: Server, options: str, wrapper: str = "") -> "subprocess.Popen[bytes]":
        folder = self.out / name
        folder.mkdir(parents=True)
        for number, dialogue in enumerate(server.dialogues):
            seed = folder / "seeds" / str(number)
            # One message is a `request`, which release 0.1.0 reads too.
            names = [f"messages/{place}" for place in range(len(dialogue))] if dialogue[1:] else ["request"]
            for path, content in [("args", b""), *zip(names, dialogue, strict=True)]:
                (seed / path).parent.mkdir(parents=True, exist_ok=True)
                (seed / path).write_bytes(content)
        for path, text in server.files.items():
            (folder / path).write_text(text)
        program, *words = server.command.split()
        support = [f"--with={path}" for path in server.files]
        command = [self.spandrel, "run", "--json", "-o", "out", "-j", "1"]
        command += ["-i", "seeds", "-V", str(self.seconds)] if server.dialogues else []
        command += [*support, "--connect", server.connect, *options.split(), "--"]
        command += [*([self.builds / wrapper] if wrapper else []), self.builds / program, *words]
        libraries = ":".join(str(self.builds / f"{top}lib/x86_64-linux-gnu") for top in ("usr/", ""))
        with (folder / "log").open("w") as log:
            return subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env={**os.environ, "LD_LIBRARY_PATH": libraries},
                stdout=subprocess.PIPE,
                stderr=log,
            )


def status(campaign: "subprocess.Popen[bytes]") -> Status:
    result: Status = json.loads(campaign.communicate()[0])
    return result


def rate(result: Status) -> float:
    return float(1000 * result["runs"] / result["elapsed_ms"])


def processor_seconds() -> float:
    """Of all the processes that have ended, the servers among them."""
    times = os.times()
    return times.children_user + times.children_system


def speed(bench: Bench, name: str) -> str:
    before = processor_seconds()
    result = status(bench.start(name, SERVERS[name], "--unit none -s 1"))
    by_processor = result["runs"] / (processor_seconds() - before)
    return f"{rate(result):,.0f} dialogues a second; {by_processor:,.0f} in a second of processor time"


def anew(bench: Bench, name: str) -> str:
    sides = [bench.start(name + timer, SERVERS[name], "--unit none -s 1", timer) for timer in ("", "with_timer")]
    held, started = (rate(status(side)) for side in sides)
    if "started anew" not in (bench.out / f"{name}with_timer/log").read_text():
        return "no figure: it stops the timer, and so is held on both sides"
    if not started:
        return "no figure: no run has ended when started for each, so give it more seconds"
    return f"{held:,.0f} a second, and {started:,.1f} when started for each: {held / started:.1f} times"


def blocks(bench: Bench, name: str, old: Path) -> str:
    server = SERVERS[name]
    joined = replace(server, dialogues=[[b"".join(dialogue)] for dialogue in server.dialogues])
    sides = [bench.start(name, server, "-s 1"), replace(bench, spandrel=old).start(f"{name}.old", joined, "-s 1")]
    now, then = (status(side) for side in sides)
    line = f"{now['blocks']['covered']:,} blocks in {now['runs']:,} runs; "
    if "error" in then or not then["runs"]:
        return line + f"the old build does not run it: {then.get('error', 'no run ended')}"
    judged = blocks_of_tests(bench, f"{name}.old", server)
    line += (
        f"the old build counts {then['blocks']['covered']:,} in {then['runs']:,}, and its tests cover {judged:,} here"
    )
    return line + f": {now['blocks']['covered'] / judged:.2f} times"


def blocks_of_tests(bench: Bench, campaign: str, server: Server) -> int:
    """A build that starts the server for each test counts the start-up too, so one build counts for both."""
    options = f"-i {bench.out / campaign}/out/tests --system none --unit none --until-alarm"
    return int(status(bench.start(f"{campaign}.judged", replace(server, dialogues=[]), options))["blocks"]["seeds"])


def bug(bench: Bench, seed: int) -> str:
    """From the one seed that sets up a user and shows it."""
    debians = SERVERS["redis"]
    upstream = replace(debians, command="redis/src/redis-server redis.conf", dialogues=debians.dialogues[-1:])
    result = status(bench.start(str(seed), upstream, f"--until-alarm -s {seed}"))
    found = ", ".join(alarm["summary"] for alarm in result["alarms"]) or "no alarm"
    return f"{found} after {result['elapsed_ms'] / 1000:.0f} s and {result['runs']:,} runs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spandrel", type=Path)
    parser.add_argument("builds", type=Path, help="the folder that build.sh has filled")
    parser.add_argument("out", type=Path, help="where the campaigns are kept, in a new folder for each figure")
    parser.add_argument("figure", choices=("speed", "anew", "blocks", "bug"))
    parser.add_argument("--servers", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3], help="random seeds, for `bug`")
    parser.add_argument("--seconds", type=int, default=300, help="of each campaign (default: 300)")
    parser.add_argument("--against", type=Path, metavar="OLD_BINARY", help="for `blocks`")
    given = parser.parse_args()
    if given.figure == "blocks" and not given.against:
        parser.error("blocks needs --against")
    bench = Bench(given.spandrel.resolve(), given.builds.resolve(), given.out.resolve() / given.figure, given.seconds)
    for case in given.seeds if given.figure == "bug" else given.servers:
        match given.figure:
            case "speed":
                line = speed(bench, case)
            case "anew":
                line = anew(bench, case)
            case "blocks":
                line = blocks(bench, case, given.against.resolve())
            case _:
                line = bug(bench, case)
        print(f"{case}: {line}", flush=True)


if __name__ == "__main__":
    main()
