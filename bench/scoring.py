"""Scores a profiler on the cases in truth/, which time themselves."""

import json
import re
from pathlib import Path

from bench.lab import Lab, known_answer
from bench.php import EXCIMER, Setup
from bench.truth.score import misplaced

# The first four decide the mean.
CASES = ("straight", "builtins", "lockstep", "small_calls", "closure", "generator", "fiber")
WORST_ALLOWED = 8
MEAN_ALLOWED = 4


def result_text(out: Path) -> str:
    """What a peer wrote."""
    (file,) = out.iterdir()
    return file.read_text()


def stacks(lab: Lab, setup: Setup, out: Path) -> list[str]:
    if setup.name != EXCIMER.name:
        return lab.folded(out)
    # Excimer spells {closure:a.php:7} as {closure:/path/a.php(7)}.
    return re.sub(r"\{closure:[^;]*/([^/;]+)\((\d+)\)\}", r"{closure:\1:\2}", result_text(out)).splitlines()


def wrong_share(lab: Lab, setup: Setup, case: str, seconds: float) -> float:
    """The percentage of time that a sampler gives to the wrong function."""
    result, out = lab.record(setup, known_answer(case, seconds))
    return misplaced(json.loads(result.stdout), stacks(lab, setup, out))


def worst_line(lab: Lab, setup: Setup, seconds: float) -> float:
    """By how many points the share of a line in lines.php differs from the stopwatch's, at worst."""
    result, out = lab.record(setup, known_answer("lines", seconds))
    truth: dict[str, int] = json.loads(result.stdout)
    seen = dict.fromkeys(truth, 0)
    for stack in lab.folded(out, "--lines"):
        if (found := re.search(r";three_lines;[^;]*:(\d+)[; ]", stack)) and found[1] in seen:
            seen[found[1]] += int(stack.rpartition(" ")[2])
    true_total, seen_total = sum(truth.values()), sum(seen.values()) or 1
    return max(100 * abs(seen[line] / seen_total - truth[line] / true_total) for line in truth)
