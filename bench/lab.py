"""What every section works with: the build, a scratch folder, and the means to time PHP on the command line."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bench.php import LIBRARY_EXTENSIONS, NONE, Php, Setup, as_options
from bench.shell import BENCH, PROF, Failure, Result, run
from bench.timing import BARE, Estimate, Rounds, Timed, alternate

QUICK_SHARE = 0.2
# The workloads that are real libraries. Every mode is timed on the first two.
LIBRARIES = ("parser", "twig", "markdown", "yaml")


@dataclass(frozen=True)
class Job:
    """A PHP script and its arguments."""

    name: str
    arguments: tuple[str | Path, ...]
    extensions: tuple[str, ...] = LIBRARY_EXTENSIONS
    prints_the_same: bool = True


def workload(name: str, scale: float | None = None) -> Job:
    """At the default scale, each runs for about half a second."""
    scale = {"calls": 2, "parser": 0.5, "twig": 0.5}.get(name, 1) if scale is None else scale
    return Job(name, (BENCH / "workloads" / f"{name}.php", str(scale)))


def known_answer(name: str, *arguments: float) -> Job:
    return Job(name, (BENCH / "truth" / f"{name}.php", *map(str, arguments)), ())


@dataclass
class Lab:
    php: Php
    scratch: Path
    quick: bool
    only: Sequence[str]

    def share(self, amount: float) -> float:
        """Of a full run's seconds or repeats, what this run takes."""
        return amount * QUICK_SHARE if self.quick else amount

    def chosen(self, *names: str) -> list[str]:
        return [name for name in names if not self.only or name in self.only]

    def folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="", dir=self.scratch))

    @cached_property
    def floors(self) -> Path:
        """The folder of the extensions that hook the engine and then do nothing."""
        folder = self.folder()
        includes = run(self.php.config, "--includes").stdout.replace("-I", "-isystem ").split()
        flags = ["-O2", "-shared", "-fPIC", "-D_GNU_SOURCE", "-Wall", "-Werror", *includes]
        for kind in ("observer", "handlers", "allocator"):
            run("cc", *flags, f"-DFLOOR_{kind.upper()}", "-o", folder / f"{kind}.so", BENCH / "floor.c")
        return folder

    def ini(self, setup: Setup, out: Path) -> list[str]:
        floors = self.floors if any("{floors}" in entry for entry in setup.ini) else None
        return [entry.format(build=self.php.build, floors=floors, out=out) for entry in setup.ini]

    def command(self, setup: Setup, job: Job, out: Path) -> list[str | Path]:
        ini = self.php.base_ini(job.extensions) + self.ini(setup, out)
        return [self.php.binary, "-n", *as_options(ini), *job.arguments]

    def record(self, setup: Setup, job: Job) -> tuple[Result, Path]:
        """Runs a job once, and returns the folder of what the profiler wrote."""
        return setup.attempt(lambda: self._record(setup, job))

    def _record(self, setup: Setup, job: Job) -> tuple[Result, Path]:
        out = self.folder()
        result = run(*self.command(setup, job, out))
        if setup.writes and not any(out.iterdir()):
            raise Failure(f"{setup.name} left no result for {job.name}:\n{result.stdout[:1000]}{result.stderr[:1000]}")
        return result, out

    def timed(self, setups: Iterable[Setup], job: Job) -> dict[str, Timed]:
        """Bare PHP and each setup. All must print what bare PHP prints."""
        expected = self.record(NONE, job)[0].stdout

        def time(setup: Setup) -> float:
            result, out = self.record(setup, job)
            shutil.rmtree(out)
            if job.prints_the_same and result.stdout != expected:
                raise Failure(f"{job.name} printed something else with {setup.name}:\n{result.stdout[:1000]}")
            return result.seconds

        def bind(setup: Setup) -> Timed:
            return lambda: time(setup)

        return {setup.name: bind(setup) for setup in (NONE, *setups)}

    def compare(self, setups: Iterable[Setup], job: Job, seconds: float) -> Rounds:
        return alternate(self.timed(setups, job), self.share(seconds))

    def once(self, setup: Setup, job: Job) -> float:
        """Its run time over bare PHP's in a single pair, for a peer so slow that noise does not matter."""
        bare, slow = (time() for time in self.timed([setup], job).values())
        return slow / bare

    def prof(self, *arguments: str | Path) -> Result:
        return run(PROF, *arguments)

    def folded(self, profiles: Path, *options: str) -> list[str]:
        return self.prof("export", "--format", "folded", *options, profiles).stdout.splitlines()

    def total(self, profiles: Path, metric: str, function: str) -> int:
        """Of the stacks that pass through a function."""
        stacks = (line.rpartition(" ") for line in self.folded(profiles, "--metric", metric))
        return sum(int(weight) for stack, _, weight in stacks if function in stack.split(";"))


def times(ratio: Estimate) -> str:
    return ratio.show(".2f", "x")


def percent(overhead: Estimate) -> str:
    return overhead.show("+.1f", "%")


def bare_time(rounds: Rounds) -> str:
    return f"{1000 * rounds.of(BARE).value:.1f} ms"
