"""Markdown tables with verdicts, and their places in docs/benchmarks.md."""

import re
from pathlib import Path

from bench.timing import Estimate

MISSED = "**missed**"


class Table:
    def __init__(self, *header: str) -> None:
        self.rows = [list(header)]

    def add(self, *cells: object) -> None:
        assert len(cells) == len(self.rows[0]), cells
        self.rows.append([str(cell) for cell in cells])

    def __bool__(self) -> bool:
        return len(self.rows) > 1

    def __str__(self) -> str:
        widths = [max(3, *map(len, column)) for column in zip(*self.rows, strict=True)]
        rows = [self.rows[0], ["-" * width for width in widths], *self.rows[1:]]
        return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def verdict(holds: bool) -> str:
    return "met" if holds else MISSED


def at_most(found: Estimate | float, limit: float) -> str:
    """Judges the value, and says when its interval would also allow the opposite."""
    if not isinstance(found, Estimate):
        return verdict(found <= limit)
    return verdict(found.value <= limit) + (", within noise" if found.low <= limit < found.high else "")


def at_least(found: Estimate, limit: float) -> str:
    return at_most(found.map(lambda value: -value), -limit)


def replace_block(page: Path, name: str, content: str) -> None:
    """Replaces what stands between <!-- NAME --> and <!-- /NAME -->."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = re.compile(f"{re.escape(start)}.*?{re.escape(end)}", re.DOTALL)
    text, found = block.subn(lambda _: f"{start}\n{content}\n{end}", page.read_text())
    if found != 1:
        raise LookupError(f"{page} must hold {start} and {end} once")
    page.write_text(text)
