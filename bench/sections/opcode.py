"""The overhead of counting opcodes, beside empty handlers and Xdebug's line coverage."""

from collections.abc import Iterator

from bench.lab import LIBRARIES, Lab, bare_time, times, workload
from bench.php import EMPTY_HANDLERS, OPCODE, XDEBUG_COVERAGE
from bench.table import Table, at_most


def measure(lab: Lab) -> Iterator[Table]:
    names = ("empty handlers", "prof", "Xdebug's coverage", "prof / empty handlers", "at most 1.2x")
    table = Table("run time", "bare", "rounds", *names)
    for name in lab.chosen(*LIBRARIES[:2]):
        rounds = lab.compare([EMPTY_HANDLERS, OPCODE], workload(name), 20)
        xdebug = lab.once(XDEBUG_COVERAGE, workload(name, 0.25))
        ratios = (times(rounds.ratio(setup.name)) for setup in (EMPTY_HANDLERS, OPCODE))
        over = rounds.ratio(OPCODE.name, EMPTY_HANDLERS.name)
        table.add(name, bare_time(rounds), len(rounds), *ratios, f"{xdebug:.1f}x", times(over), at_most(over, 1.2))
    yield table
