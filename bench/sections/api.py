"""What Prof\\start() and Prof\\stop() cost, and the two kinds of extension side by side."""

import json
import statistics
from collections.abc import Iterator

from bench.lab import Job, Lab, bare_time, percent, workload
from bench.php import IDLE, MODULE, SAMPLE
from bench.shell import SLACK_MB
from bench.table import Table, at_most, verdict


def start_and_stop(lab: Lab) -> Table:
    footprint = ("resident MB", "threads", "descriptors")
    table = Table("start and stop", "rounds", "mean", "99th percentile", "at most 100 us", *footprint, "flat")
    for mode in lab.chosen("sample", "trace", "alloc"):
        job = Job(mode, (*workload("rounds", lab.share(1)).arguments, mode))
        setup = IDLE.plus(f"prof.allow_trace={int(mode == 'trace')}")
        found = json.loads(lab.record(setup, job)[0].stdout)
        costs = [cost / 1000 for cost in found["costs"]]
        mean, slow = statistics.mean(costs), statistics.quantiles(costs, n=100)[-1]
        early, late = found["early"], found["late"]
        changes = (f"{round(before, 1)} to {round(after, 1)}" for before, after in zip(early, late, strict=True))
        flat = verdict(late[0] <= early[0] + SLACK_MB and late[1:] == early[1:])
        table.add(mode, f"{len(costs):,}", f"{mean:.0f} us", f"{slow:.0f} us", at_most(mean, 100), *changes, flat)
    return table


def models(lab: Lab) -> Table:
    table = Table("overhead", "bare", "rounds", "prof.so, sampling", "prof_module.so")
    for name in lab.chosen("twig"):
        rounds = lab.compare([SAMPLE, MODULE], workload(name), 10)
        table.add(name, bare_time(rounds), len(rounds), *(percent(rounds.overhead(s.name)) for s in (SAMPLE, MODULE)))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield start_and_stop(lab)
    yield models(lab)
