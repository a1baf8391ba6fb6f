"""The accuracy of many merged runs that are each about as long as the period."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.lab import Job, Lab
from bench.php import ALLOC, IDLE, MODES, SAMPLE, TRACE, Setup
from bench.servers import site, wordpress
from bench.shell import BENCH, ENVIRONMENT, PROF
from bench.table import Table, at_most
from bench.truth.score import misplaced

PERIOD_MS = 2
PERIOD = f"prof.period={PERIOD_MS}ms"
LENGTHS = (0.3, 1.5, 2.5)
TICKS = 2000
WAYS = {"API": (SAMPLE, TRACE, ALLOC), "FPM": MODES, "attach": (SAMPLE, ALLOC)}


def through_api(lab: Lab, setup: Setup, ms: float, runs: int) -> tuple[str, Path]:
    job = Job("phases", (BENCH / "truth/phases.php", str(ms), str(runs), setup.name), ())
    result, out = lab.record(IDLE.plus(PERIOD, f"prof.allow_trace={int(setup == TRACE)}"), job)
    return result.stdout, out


def wrong_share(lab: Lab, laps: str, out: Path) -> float:
    """Of the three phases' time. What a request does before and after them has no stopwatch."""
    truth: Counter[str] = Counter()
    for line in laps.splitlines():
        truth.update(json.loads(line))
    stacks = [stack for stack in lab.folded(out, "--metric", "wall") if any(f";{name}" in stack for name in truth)]
    return misplaced(dict(truth), stacks)


def measure_one(lab: Lab, way: str, setup: Setup, length: float) -> float:
    ms, runs = length * PERIOD_MS, round(lab.share(TICKS) / length)
    if way == "API":
        return wrong_share(lab, *through_api(lab, setup, ms, runs))
    laps = lab.folder() / "laps"
    started = IDLE.plus("prof.allow_attach=1") if way == "attach" else setup
    with site(lab, BENCH / "truth") as running:
        server = running.fpm(replace(started.plus(PERIOD, f"bench.laps={laps}"), writes=False))
        server.wrk(["/phases.php?ms=0"], 1, 1)
        command = [str(PROF), "attach", str(server.workers()[0]), "--for", "10m", "--mode", setup.name]
        with subprocess.Popen(
            command if way == "attach" else ["true"], stderr=subprocess.PIPE, env=ENVIRONMENT
        ) as tool:
            assert tool.stderr
            tool.stderr.readline()
            server.wrk([f"/phases.php?ms={ms}"], runs, 1)
            server.settle()
            tool.kill()
        return wrong_share(lab, laps.read_text(), server.out)


def phases(lab: Lab) -> Table:
    table = Table("time on the wrong phase", "mode", *(f"{length} periods" for length in LENGTHS), "at most 3%")
    for way in lab.chosen(*WAYS):
        for setup in WAYS[way]:
            shares = [measure_one(lab, way, setup, length) for length in LENGTHS]
            table.add(way, setup.name, *(f"{share:.1f}%" for share in shares), at_most(max(shares), 3))
    return table


def bootstrap(lab: Lab) -> Table:
    table = Table("WordPress", "`period=100us`", "`period=10ms`", "within 2 points")
    for _ in lab.chosen("wordpress"):
        with wordpress(lab) as running:
            servers = [running.fpm(SAMPLE.plus(f"prof.period={period}")) for period in ("100us", "10ms")]
            shares = []
            for server, requests in zip(servers, (100, 600), strict=True):
                server.timed("/")
                server.settle()
                for cold in server.out.glob("*.prof"):
                    cold.unlink()
                server.wrk(["/"], round(lab.share(requests)), 1)
                server.settle()
                stacks = [line.rpartition(" ") for line in lab.folded(server.out)]
                inside = sum(int(weight) for stack, _, weight in stacks if "/wp-settings.php" in stack)
                shares.append(100 * inside / sum(int(weight) for _, _, weight in stacks))
        cells = (f"{share:.1f}%" for share in shares)
        table.add("`wp-settings.php`", *cells, at_most(abs(shares[0] - shares[1]), 2))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield phases(lab)
    yield bootstrap(lab)
