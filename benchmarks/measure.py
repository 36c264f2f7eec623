"""Time one contender, in a process of its own, and print the figures as one line of JSON.

Arguments: workload, scale, contender, scratch folder, least calls, least seconds.
"""

from __future__ import annotations

import json
import re
import sys
import time
from pathlib import Path

from benchmarks import floor, ours, peers
from benchmarks.workloads import WORKLOADS, Workload

CONTENDERS = ours.CONTENDERS | peers.CONTENDERS | floor.CONTENDERS
PROCESS = Path("/proc/self")


def measure(
    work: Workload, name: str, folder: Path, least_calls: int, least_seconds: float
) -> dict[str, object]:
    contender = CONTENDERS[name](work, folder)
    watch_memory = sys.platform == "linux" and work.job != "start"
    if watch_memory:
        # Linux then restarts the peak from the present size, so loading the input does not count.
        (PROCESS / "clear_refs").write_text("5")
        before = _megabytes("VmRSS") if work.in_memory else 0.0
    seconds, megabytes = [], None
    while len(seconds) < least_calls or sum(seconds) < least_seconds:
        result = None  # free the last result before making another
        start = time.perf_counter()
        result = contender.run()
        seconds.append(time.perf_counter() - start)
        if watch_memory and megabytes is None:
            megabytes = _megabytes("VmHWM") - before
    coef, se = (None if values is None else list(map(float, values)) for values in contender.answer(result))
    return {"seconds": min(seconds), "calls": len(seconds), "megabytes": megabytes, "coef": coef, "se": se}


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+) kB", (PROCESS / "status").read_text())[1]) * 1024 / 1e6


if __name__ == "__main__":
    workload, scale, name, folder, calls, seconds = sys.argv[1:]
    work = WORKLOADS[workload].scaled(float(scale))
    print(json.dumps(measure(work, name, Path(folder), int(calls), float(seconds))))
