"""Which additions to test in full, where all of them would take long.

Each gets a rough t, from one pass that costs about as much as the Gram matrix. The products with the residual
are over all rows. Their variances are from the sample, and allow only for the model's columns that each
product is made of.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from betahat.core.arrays import Floats
from betahat.diagnostics.additions import AddedColumn, Addition, Additions
from betahat.diagnostics.finding import CHECKING
from betahat.diagnostics.residual_scan import sigma_hat
from betahat.frame.chunk import Chunk

_CELLS = 2**20  # rows times columns that are tested in full


def worth_testing(additions: Additions) -> list[Addition]:
    """Without the columns that the model has."""
    model = additions.evidence.model
    every = [
        own._replace(columns=tuple(column for column in own.columns if not additions.spanned(column)))
        for own in additions.all
    ]
    room = min(max(_CELLS // model.row_counts.rows, 6), 150)
    if len({column for own in every for column in own.columns}) <= room:
        return every
    scores = np.array(list(map(_Screen(additions).score, every)))
    least = 1 if model.effects else 2.5  # the variances include what effects would absorb
    chosen: list[Addition] = []
    taken: set[tuple[AddedColumn, ...]] = set()
    for j in np.argsort(-scores, kind="stable").tolist():
        if scores[j] < least or (len(taken) >= room and np.isfinite(scores[j])):
            break
        chosen.append(every[j])
        taken.update(every[j].columns)
    bent = {own.predictors for own in chosen if len(own.predictors) == 1}
    return [own for own in every if own in chosen or own.predictors in bent]


class _Screen:
    """Its z are the standardised numbers and the dummies. Those that have interactions come first."""

    def __init__(self, additions: Additions) -> None:
        self.additions, self.predictors = additions, additions.evidence.predictors
        self.model, sample = additions.evidence.model, additions.evidence.sample
        paired = [part for j in additions.paired for part in additions.parts(j)]
        numbers = [AddedColumn(j, 1) for j, own in enumerate(self.predictors) if not own.levels]
        self.places = {part: i for i, part in enumerate(dict.fromkeys([*paired, *numbers]))}
        self.paired = len(paired)

        sums = self.model.need_rows(CHECKING).sum(self._sums)
        self.products, self.powers = sums[:, :-2], sums[:, -2:]
        self.weights = sample.counts * sample.root_precision**2 * self.model.row_counts.rows / len(sample.e)
        self.sample = self._z(list(sample.values), slice(None))
        z = self.sample[: self.paired]
        squares = (z - np.average(z, 1, self.weights)[:, None] if self.model.centred else z) ** 2
        self.variances = (squares * self.weights) @ squares.T
        self.bends = {part.predictor: self._bend(self.places[part]) for part in numbers}

    def score(self, addition: Addition) -> float:
        if len(addition.predictors) == 1:
            own = self.predictors[j := addition.predictors[0]]
            return self.bends[j] if own.powers == {1} and own.basis is None else np.inf
        at = tuple(np.array([[self.places[part] for part in column] for column in addition.columns]).T)
        squared = self.products[at] ** 2 / np.where(self.variances[at] > 0, self.variances[at], np.inf)
        return float(np.sqrt(squared.sum()) - np.sqrt(len(squared) - 1) + (len(squared) > 1))

    def _z(self, values: Sequence[Floats], rows: slice) -> Floats:
        z = np.empty((len(self.places), len(values[0][rows])))
        for own, (j, level) in zip(z, self.places, strict=True):
            if self.predictors[j].levels:
                np.equal(values[j][rows], level, out=own)
            else:
                self.additions.scales[j](values[j][rows], out=own)
        return z

    def _sums(self, chunk: Chunk) -> Floats:
        """In row i, the sums of e z_i z_j for each paired j, of e z_i^2 and of e z_i^3."""
        values, paired = [own.values(chunk) for own in self.predictors], self.paired
        e = chunk.residual / sigma_hat(self.model) * (1.0 if chunk.weights is None else chunk.weights)
        if not chunk.keep.all():
            values, e = [own[chunk.keep] for own in values], e[chunk.keep]
        total, step = np.zeros((len(self.places), paired + 2)), max(2**16 // len(self.places), 512)
        for start in range(0, len(e), step):
            z = self._z(values, rows := slice(start, start + step))
            ze = z * e[rows]
            total[:paired, :paired] += ze[:paired] @ z[:paired].T
            ze *= z
            total[:, -2] += np.einsum("ij->i", ze)
            total[:, -1] += np.einsum("ij,ij->i", ze, z)
        return total

    def _bend(self, i: int) -> float:
        """The root of the score test for the square and the cube, beside the constant and z itself."""
        z = self.sample[i]
        powers = np.array([np.ones(len(z)) * self.model.centred, z, z * z, z * z * z])
        moments = (powers * self.weights) @ powers.T
        left = moments[2:, 2:] - moments[2:, :2] @ np.linalg.pinv(moments[:2, :2]) @ moments[:2, 2:]
        return float(abs(self.powers[i] @ np.linalg.pinv(left, hermitian=True) @ self.powers[i]) ** 0.5)
