"""How long the commands and the report's page take, up to a million stacks and 10,000 profiles."""

import json
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from bench.lab import Lab, times, workload
from bench.php import SAMPLE, TRACE
from bench.servers import wordpress
from bench.shell import PROF, ROOT, run, run_with_peak
from bench.table import Table, at_most, verdict
from bench.timing import BARE, Estimate, alternate

FORMATS = ("folded", "pprof", "speedscope", "callgrind", "chrome")
MAIN_VIEWS = ("explain", "top", "flamegraph", "report")
WEB = ROOT / "tools/web"


def commands(lab: Lab, profiles: Path) -> dict[str, Sequence[str | Path]]:
    """Every command that reads profiles, as a user would run it on these."""
    out = lab.folder()
    (out / "budget.toml").write_text('[[budget]]\nmax_increase = "10%"\n')
    arguments: dict[str, Sequence[str | Path]] = {
        "explain": [],
        "top": [],
        "flamegraph": ["-o", out / "out.svg"],
        "report": ["-o", out / "out.html"],
        "list": [],
        "diff": ["-o", out / "diff.svg", profiles],
        "check": ["--budget", out / "budget.toml", "--baseline", profiles],
    }
    arguments |= {f"export --format {name}": ["-o", out / "export"] for name in FORMATS}
    return {name: [PROF, *name.split(), *more, profiles] for name, more in arguments.items()}


def cost(command: Sequence[str | Path], repeats: int) -> tuple[Estimate, float]:
    """Seconds, and the peak in MB."""
    runs = [run_with_peak(*command) for _ in range(repeats)]
    return Estimate.median([result.seconds for result, _ in runs]), max(peak for _, peak in runs)


def seconds_of(*command: str | Path) -> float:
    return run(*command).seconds


def stack_count(lab: Lab, trace: Path) -> int:
    return len(lab.folded(trace, "--metric", "calls"))


def on_traces(lab: Lab, usual: Path, huge: Path) -> Table:
    sizes = (f"{name}, {stack_count(lab, trace):,} stacks" for name, trace in {"parser": usual, "tree": huge}.items())
    table = Table("prof", next(sizes), "at most 0.2 s; `explain` 0.1 s", next(sizes), "peak", "at most 3 s and 500 MB")
    on_huge = commands(lab, huge)
    for name, command in commands(lab, usual).items():
        short = cost(command, 3 if lab.quick else 9)[0]
        long, peak = cost(on_huge[name], 1 if lab.quick else 3)
        judged = at_most(short, 0.1 if name == "explain" else 0.2) if name in MAIN_VIEWS else ""
        cells = long.show(".2f", " s"), f"{peak:.0f} MB", verdict(long.value <= 3 and peak <= 500)
        table.add(f"`{name}`", short.show(".3f", " s"), judged, *cells)
    return table


def beside_inferno(lab: Lab, trace: Path) -> Table:
    table = Table("flame graph of parser", "prof", "inferno-flamegraph", "prof / inferno", "at most 0.5x")
    out = lab.folder()
    for metric in ("wall", "calls"):
        (out / "folded").write_text("\n".join(lab.folded(trace, "--metric", metric)))
        timed = {
            BARE: partial(seconds_of, "inferno-flamegraph", out / "folded"),
            "prof": partial(seconds_of, PROF, "flamegraph", "--metric", metric, "-o", "-", trace),
        }
        rounds = alternate(timed, lab.share(4))
        seconds = (rounds.of(name).show(".3f", " s") for name in ("prof", BARE))
        table.add(metric, *seconds, times(rounds.ratio("prof")), at_most(rounds.ratio("prof"), 0.5))
    return table


def page(lab: Lab, traces: dict[str, Path]) -> Table:
    table = Table("the report in Chromium", "file", "usable after", "at most 2 s", "zoom", "at most 100 ms")
    for name, trace in traces.items():
        report = lab.folder() / "report.html"
        lab.prof("report", "-o", report, trace)
        found = json.loads(run("node", WEB / "timing.js", report).stdout)
        usable, zoom = found["usable_ms"] / 1000, found["zoom_ms"]
        size = f"{report.stat().st_size / 1e6:.1f} MB"
        table.add(name, size, f"{usable:.2f} s", at_most(usable, 2), f"{zoom:.0f} ms", at_most(zoom, 100))
    return table


def merging(lab: Lab) -> Table:
    """The many are copies of the few, so both hold the same stacks."""
    few, many = lab.folder(), lab.folder()
    with wordpress(lab) as site:
        server = site.fpm(SAMPLE, 2)
        server.wrk(["/", "/?p=1", "/?s=hello"], round(lab.share(250)), 2)
        server.settle()
        originals = [file.rename(few / file.name) for file in server.out.glob("*.prof")]
    total = round(lab.share(10_000))
    for n in range(total):
        os.link(originals[n % len(originals)], many / f"{n}.prof")

    table = Table("WordPress requests", f"{len(originals)}", "peak", f"{total:,}", "peak", "at most 5 s; `explain` 2 s")
    for name in (*MAIN_VIEWS, "list"):
        (short, small), (long, large) = (cost(commands(lab, profiles)[name], 3) for profiles in (few, many))
        cells = short.show(".2f", " s"), f"{small:.0f} MB", long.show(".2f", " s"), f"{large:.0f} MB"
        table.add(f"`{name}`", *cells, at_most(long, 2 if name == "explain" else 5))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    traces = {"parser": lab.record(TRACE, workload("parser", 1))[1], "tree": lab.folder()}
    # One process folds its stacks before it has a million.
    for seed in (1, 2):
        run(*lab.command(TRACE, workload("tree", seed), traces["tree"]))
    parts = {
        "traces": lambda: on_traces(lab, *traces.values()),
        "inferno": lambda: beside_inferno(lab, traces["parser"]),
        "page": lambda: page(lab, traces),
        "merging": lambda: merging(lab),
    }
    for name in lab.chosen(*parts):
        yield parts[name]()
