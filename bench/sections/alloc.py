"""The overhead and accuracy of sampling allocations, beside Tideways's memory flags and Xdebug."""

import json
from collections.abc import Iterator

from bench.lab import LIBRARIES, Lab, bare_time, known_answer, percent, workload
from bench.php import ALLOC, EMPTY_ALLOCATOR, TIDEWAYS_MEMORY, XDEBUG_PROFILER
from bench.table import Table, at_most


def overhead(lab: Lab) -> Table:
    table = Table("overhead", "bare", "rounds", "empty allocator hooks", "prof", "Tideways", "Xdebug", "at most 10%")
    for name in lab.chosen(*LIBRARIES[:2]):
        rounds = lab.compare([EMPTY_ALLOCATOR, ALLOC, TIDEWAYS_MEMORY], workload(name), 22)
        ours, tideways = rounds.overhead(ALLOC.name), rounds.overhead(TIDEWAYS_MEMORY.name)
        xdebug = f"{100 * (lab.once(XDEBUG_PROFILER, workload(name, 0.25)) - 1):+.0f}%"
        shares = map(percent, (rounds.overhead(EMPTY_ALLOCATOR.name), ours, tideways))
        table.add(name, bare_time(rounds), len(rounds), *shares, xdebug, at_most(ours, 10))
    return table


def accuracy(lab: Lab) -> Table:
    table = Table("function", "metric", "truth", "prof", "error", "within 5%")
    for case in lab.chosen("memory"):
        result, out = lab.record(ALLOC, known_answer(case))
        for function, expected in json.loads(result.stdout).items():
            ((metric, truth),) = expected.items()
            found = lab.total(out, metric, function)
            error = 100 * (found / truth - 1)
            sizes = (f"{size / 1e6:,.1f} MB" for size in (truth, found))
            table.add(f"`{function}`", metric, *sizes, f"{error:+.1f}%", at_most(abs(error), 5))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield overhead(lab)
    yield accuracy(lab)
