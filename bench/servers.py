"""Web servers on loopback, and timed requests to them."""

import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.lab import Lab
from bench.php import LIBRARY_EXTENSIONS, Setup, as_options
from bench.shell import BENCH, ENVIRONMENT, ROOT, Failure, run, wait_until
from bench.timing import Timed

APACHE_MODULES = Path("/usr/lib/apache2/modules")


@dataclass(frozen=True)
class Server:
    url: str
    setup: Setup
    # Where the profiler writes.
    out: Path
    pid_file: Path

    @property
    def master(self) -> int:
        return int(self.pid_file.read_text())

    def workers(self) -> list[int]:
        return [int(pid) for pid in Path(f"/proc/{self.master}/task/{self.master}/children").read_text().split()]

    def cpu_seconds(self) -> tuple[float, float]:
        """Of the workers so far: that of all their threads, and that of prof's."""
        tasks = [task for pid in self.workers() for task in Path(f"/proc/{pid}/task").iterdir()]
        times = [
            (int((task / "schedstat").read_text().split()[0]) / 1e9, (task / "comm").read_text()) for task in tasks
        ]
        return sum(seconds for seconds, _ in times), sum(seconds for seconds, name in times if name.startswith("prof-"))

    def wrk(self, paths: list[str], requests: int, connections: int) -> tuple[float, int]:
        """Requests the paths in turn. Returns the seconds taken, and how many responses were not 200."""
        options = ["-t1", f"-c{connections}", "-d100s", "--timeout", "100s", "-s", str(BENCH / "requests.lua")]
        printed = run("wrk", *options, self.url, "--", str(requests), *paths).stdout
        found = re.search(r"^seconds (\S+) failed (\d+)$", printed, re.MULTILINE)
        if not found:
            raise Failure(f"{self.setup.name} did not answer {requests} requests:\n{printed}")
        return float(found[1]), int(found[2])

    def timed(self, path: str, requests: int = 1, connections: int = 1) -> Timed:
        """Warms the server up. The result gives the seconds per request."""

        def time_requests() -> float:
            seconds, failed = self.wrk([path], requests, connections)
            if failed:
                raise Failure(f"{failed} requests for {path} failed with {self.setup.name}")
            return seconds / requests

        self.wrk([path], 2 * connections, connections)
        if self.setup.writes:
            self.await_result()
        return lambda: self.setup.attempt(time_requests)

    def await_result(self) -> None:
        wait_until(lambda: any(self.out.iterdir()), f"a result from the server with {self.setup.name}")

    def settle(self) -> None:
        """Gives the collectors time to write the last profiles."""
        time.sleep(0.3)

    def reload(self) -> None:
        def starts() -> int:
            return (self.pid_file.parent / "fpm.log").read_text().count("ready to handle connections")

        before = starts()
        os.kill(self.master, signal.SIGUSR2)
        wait_until(lambda: starts() > before, "FPM to reload")


@dataclass
class Site:
    """Any number of servers, each with its own setup, for one folder or (without a root) for one WordPress."""

    lab: Lab
    folder: Path
    root: Path | None
    apaches: list[subprocess.Popen[bytes]]

    def fpm(self, setup: Setup, workers: int = 1) -> Server:
        out = self.results()
        options = as_options(["opcache.file_update_protection=0", *self.lab.ini(setup, out)])
        script, roots = ("serve", [self.root]) if self.root else ("wordpress", [])
        started = run(ROOT / "scripts" / script, "start", self.folder, *roots, *options, env={"WORKERS": str(workers)})
        url = started.stdout.strip()
        return Server(url, setup, out, self.folder / f"server-{url.rpartition(':')[2]}" / "fpm.pid")

    def apache(self, setup: Setup) -> Server:
        """With mod_php. -X makes it one process, which keeps the current user, root included."""
        home, out = self.results(), self.results()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (home / "php.ini").write_text("\n".join(self.lab.php.base_ini(LIBRARY_EXTENSIONS) + self.lab.ini(setup, out)))
        (home / "httpd.conf").write_text(f"""
            LoadModule mpm_prefork_module {APACHE_MODULES}/mod_mpm_prefork.so
            LoadModule authz_core_module {APACHE_MODULES}/mod_authz_core.so
            LoadModule php_module {APACHE_MODULES}/libphp{self.lab.php.version.rpartition(".")[0]}.so
            ServerName 127.0.0.1
            Listen 127.0.0.1:{port}
            PidFile {home}/pid
            ErrorLog {home}/log
            DocumentRoot "{self.root}"
            PHPIniDir {home}
            SetHandler application/x-httpd-php
        """)
        command = ["apache2", "-X", "-f", str(home / "httpd.conf")]
        process = subprocess.Popen(command, env=ENVIRONMENT | {"PHP_INI_SCAN_DIR": ""}, start_new_session=True)
        self.apaches.append(process)
        wait_until((home / "pid").exists, f"Apache to start with {setup.name}")
        return Server(f"http://127.0.0.1:{port}", setup, out, home / "pid")

    def results(self) -> Path:
        folder = self.folder / os.urandom(4).hex()
        folder.mkdir()
        return folder


@contextmanager
def site(lab: Lab, root: Path | None) -> Iterator[Site]:
    running = Site(lab, lab.folder(), root, [])
    try:
        yield running
    finally:
        for process in running.apaches:
            process.kill()
            process.wait()
        run(ROOT / "scripts/serve", "stop", running.folder)
        shutil.rmtree(running.folder)


def wordpress(lab: Lab) -> AbstractContextManager[Site]:
    return site(lab, None)
