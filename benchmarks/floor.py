"""What no program can avoid: reading the input once, and multiplying out the Gram matrix."""

from __future__ import annotations

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.contender import Contender
from benchmarks.workloads import Workload

READ, PRODUCTS, IMPORTS = "floor: one read", "floor: products", "floor: imports"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# A square product of this size runs BLAS at close to the processor's peak.
PEAK_SIZE = 1024
BUFFER_BYTES = 1 << 20


def names(work: Workload) -> list[str]:
    return [IMPORTS] if work.job == "start" else [READ, PRODUCTS]


def products(work: Workload) -> int:
    """Multiply-adds in one triangle of Z'Z, for Z = [1, slopes, y]. Labels need only sums."""
    width = len(work.slopes) + 2
    return work.rows * width * (width + 1) // 2


def seconds_for_products(work: Workload, seconds_at_peak: float) -> float:
    """The time for them in plain float64, at the rate that ``peak`` reached."""
    return seconds_at_peak * products(work) / PEAK_SIZE**3


def peak(work: Workload, folder: Path) -> Contender:
    a, b, out = np.ones((3, PEAK_SIZE, PEAK_SIZE))
    return Contender(lambda: np.matmul(a, b, out=out))


def read(work: Workload, folder: Path) -> Contender:
    """Every byte once, with an equal share for each core."""
    if work.in_memory:
        pieces = [np.array_split(column.view(np.uint8), CORES) for column in data.arrays(folder).values()]

        def read_share(core: int) -> None:
            for column in pieces:
                column[core].max()

    else:
        path = data.file(work, folder)

        def read_share(core: int) -> None:
            buffer = bytearray(BUFFER_BYTES)
            with path.open("rb", buffering=0) as file:
                for start in range(core * BUFFER_BYTES, path.stat().st_size, CORES * BUFFER_BYTES):
                    file.seek(start)
                    file.readinto(buffer)

    pool = ThreadPoolExecutor(CORES)
    return Contender(lambda: list(pool.map(read_share, range(CORES))))


def imports(work: Workload, folder: Path) -> Contender:
    return Contender(
        lambda: subprocess.check_call([sys.executable, "-c", "import numpy, scipy.special, polars"])
    )


CONTENDERS = {READ: read, PRODUCTS: peak, IMPORTS: imports}
