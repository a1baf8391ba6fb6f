"""FPM over many profiled requests, with reloads, killed workers and a disk limit."""

import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from bench.lab import Lab
from bench.php import IDLE, SAMPLE
from bench.servers import Server, site
from bench.shell import BENCH, SLACK_MB, Failure, resident_mb
from bench.table import Table, at_most, verdict

PAGE = "/small.php"
MAX_DISK_MB = 8
WORKERS = 2


def worker_mb(server: Server) -> float:
    return max(map(resident_mb, server.workers()))


def growth(server: Server, paths: list[str], requests: int) -> tuple[list[str], int]:
    """The cells that compare a worker after a tenth of the requests and after all, and how many requests failed."""
    workers = server.workers()
    failed = server.wrk(paths, requests // 10, WORKERS)[1]
    early = worker_mb(server)
    failed += server.wrk(paths, requests - requests // 10, WORKERS)[1]
    late = worker_mb(server)
    flat = late <= early + SLACK_MB and server.workers() == workers
    return [f"{early:.1f} MB, then {late:.1f} MB", "flat", verdict(flat)], failed


def disk_mb(server: Server) -> float:
    blocks = 0
    for entry in os.scandir(server.out):
        try:
            blocks += entry.stat().st_blocks
        except FileNotFoundError:
            continue
    return blocks * 512 / 2**20


def disturb(server: Server, requests: int) -> tuple[int, int, int, float]:
    """Kills a worker and reloads in turn. Returns the kills, the reloads, the failed requests and the most disk."""
    kills = reloads = 0
    most_mb = 0.0
    with ThreadPoolExecutor() as pool:
        load = pool.submit(server.wrk, [PAGE], requests, WORKERS)
        while not load.done():
            if kills == reloads:
                os.kill(server.workers()[0], signal.SIGKILL)
                kills += 1
            else:
                server.reload()
                reloads += 1
            time.sleep(0.5)
            most_mb = max(most_mb, disk_mb(server))
    return kills, reloads, load.result()[1], most_mb


def always_on(lab: Lab, table: Table) -> None:
    half = round(lab.share(50_000))
    with site(lab, BENCH / "workloads") as running:
        server = running.fpm(SAMPLE.plus(f"prof.max_disk={MAX_DISK_MB}M"), WORKERS)
        kills, reloads, failed, most_mb = disturb(server, half)
        size, failed_later = growth(server, [PAGE], half)
        failed += failed_later
        most_mb = max(most_mb, disk_mb(server))
        server.settle()
        files = len(list(server.out.glob("*.prof")))
        opened = files - lab.prof("top", server.out).stderr.count("skipping ")
    what = f"{2 * half:,} requests, {reloads} reloads, {kills} kills"
    table.add(f"{what}: failed", failed, "one for each kill at most", verdict(failed <= kills))
    table.add("worker, over the undisturbed half", *size)
    table.add("directory, at most", f"{most_mb:.1f} MB", f"{MAX_DISK_MB} MB + 10%", at_most(most_mb, 1.1 * MAX_DISK_MB))
    table.add("files that open", f"{opened} of {files}", "all", verdict(0 < opened == files))


def alloc(lab: Lab, table: Table) -> None:
    requests = round(lab.share(10_000))
    with site(lab, BENCH / "workloads") as running:
        server = running.fpm(IDLE, WORKERS)
        size, failed = growth(server, [PAGE, f"{PAGE}?prof=alloc"], requests)
        server.await_result()
    if failed:
        raise Failure(f"{failed} requests failed, with every other one in alloc mode")
    table.add(f"worker, over {requests:,} requests, every other one in `alloc` mode", *size)


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("what", "found", "target", "")
    always_on(lab, table)
    alloc(lab, table)
    yield table
