"""A day of traffic in prof serve and the commands, percentiles against a client's, and prof push."""

import json
import math
import random
import re
import shutil
import subprocess
import threading
import time
import urllib.request
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from bench.lab import Lab
from bench.php import SAMPLE
from bench.servers import site, wordpress
from bench.shell import ENVIRONMENT, PROF, ROOT, Failure, run, run_with_peak
from bench.table import Table, at_most, verdict

# For the proxy settings of the caller to be ignored.
CLIENT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def timed_get(url: str) -> tuple[float, bytes]:
    start = time.perf_counter()
    with CLIENT.open(url) as response:
        body = response.read()
    return time.perf_counter() - start, body


def record_seeds(lab: Lab) -> Path:
    seeds = lab.folder()
    with wordpress(lab) as running:
        server = running.fpm(SAMPLE.plus("prof.period=1ms"), 2)
        for requests in (10, 200):
            for file in server.out.glob("*.prof"):
                file.unlink()
            server.wrk(["/", "/?p=1", "/?s=hello", "/?feed=rss2", "/?rest_route=/wp/v2/posts"], requests, 2)
            server.settle()
        for file in server.out.glob("*.prof"):
            file.rename(seeds / file.name)
    return seeds


def generate(lab: Lab, seeds: Path, form: str, seconds: float) -> Path:
    out = lab.folder()
    example = ["cargo", "run", "--quiet", "--locked", "--release", "-p", "prof-cli", "--example", "traffic", "--"]
    run(*example, form, str(round(seconds)), seeds, out, cwd=ROOT)
    return out


def served(profiles: Path) -> tuple[list[float], float]:
    """The seconds for the first overview, a later one and an endpoint's page; and the server's peak in MB."""
    start = time.perf_counter()
    with subprocess.Popen([PROF, "serve", "--port", "0", profiles], stdout=subprocess.PIPE, env=ENVIRONMENT) as server:
        try:
            found = re.search(rb"http://\S+", server.stdout.readline() if server.stdout else b"")
            if not found:
                raise Failure("prof serve did not start")
            url = found[0].decode()
            timed_get(url)
            cold = time.perf_counter() - start
            warm = sorted(timed_get(url)[0] for _ in range(3))[1]
            name = json.loads(timed_get(f"{url}overview.json")[1])["endpoints"][0]["name"]
            endpoint = timed_get(f"{url}?endpoint={quote(name)}")[0]
            peak_kb = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            return [cold, warm, endpoint], int(peak_kb) * 1024 / 1e6
        finally:
            server.kill()


def at_scale(lab: Lab, seeds: Path) -> Table:
    titles = "disk", "overview, cold", "warm", "an endpoint", "peak", "`top --by endpoint`", "`list`"
    table = Table("generated traffic", *titles, "10 s, 1 s, 500 MB; a day in 2 GB")
    for form in lab.chosen("rollups", "whole"):
        profiles = generate(lab, seeds, form, lab.share(86_400 if form == "rollups" else 2_600))
        sizes = [file.stat().st_blocks * 512 for file in profiles.iterdir()]
        (cold, warm, endpoint), peak = served(profiles)
        commands = [run_with_peak(PROF, *words, profiles) for words in (["top", "--by", "endpoint"], ["list"])]
        shutil.rmtree(profiles)
        fits = form != "rollups" or sum(sizes) <= 2e9
        holds = fits and cold <= 10 and warm <= 1 and max(peak, *(mb for _, mb in commands)) <= 500
        table.add(
            f"a day of roll-ups, {len(sizes):,} files" if form == "rollups" else f"{len(sizes):,} whole profiles",
            f"{sum(sizes) / 1e9:.2f} GB",
            *(f"{seconds:.2f} s" for seconds in (cold, warm, endpoint)),
            f"{peak:.0f} MB",
            *(f"{result.seconds:.1f} s, {mb:.0f} MB" for result, mb in commands),
            verdict(holds),
        )
    return table


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[math.ceil(share * len(values)) - 1]


def against_the_client(lab: Lab) -> Table:
    """The time outside PHP is the client's median for a page that does nothing, less prof's."""
    table = Table("prof against the client", "p50", "p95", "p99", "within 2%")
    root = lab.folder()
    (root / "index.php").write_text("<?php usleep((int) $_GET['us']); Prof\\label('endpoint', $_GET['name']);")
    ways = {"whole": SAMPLE, "rolled up": SAMPLE.plus("prof.rollup=1s")}
    with site(lab, root) as running:
        for way, setup in ways.items():
            server, dice = running.fpm(setup), random.Random(1)
            seen: dict[str, list[float]] = {"empty": [], "work": []}
            for _ in range(round(lab.share(300))):
                for name, us in {"empty": 0, "work": round(dice.lognormvariate(10, 0.7))}.items():
                    seen[name].append(1e9 * timed_get(f"{server.url}/?name={name}&us={us}")[0])
            time.sleep(1.5)
            top = json.loads(lab.prof("top", "--by", "endpoint", "--json", server.out).stdout)
            rows = {row["name"]: row for row in top["rows"]}
            if rows["work"]["requests"] != len(seen["work"]):
                raise Failure(f"prof counted {rows['work']['requests']} of {len(seen['work'])} requests")
            outside = percentile(seen["empty"], 0.5) - rows["empty"]["p50"]
            errors = [
                100 * (rows["work"][f"p{p}"] / (percentile(seen["work"], p / 100) - outside) - 1) for p in (50, 95, 99)
            ]
            table.add(way, *(f"{error:+.1f}%" for error in errors), at_most(max(map(abs, errors)), 2))
    return table


class SlowIngest(BaseHTTPRequestHandler):
    """Takes anything, and answers after 500 ms: the longest that Pyroscope 2 holds a request."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.5)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class Pyroscope(ThreadingHTTPServer):
    request_queue_size = 128


def pushing(lab: Lab, seeds: Path) -> Table:
    table = Table("`prof push` against a 500 ms delay", "time", "peak", "under 5 s")
    profiles = generate(lab, seeds, "whole", 10)
    with Pyroscope(("127.0.0.1", 0), SlowIngest) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, state = f"http://127.0.0.1:{server.server_port}", lab.folder() / "state"
        result, peak = run_with_peak(PROF, "push", "--to", url, "--state", state, profiles)
        server.shutdown()
    cells = f"{result.seconds:.1f} s", f"{peak:.0f} MB", at_most(result.seconds, 5)
    table.add("200 endpoints in 10 s of traffic", *cells)
    return table


def measure(lab: Lab) -> Iterator[Table]:
    if lab.chosen("percentiles"):
        yield against_the_client(lab)
    if lab.chosen("rollups", "whole", "push"):
        seeds = record_seeds(lab)
        yield at_scale(lab, seeds)
        if lab.chosen("push"):
            yield pushing(lab, seeds)
