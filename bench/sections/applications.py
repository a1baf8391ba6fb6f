"""Each mode on Debian's applications."""

from collections.abc import Iterator

from bench.applications import PROGRAMS, WEBSITES
from bench.lab import Lab, bare_time, times
from bench.php import ALLOC, MODES, NONE, TRACE
from bench.servers import site
from bench.table import Table, at_most
from bench.timing import Rounds, alternate

SECONDS = 12
TRACE_TARGETS = {"wordpress": 1.2, "laravel": 1.35}
ALLOC_TARGET = 1.15
SETUPS = [*MODES, ALLOC.plus("prof.snapshot_time=0").named("alloc, no snapshot")]


def time_modes(lab: Lab, name: str) -> Rounds:
    if name in PROGRAMS:
        return lab.compare(SETUPS, PROGRAMS[name](lab), SECONDS)
    root, path = WEBSITES[name](lab) if name in WEBSITES else (None, "/")
    with site(lab, root) as running:
        return alternate({it.name: running.fpm(it).timed(path) for it in (NONE, *SETUPS)}, lab.share(SECONDS))


def measure(lab: Lab) -> Iterator[Table]:
    judged = "trace's target", f"alloc at most {ALLOC_TARGET}x"
    table = Table("run time", "through", "bare", "rounds", *(setup.name for setup in SETUPS), *judged)
    for name in lab.chosen("wordpress", *WEBSITES, *PROGRAMS):
        rounds, target = time_modes(lab, name), TRACE_TARGETS.get(name)
        ratios = (times(rounds.ratio(setup.name)) for setup in SETUPS)
        trace = f"{target}x: {at_most(rounds.ratio(TRACE.name), target)}" if target else ""
        alloc = "" if name in PROGRAMS else at_most(rounds.ratio(ALLOC.name), ALLOC_TARGET)
        table.add(name, "CLI" if name in PROGRAMS else "FPM", bare_time(rounds), len(rounds), *ratios, trace, alloc)
    yield table
