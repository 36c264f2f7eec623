"""The lowest and the highest value of a column that lies in pieces."""

import numpy as np
import polars as pl

from betahat.core.arrow import Stretch


def test_extremes_pass_over_gaps_and_stop_at_the_ends_of_pieces():
    rng = np.random.default_rng(0)
    for _ in range(60):
        pieces, kept = [], []
        for size in rng.choice([1, 7, 255, 256, 257, 1300], rng.integers(1, 5)).tolist():
            values = np.where(
                rng.random(size + 6) < rng.choice([0, 0.3, 1]), np.nan, rng.normal(size=size + 6)
            )
            values[[0, 1, 2, -3, -2, -1]] = [9, -9, 9, -9, 9, -9]  # just outside
            pieces.append(pl.Series(values, nan_to_null=bool(rng.integers(2))).slice(3, size))
            kept += values[3:-3].tolist()
        found = Stretch.of(pl.concat(pieces, rechunk=False)).chunks.extremes(0, len(kept))
        np.testing.assert_array_equal(found, [np.fmin.reduce(kept), np.fmax.reduce(kept)])
