"""The throughput of WordPress's front page behind nginx and FPM, with every core busy."""

import os
from collections.abc import Iterator
from dataclasses import replace

from bench.lab import Lab
from bench.php import EXCIMER, IDLE, NONE, SAMPLE
from bench.servers import wordpress
from bench.table import Table, at_least
from bench.timing import Rounds, alternate

ALWAYS_ON = replace(SAMPLE.plus("prof.period=10ms", "prof.min_duration=1s"), writes=False)
# Each with the percentage of bare throughput that it must keep.
SETUPS = [
    (IDLE.plus("prof.key=a-key-that-no-client-sends").named("loaded with a key, no request profiled"), 99),
    (ALWAYS_ON.named("every request, `period=10ms`, `min_duration=1s`"), 98),
    (SAMPLE.named("every request, default settings"), 95),
    (EXCIMER.named("every request, Excimer at 1 ms"), None),
]


def on_fresh_servers(lab: Lab) -> Rounds:
    cores = len(os.sched_getaffinity(0))
    with wordpress(lab) as site:
        servers = [site.fpm(setup, cores) for setup in (NONE, *(setup for setup, _ in SETUPS))]
        timed = {server.setup.name: server.timed("/", 10 * cores, 2 * cores) for server in servers}
        return alternate(timed, lab.share(80))


def measure(lab: Lab) -> Iterator[Table]:
    # A pool keeps its layout in memory, so more rounds on the same pools would not average that out.
    sets = [on_fresh_servers(lab).seconds for _ in range(4)]
    rounds = Rounds({name: [seconds for each in sets for seconds in each[name]] for name in sets[0]})

    def rate(name: str) -> str:
        return rounds.of(name).map(lambda seconds: 1 / seconds).show(".1f")

    table = Table(f"{len(rounds)} rounds", "requests a second", "of bare", "target", "")
    table.add("no extension", rate(NONE.name), "", "", "")
    for setup, target in SETUPS:
        kept = rounds.ratio(setup.name).map(lambda ratio: 100 / ratio)
        judged = (f"{target}%", at_least(kept, target)) if target else ("", "")
        table.add(setup.name, rate(setup.name), kept.show(".1f", "%"), *judged)
    yield table
