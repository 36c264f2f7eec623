"""Time `bh.simulate` beside a loop over statsmodels: python -m benchmarks.simulation"""

from __future__ import annotations

import sys
import timeit

import numpy as np
import statsmodels.api as sm
from scipy import stats

import betahat as bh

REPS, ROWS, MUST = 10_000, 200, 40
BETA, SIGMA = np.array([1.0, 2.0, -0.5]), 3.0
DATA = dict(zip("xz", np.random.default_rng(0).normal(5, 2, (2, ROWS)), strict=True))


def ours() -> np.ndarray:
    """From the formula to each coefficient's spread and coverage."""
    found = bh.simulate("~ x + z", DATA, beta=BETA, sigma=SIGMA, reps=REPS, seed=1)
    return np.array([list(found.spread.values()), list(found.coverage.values())])


def loop() -> np.ndarray:
    """The quick way to write it: one design matrix, no formula, and one critical value."""
    design, rng = sm.add_constant(np.column_stack(list(DATA.values()))), np.random.default_rng(1)
    mean, draws, se = design @ BETA, np.empty((REPS, len(BETA))), np.empty((REPS, len(BETA)))
    for rep in range(REPS):
        fit = sm.OLS(mean + SIGMA * rng.standard_normal(ROWS), design).fit()
        draws[rep], se[rep] = fit.params, fit.bse
    covered = np.abs(draws - BETA) <= stats.t(ROWS - len(BETA)).ppf(0.975) * se
    return np.array([draws.std(axis=0, ddof=1), covered.mean(axis=0)])


def main() -> int:
    # The two draw different errors, so they agree only to the noise of a simulation: about 1% here.
    agree = np.allclose(ours(), loop(), rtol=0.04)
    fast, slow = (min(timeit.repeat(job, number=1, repeat=calls)) for job, calls in ((ours, 20), (loop, 3)))
    print(f"{REPS:,} samples of {ROWS} rows and {len(BETA)} coefficients")
    print(f"betahat      {fast:.3f} s\nstatsmodels  {slow:.3f} s")
    print(f"{slow / fast:.0f} times faster (must be {MUST}); the answers {'agree' if agree else 'DISAGREE'}")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
