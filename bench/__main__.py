"""Measures prof beside its peers, prints the tables, and puts them in docs/benchmarks.md."""

import argparse
import importlib
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench import machine
from bench.lab import Lab
from bench.php import Php
from bench.shell import ROOT, Failure
from bench.table import MISSED, replace_block

DEFAULT = ["accuracy", "short", "versions", "sample", "trace", "opcode", "alloc", "heap", "api", "outside", "loops"]
DEFAULT += ["wordpress", "endurance", "applications", "context", "ways", "diff", "traffic", "commands", "planted"]
PAGE = ROOT / "docs/benchmarks.md"


def main() -> int:
    sections = {name: importlib.import_module(f"bench.sections.{name}") for name in [*DEFAULT, "long"]}
    parser = argparse.ArgumentParser(
        prog="python3 -m bench",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:14}{module.__doc__}" for name, module in sections.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all but long")
    parser.add_argument("--quick", action="store_true", help="shorter and rougher; leaves the page alone")
    parser.add_argument("--only", metavar="ROW,...", help="only these workloads or cases; leaves the page alone")
    options = parser.parse_intermixed_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section is called {unknown.pop()}; there are {', '.join(sections)}")

    php = Php.from_environment()
    failed, misses = [], 0
    for name in options.sections or DEFAULT:
        print(f"## {name}\n", flush=True)
        start = time.monotonic()
        tables = []
        try:
            with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
                lab = Lab(php, Path(scratch), options.quick, options.only.split(",") if options.only else [])
                for table in filter(None, sections[name].measure(lab)):
                    print(f"{table}\n", flush=True)
                    tables.append(str(table))
        except Failure as failure:
            print(f"{failure}\n", file=sys.stderr)
            failed.append(name)
            continue
        print(f"({time.monotonic() - start:.0f} s)\n" if tables else "No row has such a name.\n", flush=True)
        misses += sum(table.count(MISSED) for table in tables)
        if not options.quick and not options.only:
            replace_block(PAGE, name, "\n\n".join(tables))
            replace_block(PAGE, "machine", str(machine.describe(php)))
    print(f"Targets missed: {misses}." + (f" Could not measure: {', '.join(failed)}." if failed else ""))
    return int(bool(failed))


if __name__ == "__main__":
    # Servers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(str(failure))
