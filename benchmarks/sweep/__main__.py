"""Time every public call and command, as a multiple of the plain fit: python -m benchmarks.sweep"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, which would count as work

import argparse
import contextlib
import re
import tempfile
import time
import timeit
import warnings

import betahat as bh
from benchmarks.sweep.calls import CALLS, PLAIN
from benchmarks.sweep.cases import SOURCES, Case, table

_MOST_REPEATS = 15


def seconds(case, call, budget, clock):
    """The best of as many repetitions as fit in the budget, which counts their preparation too.

    There are at least two, or the first source would pay alone for memory that the process has yet to touch.
    """
    spent, began = [], clock()
    while len(spent) < 2 or (len(spent) < _MOST_REPEATS and clock() - began < budget):
        spent.append(timeit.timeit(case.ready(call), timer=clock, number=1))
    return min(spent)


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="time only the calls that match one of these")
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 200_000, 2_000_000])
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=SOURCES[:3])
    parser.add_argument("--seconds", type=float, default=0.1, help="to spend on repeating each call")
    parser.add_argument("--wall", action="store_true", help="elapsed time, in place of processor time")
    return parser.parse_args()


def main():
    asked = arguments()
    calls = [call for call in CALLS if any(re.search(own, call) for own in asked.patterns or [""])]
    if not calls:
        raise SystemExit("No call matches. They are listed in benchmarks/sweep/calls.py.")
    clock = time.perf_counter if asked.wall else time.process_time
    cases = [Case(frame, source) for frame in map(table, asked.rows) for source in asked.sources]
    warming = [Case(table(400), source) for source in asked.sources]

    def line(*cells):
        print("|", " | ".join(cells), "|", flush=True)

    line("Call", *(f"{len(case.frame):,} {case.source}" for case in cases))
    line("---", *["--:"] * len(cases))
    for case in cases:
        case.ready(PLAIN)()  # makes the data, and imports its reader
    plain = [seconds(case, PLAIN, 10 * asked.seconds, clock) for case in cases]
    line(f"`{PLAIN}`, in ms", *(f"{1000 * spent:.3g}" for spent in plain))
    for call in calls:
        for case in [case for case in warming if case.allows(call)][:1]:
            case.ready(call)()  # imports what the call needs
        times = [
            seconds(case, call, asked.seconds, clock) / unit if case.allows(call) else None
            for case, unit in zip(cases, plain, strict=True)
        ]
        label = call.replace("|", "\\|")
        line(f"`{label}`", *("" if own is None else f"{own:.{0 if own >= 10 else 1}f}" for own in times))


if __name__ == "__main__":
    warnings.simplefilter("ignore", bh.BetahatWarning)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.chdir(folder):
        main()
