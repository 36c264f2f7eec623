"""Varying slopes, as columns that are orthogonal within each level, so that each is fitted as a mean is."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Codes, Flags, Floats
from betahat.core.codes import total_by

_ROUNDING = 1e-14  # of its size: a variable that moves less within a level is constant there
_DEPENDENT = 1e-9  # of its spread: one that the variables before it leave less of is a combination of them


class Slopes(NamedTuple):
    """Within a level, column j is basis[j] @ (variables - centre): of mean zero, and of mean square one.

    Where the level does not leave that slope `free`, the column is zero, and basis[j] is what vanishes there.
    """

    names: tuple[Hashable, ...]
    columns: Floats  # by slope and row
    free: Flags  # by slope and level
    centre: Floats  # by variable and level
    rest: Floats  # what float64 rounded away from it
    basis: Floats  # by slope, variable and level
    standing_in: bool  # its rows are not those of the data

    @classmethod
    def of(
        cls, codes: Codes, totals: Floats, weights: Floats | None, variables: Mapping[Hashable, Floats]
    ) -> Slopes:
        """By Gram-Schmidt in every level at once. Stand-ins give each variable as two rows, to be added."""
        count, levels = len(variables), len(totals)
        if not count:
            none = np.empty((0, levels))
            return cls((), np.empty((0, len(codes))), none > 0, none, none, none[None][:0], False)
        columns, centre = np.zeros((count, len(codes))), np.zeros((count, levels))
        rest = np.zeros((count, levels))
        free, basis = np.zeros((count, levels), bool), np.zeros((count, count, levels))

        def mean(values: Floats) -> Floats:
            sums = total_by(codes, levels, values if weights is None else values * weights)
            return sums / np.where(totals > 0, totals, 1)

        for j, (given, column) in enumerate(zip(variables.values(), columns, strict=True)):
            values, *added = np.atleast_2d(given)
            np.copyto(column, values, where=codes >= 0)
            unit = np.ldexp(1.0, np.frexp(max(column.max(), -column.min()))[1] - 1)
            column /= unit
            basis[j, j], explained = 1 / unit, np.zeros(levels)
            with np.errstate(invalid="ignore"):  # a dropped row may have any weight
                centre[j] = mean(column)
                column -= centre[j].take(codes)
                for own in added:
                    column += own / unit
                # A second round mends the rounding of the first, which for a lone centre is done already.
                for _ in range(2 if j or added else 1):
                    rest[j] += (found := mean(column))
                    column -= found.take(codes)
                    for k in range(j):
                        found = mean(column * columns[k])
                        column -= found.take(codes) * columns[k]
                        basis[j] -= found * basis[k]
                        explained += found * found
                spread = np.sqrt(mean(column * column))
            free[j] = spread > np.maximum(
                _ROUNDING * np.abs(centre[j] + rest[j]), _DEPENDENT * np.sqrt(explained)
            )
            column *= (1 / np.where(free[j], spread, np.inf)).take(codes)
            basis[j] /= np.where(free[j], spread, 1)
            centre[j] *= unit
            rest[j] *= unit
        standing_in, whole = any(own.ndim > 1 for own in variables.values()), centre + rest
        return cls(tuple(variables), columns, free, whole, rest - (whole - centre), basis, standing_in)

    def without_rows(self) -> Slopes:
        return self._replace(columns=self.columns[:, :0])

    def at(self, codes: Codes, variables: Floats) -> Floats:
        """The columns for other rows."""
        found = np.einsum(
            "jkr,kr->jr", self.basis[:, :, codes], variables - self.centre[:, codes] - self.rest[:, codes]
        )
        return np.asarray(found * self.free[:, codes])
