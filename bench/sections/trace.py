"""The overhead, accuracy and counts of tracing, beside Tideways and Xdebug."""

import json
import math
import statistics
from collections.abc import Iterator

from bench import counts
from bench.lab import LIBRARIES, Lab, bare_time, known_answer, times, workload
from bench.php import EMPTY_OBSERVER, NONE, TIDEWAYS, TRACE, XDEBUG_PROFILER
from bench.scoring import WORST_ALLOWED, result_text
from bench.servers import wordpress
from bench.shell import run_with_peak
from bench.table import Table, at_most, verdict
from bench.timing import Estimate, Rounds, alternate
from bench.truth.score import misplaced

SETUPS = [EMPTY_OBSERVER, TRACE, TIDEWAYS]
UNOPTIMIZED = "opcache.optimization_level=0"
CALLS = {"fib": 2_692_537, "Counter::add": 2_653_731, "Counter::twice": 2_653_731}


def time_both(lab: Lab, name: str) -> tuple[Rounds, float]:
    """Xdebug has rounds of its own, since it would take nearly all the time."""
    if name != "wordpress":
        smaller = workload(name, 0.25 if name != "calls" else 1)
        return lab.compare(SETUPS, workload(name), 15), lab.once(XDEBUG_PROFILER, smaller)
    with wordpress(lab) as site:
        timed = {setup.name: site.fpm(setup).timed("/", 5) for setup in (NONE, *SETUPS)}
        rounds = alternate(timed, lab.share(15))
        slowest = site.fpm(XDEBUG_PROFILER).timed("/", 2)()
        return rounds, slowest / rounds.of(NONE.name).value


def share_of_tideways(rounds: Rounds) -> Estimate:
    """With Tideways's typical overhead as the divisor: a single round's can be near zero."""
    theirs = rounds.overhead(TIDEWAYS.name).value
    return rounds.overhead(TRACE.name).map(lambda ours: ours / theirs)


def overhead(lab: Lab) -> Table:
    names = ("empty observer", "prof", "Tideways", "Xdebug", "prof's overhead / Tideways's", "target", "")
    table = Table("run time", "bare", "rounds", *names)
    real = []
    for name in lab.chosen("calls", *LIBRARIES, "wordpress"):
        rounds, xdebug = time_both(lab, name)
        share = share_of_tideways(rounds)
        ratios = (times(rounds.ratio(setup.name)) for setup in SETUPS)
        judged = ("1/3", at_most(share, 1 / 3)) if name == "calls" else ("", "")
        table.add(name, bare_time(rounds), len(rounds), *ratios, f"{xdebug:.1f}x", share.show(".2f"), *judged)
        real += [share] * (name != "calls")
    if len(real) > 1:
        # Noise can put an overhead at or below zero, where no geometric mean exists.
        value = statistics.geometric_mean(max(share.value, 0.05) for share in real)
        spread = math.hypot(*((share.high - share.low) / 2 / max(share.value, 0.05) for share in real)) / len(real)
        mean = Estimate(value, value * (1 - spread), value * (1 + spread))
        table.add("geometric mean, without calls", *[""] * 6, mean.show(".2f"), "1/4", at_most(mean, 1 / 4))
    return table


def accuracy(lab: Lab) -> Table:
    table = Table("time on the wrong function", "prof", "Tideways", "target", "")
    for case in lab.chosen("small_calls"):
        job = known_answer(case, 0.5)
        ours, theirs = [], []
        for _ in range(3 if lab.quick else 9):
            truth = json.loads(lab.record(NONE, job)[0].stdout)
            ours.append(misplaced(truth, lab.folded(lab.record(TRACE, job)[1])))
            pairs = json.loads(result_text(lab.record(TIDEWAYS, job)[1]))
            totals = {pair.rpartition(">")[2]: cost["wt"] for pair, cost in pairs.items()}
            theirs.append(misplaced(truth, (f"{name} {totals[name]}" for name in truth)))
        found = Estimate.median(ours)
        cells = found.show(".1f", "%"), Estimate.median(theirs).show(".1f", "%"), f"{WORST_ALLOWED}%"
        table.add(case, *cells, at_most(found, WORST_ALLOWED))
    return table


def exactness(lab: Lab) -> Table:
    table = Table("calls", "expected", "prof", "")
    if not lab.chosen("counts"):
        return table
    found = counts.of_prof(lab, lab.record(TRACE.plus(UNOPTIMIZED), workload("calls", 1))[1])
    for name, calls in CALLS.items():
        table.add(f"`{name}`", f"{calls:,}", f"{found[name]:,}", verdict(found[name] == calls))
    job = workload("parser", 0.25)
    ours = counts.of_prof(lab, lab.record(TRACE.plus(UNOPTIMIZED), job)[1])
    theirs = counts.of_xdebug(result_text(lab.record(XDEBUG_PROFILER.plus(UNOPTIMIZED), job)[1]))
    differing = sorted(name for name in theirs if ours[name] != theirs[name])
    equal = f"{len(theirs) - len(differing)} equal" + "".join(f", not `{name}`" for name in differing[:3])
    table.add("parser, each PHP function", f"{len(theirs)} counts of Xdebug's", equal, verdict(not differing))
    return table


def growth(lab: Lab) -> Table:
    table = Table("tracing", "8 million calls", "104 million calls", "")
    if not lab.chosen("growth"):
        return table
    memory, sizes = [], []
    for scale in (1, 13):
        out = lab.folder()
        memory.append(run_with_peak(*lab.command(TRACE, workload("calls", scale), out))[1])
        sizes.append(sum(file.stat().st_size for file in out.glob("*.prof")) / 1000)
    table.add("peak resident size", *(f"{size:.1f} MB" for size in memory), at_most(memory[1] / memory[0], 1.05))
    table.add("file", *(f"{size:.1f} kB" for size in sizes), at_most(sizes[1] / sizes[0], 1.25))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield overhead(lab)
    yield accuracy(lab)
    yield exactness(lab)
    yield growth(lab)
