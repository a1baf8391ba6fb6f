"""Compares run times that differ by less than the machine's noise."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

# Does a fixed piece of work, and returns the seconds that it took.
Timed = Callable[[], float]

BARE = "bare"
MIN_ROUNDS = 3


@dataclass(frozen=True)
class Estimate:
    """A value and the interval in which the true one probably lies."""

    value: float
    low: float
    high: float

    @staticmethod
    def median(values: Sequence[float]) -> "Estimate":
        """With its 95% interval from the ranks, which assumes no distribution. Below nine values, that is the range."""
        ranked = sorted(values)
        count = len(ranked)
        dropped = 0
        while sum(math.comb(count, below) for below in range(dropped + 2)) <= 2**count / 40:
            dropped += 1
        return Estimate(statistics.median(ranked), ranked[dropped], ranked[-1 - dropped])

    def map(self, monotonic: Callable[[float], float]) -> "Estimate":
        return Estimate(monotonic(self.value), *sorted([monotonic(self.low), monotonic(self.high)]))

    def show(self, style: str, unit: str = "") -> str:
        text = f"{self.value:{style}}{unit}"
        return text if self.low == self.high else f"{text} ±{(self.high - self.low) / 2:{style.lstrip('+')}}"


@dataclass(frozen=True)
class Rounds:
    """The seconds that each variant took in each round."""

    seconds: dict[str, list[float]]

    def __len__(self) -> int:
        return len(self.seconds[BARE])

    def of(self, name: str) -> Estimate:
        return Estimate.median(self.seconds[name])

    def ratio(self, name: str, base: str = BARE) -> Estimate:
        return Estimate.median([a / b for a, b in zip(self.seconds[name], self.seconds[base], strict=True)])

    def overhead(self, name: str, base: str = BARE) -> Estimate:
        """In percent."""
        return self.ratio(name, base).map(lambda ratio: 100 * (ratio - 1))

    def added(self, name: str) -> Estimate:
        """In milliseconds."""
        return Estimate.median([1000 * (a - b) for a, b in zip(self.seconds[name], self.seconds[BARE], strict=True)])


def alternate(variants: Mapping[str, Timed], seconds: float) -> Rounds:
    """Runs rounds for about this long. Each reverses the order of the last, so drift favours no variant."""
    order = list(variants)
    rounds = Rounds({name: [] for name in order})
    start = time.monotonic()
    while len(rounds) < MIN_ROUNDS or (time.monotonic() - start) * (1 + 0.5 / len(rounds)) < seconds:
        for name in order:
            rounds.seconds[name].append(variants[name]())
        order.reverse()
        # Or the same variant would always run twice in a row, with warm caches.
        if len(rounds) % 2 == 0:
            order.append(order.pop(0))
    return rounds
