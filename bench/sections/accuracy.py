"""Time that sampling gives to the wrong function or line, beside Excimer."""

import json
import statistics
from collections.abc import Iterator

from bench.lab import Lab, known_answer
from bench.php import EXCIMER, MODES, OPCODE, SAMPLE
from bench.scoring import CASES, MEAN_ALLOWED, WORST_ALLOWED, worst_line, wrong_share
from bench.table import Table, at_most, verdict
from bench.timing import Estimate

RUNS = 3


def functions(lab: Lab) -> Table:
    table = Table("time on the wrong function", "prof", "Excimer", "target", "")
    found = {}
    cases = lab.chosen(*CASES)
    rounds = [{case: wrong_share(lab, SAMPLE, case, 2) for case in cases} for _ in range(1 if lab.quick else RUNS)]
    for case in cases:
        ours = Estimate.median([shares[case] for shares in rounds])
        theirs = wrong_share(lab, EXCIMER, case, lab.share(2))
        found[case] = ours.value, theirs
        table.add(case, ours.show(".1f", "%"), f"{theirs:.1f}%", f"{WORST_ALLOWED}%", at_most(ours, WORST_ALLOWED))
    if not lab.only:
        mean, their_mean = (statistics.mean(found[case][side] for case in CASES[:4]) for side in (0, 1))
        cells = f"{mean:.1f}%", f"{their_mean:.1f}%", f"{MEAN_ALLOWED}%", at_most(mean, MEAN_ALLOWED)
        table.add("mean of the first four", *cells)
    return table


def lines(lab: Lab) -> Table:
    table = Table("lines that cost 1:3:6", "largest error", "target", "")
    for setup in (SAMPLE, OPCODE) if lab.chosen("lines") else ():
        error = worst_line(lab, setup, 2)
        table.add(setup.name, f"{error:.1f} points", "5 points", at_most(error, 5))
    return table


def wait(lab: Lab) -> Table:
    table = Table("wait", "stopwatch", "wall in the profile", "CPU in the profile", "")
    for case in lab.chosen("sleep"):
        seconds = round(lab.share(5))
        result, out = lab.record(SAMPLE, known_answer(case, seconds))
        slept = json.loads(result.stdout)["sleep"] / 1e9
        wall, cpu = (lab.total(out, metric, "sleep") / 1e9 for metric in ("wall", "cpu"))
        holds = slept >= seconds and abs(wall - slept) < 0.05 and cpu < 0.01
        table.add(f"`sleep({seconds})`", f"{slept:.3f} s", f"{wall:.3f} s", f"{cpu:.3f} s", verdict(holds))
    return table


def sleeping(lab: Lab) -> Table:
    table = Table("while PHP sleeps", "our threads' CPU time", "target", "")
    for setup in MODES if lab.chosen("sleep") else ():
        share = json.loads(lab.record(setup, known_answer("asleep", round(lab.share(5))))[0].stdout)
        table.add(setup.name, f"{share:.3f}% of a core", "0.1%", at_most(share, 0.1))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield functions(lab)
    yield lines(lab)
    yield wait(lab)
    yield sleeping(lab)
