"""Runs other programs."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BENCH = ROOT / "bench"
BUILD = Path(os.environ.get("PROF_BUILD", ROOT / "build")).resolve()
PROF = BUILD / "prof"

# The caller's own settings must not reach what is measured.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name == "PROF_CACHE" or not name.startswith(("PROF_", "XDEBUG_", "PHP_INI_", "MAKE"))
} | {"PATH": os.environ["PATH"] + ":/usr/sbin"}
# The allocators of PHP and of libc grow in steps of about this much.
SLACK_MB = 2


class Failure(Exception):
    """Something did not do the work that was to be measured."""


@dataclass(frozen=True)
class Result:
    stdout: str
    stderr: str
    seconds: float


def run(*command: str | Path, env: dict[str, str] | None = None, cwd: Path | None = None) -> Result:
    start = time.perf_counter()
    try:
        done = subprocess.run(command, input=b"", capture_output=True, env=ENVIRONMENT | (env or {}), cwd=cwd)
    except FileNotFoundError as error:
        raise Failure(f"{command[0]} is missing. make bench builds and installs what is needed.") from error
    seconds = time.perf_counter() - start
    result = Result(done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace"), seconds)
    if done.returncode != 0:
        output = result.stdout[-1000:] + result.stderr[-1000:]
        raise Failure(f"{shlex.join(map(str, command))} ended with status {done.returncode}:\n{output}")
    return result


def run_with_peak(*command: str | Path) -> tuple[Result, float]:
    """Also gives the peak resident size in MB. A direct child would report Python's own size if that were larger."""
    result = run("/usr/bin/time", "--format", "%M", *command)
    return result, int(result.stderr.split()[-1]) * 1024 / 1e6


def wait_until(holds: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 20
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"waited in vain for {what}")
        time.sleep(0.002)


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
