"""The rows of many small fits, for the covariances that need more of them than sums."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.codes import cross, in_runs
from betahat.core.row_groups import RowGroups
from betahat.frame.chunk import Chunk
from betahat.frame.group_scores import GroupScores, Runs


class FitRows(NamedTuple):
    """The kept rows of the fits that were solved, fit by fit."""

    chunk: Chunk
    kept: Flags  # among the chunk's
    fits: Codes
    size: int  # of fits
    values: Floats  # in each row, the residual over sigma and the row of Q, times the root of the weight

    @classmethod
    def of(cls, scores: GroupScores) -> FitRows:
        """The scores must be of one chunk, in which each run is all of a fit."""
        runs: Runs = scores.fold(_itself, _itself)
        values, fits, chunk = scores.forms.values(runs), runs.codes, runs.chunk
        kept = (fits >= 0) & (scores.sigma > 0)[fits]
        values, fits = values.T.compress(kept, axis=0), fits[kept]
        values[:, 0] /= scores.sigma[fits]
        if chunk.weights is not None:
            values *= np.sqrt(chunk.weights[kept])[:, None]
        return cls(chunk, kept, fits, len(scores.sigma), values)

    def within_fits(self, codes: Codes, size: int) -> tuple[Codes, Codes]:
        """Each row's cell, of the rows that share a fit and one of the chunk's codes; and each cell's fit."""
        cells, fits, _ = cross(self.fits, codes[self.kept], size)
        return cells, fits.astype(np.int32)

    def clusters(self, column: str) -> tuple[Codes, Codes]:
        groups = self.chunk.groups([column])
        return self.within_fits(groups.codes, groups.size)

    def periods(self, time: str | None) -> tuple[Codes, Codes]:
        """As `clusters`, numbered by fit and then time. Without a time each row is a period."""
        if time is None:
            return np.arange(len(self.fits), dtype=np.int32), self.fits
        high, low = (own[self.kept] for own in self.chunk.order(time))
        order = np.lexsort((low, high)) if low.any() else np.argsort(high)
        if (by_fit := in_runs(self.fits[order], self.size)[0]) is not None:
            order = order[by_fit]
        first = np.arange(len(order)) == 0
        for own in (self.fits, high[order], low[order]):
            first[1:] |= own[1:] != own[:-1]
        periods = np.empty(len(order), np.int32)
        periods[order] = np.cumsum(first) - 1
        return periods, self.fits[first]

    def crossprods(self, fits: Codes | Indices, rows: Floats) -> Floats:
        """For each fit, the sum of s s' over its rows s."""
        return RowGroups.of(fits.astype(np.int32), self.size).grams([rows], slice(0, self.size))


def _itself(first: Any, *_: Any) -> Any:
    return first
