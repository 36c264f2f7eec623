"""Many fits and folds, as multiples of a simpler call's processor time: python -m benchmarks.groups"""

import warnings

import numpy as np
import polars as pl

import betahat as bh
from benchmarks.covariances import FORMULA, ROWS
from benchmarks.lags import seconds


def main():
    warnings.simplefilter("ignore", bh.BetahatWarning)  # some groups have too few rows
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=ROWS) for name in ["y", *(f"x{j}" for j in range(8))]}
    labels = {"few": rng.integers(10_000, size=ROWS), "many": rng.integers(100_000, size=ROWS)}
    kind = pl.Series([*"abcde"]).gather(rng.integers(5, size=ROWS))
    data = pl.DataFrame(numbers | labels | {"kind": kind, "day": rng.integers(40, size=ROWS)})
    plain, fit = seconds(lambda: bh.ols(FORMULA, data).df), bh.ols(FORMULA, data)
    print(f"plain fit  {plain:.3f} s")

    def timed(name, call, base):
        spent = seconds(call)
        print(f"{name}  {spent:.3f} s, {spent / base:.1f} times", flush=True)
        return spent

    classical = timed("10k groups, against the plain fit", lambda: bh.ols_each(FORMULA, data, "few"), plain)
    for vcov in ("HC1", bh.Cluster("day")):
        timed(
            f"{vcov}, against classical", lambda v=vcov: bh.ols_each(FORMULA, data, "few", vcov=v), classical
        )
    timed("100k groups, against the plain fit", lambda: bh.ols_each(FORMULA, data, "many"), plain)
    timed("ten folds, against the plain fit", lambda: fit.cv(10, seed=1), plain)
    numbers_only = FORMULA.replace("kind + ", "")
    plain, fit = seconds(lambda: bh.ols(numbers_only, data).df), bh.ols(numbers_only, data)
    timed("the same without the text factor", lambda: fit.cv(10, seed=1), plain)


if __name__ == "__main__":
    main()
