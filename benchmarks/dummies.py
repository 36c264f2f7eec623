"""Factors of thousands of levels as columns: python -m benchmarks.dummies [LEVELS]

Each model is fitted and saved in one process and loaded in another, so that each has its own peak memory.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh

ROWS = 200_000
MODELS = {"y ~ x + g": 1, "y ~ g + x": 1, "y ~ x * g": 2, "y ~ x + g + h": 2}  # and what divides the levels


def timed(work):
    """Its result, and its seconds beside the process's peak memory so far."""
    start, result = time.perf_counter(), work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )
    return result, f"{time.perf_counter() - start:.2f} s, {peak:,.0f} MB"


def fit_and_save(formula, levels, path):
    rng, names = np.random.default_rng(0), pl.Series([f"level {j}" for j in range(levels)])
    (g, h), (x, noise) = rng.integers(levels, size=(2, ROWS)), rng.normal(size=(2, ROWS))
    y = x + rng.normal(size=levels)[g] + noise
    data = pl.DataFrame({"g": names.gather(g), "h": names.gather(h), "x": x, "y": y})
    (fit, _), fitting = timed(lambda: (fit := bh.ols(formula, data), fit.se))
    return [fitting, timed(lambda: str(fit.summary()))[1], timed(lambda: fit.save(path))[1]]


def load(path):
    return timed(lambda: bh.load(path).se)[1]


def main(most):
    print("| Model | Levels | Fit | Summary | Save | Load | File |\n|---|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        path = Path(folder, "model.json")
        for formula, parts in MODELS.items():
            cells = [*pool.apply(fit_and_save, (formula, most // parts, path)), pool.apply(load, (path,))]
            size = path.stat().st_size / 1e6
            print(f"| `{formula}` | {most // parts:,} | {' | '.join(cells)} | {size:.1f} MB |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 4900)
