"""Each mode on Debian's applications, to which prof was not tuned."""

from collections.abc import Iterator

from bench.applications import PROGRAMS, WEBSITES
from bench.lab import Lab, bare_time, times
from bench.php import MODES, NONE
from bench.servers import site
from bench.table import Table
from bench.timing import Rounds, alternate

SECONDS = 12


def time_modes(lab: Lab, name: str) -> Rounds:
    if name in PROGRAMS:
        return lab.compare(MODES, PROGRAMS[name](lab), SECONDS)
    root, path = WEBSITES[name](lab)
    with site(lab, root) as running:
        return alternate({setup.name: running.fpm(setup).timed(path) for setup in (NONE, *MODES)}, lab.share(SECONDS))


def measure(lab: Lab) -> Iterator[Table]:
    table = Table("run time", "through", "bare", "rounds", *(setup.name for setup in MODES))
    for name in lab.chosen(*WEBSITES, *PROGRAMS):
        rounds = time_modes(lab, name)
        ratios = (times(rounds.ratio(setup.name)) for setup in MODES)
        table.add(name, "CLI" if name in PROGRAMS else "FPM", bare_time(rounds), len(rounds), *ratios)
    yield table
