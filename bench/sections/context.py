"""What it costs to count every wait and to find the endpoint."""

import subprocess
from collections.abc import Iterator
from dataclasses import replace

from bench.applications import laravel
from bench.lab import Job, Lab, bare_time, percent
from bench.php import IDLE, NONE, SAMPLE
from bench.servers import site
from bench.shell import BENCH, wait_until
from bench.table import Table, at_most
from bench.timing import Rounds, alternate

# What is left is the work that every profiled request does, whatever its period.
UNSAMPLED = replace(SAMPLE.plus("prof.period=1s", "prof.min_duration=1h").named("unsampled"), writes=False)
SECONDS = 20


def redis(lab: Lab) -> Rounds:
    socket = lab.folder() / "redis"
    command = ["redis-server", "--port", "0", "--save", "", "--unixsocket", str(socket)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(socket.exists, "Redis to start")
            arguments = (BENCH / "workloads/redis.php", socket, f"{lab.share(100_000):.0f}")
            return lab.compare([IDLE, SAMPLE], Job("redis", arguments, ("igbinary", "redis")), 3 * SECONDS)
        finally:
            server.terminate()


def website(lab: Lab, name: str) -> Rounds:
    root, path = laravel(lab) if name == "laravel" else (None, "/")
    with site(lab, root) as running:
        timed = {setup.name: running.fpm(setup).timed(path, 5) for setup in (NONE, IDLE, UNSAMPLED)}
        return alternate(timed, lab.share(SECONDS))


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("overhead", "bare", "rounds", "idle", "profiled", "target", "")
    for name in lab.chosen("wordpress", "laravel", "redis"):
        rounds, setup, target = (redis(lab), SAMPLE, 3) if name == "redis" else (website(lab, name), UNSAMPLED, 0.5)
        idle, profiled = rounds.overhead(IDLE.name), rounds.overhead(setup.name)
        judged = (f"{target}%", at_most(profiled, target))
        table.add(name, bare_time(rounds), len(rounds), percent(idle), percent(profiled), *judged)
    yield table
