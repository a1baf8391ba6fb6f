"""Runs PHP's own tests without prof and then in each mode, and fails on a crash or on an unexplained difference."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from pathlib import Path

from bench.php import JIT, MODES, Php, as_options
from bench.shell import BENCH, ENVIRONMENT, PROF, ROOT, Failure, run
from bench.table import Table, replace_block

FOLDERS = ["Zend/tests", "tests", "ext/pcntl/tests", "ext/standard/tests/general_functions"]
# Helpers that those tests include.
SUPPORT = ["sapi/cli/tests", "ext/standard/tests/file", "ext/zend_test/tests"]
OFF = "off"
FASTEST = {"PROF_ENABLE": "1", "PROF_PERIOD": "100us", "PROF_ALLOC_INTERVAL": "1"}
PASSES = {"PASSED", "WARNED"}


@dataclass
class Outcome:
    # By test: PASSED, FAILED, SKIPPED and so on as run-tests.php says, or CRASHED.
    statuses: dict[str, str]
    # Tests that pass without prof and fail with it, or that crash only with it.
    differences: list[str]


def run_and_sweep(command: list[str], cwd: Path, env: dict[str, str]) -> str:
    """Returns what the command printed, and kills the processes that it left behind, as some tests do."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        try:
            process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return log.read()


class Suite:
    def __init__(self, php: Php, source: Path | None, tree: Path, jobs: int) -> None:
        self.php, self.tree, self.jobs = php, tree, jobs
        self.saved = php.build / "php-suite"
        self.saved.mkdir(exist_ok=True)
        branch = php.version.rpartition(".")[0]
        source = source or Path(run(ROOT / "scripts/get-php", "--source", branch).stdout.strip())
        # The runner writes beside each test.
        for folder in FOLDERS + SUPPORT:
            shutil.copytree(source / folder, tree / folder)
        shutil.copy(source / "run-tests.php", tree)

    def path(self, mode: str, jit: bool) -> Path:
        return self.saved / f"{self.php.version}-{mode}{'-jit' if jit else ''}"

    def load(self, mode: str, jit: bool) -> Outcome | None:
        file = self.path(mode, jit) / "outcome.json"
        return Outcome(**json.loads(file.read_text())) if file.exists() else None

    def save(self, mode: str, jit: bool, outcome: Outcome) -> Outcome:
        """Keeps the outcome, with the diff of each test that differs."""
        folder = self.path(mode, jit)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "outcome.json").write_text(json.dumps(asdict(outcome)))
        for test in outcome.differences:
            if (diff := (self.tree / test).with_suffix(".diff")).exists():
                shutil.copy(diff, folder / (test.replace("/", "-") + ".diff"))
        return outcome

    def execute(self, mode: str, jit: bool, tests: list[str]) -> dict[str, str]:
        ini = ["zend_extension=opcache", "opcache.enable_cli=1", *JIT] if jit else []
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            profiles, results = Path(scratch, "profiles"), Path(scratch, "results")
            env = ENVIRONMENT | {"NO_INTERACTION": "1", "SKIP_ONLINE_TESTS": "1", "SKIP_PERF_SENSITIVE": "1"}
            if mode != OFF:
                ini.append(f"zend_extension={self.php.build}/prof.so")
                env |= FASTEST | {"PROF_MODE": mode, "PROF_DIR": str(profiles)}
            options = ["-p", self.php.binary, "-n", *as_options(ini), "--offline", "-q", f"-j{self.jobs}"]
            # A test that takes this long has become far slower than it is without prof.
            options += ["--set-timeout", "20"]
            command = [self.php.binary, "-n", "run-tests.php", *options, "-W", str(results), *tests]
            printed = run_and_sweep(command, self.tree, env)
            lines = results.read_text().splitlines() if results.exists() else []
            if not lines:
                raise Failure(f"run-tests.php ran nothing:\n{printed[-2000:]}")
            if mode != OFF and tests == FOLDERS:
                # Proves that the tests were profiled, and that every profile opens.
                run(PROF, "top", profiles)
        statuses = {}
        for status, path in (line.split("\t") for line in lines):
            output = (self.tree / path).with_suffix(".out")
            # PHP sends itself SIGKILL at its hard memory limit, and run-tests.php does not always notice.
            crashed = status != "PASSED" and output.exists() and re.search(rb"Termsig=(?!9\b)\d", output.read_bytes())
            statuses[str((self.tree / path).relative_to(self.tree))] = "CRASHED" if crashed else status
        return statuses

    def baseline(self, jit: bool) -> Outcome:
        return self.load(OFF, jit) or self.save(OFF, jit, Outcome(self.execute(OFF, jit, FOLDERS), []))

    def compare(self, mode: str, jit: bool, tests: list[str]) -> Outcome:
        def differs(before: str, after: str) -> bool:
            return before != after == "CRASHED" or (before in PASSES and after not in PASSES | {"SKIPPED"})

        off = self.baseline(jit).statuses
        on = self.execute(mode, jit, tests or FOLDERS)
        differences = sorted(test for test in on if differs(off.get(test, ""), on[test]))
        # Some tests depend on timing, so a failure must repeat. A crash counts the first time.
        if doubtful := [test for test in differences if on[test] != "CRASHED"]:
            on |= self.execute(mode, jit, doubtful)
        outcome = Outcome(on, [test for test in differences if differs(off[test], on[test])])
        return self.save(f"{mode}-chosen" if tests else mode, jit, outcome)


