"""What sampling costs a program that switches fibers about a million times a second."""

from collections.abc import Iterator

from bench.lab import Job, Lab, percent
from bench.php import IDLE, SAMPLE
from bench.shell import BENCH
from bench.table import Table, at_most
from bench.timing import BARE

SWITCHES = 1_000_000
# How many fibers take turns, the steps that each computes in one, and how many more only wait.
CASES = {"few": (2, 200, 0), "parked": (2, 200, 10_000), "many": (10_000, 200, 0)}


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("fibers", "switches a second", "rounds", "not enabled", "sampling", "at most 5%", "file")
    for name in lab.chosen(*CASES):
        job = Job(name, (BENCH / "workloads/switches.php", *map(str, CASES[name])), ())
        rounds = lab.compare([IDLE, SAMPLE], job, 30)
        rate, cost = SWITCHES / rounds.of(BARE).value, rounds.overhead(SAMPLE.name)
        size = sum(path.stat().st_size for path in lab.record(SAMPLE, job)[1].rglob("*.prof"))
        costs = percent(rounds.overhead(IDLE.name)), percent(cost), at_most(cost, 5)
        table.add(name, f"{round(rate, -4):,.0f}", len(rounds), *costs, f"{size / 1000:.0f} KB")
    yield table
