"""Snapshots of the heap: their cost, how much they explain, and planted leaks."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bench.applications import laravel
from bench.lab import Job, Lab
from bench.php import APPLICATION_EXTENSIONS, IDLE, prepend
from bench.servers import site
from bench.shell import BENCH, ROOT, run
from bench.table import Table, at_most, verdict

BY_SCRIPT = replace(IDLE.plus("memory_limit=-1"), writes=True)
AT_THE_END = BY_SCRIPT.plus(*prepend("snapshot.php"))
# Megabytes of heap, and the longest pause in seconds.
SIZES = {128: 1, 1280: 12}
LEAKS = ("listener", "doctrine", "laravel", "memo", "generator", "cycles")
MIB = 1 << 20


def newest(out: Path) -> Path:
    return max(out.glob("*.prof"))


def kilobytes(profile: Path) -> str:
    return f"{profile.stat().st_size / 1000:,.1f} KB"


def cost(lab: Lab) -> Table:
    table = Table("values", "heap", "pause", "target", "", "own memory", "at most half", "file")
    for shape in lab.chosen("objects", "rows", "links", "cycles"):
        for megabytes, longest in list(SIZES.items())[: 1 if lab.quick else None]:
            result, out = lab.record(BY_SCRIPT, Job(shape, (BENCH / "workloads/heap.php", shape, str(megabytes)), ()))
            found = json.loads(result.stdout)
            share = 100 * found["own"] / found["heap"]
            is_whole = lab.total(out, "retained", "[not seen]") == 0
            pause = (f"{found['seconds']:.2f} s", f"{longest} s", verdict(is_whole and found["seconds"] <= longest))
            table.add(shape, f"{megabytes:,} MiB", *pause, f"{share:.0f}%", at_most(share, 50), kilobytes(newest(out)))
    return table


def explained(lab: Lab) -> Table:
    table = Table("application", "in use", "explained", "at least 95%", "file", "under 1 MB")

    def add(name: str, profile: Path) -> None:
        used = json.loads(lab.prof("top", "--json", profile).stdout)["total"]
        share = 100 - 100 * sum(lab.total(profile, "retained", row) for row in ("[unexplained]", "[not seen]")) / used
        is_small = verdict(profile.stat().st_size < 1e6)
        table.add(name, f"{used / MIB:.1f} MiB", f"{share:.2f}%", verdict(share >= 95), kilobytes(profile), is_small)

    for name in lab.chosen("WordPress", "Laravel"):
        root, path = laravel(lab) if name == "Laravel" else (None, "/")
        with site(lab, root) as running:
            for remark, ini in (("", ()), (", without opcache", ("opcache.enable=0",))):
                server = running.fpm(AT_THE_END.plus(*ini))
                for _ in range(3):
                    run("curl", "--silent", "--fail", server.url + path)
                server.settle()
                add(name + remark, newest(server.out))
    for name in lab.chosen("PHP-Parser"):
        add(name, newest(lab.record(AT_THE_END, Job(name, (BENCH / "workloads/syntax_trees.php",)))[1]))
    return table


def leaks(lab: Lab) -> Table:
    table = Table("leak", "first finding", "its size", "freed", "error", "within 5%", "file")
    for name in lab.chosen(*LEAKS):
        result, out = lab.record(BY_SCRIPT, Job(name, (ROOT / f"tests/php/leaks/{name}.php",), APPLICATION_EXTENSIONS))
        (freed,) = json.loads(result.stdout)
        finding = json.loads(lab.prof("explain", "--json", out).stdout)["findings"][0]
        size = finding["share"] * json.loads(lab.prof("top", "--json", out).stdout)["total"]
        error = 100 * (size / freed - 1)
        sizes = (f"{amount / MIB:.2f} MiB" for amount in (size, freed))
        table.add(name, finding["title"], *sizes, f"{error:+.1f}%", at_most(abs(error), 5), kilobytes(newest(out)))
    return table


def measure(lab: Lab) -> Iterator[Table]:
    yield cost(lab)
    yield explained(lab)
    yield leaks(lab)
