"""Sampling from outside: its accuracy, its start, and what it costs the target and the machine, beside phpspy."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.lab import Job, Lab, known_answer, percent, workload
from bench.php import JIT, NONE, TRACE, Setup
from bench.scoring import CASES, MEAN_ALLOWED, WORST_ALLOWED
from bench.shell import BENCH, ENVIRONMENT, PROF, run
from bench.table import Table, at_most
from bench.timing import BARE, alternate
from bench.truth.score import misplaced

WORKERS = 64
POOL = Job("pool", (BENCH / "workloads/pool.php", str(WORKERS)), ("pcntl",))


@contextmanager
def started(lab: Lab, setup: Setup, job: Job) -> Iterator[subprocess.Popen[str]]:
    command = lab.command(setup, job, lab.scratch)
    with subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as php:
        yield php


def attach(lab: Lab, pid: int, *options: str) -> Path:
    out = lab.folder()
    run(PROF, "attach", str(pid), *options, env={"PROF_DIR": str(out)})
    return out


def sampled(lab: Lab, setup: Setup, job: Job) -> tuple[str, list[str]]:
    """What a job prints, and its folded stacks."""
    with started(lab, setup, job) as php:
        out = attach(lab, php.pid, "--for", "1h")
        return php.communicate()[0], lab.folded(out)


def functions(lab: Lab) -> Table:
    table = Table("time on the wrong function", "JIT off", "JIT on", "target", "")
    rows = {}
    for case in lab.chosen(*(case for case in CASES if case != "fiber")):
        runs = (sampled(lab, setup, known_answer(case, lab.share(2))) for setup in (NONE, NONE.plus(*JIT)))
        rows[case] = [misplaced(json.loads(truth), stacks) for truth, stacks in runs]
    if not lab.only:
        rows["mean"] = [statistics.mean(column) for column in zip(*rows.values(), strict=True)]
    for name, shares in rows.items():
        allowed = MEAN_ALLOWED if name == "mean" else WORST_ALLOWED
        table.add(name, *(f"{share:.1f}%" for share in shares), f"{allowed}%", at_most(max(shares), allowed))
    return table


def calls_in(line: str) -> tuple[str, ...]:
    """A folded stack without its markers, such as [compile]."""
    return tuple(name for name in line.rpartition(" ")[0].split(";") if not name.startswith("["))


def never_ran(lab: Lab) -> Table:
    table = Table("stacks that a trace of the same work lacks", "of the time", "target", "")
    for name in lab.chosen("parser", "twig"):
        traced = map(calls_in, lab.folded(lab.record(TRACE, workload(name))[1], "--metric", "calls"))
        ran = {stack[:depth] for stack in traced for depth in range(1, len(stack) + 1)}
        lines = [line for line in sampled(lab, NONE, workload(name, 3))[1] if not line.startswith(("[st", "[sh"))]
        weights = [(int(line.rpartition(" ")[2]), calls_in(line) in ran or line.startswith("[c")) for line in lines]
        share = 100 * sum(weight for weight, has_run in weights if not has_run) / sum(weight for weight, _ in weights)
        table.add(name, f"{share:.2f}%", "0.5%", at_most(share, 0.5))
    return table


def slowdown(lab: Lab) -> Table:
    table = Table("slowdown of the target at 1 ms", "", "target", "")

    def seconds(name: str, is_sampled: bool) -> float:
        began = time.perf_counter()
        with started(lab, NONE, workload(name)) as php, ExitStack() as stack:
            # The two processors keep the target and the sampler apart.
            first, *_, last = sorted(os.sched_getaffinity(0)) * 2
            os.sched_setaffinity(php.pid, {last})
            if is_sampled:
                command = ["taskset", "-c", str(first), str(PROF), "attach", str(php.pid)]
                environment = ENVIRONMENT | {"PROF_DIR": str(lab.folder())}
                stack.enter_context(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            php.communicate()
            return time.perf_counter() - began

    for name in lab.chosen("parser"):
        rounds = alternate(
            {BARE: lambda: seconds("parser", False), "prof": lambda: seconds("parser", True)}, lab.share(25)
        )
        table.add(name, percent(rounds.overhead("prof")), "1%", at_most(rounds.overhead("prof"), 1))
    return table


def cpu_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def share_of_a_core(lab: Lab, commands: list[list[str]]) -> float:
    """The percentage that some samplers take together, once they have started."""
    environment = ENVIRONMENT | {"PROF_DIR": str(lab.folder())}
    with ExitStack() as stack:
        quiet = subprocess.DEVNULL
        samplers = [
            stack.enter_context(subprocess.Popen(it, env=environment, stdout=quiet, stderr=quiet)) for it in commands
        ]
        for sampler in samplers:
            stack.callback(sampler.kill)
        time.sleep(1 + len(commands) / 16)
        before, began = sum(cpu_seconds(it.pid) for it in samplers), time.perf_counter()
        time.sleep(lab.share(4))
        return 100 * (sum(cpu_seconds(it.pid) for it in samplers) - before) / (time.perf_counter() - began)


def pool(lab: Lab) -> Table:
    table = Table(f"{WORKERS} workers at 10 ms", "prof", "phpspy", "target", "")
    for _ in lab.chosen("pool"):
        with started(lab, NONE, POOL) as php:
            assert php.stdout
            workers = php.stdout.readline().split()
            ours = share_of_a_core(lab, [[str(PROF), "attach", *workers, "--for", "1h", "--period", "10ms"]])
            table.add("share of one core", f"{ours:.1f}%", "", "10%", at_most(ours, 10))
            if phpspy := shutil.which("phpspy"):
                series = "".join(lab.php.version.split(".")[:2])
                theirs = share_of_a_core(lab, [[phpspy, "-V", series, "-H", "100", "-p", pid] for pid in workers])
                each = (f"{share / WORKERS * 100:.1f} µs" for share in (ours, theirs))
                table.add("CPU time per sample", *each, "half", at_most(ours, theirs / 2))
            began = time.perf_counter()
            out = attach(lab, php.pid, "--for", "10ms")
            assert any(out.iterdir())
            taken = 1000 * (time.perf_counter() - began)
            table.add("the whole command, for one sample of each", f"{taken:.0f} ms", "", "100 ms", at_most(taken, 100))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield functions(lab)
    yield never_ran(lab)
    yield slowdown(lab)
    yield pool(lab)