def unexplained(outcome: Outcome, mode: str) -> list[str]:
    listed = tomllib.loads((BENCH / "php_suite.toml").read_text())["expected"]
    patterns = [pattern for entry in listed if mode in entry.get("modes", [mode]) for pattern in entry["tests"]]
    return [
        test
        for test in outcome.differences
        if outcome.statuses[test] == "CRASHED" or not any(fnmatch(test, pattern) for pattern in patterns)
    ]


def counts(suite: Suite) -> Table:
    """Of every run that is saved for this PHP."""
    table = Table("mode", "JIT", "pass", "skipped", "fail anyway", "listed differences", "other differences", "crashes")
    for jit in (False, True):
        for mode in [OFF, *(setup.name for setup in MODES)]:
            if not (outcome := suite.load(mode, jit)):
                continue
            found = Counter(outcome.statuses.values())
            passed = sum(found[status] for status in PASSES)
            crashes = sum(outcome.statuses[test] == "CRASHED" for test in outcome.differences)
            differences, other = len(outcome.differences), len(unexplained(outcome, mode))
            anyway = found.total() - passed - found["SKIPPED"] - differences
            row = [passed, found["SKIPPED"], anyway, differences - other, other - crashes, crashes]
            table.add(mode, "on" if jit else "off", *row)
    return table


def main() -> int:
    modes = [setup.name for setup in MODES]
    parser = argparse.ArgumentParser(prog="make test-php-suite ARGS=", description=__doc__)
    parser.add_argument("tests", nargs="*", help="only these tests or folders, such as Zend/tests/generators")
    parser.add_argument("--mode", action="append", choices=[OFF, *modes], help="only this mode")
    parser.add_argument("--jit", action="append", choices=["off", "on"], help="only with the JIT off, or on")
    parser.add_argument("--source", type=Path, help="the source tree of this PHP, if Debian has none")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--write", metavar="NAME", help="put the counts in docs/compatibility.md, as 8.2 or 8.4-zts")
    options = parser.parse_args()

    failed = False
    with tempfile.TemporaryDirectory(prefix="php-suite-") as tree:
        suite = Suite(Php.from_environment(), options.source, Path(tree), options.jobs)
        for jit in (word == "on" for word in options.jit or ["off", "on"]):
            suite.baseline(jit)
            for mode in (mode for mode in options.mode or modes if mode != OFF):
                print(f"{mode}, JIT {'on' if jit else 'off'}", flush=True)
                outcome = suite.compare(mode, jit, options.tests)
                for test in unexplained(outcome, mode):
                    print(f"  {outcome.statuses[test]} {test}", flush=True)
                    failed = True
        print(counts(suite))
        if options.write:
            replace_block(ROOT / "docs/compatibility.md", f"suite {options.write}", str(counts(suite)))
        if failed:
            print(f"The diffs are in {suite.saved}. bench/php_suite.toml lists the differences that have a reason.")
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
