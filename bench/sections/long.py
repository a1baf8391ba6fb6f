"""Memory and file size over a ten-minute run. Runs only when named."""

import subprocess
import time
from collections.abc import Iterator

from bench.lab import Lab, workload
from bench.php import SAMPLE
from bench.shell import ENVIRONMENT, Failure, resident_mb
from bench.table import Table, verdict

STRETCHES = 5


def measure(lab: Lab) -> Iterator[Table]:
    seconds = 20 if lab.quick else 600
    out = lab.folder()
    memory, sizes = [0.0] * STRETCHES, [0.0] * STRETCHES
    start = time.monotonic()
    with subprocess.Popen(lab.command(SAMPLE, workload("busy", seconds + 1), out), env=ENVIRONMENT) as php:
        while (stretch := int((time.monotonic() - start) / seconds * STRETCHES)) < STRETCHES:
            if php.poll() is not None:
                raise Failure(f"PHP ended early, with status {php.returncode}")
            memory[stretch] = max(memory[stretch], resident_mb(php.pid))
            sizes[stretch] = max([sizes[stretch], *(file.stat().st_size / 1e6 for file in out.glob("*.prof"))])
            time.sleep(0.25)

    table = Table("most, up to", *(f"{seconds * (n + 1) // STRETCHES} s" for n in range(STRETCHES)), "levels off")
    # The file grows and is compacted in turn, so a stretch's peak depends on where in that cycle it ends.
    for name, peaks in {"resident size": memory, "file": sizes}.items():
        table.add(name, *(f"{peak:.1f} MB" for peak in peaks), verdict(peaks[-1] <= 1.1 * max(peaks[:-2])))
    yield table
