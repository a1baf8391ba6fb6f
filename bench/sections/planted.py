"""Whether the first finding of prof explain names a problem that was planted, and what it says when none was."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.applications import PROGRAMS, WEBSITES
from bench.lab import Job, Lab, workload
from bench.php import ALLOC, APPLICATION_EXTENSIONS, IDLE, SAMPLE, Setup
from bench.servers import Server, site, wordpress
from bench.shell import BENCH
from bench.table import Table, verdict

PLANTED = BENCH / "planted"
REQUESTS = 8
# For the problems that are a setting: what is set, and the setting that the finding must name.
WORDPRESS_SETTINGS = {
    "opcache_off": (("opcache.enable=0",), "opcache.enable"),
    "opcache_full": (("opcache.max_accelerated_files=200",), "opcache.max_accelerated_files"),
    "xdebug": (("zend_extension=xdebug", "xdebug.mode=develop"), "xdebug.mode"),
}


@dataclass(frozen=True)
class Case:
    application: str
    name: str
    profiles: Path
    # `file:line`, a setting or a kind of finding. Empty if nothing was planted.
    expected: str = ""


def marked_line(source: Path) -> str:
    """The line that says "planted" in a comment, in this file or in the template beside it."""
    for file in sorted(source.parent.glob(f"{source.stem}.*")):
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if line.rstrip("-#} ").endswith(" planted"):
                return f"{file.name}:{number}"
    return source.stem


def sources(lab: Lab, application: str) -> list[Path]:
    found = (file for file in sorted((PLANTED / application).glob("*.php")) if file.suffixes == [".php"])
    return [file for file in found if lab.chosen(file.stem)]


def visit(lab: Lab, server: Server, path: str) -> Path:
    """Warms the server up, and returns the folder of the profiles of further requests."""
    profiles = lab.folder()
    server.timed(path)
    server.wrk([f"{path}{'&' if '?' in path else '?'}prof=1"], REQUESTS, 1)
    server.settle()
    for file in server.out.glob("*.prof"):
        file.rename(profiles / file.name)
    return profiles


def in_wordpress(lab: Lab) -> Iterator[Case]:
    with wordpress(lab) as running:
        server = running.fpm(IDLE)
        yield Case("WordPress", "clean", visit(lab, server, "/"))
        plugins = running.folder / "wordpress/wp-content/mu-plugins"
        plugins.mkdir(exist_ok=True)
        for source in sources(lab, "wordpress"):
            plugin = Path(shutil.copy(source, plugins))
            yield Case("WordPress", source.stem, visit(lab, server, "/"), marked_line(source))
            plugin.unlink()
        for name in lab.chosen(*WORDPRESS_SETTINGS):
            ini, setting = WORDPRESS_SETTINGS[name]
            yield Case("WordPress", name, visit(lab, running.fpm(IDLE.plus(*ini)), "/"), setting)


def in_website(lab: Lab, name: str, title: str) -> Iterator[Case]:
    """The site loads `plant.php`, which is a link to each problem in turn."""
    root, path = WEBSITES[name](lab)
    plant = root / "plant.php"
    plant.write_text("<?php\n")
    if name == "laravel":
        index = root / "index.php"
        index.write_text(index.read_text().replace("\n$kernel = ", "\nrequire __DIR__ . '/plant.php';\n$kernel = "))
        for view in (PLANTED / name).glob("*.blade.php"):
            shutil.copy(view, root / "views")
    elif name == "mediawiki":
        with (root / "LocalSettings.php").open("a") as settings:
            settings.write("require __DIR__ . '/plant.php';\n")
    with site(lab, root) as running:
        yield Case(title, "clean", visit(lab, running.fpm(IDLE), path))
        for source in sources(lab, name):
            plant.unlink()
            plant.symlink_to(shutil.copy(source, root))
            profiles = visit(lab, running.fpm(IDLE, 2), "/planted" if name == "laravel" else path)
            yield Case(title, source.stem, profiles, marked_line(source))


def in_scripts(lab: Lab) -> Iterator[Case]:
    def record(setup: Setup, job: Job) -> Path:
        return lab.record(setup, job)[1]

    folder = Path(shutil.copytree(PLANTED / "scripts", lab.folder() / "scripts"))
    for source in sources(lab, "scripts"):
        job = Job(source.stem, (folder / source.name,), APPLICATION_EXTENSIONS)
        application = source.stem.partition("_")[0].title() if source.stem.startswith(("twig", "symfony")) else "script"
        yield Case(
            application, source.stem, record(ALLOC if source.stem == "leak" else SAMPLE, job), marked_line(source)
        )
    for name in lab.chosen("twig", *PROGRAMS):
        yield Case(name.title(), "clean", record(SAMPLE, PROGRAMS[name](lab) if name in PROGRAMS else workload(name)))


def cases(lab: Lab) -> Iterator[Case]:
    yield from in_wordpress(lab)
    for name, title in {"laravel": "Laravel", "mediawiki": "MediaWiki", "dokuwiki": "DokuWiki"}.items():
        yield from in_website(lab, name, title)
    yield from in_scripts(lab)


def subject(finding: dict[str, Any]) -> str:
    place = f"{Path(finding['file']).name}:{finding['line']}" if finding["file"] else None
    return str(place or finding["setting"] or finding["function"] or finding["kind"])


def describe(finding: dict[str, Any]) -> str:
    return f"{finding['kind']}, `{subject(finding)}`, {100 * finding['share']:.0f}%"


def measure(lab: Lab) -> Iterator[Table]:
    planted = Table("planted in", "problem", "to be named", "first finding", "named")
    clean = Table("nothing planted", "findings")
    for case in cases(lab):
        findings = json.loads(lab.prof("explain", "--json", case.profiles).stdout)["findings"]
        if case.expected:
            first = describe(findings[0]) if findings else "none"
            is_named = bool(findings) and subject(findings[0]) == case.expected
            planted.add(case.application, f"`{case.name}`", f"`{case.expected}`", first, verdict(is_named))
        else:
            clean.add(case.application, "; ".join(map(describe, findings)) or "none")
    yield planted
    yield clean
