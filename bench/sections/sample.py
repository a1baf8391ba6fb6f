"""The overhead of sampling beside Excimer, and of being loaded but idle."""

import re
from collections.abc import Iterator

from bench.lab import LIBRARIES, Job, Lab, bare_time, percent, workload
from bench.php import EXCIMER, IDLE, NONE, SAMPLE, Setup
from bench.shell import run
from bench.table import Table, at_most, verdict


def overhead(lab: Lab) -> Table:
    steady = SAMPLE.plus("prof.period=1ms").named("`period=1ms`")
    setups = [SAMPLE, steady, EXCIMER]
    table = Table("overhead", "bare", "rounds", "prof", steady.name, "Excimer", "at most 1%", "at most Excimer's")
    for name in lab.chosen("calls", *LIBRARIES[:2]):
        rounds = lab.compare(setups, workload(name), 40)
        overheads = [rounds.overhead(setup.name) for setup in setups]
        verdicts = at_most(overheads[0], 1), at_most(rounds.overhead(SAMPLE.name, EXCIMER.name), 0)
        table.add(name, bare_time(rounds), len(rounds), *map(percent, overheads), *verdicts)
    return table


def instructions(lab: Lab, setup: Setup, job: Job) -> int:
    out = lab.folder()
    counted = run("valgrind", "--tool=callgrind", f"--callgrind-out-file={out}/counts", *lab.command(setup, job, out))
    return int(re.findall(r"Collected : (\d+)", counted.stderr)[0])


def idle(lab: Lab) -> Table:
    table = Table("loaded, not enabled", "bare", "with prof", "difference", "target", "")
    for name in lab.chosen("calls", *LIBRARIES[:2]):
        job = workload(name, 1 if name == "calls" else lab.share(0.25))
        bare, loaded = (instructions(lab, setup, job) for setup in (NONE, IDLE))
        more = 100 * (loaded / bare - 1)
        table.add(f"instructions, {name}", f"{bare:,}", f"{loaded:,}", f"{more:+.3f}%", "0.2%", at_most(more, 0.2))
    for name in lab.chosen("threads"):
        job = Job(name, ("-r", "echo count(glob('/proc/self/task/*'));"))
        bare, loaded = (int(lab.record(setup, job)[0].stdout) for setup in (NONE, IDLE))
        table.add(name, bare, loaded, loaded - bare, 0, verdict(loaded == bare))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield overhead(lab)
    yield idle(lab)
