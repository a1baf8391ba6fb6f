"""The accuracy cases on every PHP, with and without the JIT. --only takes PHP versions here."""

from collections.abc import Iterator
from dataclasses import replace

from bench.lab import Job, Lab
from bench.php import JIT, SAMPLE, Php
from bench.scoring import CASES, WORST_ALLOWED, wrong_share
from bench.shell import ROOT, Failure, run
from bench.table import Table, at_most

VERSIONS = ("7.4", "8.0", "8.1", "8.2", "8.4", "8.4-zts", "8.5")


def build_for(lab: Lab, version: str) -> Php:
    config = run(ROOT / "scripts/get-php", version).stdout.strip()
    build = lab.php.build / version
    run("make", f"BUILD={lab.php.build}", build / "prof.so", cwd=ROOT)
    return Php(config, build)


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("PHP", "JIT", *CASES, f"at most {WORST_ALLOWED}%")
    for version in lab.chosen(*VERSIONS):
        there = replace(lab, php=build_for(lab, version))
        name = there.php.version + version.lstrip("0123456789.")
        setups = {"off": SAMPLE} | ({"on": SAMPLE.plus(*JIT)} if version >= "8" else {})
        for jit, setup in setups.items():
            status = Job("status", ("-r", "echo opcache_get_status()['jit']['on'];"), ())
            if jit == "on" and there.record(setup, status)[0].stdout != "1":
                raise Failure(f"the JIT of PHP {name} is not on")
            cases = [case for case in CASES if case != "fiber" or version >= "8.1"]
            found = {case: wrong_share(there, setup, case, 0.5 if lab.quick else 1.5) for case in cases}
            cells = (f"{found[case]:.1f}%" if case in found else "" for case in CASES)
            table.add(name, jit, *cells, at_most(max(found.values()), WORST_ALLOWED))
    yield table
