"""Sets Debian's PHP applications up in scratch folders. None of them reaches the network."""

import json
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from bench.lab import Job, Lab
from bench.php import APPLICATION_EXTENSIONS, NONE
from bench.shell import BENCH

MEDIAWIKI = Path("/usr/share/mediawiki")

ARTICLE_SECTION = """
== Part {n} ==
'''Herons''' wait in [[River {n}|the river]] and ''rarely'' move.{{{{Note|{n}}}}}
* [[Stone {n}]]
* [[Path {n}]]
{{| class="wikitable"
! name !! size
|-
| a{n} || {n}
|}}
"""


def copy(lab: Lab, name: str) -> Path:
    return Path(shutil.copytree(BENCH / "apps" / name, lab.folder() / name))


def mediawiki(lab: Lab) -> tuple[Path, str]:
    def maintain(script: str, *arguments: str | Path) -> None:
        lab.record(NONE, Job(script, (MEDIAWIKI / "maintenance" / script, *arguments), APPLICATION_EXTENSIONS))

    root = copy(lab, "mediawiki")
    database = ["--dbtype=sqlite", f"--dbpath={root}/data"]
    site = ["--server=http://127.0.0.1", "--scriptpath=", "--skins=Vector", "--pass=nobody-logs-in-here"]
    maintain("install.php", f"--confpath={root}", *database, *site, "Notes", "admin")
    with (root / "LocalSettings.php").open("a") as settings:
        settings.write("$wgJobRunRate = 0; $wgPingback = false; $wgParserCacheType = CACHE_NONE;\n")
        settings.write("$wgCacheDirectory = __DIR__ . '/cache'; $wgDebugLogGroups = []; $wgDBerrorLog = false;\n")
    pages = {"Herons": "".join(ARTICLE_SECTION.format(n=n) for n in range(10)), "Template:Note": "<sup>{{{1}}}</sup>"}
    for title, text in pages.items():
        (root / title).write_text(text)
    maintain("importTextFiles.php", f"--conf={root}/LocalSettings.php", *(root / title for title in pages))
    return root, "/index.php?title=Herons"


def dokuwiki(lab: Lab) -> tuple[Path, str]:
    root = copy(lab, "dokuwiki")
    for folder in ["attic", "cache", "index", "locks", "log", "media", "media_attic", "media_meta", "meta", "tmp"]:
        (root / "data" / folder).mkdir(parents=True)
    (root / "data/pages").mkdir()
    # DokuWiki's own syntax page would fetch a news feed.
    section = "===== Part {n} =====\n**Herons** wait in [[river{n}|the river]] and //rarely// move.\n"
    section += "  * [[stone{n}]]\n  * ''path {n}''\n\n^ name ^ size ^\n| a{n} | {n} |\n\n"
    (root / "data/pages/herons.txt").write_text("".join(section.format(n=n) for n in range(40)))
    return root, "/index.php?id=herons"


def laravel(lab: Lab) -> tuple[Path, str]:
    root = copy(lab, "laravel")
    (root / "bootstrap/cache").mkdir(parents=True)
    with closing(sqlite3.connect(root / "books.db", isolation_level=None)) as database:
        database.executescript("""
            CREATE TABLE authors (id INTEGER PRIMARY KEY, name);
            CREATE TABLE books (id INTEGER PRIMARY KEY, author_id, title, published, tags);
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION SELECT n + 1 FROM numbers WHERE n < 100)
                INSERT INTO authors SELECT n, 'Author ' || n FROM numbers;
            INSERT INTO books SELECT id, id % 20 + 1, 'Book ' || id, '2024-01-01', '["birds", "rivers"]' FROM authors;
        """)
    return root, "/books/100"


def composer(lab: Lab) -> Job:
    project = lab.folder()
    libraries = [f"/usr/share/php/{name}" for name in ("Illuminate", "Symfony", "Composer")]
    (project / "composer.json").write_text(json.dumps({"autoload": {"classmap": libraries}}))
    arguments = (
        "/usr/bin/composer",
        "dump-autoload",
        "--optimize",
        "--quiet",
        "--no-cache",
        f"--working-dir={project}",
    )
    return Job("composer", arguments, APPLICATION_EXTENSIONS)


def phpunit(lab: Lab) -> Job:
    options = ("--no-configuration", "--do-not-cache-result")
    return Job("phpunit", ("/usr/bin/phpunit", *options, BENCH / "apps/phpunit"), APPLICATION_EXTENSIONS, False)


# Each of these gives its document root, and the path of a page.
WEBSITES: dict[str, Callable[[Lab], tuple[Path, str]]] = {f.__name__: f for f in (mediawiki, dokuwiki, laravel)}
PROGRAMS: dict[str, Callable[[Lab], Job]] = {f.__name__: f for f in (composer, phpunit)}
