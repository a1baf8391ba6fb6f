"""A PHP, and the ways to set it up: bare, with prof, or with a peer."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bench.shell import BENCH, BUILD, ROOT, Failure, run
from bench.timing import BARE

T = TypeVar("T")

# What the workloads need, and what whole applications need.
LIBRARY_EXTENSIONS = ("ctype", "iconv", "mbstring", "tokenizer")
APPLICATION_EXTENSIONS = tuple((ROOT / "scripts/php-extensions.txt").read_text().split())
JIT = ("opcache.jit=tracing", "opcache.jit_buffer_size=64M")


@dataclass(frozen=True)
class Setup:
    name: str
    # In these, {build} stands for prof's build, {floors} for the floors, and {out} for the folder of results.
    ini: tuple[str, ...] = ()
    # Whether each run must leave a result, which proves that the profiler was at work.
    writes: bool = False
    # Whether a failed run is repeated, for a peer that crashes now and then. Never for prof.
    forgiven: bool = False

    def attempt(self, work: Callable[[], T]) -> T:
        for _ in range(5 if self.forgiven else 0):
            try:
                return work()
            except Failure:
                print(f"A run with {self.name} failed, and is repeated.", file=sys.stderr)
        return work()

    def plus(self, *ini: str) -> "Setup":
        return replace(self, ini=self.ini + ini)

    def named(self, name: str) -> "Setup":
        return replace(self, name=name)


def prepend(script: str) -> tuple[str, str]:
    return f"auto_prepend_file={BENCH / 'peers' / script}", "bench.out={out}"


NONE = Setup(BARE)
IDLE = Setup("idle", ("zend_extension={build}/prof.so", "prof.dir={out}"))
SAMPLE, TRACE, OPCODE, ALLOC = MODES = [
    Setup(mode, (*IDLE.ini, "prof.enable=1", f"prof.mode={mode}"), writes=True)
    for mode in ("sample", "trace", "opcode", "alloc")
]
MODULE = Setup("module", ("extension={build}/prof_module.so", "prof_module.enable=1", "prof_module.dir={out}"), True)

EMPTY_OBSERVER = Setup("empty observer", ("extension={floors}/observer.so",))
EMPTY_HANDLERS = Setup("empty handlers", ("extension={floors}/handlers.so",))
EMPTY_ALLOCATOR = Setup("empty allocator", ("extension={floors}/allocator.so",))

EXCIMER = Setup("Excimer", ("extension=excimer", *prepend("excimer.php")), writes=True, forgiven=True)
TIDEWAYS = Setup(
    "Tideways",
    ("extension=tideways_xhprof", "tideways_xhprof.clock_use_rdtsc=1", *prepend("tideways.php")),
    writes=True,
)
# TIDEWAYS_XHPROF_FLAGS_MEMORY_ALLOC: like prof, it hooks the allocator.
TIDEWAYS_MEMORY = TIDEWAYS.plus("bench.flags=16")
XDEBUG_PROFILER = Setup(
    "Xdebug",
    ("zend_extension=xdebug", "xdebug.mode=profile", "xdebug.output_dir={out}", "xdebug.use_compression=0"),
    writes=True,
)
XDEBUG_COVERAGE = Setup("Xdebug", ("zend_extension=xdebug", "xdebug.mode=coverage", *prepend("coverage.php")), True)


def as_options(ini: Iterable[str]) -> list[str]:
    return [word for entry in ini for word in ("-d", entry)]


class Php:
    """A PHP installation, and the build of prof that fits it."""

    def __init__(self, config: str, build: Path) -> None:
        self.config = config
        self.build = build
        self.binary, self.version, extension_dir = (
            run(config, option).stdout.strip() for option in ("--php-binary", "--version", "--extension-dir")
        )
        self.extension_dir = Path(extension_dir)

    @staticmethod
    def from_environment() -> "Php":
        return Php(os.environ.get("PHP_CONFIG", "php-config"), BUILD)

    def base_ini(self, extensions: Iterable[str]) -> list[str]:
        """Switches opcache on, and loads those of the extensions that are not built in."""
        wanted = [("zend_extension", "opcache"), *(("extension", name) for name in extensions)]
        loads = [f"{kind}={name}" for kind, name in wanted if (self.extension_dir / f"{name}.so").exists()]
        return [*loads, "opcache.enable_cli=1", "opcache.file_update_protection=0", "memory_limit=1G"]
