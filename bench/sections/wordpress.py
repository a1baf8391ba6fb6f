"""The throughput of WordPress's front page behind nginx and FPM, with every core busy."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bench.lab import Lab
from bench.php import EXCIMER, IDLE, NONE, SAMPLE, TRACE, Setup
from bench.servers import Server, wordpress
from bench.table import Table, at_least
from bench.timing import Estimate, Rounds, Timed, alternate

CORES = len(os.sched_getaffinity(0))
SETS = 3
SPARSE_EXCIMER = replace(EXCIMER.plus("bench.period=0.01", "bench.out="), writes=False)
# Each with the percentage of bare throughput that it must keep.
Targets = list[tuple[Setup, float | None]]
BUDGETED: Targets = [
    (SAMPLE.named("every request, default settings"), 99),
    (replace(SAMPLE.plus("prof.rollup=1m"), writes=False).named("every request, `rollup=1m`"), 99),
    (SPARSE_EXCIMER.named("every request, Excimer at 10 ms, storing nothing"), None),
]
TRACED: Targets = [(TRACE.named("every request traced"), 100 / 1.3)]
FIXED: Targets = [
    (IDLE.plus("prof.key=a-key-that-no-client-sends").named("loaded with a key, no request profiled"), 99),
    (SAMPLE.plus("prof.period=1ms").named("every request, `period=1ms`"), 96),
    (EXCIMER.named("every request, Excimer at 1 ms"), None),
]


def under_steady_load(server: Server, lead_in: int, shares: list[float]) -> Timed:
    """A pool rests while the others have their turns, which refills its budget. The lead-in spends that again."""
    timed = server.timed("/", 10 * CORES, 2 * CORES)
    server.wrk(["/"], 60 * CORES if lead_in else 1, 2 * CORES)

    def turn() -> float:
        if lead_in:
            server.wrk(["/"], lead_in, 2 * CORES)
        before, seconds, after = server.cpu_seconds(), timed(), server.cpu_seconds()
        shares.append(100 * (after[1] - before[1]) / (after[0] - before[0]))
        return seconds

    return turn


def compare(lab: Lab, targets: Targets, lead_in: int, budget: float) -> Table:
    seconds, shares = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    # A pool keeps its layout in memory, so more rounds on the same pools would not average that out.
    for _ in range(SETS):
        with wordpress(lab) as site:
            setups = NONE, *(setup for setup, _ in targets)
            turns = {it.name: under_steady_load(site.fpm(it, CORES), lead_in, shares[it.name]) for it in setups}
            for name, each in alternate(turns, lab.share(budget)).seconds.items():
                seconds[name] += each
    rounds = Rounds(seconds)

    def rate(name: str) -> str:
        return rounds.of(name).map(lambda seconds: 1 / seconds).show(".1f")

    table = Table(f"{len(rounds)} rounds", "requests a second", "of bare", "CPU in prof's threads", "target", "")
    table.add("no extension", rate(NONE.name), "", "", "", "")
    for setup, target in targets:
        kept, share = rounds.ratio(setup.name).map(lambda ratio: 100 / ratio), Estimate.median(shares[setup.name])
        judged = (f"{target:.0f}%", at_least(kept, target)) if target else ("", "")
        table.add(setup.name, rate(setup.name), kept.show(".1f", "%"), share.show(".2f", "%") * bool(target), *judged)
    return table


def measure(lab: Lab) -> Iterator[Table]:
    for _ in lab.chosen("default"):
        yield compare(lab, BUDGETED, 8 * CORES, 22)
    for _ in lab.chosen("traced"):
        yield compare(lab, TRACED, 3 * CORES, 7)
    for _ in lab.chosen("fixed"):
        yield compare(lab, FIXED, 0, 14)
