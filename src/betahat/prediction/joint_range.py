"""Rows whose numbers each lie within their range, in a combination far from any that the fit has seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Flags, Floats
from betahat.core.products import tall_product
from betahat.formula.functions import learns
from betahat.frame.chunk import Chunk
from betahat.model.model import Model
from betahat.prediction.grid import Number, addends
from betahat.prediction.typical import Values

_CHANCE = 1e-3  # that a normal cloud with the fit's number of rows has any so far out
_AGAINST = 3  # how many times farther than if the columns were uncorrelated, in squares
_FLATTEST = 1e-12


@dataclass(frozen=True)
class JointRange:
    """By Mahalanobis's distance, from the Gram matrix alone.

    The row must also owe that distance to the correlations, or else a long tail of one column would count.
    """

    numbers: list[Number]
    means: Floats
    sds: Floats
    whitening: Floats
    limit: float

    @classmethod
    def of(cls, model: Model) -> JointRange | None:
        """None where no row can be outside: the columns are too few, or too weakly correlated."""
        from scipy.special import chdtri

        gram, places = model.raw, _main_effects(model)
        own = list(places.values())
        matrix = gram.matrix[0][np.ix_([0, *own], [0, *own])] / gram.matrix[0, 0, 0]
        covariance = matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:])
        varying = np.flatnonzero(covariance.diagonal() > _FLATTEST * matrix.diagonal()[1:])
        sds = np.sqrt(covariance.diagonal()[varying])
        variances, axes = np.linalg.eigh(covariance[np.ix_(varying, varying)] / np.outer(sds, sds))
        if variances.min(initial=1) * _AGAINST >= 1:
            return None
        numbers, chosen = list(places), np.array(own)[varying]
        return cls(
            [numbers[j] for j in varying],
            np.array([gram.mean(place) for place in chosen.tolist()]),
            np.ldexp(sds, gram.exponent[chosen] - gram.exponent[0]),
            (axes / np.sqrt(np.maximum(variances, _FLATTEST))).T,
            float(chdtri(len(varying), _CHANCE / model.nobs)),
        )

    def outside(self, chunk: Chunk) -> Flags:
        with np.errstate(all="ignore"):
            z = np.array([number.on(chunk.values) for number in self.numbers])
            z -= self.means[:, None]
            z /= self.sds[:, None]
            white = tall_product(z.T, self.whitening.T).T
            distance = np.einsum("ij,ij->j", white, white)
            return np.asarray((distance > self.limit) & (distance > _AGAINST * np.einsum("ij,ij->j", z, z)))


def _main_effects(model: Model) -> dict[Number, int]:
    """The raw column of the first term that is one column of numbers, its logarithm or the like."""
    values, found = Values(model), dict[frozenset[str], tuple[Number, int]]()
    for addend in addends(model.design):
        if addend.term >= 0 and not addend.factors and len(addend.numbers) == 1:
            number = addend.numbers[0]
            source = number.source
            straight = source.basis < 0 or (source.basis == 0 and learns(source.expression) == "polynomials")
            if straight and len(number.reads) == 1 and not values.marks_groups(source.expression):
                found.setdefault(number.reads, (number, model.raw.places[addend.term, addend.product, ()]))
    return dict(found.values())
