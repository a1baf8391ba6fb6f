"""How often prof diff claims a change in identical code, and how often it finds a real one."""

import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench.lab import Job, Lab, known_answer, workload
from bench.php import IDLE, SAMPLE, Setup
from bench.table import Table, at_most, verdict

COMPARISONS = 100
# About 50 ms for a run, and 15 ms for a request.
RUN_STEPS, REQUEST_STEPS = 300_000, 90_000


@contextmanager
def machine(lab: Lab, is_busy: bool) -> Iterator[None]:
    """A busy machine has a process for each core that works and rests by turns, at random."""
    code = "for (;;) { for ($end = microtime(true) + mt_rand(1, 300) / 100; microtime(true) < $end;);"
    code += "usleep(mt_rand(0, 1000000)); }"
    count = len(os.sched_getaffinity(0)) * is_busy
    others = [subprocess.Popen([lab.php.binary, "-n", "-r", code]) for _ in range(count)]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def record(lab: Lab, job: Job, runs: int, setup: Setup = SAMPLE) -> list[Path]:
    """The profiles of so many runs in a row."""
    return [file for _ in range(runs) for file in sorted(lab.record(setup, job)[1].glob("*.prof"))]


def changes(lab: Lab, before: Sequence[Path], after: Sequence[Path]) -> list[str]:
    sides = lab.folder(), lab.folder()
    for side, files in zip(sides, (before, after), strict=True):
        for file in files:
            os.link(file, side / file.name)
    return [change["name"] for change in json.loads(lab.prof("diff", "--json", *sides).stdout)["changes"]]


def identical(lab: Lab, count: int) -> Table:
    """Each comparison sets some runs against those that came next, and starts two runs after the one before it."""
    table = Table(f"identical code, claims in {count}", "1 run a side", "5 runs", "20 runs", "at most 5%")
    jobs = {"three functions": known_answer("change", RUN_STEPS, 1, 1), "parser": workload("parser", 0.05)}
    for state in lab.chosen("quiet", "busy"):
        for name, job in jobs.items():
            with machine(lab, state == "busy"):
                files = record(lab, job, 2 * count + 40)
            starts = range(0, 2 * count, 2)
            claims = [
                sum(bool(changes(lab, files[at : at + runs], files[at + runs : at + 2 * runs])) for at in starts)
                for runs in (1, 5, 20)
            ]
            table.add(f"{name}, {state} machine", *claims, at_most(max(claims), 0.05 * count))
    return table


def planted(lab: Lab, count: int) -> Table:
    """The two versions take turns, and each side is compared with both of its neighbours."""
    table = Table("a real change", f"named first in {count}", "at least 90%")
    cases = {
        "half": ("a function with half the time is 20% slower, 8 runs a side", (RUN_STEPS, 1.2, 1), 8, SAMPLE),
        "twentieth": ("one with 5% of it doubles, 200 requests a side", (REQUEST_STEPS, 1, 2, 200), 1, IDLE),
    }
    for function in lab.chosen(*cases):
        title, changed, runs, setup = cases[function]
        versions = known_answer("change", changed[0], 1, 1, *changed[3:]), known_answer("change", *changed)
        sides = [record(lab, versions[at % 2], runs, setup) for at in range(count + 1)]
        pairs = ((sides[at + at % 2], sides[at + 1 - at % 2]) for at in range(count))
        found = sum(changes(lab, before, after)[:1] == [function] for before, after in pairs)
        table.add(title, found, verdict(found >= 0.9 * count))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    count = round(lab.share(COMPARISONS))
    yield identical(lab, count)
    yield planted(lab, count)
