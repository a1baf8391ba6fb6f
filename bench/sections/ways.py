"""Each mode through each way in, on an empty request, a usual one, and one ten times as long."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from bench.lab import Job, Lab, bare_time, times, workload
from bench.php import ALLOC, IDLE, MODES, NONE, SAMPLE, TRACE, Setup, prepend
from bench.servers import Site, site
from bench.shell import BENCH, ENVIRONMENT, PROF, Failure, wait_until
from bench.table import Table
from bench.timing import Timed, alternate

# Scales of twig.php, and the seconds spent on each.
SIZES = {"empty": (0, 1.5), "usual": (0.02, 4), "ten times": (0.2, 8)}

Variants = dict[str, Timed]


def job(scale: float) -> Job:
    return workload("twig", scale) if scale else workload("empty")


def through_api(setup: Setup) -> Setup:
    ini = (*prepend("api.php"), f"bench.mode={setup.name}", f"prof.allow_trace={int(setup == TRACE)}")
    return replace(setup, ini=IDLE.ini + ini)


def attached(lab: Lab, setup: Setup, work: Job) -> float:
    """The seconds from the start of the script, with prof attached already, to the end of the process."""
    out = lab.folder()
    waiting = (IDLE.plus("prof.allow_attach=1") if setup.writes else NONE).plus(*prepend("attach.php"))
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT)
    with start(lab.command(waiting, work, out)) as php:
        assert php.stdout
        php.stdout.readline()
        command = [PROF, "attach", str(php.pid), "--for", "1m", "--mode", setup.name] if setup.writes else ["true"]
        with start(command, stderr=subprocess.STDOUT, cwd=out) as attach:
            wait_until(lambda: not setup.writes or any(out.glob("*.prof")), "prof attach to start a profile")
            began = time.perf_counter()
            php.communicate("\n")
            seconds = time.perf_counter() - began
            printed = attach.communicate()[0]
    if php.returncode:
        raise Failure(f"PHP ended with status {php.returncode} under prof attach:\n{printed}")
    return seconds


@contextmanager
def way_in(lab: Lab, way: str) -> Iterator[Callable[[float], Variants]]:
    """Gives a function from the scale of the work to bare PHP and each mode that this way offers."""
    if way == "CLI":
        yield lambda scale: lab.timed(MODES, job(scale))
    elif way == "API":
        yield lambda scale: lab.timed(map(through_api, (SAMPLE, TRACE, ALLOC)), job(scale))
    elif way == "attach":
        yield lambda scale: {setup.name: partial(attached, lab, setup, job(scale)) for setup in (NONE, SAMPLE, ALLOC)}
    else:
        with site(lab, BENCH / "workloads") as running:
            servers = [{"FPM": Site.fpm, "Apache": Site.apache}[way](running, setup) for setup in (NONE, *MODES)]
            yield lambda scale: {
                server.setup.name: server.timed(f"/request.php?scale={scale}")
                if scale
                else server.timed("/empty.php", 50)
                for server in servers
            }


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("way in", "request", "bare", "rounds", *(setup.name for setup in MODES))
    for way in lab.chosen("CLI", "FPM", "Apache", "API", "attach"):
        with way_in(lab, way) as variants:
            for size, (scale, seconds) in SIZES.items():
                rounds = alternate(variants(scale), lab.share(seconds))
                cells = {
                    name: times(rounds.ratio(name)) if scale else rounds.added(name).show("+.2f", " ms")
                    for name in rounds.seconds
                }
                table.add(way, size, bare_time(rounds), len(rounds), *(cells.get(setup.name, "") for setup in MODES))
    yield table
