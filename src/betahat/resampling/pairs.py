"""The pairs bootstrap: units drawn with replacement.

A draw's normal equations are the units' Gram matrices, each as often as it was drawn. In Q's coordinates
they are near the identity, so float64 solves them well.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Floats
from betahat.core.products import own_product
from betahat.core.row_groups import RowGroups, stacked
from betahat.frame.scores import Way
from betahat.model.observations import Observations, ranks
from betahat.resampling.draws import DrawBatch, in_batches
from betahat.resampling.units import Units

_SINGULAR = 1e-10  # a draw knows nothing of a direction with so little of the sample's information
_ORTHOGONAL = 1e-6
_BLOCK = 2048  # units whose counts are drawn at a time
_HELD_VALUES = 2**25


class PairsDraws(NamedTuple):
    units: int
    changes: Floats  # of each estimate in each draw, over sigma; NaN where the draw does not determine it

    @classmethod
    def of(cls, units: Units, loadings: Floats, reps: int, seed: int) -> PairsDraws:
        if units.cluster is not None and units.summable:
            held = units.scores.clusters(Way((units.cluster,)), units.beside, two_sided=False)
            loadings = np.pad(loadings, ((0, held.beside), (0, 0)))
            assert held.residuals is not None
            codes, count, sides = ranks(held.keys)[held.codes], len(held.keys[0]), [held.u, held.residuals]
        else:
            rows = units.rows
            (codes, count), sides = units.codes(rows), [stacked([rows.q.T]), rows.residuals[:, None]]
        width = len(loadings) + 1
        step = min(_BLOCK, max(2**23 // width**2, 1))
        spans = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        grams: Callable[[DrawBatch], Floats]
        if units.crossed and not units.summable:
            grams, size = partial(_demeaned_anew, units.rows, codes, spans), min(16, 2**22 // count)
        else:
            grams, size = _Added(RowGroups.of(codes, count), sides, spans), max(2**14 // count, 64)
            size = size if count * width**2 <= 2 * _HELD_VALUES else 256  # each batch makes the tables anew
        size = min(size, 2**22 // width**2)
        changes = in_batches(lambda own: _solved(grams(own), loadings), reps, size, seed, threads=True)
        return cls(count, changes)


def _counts(spans: list[slice], batch: DrawBatch) -> Iterator[Floats]:
    """How often each draw has each unit, a span of them at a time."""
    sizes = np.array([span.stop - span.start for span in spans])
    totals = batch.generator.multinomial(sizes.sum(), sizes / sizes.sum(), batch.size)
    for size, total in zip(sizes, np.ascontiguousarray(totals.T, np.int64), strict=True):
        _kernels.draw_counts(batch.seeds(), total, counts := np.empty((batch.size, size)))
        yield counts


class _Added:
    """Each draw's Gram matrix of [Q, e], from the upper triangles of the units' own."""

    def __init__(self, groups: RowGroups, sides: list[Floats], spans: list[slice]) -> None:
        self.width, self.spans = sum(side.shape[1] for side in sides), spans
        self.i, self.j = np.triu_indices(self.width)

        def table(place: int) -> Floats:
            grams = groups.grams(sides, spans[place])
            return grams.reshape(len(grams), -1).take(self.i * self.width + self.j, axis=1)

        self.table = cache(table) if groups.size * len(self.i) <= _HELD_VALUES else table

    def __call__(self, batch: DrawBatch) -> Floats:
        grams = np.empty((batch.size, self.width, self.width))
        total = sum(
            own_product(counts, self.table(place)) for place, counts in enumerate(_counts(self.spans, batch))
        )
        grams[:, self.i, self.j] = grams[:, self.j, self.i] = total
        return grams


def _demeaned_anew(rows: Observations, codes: Codes, spans: list[slice], batch: DrawBatch) -> Floats:
    """The same where fixed effects link the units, so that no sum by unit would hold."""
    assert rows.demean is not None
    columns, grams = np.vstack([rows.q, rows.residuals]), []
    for counts in np.hstack(list(_counts(spans, batch))):
        within = rows.demean.reweighted(counts[codes])(columns * np.sqrt(counts)[codes])
        grams.append(own_product(within, within.T))
    return np.array(grams)


def _solved(grams: Floats, loadings: Floats) -> Floats:
    """Eigenvalues take several times as long, so they are left for batches in which some draw is singular."""
    xx, xe = grams[:, :-1, :-1], grams[:, :-1, -1:]
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(xx - _SINGULAR * np.eye(len(loadings)))
        return np.asarray(np.linalg.solve(xx, xe)[:, :, 0] @ loadings)
    values, vectors = np.linalg.eigh(xx)
    null, along = values < _SINGULAR, vectors.mT @ loadings
    changes = (xe.mT @ vectors / np.where(null, np.inf, values)[:, None] @ along)[:, 0]
    lost = (np.abs(along) * null[:, :, None]).max(axis=1) > _ORTHOGONAL * np.abs(loadings).max(axis=0)
    return np.where(lost, np.nan, changes)
