"""Reads how often each function was called, from prof and from Xdebug."""

import re
from collections import Counter
from pathlib import Path

from bench.lab import Lab

# Xdebug counts built-in functions and includes too, and spells closures its own way.
NOT_COMPARABLE = re.compile(r"php::|(require|include)(_once)?::|.*\{")


def of_prof(lab: Lab, profiles: Path) -> Counter[str]:
    calls: Counter[str] = Counter()
    for line in lab.folded(profiles, "--metric", "calls"):
        stack, _, count = line.rpartition(" ")
        calls[stack.rpartition(";")[2]] += int(count)
    return calls


def of_xdebug(cachegrind: str) -> Counter[str]:
    """Of named PHP functions. Each call has one `fn=(id)` record, and the first use of an id gives its name."""
    names = dict(re.findall(r"^c?fn=\((\d+)\) (.*)", cachegrind, re.MULTILINE))
    calls = Counter(
        names[number].replace("->", "::") for number in re.findall(r"^fn=\((\d+)", cachegrind, re.MULTILINE)
    )
    return Counter({name: count for name, count in calls.items() if not NOT_COMPARABLE.match(name)})
